"""`channel_axis` may count from either end."""

import numpy as np
import pytest
from support import assert_close, draw, draw_points, stock_lookup

from jaxinterp import Spline, map_coordinates, map_product, splat

_rng = np.random.default_rng(0)
GRID, POINTS = draw(_rng, (3, 4, 3)), draw_points(_rng, (3, 3), (7,))


@pytest.mark.parametrize(("given", "end"), [(2, -1), (-3, 0), (np.int64(2), -1)])
def test_lookups(backend, given, end):
    expected = np.asarray(stock_lookup(GRID, POINTS, 1, "constant", channel_axis=end))
    options = dict(channel_axis=given, backend=backend)
    assert_close(map_coordinates(GRID, POINTS, 1, **options), expected, 4)
    assert_close(Spline(GRID, 1, channel_axis=given)(POINTS, backend=backend), expected, 4)
    assert_close(map_product([GRID] * 2, [POINTS] * 2, 1, **options), expected**2, 8)


@pytest.mark.parametrize(("given", "end"), [(2, -1), (1, -1), (-3, 0), (-2, 0)])
def test_splat_counts_in_the_grid_or_in_the_values(backend, given, end):
    sampled = np.asarray(stock_lookup(GRID, POINTS, 1, "constant", channel_axis=end))
    values, shape = draw(_rng, sampled.shape), np.delete(GRID.shape, end)
    adjoint = splat(values, POINTS, shape, 1, channel_axis=given, backend=backend)
    assert adjoint.shape == GRID.shape
    assert_close(np.vdot(adjoint, GRID), np.vdot(sampled, values), values.size)


@pytest.mark.parametrize("channel_axis", [1, -2, 3, -4])
def test_other_axes_are_refused(channel_axis):
    with pytest.raises(ValueError, match=rf"input \(3-D\), not {channel_axis}: use jax.vmap"):
        map_coordinates(GRID, POINTS, 1, channel_axis=channel_axis)


def test_it_must_be_an_end_of_every_factor():
    with pytest.raises(ValueError, match=r"inputs\[1\] \(2-D\), not 2"):
        map_product([GRID, GRID[0]], [POINTS, POINTS[:1]], 1, channel_axis=2)
