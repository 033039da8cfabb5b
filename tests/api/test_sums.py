"""`weights`, `sum_axes` and `Affine`, against the expressions that they stand for on stock JAX."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import (
    MODES,
    assert_close,
    differentiate_twice,
    draw,
    draw_matrix,
    draw_nest,
    draw_points,
    noise_like,
    precision,
    quick_jit,
    scipy_lookup,
    spelled_out,
    stock_lookup,
    with_derivatives,
)

from jaxinterp import Affine, Spline, map_coordinates, map_product, splat

KINDS = ("array", "affine", "projective", "displaced", "flow", "rays")


class Case:
    """A random call, as a function of the data, the coordinates and the weights."""

    def __init__(self, function, seed, ranks=(1, 2, 2, 3)):
        rng = np.random.default_rng(seed)
        kind, rank = KINDS[seed % len(KINDS)], rng.choice(ranks)
        self.function, self.sizes = function, tuple(rng.integers(2, 7, rank).tolist())
        ndim = rank if kind == "flow" else rng.integers(1 + (kind == "rays"), 4)
        points = tuple(rng.choice([1, 2, 3, 5], ndim, p=[0.1, 0.3, 0.3, 0.3]).tolist())
        if kind == "array":
            coordinates = draw_points(rng, self.sizes, points)
        else:
            leading, shape = (points[:-1], points[-1:]) if kind == "rays" else ((), points)
            projective = kind == "projective" or rng.random() < 0.25
            matrix = draw_matrix(rng, self.sizes, leading, shape, projective)
            displaced = kind in ("displaced", "flow")
            offsets = draw_points(rng, [1] * rank, points) / 4 if displaced else None
            coordinates = Affine(None if kind == "flow" else matrix, shape, offsets)
        weights = draw(rng, [n if rng.random() < 0.7 else 1 for n in points])
        self.axis = [None, 0, -1][rng.integers(3)]
        self.options = {
            "order": int(rng.random() < 0.85),
            "mode": "constant" if rng.random() < 0.4 else str(rng.choice(MODES)),
            "channel_axis": self.axis,
        }
        if function is map_coordinates and rng.random() < 0.5:
            self.options["cval"] = 0.5
        self.sum_axes = tuple(i for i in range(ndim) if rng.random() < 0.5)
        data = draw(rng, self._with_channels(points if function is splat else self.sizes))
        self.args = data, coordinates, weights if rng.random() < 0.8 else None

    def _with_channels(self, shape):
        return {None: shape, 0: (2, *shape), -1: (*shape, 3)}[self.axis]

    def on(self, backend):
        return self._stock if backend == "stock" else functools.partial(self._ours, backend)

    def _ours(self, backend, data, points, weights):
        options = dict(self.options, weights=weights, backend=backend)
        if self.function is splat:
            return splat(data, points, self.sizes, **options)
        if self.function is map_product:
            data, points = [data, data + 1], [points, points]
        return self.function(data, points, sum_axes=self.sum_axes, **options)

    def _stock(self, data, points, weights):
        points = spelled_out(points, len(self.sizes)) if isinstance(points, Affine) else points
        lookup = functools.partial(stock_lookup, components=points, **self.options)
        if weights is not None and self.axis is not None:
            weights = jnp.expand_dims(weights, self.axis)
        weights = 1 if weights is None else weights
        if self.function is splat:
            return jax.vjp(lookup, jnp.zeros(self._with_channels(self.sizes)))[1](weights * data)[0]
        values = lookup(data) * lookup(data + 1) if self.function is map_product else lookup(data)
        return (weights * values).sum([i + (self.axis == 0) for i in self.sum_axes])


CASES = [(map_coordinates, seed) for seed in range(10)]
CASES += [(splat, seed) for seed in range(13, 18)] + [(map_product, seed) for seed in (18, 23)]


@functools.cache
def _first(function, seed, backend):
    case = Case(function, seed)
    return functools.partial(quick_jit(with_derivatives(case.on(backend))), *case.args)


@pytest.mark.parametrize(("function", "seed"), CASES)
def test_values_and_first_derivatives(backend, function, seed):
    assert_close(_first(function, seed, backend)(), _first(function, seed, "stock")(), 64)


@functools.cache
def _second(function, seed, backend):
    case, how = Case(function, seed, ranks=(1, 2)), ("jvp", "vjp")
    f = differentiate_twice(case.on(backend), how[seed // 2 % 2], how[seed % 5 > 0])
    return functools.partial(quick_jit(f), *case.args)


@pytest.mark.parametrize(
    ("function", "seed"),
    [*((map_coordinates, seed) for seed in range(30, 36)), (splat, 38), (map_product, 43)],
)
def test_second_derivatives(backend, function, seed):
    assert_close(_second(function, seed, backend)(), _second(function, seed, "stock")(), 256)


@functools.cache
def _mapped(seed, backend):
    rng = np.random.default_rng(seed)
    nest, shapes = draw_nest(rng, [(4, 5), (2, 3), (3, 4)], 2)
    grid, matrix, weights = (draw(rng, shape) for shape in shapes)

    def f(grid, matrix, weights):
        points = Affine(matrix, (3, 4))
        if backend == "stock":
            return (weights * stock_lookup(grid, spelled_out(points, 2), 1, "wrap")).sum(1)
        return map_coordinates(
            grid, points, 1, "wrap", weights=weights, sum_axes=1, backend=backend
        )

    def derivatives(*args):
        value, pullback = jax.vjp(f, *args)
        return jax.jvp(f, args, args)[1], pullback(value)

    # Both orders: the derivatives of a mapped call, and mapped derivatives.
    g = with_derivatives(nest(f)) if seed % 2 else nest(lambda *x: _flat(derivatives(*x)))
    return functools.partial(quick_jit(g), grid, np.round(matrix * 32) / 16, weights)


def _flat(tree):
    return jnp.concatenate([x.ravel() for x in jax.tree.leaves(tree)])


@pytest.mark.parametrize("seed", range(4))
def test_vmap(backend, seed):
    assert_close(_mapped(seed, backend)(), _mapped(seed, "stock")(), 64)


RNG = np.random.default_rng(0)
GRID, WEIGHTS = draw(RNG, (13, 14)), draw(RNG, (3, 5))
WARP = Affine(np.float32([[4.5, -0.75, 1.25], [-1.5, 3.25, 2]]), (3, 5))
POINTS = np.tensordot(WARP.matrix[:, :2], np.indices((3, 5)), 1)
POINTS = np.float32(POINTS + WARP.matrix[:, 2, None, None])


@pytest.mark.parametrize(
    ("order", "mode"),
    [(0, "scipy-constant"), (1, "scipy-wrap"), (2, "reflect"), (3, "constant"), (5, "nearest")],
)
def test_splines_and_the_modes_of_scipy(backend, order, mode):
    expected = (WEIGHTS * scipy_lookup(GRID, POINTS, order, mode, 2)).sum(0)
    spline = Spline(GRID, order, mode, 2.0)
    assert_close(spline(WARP, weights=WEIGHTS, sum_axes=0, backend=backend), expected, 64)


def test_cut_points_reach_no_sum_and_no_node(backend):
    lookups = scipy_lookup(GRID, POINTS, 1, "scipy-constant")
    options = dict(order=1, mode="scipy-constant", backend=backend)
    product = map_product([GRID] * 2, [WARP] * 2, weights=WEIGHTS, sum_axes=1, **options)
    assert_close(product, (WEIGHTS * lookups**2).sum(1), 16)
    weights = np.where(lookups == 0, np.nan, WEIGHTS)
    painted = splat(1.0, WARP, GRID.shape, weights=weights, **options)
    assert_close((painted * GRID).sum(), (WEIGHTS * lookups).sum(), 64)


@pytest.mark.parametrize("order", [0, 1, 3])
def test_a_nan_cval_reaches_only_the_sums_that_leave_the_grid(backend, order):
    points = np.float32([[[1, 2.5], [3, 20], [np.nan, 1]]])
    options = dict(order=order, cval=np.nan, backend=backend)
    sums = map_coordinates(GRID[0], points, weights=2.0, sum_axes=1, **options)
    inside = 2 * scipy_lookup(GRID[0], points[:, 0], order, "constant").sum()
    assert_close(sums, [inside, np.nan, np.nan], 16)


def test_the_gradient_in_cval_and_the_transpose_in_weights(backend):
    def total(cval, weights):
        options = dict(weights=weights, sum_axes=(0, 1), backend=backend)
        return map_coordinates(GRID, WARP, 1, cval=cval, **options)

    outside = scipy_lookup(0 * GRID, POINTS, 1, "constant", 1)
    assert_close(jax.grad(total)(jnp.float32(2), WEIGHTS), (WEIGHTS * outside).sum(), 16)
    (values,) = jax.linear_transpose(functools.partial(total, 2.0), WEIGHTS)(np.float32(1))
    assert_close(values, scipy_lookup(GRID, POINTS, 1, "constant", 2), 16)


@pytest.mark.parametrize(
    ("data", "weights", "result"),
    [
        ("uint8", None, "float32"),
        ("bool", "int32", "float32"),
        ("bfloat16", "bfloat16", "bfloat16"),
        ("float16", "float32", "float32"),
        ("float32", "float64", "float64"),
        ("complex64", "float32", "complex64"),
    ],
)
def test_dtypes(backend, data, weights, result):
    rng = np.random.default_rng(1)
    grid, scale = draw(rng, GRID.shape, data), weights and draw(rng, (3, 5), weights)
    wide = grid.astype(complex)
    values = sum(
        unit * scipy_lookup(part, POINTS, 1, "mirror")
        for unit, part in [(1, wide.real), (1j, wide.imag)]
    )
    terms = values * (1 if scale is None else scale.astype(float))
    with precision(result), jax.numpy_dtype_promotion("strict"):
        sums = map_coordinates(grid, WARP, 1, "mirror", weights=scale, sum_axes=1, backend=backend)
        painted = splat(grid[:3, :5], WARP, GRID.shape, 1, weights=scale, backend=backend)
    assert sums.dtype == painted.dtype == jnp.dtype(result)
    assert_close(sums, (terms if data == "complex64" else terms.real).sum(1), 16)


def test_a_half_sum_is_rounded_once(backend):
    ones, points = jnp.ones(2, jnp.bfloat16), np.full((1, 4096), 0.5, np.float32)
    total = functools.partial(map_coordinates, order=1, sum_axes=0, backend=backend)
    value, gradient = jax.value_and_grad(total)(ones, points)
    assert (value, gradient.tolist()) == (4096, [2048, 2048])


def test_integer_points_stay_exact(backend):
    data = np.int32([[2**24 + 1, 5, 7], [2**24 + 3, 11, 13]])
    same = map_coordinates(data, Affine(None, data.shape), 1, backend=backend)
    flipped = map_coordinates(data, Affine([[0, 1, 0], [-1, 0, 2]], (3, 2)), 1, backend=backend)
    moved = Affine(None, data.shape, [0, 2**24 + 1])
    assert same.tolist() == data.tolist() and flipped.tolist() == data.T[::-1].tolist()
    assert map_coordinates(data, moved, 0, "wrap", backend=backend)[0].tolist() == [7, 2**24 + 1, 5]


def test_an_affine_with_no_axes_of_its_own_or_with_empty_ones(backend):
    matrix = np.float32([[[1.5], [2]], [[3], [4.25]]])
    values = map_coordinates(GRID, Affine(matrix, ()), 1, backend=backend)
    assert_close(values, scipy_lookup(GRID, matrix[..., 0].T, 1, "constant"), 4)

    def total(grid, matrix):
        return map_coordinates(grid, Affine(matrix, (3, 0)), 1, sum_axes=(0, 1), backend=backend)

    found = jax.value_and_grad(total, (0, 1))(GRID, WARP.matrix)
    assert_close(found, (0, (0 * GRID, 0 * WARP.matrix)), 0)


def test_an_index_that_vmap_has_mapped(backend):
    def f(lookup, matrix, chosen):
        return jax.lax.cond(chosen, lambda m: lookup(Affine(m, (3, 5))).sum(), jnp.sum, matrix)

    def gradients(lookup):
        each = jax.vmap(jax.grad(functools.partial(f, lookup)))
        return quick_jit(each)(np.stack([WARP.matrix] * 2), np.array([True, False]))

    ours = gradients(lambda x: map_coordinates(GRID, x, 1, backend=backend))
    assert_close(
        ours, gradients(lambda x: stock_lookup(GRID, spelled_out(x, 2), 1, "constant")), 64
    )


def test_export_with_a_symbolic_shape():
    def f(grid, matrix):
        return map_coordinates(grid, Affine(matrix, grid.shape), 1, weights=grid, sum_axes=1)

    def stock(grid, matrix):
        points = spelled_out(Affine(matrix, grid.shape), 2)
        return (grid * stock_lookup(grid, points, 1, "constant")).sum(1)

    args, shape = (GRID, WARP.matrix / 4), jax.export.symbolic_shape("h, w")
    exported = jax.export.export(jax.jit(f))(jax.ShapeDtypeStruct(shape, np.float32), args[1])
    cotangent = noise_like(GRID[:, 0], 0)
    found, expected = (
        quick_jit(lambda g=g: jax.vjp(g, *args)[1](cotangent))() for g in (exported.call, stock)
    )
    assert_close(found, expected, 64)


@pytest.mark.parametrize(
    ("coordinates", "options", "error", "message"),
    [
        (Affine(np.eye(2), (3, 5)), {}, ValueError, r"\[..., 2, 3\], or \[..., 3, 3\].*\(2, 2\)"),
        (Affine(np.ones((1, 2)), 3), {}, ValueError, "set channel_axis"),
        (Affine(np.ones(3), (3, 5)), {}, ValueError, r"has shape \(3,\)"),
        (Affine(None, (3, 5, 2)), {}, ValueError, r"shape of length 2.*\(3, 5, 2\)"),
        (Affine(1j * WARP.matrix, (3, 5)), {}, TypeError, "matrix must be floating-point"),
        (Affine(None, (3, 5), np.ones((3, 5, 2))), {}, ValueError, "channel-last flow field"),
        (Affine(None, (3, 5), np.ones((2, 5, 3))), {}, ValueError, r"\(2, 3, 5\).*\(2, 5, 3\)"),
        (WARP, {"weights": np.ones(3)}, ValueError, r"weights and points.*\(3,\), \(3, 5\)"),
        (WARP, {"weights": np.ones((3, 5, 1))}, ValueError, "no channel axis"),
        (WARP, {"weights": 1j}, TypeError, "weights must be real"),
        (WARP, {"sum_axes": 2}, ValueError, r"shape \(3, 5\), not \(2,\)"),
        (WARP, {"sum_axes": (1, -1)}, ValueError, "different axes"),
        (WARP, {"sum_axes": None}, TypeError, "an integer or a tuple"),
    ],
)
def test_errors_say_what_was_expected(coordinates, options, error, message):
    with pytest.raises(error, match=message):
        map_coordinates(GRID, coordinates, 1, **options)
