"""Coordinates and gradients keep every bit that float32 gives them, on their way to the taps."""

import functools
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_close, draw, quick_jit, scipy_lookup

from jaxinterp import grid_sample, map_coordinates, map_product, splat

nan, inf = np.nan, np.inf
X = np.float32([10, 20, 40, 80])


def assert_equal(actual, expected):
    np.testing.assert_array_equal(np.asarray(actual, float), np.asarray(expected, float))


def test_scipy_wrap_rounds_the_exact_position(backend):
    x = np.float32([[-0.5001, -0.5, -0.4999, 4095, 4095.25, 8190, -4095, 0, nan, inf]])
    result = map_coordinates(np.arange(4096, dtype=np.float32), x, 0, "scipy-wrap", backend=backend)
    assert_equal(result, [4094, 4095, 4095, 4095, 0, 0, 4095, 0, nan, nan])


@pytest.mark.parametrize("order", [1, 2, 3])
def test_scipy_wrap_keeps_the_fraction_on_a_long_axis(backend, order):
    rng, size = np.random.default_rng(order), 2**16 + 3
    grid = draw(rng, (size,))
    x = np.float32([[-1e-3, -0.3, -1.7, -1023.3, -size - 0.3, size + 0.3, 3e7, -3e7]])
    values = draw(rng, (8,))

    @quick_jit
    def run(grid, x):
        options = dict(order=order, mode="scipy-wrap", prefilter=False, backend=backend)
        return (
            map_coordinates(grid, x, **options),
            map_product([grid, grid], [x, -x], **options),
            splat(values, x, size, **options),
        )

    single, product, adjoint = run(grid, x)
    oracle = functools.partial(scipy_lookup, grid, order=order, mode="scipy-wrap", prefilter=False)
    assert_close((single, product), (oracle(x), oracle(x) * oracle(-x)), 8)
    assert_close(np.float32(np.vdot(np.float64(adjoint), grid)), np.vdot(values, oracle(x)), 16)


def test_scipy_wrap_has_the_last_cells_slope_just_below_zero(backend):
    def total(x):
        return map_coordinates(X, [x], 1, "scipy-wrap", backend=backend).sum()

    assert_equal(jax.grad(total)(np.float32([-1e-30, -1e-8, 0])), [40, 40, 10])


@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
def test_scipy_wrap_of_integers(backend, dtype):
    x = np.array([[0, 3, 4, 6, 2**31 - 1, -1, -3, -(2**31)]]).astype(dtype)
    expected = [X[c if 0 <= c <= 3 else c % 3 or 3 * (c < 0)] for c in x[0].tolist()]
    assert_equal(map_coordinates(X, x, 0, "scipy-wrap", backend=backend), expected)


def test_a_last_index_that_float32_cannot_hold(backend):
    last = 2**24 + 3  # float32 rounds it up
    grid = np.resize(np.arange(1, 252, dtype=np.uint8), last + 1)
    x = np.float32([[last - 1, last + 1, -1, 2**31]])
    cut = map_coordinates(grid, x, 0, "scipy-constant", backend=backend)
    assert_equal(cut, [grid[last - 1], 0, 0, 0])
    wrapped = map_coordinates(grid, x, 0, "scipy-wrap", backend=backend)
    assert_equal(wrapped, [grid[int(c) % last] for c in x[0]])


@pytest.mark.parametrize(
    ("mode", "align_corners"), [("bilinear", False), ("nearest", True), ("bicubic", False)]
)
def test_grid_sample_reflects_far_positions_exactly(backend, mode, align_corners):
    far = np.float32([2.6e38, -3.4e38, 2**24 + 2, -(2**23) - 1, 4000001.25, -1000.3])
    near = [float((Fraction(float(x)) + 1) % 4) - 1 for x in far]
    if align_corners:
        pixels, boundary = (np.array([near]) + 1) * 3, "mirror"
    else:
        pixels, boundary = (np.array([near]) + 1) * 3.5 - 0.5, "reflect"
    line = draw(np.random.default_rng(0), (7,))
    if mode == "bicubic":  # Keys' kernel, over three periods of the reflected line
        d = np.abs(pixels.T - np.arange(-14, 28))
        inner, outer = 1.25 * d**3 - 2.25 * d**2 + 1, -0.75 * (d**3 - 5 * d**2 + 8 * d - 4)
        expected = np.select([d < 1, d < 2], [inner, outer]) @ np.tile([*line, *line[::-1]], 3)
    else:
        expected = scipy_lookup(line, pixels, int(mode == "bilinear"), boundary)
    static = mode, "reflection", align_corners
    result = grid_sample(line[None, None], far.reshape(1, -1, 1), *static, backend=backend)
    assert_close(result[0, 0], expected, 16)


@pytest.mark.parametrize(
    ("line", "padding_mode", "expected"),
    [(X, "zeros", [0] * 4), (X, "border", [80, 10] * 2), (X[:1], "border", [10] * 4)],
)
def test_grid_sample_beyond_overflow(backend, line, padding_mode, expected):
    def sample(grid):
        return grid_sample(line[None, None], grid, "bilinear", padding_mode, True, backend=backend)

    grid = np.float32([3e38, -3e38, inf, -inf]).reshape(1, -1, 1)
    values, slopes = jax.jvp(sample, (grid,), (np.ones_like(grid),))
    assert_equal([values[0, 0], slopes[0, 0]], [expected, [0] * 4])


@pytest.mark.parametrize(("shape", "others"), [((12,), 0), ((300, 300), 10000)])
def test_a_nodes_gradient_is_accurate_relative_to_its_own_terms(backend, shape, others):
    # Four cells get 50 points each, whose cotangents are 1, tiny, NaN and infinite. The other
    # points keep clear of those cells, and make the call large.
    count, sizes = 50, np.float32([1, 1e-30, nan, inf])
    kinds = np.arange(4 * count) % 4
    spread = np.random.default_rng(0).uniform(9, shape[0] - 1, (len(shape), others))
    points = np.float32(np.hstack([[2 * kinds + 0.25] * len(shape), spread]))
    cotangent = np.float32([*sizes[kinds], *np.ones(others)])

    def lookup(grid):
        return map_coordinates(grid, points, 1, backend=backend)

    (gradient,) = jax.vjp(lookup, jnp.zeros(shape))[1](cotangent)
    expected = np.zeros((9,) * len(shape))
    weights = functools.reduce(np.multiply.outer, [np.array([0.75, 0.25])] * len(shape))
    for kind in range(4):
        cell = (slice(2 * kind, 2 * kind + 2),) * len(shape)
        expected[cell] = count * float(sizes[kind]) * weights
    corner = np.asarray(gradient)[(slice(9),) * len(shape)]
    np.testing.assert_allclose(corner, expected, rtol=1e-5, atol=0)
    assert (~np.isfinite(gradient)).sum() == 2 * weights.size
