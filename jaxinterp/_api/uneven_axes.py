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
    """Positions along one axis, counted from its low end whichever way the axis runs."""

    node: Array  # the cell's lower node. A position on a node is in the cell below it, as in JAX.
    fraction: Array  # outside [0, 1] beyond the ends, and NaN at a NaN position
    outside: Array


def is_decreasing(axis: Array) -> Array:
    return axis[0] > axis[-1]


def find_cell(axis: Array, x: Array, extrapolates: bool) -> Cell:
    """Unless it `extrapolates`, a position outside gets the fraction 0, with no slope."""
    with jax.numpy_dtype_promotion("standard"):
        common = np.dtype(jnp.result_type(axis, x))
    dtype = dtypes.working(common)
    # Integers, such as timestamps, stay exact until they have been subtracted.
    axis, x = (y.astype(common if dtypes.is_exact(common) else dtype) for y in (axis, x))
    axis = jnp.where(is_decreasing(axis), axis[::-1], axis)
    outside = (x < axis[0]) | (x > axis[-1])
    node = _search(lax.stop_gradient(axis), lax.stop_gradient(x))
    if len(axis) == 1:
        return Cell(node, jnp.where(jnp.isnan(x), np.nan, jnp.zeros_like(x, dtype)), outside)

    # XLA fuses the reference backend's gather, and its gradient stays accurate on a crowded node.
    low, high = (
        map_coordinates(ends, [node], 0, "nearest", backend="reference")
        for ends in (axis[:-1], axis[1:])
    )
    if not extrapolates:
        x = jnp.where(outside, low, x)
    return Cell(node, _difference(x, low, dtype) / _difference(high, low, dtype), outside)


def _search(axis: Array, x: Array) -> Array:
    """The last node below each position, clamped to `[0, len(axis) - 2]`."""
    cells = len(axis) - 1
    steps = (max(cells - 1, 0) // _FIRST_PARTS).bit_length()
    stride = 1 << steps
    below = ((axis[k] < x).astype(jnp.int32) for k in range(stride, cells, stride))
    node = sum(below, jnp.zeros_like(x, jnp.int32)) * stride

    def bisect(step: Array, node: Array) -> Array:
        probe = jnp.minimum(node + (stride >> step), cells - 1)
        position = axis.at[probe].get(
            mode="promise_in_bounds",
            wrap_negative_indices=False,
            out_sharding=_explicit_sharding(probe),
        )
        return jnp.where(position < x, probe, node)

    # Unrolled, XLA would repeat the earlier steps in each of the later ones.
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
