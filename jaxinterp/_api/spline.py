"""`Spline`, which is `map_coordinates` in two steps."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxinterp._api.arguments import Axis, Settings, check_axes, parse_options, parse_settings
from jaxinterp._api.axes import ChannelAxis
from jaxinterp._api.coordinates import Coordinates
from jaxinterp._api.interpolator import Interpolator
from jaxinterp._api.modes import ModeNames
from jaxinterp._api.restack import restacked
from jaxinterp._api.sampling import coefficients, parse_cval, sample
from jaxinterp._api.sums import Sum
from jaxinterp._core.options import BackendName, Options
from jaxinterp._sharding import placement


@jax.tree_util.register_pytree_node_class
class Spline:
    """A grid that is filtered once and sampled often.

    From order 2, `map_coordinates` filters the whole grid on each call. A `Spline` filters it when
    built, and then gives the same results. It is a pytree, so it passes through `jit`, `vmap`,
    `scan` and `grad`, and it can be pickled.

    Args:
      input: the grid, of any rank: bool, integer, floating-point or complex.
      order: 0 for the nearest node, 1 for linear, and 2 to 5 for SciPy's B-splines.
      mode: what lies beyond the edge, as one name or one for each interpolated axis: `constant`,
        `nearest`, `wrap`, `mirror`, `reflect`, or any other that `map_coordinates` takes.
      cval: the value outside in the constant modes: a scalar, or one for each channel.
      channel_axis: the first or the last axis of `input`, if that axis is not to be interpolated.

    Raises:
      ValueError: `cval`, `channel_axis` or the number of modes does not fit the input.
      TypeError: `order` or `channel_axis` is traced.
      NotImplementedError: `order` or `mode` is unknown.

    Example:
      >>> import jax, jax.numpy as jnp
      >>> from jaxinterp import Spline
      >>> spline = Spline(jnp.array([10.0, 20, 40, 80]), 3, "mirror")
      >>> spline
      jaxinterp.Spline(shape=(4,), order=3, mode='mirror', channel_axis=None, dtype=float32)
      >>> spline.coefficients.round().tolist()
      [4.0, 22.0, 28.0, 106.0]
      >>> print(f"{jax.jit(lambda spline, x: spline([x]))(spline, 0.5):.3f}")
      13.500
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
        settings = parse_settings(order, mode, channel_axis, True, None, True)
        how = Interpolator.for_input(settings, input)
        self._cval = parse_cval(cval, input, how)
        self._grid = coefficients(input, self._cval, how, settings.options)
        # These are plain values, so that a pickle or a printed pytree names no private class.
        modes = tuple(mode.name for mode in how.modes)
        self._static = settings.order, modes, how.channels.position, input.dtype

    def __call__(
        self,
        coordinates: Coordinates,
        *,
        weights: ArrayLike | None = None,
        sum_axes: Axis = (),
        backend: BackendName | None = None,
        deterministic: bool = True,
    ) -> Array:
        """Samples the grid at real coordinates.

        Args:
          coordinates: indices into the grid, one array for each interpolated axis: stacked along
            axis 0, or in a list or tuple. They broadcast together. Or an `Affine`.
          weights: a real factor for each point's value. They broadcast against the points.
          sum_axes: axes of the points to sum over, after `weights`. The channel axis does not
            count.
          backend: `native`, `triton` or `reference`. None takes `JAXINTERP_BACKEND`, or else the
            fastest that can serve the call.
          deterministic: False lets a GPU sum the grid gradient with atomics.

        Returns:
          An array with the shape of the points, plus any channel axis, in the input's dtype.
          `weights` and `sum_axes` change both as they do in `map_coordinates`.

        Raises:
          ValueError: the coordinates do not fit the grid, `weights` or `sum_axes` do not fit the
            points, or `backend` is unknown.
          TypeError: the coordinates are complex or boolean, or the weights are complex.
          NotImplementedError, RuntimeError: the named backend does not serve the call, or cannot
            run here.
        """
        sum_axes, options = check_axes(sum_axes, "sum_axes"), parse_options(backend, deterministic)
        return _spline(self, restacked(coordinates), weights, sum_axes, options)

    @property
    def coefficients(self) -> Array:
        """The B-spline's coefficient at each node of the input. Up to order 1, the input itself.

        From order 2 the `constant` and `nearest` modes have more beyond the edges, which this
        leaves out.
        """
        how, grid = self._interpolator(), self._grid
        mapped = grid.ndim - len(how.modes) - how.channels.present  # leading axes, from vmap
        for axis, pad in enumerate(how.padding, mapped + (how.channels.position == 0)):
            if pad:
                grid = lax.slice_in_dim(placement.whole_along(grid, axis), pad, -pad, axis=axis)
        return grid

    def _interpolator(self) -> Interpolator:
        order, modes, channel_axis, _ = self.tree_flatten()[1]
        settings = parse_settings(order, modes, channel_axis, True, None, True)
        return Interpolator.of(settings, len(modes), ChannelAxis(channel_axis))

    def __repr__(self) -> str:
        order, modes, channel_axis, dtype = self._static
        mode = modes[0] if len(set(modes)) == 1 else modes
        # A transformation may have put anything in the grid's place.
        is_grid = isinstance(self._grid, Array) and self._grid.ndim >= len(modes) + (
            channel_axis is not None
        )
        shape = jax.eval_shape(lambda: self.coefficients).shape if is_grid else None
        return f"jaxinterp.Spline({shape=}, {order=}, {mode=}, {channel_axis=}, dtype={dtype})"

    def tree_flatten(self) -> tuple[Any, Any]:
        return (self._grid, self._cval), self._static

    @classmethod
    def tree_unflatten(cls, static: Any, leaves: Any) -> Spline:
        spline = object.__new__(cls)
        (spline._grid, spline._cval), spline._static = leaves, static
        return spline


@functools.partial(jax.jit, static_argnums=(3, 4))
def _spline(
    spline: Spline, coordinates: Any, weights: Any, sum_axes: tuple[int, ...], options: Options
) -> Array:
    (grid, cval), (order, modes, channel_axis, dtype) = spline.tree_flatten()
    how = Interpolator.for_input(Settings(order, modes, channel_axis, True, options), grid)
    points = how.points(coordinates, grid, "the Spline's input")
    return sample(
        grid, cval, points, how, dtype, options, Sum.parse(points.shape, weights, sum_axes)
    )
