"""Checks of the arguments that the public functions share."""

from collections.abc import Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.export import is_symbolic_dim

ORDERS = (0, 1, 2, 3, 4, 5)


class ShapeError(TypeError, ValueError):
    """Stock JAX raises either of these for a bad shape, depending on the mode."""


def check_order(order: Any) -> int:
    if isinstance(order, (int, float, np.generic)) and order in ORDERS:
        return int(order)
    message = f"the orders are {ORDERS}, given as a Python integer"
    if isinstance(order, jax.core.Tracer):
        raise TypeError(f"`order` is traced, but {message}: list it in jit's static_argnames")
    if order is None or isinstance(order, np.ndarray | Array | np.dtype | type):
        raise TypeError(
            f"`order` is of type {type(order).__name__}, but {message}. Unlike SciPy's, the "
            "signature is map_coordinates(input, coordinates, order, mode, cval): there is no "
            "`output` in third place, so use the returned array"
        )
    raise NotImplementedError(f"order {order!r} is not supported; {message}")


def hashable_shape(shape: Any) -> tuple[Any, ...]:
    """A shape as a static argument. Its sizes may be concrete arrays, such as `ids.max() + 1`."""
    if isinstance(shape, (np.ndarray, Array)):
        shape = np.asarray(shape).tolist()
    sizes = shape if isinstance(shape, Sequence) else (shape,)
    return tuple(x.item() if isinstance(x, (np.ndarray, Array)) else x for x in sizes)


def check_shape(shape: tuple[Any, ...], name: str) -> tuple[Any, ...]:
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


def broadcast_shapes(shapes: Iterable[Sequence[int]], what: str) -> tuple[int, ...]:
    shapes = [tuple(shape) for shape in shapes]
    try:
        return jnp.broadcast_shapes(*shapes)
    except ValueError:
        raise ShapeError(f"{what} must broadcast together, but have shapes {shapes}") from None
