"""PyTorch's `grid_sample`."""

from typing import Any

import jax
import numpy as np
import torch

from benchmarks.contest import Contender
from benchmarks.lookup import PADDING_MODES, Lookup


def contender(
    lookup: Lookup,
    gradients: int,
    channels_last: bool,
    kernel: str = "bilinear",
    in_pixels: bool = True,
) -> Contender:
    rank, grids, grid = len(lookup.spatial), lookup.grids, lookup.normalised()
    if rank == 1:  # an image of one row
        grids = grids[:, :, None]
        shape = (lookup.batch, -1, lookup.cotangent.shape[-1], 2)
        grid = np.stack([grid[..., 0], 0 * grid[..., 0]], -1).reshape(shape)
    device = "cuda" if jax.default_backend() == "gpu" else "cpu"
    cotangent = lookup.cotangent.reshape(*grids.shape[:2], *grid.shape[1:-1])
    image, points, weights = (torch.as_tensor(x, device=device) for x in (grids, grid, cotangent))
    if channels_last:
        layout = torch.channels_last_3d if rank == 3 else torch.channels_last
        image = image.contiguous(memory_format=layout)
    wanted = [x.requires_grad_() for x in (image, points)[:gradients]]
    padding = PADDING_MODES[lookup.mode]

    def run() -> list[Any]:
        values = torch.nn.functional.grid_sample(image, points, kernel, padding, True)
        results = [values, *(torch.autograd.grad(values, wanted, weights) if wanted else ())]
        if device == "cuda":
            torch.cuda.synchronize()
        return results

    def convert(results: list[Any]) -> list[np.ndarray]:
        arrays = [x.detach().cpu().numpy() for x in results]
        if gradients == 2:
            arrays[2] = arrays[2][..., :rank]
            if in_pixels:
                arrays[2] = np.moveaxis(arrays[2][..., ::-1] / lookup.half_extent, -1, 1)
        return arrays

    return Contender(run, convert)
