"""`splat`, the adjoint of `map_coordinates`."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxinterp._api.affine_points import parse_points
from jaxinterp._api.arguments import (
    Settings,
    ShapeError,
    broadcast_shapes,
    check_shape,
    parse_settings,
)
from jaxinterp._api.axes import ChannelAxis
from jaxinterp._api.coefficients import to_coefficients_transposed
from jaxinterp._api.coordinates import Coordinates, Points
from jaxinterp._api.interpolator import Interpolator
from jaxinterp._api.modes import ModeNames
from jaxinterp._api.restack import restacked
from jaxinterp._api.sums import Sum
from jaxinterp._core import dtypes
from jaxinterp._core.form import Form
from jaxinterp._core.labels import label_broadcast
from jaxinterp._core.options import BackendName, Options
from jaxinterp._primitives.lookup import evaluate


def splat(
    values: ArrayLike,
    coordinates: Coordinates,
    shape: int | Sequence[int],
    order: int,
    mode: ModeNames = "constant",
    *,
    channel_axis: int | None = None,
    weights: ArrayLike | None = None,
    prefilter: bool = True,
    backend: BackendName | None = None,
    deterministic: bool = True,
) -> Array:
    """Adds values into a new grid: the exact adjoint of `map_coordinates` with `cval=0`.

    It is differentiable, to any order, in `values`, `coordinates` and `weights`. The other
    arguments are static.

    Args:
      values: one value for each point, plus any channel axis. They broadcast against the points,
        but may not have more axes than those.
      coordinates: indices into the grid, one array for each axis of `shape`: stacked along axis 0,
        or in a list or tuple. They broadcast together. Or an `Affine`. A NaN point adds nothing.
      shape: the grid's spatial shape, without the channel axis. An integer stands for one axis.
      order: 0 for the nearest node, 1 for linear, and 2 to 5 for SciPy's B-splines.
      mode: where weight beyond the edge goes, as one name or one for each axis. `constant` drops
        it. `nearest`, `wrap`, `mirror`, `reflect` and the rest are as in `map_coordinates`.
      channel_axis: the first or the last axis, counted in `values` or in the grid, if they have
        channels. Both have them at the same end.
      weights: a real factor for each point's values. They broadcast against the points, and their
        product with the values is not stored.
      prefilter: from order 2, False leaves out the adjoint of the spline filter. That deposits
        with the spline's own non-negative weights, as particle-mesh codes do.
      backend: `native`, `triton` or `reference`. None takes `JAXINTERP_BACKEND`, or else the
        fastest that can serve the call.
      deterministic: False lets a GPU sum with atomics.

    Returns:
      The grid, in the dtype of floating-point or complex values. At order 0, integers and booleans
      are summed exactly, in the dtype that `jnp.sum` gives them. At other orders they give floats.
      A Python number takes the precision of the coordinates, and at least float32. With `weights`
      the dtype is that of `weights * values`, and never an integer.

    Raises:
      ValueError: `values`, the coordinates, `shape`, `channel_axis`, `weights` and the number of
        modes do not fit together, or `backend` is unknown.
      TypeError: the coordinates are complex or boolean, the weights are complex, or a static
        argument is traced.
      NotImplementedError: `order` or `mode` is unknown, or the named backend does not serve the
        call.
      RuntimeError: the named backend cannot run here.

    Example:
      >>> import jax.numpy as jnp
      >>> from jaxinterp import splat
      >>> splat(1.0, [jnp.array([0.25, 2.0])], 4, 1).tolist()
      [0.75, 0.25, 1.0, 0.0]

      Order 0 is a segment sum:

      >>> splat(jnp.array([1, 2, 4]), [jnp.array([2, 0, 2])], 3, 0).tolist()
      [2, 0, 5]
    """
    settings = parse_settings(order, mode, channel_axis, prefilter, backend, deterministic)
    return _splat(values, restacked(coordinates), weights, check_shape(shape, "shape"), settings)


@functools.partial(jax.jit, static_argnums=(3, 4))
def _splat(
    values: Any, coordinates: Any, weights: Any, shape: tuple[int, ...], settings: Settings
) -> Array:
    values, rank = jnp.asarray(values), len(shape)
    if not shape:
        raise ValueError("shape must have at least one axis")
    if settings.channel_axis is not None and values.ndim == 0:
        raise ValueError(f"values is a scalar, so it has no channel_axis={settings.channel_axis}")
    ndims = {"values": values.ndim, "the grid": rank + 1}
    how = Interpolator.of(settings, rank, ChannelAxis.parse(settings.channel_axis, ndims))
    cures = {rank - 1: "If the grid has channels, leave them out of shape, and set channel_axis."}
    points = parse_points(coordinates, "coordinates", rank, f"shape={shape}", cures)
    if len(how.channels.drop(values.shape)) > len(points.shape):
        raise ShapeError(
            f"values of shape {values.shape} with channel_axis={settings.channel_axis} have more "
            f"axes than the points, of shape {points.shape}. If values has channels, set "
            "channel_axis to 0 or -1. To add several values at each point, give the coordinates "
            "an axis of size 1 for them."
        )
    common = broadcast_shapes(
        [how.channels.drop(values.shape), points.shape], "values and coordinates"
    )
    total = Sum.parse(common, weights)
    dtype = _result_dtype(values, coordinates, points, settings.order == 0 and not total.present)
    if total.weights is not None:
        # Integers and Python numbers take the precision of the weights, as they do in a product.
        plain = values.weak_type or dtypes.is_exact(values.dtype)
        adopts = plain and not (total.weights.weak_type or dtypes.is_exact(total.weights.dtype))
        dtype = total.weights.dtype if adopts and dtype.kind != "c" else total.dtype(dtype, ())
    return _deposit(values, points, total, shape, how, dtype, settings.options).astype(dtype)


def _result_dtype(values: Array, coordinates: Any, points: Points, copies: bool) -> np.dtype:
    exact = dtypes.is_exact(values.dtype)
    if exact and copies:
        return jax.eval_shape(jnp.sum, values).dtype
    given = map(jax.typeof, jax.tree.leaves(coordinates))
    strong = [x.dtype for x in given if not x.weak_type and not dtypes.is_exact(x.dtype)]
    if jax.typeof(values).weak_type and strong:
        narrowest = np.complex64 if jnp.iscomplexobj(values) else np.float32
        return np.result_type(narrowest, *map(dtypes.working, strong))
    return dtypes.working(values.dtype, points.dtypes) if exact else values.dtype


def _deposit(
    values: Array,
    points: Points,
    total: Sum,
    shape: tuple[int, ...],
    how: Interpolator,
    dtype: np.dtype,
    options: Options,
) -> Array:
    working = dtype if dtypes.is_exact(dtype) else dtypes.working(dtype)
    if not (dtypes.is_narrow(values.dtype) and working.kind == "f"):
        values = values.astype(working)
    channels, common = how.channels, total.shape
    full = channels.join(common, channels.pick(values.shape))
    missing = channels.drop(range(len(full)))[: len(full) - values.ndim]
    values = how.cut(lax.expand_dims(values, missing), shape, points)
    if how.cuts and total.weights is not None:
        weights = lax.expand_dims(total.weights, range(len(common) - total.weights.ndim))
        weights = dataclasses.replace(how, channels=ChannelAxis(None)).cut(weights, shape, points)
        total = dataclasses.replace(total, weights=weights)

    form = Form(
        label_broadcast(values, channels.value_axes(common), full),
        (how.factor(None, shape, points, common),),
        working,
        weights=total.operand(working),
        narrow_dtype=dtype if dtypes.is_narrow(dtype) and not how.filtered else None,
    )
    grid = evaluate(form, options)
    if how.filtered:
        order, modes = how.basis.taps - 1, how.modes_by_axis
        grid = dtypes.by_parts(lambda x: to_coefficients_transposed(x, order, modes, options), grid)
    return grid
