"""Grids and patterns of points."""

import numpy as np
from skimage import data, transform

Shape = tuple[int, ...]


def spelled(shape: Shape) -> str:
    return "x".join(map(str, shape))


def noise(random: np.random.Generator, shape: Shape) -> np.ndarray:
    return random.standard_normal(shape, np.float32)


def photograph(size: Shape) -> np.ndarray:
    """`[3, *size]`: Eileen Collins by NASA, in the public domain, as scikit-image ships it."""
    return np.moveaxis(transform.resize(data.astronaut(), size), -1, 0).astype(np.float32, "C")


def warp(random: np.random.Generator, grid: Shape, points: Shape) -> np.ndarray:
    """The identity plus a smooth displacement of 3% of the extent."""
    ramps = np.meshgrid(
        *(np.linspace(0, 1, n, dtype=np.float32) for n in points), indexing="ij", sparse=True
    )
    rows = []
    for axis in range(len(grid)):
        waves = [np.sin(2 * np.pi * (ramp + random.random())) for ramp in ramps]
        rows.append(ramps[axis % len(ramps)] + 0.03 * sum(waves) / len(waves))
    return np.stack(rows)


def rays(random: np.random.Generator, grid: Shape, points: Shape) -> np.ndarray:
    """Straight segments between random end points, along the last axis."""
    start, end = random.random((2, len(grid), *points[:-1], 1), np.float32)
    return start + (end - start) * np.linspace(0, 1, points[-1], dtype=np.float32)


def uniform(random: np.random.Generator, grid: Shape, points: Shape) -> np.ndarray:
    return random.random((len(grid), *points), np.float32)


def hotspot(random: np.random.Generator, grid: Shape, points: Shape) -> np.ndarray:
    """A Gaussian at the centre, with a deviation of 0.2% of the extent."""
    return 0.5 + 0.002 * noise(random, (len(grid), *points))


def colours(random: np.random.Generator, grid: Shape, points: Shape) -> np.ndarray:
    """The pixels of a photograph, as points in a colour lookup table."""
    # Black and white stay just inside the table. On its very edge, PyTorch has another slope.
    return (255 * photograph(points) + 0.5) / 256


PATTERNS = {"warp": warp, "rays": rays, "random": uniform, "hotspot": hotspot, "colours": colours}


def coordinates(
    random: np.random.Generator, pattern: str, grid: Shape, points: Shape
) -> np.ndarray:
    """`[len(grid), *points]`, in pixels."""
    extent = np.array(grid, np.float32).reshape(-1, *[1] * len(points)) - 1
    return (PATTERNS[pattern](random, grid, points) * extent).astype(np.float32)
