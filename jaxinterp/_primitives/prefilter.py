"""Samples to B-spline coefficients, padded as SciPy pads them, and the transpose of that."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.interpreters import ad

from jaxinterp._api.modes import Mode
from jaxinterp._backends.dispatch import Backend, Options
from jaxinterp._core.labels import Axes, Signature, core
from jaxinterp._core.spline_filter import Filter
from jaxinterp._primitives import define as _primitive
from jaxinterp._sharding import placement as _sharding


def coefficients(
    samples: Array, order: int, modes: dict[int, Mode], cval: Array | None, options: Options
) -> Array:
    """Filters real samples along each axis in `modes`. `cval` broadcasts to them."""
    (samples,) = _sharding.together([samples], [_labels(samples, modes)])
    for axis, mode in modes.items():
        if mode.padding:
            shape = (*samples.shape[:axis], mode.padding, *samples.shape[axis + 1 :])
            if mode.boundary == "nearest" and samples.shape[axis] != 0:
                ends = [lax.index_in_dim(samples, i, axis) for i in (0, samples.shape[axis] - 1)]
            else:
                ends = [jnp.zeros((), samples.dtype) if cval is None else cval] * 2
            before, after = (_sharding.like(jnp.broadcast_to(end, shape), samples) for end in ends)
            samples = jnp.concatenate([before, samples, after], axis)
    for axis, mode in modes.items():
        samples = _filter(samples, axis, Filter(order, mode.filter_boundary), options)
    return samples


def coefficients_transposed(
    grid: Array, order: int, modes: dict[int, Mode], options: Options
) -> Array:
    for axis, mode in modes.items():
        grid = _filter(grid, axis, Filter(order, mode.filter_boundary, transposed=True), options)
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


def _labels(array: Array, filtered: Collection[int]) -> Axes:
    return tuple(core(0) if i in filtered else i for i in range(array.ndim))


def _filter(array: Array, axis: int, op: Filter, options: Options) -> Array:
    axes = _labels(array, [axis])
    signature = Signature((axes,), axes, (array.shape[axis],), array.dtype)
    return _primitive.bind(_filter_p, [array], signature, op, options)


def _implementation(
    backend: Backend, arrays: Sequence[Array], signature: Signature, op: Filter, options: Options
) -> Array:
    (axes,) = signature.inputs
    filtered = backend.spline_filter(arrays[0], axes.index(core(0)), op)
    return lax.transpose(filtered, [axes.index(label) for label in signature.result])


def _transpose(
    cotangent: Array, x: Any, *, signature: Signature, op: Filter, options: Options
) -> list[Array]:
    swapped = dataclasses.replace(signature, inputs=(signature.result,), result=signature.inputs[0])
    op = dataclasses.replace(op, transposed=not op.transposed)
    result = _primitive.bind(_filter_p, [cotangent], swapped, op, options)
    return [_sharding.as_cotangent(result, x.aval)]


_filter_p = _primitive.define("spline_filter", _implementation)
ad.deflinear2(_filter_p, _transpose)
