"""Checks of the static arguments that the public functions share.

They run before `jit` sees the arguments, so a list or an array in a wrong place gets a message
about that argument, and not JAX's about hashing.
"""

import functools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.export import is_symbolic_dim

from jaxinterp._api.modes import check_modes
from jaxinterp._core.options import Options

ORDERS = (0, 1, 2, 3, 4, 5)
Axis = int | Sequence[int]


class ShapeError(TypeError, ValueError):
    """Stock JAX raises either of these for a bad shape, depending on the mode."""


class Settings(NamedTuple):
    """The checked static arguments of a lookup, as one argument for `jit`."""

    order: int
    mode: str | tuple[str, ...]
    channel_axis: int | None
    prefilter: bool
    options: Options


def parse_settings(
    order: Any, mode: Any, channel_axis: Any, prefilter: Any, backend: Any, deterministic: Any
) -> Settings:
    """Every eager call pays for this, so it remembers the arguments that can be hashed."""
    try:
        return _parse_settings(order, mode, channel_axis, prefilter, backend, deterministic)
    except TypeError:
        pass  # Check them afresh, which accepts a list of modes and raises for anything wrong.
    return _parse_settings.__wrapped__(order, mode, channel_axis, prefilter, backend, deterministic)


@functools.lru_cache(typed=True)
def _parse_settings(
    order: Any, mode: Any, channel_axis: Any, prefilter: Any, backend: Any, deterministic: Any
) -> Settings:
    order, channel_axis = _check_order(order), _concrete(channel_axis, "channel_axis")
    if channel_axis is not None and type(channel_axis) is not int:
        raise ValueError(f"channel_axis must be None or one integer, not {describe(channel_axis)}")
    prefilter, options = check_flag(prefilter, "prefilter"), parse_options(backend, deterministic)
    return Settings(order, check_modes(mode, order), channel_axis, prefilter, options)


def parse_options(backend: Any, deterministic: Any) -> Options:
    return Options.parse(backend, check_flag(deterministic, "deterministic"))


def _check_order(order: Any) -> int:
    if isinstance(order, (int, float, np.generic)) and order in ORDERS:
        return int(order)
    message = f"the orders are {ORDERS}, given as a Python integer"
    _refuse_tracer(order, "order")
    if order is None or isinstance(order, np.ndarray | Array | np.dtype | type):
        raise TypeError(
            f"`order` is of type {type(order).__name__}, but {message}. Unlike SciPy's, the "
            "signature is map_coordinates(input, coordinates, order, mode, cval): there is no "
            "`output` in third place, so use the returned array"
        )
    raise NotImplementedError(f"order {order!r} is not supported; {message}")


def check_flag(flag: Any, name: str) -> bool:
    if flag is True or flag is False:
        return flag
    flag = _concrete(flag, name)
    if flag is not None and not isinstance(flag, int | float):
        raise TypeError(f"{name} must be True or False, not {describe(flag)}")
    return bool(flag)


def check_choice(choice: Any, choices: tuple[str, ...], name: str) -> str:
    if not isinstance(choice, str) or choice not in choices:
        raise ValueError(f"{name} must be one of {choices}, not {describe(choice)}")
    return choice


def check_shape(shape: Any, name: str) -> tuple[Any, ...]:
    """A shape as a tuple. It and its sizes may be concrete arrays, such as `ids.max() + 1`."""
    if not isinstance(shape, tuple):
        _refuse_tracer(shape, name)
        if isinstance(shape, np.ndarray | Array):
            if shape.ndim > 1 or shape.size and shape.dtype.kind not in "iu":
                raise ValueError(
                    f"{name} must hold non-negative integers, not {describe(shape)}: "
                    "for the shape of an array, pass its `.shape`"
                )
            shape = shape.tolist()
        shape = shape if isinstance(shape, Sequence) else (shape,)
    sizes = tuple([size if type(size) is int else _concrete(size, name) for size in shape])
    for size in sizes:
        if not (size >= 0 if isinstance(size, int) else is_symbolic_dim(size)):
            given = ", ".join(map(describe, sizes))
            raise ValueError(f"{name} must hold non-negative integers, not ({given})")
    return sizes


def check_axes(axes: Any, name: str) -> tuple[int, ...]:
    """One axis or several, as a tuple."""
    if type(axes) is tuple and not axes:
        return axes
    given = tuple(_concrete(x, name) for x in (axes if isinstance(axes, tuple | list) else [axes]))
    if any(type(axis) is not int for axis in given):
        raise TypeError(f"{name} must be an integer or a tuple of them, not {describe(axes)}")
    return given


def broadcast_shapes(shapes: Iterable[Sequence[int]], what: str) -> tuple[int, ...]:
    shapes = [tuple(shape) for shape in shapes]
    try:
        return jnp.broadcast_shapes(*shapes)
    except ValueError:
        raise ShapeError(f"{what} must broadcast together, but have shapes {shapes}") from None


def describe(value: Any) -> str:
    """A value for a message, without an array's contents."""
    if isinstance(value, np.ndarray | Array):
        return f"an array of shape {value.shape} and dtype {value.dtype}"
    return repr(value)


def _concrete(value: Any, name: str) -> Any:
    """A static argument, with a NumPy or JAX scalar turned into a Python one."""
    _refuse_tracer(value, name)
    scalar = isinstance(value, np.ndarray | np.generic | Array) and value.ndim == 0
    return value.item() if scalar else value


def _refuse_tracer(value: Any, name: str) -> None:
    if isinstance(value, jax.core.Tracer):
        raise TypeError(
            f"`{name}` is traced, as {describe(value)}, but must be known when compiling: "
            "pass Python values, and list those that go through jit in its static_argnames"
        )
