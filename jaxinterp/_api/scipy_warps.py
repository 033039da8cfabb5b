"""Samples an input along the maps of `scipy_maps.py`.

The points are never stored, so SciPy's `constant` mode is a lookup that does not cut, and then one
pass that puts `cval` outside. An edge that was meant to be hit exactly is kept, by counting a point
as inside while its own rounding error could bring it there.
"""

import functools
import operator
from collections.abc import Iterable, Sequence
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
    if matrix.ndim == 2:
        return _warp(lookup, matrix, offset, tuple(axes), shape)
    # A 1-D matrix is a diagonal. Axes that it is known to leave alone need no interpolation.
    moved = tuple(axes)
    if lookup.interpolates and not is_traced(matrix, offset):
        sizes = lookup.input.shape
        moved = tuple(d for d in axes if (matrix[d], offset[d], shape[d]) != (1, 0, sizes[d]))
    return _scale(lookup, matrix, offset, moved, tuple(shape[d] for d in moved))


@functools.partial(jax.jit, static_argnums=(3, 4))
def _warp(lookup: Lookup, matrix: Array, offset: Array, axes: Shape, shape: Shape) -> Array:
    indices = _indices(shape, matrix.dtype)
    terms = [
        [offset[i], *(matrix[i, j] * index for j, index in enumerate(indices))]
        for i in range(len(axes))
    ]
    points = Affine(jnp.column_stack([matrix, offset]), shape)
    return lookup.along(axes, points, _outside(terms, [lookup.input.shape[d] for d in axes]))


@functools.partial(jax.jit, static_argnums=(3, 4))
def _scale(lookup: Lookup, scale: Array, offset: Array, axes: Shape, shape: Shape) -> Array:
    indices = _indices(shape, scale.dtype)
    terms = [[offset[d], scale[d] * index] for d, index in zip(axes, indices, strict=True)]
    points = [_total(own) for own in terms]
    return lookup.along(axes, points, _outside(terms, [lookup.input.shape[d] for d in axes]))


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
    return lookup.along(axes, points, _any(flags))


def _indices(shape: Shape, dtype: np.dtype) -> list[Array]:
    """An index for each axis. They broadcast to `shape`."""
    return [
        lax.broadcasted_iota(dtype, [n if i == axis else 1 for i, n in enumerate(shape)], axis)
        for axis in range(len(shape))
    ]


def _outside(terms: list[list[Array]], sizes: Sequence[int]) -> Array | None:
    """Where some coordinate, given as the terms of its sum, is surely outside `[0, size - 1]`."""
    flags = []
    for own, size in zip(lax.stop_gradient(terms), sizes, strict=True):
        # Each rounding costs up to eps / 2 of a term: the matrix, the product, and each addition.
        slack = (len(own) + 1) * float(jnp.finfo(own[0].dtype).eps) / 2
        *highest, last_high = (x * jnp.where(x < 0, 1 - slack, 1 + slack) for x in own)
        *lowest, last_low = (x * jnp.where(x < 0, 1 + slack, 1 - slack) for x in own)
        # With the last axis on one side and the rest on the other, a point costs only comparisons.
        end = jnp.asarray(size - 1, own[0].dtype)
        flags += [last_high < -_total(highest), last_low > end - _total(lowest)]
    return _any(flags)


def _total(terms: Iterable[Array]) -> Array:
    return functools.reduce(operator.add, terms)


def _any(flags: list[Array]) -> Array | None:
    return functools.reduce(operator.or_, flags) if flags else None
