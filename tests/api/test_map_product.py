"""`map_product` against the unfused expression on stock JAX."""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import (
    assert_close,
    differentiate_twice,
    draw,
    draw_nest,
    draw_points,
    kernel_calls,
    precision,
    quick_jit,
    scipy_lookup,
    stock_lookup,
    with_derivatives,
)

from jaxinterp import map_product


class Case(NamedTuple):
    ranks: tuple[int, ...]
    mode: str | tuple[str, ...] = "constant"
    channel_axis: int | None = 0
    sum_channels: bool = False
    channels: int = 6  # enough for the CPU kernels to fuse the gradients too
    order: int = 1
    dtype: str = "float32"
    points: tuple[tuple[int, ...], ...] = ((21,),)  # their shapes, repeated over the factors

    def shapes(self):
        """Those of the grids, then those of their coordinates."""
        grids, coordinates = [], []
        for i, rank in enumerate(self.ranks):
            sizes = (4 + i % 2, 5, 4)[:rank]
            layouts = {None: sizes, 0: (self.channels, *sizes), -1: (*sizes, self.channels)}
            grids.append(layouts[self.channel_axis])
            coordinates.append((rank, *self.points[i % len(self.points)]))
        return grids + coordinates

    def draw(self, shapes=None):
        rng, shapes, n = np.random.default_rng(0), shapes or self.shapes(), len(self.ranks)
        grids = [draw(rng, shape, self.dtype) for shape in shapes[:n]]
        return grids + [draw_points(rng, [4], shape, self.dtype)[0] for shape in shapes[n:]]

    def function(self, backend):
        def f(*args):
            grids, points = args[: len(self.ranks)], args[len(self.ranks) :]
            if backend != "stock":
                options = dict(channel_axis=self.channel_axis, sum_channels=self.sum_channels)
                return map_product(grids, points, self.order, self.mode, **options, backend=backend)
            product = math.prod(
                stock_lookup(grid, own, self.order, self.mode, channel_axis=self.channel_axis)
                for grid, own in zip(grids, points, strict=True)
            )
            return product.sum(self.channel_axis) if self.sum_channels else product

        return f


@functools.cache
def compiled(case, transform, backend):
    return quick_jit(transform(case.function(backend)))


def check(case, transform, backend, args):
    with precision(case.dtype):
        actual, expected = (compiled(case, transform, x)(*args) for x in (backend, "stock"))
    assert jax.tree.map(jax.typeof, actual) == jax.tree.map(jax.typeof, expected)
    assert_close(actual, expected, 32)


CASES = {
    "one factor": Case((2,), "mirror", -1, True),
    "vector-matrix": Case((2, 1), channels=17),
    "vector-matrix, summed": Case((2, 1), "nearest", -1, True, channels=17),
    "cp": Case((1, 1, 1), "reflect", 0, True, dtype="float64", points=((3, 1), (1, 7), (3, 7))),
    "no channels": Case((3, 1), "wrap", None),
    "a mode for each axis": Case((2, 2), ("wrap", "constant"), -1),
    "four": Case((1, 2, 3, 1), "mirror", order=0),
    "five": Case((1,) * 5, "wrap", None, order=0),
    "six": Case((1,) * 6, "nearest", -1),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_values_and_derivatives(backend, case):
    check(case, with_derivatives, backend, case.draw())


@pytest.mark.parametrize("name", ["vector-matrix", "cp"])
def test_a_factor_of_zero_still_gets_its_gradient(backend, name):
    first, *others = CASES[name].draw()
    check(CASES[name], with_derivatives, backend, [0 * first, *others])


SECOND = {
    f"{outer} of {inner}": functools.partial(differentiate_twice, outer=outer, inner=inner)
    for outer, inner in [("jvp", "vjp"), ("vjp", "vjp"), ("vjp", "jvp")]
}


@pytest.mark.parametrize("name", SECOND)
def test_second_derivatives(backend, name):
    case = Case((1 + (name == "vjp of vjp"), 1), "wrap", sum_channels=name == "vjp of vjp")
    check(case, SECOND[name], backend, case.draw())


@functools.cache
def _nested(seed):
    case = Case((2, 1), "nearest", -(seed % 2), sum_channels=seed < 2, points=((5,),))
    nest, shapes = draw_nest(np.random.default_rng(seed), case.shapes(), 2)
    return case, lambda f: with_derivatives(nest(f)), case.draw(shapes)


@pytest.mark.parametrize("seed", range(4))
def test_vmap_over_some_of_the_arguments(backend, seed):
    case, transform, args = _nested(seed)
    check(case, transform, backend, args)


def _grid_gradients_of_a_batch(f):
    return jax.value_and_grad(lambda *args: jax.vmap(f)(*args).sum(), (0, 1))


def test_one_call_for_the_product_and_one_for_each_grid(backend):
    case = Case((2, 1), sum_channels=True)
    args = case.draw([(3, *shape) for shape in case.shapes()])
    check(case, _grid_gradients_of_a_batch, backend, args)
    if backend == "native":
        assert kernel_calls(compiled(case, _grid_gradients_of_a_batch, backend).lower(*args)) <= 3


def test_the_backward_pass_keeps_no_factors_values():
    case = Case((2, 1), sum_channels=True, channels=7)
    args = case.draw()
    _, pullback = jax.vjp(case.function(None), *args)
    kept = {x.shape for x in jax.tree.leaves(pullback)}
    assert kept and kept <= {x.shape for x in args}


@pytest.mark.parametrize(("mode", "prefilter"), [("scipy-constant", True), ("nearest", False)])
def test_splines(backend, x64, mode, prefilter):
    plane, line, *points = Case((2, 1), channel_axis=None, dtype="float64").draw()
    result = map_product([plane, line], points, 3, mode, prefilter=prefilter, backend=backend)
    lookup = functools.partial(scipy_lookup, order=3, mode=mode, prefilter=prefilter)
    assert_close(result, lookup(plane, points[0]) * lookup(line, points[1]), 64)


@pytest.mark.parametrize("dtypes", [("bfloat16", "bfloat16"), ("float16", "float32")])
def test_half_factors_round_once(backend, dtypes):
    case = Case((2, 1), sum_channels=True)
    plane, line, *points = case.draw()
    grids = [plane.astype(dtypes[0]), line.astype(dtypes[1])]
    result = map_product(grids, points, 1, channel_axis=0, sum_channels=True, backend=backend)
    assert result.dtype == jnp.dtype(dtypes[1])
    lookups = [
        [scipy_lookup(channel, own, 1, "constant") for channel in grid]
        for grid, own in zip(grids, points, strict=True)
    ]
    assert_close(result, np.prod(lookups, 0).sum(0), 8)
