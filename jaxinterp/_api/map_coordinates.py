"""`map_coordinates`, the drop-in for JAX's."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxinterp._api.arguments import Settings, parse_settings
from jaxinterp._api.coordinates import Coordinates
from jaxinterp._api.interpolator import Interpolator
from jaxinterp._api.modes import ModeNames
from jaxinterp._api.restack import restacked
from jaxinterp._api.sampling import NUMBERS, coefficients, parse_cval, sample
from jaxinterp._core.options import BackendName


def map_coordinates(
    input: ArrayLike,
    coordinates: Coordinates,
    order: int,
    mode: ModeNames = "constant",
    cval: ArrayLike = 0.0,
    *,
    channel_axis: int | None = None,
    prefilter: bool = True,
    backend: BackendName | None = None,
    deterministic: bool = True,
) -> Array:
    """Samples a grid at real coordinates, as `jax.scipy.ndimage.map_coordinates` does.

    It is differentiable, to any order, in `input`, `coordinates` and an array `cval`. The other
    arguments are static.

    Args:
      input: the grid, of any rank: bool, integer, floating-point or complex.
      coordinates: indices into the grid, one array for each interpolated axis: stacked along
        axis 0, or in a list or tuple. They broadcast together, and may mix integers and floats.
      order: 0 for the nearest node, 1 for linear, and 2 to 5 for SciPy's B-splines.
      mode: what lies beyond the edge, as one name or one for each interpolated axis. `constant`,
        `nearest`, `wrap`, `mirror` and `reflect` have JAX's meanings. `grid-constant`,
        `grid-wrap` and `grid-mirror` are SciPy's names for three of those. `scipy-constant` and
        `scipy-wrap` are SciPy's own `constant` and `wrap`. `extrapolate` continues the end cells
        in a straight line, and takes orders 0 and 1.
      cval: the value outside in the constant modes: a scalar, or one for each channel. A Python
        number is static, so each new one compiles anew.
      channel_axis: the first or the last axis of `input`, if that axis is not to be interpolated.
        It keeps its end of the result.
      prefilter: from order 2, False takes `input` as spline coefficients, which smooths it.
      backend: `native`, `triton` or `reference`. None takes `JAXINTERP_BACKEND`, or else the
        fastest that can serve the call.
      deterministic: False lets a GPU sum the grid gradient with atomics.

    Returns:
      An array with the shape of the points, plus any channel axis, in the input's dtype.

    Raises:
      ValueError: the coordinates, `cval`, `channel_axis` or the number of modes do not fit the
        input, or `backend` is unknown.
      TypeError: the coordinates are complex or boolean, or a static argument is traced.
      NotImplementedError: `order` or `mode` is unknown, or the named backend does not serve the
        call.
      RuntimeError: the named backend cannot run here.

    Example:
      >>> import jax, jax.numpy as jnp
      >>> from jaxinterp import map_coordinates
      >>> image = jnp.arange(12.0).reshape(3, 4)
      >>> y, x = jnp.array([0.5, 1.5]), jnp.array([1.5, 2.5])
      >>> map_coordinates(image, [y, x], 1).tolist()
      [3.5, 8.5]
      >>> jax.grad(lambda point: map_coordinates(image, point, 1))(jnp.array([0.5, 1.5])).tolist()
      [4.0, 1.0]

      An RGB environment map clamps in latitude and wraps in longitude:

      >>> sky = jnp.ones((16, 32, 3))
      >>> map_coordinates(sky, [y, x], 3, ("nearest", "wrap"), channel_axis=-1).shape
      (2, 3)
    """
    settings = parse_settings(order, mode, channel_axis, prefilter, backend, deterministic)
    traced_cval, static_cval = (None, cval) if isinstance(cval, NUMBERS) else (cval, None)
    return _map_coordinates(input, restacked(coordinates), traced_cval, static_cval, settings)


@functools.partial(jax.jit, static_argnums=(3, 4))
def _map_coordinates(
    input: Any, coordinates: Any, traced_cval: Any, static_cval: Any, settings: Settings
) -> Array:
    input = jnp.asarray(input)
    how = Interpolator.for_input(settings, input)
    cval = parse_cval(static_cval if traced_cval is None else traced_cval, input, how)
    grid = coefficients(input, cval, how, settings.options)
    return sample(grid, cval, how.points(coordinates, grid), how, input.dtype, settings.options)
