"""A batch of linear lookups: the problem that every library is given in the cases."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy import ndimage

import jaxinterp
from benchmarks.contest import OURS, STOCK, Contender, Entry, jitted

PASSES = ("forward", "grid", "both")  # a pass's position is its number of gradients
PADDING_MODES = {"constant": "zeros", "nearest": "border"}  # `grid_sample`'s names
Sampler = Callable[..., Array]
SAMPLERS = {OURS: jaxinterp.map_coordinates, STOCK: ndimage.map_coordinates}


@dataclasses.dataclass
class Lookup:
    grids: np.ndarray  # [batch, channels, *spatial]
    coordinates: np.ndarray  # [batch, ndim, *points], in pixels
    cotangent: np.ndarray  # [batch, channels, *points]
    mode: str

    @property
    def batch(self) -> int:
        return self.grids.shape[0]

    @property
    def channels(self) -> int:
        return self.grids.shape[1]

    @property
    def spatial(self) -> tuple[int, ...]:
        return self.grids.shape[2:]

    @functools.cached_property
    def channels_first(self) -> tuple[Array, Array, Array]:
        """The three arrays on JAX's device."""
        return jax.device_put((self.grids, self.coordinates, self.cotangent))

    @functools.cached_property
    def channels_last(self) -> tuple[Array, Array, Array]:
        grids, coordinates, cotangent = self.channels_first
        return jnp.moveaxis(grids, 1, -1), coordinates, jnp.moveaxis(cotangent, 1, -1)

    @property
    def half_extent(self) -> np.ndarray:
        return (np.array(self.spatial, np.float32) - 1) / 2

    def normalised(self) -> np.ndarray:
        """The coordinates as `grid_sample` takes them, with `align_corners=True`."""
        rank = len(self.spatial)
        grid = (np.moveaxis(self.coordinates, 1, -1) / self.half_extent - 1)[..., ::-1]
        points = grid.shape[1:-1]
        points = (1,) * (rank - len(points)) + points if rank > 1 else (math.prod(points),)
        return np.ascontiguousarray(grid).reshape(self.batch, *points, rank)

    def floor_bytes(self, gradients: int) -> int:
        """Each input read once, as far as the points can reach it, and each result written once."""
        grids, coordinates, values = (
            x.nbytes for x in (self.grids, self.coordinates, self.cotangent)
        )
        read = min(grids, 2 ** len(self.spatial) * values)
        return sum([read + coordinates + values, grids + values, coordinates][: gradients + 1])


def with_gradients(f: Callable[..., Array], gradients: int) -> Callable[..., Any]:
    """From `(*arguments, cotangent)` to the values and the first arguments' gradients."""

    def run(*arguments: Any) -> list[Any]:
        *primals, cotangent = arguments
        if not gradients:
            return [f(*primals)]
        values, pull_back = jax.vjp(lambda *x: f(*x, *primals[gradients:]), *primals[:gradients])
        return [values, *pull_back(cotangent.reshape(values.shape))]

    return run


def over_channels(sample: Sampler, mode: str = "constant", axis: int = 0) -> Sampler:
    """A linear lookup in a grid with channels, as users of stock JAX write it."""
    return jax.vmap(functools.partial(sample, order=1, mode=mode), (axis, None), axis)


def swapped(job: Callable[..., Any], *arguments: Any) -> dict[str, Entry]:
    """`job(map_coordinates, *arguments)`, jitted, with jaxinterp's function and with stock's."""
    return {who: jitted(functools.partial(job, f), *arguments) for who, f in SAMPLERS.items()}


def to_channels_first(results: list[Any]) -> list[Any]:
    """Moves the channels of the values and the grid gradient. The coordinate gradient has none."""
    return [np.moveaxis(np.asarray(x), -1, 1) for x in results[:2]] + results[2:]


def in_jax(f: Sampler, lookup: Lookup, gradients: int, channels_last: bool) -> Contender:
    """A contender from a function of a batch of grids and a batch of coordinates."""
    f = with_gradients(f, gradients)
    if channels_last:
        return jitted(f, *lookup.channels_last, convert=to_channels_first)()
    return jitted(f, *lookup.channels_first)()


def mapped(sample: Sampler, lookup: Lookup, gradients: int, channels_last: bool) -> Contender:
    """A contender from a `map_coordinates`, under a `vmap` for the batch and one for channels."""
    f = jax.vmap(over_channels(sample, lookup.mode, -1 if channels_last else 0))
    return in_jax(f, lookup, gradients, channels_last)
