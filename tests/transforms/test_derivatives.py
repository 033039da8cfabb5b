"""Second derivatives, and the programs that compute them."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import (
    assert_close,
    differentiate_twice,
    draw,
    draw_points,
    kernel_calls,
    quick_jit,
    stock_lookup,
)

from jaxinterp import map_coordinates

RNG = np.random.default_rng(0)
GRID, POINTS = draw(RNG, (2, 4, 5)), draw_points(RNG, (4, 5), (11,))


def lookup_on(backend):
    if backend == "stock":
        return stock_lookup
    return functools.partial(map_coordinates, backend=backend)


@functools.cache
def _second_derivative(outer, inner, backend):
    lookup = lookup_on(backend)
    # Each way of composing them gets another mode, and a stacked or a separate form.
    mode = {"jvp": ("wrap", "nearest"), "vjp": "constant"}[inner] if outer == "vjp" else "reflect"
    form = list if outer == inner else jnp.asarray

    def f(grid, points):
        return jnp.sin(lookup(grid, form(points), 1, mode, 0.5, channel_axis=0))

    return quick_jit(differentiate_twice(f, outer, inner))


@pytest.mark.parametrize("inner", ["jvp", "vjp"])
@pytest.mark.parametrize("outer", ["jvp", "vjp"])
def test_second_derivatives(backend, outer, inner):
    actual, expected = (
        _second_derivative(outer, inner, x)(GRID, POINTS) for x in (backend, "stock")
    )
    assert_close(actual, expected, 32)


@functools.cache
def _hessian(outer, inner, order, backend):
    def f(point, grid):
        return map_coordinates(grid, point, order, "constant", prefilter=False, backend=backend)

    return jax.jit(outer(inner(f)))


@pytest.mark.parametrize("inner", [jax.jacfwd, jax.jacrev])
@pytest.mark.parametrize("outer", [jax.jacfwd, jax.jacrev])
def test_hessians(backend, outer, inner):
    hessian = _hessian(outer, inner, 1, backend)
    args = np.float32([0.25, 0.5]), np.float32([[0, 1], [2, 5]])
    np.testing.assert_array_equal(hessian(*args), [[0, 2], [2, 0]])
    if backend == "native":
        assert kernel_calls(hessian.lower(*args)) == 1


def test_cubic_hessian_in_three_dimensions(backend):
    # B-splines reproduce a quadratic up to a constant.
    form = np.float32([[2, 1, -1], [1, 4, 3], [-1, 3, -2]]) / 16
    nodes = np.indices((5, 5, 5), np.float32) - 2
    args = np.float32([1.3, 2.5, 2]), np.einsum("i...,ij,j...", nodes, form, nodes) / 2
    hessian = _hessian(jax.jacfwd, jax.jacrev, 3, backend)
    assert_close(hessian(*args), form, 64)
    if backend == "native":
        assert kernel_calls(hessian.lower(*args)) == 1


@functools.cache
def _eikonal_gradients(backend):
    lookup = lookup_on(backend)

    def loss(grid, points):
        normals = jax.vmap(jax.grad(lambda point: lookup(grid, point, 1, "mirror")))(points)
        return jnp.mean((jnp.sum(normals**2, -1) - 1) ** 2)

    return quick_jit(jax.grad(loss, (0, 1)))


def test_eikonal_loss(backend):
    args = GRID, draw_points(np.random.default_rng(1), GRID.shape, (21,)).T
    assert_close(_eikonal_gradients(backend)(*args), _eikonal_gradients("stock")(*args), 32)
    if backend == "native":
        # The normals, then one call for each gradient.
        assert kernel_calls(_eikonal_gradients(backend).lower(*args)) == 3


@pytest.mark.parametrize(("argument", "kernel"), [(0, "scatter"), (1, "contract")])
def test_only_the_gradient_asked_for_is_computed(argument, kernel):
    def total(grid, points):
        return map_coordinates(grid, points, 1, channel_axis=0).sum()

    jaxpr = str(jax.make_jaxpr(jax.grad(total, argument))(GRID, POINTS))
    assert [x for x in ("scatter", "contract") if f"jaxinterp_{x}" in jaxpr] == [kernel]


def test_the_residuals_are_the_inputs():
    def pullback(grid, points):
        return jax.vjp(lambda *x: map_coordinates(*x, 1, channel_axis=0), grid, points)[1]

    residuals = jax.tree.leaves(jax.eval_shape(pullback, GRID, POINTS))
    assert sorted(x.shape for x in residuals) == sorted([GRID.shape, POINTS.shape])
