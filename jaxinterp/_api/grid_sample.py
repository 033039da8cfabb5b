"""`grid_sample` and `affine_grid`, with PyTorch's conventions."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxinterp._api import arguments
from jaxinterp._api.coordinates import Points
from jaxinterp._api.interpolator import Interpolation
from jaxinterp._api.modes import parse_modes
from jaxinterp._api.sampling import sample
from jaxinterp._core import dtypes
from jaxinterp._core.labels import STACK, core
from jaxinterp._core.options import Options
from jaxinterp._core.weights import CUBIC_CONVOLUTION, bspline
from jaxinterp._sharding import placement

_BASES = {"bilinear": bspline(1), "nearest": bspline(0), "bicubic": CUBIC_CONVOLUTION}
_PADDING_MODES = ("zeros", "border", "reflection")


def grid_sample(
    input: ArrayLike,
    grid: ArrayLike,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = False,
    *,
    backend: str | None = None,
    deterministic: bool = True,
) -> Array:
    """Samples a batch of images or volumes, as `torch.nn.functional.grid_sample` does.

    Args:
      input: `[N, C, *spatial]`, with 1, 2 or 3 spatial axes.
      grid: `[N, *out, ndim]`: positions from -1 to 1, in x, y, z order (the last axis first).
      mode: `bilinear`, `nearest` or `bicubic`, in any number of dimensions.
      padding_mode: `zeros`, `border` or `reflection`.
      align_corners: whether -1 and 1 are the centres of the end pixels, or their outer edges.
      backend, deterministic: as in `map_coordinates`.

    Returns:
      `[N, C, *out]`, in the input's dtype.
    """
    options = Options.parse(backend, deterministic)
    return _grid_sample(input, grid, mode, padding_mode, bool(align_corners), options)


@functools.partial(jax.jit, static_argnums=range(2, 6))
def _grid_sample(
    input: Any, grid: Any, mode: str, padding_mode: str, align_corners: bool, options: Options
) -> Array:
    input, grid = jnp.asarray(input), jnp.asarray(grid)
    _check(input, grid, mode, padding_mode)
    rank = input.ndim - 2
    reflection = "mirror" if align_corners else "reflect"
    boundary = {"zeros": "constant", "border": "nearest", "reflection": reflection}[padding_mode]
    how = Interpolation(_BASES[mode], parse_modes(boundary, rank), 0, filtered=False)
    grid = grid.astype(np.float64 if dtypes.is_wide(input.dtype) else dtypes.working(grid.dtype))

    def pixels(position: Array, size: int) -> Array:
        length = jnp.asarray(size, position.dtype)
        if align_corners:
            pixel = (position + 1) * ((length - 1) / 2)
        else:
            pixel = (position + 1) * (length / 2) - 0.5
        # PyTorch folds the taps of a cubic, and the coordinate otherwise.
        if mode != "bicubic" and padding_mode != "zeros":
            if padding_mode == "reflection":
                pixel = _reflect(pixel, length, align_corners)
            pixel = _clip(pixel, length - 1)
        if mode == "nearest":
            pixel = lax.round(pixel, lax.RoundingMethod.TO_NEAREST_EVEN)
        return pixel

    def sample_one(image: Array, grid: Array) -> Array:
        rows = map(pixels, reversed(jnp.unstack(grid, axis=-1)), image.shape[1:])
        return sample(image, None, Points(tuple(rows)), how, image.dtype, options)

    # Under explicit sharding, vmap wants the batch split alike in both.
    labels = [(0, 1, *[core(0)] * rank), (0, *range(2, 2 + rank), STACK)]
    return jax.vmap(sample_one)(*placement.together([input, grid], labels))


def _clip(pixel: Array, last: Array) -> Array:
    """Clamps to the end pixels, with no slope on either. NaN stays NaN."""
    return jnp.where(pixel <= 0, 0, jnp.where(pixel >= last, last, pixel))


def _reflect(pixel: Array, length: Array, align_corners: bool) -> Array:
    low, span = (0.0, jnp.maximum(length - 1, 1)) if align_corners else (-0.5, length)
    distance = jnp.abs(pixel - low)
    distance -= lax.stop_gradient(jnp.floor(distance / (2 * span))) * (2 * span)
    return jnp.where(distance > span, 2 * span - distance, distance) + low


def _check(input: Array, grid: Array, mode: str, padding_mode: str) -> None:
    if mode not in _BASES:
        raise ValueError(f"mode must be one of {tuple(_BASES)}, not {mode!r}")
    if padding_mode not in _PADDING_MODES:
        raise ValueError(f"padding_mode must be one of {_PADDING_MODES}, not {padding_mode!r}")
    if input.ndim not in (3, 4, 5):
        raise ValueError(
            f"input must be [N, C, W], [N, C, H, W] or [N, C, D, H, W], not {input.shape}"
        )
    rank = input.ndim - 2
    if grid.ndim != input.ndim or grid.shape[-1] != rank or grid.shape[0] != input.shape[0]:
        raise ValueError(
            f"for an input of shape {input.shape}, grid must be [{input.shape[0]}, *out, {rank}] "
            f"with {rank} axes in out, not {grid.shape}"
        )
    if not jnp.issubdtype(grid.dtype, jnp.floating):
        raise TypeError(f"grid must be real floating-point, not {grid.dtype}")


def affine_grid(theta: ArrayLike, size: Sequence[int], align_corners: bool | None = False) -> Array:
    """The `grid_sample` grid of affine maps, as `torch.nn.functional.affine_grid` gives it.

    Args:
      theta: `[N, ndim, ndim + 1]`, from output to input positions in x, y, z order.
      size: the output's `[N, C, *out]`, with 1, 2 or 3 axes in `out`.
      align_corners: as in `grid_sample`.

    Returns:
      `[N, *out, ndim]`, in theta's dtype.
    """
    return _affine_grid(theta, arguments.hashable_shape(size), bool(align_corners))


@functools.partial(jax.jit, static_argnums=(1, 2))
def _affine_grid(theta: Any, size: tuple[int, ...], align_corners: bool) -> Array:
    theta = jnp.asarray(theta)
    size = arguments.check_shape(size, "size")
    rank = len(size) - 2
    if rank not in (1, 2, 3):
        raise ValueError(f"size must be [N, C, W], [N, C, H, W] or [N, C, D, H, W], not {size}")
    if theta.shape != (size[0], rank, rank + 1):
        raise ValueError(
            f"for size {size}, theta must have shape {(size[0], rank, rank + 1)}, not {theta.shape}"
        )
    if not jnp.issubdtype(theta.dtype, jnp.floating):
        raise TypeError(f"theta must be real floating-point, not {theta.dtype}")

    # Sums of broadcasts: a matrix product would run at reduced precision on GPUs and TPUs.
    dtype = dtypes.working(theta.dtype)
    *columns, grid = jnp.unstack(jnp.expand_dims(theta.astype(dtype), range(1, rank + 1)), axis=-1)
    for axis, column in enumerate(reversed(columns), 1):
        count = size[axis + 1]
        length = jnp.asarray(count, dtype)
        index = lax.broadcasted_iota(
            dtype, [count if i == axis else 1 for i in range(len(size))], axis
        )
        span = jnp.maximum(length - 1, 1) if align_corners else length
        grid = grid + column * ((2 * index - (length - 1)) / span)
    return grid.astype(theta.dtype)
