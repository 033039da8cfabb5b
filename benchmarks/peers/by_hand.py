"""JAX by hand: channels last, and one unchecked gather of whole rows for each corner."""

import functools
import itertools
import operator
from collections.abc import Iterator

import jax.numpy as jnp
from jax import Array

from benchmarks.contest import Contender
from benchmarks.lookup import Lookup, in_jax


def corners(sizes: tuple[int, ...], coordinates: Array, mode: str) -> Iterator[tuple[Array, Array]]:
    """For each corner of a cell, its index in the flattened batch of grids, and its weight."""
    taps = []
    for size, x in zip(sizes, jnp.unstack(coordinates, axis=1), strict=True):
        floor = jnp.floor(x)
        nodes = floor.astype(jnp.int32), floor.astype(jnp.int32) + 1
        weights = 1 - (x - floor), x - floor
        if mode == "constant":
            weights = [
                jnp.where((node >= 0) & (node < size), weight, 0)
                for node, weight in zip(nodes, weights, strict=True)
            ]
        taps.append(list(zip((jnp.clip(n, 0, size - 1) for n in nodes), weights, strict=True)))
    for corner in itertools.product(*taps):
        index = jnp.arange(len(coordinates)).reshape(-1, *[1] * (coordinates.ndim - 2))
        for size, (node, _) in zip(sizes, corner, strict=True):
            index = index * size + node
        yield index, functools.reduce(operator.mul, (weight for _, weight in corner))


def sample(grids: Array, coordinates: Array, mode: str) -> Array:
    rows = grids.reshape(-1, grids.shape[-1])
    terms = (
        rows.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
        * weight[..., None]
        for index, weight in corners(grids.shape[1:-1], coordinates, mode)
    )
    return functools.reduce(operator.add, terms)


def contender(lookup: Lookup, gradients: int) -> Contender:
    return in_jax(
        functools.partial(sample, mode=lookup.mode), lookup, gradients, channels_last=True
    )
