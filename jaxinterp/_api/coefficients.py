"""Samples to B-spline coefficients, padded as SciPy pads them, and the transpose of that."""

import jax.numpy as jnp
from jax import Array, lax

from jaxinterp._api.modes import Mode
from jaxinterp._core.options import Options
from jaxinterp._core.spline_filter import Filter
from jaxinterp._primitives.prefilter import filter_along
from jaxinterp._sharding import placement


def to_coefficients(
    samples: Array, order: int, modes: dict[int, Mode], cval: Array | None, options: Options
) -> Array:
    """Filters real samples along each axis in `modes`. `cval` broadcasts to them."""
    for axis, mode in modes.items():
        if mode.padding:
            samples = placement.whole_along(samples, axis, modes)
            shape = (*samples.shape[:axis], mode.padding, *samples.shape[axis + 1 :])
            if mode.boundary == "nearest" and samples.shape[axis] != 0:
                ends = [lax.index_in_dim(samples, i, axis) for i in (0, samples.shape[axis] - 1)]
            else:
                ends = [jnp.zeros((), samples.dtype) if cval is None else cval] * 2
            before, after = (placement.like(jnp.broadcast_to(end, shape), samples) for end in ends)
            samples = jnp.concatenate([before, samples, after], axis)
    for axis, mode in modes.items():
        samples = filter_along(samples, axis, Filter(order, mode.filter_boundary), options)
    return samples


def to_coefficients_transposed(
    grid: Array, order: int, modes: dict[int, Mode], options: Options
) -> Array:
    for axis, mode in modes.items():
        grid = filter_along(
            grid, axis, Filter(order, mode.filter_boundary, transposed=True), options
        )
        if not mode.padding:
            continue
        size = grid.shape[axis] - 2 * mode.padding
        before, grid, after = lax.split(grid, [mode.padding, size, mode.padding], axis)
        if mode.boundary == "nearest":
            node = lax.broadcasted_iota(jnp.int32, grid.shape, axis)
            for end, margin in ((0, before), (size - 1, after)):
                total = margin.sum(axis, keepdims=True)
                grid += jnp.where(node == jnp.asarray(end, jnp.int32), total, 0)
    return grid
