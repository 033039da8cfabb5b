"""`map_coordinates`, the drop-in for JAX's."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxinterp._api import arguments
from jaxinterp._api.coordinates import Coordinates, Points, is_traced
from jaxinterp._api.interpolator import Interpolation
from jaxinterp._api.modes import ModeNames, hashable_modes
from jaxinterp._api.sampling import coefficients, parse_cval, sample, split_cval
from jaxinterp._core.options import Options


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
        *split_cval(cval),
        arguments.check_order(order),
        hashable_modes(mode),
        channel_axis,
        prefilter,
        is_traced(coordinates),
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
    cval = parse_cval(static_cval if dynamic_cval is None else dynamic_cval, input, how)
    points = Points.parse(coordinates, len(how.modes), traced)
    grid = coefficients(input, cval, how, options)
    return sample(grid, cval, points, how, input.dtype, options)
