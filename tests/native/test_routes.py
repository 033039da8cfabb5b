"""Each way in which a CPU may serve a call is taken where it should be, and agrees with stock."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_close, draw, draw_points, stock_lookup, with_derivatives

from jaxinterp import Spline, map_coordinates, map_product
from jaxinterp._backends.native import library

pytestmark = pytest.mark.skipif(
    jax.default_backend() != "cpu" or bool(library.problem()), reason="needs the native kernels"
)


def routes_of(f, *arguments):
    jax.block_until_ready(jax.live_arrays())
    library.take_routes()
    return jax.block_until_ready(f(*arguments)), library.take_routes()


@pytest.mark.parametrize("order", [0, 1])
@pytest.mark.parametrize("channels", [1, 3, 12])
@pytest.mark.parametrize("dtype", ["uint8", "int16", "float16", "bfloat16"])
def test_narrow_data_needs_no_pass_of_xlas(dtype, channels, order):
    rng = np.random.default_rng(0)
    grid, points = draw(rng, (30, 40, channels), dtype), draw_points(rng, (30, 40), (6000,))
    lookup = functools.partial(map_coordinates, order=order, channel_axis=-1)
    program = jax.jit(lookup).lower(grid, points).compile()
    assert "jaxinterp_gather" in program.as_text()
    assert program.memory_analysis().temp_size_in_bytes < 1000
    expected = stock_lookup(grid.astype(np.float32), points, order, "constant", 0, -1)
    actual = np.asarray(program(grid, points))
    if actual.dtype.kind in "iu":  # a tie may round either way in another order of sums
        assert np.abs(actual - np.asarray(expected)).max() <= 0.5001
    else:
        assert_close(actual, expected, 8)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize(("shape", "axis"), [((8, 8, 12), -1), ((12, 80, 80), 0)])
def test_a_value_does_not_depend_on_the_size_of_its_call(shape, axis, dtype):
    rng = np.random.default_rng(0)
    grid, points = draw(rng, shape, dtype), draw_points(rng, (shape[1],) * 2, (6000,))
    lookup = functools.partial(map_coordinates, grid, order=1, cval=3, channel_axis=axis)
    everything, routes = routes_of(lookup, points)
    for count in (5000, 500, 1):
        some, more = routes_of(lookup, points[:, :count])
        np.testing.assert_array_equal(some, everything[:count] if axis else everything[:, :count])
        routes |= more
    assert axis or {"windows", "across channels"} <= routes


@pytest.mark.parametrize("channels", [3, 24])
def test_both_gradients_take_one_call_and_a_jvp_two(channels):
    rng = np.random.default_rng(0)
    arguments = draw(rng, (30, 40, channels)), draw_points(rng, (30, 40), (6000,))
    ours = functools.partial(map_coordinates, order=1, channel_axis=-1)
    stock = functools.partial(stock_lookup, order=1, mode="constant", channel_axis=-1)
    before = library.calls()
    actual, routes = routes_of(jax.jit(with_derivatives(ours)), *arguments)
    assert library.calls() - before == 3
    assert channels <= 4 or "paired" in routes  # sharing a pass pays only on more channels
    assert_close(actual, jax.jit(with_derivatives(stock))(*arguments), 64)


def test_jacfwd_looks_each_slope_up_once():
    rng = np.random.default_rng(0)
    grid, points = draw(rng, (30, 40)), draw_points(rng, (30, 40), (500,))

    def jacobian(lookup):
        return jax.jit(jax.jacfwd(lambda shift: lookup(grid, points + shift.sum(1, keepdims=True))))

    ours, shift = jacobian(functools.partial(map_coordinates, order=1)), np.zeros((2, 6), "f")
    calls = [x for x in ours.lower(shift).as_text().splitlines() if "@jaxinterp_gather" in x]
    assert calls and all(x.endswith("-> tensor<500xf32>") for x in calls)
    stock = functools.partial(stock_lookup, order=1, mode="constant")
    assert_close(ours(shift), jacobian(stock)(shift), 8)


@pytest.mark.parametrize(
    ("shape", "points"), [((6, 30, 40), 10), ((6, 30, 40), 3000), ((64, 400, 400), 20_000)]
)
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_products_from_sparse_to_crowded(dtype, shape, points):
    rng = np.random.default_rng(0)
    grids, rows = draw(rng, (2, *shape), dtype), draw_points(rng, shape[1:], (points,))
    actual = map_product(list(grids), [rows, rows], 1, channel_axis=0, backend="native")
    first, second = (stock_lookup(x.astype(np.float32), rows, 1, "constant", 0, 0) for x in grids)
    assert_close(actual, first * second, 16)


def test_a_product_of_few_channels_shares_its_lookups_with_its_gradients():
    def loss(grids, rows):
        return map_product(grids, [rows, rows], 1, channel_axis=-1).sum()

    step = jax.jit(jax.value_and_grad(loss))
    program = step.lower([jnp.ones((9, 9, 3))] * 2, jnp.ones((2, 50))).compile()
    assert program.as_text().count('custom_call_target="jaxinterp_gather') == 2


@pytest.mark.parametrize("order", [0, 1])
def test_cval_needs_no_second_pass(order):
    lookup = jax.jit(functools.partial(map_coordinates, order=order, channel_axis=0))
    program = lookup.lower(jnp.ones((3, 9, 9)), jnp.ones((2, 50)), cval=jnp.ones(3)).compile()
    assert "jaxinterp_gather" in program.as_text() and "fusion" not in program.as_text()


def test_an_unfiltered_spline_shares_its_input():
    grid = jnp.ones((9, 9))
    (held,) = jax.tree.leaves(Spline(grid, 1))
    assert held.unsafe_buffer_pointer() == grid.unsafe_buffer_pointer()
