"""Exact values at orders 0 and 1: what stock JAX gives, and what it gets wrong."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify
from support import MODES, assert_close, precision

from jaxinterp import map_coordinates

pytestmark = pytest.mark.every_instruction_set

nan, inf = np.nan, np.inf
X = np.float32([10, 20, 40, 80])
PERIODIC = ("wrap", "mirror", "reflect")


class Line(NamedTuple):
    """Runs a 1-D case along one axis of a grid that is constant along the others."""

    rank: int
    axis: int
    dtype: str
    backend: str

    def embed(self, data, x):
        others = [i for i in range(self.rank) if i != self.axis]
        shape = [2 if i in others else len(data) for i in range(self.rank)]
        components = [jnp.full_like(x, 0.5) if i in others else x for i in range(self.rank)]
        return jnp.broadcast_to(jnp.expand_dims(data, others), shape), jnp.stack(components)

    def __call__(self, x, mode="constant", cval=0, order=1, data=X, cotangent=1):
        # Every call has 8 points and a traced cval, so that they share a few programs.
        spare = (0, 8 - len(x))
        x, cotangent = np.broadcast_arrays(x, cotangent)
        arrays = data, np.pad(x, spare, constant_values=1), cval, np.pad(cotangent, spare)
        with precision(self.dtype):
            results = _run(self, order, mode, *(np.asarray(a, self.dtype) for a in arrays))
        values, grid, slopes, cval = map(np.asarray, results)
        return Result(values[: len(x)], grid, slopes[: len(x)], cval)


class Result(NamedTuple):
    values: np.ndarray
    grid_gradient: np.ndarray
    slopes: np.ndarray
    cval_gradient: np.ndarray


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _run(line, order, mode, data, x, cval, cotangent):
    def lookup(data, x, cval):
        return map_coordinates(*line.embed(data, x), order, mode, cval, backend=line.backend)

    values, pullback = jax.vjp(lookup, data, x, cval)
    return values, *pullback(cotangent)


@pytest.fixture(params=[(1, 0, "float32"), (2, 0, "float64"), (3, 2, "float32")], ids=str)
def line(request, backend):
    return Line(*request.param, backend)


def assert_equal(actual, expected):
    np.testing.assert_array_equal(np.asarray(actual, float), np.asarray(expected, float))


# Values at -0.5, 3.25, 4.5; slopes at -1, 0, 1, 3, 4; order 0 at -0.5, 0.5, 1.5, 4.5.
EDGES = {
    "constant": ([4.5, 59.75, -1], [10, 10, 20, -80, 0], [-1, 20, 40, -1]),
    "nearest": ([10, 80, 80], [0, 10, 20, 0, 0], [10, 20, 40, 80]),
    "wrap": ([45, 62.5, 15], [-70, 10, 20, -70, 10], [80, 20, 40, 20]),
    "mirror": ([15, 70, 30], [-10, 10, 20, -40, -20], [20, 20, 40, 20]),
    "reflect": ([10, 80, 60], [0, 10, 20, 0, -40], [10, 20, 40, 40]),
}


@pytest.mark.parametrize("mode", MODES)
def test_edges(line, mode):
    values, slopes, nearest = EDGES[mode]
    assert_equal(line([-0.5, 3.25, 4.5], mode, -1).values, values)
    assert_equal(line([-1, 0, 1, 3, 4], mode).slopes, slopes)
    assert_equal(line([-0.5, 0.5, 1.5, 4.5], mode, -1, order=0).values, nearest)


@pytest.mark.parametrize("mode", MODES)
def test_identity_is_exact(line, mode):
    data = np.float32([0.1, -7e10, 3e-8, 1 / 3])
    assert_equal(line([0, 1, 2, 3], mode, data=data).values, data)


@pytest.mark.parametrize("mode", MODES)
def test_order_0_rounds_without_adding_a_half(line, mode):
    below = np.nextafter(np.asarray(0.5, line.dtype), 0)
    result = line([below, -below], mode, order=0)
    assert_equal(result.values, [10, 10])
    assert_equal(result.grid_gradient, [2, 0, 0, 0])
    assert_equal(result.slopes, [0, 0])


@pytest.mark.parametrize("mode", MODES)
def test_neighbours_are_not_subtracted(line, mode):
    huge = 2.0 ** (np.finfo(line.dtype).maxexp - 1) * 1.75  # 3e38 in float32
    assert_equal(line([0.5], mode, data=[huge, -huge, 0, 0]).values, [0])


@pytest.mark.parametrize("mode", MODES)
def test_nan_data_passes_through_a_zero_weight(line, mode):
    assert_equal(line([0, 2], mode, data=[1, nan, 3, 4]).values, [nan, 3])


@pytest.mark.parametrize("order", [0, 1])
def test_taps_outside_ignore_data_and_cotangent(line, order):
    result = line([-3, 9], order=order, data=[nan, nan, inf, nan])
    assert_equal([result.values, result.slopes], np.zeros((2, 2)))
    assert_equal(line([-3, 9], order=order, cotangent=nan).grid_gradient, [0, 0, 0, 0])


def test_non_finite_cval_stays_where_it_has_weight(line):
    assert_equal(line([3, 3.5], cval=nan).values, [80, nan])
    assert_equal(line([3, 3.5], cval=nan, order=0).values, [80, nan])
    assert_equal(line([-2, -0.5, 0], cval=inf).values, [inf, inf, 10])
    assert_equal(line([7, 1.5], cval=nan).slopes, [0, 20])


def test_cval_is_differentiable(line):
    assert_equal(line([-0.25]).cval_gradient, 0.25)
    assert_equal(line([-0.25, 1, 9, nan], cval=nan).cval_gradient, 1.25)
    assert_equal(line([-0.25, -1, 9, nan], order=0).cval_gradient, 2)
    assert_equal(line([-0.25, 3.5], cval=2).slopes, [8, -78])


@pytest.mark.parametrize("mode", MODES)
def test_nan_points_give_nan_and_add_nothing(line, mode):
    for cotangent in ([1, 0], [1, 1], [1, nan]):
        linear = line([2.5, nan], mode, -1, cotangent=cotangent)
        assert_equal([linear.values, linear.slopes], [[60, nan], [40, nan]])
        assert_equal(linear.grid_gradient, [0, 0, 0.5, 0.5])
        nearest = line([2.5, nan], mode, -1, order=0, cotangent=cotangent)
        assert_equal(nearest.values, [80, nan])
        assert_equal(nearest.grid_gradient, [0, 0, 0, 1])


@pytest.mark.parametrize("order", [0, 1])
@pytest.mark.parametrize("mode", MODES)
def test_far_points(line, mode, order):
    finite = np.float32([2**31, -(2**31), 1e30, -3e38, 2**24 + 2])
    result = line([*finite, inf, -inf], mode, -1, order)
    if mode in PERIODIC:
        period = {"wrap": X, "mirror": [*X, 40, 20], "reflect": [*X, *X[::-1]]}[mode]
        assert_equal(result.values, [period[int(x) % len(period)] for x in finite] + [nan, nan])
        assert_equal(result.grid_gradient.sum(), len(finite))
    else:
        ends = [80, 10, 80, 10, 80, 80, 10]
        assert_equal(result.values, ends if mode == "nearest" else [-1] * 7)
        assert_equal(result.slopes, [0] * 7)
        assert_equal(result.grid_gradient, [3, 0, 0, 4] if mode == "nearest" else [0] * 4)


def test_scipy_constant_has_no_slope_outside(backend):
    line = Line(2, 1, "float32", backend)
    result = line([-0.5, 3.5, inf, 2.5], "scipy-constant", -1, data=[nan, 20, 40, 80])
    assert_equal([result.values, result.slopes], [[-1, -1, -1, 60], [0, 0, 0, 40]])
    assert_equal(result.grid_gradient, [0, 0, 0.5, 0.5])


def test_integers_round_half_away_from_zero(backend):
    ramp = (np.arange(300) // 2).astype(np.uint8)
    result = map_coordinates(ramp, np.float32([[280, 299, 1.5]]), 1, backend=backend)
    assert_equal(result, [140, 149, 1])
    # Once, after cval: the second is 0.5, and would be 0 if the tap inside were rounded first.
    result = map_coordinates(np.int8([-1, -4]), [[0.5, -0.5, 1.5]], 1, cval=2, backend=backend)
    assert_equal(result, [-3, 1, -1])


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64"])
def test_order_0_copies_integers(backend, dtype):
    data = np.array([[16777217, 5], [np.iinfo(dtype).max - 2, 7]], dtype)
    with precision(dtype):
        result = map_coordinates(data, np.float32([[0, 1], [0, 0]]), 0, backend=backend)
    np.testing.assert_array_equal(result, data[:, 0], strict=True)


@pytest.mark.parametrize("order", [0, 1])
@pytest.mark.parametrize(("dtype", "mode"), [("int16", "constant"), ("bool", "wrap")])
def test_nan_points_give_cval_for_integers(backend, dtype, mode, order):
    result = map_coordinates(np.zeros(4, dtype), [[nan, 1]], order, mode, 1, backend=backend)
    np.testing.assert_array_equal(result, np.array([1, 0], dtype), strict=True)


def test_coordinates_keep_their_precision(backend):
    stripes = (np.arange(4096) % 2).astype(np.float16)
    assert_equal(map_coordinates(stripes, [3000.25], 1, backend=backend), 0.25)
    # An integer past 2**24, beside a float that it must not be stacked with.
    components = [np.int32([2**24 + 1, 2**31 - 1]), np.float32([0.5, 0.5])]
    assert_equal(
        map_coordinates(np.stack([X, X], 1), components, 1, "wrap", backend=backend), [20, 80]
    )


@pytest.mark.parametrize(
    ("x", "mode", "expected"),
    [
        (np.uint32(2**32 - 1), "nearest", 80),
        (np.uint32(2**32 - 1), "mirror", 80),
        (np.int32(-(2**31)), "mirror", 40),
        (np.int64(2**32 + 1), "constant", 0),
        (np.int64(-(2**62) - 1), "wrap", 80),
        (np.uint64(2**64 - 3), "reflect", 40),
    ],
)
def test_integer_coordinates_do_not_overflow(backend, x, mode, expected):
    with precision(x.dtype):
        assert_equal(map_coordinates(X, [x], 0, mode, backend=backend), expected)


def test_weights_are_as_precise_as_the_data(backend):
    point = np.array([0.1, 0.3], jnp.bfloat16)
    flat = map_coordinates(np.full((2, 2), 1000, np.float32), point, 1, backend=backend)
    assert_close(flat, 1000.0, 2)
    x, y = np.float32([0.1, 0.3]).astype(float)
    with jax.enable_x64():
        corner = map_coordinates(np.diag([1.0, 0]), np.float32([x, y]), 1, backend=backend)
    assert_close(corner, (1 - x) * (1 - y), 2)


def test_complex_data(backend):
    assert map_coordinates(np.complex64([1 + 2j, 3 - 2j]), [0.25], 1, backend=backend) == 1.5 + 1j


@functools.partial(jax.jit, static_argnums=(2, 3))
def _grid_gradient(grid, points, order, backend):
    values, pullback = jax.vjp(lambda x: map_coordinates(x, points, order, backend=backend), grid)
    return pullback(jnp.ones_like(values))[0]


@pytest.mark.parametrize(("dtype", "rank", "order"), [(jnp.bfloat16, 1, 1), (jnp.float16, 2, 0)])
def test_half_gradients_round_once(backend, dtype, rank, order):
    grid = np.zeros((2,) * rank, dtype)
    gradient = _grid_gradient(grid, np.zeros((rank, 4096), np.float32), order, backend)
    assert gradient.dtype == dtype
    assert_equal(gradient.ravel(), [4096] + [0] * (grid.size - 1))


@functools.cache
def _checked(backend):
    lookup = functools.partial(map_coordinates, order=1, backend=backend)
    return jax.jit(checkify.checkify(lookup, checkify.index_checks))


def test_checkify_raises_no_false_alarm(backend):
    error, values = _checked(backend)(X, np.float32([[3, -9]]))
    assert error.get() is None
    assert_equal(values, [80, 0])


@pytest.mark.parametrize("mode", MODES)
def test_the_longest_axis(mode):
    def trace(size):
        grid = jax.ShapeDtypeStruct((size,), np.float32)
        return jax.jit(lambda x: map_coordinates(x, [[0.5]], 1, mode)).lower(grid).out_info

    assert trace(2**29).shape == (1,)
    with pytest.raises(ValueError, match=r"at most 2\*\*29"):
        trace(2**29 + 1)


def test_a_period_that_float32_cannot_hold(backend):
    size = 2**24 + 1
    grid = np.resize(np.arange(251, dtype=np.uint8), size)
    x = np.float32([-1, 2**24 + 2, 2**31, -1e30])
    result = map_coordinates(grid, x[None], 0, "wrap", backend=backend)
    assert_equal(result, [grid[int(each) % size] for each in x])


@pytest.mark.parametrize("channels", [2, 3, 5, 21])
def test_nan_stays_out_of_the_next_node_in_memory(backend, channels):
    # Vectors wider than the channels of a node or of a point also load the start of the next.
    grid, cotangent = np.ones((2, 2000, channels), np.float32)
    grid[2::3] = cotangent[1::2] = nan
    x = np.float32(3 * (np.arange(2000) // 4) + np.arange(2000) % 2 * 1e6 + 0.5)

    def lookup(grid, x):
        return map_coordinates(grid, [x], 1, channel_axis=-1, backend=backend)

    values, pullback = jax.vjp(lookup, grid, x)
    gradient, slopes = pullback(cotangent)
    assert (values[::2] == 1).all() and (slopes == 0).all()
    assert_equal(gradient[:3], np.outer([1, 1, 0], np.ones(channels)))
