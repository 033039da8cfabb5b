"""The two halves of an interpolation: filter the grid, then sample it, with `cval` outside."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxinterp import _dtypes, _fill, _prefilter
from jaxinterp._backends import Options
from jaxinterp._calculus import solve
from jaxinterp._form import Factor, Form
from jaxinterp._interpolation import Interpolation
from jaxinterp._labelled import Operand
from jaxinterp._points import Points
from jaxinterp._weights import bspline

_NUMBERS = (float, int, complex, np.generic)


def split_cval(cval: Any) -> tuple[Any, Any]:
    """`cval` as a traced and a static argument. A plain number is static, so zero costs nothing."""
    return (None, cval) if isinstance(cval, _NUMBERS) else (cval, None)


def parse_cval(cval: Any, input: Array, how: Interpolation) -> Array | None:
    """A scalar or one value per channel, or None for a static zero."""
    if split_cval(cval)[1] == 0:
        return None
    # Stock JAX casts cval to the data's dtype, and SciPy, which defines the splines, does not.
    keeps_fraction = how.rule.taps > 2 and _dtypes.is_exact(input.dtype)
    cval = jnp.asarray(cval, float if keeps_fraction else input.dtype)
    if cval.ndim and (how.channel_axis is None or cval.shape != (input.shape[how.channel_axis],)):
        raise ValueError(
            f"cval must be a scalar, or hold one value per channel, but has shape {cval.shape}"
        )
    return cval


def _finite(cval: Array) -> Array:
    return jnp.where(jnp.isfinite(cval), cval, 0)


@functools.partial(jax.jit, static_argnums=(2, 3), inline=True)
def coefficients(input: Array, cval: Array | None, how: Interpolation, options: Options) -> Array:
    """The grid that `sample` reads: the input, padded and filtered if `how` asks for that."""
    if not how.filtered:
        return input

    def filter_real(samples: Array, cval: Array | None) -> Array:
        # An integer's precision hangs on the coordinates, which are not known yet.
        exact = _dtypes.is_exact(samples.dtype)
        samples = samples.astype(float if exact else _dtypes.working(samples.dtype))
        if cval is not None:
            cval = how.along_channels(_finite(cval).astype(samples.dtype), samples.ndim)
        return _prefilter.coefficients(samples, how.rule.taps - 1, how.modes_by_axis, cval, options)

    return _dtypes.by_parts(filter_real, input, cval)


def sample(
    grid: Array,
    cval: Array | None,
    points: Points,
    how: Interpolation,
    dtype: np.dtype,
    options: Options,
) -> Array:
    if how.rule.taps == 2 and _dtypes.is_exact(dtype) and all(map(_dtypes.is_exact, points.dtypes)):
        how = dataclasses.replace(how, rule=bspline(0))  # no fractions: stay exact

    copied = how.rule.taps == 1 and _dtypes.is_exact(grid.dtype)
    working = grid.dtype if copied else _dtypes.working(grid.dtype, points.dtypes)
    factor = how.factor(grid, how.spatial_shape(grid), points, points.shape)
    result = solve(Form(Operand(how.value_axes(points.shape)), (factor,), working), options)

    if cval is not None:
        add_cval = functools.partial(_add_cval, factor, points, how)
        result = _dtypes.by_parts(add_cval, result, cval.astype(working))
    fill = how.along_channels(jnp.asarray(0 if cval is None else cval, working), result.ndim)
    if (cut := points.cut(how.modes, how.unpadded(factor.stencil.shape))) is not None:
        result = jnp.where(how.along_points(cut), fill, result)
    if _dtypes.is_exact(dtype) and not copied:
        result = jnp.where(jnp.isnan(result), fill, result)  # integers have no NaN for a lost point
        if dtype == np.bool_ and how.rule.taps > 2:
            return result >= 0.5  # a spline rings, so hardly any value is exactly zero
    return _dtypes.restore(result, dtype)


def _add_cval(
    factor: Factor, points: Points, how: Interpolation, result: Array, cval: Array
) -> Array:
    """Makes a real result, whose taps outside read zero, read `cval` there."""
    stencil = factor.stencil
    fill = how.along_channels(cval, result.ndim)
    rows = [x.aligned(how.value_axes(points.shape)) for x in factor.components()]
    if how.rule.taps == 1:
        return jnp.where(_fill.missing(rows, stencil, _dtypes.is_exact(result.dtype)), fill, result)
    constant = [mode.boundary == "constant" for mode in how.modes]
    if not any(constant):
        return result
    (term,) = stencil.terms
    if how.rule.taps == 2:
        return result + _fill.fill(fill, rows, stencil, term)
    # A spline's taps reach far outside, so there a non-finite cval only replaces the points that
    # lie outside themselves.
    result += _fill.fill(_finite(fill), rows, stencil, term)
    beyond = points.beyond(constant, how.unpadded(stencil.shape))
    assert beyond is not None
    return jnp.where(how.along_points(beyond) & ~jnp.isfinite(fill), fill, result)
