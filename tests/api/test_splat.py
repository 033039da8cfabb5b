"""`splat`. Its adjoint identity at every order and mode is in test_splines.py."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import (
    assert_close,
    draw,
    draw_nest,
    draw_points,
    quick_jit,
    stock_lookup,
    with_derivatives,
)

from jaxinterp import map_coordinates, splat

# The grid's shape, the mode, the channel axis, and the shapes of the values and the points.
CASES = [
    ((6,), "mirror", None, (19,), (19,)),
    ((4, 5), ("wrap", "constant"), 0, (3, 5, 4), (5, 4)),
    ((3, 4, 2), "nearest", -1, (19, 2), (19,)),
    ((4, 5), "constant", None, (), (19,)),
    ((4, 5), "reflect", 0, (3, 4), (5, 4)),
    ((6,), "constant", -1, (2, 5, 1, 3), (1, 1, 4)),
]


@functools.cache
def _case(index, backend):
    shape, mode, channel_axis, own, points = CASES[index]
    rng = np.random.default_rng(index)
    nest, shapes = draw_nest(rng, [own, (len(shape), *points)], index % 3)
    args = draw(rng, shapes[0]), draw_points(rng, [min(shape)], shapes[1])[0]

    def ours(values, points):
        return splat(values, points, shape, 1, mode, channel_axis=channel_axis, backend=backend)

    def transposed(values, points):
        values, *components = jnp.broadcast_arrays(values, *points)
        grid = jnp.zeros(shape)
        return jax.vjp(lambda grid: stock_lookup(grid, components, 1, mode), grid)[1](values)[0]

    if channel_axis is not None:
        transposed = jax.vmap(transposed, (channel_axis, None), channel_axis)
    f = transposed if backend == "stock" else ours
    return functools.partial(quick_jit(with_derivatives(nest(f))), *args)


@pytest.mark.parametrize("index", range(len(CASES)))
def test_values_and_derivatives_as_the_transpose_of_stock(backend, index):
    assert_close(_case(index, backend)(), _case(index, "stock")(), 32)


@pytest.mark.parametrize("prefilter", [True, False])
def test_adjoint_with_complex_channels_and_a_mode_for_each_axis(backend, prefilter):
    rng, modes = np.random.default_rng(0), ("nearest", "scipy-constant")
    grid, values = draw(rng, (4, 5, 2), np.complex64), draw(rng, (30, 2), np.complex64)
    points = draw_points(rng, (4, 5), (30,))
    options = dict(channel_axis=-1, prefilter=prefilter, backend=backend)
    sampled = map_coordinates(grid, points, 2, modes, **options)
    adjoint = splat(values, points, (4, 5), 2, modes, **options)
    assert_close(np.vdot(grid, adjoint), np.vdot(sampled, values), values.size)


def test_as_segment_sum(backend):
    rng = np.random.default_rng(0)
    # Sums of integers are exact in any order. Both drop the ids that are out of range.
    values, ids = draw(rng, (200, 3), int).astype(np.float32), rng.integers(-2, 40, 200)
    result = splat(values, [ids], 37, 0, channel_axis=-1, backend=backend)
    np.testing.assert_array_equal(result, jax.ops.segment_sum(values, ids, 37), strict=True)


def test_integers_are_summed_exactly_at_order_0():
    result = splat(np.int32([2**24, 1, -5, 7, 9]), [np.float32([0, 0.25, 2, 3, np.nan])], 3, 0)
    np.testing.assert_array_equal(result, np.int32([2**24 + 1, 0, -5]), strict=True)


def test_booleans_are_counted():
    ids = jnp.array([0, 2, 2, 2])
    result = splat(np.array([True, True, False, True]), [ids], ids.max() + 1, 0)
    np.testing.assert_array_equal(result, np.int32([1, 0, 2]), strict=True)


def test_integers_become_floats_above_order_0(backend):
    result = splat(1, [[0.25, 1]], [3], 1, backend=backend)
    np.testing.assert_array_equal(result, np.float32([0.75, 1.25, 0]), strict=True)


def test_half_values_round_once(backend):
    result = splat(jnp.bfloat16(1), np.zeros((1, 4096)), 2, 1, backend=backend)
    np.testing.assert_array_equal(result, np.array([4096, 0], jnp.bfloat16), strict=True)


@pytest.mark.parametrize("order", [0, 1, 3])
def test_a_deposit_keeps_its_mass_and_drops_undefined_points(backend, order):
    points = np.float32([[0.3, -7.6, np.nan, np.inf, 1], [2.5, 1e9, 0, 0, np.nan]])
    values = np.float32([1, 2, np.nan, 8, 16])
    grid = np.asarray(
        splat(values, points, (4, 3), order, "wrap", prefilter=False, backend=backend)
    )
    assert grid.min() >= 0
    assert_close(grid.sum(), 3.0, grid.size)


def test_no_points_give_zeros():
    assert_close(splat(1.0, np.zeros((2, 0)), (2, 3), 3, "nearest"), np.zeros((2, 3)), 0)


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize(
    ("dtype", "value"), [("uint8", 200), ("int8", -100), ("uint16", 2**16 - 1), ("bool", 1)]
)
def test_narrow_integers_widen_as_in_sum(dtype, value, wide):
    values = np.full(3, value, dtype)
    with jax.enable_x64(wide):
        result = splat(values, np.zeros((1, 3), np.float32), 2, 0)
        assert result.dtype == jnp.sum(values).dtype
    assert result.tolist() == [3 * value, 0]


@pytest.mark.parametrize(
    ("value", "points", "dtype"),
    [
        (1.0, [np.float32([0.25])], np.float32),
        (1, [np.float32([0.25])], np.float32),
        (1j, [np.float32([0.25])], np.complex64),
        (1.0, [np.float16([0.25])], np.float32),
        (1.0, [np.float32([0.25]), 0.0], np.float32),
        (1.0, [np.float64([0.25])], np.float64),
        (1.0, [0.25], np.float64),
        (np.float64(1), [np.float32([0.25])], np.float64),
    ],
)
def test_a_python_number_is_weak(backend, x64, value, points, dtype):
    result = splat(value, points, (2, 1)[: len(points)], 1, backend=backend)
    expected = np.array([0.75 * value, 0.25 * value], dtype)
    np.testing.assert_array_equal(result.ravel(), expected, strict=True)


@pytest.mark.parametrize(
    "shape",
    [np.array([2, 3]), jnp.array([2, 3]), [np.int8(2), jnp.array(3)], range(2, 4)],
    ids=type,
)
def test_a_shape_may_be_made_of_concrete_arrays(shape):
    assert splat(1.0, [1, 2], shape, 0).tolist() == [[0, 0, 0], [0, 0, 1]]
