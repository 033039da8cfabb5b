"""`splat`, the adjoint of `map_coordinates`."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxinterp._api import arguments
from jaxinterp._api.coefficients import to_coefficients_transposed
from jaxinterp._api.coordinates import Coordinates, Points, is_traced
from jaxinterp._api.interpolator import Interpolation
from jaxinterp._api.modes import ModeNames, hashable_modes
from jaxinterp._core import dtypes
from jaxinterp._core.form import Form
from jaxinterp._core.labels import label_broadcast
from jaxinterp._core.options import Options
from jaxinterp._primitives.lookup import evaluate


def splat(
    values: ArrayLike,
    coordinates: Coordinates,
    shape: int | Sequence[int],
    order: int,
    mode: ModeNames = "constant",
    *,
    channel_axis: int | None = None,
    prefilter: bool = True,
    backend: str | None = None,
    deterministic: bool = True,
) -> Array:
    """Adds values into a new grid: the exact adjoint of `map_coordinates`, filter included.

    Args:
      values: one value per point, which broadcasts against the coordinates, plus any channel axis.
      coordinates: where the points lie, as in `map_coordinates`. A NaN point adds nothing.
      shape: the grid's spatial shape, without the channel axis.
      order, mode, channel_axis, prefilter, backend, deterministic: as in `map_coordinates`. To
        deposit particles with a spline's own non-negative weights, pass `prefilter=False`.

    Returns:
      The grid, in the values' dtype. Integer values are summed exactly at order 0, and give a
      floating-point grid at any other.
    """
    return _splat(
        values,
        coordinates,
        arguments.hashable_shape(shape),
        arguments.check_order(order),
        hashable_modes(mode),
        channel_axis,
        prefilter,
        is_traced(coordinates),
        Options.parse(backend, deterministic),
    )


@functools.partial(jax.jit, static_argnums=range(2, 9))
def _splat(
    values: Any,
    coordinates: Any,
    shape: tuple[int, ...],
    order: int,
    mode: ModeNames,
    channel_axis: int | None,
    prefilter: bool,
    traced: bool,
    options: Options,
) -> Array:
    shape = arguments.check_shape(shape, "shape")
    if not shape:
        raise ValueError("shape must have at least one axis")
    has_channels = channel_axis is not None
    how = Interpolation.parse(len(shape) + has_channels, order, mode, channel_axis, prefilter)
    points = Points.parse(coordinates, len(shape), traced)
    values = jnp.asarray(values)
    if has_channels and values.ndim == 0:
        raise ValueError(f"values is a scalar, so it has no channel_axis={channel_axis}")
    if values.dtype == bool:
        values = values.astype(np.int32)
    if order > 0 and dtypes.is_exact(values.dtype):
        values = values.astype(dtypes.working(values.dtype, points.dtypes))

    return _deposit(values, points, shape, how, options).astype(values.dtype)


def _deposit(
    values: Array, points: Points, shape: tuple[int, ...], how: Interpolation, options: Options
) -> Array:
    if not dtypes.is_exact(values.dtype):
        values = values.astype(dtypes.working(values.dtype))
    first, last = int(how.channel_axis == 0), values.ndim - int(how.channel_axis == -1)
    own = values.shape[first:last]
    common = arguments.broadcast_shapes([own, points.shape], "values and coordinates")
    values = jnp.expand_dims(values, range(first, first + len(common) - len(own)))
    full = (*values.shape[:first], *common, *values.shape[first + len(common) :])
    if (cut := points.cut(how.modes, shape)) is not None:
        cut = jnp.expand_dims(cut, range(len(common) - cut.ndim))
        values = jnp.where(how.along_points(cut), 0, values)

    padded = [size + 2 * pad for size, pad in zip(shape, how.padding, strict=True)]
    factor = how.factor(None, padded, points, common)
    operand = label_broadcast(values, how.value_axes(common), full)
    grid = evaluate(Form(operand, (factor,), values.dtype), options)
    if how.filtered:
        order, modes = how.basis.taps - 1, how.modes_by_axis
        grid = dtypes.by_parts(lambda x: to_coefficients_transposed(x, order, modes, options), grid)
    return grid
