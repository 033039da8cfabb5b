"""Separable coordinates give what the same points give when they are stored whole."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType
from jax.sharding import PartitionSpec as P
from support import (
    assert_close,
    differentiate_twice,
    draw,
    draw_coordinate,
    equations,
    noise_like,
    quick_jit,
    scipy_lookup,
    stock_lookup,
    with_derivatives,
)

from jaxinterp import map_coordinates


def separable(rng, sizes, counts):
    return list(np.ix_(*(draw_coordinate(rng, *x) for x in zip(sizes, zip(counts), strict=True))))


def passes(f, *args):
    names = [x.primitive.name for x in equations(jax.make_jaxpr(f)(*args).jaxpr)]
    return names.count("jaxinterp_gather")


# The grid's shape, its channel axis, the points along each axis, the mode and cval.
CASES = [
    ((9, 7), None, (90, 100), "constant", 0.0),
    ((2, 5, 4, 6), 0, (20, 24, 22), ("wrap", "constant", "nearest"), 0.5),
    ((300, 5, 8), -1, (40, 200), "reflect", 0.0),
]


@functools.cache
def _derivatives(case, backend):
    shape, channel_axis, counts, mode, cval = CASES[case]
    rng = np.random.default_rng(case)
    sizes = shape if channel_axis is None else np.delete(shape, channel_axis)
    args = draw(rng, shape), separable(rng, sizes, counts)
    lookup = stock_lookup if backend == "stock" else map_coordinates
    options = {} if backend == "stock" else {"backend": backend}
    f = functools.partial(
        lookup, order=1, mode=mode, cval=cval, channel_axis=channel_axis, **options
    )
    assert backend == "stock" or passes(f, *args) == len(counts)
    transform = functools.partial(differentiate_twice, outer="jvp", inner="vjp")
    return functools.partial(quick_jit((transform if case == 2 else with_derivatives)(f)), *args)


@pytest.mark.parametrize("case", range(len(CASES)))
def test_values_and_derivatives(backend, case):
    assert_close(_derivatives(case, backend)(), _derivatives(case, "stock")(), 256)


@pytest.mark.parametrize(("order", "mode"), [(3, "constant"), (2, "scipy-constant")])
def test_splines_with_the_axes_in_another_order(backend, order, mode):
    rng = np.random.default_rng(order)
    grid = draw(rng, (13, 14))
    x, y = separable(rng, grid.shape[::-1], (70, 80))
    f = functools.partial(map_coordinates, order=order, mode=mode, cval=2.0, backend=backend)
    assert passes(f, grid, [y, x]) == 2
    assert_close(f(grid, [y, x]), scipy_lookup(grid, np.broadcast_arrays(y, x), order, mode, 2), 32)


@pytest.mark.parametrize(("cval", "dtype"), [(0.0, "bfloat16"), (np.inf, "float32")])
def test_nan_reaches_the_same_points(backend, cval, dtype):
    rng = np.random.default_rng(0)
    grid = draw(rng, (9, 7), dtype)
    points = separable(rng, grid.shape, (90, 100))
    grid[4, 3] = points[0][5] = points[1][:, 7] = np.nan
    f = functools.partial(map_coordinates, order=1, cval=cval, backend=backend)
    assert passes(f, grid, points) == 2
    assert_close(f(grid, points), f(grid, np.stack(np.broadcast_arrays(*points))), 4)


@pytest.mark.parametrize(("axis", "mode", "bad"), [(0, "constant", np.nan), (1, "wrap", np.inf)])
def test_an_undefined_point_has_a_nan_slope_along_every_component(backend, axis, mode, bad):
    rng = np.random.default_rng(0)
    grid = draw(rng, (9, 7))
    points = separable(rng, grid.shape, (90, 100))
    points[axis].flat[5] = bad
    f = functools.partial(map_coordinates, order=1, mode=mode, backend=backend)
    assert passes(f, grid, points) == 2
    whole = with_derivatives(lambda x, c: f(x, jnp.stack(jnp.broadcast_arrays(*c))))
    actual = quick_jit(with_derivatives(f))(grid, points)
    assert_close(actual, quick_jit(whole)(grid, points), 256)
    assert np.isnan(actual[2][1][1 - axis]).all() and np.isfinite(actual[2][0]).all()


@pytest.mark.parametrize("mapped", [0, 1])
def test_an_undefined_point_spoils_only_the_slopes_of_its_own_items(mapped):
    rng = np.random.default_rng(0)
    grid = draw(rng, (9, 7))
    points = separable(rng, grid.shape, (90, 100))
    points = [np.stack([x, x + 1]) if d <= mapped else x for d, x in enumerate(points)]
    points[1].flat[5] = np.nan
    f = jax.vmap(lambda y, x: map_coordinates(grid, [y, x], 1), (0, 0 if mapped else None))
    assert passes(f, *points) == 2
    slopes = quick_jit(jax.grad(lambda *c: f(*c).sum()))(*points)
    assert np.isnan(slopes[0]).all() and (np.isnan(slopes[1]) == (not mapped)).all()


def test_sharded_points_need_no_communication():
    rng = np.random.default_rng(0)
    grid = draw(rng, (9, 7))
    y, x = separable(rng, grid.shape, (360, 100))
    mesh = jax.make_mesh((4,), ("i",), (AxisType.Explicit,), devices=jax.devices("cpu"))

    def f(y, x):
        return map_coordinates(grid, [y, x], 1)

    expected = quick_jit(with_derivatives(f))(y, x)
    with jax.set_mesh(mesh):
        y = jax.device_put(y, P("i"))
        for g in (f, jax.shard_map(f, in_specs=(P("i"), P()), out_specs=P("i"))):
            assert passes(g, y, x) == 2
            assert "all-" not in quick_jit(g).lower(y, x).compile().as_text()
            value, pullback = jax.vjp(g, y, x)
            slopes = pullback(jax.device_put(noise_like(value, 1), P("i")))
            assert_close((value, slopes), expected[::2], 256)


@pytest.mark.parametrize(
    ("shape", "counts", "dtype"),
    [
        ((9, 7), (4, 5), "float32"),
        ((999, 999, 999), (9, 9, 9), "float32"),
        ((9, 7), (90, 100), "uint8"),
    ],
)
def test_few_points_and_integers_take_one_lookup(shape, counts, dtype):
    points = np.ix_(*(np.arange(n) for n in counts))
    grid = jax.ShapeDtypeStruct(shape, dtype)
    assert passes(lambda x: map_coordinates(x, [c + 0.5 for c in points], 1), grid) == 1
