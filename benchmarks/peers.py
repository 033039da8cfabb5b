"""The other libraries, each given its own layout and units for free.

Inputs are grids `[batch, channels, *spatial]`, coordinates `[batch, ndim, *points]` in pixels and
cotangents `[batch, channels, *points]`. `gradients` counts the inputs that are differentiated.
"""

import itertools
import math
from typing import Any

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import torch
from jax import Array

from benchmarks.contest import Contender

PADDING_MODES = {"constant": "zeros", "nearest": "border"}


def normalised(grids: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    """Coordinates as `grid_sample` takes them, with `align_corners=True`."""
    rank = grids.ndim - 2
    grid = (np.moveaxis(coordinates, 1, -1) / _half_extent(grids) - 1)[..., ::-1]
    points = grid.shape[1:-1]
    points = (1,) * (rank - len(points)) + points if rank > 1 else (math.prod(points),)
    return np.ascontiguousarray(grid).reshape(len(grids), *points, rank)


def _half_extent(grids: np.ndarray) -> np.ndarray:
    return (np.array(grids.shape[2:], np.float32) - 1) / 2


def pytorch(
    grids: np.ndarray,
    coordinates: np.ndarray,
    cotangent: np.ndarray,
    mode: str,
    gradients: int,
    *,
    channels_last: bool,
    kernel: str = "bilinear",
    in_pixels: bool = True,
) -> Contender:
    rank, half = grids.ndim - 2, _half_extent(grids)
    grid = normalised(grids, coordinates)
    if rank == 1:  # an image of one row
        grids = grids[:, :, None]
        grid = np.stack([grid[..., 0], 0 * grid[..., 0]], -1).reshape(*cotangent[:, 0].shape, 2)
    device = "cuda" if jax.default_backend() == "gpu" else "cpu"
    cotangent = cotangent.reshape(*grids.shape[:2], *grid.shape[1:-1])
    image, points, weights = (torch.tensor(x, device=device) for x in (grids, grid, cotangent))
    if channels_last:
        layout = torch.channels_last_3d if rank == 3 else torch.channels_last
        image = image.contiguous(memory_format=layout)
    wanted = [x.requires_grad_() for x in (image, points)[:gradients]]

    def run() -> list[Any]:
        values = torch.nn.functional.grid_sample(image, points, kernel, PADDING_MODES[mode], True)
        results = [values, *(torch.autograd.grad(values, wanted, weights) if wanted else ())]
        if device == "cuda":
            torch.cuda.synchronize()
        return results

    def convert(results: list[Any]) -> list[np.ndarray]:
        arrays = [x.detach().cpu().numpy() for x in results]
        if gradients == 2:
            slopes = arrays[2][..., :rank]
            arrays[2] = np.moveaxis(slopes[..., ::-1] / half, -1, 1) if in_pixels else slopes
        return arrays

    return Contender(run, convert)


def opencv(grids: np.ndarray, coordinates: np.ndarray, mode: str) -> Contender:
    images = np.ascontiguousarray(np.moveaxis(grids, 1, -1))
    border = {"constant": cv2.BORDER_CONSTANT, "nearest": cv2.BORDER_REPLICATE}[mode]

    def run() -> list[np.ndarray]:
        return [
            cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=border)
            for image, (y, x) in zip(images, coordinates, strict=True)
        ]

    return Contender(
        run, lambda results: np.stack([np.atleast_3d(x).transpose(2, 0, 1) for x in results])
    )


def segment_sum_gradient(
    shape: tuple[int, ...], coordinates: Array, cotangent: Array, mode: str
) -> Array:
    """The grid gradient as one flat `segment_sum`, which a GPU can sort quickly."""
    batch, channels, *sizes = shape
    coordinates = coordinates.reshape(batch, len(sizes), -1)
    rows = jnp.moveaxis(cotangent.reshape(batch, channels, -1), 1, -1)
    keys, terms = [], []
    for corner in itertools.product((0, 1), repeat=len(sizes)):
        key, weight = jnp.arange(batch)[:, None], 1.0
        for axis, (size, step) in enumerate(zip(sizes, corner, strict=True)):
            node = jnp.floor(coordinates[:, axis]) + step
            weight *= 1 - jnp.abs(coordinates[:, axis] - node)
            if mode == "constant":
                weight *= (node >= 0) & (node < size)
            key = key * size + jnp.clip(node, 0, size - 1).astype(jnp.int32)
        keys.append(key)
        terms.append(rows * weight[..., None])
    total = jax.ops.segment_sum(
        jnp.stack(terms).reshape(-1, channels), jnp.stack(keys).ravel(), batch * math.prod(sizes)
    )
    return jnp.moveaxis(total.reshape(batch, *sizes, channels), -1, 1)
