"""Coordinates reach the kernels uncopied, as separate arrays or as the slices of one."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_close, draw, equations, stock

from jaxinterp import Spline, map_coordinates, map_product, splat
from jaxinterp._backends.native import library

_rng = np.random.default_rng(0)
GRID, POINTS = draw(_rng, (5, 6)), 4 * draw(_rng, (3, 2, 77))
SLICES = {"indexed": lambda c: [c[0], c[1]], "list": list, "unstacked": jnp.unstack}
TRANSFORMATIONS = {
    "jit": lambda f: f,
    "vmap": lambda f: jax.vmap(f, (None, 0)),
    "grad": lambda f: jax.value_and_grad(lambda x, c: f(x, c).sum(), (0, 1)),
}


@pytest.mark.skipif(
    jax.default_backend() != "cpu" or not library.instruction_sets(), reason="no native kernels"
)
@pytest.mark.parametrize("name", TRANSFORMATIONS)
@pytest.mark.parametrize("slices", SLICES.values(), ids=SLICES)
def test_the_kernels_read_the_sliced_array_in_place(slices, name):
    f = TRANSFORMATIONS[name](lambda x, c: map_coordinates(x, slices(c), 1, backend="native"))
    text = jax.jit(f).lower(GRID, POINTS if name == "vmap" else POINTS[0]).compile().as_text()
    entry = text[text.index("ENTRY") :]
    (points,) = re.findall(r"(%\S+) = \S+ parameter\(1\)", entry)
    calls = re.findall(r"custom-call\((.*?)\)", entry)
    assert calls and all(points in operands.split(", ") for operands in calls)


def stacks(f, *args):
    """Whether the lookup gets its coordinates as one operand, beside its grid or values."""
    program = equations(jax.make_jaxpr(f)(*args).jaxpr)
    (lookup,) = (x for x in program if x.primitive.name.startswith("jaxinterp"))
    return len(lookup.invars) == 2


@pytest.mark.parametrize(
    "f",
    [
        lambda c: map_coordinates(GRID, c, 1),
        lambda c: Spline(GRID, 1)(c),
        lambda c: splat(1.0, c, GRID.shape, 1),
        lambda c: map_product([GRID], [c], 1),
    ],
    ids=["map_coordinates", "Spline", "splat", "map_product"],
)
def test_each_function_stacks_slices_and_not_separate_arrays(f):
    assert stacks(lambda c: f([*c]), POINTS[0])
    assert not stacks(lambda y, x: f([y, x]), *POINTS[0])


OTHERS = {
    "swapped": lambda a, b: [a[1], a[0]],
    "of two arrays": lambda a, b: [a[0], b[1]],
    "moved": lambda a, b: [a[0], a[1] + 1],
    "shortened": lambda a, b: [a[0, :9], a[1, :9]],
    "stacked last": lambda a, b: list(jnp.unstack(a.T, axis=1)),
    "a constant": lambda a, b: [a[0], 0.5],
}


@pytest.mark.parametrize("components", OTHERS.values(), ids=OTHERS)
def test_other_components_stay_apart(components):
    def lookup(a, b):
        return map_coordinates(GRID, components(a, b), 1)

    a, b = jnp.asarray(POINTS[:2])
    assert not stacks(lookup, a, b)
    assert_close(jax.jit(lookup)(a, b), stock(GRID, components(a, b), 1), 4)
