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
from benchmarks.cases import with_gradients
from benchmarks.contest import OURS, STOCK, Contender, Contest, jitted

Sampler = Callable[..., Array]
SAMPLERS = {OURS: jaxinterp.map_coordinates, STOCK: ndimage.map_coordinates}


def _both(job: Callable[[Sampler], Callable[..., Any]], *arguments: Any) -> dict[str, Contender]:
    arguments = jax.tree.map(jnp.asarray, arguments)
    return {who: jitted(job(sample), *arguments) for who, sample in SAMPLERS.items()}


def peak(random: np.random.Generator) -> Iterator[Contest]:
    x = jnp.asarray(inputs.noise(random, (128, 128)))

    def job(sample: Sampler) -> Callable[[Array], Array]:
        return lambda x: jnp.max(sample(x, jnp.indices((256, 256)), order=1))

    for variant, transform, goal in [("", lambda f: f, 1), (" grad", jax.value_and_grad, 2)]:
        eager = {
            who: Contender(functools.partial(transform(job(f)), x)) for who, f in SAMPLERS.items()
        }
        yield Contest("peak", "eager" + variant, eager, 1)
        yield Contest("peak", "jit" + variant, _both(lambda f, t=transform: t(job(f)), x), goal)


def _features(sample: Sampler, nesting: str, summed: bool) -> Callable[..., Array]:
    """TensoRF's features: for each of three pairs, a line times a plane."""

    def pair(line: Array, plane: Array, points: Array) -> Array:
        if sample is jaxinterp.map_product:
            coordinates = [points[:1], points[1:]]
            return sample(
                [line, plane], coordinates, 1, "nearest", channel_axis=0, sum_channels=summed
            )
        lookup = jax.vmap(functools.partial(sample, order=1, mode="nearest"), (0, None))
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
    random: np.random.Generator, name: str, variants: list[tuple[Sampler, str, float | None]]
) -> Iterator[Contest]:
    # A mean of 1 keeps the features' mean, which scales the gradient, well conditioned.
    grids = [1 + inputs.noise(random, shape) for shape in [(3, 48, 128), (3, 48, 128, 128)]]
    points = inputs.coordinates(random, "rays", (128, 128, 128), (4096, 443))
    arguments = [jnp.asarray(x) for x in (*grids, points)]

    def contender(sample: Sampler, nesting: str) -> Contender:
        features = _features(sample, nesting, summed=name == "density")
        return jitted(jax.grad(lambda *x: jnp.mean(features(*x)) ** 2, (0, 1)), *arguments)

    for sample, nesting, goal in variants:
        contenders = {
            OURS: contender(sample, nesting),
            STOCK: contender(ndimage.map_coordinates, nesting),
        }
        variant = "fused" if sample is jaxinterp.map_product else nesting
        yield Contest(name, variant, contenders, goal)


def tensorf(random: np.random.Generator) -> Iterator[Contest]:
    nestings = ("drop-in", "rays inside", "rays outside")
    variants = [(jaxinterp.map_coordinates, nesting, 10.0) for nesting in nestings]
    return _tensorf(random, "tensorf", [*variants, (jaxinterp.map_product, "", 15)])


def density(random: np.random.Generator) -> Iterator[Contest]:
    variants = [(jaxinterp.map_coordinates, "drop-in", None), (jaxinterp.map_product, "", 30.0)]
    return _tensorf(random, "density", variants)


def shared_volume(random: np.random.Generator) -> Iterator[Contest]:
    def job(sample: Sampler) -> Callable[..., Any]:
        over_channels = jax.vmap(functools.partial(sample, order=1), (0, None))
        nest = jax.vmap(jax.vmap(over_channels, (None, 1)), (None, 1))
        return jax.grad(lambda grid, points: jnp.sum(nest(grid, points) ** 2), (0, 1))

    points = inputs.coordinates(random, "rays", (96, 96, 96), (354, 71, 75))
    yield Contest(
        "shared_volume", "both", _both(job, inputs.noise(random, (8, 96, 96, 96)), points)
    )


def image_as_volume(random: np.random.Generator) -> Iterator[Contest]:
    image = np.moveaxis(inputs.photograph((512, 512)), 0, -1)
    y, x = inputs.coordinates(random, "warp", (512, 512), (512, 512))[..., None]
    points = np.stack(np.broadcast_arrays(y, x, np.arange(3, dtype=np.float32)))
    contenders = _both(lambda sample: functools.partial(sample, order=1), image, points)
    yield Contest("image_as_volume", "forward", contenders, 2)


def resize(random: np.random.Generator) -> Iterator[Contest]:
    ramp = np.linspace(0, 511, 2048, dtype=np.float32)
    points = [ramp[:, None], ramp[None, :]]
    arguments = inputs.photograph((512, 512)), points, inputs.noise(random, (3, 2048, 2048))
    for gradients, (variant, goal) in enumerate([("forward", 1), ("grid", 4)]):

        def job(sample: Sampler, gradients: int = gradients) -> Callable[..., Any]:
            return with_gradients(
                jax.vmap(functools.partial(sample, order=1), (0, None)), gradients
            )

        yield Contest("resize", variant, _both(job, *arguments), goal)


def groups(random: np.random.Generator) -> Iterator[Contest]:
    count = 20_800
    values = jnp.asarray(inputs.noise(random, (10**6, 21)))
    ids = jnp.asarray(random.integers(count, size=10**6, dtype=np.int32))
    contenders = {
        OURS: jitted(lambda v, i: jaxinterp.splat(v, [i], count, 0, channel_axis=-1), values, ids),
        "segment_sum": jitted(lambda v, i: jax.ops.segment_sum(v, i, count), values, ids),
    }
    yield Contest("groups", "splat", contenders, 1.5)


def cubic(random: np.random.Generator) -> Iterator[Contest]:
    for grid in (inputs.photograph((1024, 1024))[0], inputs.noise(random, (96, 96, 96))):
        points = inputs.coordinates(random, "warp", grid.shape, grid.shape)
        options = {"order": 3, "mode": "mirror"}
        ours = functools.partial(jaxinterp.map_coordinates, **options)
        contenders = {
            OURS: jitted(ours, jnp.asarray(grid), jnp.asarray(points)),
            "scipy": Contender(
                functools.partial(scipy.ndimage.map_coordinates, grid, points, **options)
            ),
        }
        yield Contest("cubic", f"{grid.ndim}-D", contenders, 12)


WORKLOADS = {
    f.__name__: f
    for f in (peak, tensorf, density, shared_volume, image_as_volume, resize, groups, cubic)
}
