"""Whole steps, in which XLA can fuse stock's lookup with its neighbours but cannot fuse ours.

Each is written once and run with only the import swapped. None may be slower than stock JAX.
"""

from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from benchmarks import inputs
from benchmarks.contest import Contest
from benchmarks.lookup import Sampler, over_channels, swapped


def _contest(name: str, variant: str, step: Callable[..., Array], *arguments: object) -> Contest:
    return Contest(name, variant, swapped(step, *arguments), goal=1)


def correlation(random: np.random.Generator) -> Iterator[Contest]:
    """A point tracker correlates each query with the 7 × 7 patch around its guess in each frame."""

    def step(sample: Sampler, frames: Array, guesses: Array, queries: Array) -> Array:
        points = guesses[..., None] + (jnp.indices((7, 7)).reshape(2, -1) - 3)
        over_frames = jax.vmap(over_channels(sample, axis=-1))
        patches = jax.vmap(over_frames, (None, 0))(frames, points)
        return jnp.einsum("qfpc,qc->qfp", patches, queries)

    frames, queries = inputs.noise(random, (12, 32, 32, 256)), inputs.noise(random, (64, 256))
    guesses = 31 * random.random((64, 12, 2), np.float32)
    yield _contest("correlation", "forward", step, frames, guesses, queries)


def star_fit(random: np.random.Generator) -> Iterator[Contest]:
    """An image of four stars, differentiated in the position and the flux of each."""

    def step(sample: Sampler, stars: Array, kernel: Array) -> Array:
        y, x = jnp.indices((100, 100))

        def image(stars: Array) -> Array:
            return sum(
                flux * sample(kernel, [y - row + 15, x - column + 15], order=1)
                for row, column, flux in stars
            )

        return jax.jacfwd(image)(stars)

    kernel = np.exp(-np.square(np.indices((31, 31)) - 15).sum(0) / 50)
    with jax.enable_x64():
        yield _contest("star_fit", "jacfwd", step, random.uniform(20, 80, (4, 3)), kernel)


def advection(random: np.random.Generator) -> Iterator[Contest]:
    """A hundred semi-Lagrangian steps of a density in a periodic flow that swings with time."""

    def step(sample: Sampler, density: Array, velocity: Array) -> Array:
        def advance(density: Array, time: Array) -> tuple[Array, None]:
            origins = jnp.indices(density.shape) - jnp.cos(time) * velocity
            return sample(density, origins, order=1, mode="wrap"), None

        return jax.lax.scan(advance, density, jnp.linspace(0, 1, 100))[0]

    velocity = np.sin(np.indices((64, 64), np.float32)[::-1] * (2 * np.pi / 64))
    yield _contest("advection", "forward", step, random.random((64, 64), np.float32), velocity)


def backprojection(random: np.random.Generator) -> Iterator[Contest]:
    """Tomography smears each of 180 projections back over a 256² image."""

    def step(sample: Sampler, sinogram: Array, angles: Array) -> Array:
        y, x = jnp.indices((256, 256)) - 127.5

        def add(image: Array, view: tuple[Array, Array]) -> tuple[Array, None]:
            projection, angle = view
            offsets = x * jnp.cos(angle) + y * jnp.sin(angle) + (len(projection) - 1) / 2
            return image + sample(projection, [offsets], order=1), None

        return jax.lax.scan(add, jnp.zeros((256, 256)), (sinogram, angles))[0]

    angles = np.linspace(0, np.pi, 180, endpoint=False, dtype=np.float32)
    yield _contest("backprojection", "forward", step, inputs.noise(random, (180, 363)), angles)


def attention_level(random: np.random.Generator) -> Iterator[Contest]:
    """One level of deformable attention: 8 heads, and four weighted points for each query."""

    def step(sample: Sampler, values: Array, locations: Array, weights: Array) -> Array:
        lookup = jax.vmap(jax.vmap(over_channels(sample, axis=-1)))(values, locations * 64 - 0.5)
        return (lookup * weights[..., None]).sum(-2)

    values = inputs.noise(random, (1, 8, 64, 64, 32))
    locations = random.random((1, 8, 2, 5440, 4), np.float32)
    weights = random.random((1, 8, 5440, 4), np.float32)
    yield _contest("attention_level", "forward", step, values, locations, weights)


STEPS = {f.__name__: f for f in (correlation, star_fit, advection, backprojection, attention_level)}
