"""Sizes that reach the kernels' threads, slabs, sort and rounds, against stock JAX in float64."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_close, draw, stock_lookup, with_derivatives

import jaxinterp
from jaxinterp._backends.native import library

pytestmark = pytest.mark.skipif(
    jax.default_backend() != "cpu" or bool(library.problem()), reason="needs the native kernels"
)

# The route that it must take; batch, channels, channel axis, grid, points, pattern, mode
CASES = {
    "whole grid in parts": ("parts", 1, 5, 0, (40, 50), 150_001, "random", "constant"),
    "groups": ("groups", 1, 1, 0, (700, 900), 300_007, "rays", "mirror"),
    "sorted copies": ("sorted", 1, 1, 0, (1700, 1900), 300_007, "random", "wrap"),
    "sorted rows": ("sorted", 1, 19, -1, (300, 200), 20_003, "random", "reflect"),
    "planar volume": ("buffered", 2, 12, 0, (350, 20, 30), 120_009, "rays", "constant"),
    "short first axis": ("groups", 1, 3, 0, (3, 40_000), 70_001, "rays", "nearest"),
    "long table": ("sorted", 1, 2, -1, (1_500_000,), 400_009, "random", "nearest"),
    "crowded slab": ("parts", 1, 1, 0, (900, 900), 300_007, "hotspot", "constant"),
    "rounds": ("rounds", 1, 16, 0, (400, 400), 600_011, "random", "nearest"),
    "strips of channels": ("packed", 1, 131, 0, (30, 31), 5003, "rays", "wrap"),
    "sparse": ("in place", 2, 21, 0, (500, 400), 1001, "random", "constant"),
    "many small grids": ("flattened", 3001, 2, 0, (5, 6), 7, "random", "mirror"),
    "many small rows": ("across channels", 1001, 9, -1, (5, 6), 50, "random", "constant"),
}


def draw_pattern(rng, pattern, sizes, count):
    """Coordinates that reach a little past the edges, and that float32 holds exactly."""
    unit = rng.uniform(-0.05, 1.05, (len(sizes), count))
    if pattern == "hotspot":
        unit = 0.5 + unit / 500
    if pattern == "rays":
        knots = np.arange(0, count + 1000, 1000)
        unit = np.stack([np.interp(np.arange(count), knots, row[: len(knots)]) for row in unit])
    return (unit * np.array(sizes)[:, None]).astype(np.float32)


def check_everywhere(ours, stock, arguments, terms, route):
    """Values and both derivatives, on each instruction set."""
    with jax.enable_x64():
        wide = jax.tree.map(lambda x: x.astype(float), arguments)
        expected = jax.jit(with_derivatives(stock))(*wide)
    run = jax.jit(with_derivatives(ours))
    for name in library.instruction_sets():
        library.select(name)
        library.take_routes()
        assert_close(jax.block_until_ready(run(*arguments)), expected, terms)
        assert route in library.take_routes()


@pytest.mark.parametrize("order", [0, 1])
@pytest.mark.parametrize("name", CASES)
def test_lookup(name, order):
    route, batch, channels, axis, sizes, count, pattern, mode = CASES[name]
    rng = np.random.default_rng(0)
    grid = draw(rng, (batch, *sizes, channels) if axis else (batch, channels, *sizes))
    points = np.stack([draw_pattern(rng, pattern, sizes, count) for _ in range(batch)])
    options = {"order": order, "mode": mode, "channel_axis": axis}
    ours = functools.partial(jaxinterp.map_coordinates, backend="native", **options)
    stock = functools.partial(stock_lookup, **options)
    check_everywhere(jax.vmap(ours), jax.vmap(stock), (grid, points), 32, route)


@pytest.mark.parametrize("summed", [False, True])
@pytest.mark.parametrize(("side", "pattern"), [(30, "rays"), (300, "rays"), (300, "random")])
def test_product(side, pattern, summed):
    rng = np.random.default_rng(0)
    grids = [draw(rng, (37, side, side)), draw(rng, (37, side))]
    points = draw_pattern(rng, pattern, (side,) * 3, 70_001)

    def ours(grids, x):
        options = {"channel_axis": 0, "sum_channels": summed, "backend": "native"}
        return jaxinterp.map_product(grids, [x[:2], x[2:]], 1, **options)

    def stock(grids, x):
        lookup = functools.partial(stock_lookup, order=1, mode="constant", channel_axis=0)
        product = math.prod(map(lookup, grids, [x[:2], x[2:]]))
        return product.sum(0) if summed else product

    check_everywhere(ours, stock, (grids, points), 32, "packed")


@pytest.mark.huge
def test_grid_past_int32():
    grid = jnp.zeros((32769, 65536), jnp.uint8).at[-1, -1].set(7)
    points = jnp.array([[32768.0, 32768, 0], [65535, 65534, 0]])
    for order in (0, 1):
        sample = functools.partial(jaxinterp.map_coordinates, order=order, backend="native")
        compiled = jax.jit(sample).lower(grid, points).compile()
        library.take_peak_scratch()
        assert compiled(grid, points).tolist() == [7, 0, 0]
        assert compiled.memory_analysis().temp_size_in_bytes < 2**20
        assert library.take_peak_scratch() < 2**20


@pytest.mark.huge
def test_gradient_past_int32():
    points = jnp.array([[32767.5, 0], [65535, 0]])
    grid = jaxinterp.splat(jnp.array([2.0, 3]), points, (32769, 65536), 1, backend="native")
    assert np.asarray(grid)[[-2, -1, 0], [-1, -1, 0]].tolist() == [1, 1, 3]
    assert np.count_nonzero(np.asarray(grid)) == 3
