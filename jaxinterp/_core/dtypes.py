"""The dtype in which data is interpolated, and the way back to its own."""

from collections.abc import Callable, Iterable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax


def is_exact(dtype: np.dtype) -> bool:
    """Whether the dtype is integer or boolean."""
    return not jnp.issubdtype(dtype, jnp.inexact)


def is_wide(dtype: np.dtype) -> bool:
    """Whether the dtype needs `jax_enable_x64`."""
    return dtype.itemsize == (16 if dtype.kind == "c" else 8)


def is_narrow(dtype: np.dtype) -> bool:
    """Whether this is one of the 8- and 16-bit dtypes that a form can read and write."""
    return dtype.name in ("float16", "bfloat16", "int8", "uint8", "int16", "uint16")


def working(data: np.dtype, coordinates: Iterable[np.dtype] = ()) -> np.dtype:
    """The dtype of sums: float32, unless the data needs more."""
    if data.kind == "c":
        return data
    wide = is_wide(data) or is_exact(data) and np.dtype(np.float64) in coordinates
    return np.dtype(np.float64 if wide else np.float32)


def restore(result: Array, dtype: np.dtype) -> Array:
    """Casts back to the data's dtype. Integers round half away from zero and saturate."""
    if result.dtype == dtype:
        return result
    if jnp.issubdtype(dtype, jnp.integer):
        result = lax.round(result)
    return result.astype(dtype)


def by_parts(f: Callable[..., Array], *arrays: Array | None) -> Array:
    """Applies a real-linear function to real arrays, or to each part of complex ones."""
    if not jnp.iscomplexobj(arrays[0]):
        return f(*arrays)
    return lax.complex(f(*jax.tree.map(jnp.real, arrays)), f(*jax.tree.map(jnp.imag, arrays)))
