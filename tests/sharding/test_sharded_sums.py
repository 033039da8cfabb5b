"""`weights`, `sum_axes`, `Affine` and separable points on four devices, against stock JAX."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import NamedSharding, PartitionSpec
from sharded import GRID, SIZES, Case, assert_on_shards, make_mesh, place, run, spec, with_gradients
from support import quick_jit, spelled_out, stock_lookup

from jaxinterp import Affine, map_coordinates, splat

POINTS = SIZES["m"], SIZES["n"]


def _stock(grid, points, mode="wrap", cval=0.0):
    points = spelled_out(points, 2) if isinstance(points, Affine) else points
    return stock_lookup(grid, points, 1, mode, cval, channel_axis=0)


CASES = {
    "rays": Case(
        "cyx,m22,mn->cm",
        lambda grid, rays, weights: map_coordinates(
            grid, Affine(rays, POINTS[1]), 1, "wrap", channel_axis=0, weights=weights, sum_axes=1
        ),
        lambda grid, rays, weights: (_stock(grid, Affine(rays, POINTS[1])) * weights[None]).sum(2),
    ),
    "warp": Case(
        "cyx,23,2mn->cmn",
        lambda grid, matrix, flow: map_coordinates(
            grid, Affine(matrix, POINTS, flow), 1, cval=2.0, channel_axis=0
        ),
        lambda grid, matrix, flow: _stock(grid, Affine(matrix, POINTS, flow), "constant", 2.0),
    ),
    "splat": Case(
        "cmn,23,n->cyx",
        lambda values, matrix, weights: splat(
            values, Affine(matrix, POINTS), GRID, 1, "wrap", channel_axis=0, weights=weights
        ),
        lambda values, matrix, weights: jax.vjp(
            lambda x: _stock(x, Affine(matrix, POINTS)), jnp.zeros((len(values), *GRID))
        )[1](values * weights[None, None])[0],
    ),
    "separable": Case(
        "acyx,1m,1n->acmn",
        lambda grids, y, x: jax.vmap(
            lambda grid: map_coordinates(grid, [y.T, x], 1, channel_axis=0)
        )(grids),
        lambda grids, y, x: jax.vmap(lambda grid: _stock(grid, [y.T, x], "constant"))(grids),
    ),
}


@pytest.mark.parametrize("kind", ["Auto", "Explicit"])
@pytest.mark.parametrize(
    ("name", "axes"),
    [("rays", "mn"), ("rays", "yn"), ("warp", "nm"), ("splat", "cn"), ("separable", "am")],
)
def test_on_a_2d_mesh(name, axes, kind):
    case, layout, mesh = CASES[name], dict(zip(axes, "ij", strict=True)), make_mesh(kind)
    *arrays, cotangent = place(case, mesh, layout)
    stage = functools.partial(
        quick_jit, out_shardings=tuple(x.sharding for x in (cotangent, *arrays))
    )
    with jax.set_mesh(mesh):
        results, _, sizes = run(with_gradients(case.function), *arrays, cotangent, stage=stage)
    case.check(results)
    if "y" not in layout:  # the kernels take no shard of a grid
        assert_on_shards(sizes, layout)


def test_under_shard_map():
    case, layout, mesh = CASES["rays"], {"m": "i", "c": "j"}, make_mesh("Auto")
    specs = tuple(spec(axes, layout) for axes in case.inputs)
    f = jax.shard_map(case.function, mesh=mesh, in_specs=specs, out_specs=spec("cm", layout))
    results, _, sizes = run(with_gradients(f), *place(case, mesh, layout))
    case.check(results)
    assert_on_shards(sizes, layout)


@pytest.mark.parametrize("kind", ["Auto", "Explicit"])
def test_half_sums_are_added_before_they_are_rounded(kind):
    # In bfloat16 the devices' shares are 257, -256, 0 and 0, and the first would round to 256.
    weights = np.zeros((4, 2), jnp.bfloat16)
    weights[:2] = [[256, 1], [-256, 0]]
    mesh = make_mesh(kind)
    weights = jax.device_put(weights.ravel(), NamedSharding(mesh, PartitionSpec(("i", "j"))))

    def total(grid, weights):
        return map_coordinates(grid, [0 * weights], 1, weights=weights, sum_axes=0)

    with jax.set_mesh(mesh):
        value, gradient = jax.jit(jax.value_and_grad(total))(jnp.ones(2, jnp.bfloat16), weights)
    assert (value, gradient.tolist()) == (1, [1, 0])
