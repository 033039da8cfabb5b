"""What reaches a backend that declares every ability: few calls, and no array of samples."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.jet import jet
from support import assert_close, draw, draw_matrix, draw_points, equations, quick_jit, stock_lookup

from jaxinterp import Affine, map_coordinates, splat
from jaxinterp._backends import dispatch
from jaxinterp._backends.layout import Layout, count
from jaxinterp._backends.reference.backend import Reference
from jaxinterp._core.form import Form


class Able(Reference):
    """Records each call, and has the reference compute it."""

    def __init__(self, calls):
        object.__setattr__(self, "calls", calls)

    def declares(self, *forms):
        return True

    narrows = weighs = sums_points = follows_ramps = adds_lookups = pairs = adds_cval = declares

    def evaluate(self, form, options):
        self.calls.append(form)
        if not form.adds:
            return dispatch.evaluate(Reference(), form, options)
        parts = (dataclasses.replace(form, factors=(x,), adds=False) for x in form.factors)
        return sum(dispatch.evaluate(Reference(), x, options) for x in parts)

    def evaluate_pair(self, scatter, contract, options):
        self.calls.append((scatter, contract))
        return tuple(dispatch.evaluate(Reference(), x, options) for x in (scatter, contract))


@pytest.fixture
def calls(monkeypatch):
    found = []
    able = Able(found)
    object.__setattr__(able, "name", "native")
    monkeypatch.setattr(dispatch, "choose", lambda *_: able)
    yield found
    jax.clear_caches()  # of the programs that the reference has computed under another name


def kinds(calls):
    return sorted(x.kind if isinstance(x, Form) else "pair" for x in calls)


RNG = np.random.default_rng(0)
GRID, POINTS, WEIGHTS = draw(RNG, (4, 5, 3)), draw_points(RNG, (4, 5), (7, 6)), draw(RNG, (7, 6))


def attention(grid, points, weights):
    return map_coordinates(grid, points, 1, channel_axis=-1, weights=weights, sum_axes=1)


def stock_attention(grid, points, weights):
    return (stock_lookup(grid, points, 1, "constant", 0, -1) * weights[..., None]).sum(1)


@pytest.mark.parametrize("moved", [(0, 1), (0, 1, 2)])
def test_all_gradients_are_one_call_even_under_vmap(calls, moved):
    def gradients(f):
        each = jax.grad(lambda *x: (f(*x) ** 2).sum(), moved)
        return quick_jit(jax.vmap(each))(*(np.stack([x, x / 2]) for x in (GRID, POINTS, WEIGHTS)))

    assert_close(gradients(attention), gradients(stock_attention), 64)
    assert kinds(calls) == ["gather", "pair"]
    (layout,) = (Layout.of(x) for x in calls if isinstance(x, Form))
    nests = layout.batch, layout.points, layout.summed, layout.channels
    assert list(map(count, nests)) == [2, 7, 6, 3]


def test_a_gradient_that_nobody_reads_is_dropped(calls):
    jax.jit(lambda *x: jax.grad(lambda *x: attention(*x).sum(), (0, 1))(*x)[1]).lower(
        GRID, POINTS, WEIGHTS
    )
    assert kinds(calls) == ["contract"]


def test_a_jvp_is_two_calls(calls):
    def jvp(f):
        g = functools.partial(f, weights=WEIGHTS)
        return quick_jit(lambda *x: jax.jvp(g, x, x))(GRID, POINTS)

    assert_close(jvp(attention), jvp(stock_attention), 64)
    assert sorted(x.adds for x in calls) == [False, True]


def test_narrow_data_reaches_the_backend_as_it_is(calls):
    lookup = functools.partial(map_coordinates, coordinates=POINTS, order=1, channel_axis=-1)
    jax.jit(lookup).lower(GRID.astype(np.uint8))
    jax.jit(jax.grad(lambda x: lookup(x).sum())).lower(GRID.astype(np.float16))
    gather, scatter = calls
    assert gather.signature.dtype == gather.primary.grid.array.dtype == np.uint8
    assert scatter.signature.dtype == scatter.values.array.dtype == np.float16


def _integrals(grid, rays, weights):
    return map_coordinates(grid, Affine(rays, 64), 1, weights=weights, sum_axes=1)


def _smeared(values, rays, weights):
    return splat(values, Affine(rays, 64), (4, 5), 1, weights=weights)


@pytest.mark.parametrize("weights", [(50, 1), (64,)])
@pytest.mark.parametrize(("f", "data"), [(_integrals, (4, 5)), (_smeared, (50, 1))])
def test_rays_hold_no_array_of_samples(calls, f, data, weights):
    args = draw(RNG, data), draw_matrix(RNG, (4, 5), (50,), (64,), True), draw(RNG, weights)
    traced = jax.jit(jax.grad(lambda *x: jnp.sum(f(*x) ** 2), (0, 1, 2))).trace(*args)
    traced.lower()
    forms = [x for call in calls for x in (call if isinstance(call, tuple) else [call])]
    sizes = [x.aval.size for each in equations(traced.jaxpr.jaxpr) for x in each.outvars]
    sizes += [np.prod(shape) for x in forms for shape in (x.result_shape, *map(np.shape, x.arrays))]
    assert forms and max(sizes) < 50 * 64


def test_a_tangent_and_a_pullback_take_other_transformations():
    def derivatives(f):
        def both(grid, points):
            g = functools.partial(f, weights=WEIGHTS)
            value, pullback = jax.vjp(g, grid, points)
            return jax.jvp(g, (grid, points), (grid, points))[1], *pullback(value)

        def transformed(grid, points):
            g = functools.partial(f, weights=WEIGHTS)
            value, pullback = jax.vjp(jax.checkpoint(g), grid, points)
            one_mapped = jax.vmap(lambda x: jax.jvp(g, (grid, points), (x, points))[1])
            return (
                jax.linear_transpose(pullback, value)((grid, points)),
                one_mapped(jnp.stack([grid, -grid])),
                taylor(lambda x: jnp.concatenate([y.ravel() for y in both(grid, x)]), points),
            )

        def taylor(h, x):
            if f is attention:
                return jet(h, (x,), ([x],))[1][0]
            return jax.jvp(h, (x,), (x,))[1]

        return quick_jit(transformed)(GRID, POINTS)

    assert_close(derivatives(attention), derivatives(stock_attention), 64)
