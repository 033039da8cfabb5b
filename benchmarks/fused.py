"""Whole steps written with `weights`, `sum_axes`, `Affine` or separable coordinates.

Each races the best plain JAX that we know for it. A gradient is that of a mean squared error.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy import ndimage
from scipy.interpolate import BSpline

import jaxinterp
from benchmarks import inputs
from benchmarks.contest import OURS, STOCK, Contest, jitted
from benchmarks.peers import by_hand, imported
from jaxinterp import Affine

_MIB = 2**20
# Stock JAX is fastest on rays when their samples fit in the cache.
_RAYS_PER_CHUNK = 500
Step = Callable[..., Array]
Random = np.random.Generator


def _contests(
    name: str,
    random: Random,
    steps: dict[str, Step],
    arguments: tuple[Any, ...],
    goals: dict[str, float | None],
    moved: tuple[int, ...] = (0,),
    goal_mib: float | None = None,
) -> Iterator[Contest]:
    """A contest for each of the `goals`: "forward", or "gradient" in the `moved` arguments."""
    target = inputs.noise(random, jax.eval_shape(steps[OURS], *arguments).shape)

    def gradient(step: Step, target: Array, *arguments: Any) -> Any:
        return jax.grad(lambda *x: jnp.mean((step(*x) - target) ** 2), moved)(*arguments)

    for variant, goal in goals.items():
        entries = {
            who: jitted(step, *arguments)
            if variant == "forward"
            else jitted(functools.partial(gradient, step), target, *arguments)
            for who, step in steps.items()
        }
        yield Contest(name, variant, entries, goal, goal_bytes=goal_mib and int(goal_mib * _MIB))


def _waves(random: Random, shape: tuple[int, ...]) -> np.ndarray:
    """A smooth field of about 1 in size, whose slopes hardly change from one cell to the next."""
    ramps = np.ix_(*(np.linspace(0, 9, n, dtype=np.float32) for n in shape))
    return 1 + math.prod(np.sin(x + np.float32(random.random())) for x in ramps)


def attention(name: str, random: Random, sides: list[int], goal_mib: float) -> Iterator[Contest]:
    """Deformable attention: 8 heads of 32 channels, and four points a level."""

    def ours(values: Array, points: Array, weights: Array) -> Array:
        return jaxinterp.map_coordinates(
            values, points, 1, channel_axis=-1, weights=weights, sum_axes=-1
        )

    def unrolled(values: Array, points: Array, weights: Array) -> Array:
        rows = values.reshape(-1, values.shape[-1]).at
        return sum(
            rows[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
            * (weight * weights[..., k])[..., None]
            for k in range(weights.shape[-1])
            for index, weight in by_hand.corners(values.shape[1:-1], points[..., k], "constant")
        )

    def step(level: Step, *levels: list[Array]) -> Array:
        return sum(level(x, at * x.shape[1] - 0.5, w) for x, at, w in zip(*levels, strict=True))

    queries = sum(n * n for n in sides)
    arguments = (
        [inputs.noise(random, (8, n, n, 32)) for n in sides],
        [random.random((8, 2, queries, 4), np.float32) for _ in sides],
        [random.random((8, queries, 4), np.float32) for _ in sides],
    )
    levels = {OURS: jax.vmap(ours), "by_hand": unrolled}
    steps = {who: functools.partial(step, level) for who, level in levels.items()}
    goals = {"forward": 2, "gradient": 20}
    return _contests(name, random, steps, arguments, goals, (0, 1, 2), goal_mib)


def _rays(random: Random, side: int, count: int) -> np.ndarray:
    """`[count, 3, 2]`: the step and the origin of a cone of rays, through a detector's pixels."""
    width = math.isqrt(count)
    across = np.stack(np.divmod(np.arange(count), width), -1) / width - 0.5
    slopes = 0.2 * across + random.uniform(-0.05, 0.05, 2)
    steps = np.column_stack([np.ones(count), slopes])
    origins = np.column_stack([np.full(count, 0.25), side * (0.5 + 0.8 * across)])
    return np.stack([steps, origins], -1).astype(np.float32)


def _stock_ray_sums(volume: Array, rays: Array) -> Array:
    @jax.checkpoint
    def chunk(rays: Array) -> Array:
        step, origin = rays.T[..., None]
        return ndimage.map_coordinates(volume, origin + step * jnp.arange(len(volume)), 1).sum(-1)

    return lax.map(chunk, rays.reshape(-1, _RAYS_PER_CHUNK, 3, 2)).ravel()


def ray_sums(name: str, random: Random, side: int, rays: int, goal_mib: float) -> Iterator[Contest]:
    """A CT projection, with gradients in the volume and the rays."""

    def ours(volume: Array, rays: Array) -> Array:
        return jaxinterp.map_coordinates(volume, Affine(rays, side), 1, sum_axes=-1)

    arguments = _waves(random, (side,) * 3), _rays(random, side, rays)
    steps, goals = {OURS: ours, STOCK: _stock_ray_sums}, {"forward": 6, "gradient": 12}
    return _contests(name, random, steps, arguments, goals, (0, 1), goal_mib)


def ray_adjoint(name: str, random: Random, side: int, rays: int) -> Iterator[Contest]:
    """A CT backprojection, which is the adjoint of the projection."""

    def ours(values: Array, rays: Array) -> Array:
        return jaxinterp.splat(values[:, None], Affine(rays, side), (side,) * 3, 1)

    def stock(values: Array, rays: Array) -> Array:
        return jax.vjp(lambda x: _stock_ray_sums(x, rays), jnp.zeros((side,) * 3))[1](values)[0]

    arguments = inputs.noise(random, (rays,)), _rays(random, side, rays)
    return _contests(name, random, {OURS: ours, STOCK: stock}, arguments, {"forward": None})


def affine(name: str, random: Random, side: int, goal_mib: float) -> Iterator[Contest]:
    """An affine warp of a volume, with the gradient in the matrix."""

    def ours(matrix: Array, volume: Array) -> Array:
        return jaxinterp.map_coordinates(volume, Affine(matrix, volume.shape), 1)

    def stock(matrix: Array, volume: Array) -> Array:
        i, j, k = jnp.indices(volume.shape, jnp.float32, sparse=True)
        points = [d + a * i + b * j + c * k for a, b, c, d in matrix]
        return ndimage.map_coordinates(volume, points, 1)

    matrix = np.eye(3, 4, dtype=np.float32) + 0.03 * inputs.noise(random, (3, 4))
    arguments, goals = (matrix, _waves(random, (side,) * 3)), {"forward": 2, "gradient": 10}
    return _contests(name, random, {OURS: ours, STOCK: stock}, arguments, goals, (0,), goal_mib)


def squarings(name: str, random: Random, side: int, goal_mib: float) -> Iterator[Contest]:
    """A velocity field integrated to a displacement by six squarings."""
    shape = (side,) * 3

    def square(u: Array, _: None) -> tuple[Array, None]:
        moved = Affine(None, shape, u)
        return u + jaxinterp.map_coordinates(u, moved, 1, "nearest", channel_axis=0), None

    @jax.checkpoint
    def square_rows(u: Array, _: None) -> tuple[Array, None]:
        points = jnp.indices(shape, jnp.float32) + jnp.moveaxis(u, -1, 0)
        return u + by_hand.sample(u[None], points[None], "nearest")[0], None

    def ours(velocity: Array) -> Array:
        return lax.scan(square, velocity / 64, length=6)[0]

    def by_rows(velocity: Array) -> Array:
        rows = jnp.moveaxis(velocity, 0, -1) / 64
        return jnp.moveaxis(lax.scan(square_rows, rows, length=6)[0], -1, 0)

    arguments = (np.stack([3 * _waves(random, shape) - 2 for _ in shape]),)
    steps = {OURS: ours, "by_hand": by_rows}
    return _contests(name, random, steps, arguments, {"gradient": 15}, (0,), goal_mib)


def rotate_uint8(name: str, random: Random, batch: int, side: int) -> Iterator[Contest]:
    """Each RGB image of a batch turns about its centre by an angle of its own."""
    shape = side, side

    def ours(image: Array, matrix: Array) -> Array:
        return jaxinterp.map_coordinates(image, Affine(matrix, shape), 1, channel_axis=-1)

    def by_rows(images: Array, matrices: Array) -> Array:
        y, x = jnp.indices(shape, jnp.float32, sparse=True)
        a, b, c = jnp.moveaxis(matrices, -1, 0)[..., None, None]
        return lax.round(by_hand.sample(images, c + a * y + b * x, "constant")).astype(np.uint8)

    angles = random.uniform(-0.5, 0.5, batch)
    turns = np.moveaxis([[np.cos(angles), -np.sin(angles)], [np.sin(angles), np.cos(angles)]], 2, 0)
    offsets = (side - 1) / 2 * (1 - turns.sum(-1, keepdims=True))
    matrices = np.concatenate([turns, offsets], -1).astype(np.float32)
    image = np.uint8(255 * np.moveaxis(inputs.photograph(shape), 0, -1))
    images = np.stack([np.roll(image, k, 0) for k in range(batch)])
    entries = {OURS: jitted(jax.vmap(ours), images, matrices)}
    entries["by_hand"] = jitted(by_rows, images, matrices)
    if jax.default_backend() == "cpu":
        entries["opencv"] = functools.partial(imported("opencv_affine"), images, matrices)
    yield Contest(name, "forward", entries, 1.5, goal_bytes=_MIB)


def spline_field(name: str, random: Random, nodes: int, side: int) -> Iterator[Contest]:
    """A dense displacement field from cubic B-spline coefficients."""

    def ours(control: Array, ramp: Array, _: Array) -> Array:
        points = jnp.ix_(ramp, ramp, ramp)
        return jaxinterp.map_coordinates(control, points, 3, channel_axis=0, prefilter=False)

    def einsum(control: Array, _: Array, basis: Array) -> Array:
        return jnp.einsum("cijk,xi,yj,zk->cxyz", control, *[basis] * 3, precision="highest")

    ramp = np.linspace(1, nodes - 2, side, endpoint=False, dtype=np.float32)
    basis = np.float32(BSpline.design_matrix(ramp, np.arange(-2, nodes + 2), 3).toarray())
    arguments = inputs.noise(random, (3, *[nodes] * 3)), ramp, basis
    steps = {OURS: ours, "by_hand": einsum}
    return _contests(name, random, steps, arguments, {"forward": 1, "gradient": 1})


def painting(name: str, random: Random, side: int, particles: int) -> Iterator[Contest]:
    """Particles of different masses paint their momentum onto a periodic mesh."""

    def ours(velocities: Array, positions: Array, masses: Array) -> Array:
        return jaxinterp.splat(
            velocities, positions, (side,) * 3, 1, "wrap", channel_axis=-1, weights=masses
        )

    def corner_by_corner(velocities: Array, positions: Array, masses: Array) -> Array:
        mesh, low = jnp.zeros((side, side, side, 3)), jnp.floor(positions)
        for corner in itertools.product((0, 1), repeat=3):
            node = low + np.float32(corner)[:, None]
            weight = masses * (1 - jnp.abs(positions - node)).prod(0)
            index = tuple(node.astype(jnp.int32) % side)
            mesh = mesh.at[index].add(velocities * weight[:, None], mode="promise_in_bounds")
        return mesh

    arguments = (
        inputs.noise(random, (particles, 3)),
        side * random.random((3, particles), np.float32),
        random.random(particles, np.float32),
    )
    steps, goals = {OURS: ours, "by_hand": corner_by_corner}, {"forward": None, "gradient": None}
    return _contests(name, random, steps, arguments, goals, (0, 1, 2))


def hash_grid(name: str, random: Random, rows: int, points: int) -> Iterator[Contest]:
    """One level of Instant-NGP's encoding, with the gradient in the table."""
    corners = np.indices((2, 2, 2)).reshape(3, 1, 8)

    def encode(lookup: Step, table: Array, positions: Array) -> Array:
        nodes = jnp.floor(positions)[..., None] + corners
        weights = math.prod(1 - jnp.abs(positions[..., None] - nodes))
        x, y, z = nodes.astype(jnp.uint32)
        slots = (x ^ y * np.uint32(2654435761) ^ z * np.uint32(805459861)) % rows
        return lookup(table, slots.astype(jnp.int32), weights)

    def ours(table: Array, slots: Array, weights: Array) -> Array:
        return jaxinterp.map_coordinates(
            table, [slots], 0, channel_axis=-1, weights=weights, sum_axes=-1
        )

    def indexed(table: Array, slots: Array, weights: Array) -> Array:
        return (table.at[slots].get(mode="promise_in_bounds") * weights[..., None]).sum(1)

    arguments = inputs.noise(random, (rows, 2)), 256 * random.random((3, points), np.float32)
    steps = {
        who: functools.partial(encode, f) for who, f in {OURS: ours, "by_hand": indexed}.items()
    }
    return _contests(name, random, steps, arguments, {"forward": None, "gradient": None})


# Each step's sizes, with any memory goal in MiB. A second set has a goal scaled to its arrays.
_SIZES: dict[Callable[..., Iterator[Contest]], list[tuple[Any, ...]]] = {
    attention: [([64, 32, 16, 8], 48), ([40, 20], 18)],
    ray_sums: [(96, 110_000, 16), (64, 20_000, 5)],
    affine: [(128, 17), (80, 4.2)],
    squarings: [(80, 70), (48, 15)],
    rotate_uint8: [(32, 224), (4, 512)],
    spline_field: [(19, 128), (13, 80)],
    ray_adjoint: [(64, 20_000)],
    painting: [(64, 2**17)],
    hash_grid: [(2**16, 2**16)],
}


def _job(step: Callable[..., Any], name: str, sizes: tuple[Any, ...], random: Random) -> Any:
    return step(name, random, *sizes)


FUSED = {
    step.__name__ + suffix: functools.partial(_job, step, step.__name__ + suffix, sizes)
    for step, each in _SIZES.items()
    for suffix, sizes in zip(("", "_small"), each, strict=False)
}
