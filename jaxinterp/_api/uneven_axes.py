"""Finds positions on an axis whose nodes are unevenly spaced."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxinterp._api.map_coordinates import map_coordinates
from jaxinterp._core import dtypes

# The search first compares with this many evenly picked nodes, which needs no gather. On a CPU that
# costs about one step of bisection, and saves four.
_FIRST_PARTS = 16


class Cell(NamedTuple):
    """Positions along one axis. As in JAX, one that is on a node is in the cell below that node."""

    node: Array  # the cell's first node
    fraction: Array  # outside [0, 1] beyond the ends, and NaN at a NaN position
    outside: Array
    decreasing: Array  # whether the axis is

    @property
    def nearest(self) -> Array:
        """The nearer of the cell's nodes. A tie goes to the lower position."""
        return self.node + jnp.where(self.decreasing, self.fraction >= 0.5, self.fraction > 0.5)


def find_cell(axis: Array, x: Array, extrapolates: bool) -> Cell:
    """Unless it `extrapolates`, a position outside gets the fraction 0, with no slope."""
    with jax.numpy_dtype_promotion("standard"):
        common = np.dtype(jnp.result_type(axis, x))
    dtype = dtypes.working(common)
    # Integers, such as timestamps, stay exact until they have been subtracted.
    axis, x = (y.astype(common if dtypes.is_exact(common) else dtype) for y in (axis, x))
    decreasing = axis[0] > axis[-1]
    node = _search(lax.stop_gradient(axis), lax.stop_gradient(x), decreasing)

    def outside(axis: Array, x: Array) -> Array:
        return (x < jnp.minimum(axis[0], axis[-1])) | (x > jnp.maximum(axis[0], axis[-1]))

    # Looking a cell's width up again in the backward pass is cheaper than storing it.
    @jax.checkpoint
    def fraction(axis: Array, x: Array, node: Array) -> Array:
        if len(axis) == 1:
            return jnp.where(jnp.isnan(x), np.nan, jnp.zeros_like(x, dtype))
        # XLA fuses the reference backend's gather, whose gradient is accurate on a crowded node.
        first, width = (
            map_coordinates(table, [node], 0, "nearest", backend="reference")
            for table in (axis, _difference(axis[1:], axis[:-1], dtype))
        )
        distance = _difference(x, first, dtype)
        return (distance if extrapolates else jnp.where(outside(axis, x), 0, distance)) / width

    return Cell(node, fraction(axis, x, node), outside(axis, x), decreasing)


def _search(axis: Array, x: Array, decreasing: Array) -> Array:
    """The last node that each position has passed, clamped to `[0, len(axis) - 2]`."""
    cells = len(axis) - 1
    steps = (max(cells - 1, 0) // _FIRST_PARTS).bit_length()
    stride = 1 << steps
    picked = range(stride, cells, stride)
    below = sum(((axis[k] < x).astype(jnp.int32) for k in picked), jnp.zeros_like(x, jnp.int32))
    node = jnp.where(decreasing, len(picked) - below, below) * stride

    def bisect(step: Array, node: Array) -> Array:
        probe = jnp.minimum(node + (stride >> step), cells - 1)
        position = axis.at[probe].get(
            mode="promise_in_bounds",
            wrap_negative_indices=False,
            out_sharding=_explicit_sharding(probe),
        )
        return jnp.where((position < x) != decreasing, probe, node)

    # Unrolled, these steps make XLA store several arrays each, and compile for longer.
    return lax.fori_loop(np.int32(1), np.int32(steps + 1), bisect, node) if steps else node


def _explicit_sharding(array: Array) -> jax.NamedSharding | None:
    sharding = jax.typeof(array).sharding
    return sharding if sharding.mesh.explicit_axes else None


def _difference(a: Array, b: Array, dtype: np.dtype) -> Array:
    """`a - b` in a floating-point dtype. Integers cannot overflow on the way."""
    if not dtypes.is_exact(a.dtype):
        return a - b
    distance = (jnp.maximum(a, b) - jnp.minimum(a, b)).astype(f"u{a.dtype.itemsize}").astype(dtype)
    return jnp.where(a < b, -distance, distance)
