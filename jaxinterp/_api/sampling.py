"""The two halves of an interpolation: filter the grid, then sample it, with `cval` outside."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxinterp._api.axes import with_channels
from jaxinterp._api.coefficients import to_coefficients
from jaxinterp._api.coordinates import Points
from jaxinterp._api.interpolator import Interpolation
from jaxinterp._core import dtypes
from jaxinterp._core.form import Form
from jaxinterp._core.labels import Operand
from jaxinterp._core.options import Options
from jaxinterp._core.weights import bspline
from jaxinterp._primitives.lookup import evaluate

_NUMBERS = (float, int, complex, np.generic)


def split_cval(cval: Any) -> tuple[Any, Any]:
    """`cval` as a traced and a static argument. A plain number is static, so zero costs nothing."""
    return (None, cval) if isinstance(cval, _NUMBERS) else (cval, None)


def parse_cval(cval: Any, input: Array, how: Interpolation) -> Array | None:
    """A scalar or one value per channel, or None for a static zero."""
    if split_cval(cval)[1] == 0:
        return None
    # Stock JAX casts cval to the data's dtype, and SciPy, which defines the splines, does not.
    keeps_fraction = how.basis.taps > 2 and dtypes.is_exact(input.dtype)
    cval = jnp.asarray(cval, float if keeps_fraction else input.dtype)
    if cval.ndim and (how.channel_axis is None or cval.shape != (input.shape[how.channel_axis],)):
        raise ValueError(
            f"cval must be a scalar, or hold one value per channel, but has shape {cval.shape}"
        )
    return cval


def _finite(cval: Array) -> Array:
    return jnp.where(jnp.isfinite(cval), cval, 0)


def coefficients(input: Array, cval: Array | None, how: Interpolation, options: Options) -> Array:
    """The grid that `sample` reads: the input, padded and filtered if `how` asks for that."""
    # Outside `jit`, which would return a copy.
    return _filtered(input, cval, how, options) if how.filtered else input


@functools.partial(jax.jit, static_argnums=(2, 3), inline=True)
def _filtered(input: Array, cval: Array | None, how: Interpolation, options: Options) -> Array:
    def filter_real(samples: Array, cval: Array | None) -> Array:
        # An integer's precision hangs on the coordinates, which are not known yet.
        exact = dtypes.is_exact(samples.dtype)
        samples = samples.astype(float if exact else dtypes.working(samples.dtype))
        if cval is not None:
            cval = how.along_channels(_finite(cval).astype(samples.dtype), samples.ndim)
        return to_coefficients(samples, how.basis.taps - 1, how.modes_by_axis, cval, options)

    return dtypes.by_parts(filter_real, input, cval)


def sample(
    grid: Array,
    cval: Array | None,
    points: Points,
    how: Interpolation,
    dtype: np.dtype,
    options: Options,
) -> Array:
    if how.basis.taps == 2 and dtypes.is_exact(dtype) and all(map(dtypes.is_exact, points.dtypes)):
        how = dataclasses.replace(how, basis=bspline(0))  # no fractions: stay exact

    copied = how.basis.taps == 1 and dtypes.is_exact(grid.dtype)
    working = grid.dtype if copied else dtypes.working(grid.dtype, points.dtypes)
    factor = how.factor(grid, how.spatial_shape(grid), points, points.shape)
    form = Form(Operand(how.value_axes(points.shape)), (factor,), working)
    constant = [mode.boundary == "constant" for mode in how.modes]
    shape = how.unpadded(factor.stencil.shape)
    fills = cval is not None and (any(constant) or copied)
    cval = jnp.asarray(0 if cval is None else cval, working)
    fill = how.along_channels(cval, len(form.values.axes))

    def gather(outside: Array) -> Array:
        axes = with_channels((), how.channel_axis) if outside.ndim else ()
        return evaluate(dataclasses.replace(form, cval=Operand(axes, outside)), options)

    if not fills:
        result = evaluate(form, options)
    elif how.basis.taps <= 2:
        result = gather(cval)
    else:
        # A spline's taps reach far outside, so a non-finite cval only replaces the points that
        # lie outside themselves.
        beyond = points.beyond(constant, shape)
        assert beyond is not None
        beyond = how.along_points(beyond)
        result = dtypes.by_parts(
            lambda x, fill: jnp.where(beyond & ~jnp.isfinite(fill), fill, x),
            gather(dtypes.by_parts(_finite, cval)),
            fill,
        )
    if (cut := points.cut(how.modes, shape)) is not None:
        result = jnp.where(how.along_points(cut), fill, result)
    if dtypes.is_exact(dtype) and not copied:
        result = jnp.where(
            jnp.isnan(result), fill, result
        )  # integers have no NaN for an undefined point
        if dtype == np.bool_ and how.basis.taps > 2:
            return result >= 0.5  # a spline rings, so hardly any value is exactly zero
    return dtypes.restore(result, dtype)
