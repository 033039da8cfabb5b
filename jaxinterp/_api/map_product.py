"""`map_product`, a product of lookups in one pass."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxinterp._api.arguments import (
    Axis,
    Settings,
    broadcast_shapes,
    check_axes,
    check_flag,
    parse_settings,
)
from jaxinterp._api.axes import ChannelAxis
from jaxinterp._api.coordinates import Coordinates
from jaxinterp._api.interpolator import Interpolator
from jaxinterp._api.modes import ModeNames
from jaxinterp._api.restack import restacked
from jaxinterp._api.sampling import coefficients
from jaxinterp._api.sums import Sum
from jaxinterp._core import dtypes
from jaxinterp._core.form import Form
from jaxinterp._core.labels import Operand
from jaxinterp._core.options import BackendName

MAX_FACTORS = 6


def map_product(
    inputs: Sequence[ArrayLike],
    coordinates: Sequence[Coordinates],
    order: int,
    mode: ModeNames = "constant",
    *,
    channel_axis: int | None = None,
    sum_channels: bool = False,
    weights: ArrayLike | None = None,
    sum_axes: Axis = (),
    prefilter: bool = True,
    backend: BackendName | None = None,
    deterministic: bool = True,
) -> Array:
    """The product over i of `map_coordinates(inputs[i], coordinates[i], ...)`, with `cval=0`.

    It is differentiable, to any order, in `inputs`, `coordinates` and `weights`, and keeps no
    factor's values from the forward pass for the backward pass. The other arguments are static.

    The kernels multiply as they go where they can. Each factor's values are a temporary array
    instead under a `vmap` over only some of the grids, and on a CPU with fewer than five
    channels, unless the call has `weights`, `sum_axes` or an `Affine`. The reference backend
    leaves the choice to XLA.

    Args:
      inputs: one to six real floating-point grids. Their ranks may differ, but not their number
        of channels.
      coordinates: for each grid, one array of indices for each interpolated axis: stacked along
        axis 0, or in a list or tuple. Or an `Affine`. All of them broadcast together.
      order: 0 for the nearest node, 1 for linear, and 2 to 5 for SciPy's B-splines.
      mode: what lies beyond the edge: `constant`, `nearest`, `wrap`, `mirror`, `reflect`, or any
        other that `map_coordinates` takes. Grids of one rank may have a name for each axis.
      channel_axis: the first or the last axis of every grid, if that axis is not to be
        interpolated.
      sum_channels: whether to sum the product over the channel axis.
      weights: a real factor for each point's value. They broadcast against the points.
      sum_axes: axes of the points to sum over, after `weights`. The channel axis does not count.
      prefilter: from order 2, False takes the grids as spline coefficients.
      backend: `native`, `triton` or `reference`. None takes `JAXINTERP_BACKEND`, or else the
        fastest that can serve the call.
      deterministic: False lets a GPU sum the grids' gradients with atomics.

    Returns:
      An array with the shape of the points, plus the channel axis unless it is summed, in the
      inputs' promoted dtype. `weights` and `sum_axes` change both as they do in `map_coordinates`.

    Raises:
      ValueError: the inputs, their coordinates, `channel_axis`, `weights`, `sum_axes` and the
        number of modes do not fit together, or `backend` is unknown.
      TypeError: an input is not real floating-point, coordinates are complex or boolean, the
        weights are complex, or a static argument is traced.
      NotImplementedError: `order` or `mode` is unknown, or the named backend does not serve the
        call.
      RuntimeError: the named backend cannot run here.

    Example:
      >>> import jax.numpy as jnp
      >>> from jaxinterp import map_product
      >>> plane, line = jnp.ones((16, 8, 8)), jnp.full((16, 8), 2.0)
      >>> x, y, z = jnp.full((3, 4), 4.5)
      >>> map_product([plane, line], [[x, y], [z]], 1, channel_axis=0, sum_channels=True).tolist()
      [32.0, 32.0, 32.0, 32.0]
    """
    return _map_product(
        tuple(inputs),
        tuple(map(restacked, coordinates)),
        weights,
        check_axes(sum_axes, "sum_axes"),
        check_flag(sum_channels, "sum_channels"),
        parse_settings(order, mode, channel_axis, prefilter, backend, deterministic),
    )


@functools.partial(jax.jit, static_argnums=(3, 4, 5))
def _map_product(
    inputs: Sequence[Any],
    coordinates: Sequence[Any],
    weights: Any,
    sum_axes: tuple[int, ...],
    sum_channels: bool,
    settings: Settings,
) -> Array:
    inputs = [jnp.asarray(x) for x in inputs]
    hows = [Interpolator.for_input(settings, x, f"inputs[{i}]") for i, x in enumerate(inputs)]
    _check(inputs, len(coordinates), hows, sum_channels)
    lookups = []
    for i, (input, how) in enumerate(zip(inputs, hows, strict=True)):
        grid = coefficients(input, None, how, settings.options)
        points = how.points(coordinates[i], grid, f"inputs[{i}]", f"coordinates[{i}]")
        lookups.append((how, grid, points))
    common = broadcast_shapes((x.shape for *_, x in lookups), "the factors' coordinates")
    total = Sum.parse(common, weights, sum_axes)
    # Values that are cut must be stored, and are summed afterwards.
    fused, after = (Sum(common), total) if hows[0].cuts else (total, Sum(common))
    factors = tuple(how.factor(x, how.shape_of(x), own, fused.shape) for how, x, own in lookups)

    with jax.numpy_dtype_promotion("standard"):
        dtype = total.dtype(np.dtype(jnp.result_type(*(x.dtype for x in inputs))), ())
    channels = ChannelAxis(None) if sum_channels else hows[0].channels
    axes = channels.value_axes(common)
    narrow = dtype if dtypes.is_narrow(dtype) and not after.present else None
    form = Form(Operand(axes), factors, dtypes.working(dtype), narrow_dtype=narrow)
    result = fused.gather(form, dtype, settings.options)
    for how, grid, points in lookups:
        result = dataclasses.replace(how, channels=channels).cut(result, how.shape_of(grid), points)
    return dtypes.restore(after.of(Operand(axes, result)), dtype)


def _check(
    inputs: Sequence[Array], count: int, hows: Sequence[Interpolator], sum_channels: bool
) -> None:
    if not 1 <= len(inputs) <= MAX_FACTORS:
        raise ValueError(f"map_product takes 1 to {MAX_FACTORS} inputs, not {len(inputs)}")
    if count != len(inputs):
        raise ValueError(f"there are {len(inputs)} inputs but {count} sets of coordinates")
    for input in inputs:
        if not jnp.issubdtype(input.dtype, jnp.floating):
            raise TypeError(
                f"map_product takes real floating-point inputs, not {input.dtype}: "
                "cast them, or multiply the results of map_coordinates"
            )
    channels = hows[0].channels
    if sum_channels and not channels.present:
        raise ValueError("sum_channels needs a channel_axis, 0 or -1")
    if len({channels.pick(x.shape) for x in inputs}) > 1:
        raise ValueError(
            "all inputs must have the same number of channels, but have shapes "
            f"{[x.shape for x in inputs]} with channel_axis={channels.position}"
        )
