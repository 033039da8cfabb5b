"""`map_coordinates`, and `Spline`, which is its two halves: filter, then sample."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxinterp import _arguments, _dtypes, _fill, _modes, _prefilter
from jaxinterp._arguments import Coordinates, Points
from jaxinterp._backends import Options
from jaxinterp._calculus import solve
from jaxinterp._form import Form
from jaxinterp._interpolation import Interpolation
from jaxinterp._labelled import Operand
from jaxinterp._modes import ModeNames
from jaxinterp._weights import bspline


def map_coordinates(
    input: ArrayLike,
    coordinates: Coordinates,
    order: int,
    mode: ModeNames = "constant",
    cval: ArrayLike = 0.0,
    *,
    channel_axis: int | None = None,
    prefilter: bool = True,
    backend: str | None = None,
    deterministic: bool = True,
) -> Array:
    """Samples a grid at real coordinates, as `jax.scipy.ndimage.map_coordinates` does.

    Args:
      input: the grid, of any rank and dtype.
      coordinates: one array of indices for each interpolated axis, stacked or in a sequence.
        They broadcast together.
      order: 0 for the nearest node, 1 for linear, 2 to 5 for B-splines as in SciPy.
      mode: what lies beyond the edge, as one name or one for each axis: `constant`, `nearest`,
        `wrap`, `mirror` or `reflect` with JAX's meanings, SciPy's `grid-*` names for them, or
        `scipy-constant` and `scipy-wrap`.
      cval: the value outside in the constant modes: a scalar, or one for each channel.
      channel_axis: 0 or -1 for an axis that is not interpolated. It keeps its end of the result.
      prefilter: False takes `input` as spline coefficients. It matters from order 2.
      backend: `native`, `triton` or `reference`. None takes `JAXINTERP_BACKEND`, or else the
        fastest that can serve the call.
      deterministic: False lets a GPU sum the grid gradient with atomics.

    Returns:
      An array with the coordinates' shape, plus any channel axis, and the input's dtype.
    """
    return _map_coordinates(
        input,
        coordinates,
        *_split_cval(cval),
        _arguments.check_order(order),
        _modes.hashable(mode),
        channel_axis,
        prefilter,
        _arguments.is_traced(coordinates),
        backend,
        deterministic,
    )


@functools.partial(jax.jit, static_argnums=range(3, 11))
def _map_coordinates(
    input: Any,
    coordinates: Any,
    dynamic_cval: Any,
    static_cval: Any,
    order: int,
    mode: ModeNames,
    channel_axis: int | None,
    prefilter: bool,
    traced: bool,
    backend: str | None,
    deterministic: bool,
) -> Array:
    options = Options.parse(backend, deterministic)
    input = jnp.asarray(input)
    how = Interpolation.parse(input.ndim, order, mode, channel_axis, prefilter)
    cval = _parse_cval(static_cval if dynamic_cval is None else dynamic_cval, input, how)
    points = Points.parse(coordinates, len(how.modes), traced)
    grid = coefficients(input, cval, how, options)
    return sample(grid, cval, points, how, input.dtype, options)


@jax.tree_util.register_pytree_node_class
class Spline:
    """A grid that is filtered once and sampled often. It is a pytree.

    `Spline(input, order, ...)(coordinates)` equals `map_coordinates(input, coordinates, order,
    ...)`, whose arguments these are.
    """

    def __init__(
        self,
        input: ArrayLike,
        order: int,
        mode: ModeNames = "constant",
        cval: ArrayLike = 0.0,
        *,
        channel_axis: int | None = None,
    ) -> None:
        input = jnp.asarray(input)
        order = _arguments.check_order(order)
        self._how = Interpolation.parse(input.ndim, order, mode, channel_axis, prefilter=True)
        self._dtype = input.dtype
        self._cval = _parse_cval(cval, input, self._how)
        self._grid = coefficients(input, self._cval, self._how, Options.parse(None, True))

    def __call__(
        self, coordinates: Coordinates, *, backend: str | None = None, deterministic: bool = True
    ) -> Array:
        options = Options.parse(backend, deterministic)
        return self._call(coordinates, _arguments.is_traced(coordinates), options)

    @functools.partial(jax.jit, static_argnums=(2, 3))
    def _call(self, coordinates: Any, traced: bool, options: Options) -> Array:
        points = Points.parse(coordinates, len(self._how.modes), traced)
        return sample(self._grid, self._cval, points, self._how, self._dtype, options)

    def tree_flatten(self) -> tuple[Any, Any]:
        return (self._grid, self._cval), (self._how, self._dtype)

    @classmethod
    def tree_unflatten(cls, static: Any, leaves: Any) -> "Spline":
        spline = object.__new__(cls)
        (spline._grid, spline._cval), (spline._how, spline._dtype) = leaves, static
        return spline


def _split_cval(cval: Any) -> tuple[Any, Any]:
    """`cval` as a traced and a static argument. A plain number is static, so zero costs nothing."""
    return (None, cval) if isinstance(cval, int | float | complex | np.generic) else (cval, None)


def _parse_cval(cval: Any, input: Array, how: Interpolation) -> Array | None:
    """A scalar or one value per channel, or None for a static zero."""
    if _split_cval(cval)[1] == 0:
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
    if not how.filtered:
        return input

    def filter_real(samples: Array, cval: Array | None) -> Array:
        # An integer's precision hangs on the coordinates, which are not known yet.
        exact = _dtypes.is_exact(samples.dtype)
        samples = samples.astype(float if exact else _dtypes.working(samples.dtype))
        if cval is not None:
            cval = how.along_channels(_finite(cval).astype(samples.dtype), samples.ndim)
        return _prefilter.coefficients(samples, how.rule.taps - 1, how.modes_by_axis, cval, options)

    return _dtypes.by_parts(filter_real, how.channel_axis, input, cval)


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

    def sample_real(grid: Array, cval: Array | None) -> Array:
        return _sample_real(grid, cval, points, how, options)

    result = _dtypes.by_parts(sample_real, how.channel_axis, grid, cval)
    if _dtypes.is_exact(dtype) and not _dtypes.is_exact(result.dtype):
        # Integers have no NaN for a lost point.
        fill = jnp.asarray(0 if cval is None else cval, result.dtype)
        result = jnp.where(jnp.isnan(result), how.along_channels(fill, result.ndim), result)
    return _dtypes.restore(result, dtype)


def _sample_real(
    grid: Array, cval: Array | None, points: Points, how: Interpolation, options: Options
) -> Array:
    exact = _dtypes.is_exact(grid.dtype)
    copies = how.rule.taps == 1
    dtype = grid.dtype if copies and exact else _dtypes.working(grid.dtype, points.dtypes)
    factor = how.factor(grid, how.spatial_shape(grid), points, points.shape)
    axes = how.value_axes(points.shape)
    result = solve(Form(Operand(axes), (factor,), dtype), options)
    if not exact:
        result = result * 1  # XLA drops this, but checkify looks for NaN after it

    shape = how.unpadded(factor.stencil.shape)
    fill = how.along_channels(jnp.asarray(0 if cval is None else cval, dtype), result.ndim)
    if cval is not None:
        rows = [x.aligned(axes) for x in factor.components()]
        constant = [mode.boundary == "constant" for mode in how.modes]
        if copies:
            result = jnp.where(_fill.missing(rows, factor.stencil, exact), fill, result)
        elif any(constant):
            # A spline's taps reach far outside, so there a non-finite cval only replaces the
            # points that lie outside themselves.
            spline = how.rule.taps > 2
            (term,) = factor.stencil.terms
            result += _fill.fill(_finite(fill) if spline else fill, rows, factor.stencil, term)
            if spline and (beyond := points.beyond(constant, shape)) is not None:
                result = jnp.where(how.along_points(beyond) & ~jnp.isfinite(fill), fill, result)
    if (cut := points.cut(how.modes, shape)) is not None:
        result = jnp.where(how.along_points(cut), fill, result)
    return result
