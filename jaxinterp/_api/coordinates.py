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

from jaxinterp._api.arguments import ShapeError, broadcast_shapes
from jaxinterp._api.axes import point_axes
from jaxinterp._api.modes import Mode
from jaxinterp._core.form import Factor
from jaxinterp._core.labels import STACK, Operand, label_broadcast
from jaxinterp._core.stencil import MAX_AXIS_SIZE, Extent, Stencil, narrow_integers
from jaxinterp._core.weights import Basis

Coordinates = ArrayLike | Sequence[ArrayLike]


def is_traced(coordinates: Any) -> bool:
    """Whether a list of coordinates could be rows of one array that XLA has yet to slice."""
    return isinstance(coordinates, list | tuple) and isinstance(
        next(iter(coordinates), None), jax.core.Tracer
    )


@dataclasses.dataclass(frozen=True)
class Points:
    """Coordinates as the caller gave them: one stacked array, or one array per axis."""

    coordinates: Array | tuple[Array, ...]
    traced: bool = False

    @classmethod
    def parse(cls, coordinates: Any, rank: int, traced: bool) -> "Points":
        if isinstance(coordinates, list | tuple):
            coordinates = tuple(jnp.asarray(x) for x in coordinates)
        elif coordinates is None or (coordinates := jnp.asarray(coordinates)).ndim == 0:
            raise TypeError("coordinates must hold one array for each axis, not a single value")
        if len(coordinates) != rank:
            raise ValueError(
                f"coordinates must be a sequence of length {rank}, one for each interpolated "
                f"axis of input, but has length {len(coordinates)}"
            )
        for x in jax.tree.leaves(coordinates):
            if not (jnp.issubdtype(x.dtype, jnp.floating) or jnp.issubdtype(x.dtype, jnp.integer)):
                raise TypeError(f"coordinates must be floating-point or integer, not {x.dtype}")
        return cls(jax.tree.map(_widen, coordinates), traced)

    @property
    def rows(self) -> list[Array]:
        return list(self.coordinates)

    @property
    def dtypes(self) -> list[np.dtype]:
        return [x.dtype for x in jax.tree.leaves(self.coordinates)]

    @property
    def shape(self) -> tuple[int, ...]:
        if isinstance(self.coordinates, tuple):
            return broadcast_shapes((x.shape for x in self.coordinates), "coordinates")
        return self.coordinates.shape[1:]

    def cut(self, modes: Sequence[Mode], shape: Sequence[int]) -> Array | None:
        """Where a `scipy-constant` axis puts a point outside, if there is such an axis."""
        return self.beyond([mode.cuts for mode in modes], shape)

    def beyond(self, axes: Sequence[bool], shape: Sequence[int]) -> Array | None:
        """Where a point lies outside `[0, size - 1]` on any of the chosen axes."""
        if not any(axes):
            return None
        outside = [
            _is_beyond(x, size)
            for x, size, chosen in zip(self.rows, shape, axes, strict=True)
            if chosen
        ]
        return functools.reduce(operator.or_, (jnp.broadcast_to(x, self.shape) for x in outside))

    def for_grid(self, modes: Sequence[Mode], extents: Sequence[Extent]) -> "Points":
        """The same points in a form that the primitives take."""
        wide = any(dtype.kind in "iu" and dtype != np.int32 for dtype in self.dtypes)
        if not wide and not any(mode.wraps or mode.cuts for mode in modes):
            return self
        rows = []
        for x, mode, extent in zip(self.rows, modes, extents, strict=True):
            if mode.wraps:
                x = _wrap_as_scipy(x, extent.size)
            if mode.cuts:  # the caller discards these points, which must have no slope either
                x = jnp.where(_is_beyond(x, extent.size), 0, x)
            rows.append(narrow_integers(x, extent) if x.dtype.kind in "iu" else x)
        return Points(tuple(rows))

    def factor(
        self, grid: Operand, basis: Basis, extents: tuple[Extent, ...], shape: tuple[int, ...]
    ) -> Factor:
        """The lookup of a grid at these points, broadcast to `shape`."""
        _check_extents(extents, shape)
        axes, stencil = point_axes(shape), Stencil.plain(basis, extents)
        if isinstance(self.coordinates, tuple) or self.shape != shape:
            coords = tuple(label_broadcast(x, axes, shape) for x in self.rows)
            alike = len({(x.axes, x.array.dtype) for x in coords}) == 1
            restack = len(coords[0].axes) if self.traced and alike else None
            return Factor(grid, coords, None, stencil, restack)
        return Factor(grid, (Operand((STACK, *axes), self.coordinates),), None, stencil)


def _widen(coordinate: Array) -> Array:
    if coordinate.dtype.itemsize >= 4:
        return lax.convert_element_type(coordinate, coordinate.dtype)  # drops a weak type
    floating = jnp.issubdtype(coordinate.dtype, jnp.floating)
    return coordinate.astype(np.float32 if floating else np.int32)


def _is_beyond(x: Array, size: int) -> Array:
    return (x < 0) | (x > jnp.asarray(size - 1, x.dtype))


def _wrap_as_scipy(x: Array, size: int) -> Array:
    period = jnp.asarray(jax.core.max_dim(size - 1, 1), x.dtype)
    remainder = lax.rem(x, period)
    raised = jnp.where(remainder > 0, remainder, remainder + period)  # under `jet`, rem is floored
    return jnp.where(x < 0, raised, jnp.where(x > period, remainder, x))


def _check_extents(extents: Sequence[Extent], points: tuple[int, ...]) -> None:
    for extent in extents:
        if extent.size == 2 * extent.origin and 0 not in points:
            raise ShapeError("cannot interpolate along an axis of length 0")
        if isinstance(extent.size, int) and extent.size > MAX_AXIS_SIZE:
            raise ValueError(
                "an interpolated axis can be at most 2**29 long, a spline's padding included, "
                f"but one has {extent.size} nodes"
            )
