"""The two halves of an interpolation: filter the grid, then sample it, with `cval` outside."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxinterp._api.coefficients import to_coefficients
from jaxinterp._api.coordinates import Points
from jaxinterp._api.interpolator import Interpolator
from jaxinterp._api.modes import MODES
from jaxinterp._api.sums import Sum
from jaxinterp._core import dtypes
from jaxinterp._core.form import Form
from jaxinterp._core.labels import Operand
from jaxinterp._core.options import Options
from jaxinterp._core.weights import bspline
from jaxinterp._sharding import placement

# A `cval` of these types is static, so that a zero can be left out of the program.
NUMBERS = (float, int, complex, np.generic)


def parse_cval(cval: Any, input: Array | jax.ShapeDtypeStruct, how: Interpolator) -> Array | None:
    """A scalar or one value per channel, or None for a static zero."""
    if isinstance(cval, NUMBERS) and cval == 0:
        return None
    # Stock JAX casts cval to the data's dtype, and SciPy, which defines the splines, does not.
    keeps_fraction = how.basis.taps > 2 and dtypes.is_exact(input.dtype)
    cval = jnp.asarray(cval, float if keeps_fraction else input.dtype)
    if cval.ndim and cval.shape != how.channels.pick(input.shape):
        raise ValueError(
            f"cval must be a scalar, or hold one value per channel, but has shape {cval.shape} "
            f"for an input of shape {input.shape} with channel_axis={how.channels.position}"
        )
    return placement.without_reduced(cval)


def _finite(cval: Array) -> Array:
    return jnp.where(jnp.isfinite(cval), cval, 0)


def coefficients(input: Array, cval: Array | None, how: Interpolator, options: Options) -> Array:
    """The grid that `sample` reads: the input, padded and filtered if `how` asks for that."""
    # This test stays outside `jit`, which would return a copy of an unfiltered input.
    return _filtered(input, cval, how, options) if how.filtered else input


@functools.partial(jax.jit, static_argnums=(2, 3), inline=True)
def _filtered(input: Array, cval: Array | None, how: Interpolator, options: Options) -> Array:
    def filter_real(samples: Array, cval: Array | None) -> Array:
        # Integer data is sampled as precisely as its coordinates, which a `Spline` does not know
        # yet, so it is filtered in the widest float that is enabled.
        exact = dtypes.is_exact(samples.dtype)
        samples = samples.astype(float if exact else dtypes.working(samples.dtype))
        if cval is not None:
            cval = how.channels.per_channel(_finite(cval).astype(samples.dtype), samples.ndim)
        return to_coefficients(samples, how.basis.taps - 1, how.modes_by_axis, cval, options)

    return dtypes.by_parts(filter_real, placement.without_reduced(input), cval)


def sample(
    grid: Array,
    cval: Array | None,
    points: Points,
    how: Interpolator,
    dtype: np.dtype,
    options: Options,
    total: Sum | None = None,
) -> Array:
    """The values at `points` of a grid from `coefficients`, or their `total`.

    `dtype` is the input's.
    """
    total = total or Sum(points.shape)
    dtype, axes = total.dtype(dtype, points.dtypes), how.channels.value_axes(total.shape)
    if total.present and how.cuts:  # the values are cut before they are summed
        values = sample(grid, cval, points, how, dtypes.working(dtype), options)
        return total.of(Operand(axes, values)).astype(dtype)

    exact = dtypes.is_exact(dtype)
    on_nodes = all(map(dtypes.is_exact, points.dtypes)) and MODES["extrapolate"] not in how.modes
    if how.basis.taps == 2 and exact and on_nodes:
        # At integer coordinates linear interpolation returns a node, and order 0 copies it exactly.
        how = dataclasses.replace(how, basis=bspline(0))

    # A single tap copies integers in their own dtype. Anything else is summed in floating point.
    copies = exact and how.basis.taps == 1
    working = np.promote_types(dtypes.working(grid.dtype, points.dtypes), dtypes.working(dtype))
    working = grid.dtype if copies else working
    shape = how.shape_of(grid)
    grid = grid.astype(working) if working.kind == "c" else grid
    form = Form(Operand(axes), (how.factor(grid, shape, points, total.shape),), working)

    # The lookup needs cval for taps outside a constant boundary. One that gives integers also
    # needs it for undefined points, because its result cannot be NaN.
    constant = any(mode.boundary == "constant" for mode in how.modes)
    spline_reads_cval = cval is not None and constant and how.basis.taps > 2
    if dtypes.is_narrow(dtype) and not (copies or spline_reads_cval):
        form = dataclasses.replace(form, narrow_dtype=dtype)
    reads_cval = cval is not None and (constant or dtypes.is_exact(form.signature.dtype))
    cval = jnp.asarray(0 if cval is None else cval, working)
    if cval.ndim:
        cval = placement.beside(cval, how.channels.labels, form)
    broadcast_cval = how.channels.per_channel(cval, len(axes))

    def gather(outside: Array) -> Array:
        operand = Operand(how.channels.labels if outside.ndim else (), outside)
        return total.gather(dataclasses.replace(form, cval=operand), dtype, options)

    if spline_reads_cval:
        # The taps of a spline reach outside from points well inside the grid, which a NaN or an
        # infinite cval would spoil. So taps read such a cval as zero, and it then replaces the
        # points that lie outside themselves.
        beyond = points.beyond([mode.boundary == "constant" for mode in how.modes], shape)

        def with_cval(x: Array, cval: Array) -> Array:
            replaced = how.channels.per_point(beyond, len(axes)) & ~jnp.isfinite(cval)
            if total.present:
                return x + total.of(Operand(axes, jnp.where(replaced, cval, 0)))
            return jnp.where(replaced, cval, x)

        result = dtypes.by_parts(with_cval, gather(dtypes.by_parts(_finite, cval)), broadcast_cval)
    else:
        result = gather(cval) if reads_cval else total.gather(form, dtype, options)
    if how.cuts:
        result = how.cut(result, shape, points, dtypes.restore(broadcast_cval, result.dtype))

    if exact and not dtypes.is_exact(result.dtype):
        # An undefined point has given NaN, which an integer cannot hold.
        result = jnp.where(jnp.isnan(result), broadcast_cval, result)
        if dtype == np.bool_ and how.basis.taps > 2:
            return result >= 0.5  # a spline rings, so hardly any value is exactly zero
    return dtypes.restore(result, dtype)
