"""`Spline`, which is `map_coordinates` in two steps."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxinterp._api import arguments
from jaxinterp._api.coordinates import Coordinates, Points, is_traced
from jaxinterp._api.interpolator import Interpolation
from jaxinterp._api.modes import ModeNames
from jaxinterp._api.sampling import coefficients, parse_cval, sample
from jaxinterp._core.options import Options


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
        order = arguments.check_order(order)
        self._how = Interpolation.parse(input.ndim, order, mode, channel_axis, prefilter=True)
        self._dtype = input.dtype
        self._cval = parse_cval(cval, input, self._how)
        self._grid = coefficients(input, self._cval, self._how, Options.parse(None, True))

    def __call__(
        self, coordinates: Coordinates, *, backend: str | None = None, deterministic: bool = True
    ) -> Array:
        options = Options.parse(backend, deterministic)
        return self._call(coordinates, is_traced(coordinates), options)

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
