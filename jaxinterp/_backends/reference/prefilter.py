"""The spline filter in plain JAX."""

import functools
import operator

import jax.numpy as jnp
from jax import Array, lax

from jaxinterp._core.spline_filter import Filter
from jaxinterp._core.stencil import Extent


def spline_filter(array: Array, axis: int, op: Filter) -> Array:
    """The filter as a convolution, cut off where its response falls below rounding."""
    size = array.shape[axis]
    response = op.response(array.dtype)
    reach = len(response) // 2
    index = Extent(size, op.boundary).fold(jnp.arange(size + 2 * reach, dtype=jnp.int32) - reach)

    def scale_ends(x: Array, factor: float) -> Array:
        if not (op.transposed and op.boundary == "mirror"):
            return x
        node = lax.broadcasted_iota(jnp.int32, x.shape, axis)
        return jnp.where((node == 0) | (node == jnp.asarray(size - 1, jnp.int32)), x * factor, x)

    extended = jnp.take(scale_ends(array, 2), index, axis, mode="clip")
    # The smallest terms first, for accuracy.
    shifts = sorted(range(len(response)), key=lambda k: abs(response[k]))
    terms = (float(response[k]) * lax.slice_in_dim(extended, k, k + size, 1, axis) for k in shifts)
    return scale_ends(functools.reduce(operator.add, terms), 0.5)
