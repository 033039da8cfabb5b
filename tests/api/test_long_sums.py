"""Grid gradients and `splat` with very many points on one node."""

import functools
import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export
from support import draw_points, quick_jit, stock

from jaxinterp import map_coordinates, splat

pytestmark = pytest.mark.skipif(
    os.environ.get("TRITON_INTERPRET") == "1", reason="too slow to interpret"
)
SMALL, LARGE = 4, 2**22  # the reference backend sums these two kinds of grid differently


@functools.partial(jax.jit, static_argnums=(2, 3))
def _grid_gradient(grid, points, order, backend):
    values, pullback = jax.vjp(lambda x: map_coordinates(x, points, order, backend=backend), grid)
    return pullback(jnp.ones_like(values))[0]


@pytest.mark.parametrize("size", [SMALL, LARGE])
def test_long_sums_stay_accurate(backend, size):
    points = jnp.full((1, 10**7), 0.1, np.float32)
    gradient = np.asarray(_grid_gradient(np.zeros(size, np.float32), points, 1, backend))
    np.testing.assert_allclose(gradient[:2], [9e6, 1e6], rtol=1e-3)
    assert not gradient[2:].any()


def test_ones_past_2_to_the_24_on_four_axes():
    points = [np.ones((4000, 1), np.float32), np.zeros((1, 5000), np.float32), 2.0, 1.0]
    grid = splat(np.float32(1), points, (3,) * 4, 0)
    np.testing.assert_allclose([grid[1, 0, 2, 1], grid.sum()], 2e7, rtol=1e-3)


@pytest.mark.parametrize("shapes", [("_, 1", "1, _"), ("m, 1", "1, n")], ids=["static", "symbolic"])
def test_ones_past_2_to_the_24_in_an_export(shapes):
    rows = np.ones((4001, 1), np.float32), np.zeros((1, 4999), np.float32)
    function = jax.jit(lambda *rows: splat(np.float32(1), rows, (2, 2), 0))
    exported = export.export(function)(*export.symbolic_args_specs(rows, shapes))
    np.testing.assert_allclose(exported.call(*rows), [[0, 0], [4001 * 4999, 0]], rtol=1e-3)


@pytest.mark.parametrize("size", [2 * SMALL, LARGE])
def test_each_node_is_accurate_relative_to_its_own_terms(size):
    cotangents = np.float32([1, 1e-30, np.nan, 0.1, np.inf, -3e20])
    count = 200_003  # a prime, so that chunks overlap
    points = np.tile(np.arange(6, dtype=np.float32), count)[None]
    grid = np.asarray(splat(np.tile(cotangents, count), points, size, 0, backend="reference"))
    np.testing.assert_allclose(grid[:6], count * cotangents.astype(float), rtol=1e-3)
    assert grid[0] == count
    assert not grid[6:].any()


@pytest.mark.parametrize(("order", "mode"), [(1, "constant"), (3, "nearest")])
def test_one_crowded_node_among_scattered_points(order, mode):
    """Only one of two grids has the node, and a cubic's taps all fold onto it."""
    rng, shape = np.random.default_rng(0), (100, 90)
    count = 700_001 if order == 1 else 60_001
    points = np.stack([draw_points(rng, shape, (count,)) for _ in range(2)])
    points[1, :, 1::2] = 3.1 if order == 1 else -5.3
    values = np.float32([[0.7], [0.1]])
    options = {"channel_axis": 0, "prefilter": False, "backend": "reference"}
    function = jax.vmap(lambda v, c: splat(v, c, shape, order, mode, **options), (None, 0))
    with jax.enable_x64():
        expected = jax.jit(function)(values.astype(float), points)
    np.testing.assert_allclose(jax.jit(function)(values, points), expected, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "points", "order", "copies"),
    [
        ((2**20,), 10**6, 0, 0),
        ((16,), 50_000, 1, 2),
        ((16, 16), 50_000, 1, 0),
        ((256, 256), 10**5, 1, 0),
    ],
)
def test_the_reference_takes_no_more_memory_than_stock(shape, points, order, copies):
    """But for the copies of a small 1-D grid, where no chunks make up for them."""

    def memory(sample):
        def gradient(grid, points, cotangent):
            return jax.vjp(lambda x: sample(x, points, order), grid)[1](cotangent)

        shapes = shape, (len(shape), points), (points,)
        lowered = quick_jit(gradient).lower(*(jax.ShapeDtypeStruct(x, np.float32) for x in shapes))
        return lowered.compile().memory_analysis().temp_size_in_bytes

    own = memory(functools.partial(map_coordinates, backend="reference"))
    assert own <= memory(stock) + copies * 4 * np.prod(shape)
