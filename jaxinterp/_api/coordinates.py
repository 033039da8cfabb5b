"""Coordinates, from any form that a caller gives to the operands of a lookup."""

import dataclasses
import functools
import operator
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxinterp._api.affine import Affine
from jaxinterp._api.arguments import ShapeError, broadcast_shapes
from jaxinterp._api.axes import point_axes
from jaxinterp._core.form import Factor
from jaxinterp._core.labels import STACK, Operand, label_broadcast
from jaxinterp._core.ramp import Ramp
from jaxinterp._core.stencil import MAX_AXIS_SIZE, Extent, Stencil, narrow_integers
from jaxinterp._core.weights import Basis
from jaxinterp._sharding import placement

Coordinates = ArrayLike | Sequence[ArrayLike] | Affine


@dataclasses.dataclass(frozen=True)
class Points:
    """Coordinates as the caller gave them: one stacked array, or a component for each axis."""

    coordinates: Array | tuple[Array, ...]

    @classmethod
    def parse(
        cls, coordinates: Any, name: str, rank: int, grid: str, cures: dict[int, str]
    ) -> "Points":
        """Checks the argument `name` against a grid of `rank` axes.

        An error describes the grid as `grid`, and offers `cures[n]` if there are n components.
        """
        if isinstance(coordinates, list | tuple):
            coordinates = tuple(jnp.asarray(x) for x in coordinates)
        elif coordinates is None or (coordinates := jnp.asarray(coordinates)).ndim == 0:
            raise TypeError(f"{name} must hold one array for each axis, not a single value")
        if len(coordinates) != rank:
            raise ValueError(_wrong_count(coordinates, name, rank, grid, cures))
        for x in jax.tree.leaves(coordinates):
            if not (jnp.issubdtype(x.dtype, jnp.floating) or jnp.issubdtype(x.dtype, jnp.integer)):
                raise TypeError(f"{name} must be floating-point or integer, not {x.dtype}")
        if not isinstance(coordinates, tuple):
            coordinates = placement.whole_along(coordinates, 0)
        return cls(jax.tree.map(_widen, coordinates))

    @property
    def components(self) -> list[Array]:
        return list(self.coordinates)

    @property
    def dtypes(self) -> list[np.dtype]:
        return [x.dtype for x in jax.tree.leaves(self.coordinates)]

    @property
    def shape(self) -> tuple[int, ...]:
        if isinstance(self.coordinates, tuple):
            return broadcast_shapes((x.shape for x in self.coordinates), "coordinates")
        return self.coordinates.shape[1:]

    def beyond(self, axes: Sequence[bool], shape: Sequence[int]) -> Array:
        """Where a point lies outside `[0, size - 1]` on any chosen axis. There is at least one."""
        outside = [
            is_beyond(x, size)
            for x, size, chosen in zip(self.components, shape, axes, strict=True)
            if chosen
        ]
        return functools.reduce(operator.or_, (jnp.broadcast_to(x, self.shape) for x in outside))

    def ramp(self, shape: tuple[int, ...]) -> Ramp | None:
        """What an `Affine` adds to the coordinates, for points that are broadcast to `shape`."""
        return None

    def factor(
        self, grid: Operand, basis: Basis, extents: tuple[Extent, ...], shape: tuple[int, ...]
    ) -> Factor:
        """The lookup of a grid at these points, broadcast to `shape`."""
        _check_extents(extents, shape)
        axes, stencil = point_axes(shape), Stencil.plain(basis, extents)
        ready = all(dtype.kind == "f" or dtype == np.int32 for dtype in self.dtypes)
        if (
            not isinstance(self.coordinates, tuple)
            and ready
            and self.coordinates.shape[1:] == shape
        ):
            coords: tuple[Operand, ...] = (Operand((STACK, *axes), self.coordinates),)
        else:
            components = [
                x if ready or x.dtype.kind == "f" else _narrow(x, extent)
                for x, extent in zip(self.coordinates, extents, strict=False)
            ]
            coords = tuple(label_broadcast(x, axes, shape) for x in components)
        return Factor(grid, coords, None, stencil, ramp=self.ramp(shape))


def is_beyond(x: Array, size: int) -> Array:
    """Where a component lies outside `[0, size - 1]`."""
    last = jnp.asarray(size - 1, np.int32)
    limit = last.astype(x.dtype)
    # On a long axis float32 may round the last index up, to a position that is already outside.
    return (x < 0) | jnp.where(limit.astype(np.int32) > last, x >= limit, x > limit)


def _narrow(x: Array, extent: Extent) -> Array:
    """An integer component in a dtype that a lookup takes."""
    if extent.boundary != "extrapolate":
        return narrow_integers(x, extent)
    # An extrapolated value depends on the whole distance, which may not fit in int32.
    narrowed = x if x.dtype == np.int32 else x.astype(float)
    if narrowed.dtype == np.float32 and isinstance(extent.size, int) and extent.size > 2**24:
        raise TypeError(f"to extrapolate an axis this long, cast {x.dtype} coordinates to int32")
    return narrowed


def _widen(coordinate: Array) -> Array:
    if coordinate.dtype.itemsize >= 4:
        return lax.convert_element_type(coordinate, coordinate.dtype)  # drops a weak type
    floating = jnp.issubdtype(coordinate.dtype, jnp.floating)
    return coordinate.astype(np.float32 if floating else np.int32)


def _wrong_count(
    coordinates: Array | tuple[Array, ...], name: str, rank: int, grid: str, cures: dict[int, str]
) -> str:
    count, shape, array = len(coordinates), None, name
    if not isinstance(coordinates, tuple):
        shape = coordinates.shape
    elif len(shapes := {x.shape for x in coordinates}) == 1:
        shape, array = (count, *shapes.pop()), f"jnp.asarray({name})"
    sentences = [
        f"{name} must have length {rank}, one for each interpolated axis of {grid}, but has "
        f"length {count}" + (f" and shape {shape}." if shape else ".")
    ]
    stacked_last = shape and len(shape) > 1 and (shape[-1] == rank or shape[-1] in cures)
    if shape and stacked_last:
        sentences.append(
            "If the points are stacked last, as in a channel-last flow field, pass "
            f"jnp.moveaxis({array}, -1, 0)."
        )
        if shape[-1] != count:
            sentences.append(cures.get(shape[-1], ""))
    elif rank == 1:
        sentences.append(f"For points along one axis, pass [{array}].")
    sentences.append(cures.get(count, ""))
    return " ".join(filter(None, sentences))


def _check_extents(extents: Sequence[Extent], points: tuple[int, ...]) -> None:
    for extent in extents:
        if extent.size == 2 * extent.origin and 0 not in points:
            raise ShapeError("cannot interpolate along an axis of length 0")
        if isinstance(extent.size, int) and extent.size > MAX_AXIS_SIZE:
            raise ValueError(
                "an interpolated axis can be at most 2**29 long, a spline's padding included, "
                f"but one has {extent.size} nodes"
            )
