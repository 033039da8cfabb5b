"""`RegularGridInterpolator`, the drop-in for JAX's."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Sequence
from typing import Any, Literal, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxinterp._api.arguments import broadcast_shapes, check_choice, check_flag, parse_options
from jaxinterp._api.axes import point_axes
from jaxinterp._api.coordinates import Points
from jaxinterp._api.uneven_axes import find_cell
from jaxinterp._core import dtypes
from jaxinterp._core.form import Form
from jaxinterp._core.labels import Operand, core, label_broadcast
from jaxinterp._core.options import BackendName, Options
from jaxinterp._core.stencil import Extent
from jaxinterp._core.weights import bspline
from jaxinterp._primitives.lookup import evaluate
from jaxinterp._sharding import placement

Method = Literal["linear", "nearest"]


@jax.tree_util.register_pytree_node_class
class RegularGridInterpolator:
    """A table on uneven axes, as `jax.scipy.interpolate.RegularGridInterpolator` is.

    It is a pytree, and is differentiable to any order in its values, its axes, its `fill_value` and
    the positions. On a node the slope is that of the cell below, as in JAX. The attributes `grid`,
    `values`, `method`, `bounds_error` and `fill_value` hold the arguments.

    Args:
      points: the positions of the nodes, as a 1-D array for each axis. Each must increase or
        decrease strictly, which is checked unless it is traced.
      values: the table. Its first axes go with `points`, and any others end the result's shape.
        Integers become floats.
      method: `linear`, or `nearest`, whose ties go to the lower position.
      bounds_error: must be False, since a compiled program cannot raise.
      fill_value: the result outside the axes. None extrapolates.

    Raises:
      ValueError: an axis is not monotonic, `points`, `values` and `fill_value` do not fit together,
        or `method` is unknown.
      TypeError: an axis is complex or boolean.
      NotImplementedError: `bounds_error` is true.

    Example:
      >>> import jax, jax.numpy as jnp
      >>> from jaxinterp import RegularGridInterpolator
      >>> pressure, latitude = jnp.array([1000.0, 800, 400]), jnp.array([0.0, 60])
      >>> temperature = jnp.array([[300.0, 276], [288, 268], [256, 240]])
      >>> table = RegularGridInterpolator((pressure, latitude), temperature)
      >>> table(jnp.array([[900.0, 30], [500, 0], [100, 0]])).tolist()
      [283.0, 264.0, nan]
      >>> print(f"{jax.grad(lambda p: table((p, 0.0)))(500.0):.3f}")
      0.080
    """

    def __init__(
        self,
        points: Sequence[ArrayLike],
        values: ArrayLike,
        method: Method = "linear",
        bounds_error: bool = False,
        fill_value: ArrayLike | None = np.nan,
    ) -> None:
        self.method = check_choice(method, get_args(Method), "method")
        self.bounds_error = check_flag(bounds_error, "bounds_error")
        if self.bounds_error:
            raise NotImplementedError(
                "bounds_error must be False, since a compiled program cannot raise: look for "
                "fill_value in the result instead"
            )
        self.grid = tuple(_parse_axis(axis, f"points[{i}]") for i, axis in enumerate(points))
        self.values = _inexact(jnp.asarray(values))
        self.fill_value = None if fill_value is None else jnp.asarray(fill_value)
        _check_table(self.grid, self.values, self.fill_value)

    def __call__(
        self,
        xi: ArrayLike | tuple[ArrayLike, ...],
        method: Method | None = None,
        *,
        backend: BackendName | None = None,
        deterministic: bool = True,
    ) -> Array:
        """Samples the table.

        Args:
          xi: positions: an array `[..., ndim]`, or a tuple with an array for each axis, which
            broadcast together. A 1-D array is read as `[-1, ndim]`. A NaN position gives NaN.
          method: `linear` or `nearest`. None takes the table's own.
          backend: `native`, `triton` or `reference`. None takes `JAXINTERP_BACKEND`, or else the
            fastest that can serve the call.
          deterministic: False lets a GPU sum the values' gradient with atomics.

        Returns:
          An array with the shape of the points, and then the trailing axes of `values`.

        Raises:
          ValueError: `xi` does not fit the table, or `method` or `backend` is unknown.
          TypeError: the positions are complex or boolean.
          NotImplementedError, RuntimeError: the named backend does not serve the call, or cannot
            run here.
        """
        chosen = check_choice(self.method if method is None else method, get_args(Method), "method")
        if isinstance(xi, tuple) and len(xi) == 1:
            (xi,) = xi
        xi = tuple(map(jnp.asarray, xi)) if isinstance(xi, tuple) else jnp.asarray(xi)
        options = parse_options(backend, deterministic)
        return _interpolate(tuple(self.grid), self.values, self.fill_value, xi, chosen, options)

    def __repr__(self) -> str:
        shape, method = getattr(self.values, "shape", None), self.method
        return f"jaxinterp.RegularGridInterpolator(ndim={len(self.grid)}, {shape=}, {method=})"

    def tree_flatten(self) -> tuple[Any, Any]:
        return (self.grid, self.values, self.fill_value), (self.method, self.bounds_error)

    @classmethod
    def tree_unflatten(cls, static: Any, leaves: Any) -> RegularGridInterpolator:
        table = object.__new__(cls)
        table.grid, table.values, table.fill_value = leaves
        table.method, table.bounds_error = static
        return table


def _parse_axis(given: Any, name: str) -> Array:
    axis = jnp.asarray(given)
    _check_real(axis, name)
    if axis.ndim != 1 or not axis.size:
        raise ValueError(f"{name} must be 1-D and not empty, but has shape {axis.shape}")
    if not any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(given)):
        rounded = np.asarray(given).astype(axis.dtype)
        if not _is_monotonic(rounded):
            lost = f" once rounded to {axis.dtype}: subtract an offset, or set jax_enable_x64"
            cause = lost if _is_monotonic(np.asarray(given)) else ""
            raise ValueError(f"{name} must increase or decrease strictly, but does not{cause}")
    return axis


def _is_monotonic(axis: np.ndarray) -> bool:
    return bool((axis[:-1] < axis[1:]).all() or (axis[:-1] > axis[1:]).all())


def _check_real(x: Array, name: str) -> None:
    if not (jnp.issubdtype(x.dtype, jnp.floating) or jnp.issubdtype(x.dtype, jnp.integer)):
        raise TypeError(f"{name} must be floating-point or integer, not {x.dtype}")


def _inexact(x: Array) -> Array:
    return x.astype(dtypes.working(x.dtype)) if dtypes.is_exact(x.dtype) else x


def _check_table(grid: Sequence[Array], values: Array, fill_value: Array | None) -> None:
    if not grid or [axis.shape for axis in grid] != [(n,) for n in values.shape[: len(grid)]]:
        raise ValueError(
            f"points must hold a 1-D array for each of the first axes of values, of shape "
            f"{values.shape}, but holds the shapes {[axis.shape for axis in grid]}"
        )
    if jnp.iscomplexobj(fill_value) and not jnp.iscomplexobj(values):
        raise ValueError(f"fill_value is complex, but values are {values.dtype}")


def _components(xi: Array | tuple[Array, ...], rank: int) -> list[Array]:
    """The positions along each axis."""
    if isinstance(xi, tuple):
        if len(xi) != rank:
            raise ValueError(f"the table has {rank} axes, but xi is a tuple of {len(xi)} arrays")
        components = list(xi)
    else:
        if xi.ndim < 2 and xi.size % rank == 0:
            xi = xi.reshape(xi.size // rank, rank) if xi.ndim else xi[None]
        if xi.shape[-1:] != (rank,):
            cure = " If it is stacked first, pass tuple(xi)." if xi.shape[:1] == (rank,) else ""
            raise ValueError(f"xi must be [..., {rank}] for this table, not {xi.shape}.{cure}")
        xi = placement.whole_along(xi, xi.ndim - 1)
        components = list(jnp.unstack(xi, axis=-1))
    for x in components:
        _check_real(x, "xi")
    return components


@functools.partial(jax.jit, static_argnums=(4, 5))
def _interpolate(
    grid: tuple[Array, ...],
    values: Array,
    fill_value: Array | None,
    xi: Array | tuple[Array, ...],
    method: str,
    options: Options,
) -> Array:
    # The attributes may have been replaced since the table was built.
    values = _inexact(values)
    _check_table(grid, values, fill_value)
    components = _components(xi, len(grid))
    shape = broadcast_shapes((x.shape for x in components), "the arrays in xi")
    cells = [
        find_cell(placement.whole_along(axis, 0), x, extrapolates=fill_value is None)
        for axis, x in zip(grid, components, strict=True)
    ]

    def on_any_axis(flags: list[Array]) -> Array:
        flag = functools.reduce(operator.or_, (jnp.broadcast_to(x, shape) for x in flags))
        return lax.expand_dims(flag, range(len(shape), len(shape) + values.ndim - len(grid)))

    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        if method == "nearest":
            result = _lookup(values, [x.nearest for x in cells], [], shape, values.dtype, options)
            result = jnp.where(on_any_axis([jnp.isnan(x.fraction) for x in cells]), np.nan, result)
        else:
            # As in JAX, the positions' dtype takes part, and a tuple counts as the widest float.
            given = float if isinstance(xi, tuple) else xi.dtype
            positions = np.dtype(jnp.result_type(jax.dtypes.canonicalize_dtype(given), *grid))
            positions = dtypes.working(positions) if dtypes.is_exact(positions) else positions
            dtype = np.dtype(jnp.result_type(values, positions))
            fractions, nodes = [x.fraction for x in cells], [x.node for x in cells]
            result = _lookup(values, fractions, nodes, shape, dtype, options)
        if fill_value is None:
            return result
        return jnp.where(on_any_axis([x.outside for x in cells]), fill_value, result)


def _lookup(
    values: Array,
    coordinates: list[Array],
    nodes: list[Array],
    shape: tuple[int, ...],
    dtype: np.dtype,
    options: Options,
) -> Array:
    """Linear between `nodes` and the next ones, or else a copy of the nodes at `coordinates`."""
    rank, points = len(coordinates), point_axes(shape)
    first = max(points, default=0) + 1
    channels = range(first, first + values.ndim - rank)
    grid = Operand(
        (*map(core, range(rank)), *channels), values.astype(dtype) if dtype.kind == "c" else values
    )
    extents = tuple(Extent(n, "extrapolate" if nodes else "nearest") for n in values.shape[:rank])
    factor = Points(tuple(coordinates)).factor(grid, bspline(1 if nodes else 0), extents, shape)
    factor = dataclasses.replace(
        factor, nodes=tuple(label_broadcast(x, points, shape) for x in nodes)
    )
    form = Form(Operand((*points, *channels)), (factor,), dtypes.working(dtype))
    return dtypes.restore(evaluate(form, options), dtype)
