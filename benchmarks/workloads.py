"""Named workloads: whole jobs that users run, each with a goal of its own."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.ndimage
from jax import Array
from jax.scipy import ndimage

import jaxinterp
from benchmarks import inputs
from benchmarks.contest import OURS, STOCK, Contest, Entry, eager, jitted
from benchmarks.lookup import SAMPLERS, Sampler, over_channels, swapped, with_gradients

_MIB = 2**20
# TensoRF trains on 4,096 rays, for which stock JAX needs 7 GiB and spends most of its time in page
# faults even on a warm heap. This is a quarter of them, and the memory goals are a quarter too.
_RAYS = 1024


def peak(random: np.random.Generator) -> Iterator[Contest]:
    x = jnp.asarray(inputs.noise(random, (128, 128)))

    def job(sample: Sampler, x: Array) -> Array:
        return jnp.max(sample(x, jnp.indices((256, 256)), order=1))

    for variant, f, goal in [("", job, 1), (" grad", jax.value_and_grad(job, 1), 2)]:
        entries = {who: eager(f, sample, x) for who, sample in SAMPLERS.items()}
        yield Contest("peak", "eager" + variant, entries, 1)
        yield Contest("peak", "jit" + variant, swapped(f, x), goal)


def _features(sample: Sampler, nesting: str, summed: bool) -> Callable[..., Array]:
    """TensoRF's features: for each of three pairs, a line times a plane."""

    def pair(line: Array, plane: Array, points: Array) -> Array:
        if sample is jaxinterp.map_product:
            coordinates = [points[:1], points[1:]]
            return sample(
                [line, plane], coordinates, 1, "nearest", channel_axis=0, sum_channels=summed
            )
        lookup = over_channels(sample, "nearest")
        product = lookup(line, points[:1]) * lookup(plane, points[1:])
        return product.sum(0) if summed else product

    def features(lines: Array, planes: Array, points: Array) -> Array:
        rolled = jnp.stack([jnp.roll(points, k, axis=0) for k in range(3)])
        if nesting == "rays inside":
            return jax.vmap(jax.vmap(pair, (None, None, 1)))(lines, planes, rolled)
        if nesting == "rays outside":
            return jax.vmap(jax.vmap(pair), (None, None, 2))(lines, planes, rolled)
        return jax.vmap(pair)(lines, planes, rolled)

    return features


def _tensorf(
    random: np.random.Generator, name: str, variants: list[tuple[Sampler, str, dict[str, Any]]]
) -> Iterator[Contest]:
    """Each variant is a sampler, a nesting of `vmap`s and its goals."""
    # A mean of 1 keeps the features' mean, which scales the gradient, well conditioned.
    grids = [1 + inputs.noise(random, shape) for shape in [(3, 48, 128), (3, 48, 128, 128)]]
    points = inputs.coordinates(random, "rays", (128, 128, 128), (_RAYS, 443))
    arguments = [jnp.asarray(x) for x in (*grids, points)]

    def entry(sample: Sampler, nesting: str) -> Entry:
        features = _features(sample, nesting, summed=name == "density")
        return jitted(jax.grad(lambda *x: jnp.mean(features(*x)) ** 2, (0, 1)), *arguments)

    for sample, nesting, goals in variants:
        entries = {OURS: entry(sample, nesting), STOCK: entry(ndimage.map_coordinates, nesting)}
        variant = "fused" if sample is jaxinterp.map_product else nesting
        yield Contest(name, variant, entries, **goals)


def tensorf(random: np.random.Generator) -> Iterator[Contest]:
    goals = {"goal": 10, "goal_bytes": 550 * _MIB}
    nestings = ("drop-in", "rays inside", "rays outside")
    variants = [(jaxinterp.map_coordinates, nesting, goals) for nesting in nestings]
    return _tensorf(random, "tensorf", [*variants, (jaxinterp.map_product, "", {"goal": 15})])


def density(random: np.random.Generator) -> Iterator[Contest]:
    goals = {"goal": 30, "goal_bytes": 75 * _MIB}
    variants = [(jaxinterp.map_coordinates, "drop-in", {}), (jaxinterp.map_product, "", goals)]
    return _tensorf(random, "density", variants)


def shared_volume(random: np.random.Generator) -> Iterator[Contest]:
    def loss(sample: Sampler, grid: Array, points: Array) -> Array:
        nest = jax.vmap(jax.vmap(over_channels(sample), (None, 1)), (None, 1))
        return jnp.sum(nest(grid, points) ** 2)

    points = inputs.coordinates(random, "rays", (96, 96, 96), (354, 71, 75))
    entries = swapped(jax.grad(loss, (1, 2)), inputs.noise(random, (8, 96, 96, 96)), points)
    yield Contest("shared_volume", "both", entries, goal_bytes=173 * _MIB)


def image_as_volume(random: np.random.Generator) -> Iterator[Contest]:
    image = np.moveaxis(inputs.photograph((512, 512)), 0, -1)
    y, x = inputs.coordinates(random, "warp", (512, 512), (512, 512))[..., None]
    points = np.stack(np.broadcast_arrays(y, x, np.arange(3, dtype=np.float32)))
    entries = swapped(lambda sample, *x: sample(*x, order=1), image, points)
    yield Contest("image_as_volume", "forward", entries, 2)


def resize(random: np.random.Generator) -> Iterator[Contest]:
    ramp = np.linspace(0, 511, 2048, dtype=np.float32)
    points = [ramp[:, None], ramp[None, :]]
    arguments = inputs.photograph((512, 512)), points, inputs.noise(random, (3, 2048, 2048))
    for gradients, (variant, goal) in enumerate([("forward", 1), ("grid", 4)]):

        def job(sample: Sampler, *arguments: Any, gradients: int = gradients) -> Any:
            return with_gradients(over_channels(sample), gradients)(*arguments)

        yield Contest("resize", variant, swapped(job, *arguments), goal)


def groups(random: np.random.Generator) -> Iterator[Contest]:
    count = 20_800
    values = jnp.asarray(inputs.noise(random, (10**6, 21)))
    ids = jnp.asarray(random.integers(count, size=10**6, dtype=np.int32))
    entries = {
        OURS: jitted(lambda v, i: jaxinterp.splat(v, [i], count, 0, channel_axis=-1), values, ids),
        "segment_sum": jitted(lambda v, i: jax.ops.segment_sum(v, i, count), values, ids),
    }
    yield Contest("groups", "splat", entries, 1.5)


def cubic(random: np.random.Generator) -> Iterator[Contest]:
    for grid in (inputs.photograph((1024, 1024))[0], inputs.noise(random, (96, 96, 96))):
        points = inputs.coordinates(random, "warp", grid.shape, grid.shape)
        options = {"order": 3, "mode": "mirror"}
        ours = functools.partial(jaxinterp.map_coordinates, **options)
        entries = {
            OURS: jitted(ours, jnp.asarray(grid), jnp.asarray(points)),
            "scipy": eager(
                functools.partial(scipy.ndimage.map_coordinates, **options), grid, points
            ),
        }
        yield Contest("cubic", f"{grid.ndim}-D", entries, 12)


WORKLOADS = {
    f.__name__: f
    for f in (peak, tensorf, density, shared_volume, image_as_volume, resize, groups, cubic)
}
