"""`map_coordinates`, the drop-in for JAX's."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxinterp._api.arguments import Axis, Settings, check_axes, parse_settings
from jaxinterp._api.coordinates import Coordinates
from jaxinterp._api.interpolator import Interpolator
from jaxinterp._api.modes import ModeNames
from jaxinterp._api.restack import restacked
from jaxinterp._api.sampling import NUMBERS, coefficients, parse_cval, sample
from jaxinterp._api.sums import Sum
from jaxinterp._core.options import BackendName


def map_coordinates(
    input: ArrayLike,
    coordinates: Coordinates,
    order: int,
    mode: ModeNames = "constant",
    cval: ArrayLike = 0.0,
    *,
    channel_axis: int | None = None,
    weights: ArrayLike | None = None,
    sum_axes: Axis = (),
    prefilter: bool = True,
    backend: BackendName | None = None,
    deterministic: bool = True,
) -> Array:
    """Samples a grid at real coordinates, as `jax.scipy.ndimage.map_coordinates` does.

    It is differentiable, to any order, in `input`, `coordinates`, `weights` and an array `cval`.
    The other arguments are static.

    Args:
      input: the grid, of any rank: bool, integer, floating-point or complex.
      coordinates: indices into the grid, one array for each interpolated axis: stacked along
        axis 0, or in a list or tuple. They broadcast together, and may mix integers and floats.
        An `Affine` describes them by a matrix.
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
      weights: a real factor for each point's value. They broadcast against the points.
      sum_axes: axes of the points to sum over, after `weights`. The channel axis does not count.
      prefilter: from order 2, False takes `input` as spline coefficients, which smooths it.
      backend: `native`, `triton` or `reference`. None takes `JAXINTERP_BACKEND`, or else the
        fastest that can serve the call.
      deterministic: False lets a GPU sum the grid gradient with atomics.

    Returns:
      An array with the shape of the points, plus any channel axis, in the input's dtype. With
      `weights` or `sum_axes` it is `(weights * values).sum(sum_axes)`, in their promoted dtype. The
      values are then neither stored nor rounded, and integer data gives floating-point sums.

    Raises:
      ValueError: the coordinates, `cval`, `channel_axis` or the number of modes do not fit the
        input, `weights` or `sum_axes` do not fit the points, or `backend` is unknown.
      TypeError: the coordinates are complex or boolean, the weights are complex, or a static
        argument is traced.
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

      A weighted sum of the two samples:

      >>> map_coordinates(image, [y, x], 1, weights=jnp.array([2, 1]), sum_axes=0).tolist()
      15.5
    """
    settings = parse_settings(order, mode, channel_axis, prefilter, backend, deterministic)
    traced_cval, static_cval = (None, cval) if isinstance(cval, NUMBERS) else (cval, None)
    coordinates, sum_axes = restacked(coordinates), check_axes(sum_axes, "sum_axes")
    return _map_coordinates(
        input, coordinates, weights, traced_cval, static_cval, sum_axes, settings
    )


@functools.partial(jax.jit, static_argnums=(4, 5, 6))
def _map_coordinates(
    input: Any,
    coordinates: Any,
    weights: Any,
    traced_cval: Any,
    static_cval: Any,
    sum_axes: tuple[int, ...],
    settings: Settings,
) -> Array:
    input = jnp.asarray(input)
    how = Interpolator.for_input(settings, input)
    cval = parse_cval(static_cval if traced_cval is None else traced_cval, input, how)
    grid = coefficients(input, cval, how, settings.options)
    points = how.points(coordinates, grid)
    total = Sum.parse(points.shape, weights, sum_axes)
    return sample(grid, cval, points, how, input.dtype, settings.options, total)
