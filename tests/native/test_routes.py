"""Each way in which a CPU may serve a call is taken where it should be, and agrees with stock."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_close, draw, draw_points, stock_lookup

from jaxinterp import Spline, map_coordinates, map_product
from jaxinterp._backends.native import library

pytestmark = pytest.mark.skipif(
    jax.default_backend() != "cpu" or bool(library.problem()), reason="needs the native kernels"
)


@pytest.mark.parametrize("backend_name", [None, "native"])
@pytest.mark.parametrize(
    ("dtype", "channels", "points", "order", "mode", "left_to_xla"),
    [
        ("float32", 1, 70_000, 0, "constant", True),
        ("int32", 1, 70_000, 0, "nearest", True),
        ("uint8", 3, 30_000, 0, "constant", True),
        ("float16", 12, 6000, 1, "wrap", True),
        ("float32", 1, 700, 0, "constant", False),
        ("complex64", 1, 70_000, 0, "constant", False),
        ("float32", 1, 70_000, 0, "mirror", False),
        ("float32", 1, 70_000, 1, "constant", False),
        ("float32", 12, 6000, 0, "constant", False),
        ("float16", 3, 30_000, 1, "constant", False),
    ],
)
def test_xla_gathers_only_where_no_backend_is_named(
    backend_name, dtype, channels, points, order, mode, left_to_xla
):
    rng = np.random.default_rng(0)
    grid, rows = draw(rng, (30, 40, channels), dtype), draw_points(rng, (30, 40), (points,))
    jax.block_until_ready(jax.live_arrays())
    before = library.calls()
    actual = map_coordinates(grid, rows, order, mode, 3, channel_axis=-1, backend=backend_name)
    assert actual.dtype == dtype
    wide = grid.astype(np.promote_types(dtype, np.float32))
    assert_close(actual, stock_lookup(wide, rows, order, mode, 3, -1), 8)
    assert library.calls() - before == (0 if left_to_xla and backend_name is None else 1)


@pytest.mark.parametrize(
    ("shape", "points"), [((4, 30, 40), 10), ((4, 30, 40), 3000), ((64, 400, 400), 20_000)]
)
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_products_from_sparse_to_crowded(dtype, shape, points):
    rng = np.random.default_rng(0)
    grids, rows = draw(rng, (2, *shape), dtype), draw_points(rng, shape[1:], (points,))
    actual = map_product(list(grids), [rows, rows], 1, channel_axis=0, backend="native")
    first, second = (stock_lookup(x.astype(np.float32), rows, 1, "constant", 0, 0) for x in grids)
    assert_close(actual, first * second, 16)


@pytest.mark.parametrize("order", [0, 1])
def test_cval_needs_no_second_pass(order):
    lookup = jax.jit(functools.partial(map_coordinates, order=order, channel_axis=0))
    program = lookup.lower(jnp.ones((3, 9, 9)), jnp.ones((2, 50)), cval=jnp.ones(3)).compile()
    assert "jaxinterp_gather" in program.as_text() and "fusion" not in program.as_text()


def test_an_unfiltered_spline_shares_its_input():
    grid = jnp.ones((9, 9))
    (held,) = jax.tree.leaves(Spline(grid, 1))
    assert held.unsafe_buffer_pointer() == grid.unsafe_buffer_pointer()
