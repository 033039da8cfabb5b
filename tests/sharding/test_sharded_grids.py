"""Grids that are sharded along their spatial axes."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from costs import cost
from jax import lax
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from sharded import make_mesh, with_gradients
from support import (
    MODES,
    assert_close,
    draw,
    draw_points,
    quick_jit,
    scipy_lookup,
    stock,
    stock_lookup,
)

import jaxinterp

SHAPE = (96, 128)
both_kinds = pytest.mark.parametrize("kind", ["Auto", "Explicit"])


def inputs(shape=SHAPE, points=40):
    rng = np.random.default_rng(0)
    coordinates = draw_points(rng, shape, (points,))
    coordinates[:, :4] = np.outer(shape, [0.25, 0.5, 0.5, 1]) - [0.5, 0.25, 1, 0.75]  # on seams
    return draw(rng, shape), coordinates, draw(rng, (points,))


def run(function, mesh, arrays, specs, out_specs):
    """The results, from a program in which no device holds as much as the first array."""
    with jax.set_mesh(mesh):
        placed = jax.device_put(list(arrays), list(specs))
        compiled = quick_jit(function, out_shardings=out_specs).lower(*placed).compile()
        assert compiled.memory_analysis().temp_size_in_bytes < arrays[0].nbytes
        assert cost(compiled).traffic < arrays[0].nbytes
        return compiled(*placed)


def check_gradients(function, oracle, mesh, specs, arrays=None):
    arrays = arrays or inputs()
    results = run(with_gradients(function), mesh, arrays, specs, (specs[-1], *specs[:-1]))
    assert_close(results, quick_jit(with_gradients(oracle))(*arrays), terms=32)


@both_kinds
def test_a_volume_that_fits_on_no_device(kind):
    mesh = jax.make_mesh((4,), ("i",), (AxisType[kind],), devices=jax.devices("cpu"))
    grid = jax.ShapeDtypeStruct((1024,) * 3, np.float32, sharding=NamedSharding(mesh, P("i")))
    points = jax.ShapeDtypeStruct((3, 10_000), np.float32, sharding=NamedSharding(mesh, P()))
    sample = functools.partial(jaxinterp.map_coordinates, order=1)
    forward = cost(quick_jit(sample).lower(grid, points).compile())
    assert forward.memory < 2**21
    assert (forward.collectives, forward.traffic) == (["all-reduce"], 40_000)

    gradients = jax.grad(lambda *args: (sample(*args) ** 2).sum(), (0, 1))
    step = quick_jit(gradients, out_shardings=(grid.sharding, points.sharding))
    backward = cost(step.lower(grid, points).compile())
    assert backward.memory < 2**30 + 2**21
    assert backward.traffic == 160_000


@pytest.mark.parametrize(
    ("mode", "order", "kind", "grid", "points"),
    [
        ("constant", 1, "Auto", P("i", "j"), None),
        ("constant", 0, "Explicit", P(("j", "i")), None),
        ("nearest", 1, "Explicit", P("j"), "i"),
        ("wrap", 1, "Auto", P(None, ("i", "j")), "i"),
        ("mirror", 1, "Explicit", P("i", "j"), "i"),
        ("reflect", 1, "Auto", P("j", "i"), ("i", "j")),
    ],
)
def test_values_and_gradients(mode, order, kind, grid, points):
    options = {"order": order, "mode": mode, "cval": 1.5}
    function = functools.partial(jaxinterp.map_coordinates, **options)
    oracle = functools.partial(stock, **options)
    check_gradients(function, oracle, make_mesh(kind), [grid, P(None, points), P(points)])


@pytest.mark.parametrize("mode", [*MODES, "scipy-constant", "scipy-wrap"])
def test_spline_coefficients(mode):
    grid, points, _ = inputs()
    options = {"order": 3, "mode": mode, "cval": 1.5, "prefilter": False}
    function = functools.partial(jaxinterp.map_coordinates, **options)
    result = run(function, make_mesh("Auto"), [grid, points], [P("i", "j"), P()], P())
    assert_close(result, scipy_lookup(grid, points, **options), terms=16)


@pytest.mark.parametrize(
    ("kind", "mode"),
    [("Auto", "nearest"), ("Explicit", "constant")],
)
def test_the_spline_filter_passes_the_shards_to_another_axis(kind, mode):
    grid, points, _ = inputs((256, 256))
    function = functools.partial(jaxinterp.map_coordinates, order=3, mode=mode)
    with jax.set_mesh(make_mesh(kind)):
        placed = jax.device_put(grid, P(("i", "j")))
        compiled = quick_jit(function).lower(placed, points).compile()
        assert_close(compiled(placed, points), scipy_lookup(grid, points, 3, mode), terms=32)
    assert "all-gather" not in cost(compiled).collectives
    assert compiled.memory_analysis().temp_size_in_bytes < 1.25 * grid.nbytes


def test_a_product_of_grids_on_one_mesh_axis():
    plane, points, cotangent = inputs()
    arrays = [np.stack([plane, -plane / 2]), np.stack([plane[::-1], plane]), points, cotangent]

    def function(a, b, points):
        return jaxinterp.map_product([a, b], [points, points], 1, channel_axis=0, sum_channels=True)

    def oracle(a, b, points):
        first, second = (stock_lookup(x, points, 1, "constant", channel_axis=0) for x in (a, b))
        return (first * second).sum(0)

    specs = [P("j", "i"), P("j", None, "i"), P(), P()]
    check_gradients(function, oracle, make_mesh("Auto"), specs, arrays)


@both_kinds
def test_splat(kind):
    grid, points, values = inputs()
    function = functools.partial(jaxinterp.splat, shape=SHAPE, order=1, mode="wrap")
    if kind == "Explicit":
        function = jax.sharding.auto_axes(function, out_sharding=P("i", "j"))
    specs = [P(), P("i"), P(None, "i")]
    result = run(
        lambda _, *args: function(*args),
        make_mesh(kind),
        [grid, values, points],
        specs,
        P("i", "j"),
    )
    assert_close(result, jax.vjp(lambda x: stock(x, points, 1, "wrap"), grid)[1](values)[0], 8)


@pytest.mark.parametrize("dtype", [np.int32, np.bool_, np.complex64, np.float32])
def test_copies_are_exact_and_nan_stays_where_it_belongs(dtype):
    grid = draw(np.random.default_rng(0), SHAPE, dtype)
    grid[0, 0] = {np.int32: 2**24 + 1, np.bool_: True}.get(dtype, np.nan)
    points = np.float32([[0, 48, 95, -1, np.nan], [0, 64, 127, 0, 0]])
    function = functools.partial(jaxinterp.map_coordinates, order=0, cval=1)
    result = run(function, make_mesh("Auto"), [grid, points], [P("i", "j"), P()], P())
    undefined = 1 if dtype in (np.int32, np.bool_) else np.nan
    expected = np.array([grid[0, 0], grid[48, 64], grid[95, 127], 1, undefined], dtype)
    np.testing.assert_array_equal(result, expected, strict=True)


LINEAR = functools.partial(jaxinterp.map_coordinates, order=1, mode="reflect")
STOCK = functools.partial(stock, order=1, mode="reflect")


def test_uneven_shards():
    def cropped(function, grid, points):
        return function(lax.with_sharding_constraint(grid[:-1], P(("i", "j"))), points)

    function, specs = functools.partial(cropped, LINEAR), [P(("i", "j")), P(), P()]
    check_gradients(function, lambda x, c: STOCK(x[:-1], c), make_mesh("Auto"), specs)


@pytest.mark.parametrize(("grid", "points"), [(P("i", "j"), None), (P("j"), "i")])
def test_a_mesh_with_both_kinds_of_axis(grid, points):
    mesh = make_mesh("Explicit", "Auto")
    check_gradients(LINEAR, STOCK, mesh, [grid, P(None, points), P(points)])


@pytest.mark.parametrize("points", [None, "j"])
def test_some_of_the_automatic_axes_in_a_shard_map(points):
    devices = np.array(jax.devices("cpu"))[[[[2, 0], [3, 1]]]]
    mesh = jax.sharding.Mesh(devices, ("k", "i", "j"))
    function = jax.shard_map(LINEAR, in_specs=P(), out_specs=P(), axis_names={"k"}, mesh=mesh)
    check_gradients(function, STOCK, mesh, [P("i"), P(None, points), P(points)])


def test_second_derivatives_under_vmap():
    def curvature(function, grids, points):
        loss = jax.vmap(lambda x, c: (function(x, c) ** 2).sum(), (0, None))
        gradient = jax.grad(lambda *args: loss(*args).sum(), (0, 1))
        return jax.jvp(gradient, (grids, points), (grids, jnp.cos(points)))[1]

    grid, points, _ = inputs(points=8)
    arrays, specs = [np.stack([grid, grid[::-1]]), points], (P(None, "i", "j"), P())
    results = run(functools.partial(curvature, LINEAR), make_mesh("Explicit"), arrays, specs, specs)
    assert_close(results, quick_jit(functools.partial(curvature, STOCK))(*arrays), terms=32)


@both_kinds
def test_a_grid_smaller_than_its_lookups_is_gathered_for_the_kernels(kind):
    arrays = inputs((8, 8), 4000)[:2]
    with jax.set_mesh(make_mesh(kind)):
        placed = jax.device_put(arrays, (P("i"), P(None, "j")))
        compiled = quick_jit(LINEAR).lower(*placed).compile()
        assert_close(compiled(*placed), STOCK(*arrays), terms=4)
    assert cost(compiled).traffic == arrays[0].nbytes
    assert "jaxinterp_gather" in compiled.as_text()
