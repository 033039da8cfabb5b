"""Checks of the public functions' arguments, and their translation into labelled operands."""

import dataclasses
import functools
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.export import is_symbolic_dim
from jax.typing import ArrayLike

from jaxinterp import _stencil
from jaxinterp._form import Factor
from jaxinterp._labelled import STACK, Axes, Operand, core
from jaxinterp._modes import Mode
from jaxinterp._stencil import Extent, Stencil
from jaxinterp._weights import Rule

ORDERS = (0, 1, 2, 3, 4, 5)

Coordinates = ArrayLike | Sequence[ArrayLike]

_CHANNEL = 0  # the label; point axes follow


class ShapeError(TypeError, ValueError):
    """Stock JAX raises either of these for a bad shape, depending on the mode."""


def check_order(order: Any) -> int:
    if isinstance(order, int | float | np.number) and order in ORDERS:
        return int(order)
    message = f"the orders are {ORDERS}, given as a Python integer"
    if order is None or isinstance(order, np.ndarray | Array | np.dtype | type):
        raise TypeError(
            f"`order` is of type {type(order).__name__}, but {message}. Unlike SciPy's, the "
            "signature is map_coordinates(input, coordinates, order, mode, cval): there is no "
            "`output` in third place, so use the returned array"
        )
    raise NotImplementedError(f"order {order!r} is not supported; {message}")


def check_shape(shape: tuple[Any, ...], name: str) -> tuple[int, ...]:
    for size in shape:
        if not (isinstance(size, int | np.integer) and size >= 0 or is_symbolic_dim(size)):
            raise ValueError(f"{name} must hold non-negative integers, not {shape}")
    return tuple(size if is_symbolic_dim(size) else int(size) for size in shape)


def spatial_axes(ndim: int, channel_axis: int | None) -> range:
    """The axes of a grid that are interpolated."""
    if channel_axis not in (None, 0, -1):
        raise ValueError(f"channel_axis must be None, 0 or -1, not {channel_axis!r}")
    axes = range(int(channel_axis == 0), ndim - int(channel_axis == -1))
    if not axes:
        raise ShapeError(
            f"input has no axis to interpolate: it is {ndim}-D, with channel_axis={channel_axis}"
        )
    return axes


def with_channels(axes: Axes, channel_axis: int | None) -> Axes:
    if channel_axis is None:
        return axes
    return (_CHANNEL, *axes) if channel_axis == 0 else (*axes, _CHANNEL)


def grid_axes(rank: int, channel_axis: int | None) -> Axes:
    return with_channels(tuple(map(core, range(rank))), channel_axis)


def point_axes(shape: Sequence[int]) -> Axes:
    return tuple(range(_CHANNEL + 1, _CHANNEL + 1 + len(shape)))


def broadcast_shapes(shapes: Iterable[Sequence[int]], what: str) -> tuple[int, ...]:
    shapes = [tuple(shape) for shape in shapes]
    try:
        return jnp.broadcast_shapes(*shapes)
    except ValueError:
        raise ShapeError(f"{what} must broadcast together, but have shapes {shapes}") from None


def label(array: Array, axes: Axes, shape: Sequence[int]) -> Operand:
    """Labels an array that broadcasts to `shape`, dropping the axes along which it is shared."""
    skipped = len(shape) - array.ndim
    shared = [i for i, size in enumerate(array.shape) if size != shape[skipped + i]]
    kept = tuple(x for i, x in enumerate(axes[skipped:]) if i not in shared)
    return Operand(kept, lax.squeeze(array, shared))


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
        elif (coordinates := jnp.asarray(coordinates)).ndim == 0:
            raise TypeError("coordinates must hold one array for each axis, not be a scalar")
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
            (x < 0) | (x > jnp.asarray(size - 1, x.dtype))
            for x, size, chosen in zip(self.rows, shape, axes, strict=True)
            if chosen
        ]
        return functools.reduce(operator.or_, (jnp.broadcast_to(x, self.shape) for x in outside))

    def for_grid(self, modes: Sequence[Mode], extents: Sequence[Extent]) -> "Points":
        """The same points in a form that the primitives take."""
        wide = any(dtype.kind in "iu" and dtype != np.int32 for dtype in self.dtypes)
        if not wide and not any(mode.wraps for mode in modes):
            return self
        rows = []
        for x, mode, extent in zip(self.rows, modes, extents, strict=True):
            if mode.wraps:
                x = _wrap_as_scipy(x, extent.size)
            rows.append(_stencil.narrow_integers(x, extent) if x.dtype.kind in "iu" else x)
        return Points(tuple(rows))

    def factor(
        self, grid: Operand, rule: Rule, extents: tuple[Extent, ...], shape: tuple[int, ...]
    ) -> Factor:
        """The lookup of a grid at these points, broadcast to `shape`."""
        _check_extents(extents, shape)
        axes, stencil = point_axes(shape), Stencil.plain(rule, extents)
        if isinstance(self.coordinates, tuple) or self.shape != shape:
            coords = tuple(label(x, axes, shape) for x in self.rows)
            alike = len({(x.axes, x.array.dtype) for x in coords}) == 1
            restack = len(coords[0].axes) if self.traced and alike else None
            return Factor(grid, coords, None, stencil, restack)
        return Factor(grid, (Operand((STACK, *axes), self.coordinates),), None, stencil)


def _widen(coordinate: Array) -> Array:
    if coordinate.dtype.itemsize >= 4:
        return lax.convert_element_type(coordinate, coordinate.dtype)  # drops a weak type
    floating = jnp.issubdtype(coordinate.dtype, jnp.floating)
    return coordinate.astype(np.float32 if floating else np.int32)


def _wrap_as_scipy(x: Array, size: int) -> Array:
    period = jnp.asarray(jax.core.max_dim(size - 1, 1), x.dtype)
    remainder = lax.rem(x, period)
    return jnp.where(x < 0, remainder + period, jnp.where(x > period, remainder, x))


def _check_extents(extents: Sequence[Extent], points: tuple[int, ...]) -> None:
    for extent in extents:
        if extent.size == 0 and 0 not in points:
            raise ShapeError("cannot interpolate along an axis of length 0")
        if isinstance(extent.size, int) and extent.size > _stencil.MAX_AXIS_SIZE:
            raise ValueError(
                f"an interpolated axis can be at most 2**29 long, but one has {extent.size} nodes"
            )
