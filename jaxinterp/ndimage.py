"""SciPy's interpolating functions, with the arguments, defaults and mode names of `scipy.ndimage`.

They work under `jit` and `vmap`, and are differentiable to any order in the input, an array `cval`
and the coordinates, matrix, offset, shift or angle. Other arguments are static. These are shared:

  output: the result's dtype, or None for the input's. It cannot be an array. Integers round half
    away from zero and saturate, and a complex input makes it complex.
  order: 0 for the nearest node, 1 for linear, and 2 to 5 for B-splines.
  mode: what lies beyond the edge, by SciPy's name: `constant`, `grid-constant`, `nearest`, `wrap`,
    `grid-wrap`, `mirror`, `reflect` or `grid-mirror`. `constant` and `wrap` are not JAX's.
  cval: the value outside in the two constant modes.
  prefilter: from order 2, False takes the input as the coefficients that `spline_filter` gives.

An argument that does not fit raises `ValueError`, an unknown order `NotImplementedError`, and an
array as `output` or a traced static argument `TypeError`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jaxinterp._api import scipy_maps, scipy_warps
from jaxinterp._api.arguments import check_flag, check_shape, describe
from jaxinterp._api.coordinates import Coordinates
from jaxinterp._api.restack import restacked
from jaxinterp._api.scipy_filter import filtered
from jaxinterp._api.scipy_lookup import (
    Lookup,
    ScipyMode,
    parse_input,
    parse_output,
    parse_scipy_settings,
)

__all__ = [
    "affine_transform",
    "map_coordinates",
    "rotate",
    "shift",
    "spline_filter",
    "spline_filter1d",
    "zoom",
]

Numbers = ArrayLike | Sequence[Any]

_at = jax.jit(Lookup.at)


def map_coordinates(
    input: ArrayLike,
    coordinates: Coordinates,
    output: DTypeLike | None = None,
    order: int = 3,
    mode: ScipyMode = "constant",
    cval: ArrayLike = 0.0,
    prefilter: bool = True,
) -> Array:
    """Samples an array at real coordinates, as `scipy.ndimage.map_coordinates` does.

    Args:
      input: the array, of any rank: bool, integer, floating-point or complex.
      coordinates: indices into the input, one array for each axis: stacked along axis 0, or in a
        list or tuple. They broadcast together. An `Affine` may stand for them.
      output, order, mode, cval, prefilter: see `help(jaxinterp.ndimage)`.

    Returns:
      An array with the shape of the points.

    Example:
      >>> import jax.numpy as jnp
      >>> from jaxinterp import ndimage
      >>> ndimage.map_coordinates(jnp.array([10, 20, 40]), [[-0.25, 1.5]], order=1).tolist()
      [0, 30]
    """
    return _at(Lookup.parse(input, output, order, mode, cval, prefilter), restacked(coordinates))


def affine_transform(
    input: ArrayLike,
    matrix: Numbers,
    offset: Numbers = 0.0,
    output_shape: Sequence[int] | None = None,
    output: DTypeLike | None = None,
    order: int = 3,
    mode: ScipyMode = "constant",
    cval: ArrayLike = 0.0,
    prefilter: bool = True,
) -> Array:
    """Samples at `matrix @ index + offset`, as `scipy.ndimage.affine_transform` does.

    Args:
      input: the array, of any rank: bool, integer, floating-point or complex.
      matrix: the map from the result's indices to the input's: `[ndim, len(output_shape)]`, or
        `[ndim]` for a diagonal. `[ndim, ndim + 1]` ends with a column that replaces `offset`. So
        does `[ndim + 1, ndim + 1]`, whose last row must be `0, ..., 0, 1`. If that row is wrong
        and traced, every point is NaN.
      offset: one number, or one for each axis of the input.
      output_shape: the result's shape. None takes the input's.
      output, order, mode, cval, prefilter: see `help(jaxinterp.ndimage)`.

    Returns:
      An array of shape `output_shape`.

    Example:
      >>> import jax.numpy as jnp
      >>> from jaxinterp import ndimage
      >>> image = jnp.array([[1.0, 2], [3, 4]])
      >>> ndimage.affine_transform(image, [[0, 0.5], [1, 0]], 0, (2, 3), order=1).tolist()
      [[1.0, 2.0, 3.0], [2.0, 3.0, 4.0]]
    """
    lookup = Lookup.parse(input, output, order, mode, cval, prefilter)
    sizes = lookup.input.shape
    shape = sizes if output_shape is None else check_shape(output_shape, "output_shape")
    if not shape:
        raise ValueError("output_shape must have at least one axis")
    matrix, offset = scipy_maps.affine_map(matrix, offset, len(sizes), len(shape))
    return scipy_warps.warp(lookup, range(len(sizes)), matrix, offset, shape)


def shift(
    input: ArrayLike,
    shift: Numbers,
    output: DTypeLike | None = None,
    order: int = 3,
    mode: ScipyMode = "constant",
    cval: ArrayLike = 0.0,
    prefilter: bool = True,
) -> Array:
    """Moves an array's contents towards higher indices, as `scipy.ndimage.shift` does.

    Args:
      input: the array, of any rank: bool, integer, floating-point or complex.
      shift: how many nodes to move by: one number, or one for each axis.
      output, order, mode, cval, prefilter: see `help(jaxinterp.ndimage)`.

    Returns:
      An array of the input's shape.

    Example:
      >>> import jax.numpy as jnp
      >>> from jaxinterp import ndimage
      >>> ndimage.shift(jnp.array([10.0, 20, 40]), 0.5, order=1).tolist()
      [0.0, 15.0, 30.0]
    """
    lookup = Lookup.parse(input, output, order, mode, cval, prefilter)
    shape = lookup.input.shape
    offset = -scipy_maps.per_axis(shift, len(shape), "shift")
    return scipy_warps.warp(lookup, range(len(shape)), np.ones(len(shape)), offset, shape)


def zoom(
    input: ArrayLike,
    zoom: Numbers,
    output: DTypeLike | None = None,
    order: int = 3,
    mode: ScipyMode = "constant",
    cval: ArrayLike = 0.0,
    prefilter: bool = True,
    *,
    grid_mode: bool = False,
) -> Array:
    """Resizes an array, as `scipy.ndimage.zoom` does. It does not smooth before it shrinks.

    Args:
      input: the array, of any rank: bool, integer, floating-point or complex.
      zoom: one factor, or one for each axis. It is static, as it sets the result's shape.
      output, order, mode, cval, prefilter: see `help(jaxinterp.ndimage)`.
      grid_mode: whether the outer edges of the end pixels line up, and not their centres. The end
        samples of an enlargement then lie outside, which `constant` cuts and `wrap` wraps.

    Returns:
      An array whose sizes are the input's times `zoom`, rounded.

    Example:
      >>> import jax.numpy as jnp
      >>> from jaxinterp import ndimage
      >>> ndimage.zoom(jnp.array([10.0, 20, 40]), 5 / 3, order=1).tolist()
      [10.0, 15.0, 20.0, 30.0, 40.0]
    """
    lookup = Lookup.parse(input, output, order, mode, cval, prefilter)
    shape = scipy_maps.zoomed_shape(lookup.input.shape, zoom)
    return scipy_warps.resize(lookup, shape, check_flag(grid_mode, "grid_mode"))


def rotate(
    input: ArrayLike,
    angle: ArrayLike,
    axes: Sequence[int] = (1, 0),
    reshape: bool = True,
    output: DTypeLike | None = None,
    order: int = 3,
    mode: ScipyMode = "constant",
    cval: ArrayLike = 0.0,
    prefilter: bool = True,
) -> Array:
    """Turns each plane of an array about its centre, as `scipy.ndimage.rotate` does.

    Args:
      input: the array, of two or more axes: bool, integer, floating-point or complex.
      angle: in degrees, anticlockwise as an image is shown. It can be traced, to map over it or
        differentiate in it, only with `reshape=False`.
      axes: the plane's two axes, in either order.
      reshape: whether the plane grows to hold all of the input.
      output, order, mode, cval, prefilter: see `help(jaxinterp.ndimage)`.

    Returns:
      An array of the input's shape, but for the plane's sizes if `reshape` is true.

    Example:
      >>> import jax.numpy as jnp
      >>> from jaxinterp import ndimage
      >>> ndimage.rotate(jnp.array([[1, 2, 3], [4, 5, 6]]), 90).tolist()
      [[3, 6], [2, 5], [1, 4]]
    """
    lookup = Lookup.parse(input, output, order, mode, cval, prefilter)
    plane = scipy_maps.rotation_plane(axes, lookup.input.ndim)
    sizes = tuple(lookup.input.shape[axis] for axis in plane)
    matrix, offset, shape = scipy_maps.rotation_map(angle, sizes, check_flag(reshape, "reshape"))
    return scipy_warps.warp(lookup, plane, matrix, offset, shape)


def spline_filter(
    input: ArrayLike,
    order: int = 3,
    output: DTypeLike | None = np.float64,
    mode: ScipyMode = "mirror",
) -> Array:
    """An array's B-spline coefficients, as `scipy.ndimage.spline_filter` gives them.

    Args:
      input: the array, of any rank: bool, integer, floating-point or complex.
      order: 2 to 5.
      output: the result's dtype, or None for the input's. Without `jax_enable_x64`, float64 stands
        for float32.
      mode: the mode in which the coefficients will be sampled.

    Returns:
      An array of the input's shape, to be sampled with `prefilter=False`.

    Example:
      >>> import jax.numpy as jnp
      >>> from jaxinterp import ndimage
      >>> ndimage.spline_filter(jnp.array([0, 6, 0])).round().tolist()
      [-6.0, 12.0, -6.0]
    """
    input, settings = parse_input(input), parse_scipy_settings(order, mode, True)
    if settings.order < 2:
        raise NotImplementedError(f"spline_filter takes orders 2 to 5: order {order} needs none")
    return filtered(input, tuple(range(input.ndim)), settings, parse_output(output, input))


def spline_filter1d(
    input: ArrayLike,
    order: int = 3,
    axis: int = -1,
    output: DTypeLike | None = np.float64,
    mode: ScipyMode = "mirror",
) -> Array:
    """B-spline coefficients along one axis, as `scipy.ndimage.spline_filter1d` gives them.

    Args:
      input: the array, of any rank: bool, integer, floating-point or complex.
      order: 0 to 5. Orders 0 and 1 only convert the input.
      axis: the axis to filter along.
      output, mode: as in `spline_filter`.

    Returns:
      An array of the input's shape.

    Example:
      >>> import jax.numpy as jnp
      >>> from jaxinterp import ndimage
      >>> ndimage.spline_filter1d(jnp.array([[0, 6, 0], [1, 1, 1]])).round().tolist()
      [[-6.0, 12.0, -6.0], [1.0, 1.0, 1.0]]
    """
    input, settings = parse_input(input), parse_scipy_settings(order, mode, True)
    if not isinstance(axis, int | np.integer) or not -input.ndim <= axis < input.ndim:
        raise ValueError(
            f"axis must be a Python integer that fits a {input.ndim}-D input, not {describe(axis)}"
        )
    return filtered(input, (int(axis) % input.ndim,), settings, parse_output(output, input))
