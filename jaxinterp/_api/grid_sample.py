"""`grid_sample`, with PyTorch's conventions."""

from __future__ import annotations

import functools
from typing import Any, Literal, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxinterp._api.arguments import check_choice, check_flag, parse_options
from jaxinterp._api.axes import ChannelAxis
from jaxinterp._api.coordinates import Points
from jaxinterp._api.interpolator import Interpolator
from jaxinterp._api.modes import modes_for
from jaxinterp._api.sampling import NUMBERS, parse_cval, sample
from jaxinterp._core import dtypes
from jaxinterp._core.labels import STACK, core
from jaxinterp._core.options import BackendName, Options
from jaxinterp._core.weights import CUBIC_CONVOLUTION, bspline
from jaxinterp._sharding import placement

SamplingMode = Literal["bilinear", "nearest", "bicubic"]
PaddingMode = Literal["zeros", "border", "reflection", "wrap"]

_MODES, _PADDING_MODES = get_args(SamplingMode), get_args(PaddingMode)
_BASES = {"bilinear": bspline(1), "nearest": bspline(0), "bicubic": CUBIC_CONVOLUTION}


def grid_sample(
    input: ArrayLike,
    grid: ArrayLike,
    mode: SamplingMode = "bilinear",
    padding_mode: PaddingMode = "zeros",
    align_corners: bool | None = False,
    *,
    cval: ArrayLike = 0.0,
    backend: BackendName | None = None,
    deterministic: bool = True,
) -> Array:
    """Samples a batch of images or volumes, as `torch.nn.functional.grid_sample` does.

    Beyond PyTorch it has 1-D inputs, `bicubic` in 3-D, `wrap`, `cval`, data and grids of different
    dtypes, and forward and reverse derivatives of any order. A NaN position gives NaN, where
    PyTorch may give a pixel. All arguments but `input`, `grid` and an array `cval` are static.

    Args:
      input: `[N, C, *spatial]`, with 1, 2 or 3 spatial axes.
      grid: `[N, *out, ndim]`: floating-point positions from -1 to 1, in x, y, z order, which is
        the input's last axis first.
      mode: `bilinear`; `nearest`, which rounds half to even; or `bicubic`, which is cubic
        convolution with A = -0.75.
      padding_mode: what lies beyond the edge: `zeros`, `border`, `reflection`, or `wrap`, where the
        first pixel follows the last.
      align_corners: whether -1 and 1 are the centres of the end pixels, or their outer edges.
      cval: what `zeros` pads with: a scalar, or one for each channel.
      backend: `native`, `triton` or `reference`. None takes `JAXINTERP_BACKEND`, or else the
        fastest that can serve the call.
      deterministic: False lets a GPU sum the input's gradient with atomics.

    Returns:
      `[N, C, *out]`, in the input's dtype.

    Raises:
      ValueError: the shapes do not fit together, or a mode or `backend` is unknown.
      TypeError: `grid` is not real floating-point, or a static argument is traced.
      RuntimeError: the named backend cannot run here.

    Example:
      >>> import jax.numpy as jnp
      >>> from jaxinterp import grid_sample
      >>> batch = jnp.array([[[[1.0, 2], [3, 4]]]])
      >>> centre_and_top_right = jnp.array([[[[0.0, 0], [1, -1]]]])
      >>> grid_sample(batch, centre_and_top_right, align_corners=True).tolist()
      [[[[2.5, 2.0]]]]
    """
    traced_cval, static_cval = (None, cval) if isinstance(cval, NUMBERS) else (cval, None)
    return _grid_sample(
        input,
        grid,
        traced_cval,
        static_cval,
        check_choice(mode, _MODES, "mode"),
        check_choice(padding_mode, _PADDING_MODES, "padding_mode"),
        check_flag(align_corners, "align_corners"),
        parse_options(backend, deterministic),
    )


@functools.partial(jax.jit, static_argnums=range(3, 8))
def _grid_sample(
    input: Any,
    grid: Any,
    traced_cval: Any,
    static_cval: Any,
    mode: str,
    padding_mode: str,
    align_corners: bool,
    options: Options,
) -> Array:
    input, grid = jnp.asarray(input), jnp.asarray(grid)
    _check(input, grid)
    rank = input.ndim - 2
    reflection = "mirror" if align_corners else "reflect"
    boundaries = dict(zeros="constant", border="nearest", reflection=reflection, wrap="wrap")
    boundary = boundaries[padding_mode]
    how = Interpolator(_BASES[mode], modes_for(boundary, rank), ChannelAxis(0), filtered=False)
    given = static_cval if traced_cval is None else traced_cval
    cval = parse_cval(given, jax.ShapeDtypeStruct(input.shape[1:], input.dtype), how)
    grid = grid.astype(np.float64 if dtypes.is_wide(input.dtype) else dtypes.working(grid.dtype))

    def pixels(position: Array, size: int) -> Array:
        if padding_mode == "reflection" or padding_mode == "wrap" and not align_corners:
            # These repeat every 4 units. Removing whole periods is exact, and comes first
            # because scaling a far position would lose its low bits, or overflow.
            position -= 4 * lax.round(position / 4, lax.RoundingMethod.TO_NEAREST_EVEN)
        elif align_corners and size == 1:
            position = _clip(position, -1, 1)  # the scale is zero, and an infinity must not meet it
        length = jnp.asarray(size, position.dtype)
        if align_corners:
            pixel = (position + 1) * ((length - 1) / 2)
        else:
            pixel = (position + 1) * (length / 2) - 0.5
        # PyTorch folds the taps of a cubic, and the coordinate otherwise.
        if mode != "bicubic" and padding_mode in ("border", "reflection"):
            if padding_mode == "reflection":
                margin = 0 if align_corners else 0.5
                pixel = _reflect(pixel, -margin, length - 1 + margin)
            pixel = _clip(pixel, 0, length - 1)
        if mode == "nearest":
            pixel = lax.round(pixel, lax.RoundingMethod.TO_NEAREST_EVEN)
        return pixel

    def sample_one(image: Array, grid: Array) -> Array:
        components = map(pixels, reversed(jnp.unstack(grid, axis=-1)), image.shape[1:])
        return sample(image, cval, Points(tuple(components)), how, image.dtype, options)

    # Under explicit sharding, vmap needs the batch axis sharded alike in both arrays.
    labels = [(0, 1, *[core(0)] * rank), (0, *range(2, 2 + rank), STACK)]
    return jax.vmap(sample_one)(*placement.together([input, grid], labels))


def _clip(x: Array, low: float, high: Array | float) -> Array:
    """Clamps to an interval, with no slope at either end. NaN stays NaN."""
    return jnp.where(x <= low, low, jnp.where(x >= high, high, x))


def _reflect(x: Array, low: float, high: Array) -> Array:
    """Reflects into an interval from at most its own length away."""
    return jnp.where(x < low, 2 * low - x, jnp.where(x > high, 2 * high - x, x))


def _check(input: Array, grid: Array) -> None:
    if input.ndim not in (3, 4, 5):
        raise ValueError(
            f"input must be [N, C, W], [N, C, H, W] or [N, C, D, H, W], not {input.shape}"
        )
    rank = input.ndim - 2
    if grid.ndim != input.ndim or grid.shape[-1] != rank or grid.shape[0] != input.shape[0]:
        raise ValueError(
            f"for an input of shape {input.shape}, grid must be [{input.shape[0]}, *out, {rank}] "
            f"with {rank} axes in out, not {grid.shape}.{_likely_cure(input, grid)}"
        )
    if not jnp.issubdtype(grid.dtype, jnp.floating):
        raise TypeError(f"grid must be real floating-point, not {grid.dtype}")


def _likely_cure(input: Array, grid: Array) -> str:
    rank, last = input.ndim - 2, grid.shape[-1:]
    if grid.ndim == input.ndim and last != (rank,) and grid.shape[1] == rank:
        return " If grid is a channel-first flow field, pass jnp.moveaxis(grid, 1, -1)."
    if grid.ndim == input.ndim and last == (rank + 1,):
        return " If neither has a batch axis, pass input[None] and grid[None]."
    if grid.ndim == input.ndim - 1 and last == (rank,):
        return (
            " If grid lacks the batch axis, broadcast it along one. If it lists points, give it "
            "a further axis of size 1."
        )
    return ""
