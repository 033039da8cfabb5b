"""`map_product`, a product of lookups that stores none of them."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxinterp._api import arguments
from jaxinterp._api.axes import point_axes
from jaxinterp._api.coordinates import Coordinates, Points, is_traced
from jaxinterp._api.interpolator import Interpolation
from jaxinterp._api.modes import ModeNames, hashable_modes
from jaxinterp._api.sampling import coefficients
from jaxinterp._core import dtypes
from jaxinterp._core.form import Form
from jaxinterp._core.labels import Operand
from jaxinterp._core.options import Options
from jaxinterp._primitives.lookup import evaluate

MAX_FACTORS = 6


def map_product(
    inputs: Sequence[ArrayLike],
    coordinates: Sequence[Coordinates],
    order: int,
    mode: ModeNames = "constant",
    *,
    channel_axis: int | None = None,
    sum_channels: bool = False,
    prefilter: bool = True,
    backend: str | None = None,
    deterministic: bool = True,
) -> Array:
    """The product of `map_coordinates(inputs[i], coordinates[i], ...)`, in one fused pass.

    Neither the result nor a gradient stores anything per factor.

    Args:
      inputs: one to six real floating-point grids. With `channel_axis`, all have the same number
        of channels.
      coordinates: for each grid, its coordinates as in `map_coordinates`. All broadcast together.
      sum_channels: whether to sum the product over the channel axis.
      order, mode, channel_axis, prefilter, backend, deterministic: as in `map_coordinates`, with
        a `cval` of zero. A sequence of modes applies to the axes of every grid.

    Returns:
      An array with the coordinates' shape, plus the channel axis unless it is summed, in the
      inputs' promoted dtype.
    """
    coordinates = tuple(coordinates)
    return _map_product(
        tuple(inputs),
        coordinates,
        arguments.check_order(order),
        hashable_modes(mode),
        channel_axis,
        sum_channels,
        prefilter,
        tuple(map(is_traced, coordinates)),
        Options.parse(backend, deterministic),
    )


@functools.partial(jax.jit, static_argnums=range(2, 9))
def _map_product(
    inputs: Sequence[Any],
    coordinates: Sequence[Any],
    order: int,
    mode: ModeNames,
    channel_axis: int | None,
    sum_channels: bool,
    prefilter: bool,
    traced: tuple[bool, ...],
    options: Options,
) -> Array:
    grids = [jnp.asarray(grid) for grid in inputs]
    hows = [Interpolation.parse(x.ndim, order, mode, channel_axis, prefilter) for x in grids]
    _check(grids, len(coordinates), channel_axis, sum_channels)
    points = [
        Points.parse(own, len(how.modes), own_traced)
        for own, how, own_traced in zip(coordinates, hows, traced, strict=True)
    ]
    shape = arguments.broadcast_shapes((own.shape for own in points), "the factors' coordinates")

    factors, cuts = [], []
    for grid, how, own in zip(grids, hows, points, strict=True):
        if (cut := own.cut(how.modes, how.spatial_shape(grid))) is not None:
            cuts.append(jnp.broadcast_to(cut, shape))
        grid = coefficients(grid, None, how, options)
        factors.append(how.factor(grid, how.spatial_shape(grid), own, shape))

    with jax.numpy_dtype_promotion("standard"):
        dtype = np.dtype(jnp.result_type(*(grid.dtype for grid in grids)))
    axes = point_axes(shape) if sum_channels else hows[0].value_axes(shape)
    result = evaluate(Form(Operand(axes), tuple(factors), dtypes.working(dtype)), options)
    if cuts:
        cut = functools.reduce(operator.or_, cuts)
        result = jnp.where(cut if sum_channels else hows[0].along_points(cut), 0, result)
    return dtypes.restore(result, dtype)


def _check(grids: list[Array], count: int, channel_axis: int | None, sum_channels: bool) -> None:
    if not 1 <= len(grids) <= MAX_FACTORS:
        raise ValueError(f"map_product takes 1 to {MAX_FACTORS} inputs, not {len(grids)}")
    if count != len(grids):
        raise ValueError(f"there are {len(grids)} inputs but {count} sets of coordinates")
    for grid in grids:
        if not jnp.issubdtype(grid.dtype, jnp.floating):
            raise TypeError(
                f"map_product takes real floating-point inputs, not {grid.dtype}: "
                "cast them, or multiply the results of map_coordinates"
            )
    if channel_axis is None:
        if sum_channels:
            raise ValueError("sum_channels needs a channel_axis, 0 or -1")
    elif len(channels := {grid.shape[channel_axis] for grid in grids}) > 1:
        raise ValueError(f"all inputs must have the same number of channels, not {channels}")
