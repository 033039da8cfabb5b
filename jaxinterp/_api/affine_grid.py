"""`affine_grid`, with PyTorch's conventions."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxinterp._api.arguments import check_flag, check_shape
from jaxinterp._core import dtypes


def affine_grid(theta: ArrayLike, size: Sequence[int], align_corners: bool | None = False) -> Array:
    """The `grid_sample` grid of affine maps, as `torch.nn.functional.affine_grid` gives it.

    It is differentiable in `theta`. The other arguments are static.

    Args:
      theta: `[N, ndim, ndim + 1]`: affine maps from output to input positions, in x, y, z order.
      size: the output's `[N, C, *out]`, with 1, 2 or 3 axes in `out`.
      align_corners: whether -1 and 1 are the centres of the end pixels, or their outer edges.
        Give `grid_sample` the same.

    Returns:
      `[N, *out, ndim]`, in theta's dtype.

    Raises:
      ValueError: `size` is not such a shape, or `theta` does not fit it.
      TypeError: `theta` is not real floating-point, or a static argument is traced.

    Example:
      >>> import jax.numpy as jnp
      >>> from jaxinterp import affine_grid, grid_sample
      >>> batch = jnp.arange(8.0).reshape(1, 1, 2, 4)
      >>> flip = affine_grid(jnp.array([[[-1.0, 0, 0], [0, 1, 0]]]), batch.shape)
      >>> grid_sample(batch, flip)[0, 0].tolist()
      [[3.0, 2.0, 1.0, 0.0], [7.0, 6.0, 5.0, 4.0]]
    """
    align_corners = check_flag(align_corners, "align_corners")
    return _affine_grid(theta, check_shape(size, "size"), align_corners)


@functools.partial(jax.jit, static_argnums=(1, 2))
def _affine_grid(theta: Any, size: tuple[int, ...], align_corners: bool) -> Array:
    theta = jnp.asarray(theta)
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
