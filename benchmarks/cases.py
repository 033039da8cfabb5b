"""The standard cases, through `map_coordinates` and through `grid_sample`."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy import ndimage

import jaxinterp
from benchmarks import inputs, peers
from benchmarks.contest import OURS, STOCK, Contender, Contest, jitted
from benchmarks.inputs import Shape

PASSES = ("forward", "grid", "both")  # a pass's position is its number of gradients


@dataclasses.dataclass(frozen=True)
class Case:
    batch: int
    channels: int
    grid: Shape
    points: Shape
    pattern: str
    mode: str

    def draw(self, scale: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Grids, coordinates and a cotangent, with `scale` times the points."""
        random = np.random.default_rng(0)
        points = (scale * self.points[0], *self.points[1:])
        if self.channels == 3:  # a photograph, cut into as many pieces as the batch has
            side = round(self.batch**0.5)
            whole = inputs.photograph(tuple(side * n for n in self.grid))
            pieces = whole.reshape(3, side, self.grid[0], side, self.grid[1])
            grids = pieces.transpose(1, 3, 0, 2, 4).reshape(self.batch, 3, *self.grid)
        else:
            grids = inputs.noise(random, (self.batch, self.channels, *self.grid))
        coordinates = [
            inputs.coordinates(random, self.pattern, self.grid, points) for _ in range(self.batch)
        ]
        cotangent = inputs.noise(random, (self.batch, self.channels, *points))
        return grids, np.stack(coordinates), cotangent


CASES = {
    "warp2d": Case(1, 3, (1024, 1024), (1024, 1024), "warp", "constant"),
    "warp3d": Case(1, 1, (160, 192, 224), (160, 192, 224), "warp", "constant"),
    "scatter2d": Case(1, 1, (2048, 2048), (2048, 2048), "random", "constant"),
    "planes": Case(3, 48, (128, 128), (1024, 443), "rays", "nearest"),
    "planes_big": Case(3, 32, (512, 512), (512, 512), "random", "nearest"),
    "lines": Case(3, 48, (128,), (1024, 443), "rays", "nearest"),
    "voxels": Case(1, 12, (128, 128, 128), (4096, 256), "rays", "nearest"),
    "augment": Case(256, 3, (32, 32), (32, 32), "warp", "constant"),
    "hotspot": Case(1, 16, (256, 256), (1024, 1024), "hotspot", "constant"),
}
TINY = Case(1, 1, (64, 64), (32, 32), "random", "constant")


def with_gradients(f: Callable[..., Array], gradients: int) -> Callable[..., Any]:
    """From `(*arguments, cotangent)` to the values and the first arguments' gradients."""

    def run(*arguments: Any) -> Any:
        *primals, cotangent = arguments
        if not gradients:
            return f(*primals)
        values, pull_back = jax.vjp(lambda *x: f(*x, *primals[gradients:]), *primals[:gradients])
        return values, pull_back(cotangent.reshape(values.shape))

    return run


def mapped(sample: Callable[..., Array], mode: str) -> Callable[[Array, Array], Array]:
    """A sampler over a batch and its channels, as users of stock JAX write it."""
    return jax.vmap(jax.vmap(functools.partial(sample, order=1, mode=mode), (0, None)))


def _torch(case: Case, arrays: Any, gradients: int, **options: Any) -> dict[str, Contender]:
    layouts = {"torch": False} | ({"torch, channels last": True} if case.channels > 1 else {})
    return {
        name: peers.pytorch(*arrays, case.mode, gradients, channels_last=last, **options)
        for name, last in layouts.items()
    }


def map_coordinates(name: str, case: Case, scale: int) -> Iterator[Contest]:
    arrays = grids, coordinates, cotangent = case.draw(scale)
    on_device = [jnp.asarray(x) for x in arrays]
    on_cpu = jax.default_backend() == "cpu"
    samplers = {OURS: jaxinterp.map_coordinates, STOCK: ndimage.map_coordinates}
    for gradients, variant in enumerate(PASSES):
        contenders = {
            who: jitted(with_gradients(mapped(sample, case.mode), gradients), *on_device)
            for who, sample in samplers.items()
        }
        if case is not TINY:
            contenders |= _torch(case, arrays, gradients)
            if on_cpu and not gradients and case.channels <= 4 and len(case.grid) == 2:
                contenders["opencv"] = peers.opencv(grids, coordinates, case.mode)
        if not on_cpu and gradients == 1:
            contenders["segment_sum"] = jitted(
                lambda g, c, v: (
                    mapped(ndimage.map_coordinates, case.mode)(g, c),
                    peers.segment_sum_gradient(g.shape, c, v, case.mode),
                ),
                *on_device,
            )
        # Each input read once and each result written once.
        moved = [sum(x.nbytes for x in arrays), grids.nbytes + cotangent.nbytes, coordinates.nbytes]
        floor = sum(moved[: gradients + 1])
        goal = 2 if gradients and case is not TINY else 1
        yield Contest(name, variant, contenders, goal, floor_bytes=floor)


def grid_sample(name: str, case: Case, scale: int, kernel: str) -> Iterator[Contest]:
    arrays = grids, coordinates, cotangent = case.draw(scale)
    on_device = [jnp.asarray(x) for x in (grids, peers.normalised(grids, coordinates), cotangent)]
    padding = peers.PADDING_MODES[case.mode]
    sample = functools.partial(
        jaxinterp.grid_sample, mode=kernel, padding_mode=padding, align_corners=True
    )
    for gradients, variant in enumerate(PASSES):
        contenders = {OURS: jitted(with_gradients(sample, gradients), *on_device)}
        contenders |= _torch(case, arrays, gradients, kernel=kernel, in_pixels=False)
        yield Contest(name, variant, contenders)
