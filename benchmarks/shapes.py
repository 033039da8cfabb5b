"""Nine more cases, one of each kind that users bring, at sizes that a seed draws afresh."""

import numpy as np

from benchmarks.cases import Case
from benchmarks.inputs import Shape


def draw(seed: int) -> dict[str, Case]:
    random = np.random.default_rng(seed)

    def size(low: int, high: int) -> int:
        return round(np.exp(random.uniform(np.log(low), np.log(high))))

    def shape(rank: int, low: int, high: int) -> Shape:
        return tuple(size(low, high) for _ in range(rank))

    def warp(batch: int, channels: int, grid: Shape, mode: str) -> Case:
        return Case(batch, channels, grid, grid, "warp", mode)

    table = (int(random.choice([17, 33, 65])),) * 3
    ragged = int(random.choice([n for n in range(5, 40) if n % 4]))
    return {
        "flow2d": warp(size(1, 4), 2, shape(2, 384, 1024), "nearest"),
        "flow3d": warp(1, 3, shape(3, 64, 144), "nearest"),
        "colour_table": Case(1, 3, table, shape(2, 720, 1920), "colours", "nearest"),
        "patches": Case(
            size(2000, 8000), size(1, 4), shape(2, 8, 24), shape(2, 5, 16), "warp", "constant"
        ),
        "ragged": Case(1, ragged, shape(2, 64, 384), shape(2, 384, 768), "random", "constant"),
        "few_points": Case(
            1, size(1, 4), shape(3, 128, 224), shape(2, 48, 160), "random", "constant"
        ),
        "feature_maps": warp(size(2, 8), 32 * size(2, 8), shape(2, 32, 96), "constant"),
        "curves": Case(size(1, 4), 1, shape(1, 64, 4096), shape(2, 768, 1536), "random", "nearest"),
        "volume_rays": Case(
            1, 1, shape(3, 96, 224), (size(8000, 24000), size(64, 192)), "rays", "constant"
        ),
    }
