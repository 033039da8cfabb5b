"""The transformations and debugging modes other than differentiation, vmap and export."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import checkify, jet
from support import assert_close, draw, quick_jit, scipy_lookup, stock

import jaxinterp
from jaxinterp._backends.native import library

_rng = np.random.default_rng(0)
GRID = draw(_rng, (5, 6))
# On the last node, outside, with taps on both sides of an edge, and inside.
POINTS = np.float32([[4, -7.25, -0.25, 4.5, 1.75, 2.125], [5, 2.5, 1.25, 5.25, -0.75, 3.625]])

LINEAR = functools.partial(jaxinterp.map_coordinates, order=1, cval=1.5)
STOCK = functools.partial(stock, order=1, cval=1.5)
FUNCTIONS = {
    "linear": LINEAR,
    "cubic": lambda x, c: jaxinterp.map_coordinates(x, c, 3, ("constant", "scipy-wrap"), x[0, 0]),
    "Spline": lambda x, c: jaxinterp.Spline(x, 0, cval=1.5)(c),
    "splat": lambda x, c: jaxinterp.splat(x[0], c, x.shape, 1),
    "map_product": lambda x, c: jaxinterp.map_product([x, x[0]], [c, c[:1]], 1),
    "grid_sample": lambda x, c: jaxinterp.grid_sample(
        x[None, None], jaxinterp.affine_grid(c[None, :, :3] / 7, (1, 1, 2, 3))
    ),
}
every_function = pytest.mark.parametrize("f", FUNCTIONS.values(), ids=FUNCTIONS)


def gradients(f):
    return jax.value_and_grad(lambda *args: (f(*args) ** 2).sum(), (0, 1))


def scanned(f):
    def flow(grid, points):
        return lax.scan(lambda c, _: (c + f(grid, c)[None] / 4, None), points, length=3)[0]

    return flow


def looped(f):
    def flow(grid, points):
        def step(state):
            return state[0] + 1, state[1] + f(grid, state[1])[None] / 4

        return lax.while_loop(lambda state: state[0] < 3, step, (0, points))[1]

    return lambda *args: jax.jvp(flow, args, args)


def branched(f):
    def either(grid, points):
        return lax.cond(grid[0, 0] > 0, f, lambda x, c: f(-x, c + 1), grid, points)

    return lambda grid, points: jax.vmap(gradients(either), (0, None))(
        jnp.stack([grid, -grid]), points
    )


def transposed(f):
    def adjoint(grid, points):
        sample = functools.partial(f, coordinates=points, cval=0.0)
        once = jax.linear_transpose(sample, grid)
        return once(points[0]), jax.linear_transpose(once, points[0])((grid,))

    return adjoint


TRANSFORMATIONS = {
    "remat": lambda f: gradients(jax.checkpoint(f)),
    "scan": lambda f: gradients(scanned(f)),
    "remat in scan": lambda f: gradients(scanned(jax.checkpoint(f))),
    "while_loop": looped,
    "cond": branched,
    "linear_transpose": transposed,
}


@pytest.mark.parametrize("name", TRANSFORMATIONS)
def test_as_stock(name):
    transform, before = TRANSFORMATIONS[name], library.calls()
    actual = quick_jit(transform(LINEAR))(GRID, POINTS)
    assert_close(actual, quick_jit(transform(STOCK))(GRID, POINTS), terms=16)
    assert library.calls() > before or jax.default_backend() != "cpu"


def test_the_transpose_of_a_spline_is_splat():
    sample = functools.partial(jaxinterp.map_coordinates, coordinates=POINTS, order=3)
    (actual,) = jax.linear_transpose(sample, GRID)(GRID[0])
    assert_close(actual, jaxinterp.splat(GRID[0], POINTS, GRID.shape, 3), terms=16)


def along(t, grid, points):
    """The path whose derivatives at 0 `taylor` gives to jet."""
    return grid * (1 + t - t**2 / 2), points * (1 + t / 4) + t**2 / 2 + t**3 / 12


def taylor(f, grid, points):
    ones = jnp.ones_like(points)
    series = [(grid, -grid, jnp.zeros_like(grid)), (points / 4, ones, ones / 2)]
    return tuple(jet.jet(f, (grid, points), series)[1])


def _linear(x, c, cval=0.0):
    return scipy_lookup(x, c, 1, "constant", cval)


def _cubic(x, c):
    lines = np.transpose([scipy_lookup(line, c[1:], 3, "scipy-wrap") for line in x])
    points = zip(lines, c[0], strict=True)
    return np.ravel([scipy_lookup(line, [[y]], 3, "constant", x[0, 0]) for line, y in points])


def _splat(x, c):
    return np.reshape(
        [_linear(node.reshape(x.shape), c) @ x[0] for node in np.eye(x.size)], x.shape
    )


def _grid_sample(x, c):
    centres = np.broadcast_arrays([-2 / 3, 0, 2 / 3], [[-0.5], [0.5]], 1)
    positions = np.tensordot(c[:, :3] / 7, centres, 1)[::-1]
    return _linear(x, ((positions + 1) * np.reshape(x.shape, (2, 1, 1)) - 1) / 2)[None, None]


ON_SCIPY = {
    "linear": functools.partial(_linear, cval=1.5),
    "cubic": _cubic,
    "Spline": lambda x, c: scipy_lookup(x, c, 0, "constant", 1.5),
    "splat": _splat,
    "map_product": lambda x, c: _linear(x, c) * _linear(x[0], c[:1]),
    "grid_sample": _grid_sample,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_jet_against_a_polynomial_fitted_to_scipy(name):
    # No point meets a knot on this short piece of the path, so the result is a polynomial there.
    points, times = POINTS + 1 / 16, np.linspace(-0.02, 0.02, 15)
    samples = np.array([ON_SCIPY[name](*along(t, GRID, points)) for t in times])
    fit = np.polynomial.polynomial.polyfit(times, samples.reshape(len(times), -1), 9)
    expected = tuple(math.factorial(k) * fit[k].reshape(samples.shape[1:]) for k in (1, 2, 3))
    actual = quick_jit(functools.partial(taylor, FUNCTIONS[name]))(GRID, points)
    assert_close(actual, expected, terms=64)


def test_jet_on_nodes_takes_the_cell_that_stock_takes():
    def path(t, grid, points):
        return STOCK(*along(t, grid, points))

    def nested(grid, points):
        f = functools.partial(path, grid=grid, points=points)
        return jax.jvp(lambda t: jax.jvp(f, (t,), (1.0,))[1], (0.0,), (1.0,))

    with jax.enable_x64():
        expected = quick_jit(nested)(GRID.astype(float), POINTS.astype(float))
    assert_close(quick_jit(functools.partial(taylor, LINEAR))(GRID, POINTS)[:2], expected, terms=64)


def test_jet_of_an_integer_lookup_is_zero():
    labels = np.arange(30, dtype=np.int32).reshape(5, 6)
    lookup = functools.partial(jaxinterp.map_coordinates, labels, order=0)
    result, (term,) = jet.jet(lookup, (POINTS,), [(POINTS,)])
    assert_close((result, term), (stock(labels, POINTS, 0), np.zeros(6)), terms=0)


@every_function
def test_checkify_reports_nan_and_nothing_else(f):
    checked = quick_jit(checkify.checkify(gradients(f), checkify.all_checks))
    assert checked(GRID, POINTS)[0].get() is None
    forward = quick_jit(checkify.checkify(f, checkify.nan_checks))
    assert "nan generated" in forward(GRID * np.nan, POINTS)[0].get()


@pytest.mark.parametrize("name", ["cubic", "Spline", "splat", "map_product"])
def test_debug_nans_is_quiet_op_by_op(name):
    f = FUNCTIONS[name]
    expected = quick_jit(gradients(f))(GRID, POINTS)
    with jax.debug_nans(True), jax.debug_infs(True), jax.disable_jit():
        assert_close(gradients(f)(GRID, POINTS), expected, terms=16)


def test_debug_nans_reports_a_nan_point():
    with jax.debug_nans(True):
        LINEAR(GRID, POINTS)
        with pytest.raises(FloatingPointError):
            jaxinterp.map_coordinates(GRID, np.full((2, 1), np.inf), 1, "wrap")


def test_a_donated_grid_is_not_overwritten_while_it_is_read():
    points = np.float32(np.indices(GRID.shape))[:, ::-1, ::-1] + 0.25
    grid = jnp.array(GRID)
    result = jax.jit(functools.partial(jaxinterp.map_coordinates, order=1), donate_argnums=0)(
        grid, points
    )
    assert grid.is_deleted()
    assert_close(result, stock(GRID, points, 1), terms=4)


@pytest.mark.parametrize("enabled", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_x64(enabled, dtype):
    args = GRID.astype(dtype) / 3, POINTS.astype(dtype)
    with jax.enable_x64(enabled):
        actual, expected = (quick_jit(gradients(f))(*args) for f in (LINEAR, STOCK))
    assert jax.tree.map(lambda x: x.dtype, actual) == jax.tree.map(lambda x: x.dtype, expected)
    assert_close(actual, expected, terms=16)
