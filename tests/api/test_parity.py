"""Random calls against stock JAX, in values, forward derivatives and both gradients."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import (
    MODES,
    assert_close,
    draw,
    draw_coordinate,
    draw_nest,
    draw_points,
    precision,
    quick_jit,
    stock,
    stock_lookup,
    with_derivatives,
)

from jaxinterp import map_coordinates

pytestmark = pytest.mark.every_instruction_set

# These cycle with the seed, so that a few seeds cover them all. The rest is drawn.
DTYPES = (
    *("float32", "float64", "bfloat16", "uint8", "float32", "complex64", "int32"),
    *("float16", "float32", "bool", "complex128", "int16", "int64"),
)
FORMS = ("stacked", "list", "broadcast", "mixed")
MIXED = ("float32", "int32", "float16", "uint8", "bfloat16", "float64", "int64")


class Case:
    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.dtype, self.form = jnp.dtype(DTYPES[seed % len(DTYPES)]), FORMS[seed % len(FORMS)]
        sizes = rng.integers(1, 7, 1 + seed % 3).tolist()
        self.order = int(rng.random() < 0.75)
        self.mode = MODES[seed % 5]
        if len(sizes) > 1 and rng.random() < 0.4:
            self.mode = (self.mode, *map(str, rng.choice(MODES, len(sizes) - 1)))
        self.cval = int(rng.choice([0, 3]))
        self.channel_axis = (None, 0, -1)[rng.integers(3)]
        channels = int(rng.choice([1, 2, 3, 17]))
        grid = {None: sizes, 0: [channels, *sizes], -1: [*sizes, channels]}[self.channel_axis]

        points = [(19,), (37,), (5, 7), (2, 3, 4)][rng.integers(4)]
        components = [points] * len(sizes)
        if self.form == "broadcast":
            components = [[n if rng.random() < 0.6 else 1 for n in points] for _ in sizes]
            components[-1] = components[-1][1:] if len(sizes) > 1 else points
        wide = self.dtype.name in ("float64", "complex128", "int64")
        dtypes = ["float64" if wide else "float32"] * len(sizes)
        if self.form == "mixed":
            dtypes = rng.choice(MIXED, len(sizes))
        self.dtypes = [self.dtype, *map(jnp.dtype, dtypes)]
        self.working = np.float64 if wide else np.float32

        if self.form == "stacked":
            components, sizes, dtypes = [(len(sizes), *points)], [min(sizes)], dtypes[:1]
        self.nest, (grid, *components) = draw_nest(rng, [grid, *components], rng.integers(4))
        # Eighths keep sums of small integers exact, so that ties round alike.
        bits = None if jnp.issubdtype(self.dtype, jnp.inexact) else 3
        self.args = [draw(rng, grid, self.dtype)] + [
            draw_coordinate(rng, size, shape, jnp.dtype(dtype), bits)
            for size, shape, dtype in zip(sizes, components, dtypes, strict=True)
        ]

    def coordinates(self, components):
        return components[0] if self.form == "stacked" else components

    @functools.cached_property
    def expected(self):
        def lookup(grid, *components):
            components = self.coordinates(components)
            return stock_lookup(
                grid, components, self.order, self.mode, self.cval, self.channel_axis
            )

        def rounded_once(grid, *components):
            if jnp.issubdtype(grid.dtype, jnp.floating):
                grid = grid.astype(self.working)
            components = [x.astype(self.working) for x in components]
            return self.nest(lookup)(grid, *components).astype(self.dtype)

        return quick_jit(with_derivatives(rounded_once))(*self.args)

    def check(self, backend):
        with precision(*self.dtypes):
            actual = _compiled(self, backend)(*self.args)
            expected = self.expected
        assert jax.tree.map(jax.typeof, actual) == jax.tree.map(jax.typeof, expected)
        # Rounding errors add up as a random walk over all the taps.
        taps = 2 ** (len(self.dtypes) - 1) * jax.tree.leaves(actual)[0].size
        assert_close(actual, expected, 4 + math.sqrt(taps), self.working)


case = functools.cache(Case)


@functools.cache
def _compiled(case, backend):
    def lookup(grid, *components):
        return map_coordinates(
            grid,
            case.coordinates(components),
            case.order,
            case.mode,
            case.cval,
            channel_axis=case.channel_axis,
            backend=backend,
        )

    return quick_jit(with_derivatives(case.nest(lookup)))


@pytest.mark.parametrize("seed", range(20))
def test_random_call(backend, seed):
    case(seed).check(backend)


def test_more_than_three_axes():
    rng, shape = np.random.default_rng(0), (2, 3, 1, 4)
    grid, points = draw(rng, shape), draw_points(rng, shape, (9,))
    assert_close(map_coordinates(grid, points, 1, "reflect"), stock(grid, points, 1, "reflect"), 16)


IMAGE = np.arange(12, dtype=np.float32).reshape(3, 4) ** 2
CALLS = {
    "python scalars": (IMAGE, (0.5, 1)),
    "nested lists": ([[1.0, 2.0], [4.0, 8.0]], [[0.5, 1.25], [0, 1]]),
    "one stacked point": (IMAGE, np.float32([1.5, 2.25])),
    "scalar beside an array": (IMAGE, [1, np.float32([0.5, 3.5])]),
    "stacked integers": (IMAGE, np.int32([[0, 2, 3], [1, 3, 0]])),
    "length-1 axes": (IMAGE[1:2, 1:2], np.float32([[0, 0.25, -3], [0, -0.5, 2]])),
    "bool copies": (IMAGE % 2 == 0, np.int32([[0, 2, 3], [1, 2, 0]])),
    "no points": pytest.param((IMAGE, np.zeros((2, 0, 3))), marks=pytest.mark.no_kernel),
    "no points or nodes": pytest.param((IMAGE[:0], np.zeros((2, 0))), marks=pytest.mark.no_kernel),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_forms_of_arguments(backend, call):
    input, coordinates = call
    arguments = dict(input=input, coordinates=coordinates, order=1, mode="constant", cval=2)
    actual, expected = map_coordinates(**arguments, backend=backend), stock(**arguments)
    assert jax.typeof(actual) == jax.typeof(expected)
    assert_close(actual, expected, 4)


def test_gradients_without_points_are_zero():
    total = jax.grad(lambda grid, points: map_coordinates(grid, points, 1).sum(), (0, 1))
    assert_close(jax.jit(total)(IMAGE, np.zeros((2, 0))), (0 * IMAGE, np.zeros((2, 0))), 0)
