"""Calls of every public function, with a letter for each axis of each array."""

import dataclasses
import functools
import re
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from costs import cost
from jax.scipy import ndimage
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from support import assert_close, quick_jit

import jaxinterp
from jaxinterp._backends.native import library

# Outer and inner batch, channels, outer and inner points. No size turns up anywhere else, so it
# shows in a compiled program exactly when that axis is whole.
SIZES = {"a": 14, "b": 10, "c": 22, "m": 26, "n": 36} | {"y": 6, "x": 8, "1": 1, "2": 2, "3": 3}
GRID = (SIZES["y"], SIZES["x"])


@dataclasses.dataclass(frozen=True, eq=False)
class Case:
    """`axes` reads as an einsum. Without a `stock` equivalent, the oracle is float64."""

    axes: str
    function: Callable
    stock: Callable | None = None

    @property
    def inputs(self):
        return self.axes.split("->")[0].split(",")

    @property
    def result(self):
        return self.axes.split("->")[1]

    @functools.cached_property
    def arrays(self):
        """The inputs and a cotangent. Eighths keep every point's cell the same in any dtype."""
        rng = np.random.default_rng(0)

        def draw(axes):
            shape = [SIZES[axis] for axis in axes]
            if axes[-1:] in ("2", "3"):
                return (2 * rng.integers(-10, 10, shape) + 1) / 16
            if set(axes) & set("12"):
                return rng.integers(-12, 64, shape) / 8
            return rng.normal(size=shape)

        return [np.asarray(draw(axes), np.float32) for axes in [*self.inputs, self.result]]

    @functools.cached_property
    def expected(self):
        if self.stock:
            return jax.device_get(quick_jit(with_gradients(self.stock))(*self.arrays))
        with jax.enable_x64():
            function = with_gradients(functools.partial(self.function, backend="reference"))
            return jax.device_get(quick_jit(function)(*(x.astype(float) for x in self.arrays)))

    def check(self, actual):
        """Compares the result and the gradients. Random terms' errors grow as a square root."""
        assert_close(tuple(actual), self.expected, terms=32)


def with_gradients(function):
    def both(*arrays):
        result, pull_back = jax.vjp(function, *arrays[:-1])
        return result, *pull_back(arrays[-1])

    return both


def _stock(grid, points):
    return jax.vmap(lambda x: ndimage.map_coordinates(x, points, 1))(grid)


def _linear(grid, points, **options):
    return jaxinterp.map_coordinates(grid, points, 1, channel_axis=0, **options)


def _nested(function):
    """The grid is mapped twice, and the points along the inner axis alone."""
    return lambda grid, points, **options: jax.vmap(
        jax.vmap(functools.partial(function, **options), (0, 1)), (0, None)
    )(grid, points)


def _stock_splat(values, points):
    grid = jnp.zeros((len(values), *GRID))
    return jax.vjp(lambda x: _stock(x, points), grid)[1](values)[0]


def _warp(images, theta, **options):
    grid = jaxinterp.affine_grid(theta, (*images.shape[:2], 4, 4))
    return jaxinterp.grid_sample(images, grid, "bicubic", "border", **options).sum((2, 3))


CASES = {
    "linear": Case("cyx,2mn->cmn", _linear, _stock),
    "rows": Case(
        "yxc,1m,1n->mnc",
        lambda grid, y, x, **options: jaxinterp.map_coordinates(
            grid, [y.T, x], 1, "wrap", channel_axis=-1, **options
        ),
        lambda grid, y, x: jax.vmap(
            lambda plane: ndimage.map_coordinates(plane, [y.T, x], 1, "wrap"), -1, -1
        )(grid),
    ),
    "vmap": Case(
        "abyx,2bn->abn",
        _nested(functools.partial(jaxinterp.map_coordinates, order=1, cval=2.0)),
        _nested(functools.partial(ndimage.map_coordinates, order=1, cval=2.0)),
    ),
    "cubic": Case(
        "cyx,2n,c->cn",
        lambda grid, points, cval, **options: jaxinterp.map_coordinates(
            grid, points, 3, ("constant", "nearest"), cval, channel_axis=0, **options
        ),
    ),
    "Spline": Case(
        "xc,1n->nc",
        lambda grid, points, **options: jaxinterp.Spline(
            grid, 2, "scipy-constant", 1.5, channel_axis=-1
        )(points, **options),
    ),
    "splat": Case(
        "cmn,2mn->cyx",
        lambda values, points, **options: jaxinterp.splat(
            values, points, GRID, 1, channel_axis=0, **options
        ),
        _stock_splat,
    ),
    "cubic splat": Case(
        "cn,1n->cx",
        lambda values, points, **options: jaxinterp.splat(
            values, points, GRID[1], 3, "nearest", channel_axis=0, **options
        ),
    ),
    "map_product": Case(
        "cyx,cx,2n,1n->n",
        lambda plane, line, p, q, **options: jaxinterp.map_product(
            [plane, line], [p, q], 1, channel_axis=0, sum_channels=True, **options
        ),
        lambda plane, line, p, q: (_stock(plane, p) * _stock(line, q)).sum(0),
    ),
    "grid_sample": Case("bcyx,bmn2->bcmn", jaxinterp.grid_sample),
    "affine_grid": Case("bcyx,b23->bc", _warp),
}


def make_mesh(*kinds):
    """One kind of axis for each of `i` and `j`, or for both. The devices are out of order."""
    devices = np.array(jax.devices("cpu"))[[[2, 0], [3, 1]]]
    return Mesh(devices, ("i", "j"), (AxisType[kinds[0]], AxisType[kinds[-1]]))


def spec(axes, layout):
    """`layout` maps an axis's letter to the letters of mesh axes."""
    return PartitionSpec(*(tuple(layout[x]) if x in layout else None for x in axes))


def place(case, mesh, layout):
    shardings = [NamedSharding(mesh, spec(axes, layout)) for axes in [*case.inputs, case.result]]
    return jax.device_put(case.arrays, shardings)


def run(function, *arrays, stage=quick_jit):
    """The results, the collectives, and the axis sizes that the native kernels saw."""
    compiled = stage(function).lower(*arrays).compile()
    program = compiled.as_text()
    calls = [x for x in program.splitlines() if 'custom_call_target="jaxinterp_' in x]
    shapes = re.findall(r"f32\[([\d,]+)\]", "".join(calls))
    before = library.calls()
    results = jax.block_until_ready(compiled(*arrays))
    assert library.calls() - before >= 4 * len(calls)
    return results, cost(compiled).collectives, {int(n) for x in shapes for n in x.split(",")}


def assert_on_shards(sizes, layout):
    for axis, names in layout.items():
        assert SIZES[axis] not in sizes
        assert SIZES[axis] // 2 ** len(names) in sizes
