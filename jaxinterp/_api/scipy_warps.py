"""Samples an input along the maps of `scipy_maps.py`.

The points are never stored, so SciPy's `constant` mode is a lookup that does not cut, and then one
pass that puts `cval` outside. An edge that was meant to be hit exactly is kept, by counting a point
as inside while its own rounding error could bring it there.
"""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxinterp._api.affine import Affine
from jaxinterp._api.scipy_lookup import Lookup
from jaxinterp._api.scipy_maps import is_traced, zoom_positions

Shape = tuple[int, ...]


def warp(lookup: Lookup, axes: Sequence[int], matrix: Any, offset: Any, shape: Shape) -> Array:
    """Samples `axes` at `matrix @ index + offset`, for each index into `shape`."""
    # A 1-D matrix is a diagonal. Axes that it is known to leave alone need no interpolation.
    if matrix.ndim == 1 and lookup.interpolates and not is_traced(matrix, offset):
        sizes = lookup.input.shape
        axes = [d for d in axes if (matrix[d], offset[d], shape[d]) != (1, 0, sizes[d])]
        matrix, offset, shape = matrix[axes], offset[axes], tuple(shape[d] for d in axes)
    return _warp(lookup, matrix, offset, tuple(axes), shape)


@functools.partial(jax.jit, static_argnums=(3, 4))
def _warp(lookup: Lookup, matrix: Array, offset: Array, axes: Shape, shape: Shape) -> Array:
    points: Any
    if matrix.ndim == 1:
        pairs = zip(matrix, offset, _indices(shape, matrix.dtype), strict=True)
        points = [scale * index + start for scale, start, index in pairs]
        matrix = jnp.column_stack([jnp.diag(matrix), offset])
    else:
        matrix = jnp.column_stack([matrix, offset])
        points = Affine(matrix, shape)
    sizes = [lookup.input.shape[d] for d in axes]
    cuts = lookup.mode.cuts and axes
    return lookup.along(axes, points, _outside(matrix, shape, sizes) if cuts else None)


@functools.partial(jax.jit, static_argnums=(1, 2))
def resize(lookup: Lookup, shape: Shape, grid_mode: bool) -> Array:
    """Samples each axis evenly. The positions are worked out while tracing, in float64."""
    sizes = lookup.input.shape
    axes = [d for d, size in enumerate(sizes) if shape[d] != size or not lookup.interpolates]
    points, flags = [], []
    for d, x in zip(axes, np.ix_(*(np.arange(shape[d]) for d in axes)), strict=True):
        x = zoom_positions(sizes[d], shape[d], grid_mode).reshape(x.shape)
        outside = (x < 0) | (x > sizes[d] - 1)
        if lookup.settings.order == 0:  # float32 could round a position onto a tie
            x = np.where(outside, x, np.floor(x + 0.5))
        points.append(jnp.asarray(x))
        flags += [jnp.asarray(outside)] if outside.any() else []
    return lookup.along(axes, points, functools.reduce(operator.or_, flags) if flags else None)


def _indices(shape: Shape, dtype: np.dtype) -> list[Array]:
    """An index for each axis. They broadcast to `shape`."""
    return [
        lax.broadcasted_iota(dtype, [n if i == axis else 1 for i, n in enumerate(shape)], axis)
        for axis in range(len(shape))
    ]


def _outside(matrix: Array, shape: Shape, sizes: Sequence[int]) -> Array:
    """Where a point of `Affine(matrix, shape)` is surely outside `[0, size - 1]` on some axis.

    The inside of each line along the last axis is one interval, so a point costs two comparisons.
    """
    matrix = lax.stop_gradient(matrix)
    # Each rounding costs up to eps / 2 of a term: the matrix, the product, and each addition.
    slack = jnp.abs(matrix) * ((len(shape) + 2) * float(jnp.finfo(matrix.dtype).eps) / 2)
    # A point is inside if each of these rows, times `(*index, 1)`, plus its end, is at least zero.
    rows, ends = [*(slack + matrix), *(slack - matrix)], [0] * len(sizes) + [n - 1 for n in sizes]
    *leading, last = _indices(shape, matrix.dtype)
    first, final = jnp.zeros((), matrix.dtype), jnp.full((), np.inf, matrix.dtype)
    for (*columns, step, offset), end in zip(rows, ends, strict=True):
        start = sum(map(operator.mul, columns, leading), offset) + jnp.asarray(end, matrix.dtype)
        crossing = -start / jnp.where(step == 0, 1, step)
        never = jnp.where((step == 0) & (start < 0), np.inf, first)
        first = jnp.where(step > 0, jnp.maximum(first, crossing), never)
        final = jnp.where(step < 0, jnp.minimum(final, crossing), final)
    return (last < first) | (last > final)
