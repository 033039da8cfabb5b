"""The dtype in which data is interpolated, and the way back to its own."""

from collections.abc import Callable, Iterable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax


def is_exact(dtype: np.dtype) -> bool:
    """Whether the dtype is integer or boolean."""
    return not jnp.issubdtype(dtype, jnp.inexact)


def working(data: np.dtype, coordinates: Iterable[np.dtype] = ()) -> np.dtype:
    """The dtype of weights and sums: float32, unless the data needs more."""
    if is_exact(data):
        wide = data.itemsize == 8 or any(dtype == np.float64 for dtype in coordinates)
    else:
        wide = jnp.finfo(data).bits == 64
    return np.dtype(np.float64 if wide else np.float32)


def restore(result: Array, dtype: np.dtype) -> Array:
    """Casts back to the data's dtype. Integers round half away from zero and saturate."""
    if result.dtype == dtype:
        return result
    if jnp.issubdtype(dtype, jnp.integer):
        result = lax.round(result)
    return result.astype(dtype)


def by_parts(f: Callable[..., Array], channel_axis: int | None, *arrays: Array | None) -> Array:
    """Applies a real-linear function. Complex data passes as two channels of one call."""
    if not jnp.iscomplexobj(arrays[0]):
        return f(*arrays)
    axis = -1 if channel_axis == -1 else 0
    parts = jax.tree.map(lambda x: jnp.stack([x.real, x.imag], axis), arrays)
    return lax.complex(*jnp.unstack(jax.vmap(f, axis, axis)(*parts), axis=axis))
