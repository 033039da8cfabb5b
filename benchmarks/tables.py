"""Tables of many axes or of uneven ones, and `jaxinterp.ndimage` beside SciPy."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np
import scipy.ndimage
from jax import Array
from jax.scipy.interpolate import RegularGridInterpolator

import jaxinterp
from benchmarks import inputs
from benchmarks.contest import OURS, STOCK, Contest, eager, jitted
from benchmarks.lookup import with_gradients
from benchmarks.peers import by_hand

_MIB = 2**20


def _table(
    name: str, samplers: dict[str, Callable[..., Array]], goals: tuple[int, int], *arguments: Any
) -> Iterator[Contest]:
    """The arguments are the table, the points, any others, and a cotangent."""
    for variant, gradients, goal in zip(("forward", "both"), (0, 2), goals, strict=True):
        entries = {
            who: jitted(with_gradients(f, gradients), *arguments) for who, f in samplers.items()
        }
        yield Contest(name, variant, entries, goal, goal_bytes=8 * _MIB)


def _even_axes(
    name: str, shape: tuple[int, ...], count: int, random: np.random.Generator
) -> Iterator[Contest]:
    samplers = {
        OURS: lambda grid, x: jaxinterp.map_coordinates(grid, x, 1, "nearest"),
        "by_hand": lambda grid, x: by_hand.sample(
            grid[None, ..., None], x[None], "nearest"
        ).ravel(),
    }
    points = np.float32([random.uniform(0, size - 1, count) for size in shape])
    arguments = inputs.noise(random, shape), points, inputs.noise(random, (count,))
    return _table(name, samplers, (2, 4), *arguments)


def _uneven_axes(random: np.random.Generator) -> Iterator[Contest]:
    def sample(kind: Any, values: Array, positions: Array, axes: list[Array]) -> Array:
        return kind(axes, values)(positions)

    kinds = {OURS: jaxinterp.RegularGridInterpolator, STOCK: RegularGridInterpolator}
    samplers = {who: functools.partial(sample, kind) for who, kind in kinds.items()}
    axes, count = [np.float32(random.uniform(0.1, 1, 64).cumsum()) for _ in range(3)], 2**18
    positions = np.float32([random.uniform(axis[0], axis[-1], count) for axis in axes]).T
    arguments = inputs.noise(random, (64, 64, 64)), positions, axes, inputs.noise(random, (count,))
    return _table("uneven_axes", samplers, (3, 4), *arguments)


def _transform(name: str, random: np.random.Generator) -> Iterator[Contest]:
    """SciPy's default mode, on a float32 image and volume."""
    for shape in (1024, 1024), (128, 128, 128):
        data, rank = inputs.noise(random, shape), len(shape)
        matrix = np.eye(rank) + random.uniform(-0.1, 0.1, (rank, rank))
        arguments = {
            "affine_transform": (matrix, (np.eye(rank) - matrix) @ shape / 2),
            "rotate": (30,),
            "zoom": (1.25,),
        }[name]

        def transform(module: Any, order: int, data: Any, arguments: Any = arguments) -> Any:
            return getattr(module, name)(data, *arguments, order=order)

        for order in 1, 3:
            entries = {
                OURS: jitted(
                    functools.partial(transform, jaxinterp.ndimage, order), jnp.asarray(data)
                ),
                "scipy": eager(transform, scipy.ndimage, order, data),
            }
            yield Contest(name, f"{rank}-D, order {order}", entries, 20)


TABLES = {
    "4_axes": functools.partial(_even_axes, "4_axes", (24,) * 4, 2**18),
    "6_axes": functools.partial(_even_axes, "6_axes", (10,) * 6, 2**16),
    "uneven_axes": _uneven_axes,
} | {name: functools.partial(_transform, name) for name in ("affine_transform", "rotate", "zoom")}
