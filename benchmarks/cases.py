"""The standard cases, through `map_coordinates` and through `grid_sample`."""

import dataclasses
import functools
from collections.abc import Iterator

import numpy as np

import jaxinterp
from benchmarks import inputs, peers
from benchmarks.contest import OURS, STOCK, Contest, Entry, jitted, library_of
from benchmarks.inputs import Shape
from benchmarks.lookup import PADDING_MODES, PASSES, Lookup, mapped, with_gradients

# Speed-ups over the best peer in each pass: for every case, and as a geometric mean of a suite.
GOALS = (1.2, 2, 1.5)
MEAN_GOALS = (2, 5, 4)


@dataclasses.dataclass(frozen=True)
class Case:
    batch: int
    channels: int
    grid: Shape
    points: Shape
    pattern: str
    mode: str
    photograph: bool = False  # cut into as many pieces as the batch has, in place of noise

    def __str__(self) -> str:
        grid, points = inputs.spelled(self.grid), inputs.spelled(self.points)
        return f"{self.batch}x{self.channels} {grid} at {points} {self.pattern}"

    def draw(self, scale: int) -> Lookup:
        """Its arrays, with `scale` times the points."""
        random = np.random.default_rng(0)
        points = (scale * self.points[0], *self.points[1:])
        if self.photograph:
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
        return Lookup(grids, np.stack(coordinates), cotangent, self.mode)


CASES = {
    "warp2d": Case(1, 3, (1024, 1024), (1024, 1024), "warp", "constant", photograph=True),
    "warp3d": Case(1, 1, (160, 192, 224), (160, 192, 224), "warp", "constant"),
    "scatter2d": Case(1, 1, (2048, 2048), (2048, 2048), "random", "constant"),
    "planes": Case(3, 48, (128, 128), (1024, 443), "rays", "nearest"),
    "planes_big": Case(3, 32, (512, 512), (512, 512), "random", "nearest"),
    "lines": Case(3, 48, (128,), (1024, 443), "rays", "nearest"),
    "voxels": Case(1, 12, (128, 128, 128), (4096, 256), "rays", "nearest"),
    "augment": Case(256, 3, (32, 32), (32, 32), "warp", "constant", photograph=True),
    "hotspot": Case(1, 16, (256, 256), (1024, 1024), "hotspot", "constant"),
}
# This one measures the overhead of a call, so it races stock JAX alone and is in no mean.
TINY_NAME, TINY = "tiny", Case(1, 1, (64, 64), (32, 32), "random", "constant")


def ours(lookup: Lookup, gradients: int) -> dict[str, Entry]:
    build = functools.partial(mapped, jaxinterp.map_coordinates)
    return peers.in_each_layout(OURS, build, lookup, gradients)


def map_coordinates(name: str, case: Case, scale: int) -> Iterator[Contest]:
    lookup = case.draw(scale)
    for gradients, variant in enumerate(PASSES):
        others, goal = peers.entries(lookup, gradients), GOALS[gradients]
        if case is TINY:
            others, goal = {who: x for who, x in others.items() if library_of(who) == STOCK}, 1
        entries = ours(lookup, gradients) | others
        yield Contest(name, variant, entries, goal, floor_bytes=lookup.floor_bytes(gradients))


def grid_sample(name: str, case: Case, scale: int, kernel: str) -> Iterator[Contest]:
    lookup = case.draw(scale)
    arguments = lookup.grids, lookup.normalised(), lookup.cotangent
    padding = PADDING_MODES[case.mode]
    sample = functools.partial(
        jaxinterp.grid_sample, mode=kernel, padding_mode=padding, align_corners=True
    )
    torch = peers.imported("pytorch", kernel=kernel, in_pixels=False)
    for gradients, variant in enumerate(PASSES):
        entries = {OURS: jitted(with_gradients(sample, gradients), *arguments)}
        entries |= peers.in_each_layout("torch", torch, lookup, gradients)
        yield Contest(name, variant, entries)
