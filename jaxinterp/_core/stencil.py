"""Which taps a point reads and with what weights: described statically, and in jax.numpy.

A boundary says what a tap outside the grid reads: zero (`constant`), the end node (`nearest`), or
a node of the repeated grid (`wrap`, `mirror`, `reflect`).

`extrapolate` continues the first and the last cell instead, and takes one or two taps. With one it
is `nearest`. With two, the first tap is floor(c) clamped to [0, size - 2], and the fraction is c
minus that tap. It comes from the unclamped coordinate, float or integer, so it may lie any
distance outside [0, 1]. An infinite or NaN coordinate is an undefined point. An axis of one node is
constant: both taps read that node, the fraction is 0, and so is the slope.
"""

import dataclasses
from collections.abc import Hashable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from jaxinterp._core.weights import Basis

# A boundary's position here is its number in the kernels.
BOUNDARIES = ("constant", "nearest", "wrap", "mirror", "reflect", "extrapolate")

# Coordinates are clamped to ±FAR, and twice an axis must fit below it, so int32 holds any index.
FAR = 2**30
MAX_AXIS_SIZE = FAR // 2

Term = tuple[int, ...]
"""A derivative multi-index: how often to differentiate along each spatial axis."""


@dataclasses.dataclass(frozen=True)
class Extent:
    """One spatial axis of a grid. Coordinate 0 lies at index `origin`."""

    size: int
    boundary: str
    origin: int = 0
    # The explicit mesh axes that shard this axis of a scatter's result.
    mesh_axes: tuple[Hashable, ...] = dataclasses.field(default=(), kw_only=True)
    # Whether a coordinate is first wrapped into [0, size - 1], as in SciPy's `wrap` mode.
    wraps: bool = dataclasses.field(default=False, kw_only=True)

    def __str__(self) -> str:
        origin = f" from {self.origin}" if self.origin else ""
        return f"{self.size} {self.boundary}{origin}{' wrapped' if self.wraps else ''}"

    @property
    def period(self) -> int | None:
        """After how many indices the extended axis repeats, if it does."""
        return {
            "wrap": self.size,
            "mirror": jax.core.max_dim(2 * self.size - 2, 1),
            "reflect": 2 * self.size,
        }.get(self.boundary)

    def fold(self, index: Array) -> Array:
        """The node in `[0, size)` that an int32 index stands for."""
        if self.period is None:
            return jnp.clip(index, 0, jnp.asarray(self.size - 1, jnp.int32))
        period = jnp.asarray(self.period, jnp.int32)
        index = index % period
        if self.boundary == "wrap":
            return index
        return jnp.minimum(index, period - int(self.boundary == "reflect") - index)


@dataclasses.dataclass(frozen=True)
class Stencil:
    """How one grid is interpolated, and which derivatives of the interpolant are taken."""

    basis: Basis
    extents: tuple[Extent, ...]
    terms: tuple[Term, ...]

    @classmethod
    def plain(cls, basis: Basis, extents: tuple[Extent, ...]) -> "Stencil":
        return cls(basis, extents, ((0,) * len(extents),))

    def __str__(self) -> str:
        terms = "".join(f" d{''.join(map(str, term))}" for term in self.terms)
        lookup = f"{self.basis.name}({', '.join(map(str, self.extents))})"
        return lookup + terms if any(map(any, self.terms)) else lookup

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(extent.size for extent in self.extents)

    @property
    def wraps(self) -> bool:
        return any(extent.wraps for extent in self.extents)

    @property
    def slopes(self) -> tuple[Term, ...]:
        """The terms of the first derivatives, in the order of the axes."""
        axes = range(len(self.extents))
        return tuple(tuple(int(d == axis) for d in axes) for axis in axes)

    def raised(self, term: Term, axis: int) -> Term | None:
        """`term` differentiated once more along `axis`, or None where that vanishes."""
        if term[axis] + 1 >= self.basis.taps:
            return None
        return (*term[:axis], term[axis] + 1, *term[axis + 1 :])


class Location(NamedTuple):
    """Coordinates along one axis, as a first tap and a fraction."""

    start: Array  # int32, not yet folded
    fraction: Array  # NaN at an undefined point

    @property
    def undefined(self) -> Array:
        """Where there is no position: NaN, or an infinity on a periodic or extrapolated axis."""
        return jnp.isnan(self.fraction)


def locate(coordinate: Array, extent: Extent, taps: int, dtype: DTypeLike) -> Location:
    """The place of float32, float64 or int32 coordinates, as `weights.py` defines it."""
    if extent.boundary == "extrapolate" and taps > 1:
        return _in_nearest_cell(coordinate, extent, dtype)
    if coordinate.dtype == jnp.int32:
        node = narrow_integers(coordinate, extent)
        fraction = jnp.zeros_like(coordinate, dtype)
    else:
        coordinate = coordinate.astype(np.promote_types(coordinate.dtype, dtype))
        coordinate, shift = (wrapped if extent.wraps else _near)(coordinate, extent)
        # A wrapped position is never negative, so its ties go up whatever the coordinate's sign.
        away_from_zero = taps == 1 and not extent.wraps
        whole = lax.round(coordinate) if away_from_zero else lax.floor(coordinate)
        if taps % 2 and not away_from_zero:
            whole = jnp.where(coordinate - whole >= 0.5, whole + 1, whole)
        node, fraction = whole.astype(jnp.int32) + shift, (coordinate - whole).astype(dtype)
    return Location(node + (extent.origin - (taps - 1) // 2), fraction)


def located(node: Array, fraction: Array, extent: Extent, dtype: DTypeLike) -> Location:
    """The place of points whose first tap is given. Any int32 will do, since taps are clamped."""
    last = jnp.asarray(extent.size - 1, jnp.int32)
    return Location(*jnp.broadcast_arrays(jnp.clip(node, -1, last), fraction.astype(dtype)))


def _in_nearest_cell(coordinate: Array, extent: Extent, dtype: DTypeLike) -> Location:
    # The whole part is subtracted in int32, as float32 cannot hold every node of a long axis.
    if coordinate.dtype == jnp.int32:
        whole, rest = coordinate, jnp.zeros_like(coordinate, dtype)
    else:
        coordinate = coordinate.astype(np.promote_types(coordinate.dtype, dtype))
        whole = jnp.clip(coordinate, -FAR, FAR).astype(jnp.int32)
        rest = coordinate - whole.astype(coordinate.dtype)
    cells = jnp.asarray(extent.size - 1, jnp.int32)
    node = jnp.clip(whole, 0, jnp.maximum(cells - 1, 0))
    fraction = jnp.where(cells > 0, rest + (whole - node).astype(rest.dtype), 0)
    return Location(node, jnp.where(jnp.isfinite(rest), fraction, np.nan).astype(dtype))


def narrow_integers(coordinate: Array, extent: Extent) -> Array:
    """int32 coordinates within ±FAR that read the same taps as these, of 32 bits or more."""
    if extent.wraps:
        coordinate, shift = wrapped(coordinate, extent)
        return coordinate + shift
    if extent.period is not None:
        coordinate = coordinate % jnp.asarray(extent.period, coordinate.dtype)
    lowest = max(-FAR, jnp.iinfo(coordinate.dtype).min)
    return jnp.clip(coordinate, lowest, FAR).astype(jnp.int32)


def wrapped(coordinate: Array, extent: Extent) -> tuple[Array, Array]:
    """A number and an int32 whose exact sum is the coordinate, wrapped into `[0, size - 1]`.

    They stay apart because in float32 the sum would lose the fraction's low bits.
    """
    cycle = Extent(jax.core.max_dim(extent.size - 1, 1), "wrap")
    if coordinate.dtype.kind == "f":
        near, shift = _near(coordinate, cycle)
        whole = lax.floor(near)
    else:
        near, shift = narrow_integers(coordinate, cycle), 0
        whole = near
    node = cycle.fold(whole.astype(jnp.int32) + shift)
    # SciPy leaves the last node where it is, and puts negative multiples of the period there too.
    multiple = (node == 0) & (near == whole) & (coordinate != 0)
    last = multiple & (coordinate <= jnp.asarray(cycle.size, coordinate.dtype))
    return near, jnp.where(last, jnp.asarray(cycle.size, jnp.int32), node) - whole.astype(jnp.int32)


def _near(coordinate: Array, extent: Extent) -> tuple[Array, Array | int]:
    """A float and an integer whose sum lies within ±FAR and reads the same taps."""
    period = extent.period
    if period is None:
        return jnp.clip(coordinate, -FAR, FAR), 0
    if not isinstance(period, int) or int(coordinate.dtype.type(period)) == period:
        return lax.rem(coordinate, jnp.asarray(period, coordinate.dtype)), 0

    # float32 cannot hold this period. A far coordinate is a 24-bit integer times a power of two,
    # so take the integer's remainder and double it that many times, in int32.
    mantissa, exponent = jnp.frexp(coordinate)
    remainder = lax.fori_loop(
        np.int32(24),
        np.int32(128),
        lambda bit, r: jnp.where(bit < exponent, 2 * r % period, r),
        (mantissa * 2**24).astype(jnp.int32) % period,
    )
    near = jnp.abs(coordinate) < FAR
    return jnp.where(near, coordinate, 0 * coordinate), jnp.where(near, 0, remainder)


def is_inside(index: Array, extent: Extent) -> Array:
    return (index >= 0) & (index < jnp.asarray(extent.size, jnp.int32))


def tap_weights(location: Location, extent: Extent, basis: Basis, derivative: int) -> list[Array]:
    """Each tap's weight, or a derivative of it. NaN at an undefined point."""
    t = location.fraction
    result = []
    for coefficients in basis.table(derivative):
        weight = jnp.full_like(t, coefficients[-1])
        for coefficient in coefficients[-2::-1]:
            weight = weight * t + float(coefficient)
        result.append(weight)
    if derivative and extent.boundary in ("nearest", "extrapolate"):
        # Where all taps are clamped to one node the slope is zero, not a rounding residue.
        flat = extent.fold(location.start) == extent.fold(location.start + (basis.taps - 1))
        result = [jnp.where(flat, 0, weight) for weight in result]
    if derivative or basis.taps == 1:
        result = [jnp.where(location.undefined, np.nan, weight) for weight in result]
    return result
