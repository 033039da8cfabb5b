"""`mode="extrapolate"`, and lookups at points that are located already."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.ndimage import map_coordinates as stock
from scipy.interpolate import RegularGridInterpolator
from support import (
    assert_close,
    differentiate_twice,
    draw,
    draw_points,
    precision,
    quick_jit,
    with_derivatives,
)

from jaxinterp import Spline, map_coordinates, map_product, splat
from jaxinterp._core.form import Factor, Form
from jaxinterp._core.labels import Operand, core
from jaxinterp._core.options import Options
from jaxinterp._core.stencil import Extent, Stencil
from jaxinterp._core.weights import bspline
from jaxinterp._primitives.lookup import evaluate

X = np.float32([10, 20, 40, 80])


def padded_lookup(grid, points, modes, cval=0.0):
    """Stock JAX, on a grid that is continued in straight lines beyond `draw_points`' reach."""
    points = list(points)
    for axis, (mode, size) in enumerate(zip(modes, grid.shape, strict=True)):
        if mode == "extrapolate":
            margin = 2 * size + 4
            index = np.arange(-margin, size + margin)
            cell = np.clip(index, 0, size - 2)
            t = np.float32(index - cell)[:, None]
            matrix = np.eye(size, dtype="f")[cell] * (1 - t) + np.eye(size, dtype="f")[cell + 1] * t
            grid = jnp.moveaxis(jnp.tensordot(matrix, grid, (1, axis)), 0, axis)
            points[axis] += margin
    return stock(grid, points, 1, "constant", cval)


@pytest.mark.parametrize("shape", [(2,), (5, 3), (3, 4, 2), (3, 2, 4, 3)])
def test_values_match_scipy(shape, backend):
    rng = np.random.default_rng(0)
    grid, points = draw(rng, (*shape, 3)), draw_points(rng, shape, (50,))
    oracle = RegularGridInterpolator([*map(np.arange, shape)], np.float64(grid), "linear", False)
    oracle.fill_value = None
    result = map_coordinates(grid, points, 1, "extrapolate", channel_axis=-1, backend=backend)
    assert_close(result, oracle(points.T), 4 * 2 ** len(shape))


@functools.cache
def derivatives(lookup, *static, **options):
    """The value, first derivatives and a second, compiled once for all instruction sets."""

    def f(grid, points):
        return lookup(grid, points, *static, **options)

    twice = differentiate_twice(f, "jvp", "vjp")
    return quick_jit(lambda *args: (with_derivatives(f)(*args), twice(*args)))


@pytest.mark.parametrize("modes", [("extrapolate",) * 2, ("constant", "extrapolate")])
def test_derivatives_match_stock_jax_on_a_continued_grid(modes, backend):
    rng = np.random.default_rng(1)
    args = draw(rng, (4, 3)), draw_points(rng, (4, 3), (40,))
    actual = derivatives(map_coordinates, 1, modes, 0.5, backend=backend)(*args)
    assert_close(actual, derivatives(padded_lookup, modes, 0.5)(*args), 40)


@pytest.mark.parametrize(
    ("dtype", "points", "expected"),
    [
        ("float32", [-0.5, 3, 4.5, 2.0**40, -(2.0**31)], [0, 3, 9, 2.0**42, -(2.0**32)]),
        ("float32", [np.inf, -np.inf, np.nan], [np.nan] * 3),
        ("int32", [-2, 1, 5, 2**31 - 1, -(2**31)], [-3, 3, 11, 2.0**33, -(2.0**32)]),
        ("uint32", [1, 2**32 - 1], [3, 2.0**34]),
        ("int64", [-2, 2**40], [-3, 2.0**42]),
    ],
)
def test_far_and_undefined_points(dtype, points, expected, backend):
    grid = np.float32([1, 3, -1, 3])
    with precision(dtype):
        result = map_coordinates(grid, [np.array(points, dtype)], 1, "extrapolate", backend=backend)
    np.testing.assert_allclose(result, expected, rtol=4 * 2.0**-23)


def test_slopes_and_an_axis_of_one_node(backend):
    def total(grid, points):
        return map_coordinates(grid, points, 1, "extrapolate", backend=backend).sum()

    points = np.float32([[1e30, -7, 0, 0.5], [-1, 1, 3, 9]])
    value, (grid, slopes) = jax.value_and_grad(total, (0, 1))(X[None], points)
    assert value == 0 + 20 + 80 + 320
    assert grid.tolist() == [[2, 0, -6, 8]]
    assert slopes.tolist() == [[0, 0, 0, 0], [10, 20, 40, 40]]


def test_order_0_is_nearest(backend):
    points = np.float32([[-np.inf, -3, 0.5, 7, np.inf]])
    result = map_coordinates(X, points, 0, "extrapolate", backend=backend)
    assert result.tolist() == [10, 10, 20, 80, 80]


def test_the_other_functions_extrapolate(backend):
    points, how = np.float32([[-0.5, 4]]), dict(mode="extrapolate", backend=backend)
    assert Spline(X, 1, "extrapolate")(points, backend=backend).tolist() == [5, 120]
    assert map_product([X, X], [points, points], 1, **how).tolist() == [25, 14400]
    undefined = np.float32([[-0.5, 4, np.inf]])
    assert splat(1.0, undefined, 4, 1, **how).tolist() == [1.5, -0.5, -1, 2]
    # Integers saturate, and integer coordinates do not merely copy a node.
    assert map_coordinates(np.uint8(X), [np.int32([-2, 4, 9])], 1, **how).tolist() == [0, 120, 255]


@pytest.mark.parametrize("mode", ["extrapolate", ("wrap", "extrapolate")])
def test_higher_orders_raise(mode):
    with pytest.raises(NotImplementedError, match="'extrapolate' takes order 0 or 1, not 2"):
        map_coordinates(np.ones((4, 4)), [0.5, 0.5], 2, mode)


def test_located_points_keep_their_node_and_fraction(backend):
    nodes = np.int32([0, 1, 1, 2, 3, 2**31 - 1, -(2**31), 1])
    fractions = np.float32([1, 0, -0.5, 2, 0.25, 0.5, 0.5, np.nan])
    stencil = Stencil.plain(bspline(1), (Extent(4, "extrapolate"),))

    def lookup(grid, fractions):
        coords, first = (Operand((0,), fractions),), (Operand((0,), nodes),)
        factor = Factor(Operand((core(0),), grid), coords, None, stencil, first)
        return evaluate(Form(Operand((0,)), (factor,), X.dtype), Options(backend, True))

    values, pullback = jax.vjp(lookup, X, fractions)
    grid, slopes = pullback(np.ones(8, np.float32))
    np.testing.assert_array_equal(values, [20, 20, 10, 120, 80, 80, 10, np.nan])
    np.testing.assert_array_equal(slopes, [10, 20, 20, 40, 0, 0, 0, np.nan])
    np.testing.assert_array_equal(grid, [1, 3.5, -1.5, 4])
