"""`RegularGridInterpolator`, against JAX's and SciPy's, and tables of up to six axes."""

import functools
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.interpolate import RegularGridInterpolator as Stock
from jax.sharding import AxisType, NamedSharding, PartitionSpec
from scipy.interpolate import RegularGridInterpolator as SciPy
from support import (
    assert_close,
    differentiate_twice,
    draw,
    draw_points,
    noise_like,
    precision,
    quick_jit,
    scipy_lookup,
    with_derivatives,
)

from jaxinterp import RegularGridInterpolator, map_coordinates

nan = np.nan
AXIS, VALUES = np.float32([0, 1, 3, 7]), np.float32([10, 20, 60, 80])


def draw_table(rng, sizes, trailing=(), count=60):
    """Axes, values, and positions that are mostly inside, with some on nodes and on ties."""
    axes = [np.float32(np.cumsum(rng.integers(2, 6, n)) / 4 - 3) for n in sizes]
    columns = []
    for axis in axes:
        special = rng.choice([*axis, *(axis[1:] + axis[:-1]) / 2], count)
        anywhere = rng.uniform(axis[0] - 0.2, axis[-1] + 0.2, count)
        columns.append(np.where(rng.random(count) < 0.3, special, anywhere))
    return axes, draw(rng, (*sizes, *trailing)), np.stack(columns, -1, dtype=np.float32)


def sampler(kind, method="linear", **options):
    def sample(axes, values, fill_value, xi):
        with jax.numpy_rank_promotion("allow" if kind is Stock else "raise"):
            return kind(axes, values, method, fill_value=fill_value)(xi, **options)

    return sample


@functools.cache
def compiled(kind, method, *twice, **options):
    """A sampler's derivatives, compiled once for all instruction sets."""
    f = sampler(kind, method, **options)
    return quick_jit(differentiate_twice(f, *twice) if twice else with_derivatives(f))


@pytest.mark.parametrize(
    ("sizes", "trailing", "method", "fill_value"),
    [
        ((100,), (), "linear", None),
        ((2, 19), (3,), "linear", np.float32([1, 2, 3])),
        ((5, 3, 4), (), "linear", np.float32(-1)),
        ((3, 2, 4, 3), (), "linear", None),
        ((18, 4), (2, 3), "nearest", np.float32(0.5)),
        ((3, 4, 2, 2, 3), (), "nearest", None),
    ],
)
def test_values_and_derivatives_match_jax(sizes, trailing, method, fill_value, backend):
    axes, values, xi = draw_table(np.random.default_rng(0), sizes, trailing)
    args = axes, values, fill_value, xi.reshape(4, -1, len(sizes))
    actual = compiled(RegularGridInterpolator, method, backend=backend)(*args)
    assert_close(actual, compiled(Stock, method)(*args), 32)


@pytest.mark.parametrize(("outer", "inner"), [("jvp", "vjp"), ("vjp", "vjp")])
def test_second_derivatives_match_jax(outer, inner, backend):
    axes, values, xi = draw_table(np.random.default_rng(1), (4, 5), count=20)
    args = axes, values, np.float32(2), xi
    actual = compiled(RegularGridInterpolator, "linear", outer, inner, backend=backend)(*args)
    assert_close(actual, compiled(Stock, "linear", outer, inner)(*args), 32)


@pytest.mark.parametrize("size", [2, 17, 18, 33, 34, 1000])
def test_every_node_is_in_the_cell_below_it(size):
    (axis,), values, _ = draw_table(np.random.default_rng(2), (size,))
    slope = quick_jit(jax.grad(lambda x: RegularGridInterpolator([axis], values)(x).sum()))
    expected = np.diff(values) / np.diff(axis)
    assert_close(slope(axis), np.append(expected[0], expected), 4)


@pytest.mark.parametrize("fill_value", [nan, None])
@pytest.mark.parametrize("method", ["linear", "nearest"])
def test_decreasing_axes_and_an_axis_of_one_node_match_scipy(method, fill_value, backend):
    axes, values, xi = draw_table(np.random.default_rng(3), (20, 4, 1), (2,))
    axes[0], xi[::2, 2], xi[-1, 0] = axes[0][::-1], axes[2][0], axes[0][0]
    expected = SciPy(axes, np.float64(values), method, False, fill_value)(xi)
    ours = sampler(RegularGridInterpolator, method, backend=backend)
    assert_close(quick_jit(ours)(axes, values, fill_value, xi), expected, 16)


def test_a_decreasing_axis_has_the_derivatives_of_its_reverse():
    (axis,), values, xi = draw_table(np.random.default_rng(4), (6,))

    def flipped(axes, values, *others):
        return sampler(RegularGridInterpolator)([axes[0][::-1]], values[::-1], *others)

    args = [axis], values, None, xi
    expected = compiled(Stock, "linear")(*args)
    assert_close(quick_jit(with_derivatives(flipped))(*args), expected, 32)


@pytest.mark.parametrize(
    ("rank", "xi"),
    [
        (1, np.float32([0.5, 2, 9])),
        (1, (np.float32([[0.5], [2]]),)),
        (2, np.float32([0.5, 2])),
        (2, np.float32([0.5, 2, 3, 4])),
        (2, (0.5, 2)),
        (2, (np.float32([[0.5], [-1], [6]]), np.int32([2, 3]))),
        (2, np.zeros((0, 3, 2), np.float32)),
    ],
)
def test_every_form_of_xi_matches_jax(rank, xi):
    args = [AXIS] * rank, draw(np.random.default_rng(5), (4,) * rank + (2,)), nan, xi
    assert_close(*(quick_jit(sampler(kind))(*args) for kind in (RegularGridInterpolator, Stock)), 8)


@pytest.mark.parametrize("method", ["linear", "nearest"])
@pytest.mark.parametrize(
    ("axis", "values", "xi"),
    [
        ("int32", "int32", "int32"),
        ("int8", "bool", "float32"),
        ("float16", "float16", "float16"),
        ("float32", "bfloat16", "float32"),
        ("float32", "complex64", "float64"),
        ("float64", "float32", "float32"),
        ("int64", "uint8", "int32"),
    ],
)
def test_dtypes_match_jax(axis, values, xi, method):
    with precision(axis, values, xi):
        args = [AXIS.astype(axis)], VALUES.astype(values), nan, np.array([0, 2, 6, 9], xi)
        expected = quick_jit(sampler(Stock, method))(*args)
        with jax.numpy_dtype_promotion("strict"):
            actual = sampler(RegularGridInterpolator, method)(*args)
    np.testing.assert_array_equal(actual, expected, strict=True)


def test_integer_positions_are_subtracted_exactly():
    def sample(dtype, axis, xi):
        table = RegularGridInterpolator([np.array(axis, dtype)], [0.0, 4], fill_value=None)
        return table(np.array(xi, dtype)).tolist()

    assert sample("int32", [2**30, 2**30 + 4], [2**30 + 1]) == [1]
    assert sample("uint8", [8, 12], [7]) == [-1]
    assert sample("int8", [-100, 100], [50]) == [3]


def test_a_long_axis_keeps_the_fraction(backend):
    axis = np.arange(-(2**20), 2, dtype=np.float32)
    table = RegularGridInterpolator([axis], np.maximum(axis, 0))
    assert table(np.float32([2**-10]), backend=backend).tolist() == [2**-10]


@pytest.mark.parametrize(("method", "inside"), [("linear", 30), ("nearest", 20)])
def test_nan_and_infinite_positions_touch_no_gradient(method, inside, backend):
    def sample(values):
        table = RegularGridInterpolator([AXIS], values, method, fill_value=-1)
        return table(np.float32([nan, np.inf, -np.inf, 1.5]), backend=backend)

    result, pullback = jax.vjp(sample, VALUES)
    np.testing.assert_array_equal(result, [nan, -1, -1, inside])
    (gradient,) = pullback(np.ones(4, np.float32))
    assert gradient.tolist() == ([0, 0.75, 0.25, 0] if method == "linear" else [0, 1, 0, 0])


def test_a_table_is_a_pytree():
    axes, values, xi = draw_table(np.random.default_rng(6), (3, 20))
    tables = [RegularGridInterpolator([s * x for x in axes], s * values) for s in (1, -2)]
    stacked = jax.tree.map(lambda *x: jnp.stack(x), *tables)
    actual = jax.vmap(lambda table, xi: table(xi))(stacked, np.stack([xi, -2 * xi]))
    expected = SciPy(axes, values, bounds_error=False)(xi)
    assert_close(actual, np.stack([expected, -2 * expected]), 8)

    gradient = jax.grad(lambda table: table(np.float32([2])).sum())
    table = RegularGridInterpolator([AXIS], VALUES)
    assert gradient(table).values.tolist() == [0, 0.5, 0.5, 0]
    assert gradient(pickle.loads(pickle.dumps(table))).grid[0].tolist() == [0, -10, -10, 0]
    assert repr(table) == "jaxinterp.RegularGridInterpolator(ndim=1, shape=(4,), method='linear')"


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_sharded_positions_are_not_gathered(kind):
    axes, values, xi = draw_table(np.random.default_rng(7), (40, 3), count=64)

    def step(axes, values, xi):
        def loss(*args):
            return (sampler(RegularGridInterpolator)(*args[:2], 0.0, args[2]) ** 2).sum()

        return jax.grad(loss, (0, 1, 2))(axes, values, xi)

    expected = quick_jit(step)(axes, values, xi)
    mesh = jax.make_mesh((jax.device_count(),), ("x",), axis_types=(kind,))
    with jax.set_mesh(mesh):
        xi = jax.device_put(xi, NamedSharding(mesh, PartitionSpec("x")))
        compiled = quick_jit(step).lower(axes, values, xi).compile()
        assert "all-gather" not in compiled.as_text()
        assert_close(compiled(axes, values, xi), expected, 64)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        (dict(points=[[0, 1, 3, 2]]), ValueError, r"points\[0\] must increase or decrease"),
        (dict(points=[[0, 1, 1, 2]]), ValueError, "strictly, but does not(?! once)"),
        (dict(points=[[0, 1, nan, 2]]), ValueError, "strictly"),
        (dict(points=[1e9 + np.arange(4.0)]), ValueError, "once rounded to float32"),
        (dict(points=AXIS), ValueError, r"points\[0\] must be 1-D"),
        (dict(points=[AXIS[:3]]), ValueError, r"of shape \(4,\), but holds the shapes \[\(3,\)\]"),
        (dict(points=[AXIS, AXIS]), ValueError, "for each of the first axes"),
        (dict(points=[]), ValueError, "for each of the first axes"),
        (dict(points=[AXIS * 1j]), TypeError, "floating-point or integer"),
        (dict(method="cubic"), ValueError, "method must be one of"),
        (dict(bounds_error=True), NotImplementedError, "cannot raise"),
        (dict(fill_value=1j), ValueError, "fill_value is complex"),
        (dict(xi=np.ones((1, 5))), ValueError, r"\[..., 1\] for this table, not \(1, 5\)"),
        (dict(xi=(1, 2)), ValueError, "1 axes, but xi is a tuple of 2"),
        (dict(xi=np.array([1j])), TypeError, "xi must be floating-point or integer"),
    ],
)
def test_bad_arguments_raise_even_under_jit(changes, error, message):
    arguments = dict(points=[AXIS], values=VALUES, xi=AXIS) | changes
    xi = arguments.pop("xi")
    with pytest.raises(error, match=message):
        jax.jit(lambda: RegularGridInterpolator(**arguments)(xi))()


@pytest.mark.parametrize(
    ("sizes", "order", "mode"),
    [
        ((3, 4, 2, 5), 1, "constant"),
        ((3, 1, 2, 5), 1, "wrap"),
        ((2, 3, 1, 4, 3), 0, "mirror"),
        ((3, 2, 3, 2, 4, 3), 0, "nearest"),
        ((3, 2, 3, 2, 4, 3), 1, "nearest"),
    ],
)
def test_four_to_six_even_axes_match_scipy(sizes, order, mode, backend):
    rng = np.random.default_rng(8)
    # No point is on a node or a tie, so that a small step stays in its cell.
    grid, points = draw(rng, sizes), draw_points(rng, sizes, (50,)) + np.float32(2**-16)
    lookup = functools.partial(map_coordinates, order=order, mode=mode, backend=backend)
    cotangent, probe = noise_like((points[0], grid), 0)

    def run(grid, points):
        values, pullback = jax.vjp(lookup, grid, points)
        return values, *pullback(cotangent)

    values, by_grid, by_points = quick_jit(run)(grid, points)
    expected = scipy_lookup(grid, points, order, mode)
    steps = 2.0**-18 * np.eye(len(sizes))[..., None]
    slopes = [(scipy_lookup(grid, points + h, order, mode) - expected) / h.max() for h in steps]
    assert_close((values, by_points), (expected, cotangent * np.stack(slopes)), 2 ** len(sizes))
    assert_close(jnp.vdot(by_grid, probe), cotangent @ scipy_lookup(probe, points, order, mode), 50)
