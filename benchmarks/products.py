"""`map_product` against the product of jaxinterp's own lookups. It may never be the slower."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jaxinterp
from benchmarks import inputs
from benchmarks.contest import OURS, Contest, Entry, jitted
from benchmarks.lookup import PASSES, with_gradients

_SIDE = 128
_OPTIONS = {"order": 1, "mode": "nearest", "channel_axis": -1}
Factors = tuple[Array, Array]  # a line and a plane


def _fused(factors: Factors, points: Array, summed: bool) -> Array:
    return jaxinterp.map_product(factors, [points[:1], points[1:]], sum_channels=summed, **_OPTIONS)


def _unfused(factors: Factors, points: Array, summed: bool) -> Array:
    lookup = functools.partial(jaxinterp.map_coordinates, **_OPTIONS)
    values = lookup(factors[0], points[:1]) * lookup(factors[1], points[1:])
    return values.sum(-1) if summed else values


def _entries(job: Callable[..., Any], *arguments: Any) -> dict[str, Entry]:
    products = {OURS: _fused, "unfused": _unfused}
    return {who: jitted(functools.partial(job, f), *arguments) for who, f in products.items()}


def _factors(random: np.random.Generator, channels: int) -> tuple[np.ndarray, ...]:
    return tuple(inputs.noise(random, (*[_SIDE] * rank, channels)) for rank in (1, 2))


def _points(random: np.random.Generator, rays: int) -> np.ndarray:
    return inputs.coordinates(random, "rays", (_SIDE,) * 3, (rays, 128))


def eikonal(random: np.random.Generator) -> Iterator[Contest]:
    """The gradient of a loss on the slope of a distance field, factored as TensoRF's density is."""

    def job(product: Callable[..., Array], pairs: list[Factors], points: Array) -> Any:
        def distances(pairs: list[Factors], points: Array) -> Array:
            return sum(product(x, jnp.roll(points, k, 0), True) for k, x in enumerate(pairs)).sum()

        def loss(pairs: list[Factors]) -> Array:
            slopes = jax.grad(distances, 1)(pairs, points)
            return jnp.mean((jnp.linalg.norm(slopes, axis=0) - 1) ** 2)

        return jax.grad(loss)(pairs)

    pairs = [_factors(random, 16) for _ in range(3)]
    yield Contest("eikonal", "grid", _entries(job, pairs, _points(random, 2048)), goal=1)


def product(random: np.random.Generator) -> Iterator[Contest]:
    def job(product: Callable[..., Array], *arguments: Any, gradients: int) -> Any:
        return with_gradients(functools.partial(product, summed=False), gradients)(*arguments)

    points = _points(random, 2048)
    for channels in (1, 4, 16, 48):
        cotangent = inputs.noise(random, (*points.shape[1:], channels))
        arguments = _factors(random, channels), points, cotangent
        for gradients, variant in enumerate(PASSES):
            entries = _entries(functools.partial(job, gradients=gradients), *arguments)
            yield Contest(f"product of {channels}", variant, entries, goal=1)


PRODUCTS = {f.__name__: f for f in (eikonal, product)}
