"""Every order and mode against SciPy and against its own adjoint, and `Spline`."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import interpolate, ndimage
from support import SCIPY_MODES, assert_close, draw, draw_points, scipy_lookup

from jaxinterp import Spline, map_coordinates, splat

nan, inf = np.nan, np.inf
X = np.float32([10, 20, 40, 80])
SHAPES = [(13,), (2,), (14, 12), (1, 6), (40,), (5, 4), (3, 4, 2), (7,)]


def assert_as_scipy(actual, expected):
    assert actual.dtype == np.float64
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("mode", SCIPY_MODES)
@pytest.mark.parametrize("order", range(6))
def test_scipy_parity_and_adjoint(backend, x64, order, mode):
    seed = 3 * order + list(SCIPY_MODES).index(mode)
    rng, shape = np.random.default_rng(seed), SHAPES[seed % len(SHAPES)]
    grid, points = draw(rng, shape, float), draw_points(rng, shape, (50,), float)
    if order == 0:
        points += 2.0**-20  # SciPy rounds ties up, and JAX away from zero

    def lookup(cval):
        return np.asarray(map_coordinates(grid, points, order, mode, cval, backend=backend))

    assert_as_scipy(lookup(np.array(0.7)), scipy_lookup(grid, points, order, mode, 0.7))
    values = draw(rng, (50,), float)
    adjoint = np.asarray(splat(values, points, shape, order, mode, backend=backend))
    assert_close(np.vdot(grid, adjoint), np.vdot(lookup(np.array(0.0)), values), 4 * len(values))


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("mirror", [13.5, 13.5]),
        ("reflect", [8.526786, 14.196429]),
        ("wrap", [47.8125, 6.5625]),
        ("nearest", [9.245098, 14.067333]),
        ("constant", [3.588522, 15.756974]),
        ("scipy-constant", [-1, 13.5]),
        ("scipy-wrap", [65.25, 13.5]),
    ],
)
def test_cubic_at_an_edge(backend, mode, expected):
    result = map_coordinates(X, np.float32([[-0.5, 0.5]]), 3, mode, -1, backend=backend)
    assert_close(result, expected, 16)


@pytest.mark.parametrize(("mode", "expected"), [("mirror", 1.3625), ("constant", 1.826035)])
def test_cubic_in_a_corner(backend, x64, mode, expected):
    result = map_coordinates(np.arange(12.0).reshape(4, 3), [0.5, 0.5], 3, mode, backend=backend)
    assert round(float(result), 6) == expected


def test_reflect_on_a_short_axis(backend, x64):
    result = map_coordinates(np.full(2, 1e8), [0.0], 3, "reflect", backend=backend)
    assert_close(result, 1e8, 16)


@pytest.mark.parametrize(
    ("alias", "mode"),
    [("grid-constant", "constant"), ("grid-wrap", "wrap"), ("grid-mirror", "reflect")],
)
def test_scipy_grid_names(alias, mode):
    points = np.float32([[-0.5, 0.5]])
    expected = ndimage.map_coordinates(X, points, order=1, mode=alias, cval=-1)
    assert_close(map_coordinates(X, points, 1, alias, -1), expected, 0)
    assert_close(scipy_lookup(X, points, 1, mode, -1), expected, 0)


@pytest.mark.parametrize(("order", "mode"), [(2, "constant"), (3, "nearest"), (5, "reflect")])
def test_without_the_prefilter(backend, x64, order, mode):
    rng = np.random.default_rng(order)
    grid, points = draw(rng, (6, 5), float), draw_points(rng, (6, 5), (40,), float)
    result = map_coordinates(grid, points, order, mode, 0.7, prefilter=False, backend=backend)
    assert_as_scipy(result, scipy_lookup(grid, points, order, mode, 0.7, prefilter=False))


@pytest.mark.parametrize("channel_axis", [0, -1])
def test_channels_are_not_filtered(backend, x64, channel_axis):
    rng = np.random.default_rng(0)
    grid, points = draw(rng, (3, 5, 4), complex), draw_points(rng, (5, 4), (4, 5), float)
    cval = draw(rng, (3,), complex)
    expected = [
        ndimage.map_coordinates(channel, points, order=3, mode="grid-constant", cval=own)
        for channel, own in zip(grid, cval, strict=True)
    ]
    grid = np.moveaxis(grid, 0, channel_axis)
    result = map_coordinates(grid, points, 3, cval=cval, channel_axis=channel_axis, backend=backend)
    np.testing.assert_allclose(np.moveaxis(result, channel_axis, 0), expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize(
    ("order", "modes"),
    [(3, ("nearest", "wrap", "constant")), (2, ("scipy-wrap", "scipy-constant"))],
)
def test_a_mode_for_each_axis(backend, x64, order, modes):
    rng, shape = np.random.default_rng(order), (4, 5, 3)[: len(modes)]
    lines, points = [draw(rng, (n,), float) for n in shape], draw_points(rng, shape, (30,), float)
    factors = [scipy_lookup(x, [c], order, m) for x, c, m in zip(lines, points, modes, strict=True)]
    grid = functools.reduce(np.multiply.outer, lines)
    result = map_coordinates(grid, points, order, list(modes), backend=backend)
    assert_as_scipy(result, np.prod(factors, 0))


def test_integer_overshoot_saturates(backend):
    step, points = np.uint8([0, 0, 0, 255, 255, 255]), np.float32([[1.5, 2.25, 3.5, -20]])
    exact = scipy_lookup(step, points, 3, "constant", 300.0)
    assert exact.min() < -1 and exact.max() > 256
    result = map_coordinates(step, points, 3, "constant", 300.0, backend=backend)
    np.testing.assert_array_equal(result, exact.round().clip(0, 255).astype(np.uint8), strict=True)


def test_a_boolean_grid_is_cut_at_one_half(backend):
    mask = np.array([True, False, False, True, False])
    result = map_coordinates(mask, np.arange(5)[None] + 0.1, 3, "mirror", backend=backend)
    np.testing.assert_array_equal(result, mask, strict=True)


def test_half_data_is_filtered_in_float32(backend):
    rng = np.random.default_rng(0)
    grid, points = draw(rng, (9,), jnp.bfloat16), draw_points(rng, (9,), (30,))
    result = map_coordinates(grid, points, 5, "wrap", backend=backend)
    assert result.dtype == grid.dtype
    assert_close(result, scipy_lookup(grid, points, 5, "wrap"), 32)


@pytest.mark.parametrize("cval", [nan, inf])
def test_non_finite_cval_and_points(backend, cval):
    points = np.float32([[0, 1, 3, -0.01, 3.01, -50, inf, nan]])
    result = map_coordinates(X, points, 3, cval=np.array(cval), backend=backend)
    assert_close(result, [10, 20, 80, cval, cval, cval, cval, nan], 16)


@functools.partial(jax.jit, static_argnums=(2, 3))
def _all_derivatives(coefficients, x, order, backend):
    def f(x):
        return map_coordinates(coefficients, [x], order, "wrap", prefilter=False, backend=backend)

    def forward(f):
        return lambda x: jax.jvp(f, (x,), (jnp.ones_like(x),))[1]

    def reverse(f):
        return jax.grad(lambda x: f(x).sum())

    results = []
    for n in range(order + 1):
        f = (reverse, forward)[n % 2](f)
        results.append(f(x))
    return results


@pytest.mark.parametrize("order", [2, 3, 4, 5])
def test_derivatives_up_to_the_order(backend, x64, order):
    rng = np.random.default_rng(order)
    coefficients, x = draw(rng, (12,), float), rng.uniform(3, 8, 20)
    curve = interpolate.BSpline(np.arange(13 + order) - (order + 1) / 2, coefficients, order)
    *derivatives, beyond = _all_derivatives(coefficients, x, order, backend)
    for n, derivative in enumerate(derivatives, 1):
        assert_as_scipy(derivative, curve(x, n))
    assert not np.any(beyond)


@functools.partial(jax.jit, static_argnums=(3, 4))
def _gradients(grid, points, cval, mode, backend):
    def total(grid, points, cval):
        return map_coordinates(grid, points, 3, mode, cval, backend=backend).sum()

    return jax.grad(total, (0, 1, 2))(grid, points, cval)


@pytest.mark.parametrize("mode", ["constant", "nearest", "scipy-wrap"])
def test_gradients_pass_through_the_filter(backend, x64, mode):
    rng = np.random.default_rng(0)
    grid, points = draw(rng, (3, 4), float), rng.uniform(-3, 6, (2, 20))
    by_grid, by_points, by_cval = _gradients(grid, points, 0.7, mode, backend)

    def oracle(grid=grid, points=points, cval=0.7):
        return scipy_lookup(grid, points, 3, mode, cval)

    nodes = [oracle(node.reshape(3, 4), cval=0).sum() for node in np.eye(12)]
    assert_as_scipy(by_grid, np.reshape(nodes, (3, 4)))
    assert_as_scipy(by_cval, oracle(0 * grid, cval=1).sum())
    # Central differences with a step of 1e-5 are good to its square, times the third derivative.
    steps = 1e-5 * np.eye(2)[..., None]
    slopes = [(oracle(points=points + h) - oracle(points=points - h)) / 2e-5 for h in steps]
    np.testing.assert_allclose(by_points, slopes, rtol=0, atol=1e-8)


@pytest.mark.parametrize(("order", "mode"), [(1, "mirror"), (3, "constant"), (4, "nearest")])
def test_spline(backend, x64, order, mode):
    rng = np.random.default_rng(order)
    grid, points = draw(rng, (5, 6), float), draw_points(rng, (5, 6), (30,), float)
    result = Spline(grid, order, mode, 0.7)(points, backend=backend)
    assert_as_scipy(result, scipy_lookup(grid, points, order, mode, 0.7))


def test_spline_is_a_pytree_that_filters_once():
    rng = np.random.default_rng(0)
    grids, points = draw(rng, (2, 6, 3), np.float16), draw_points(rng, (6,), (9,))
    splines = jax.jit(jax.vmap(lambda grid: Spline(grid, 3, cval=2, channel_axis=-1)))(grids)
    call = jax.jit(jax.vmap(lambda spline: spline(list(points))))
    assert "spline_filter" not in str(call.trace(splines).jaxpr)
    expected = np.apply_along_axis(scipy_lookup, 1, grids, points, 3, "constant", 2)
    assert call(splines).dtype == np.float16
    assert_close(call(splines), expected, 16)


@pytest.mark.parametrize(("order", "mode"), [(3, "constant"), (3, "wrap"), (5, "mirror")])
@pytest.mark.parametrize("spoiler", [np.nan, np.inf])
def test_a_nan_spreads_only_as_far_as_the_filter_reaches(backend, order, mode, spoiler):
    image = np.ones((100, 130), np.float32)
    image[40, 70] = spoiler
    points = np.float32([[40, 42, 40, 2, 97, 40], [70, 71, 128, 70, 70, 2]])
    result = np.asarray(map_coordinates(image, points, order, mode, backend=backend))
    assert not np.isfinite(result[:2]).any()
    assert_close(result[2:], np.ones(4), 32)


def test_a_huge_cval_does_not_spoil_the_centre(backend):
    lowest = np.finfo(np.float32).min
    image = np.ones((64, 64), np.float32)
    assert_close(map_coordinates(image, [32.0, 32.0], 3, cval=lowest, backend=backend), 1.0, 16)
