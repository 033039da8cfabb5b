"""Any nest of vmaps is one kernel call, on operands that nothing has tiled."""

import functools
import math
import re

import jax
import numpy as np
import pytest
from support import (
    assert_close,
    draw,
    draw_nest,
    draw_points,
    equations,
    kernel_calls,
    stock_lookup,
    with_derivatives,
)

from jaxinterp import map_coordinates, splat
from jaxinterp._backends.native import library


def linear(grid, points):
    return map_coordinates(grid, points, 1)


def with_channels(grid, y, x):
    return map_coordinates(grid, [y, x], 1, "wrap", channel_axis=-1)


def deposit(values, points):
    return splat(values, points, (5, 7), 3, prefilter=False)


FUNCTIONS = {
    linear: [(5, 7), (2, 11)],
    with_channels: [(5, 7, 4), (11,), (13, 1)],
    deposit: [(11,), (2, 11)],
}


def trace(f, seed, transform=lambda f: f):
    rng = np.random.default_rng(seed)
    nest, shapes = draw_nest(rng, FUNCTIONS[f], 1 + seed % 4)
    args = [jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes]
    return jax.jit(transform(nest(f))).trace(*args), sorted(map(math.prod, shapes))


def calls(traced):
    return [x for x in equations(traced.jaxpr.jaxpr) if x.primitive.name.startswith("jaxinterp_")]


def sizes(variables):
    return sorted(x.aval.size for x in variables)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("f", FUNCTIONS)
def test_a_nest_is_one_call_on_its_own_arguments(f, seed):
    traced, arguments = trace(f, seed)
    (call,) = calls(traced)
    assert sizes(call.invars) == arguments
    if jax.default_backend() == "cpu" and library.instruction_sets():
        lowered = traced.lower()
        assert kernel_calls(lowered) == 1
        assert not re.search(r"broadcast_in_dim .* dims = \[\d", lowered.as_text())  # scalars aside


@pytest.mark.parametrize("seed", range(12))
def test_a_shared_grid_gets_one_gradient_buffer(seed):
    def grid_gradient(f):
        return jax.grad(lambda *args: f(*args).sum())

    traced, _ = trace(linear, seed, grid_gradient)
    (scatter,) = (x for x in calls(traced) if x.primitive.name == "jaxinterp_scatter")
    assert sizes(scatter.outvars) == [traced.out_info.size]


@pytest.mark.parametrize("jacobian", [jax.jacfwd, jax.jacrev])
def test_jacobians_do_not_tile_the_grid(jacobian):
    traced, _ = trace(linear, 0, functools.partial(jacobian, argnums=1))
    for call in calls(traced):
        assert traced.in_avals[0][0].size in sizes(call.invars)


@pytest.mark.parametrize("order", [0, 1])
@pytest.mark.parametrize("in_axes", [(None, None, 0), (0, None, 0), (None, 0, 0), (0, 0, 0)])
def test_a_mapped_cval(backend, in_axes, order):
    rng = np.random.default_rng(0)
    stacks = draw(rng, (3, 5, 7)), np.stack([draw_points(rng, (5, 7), (40,)) for _ in range(3)])
    args = [
        x if axis == 0 else x[0]
        for x, axis in zip((*stacks, draw(rng, (3,))), in_axes, strict=True)
    ]

    def ours(grid, points, cval):
        return map_coordinates(grid, points, order, cval=cval, backend=backend)

    def expected(grid, points, cval):  # stock JAX cannot trace cval
        return cval + stock_lookup(grid - cval, points, order, "constant")

    actual, wanted = (
        jax.jit(with_derivatives(jax.vmap(f, in_axes)))(*args) for f in (ours, expected)
    )
    assert_close(actual, wanted, 120)
