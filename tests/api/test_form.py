"""A `Form` refuses to be malformed, and prints readably in a jaxpr."""

import dataclasses

import jax
import numpy as np
import pytest

from jaxinterp import map_coordinates
from jaxinterp._core.form import Factor, Form
from jaxinterp._core.labels import STACK, Operand, core
from jaxinterp._core.options import Options
from jaxinterp._core.stencil import Extent, Stencil
from jaxinterp._core.weights import bspline
from jaxinterp._primitives.lookup import evaluate


def ones(axes, *shape, dtype=np.float32):
    return Operand(axes, np.ones(shape, dtype))


SPATIAL = core(0), core(1)
STENCIL = Stencil.plain(bspline(1), (Extent(3, "wrap"), Extent(4, "constant")))
FACTOR = Factor(ones(SPATIAL, 3, 4), (ones((STACK, 0), 2, 5),), None, STENCIL)
FORM = Form(Operand((0,)), (FACTOR,), np.dtype(np.float32))
OTHER = jax.tree.map(dataclasses.replace, FACTOR)
COMPONENT = ones((0,), 5)


def run(**changes):
    own = {name: changes.pop(name) for name in vars(FACTOR) if name in changes}
    changes = {"factors": (dataclasses.replace(FACTOR, **own),)} | changes
    return evaluate(dataclasses.replace(FORM, **changes), Options("reference", True))


def test_the_unchanged_form_evaluates():
    assert run().tolist() == [1] * 5


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (dict(grid=ones((core(0), 1), 3, 4)), "a grid must have 2 core axes"),
        (dict(grid=ones((1, 1, *SPATIAL), 2, 2, 3, 4)), "a label is repeated"),
        (dict(grid=ones(SPATIAL, 4, 3)), "do not fit the stencil"),
        (dict(grid=ones(SPATIAL, 3, 4, 1)), "needs one label"),
        (dict(grid=ones((0, *SPATIAL), 6, 3, 4)), "label 0 has two sizes"),
        (dict(grid=Operand(SPATIAL)), "exactly one operand is unknown"),
        (dict(coords=(COMPONENT,)), "a component for each spatial axis"),
        (dict(coords=(COMPONENT, COMPONENT)), "only one place"),
        (dict(coords=(COMPONENT, Operand((0,)))), "cannot be the unknown"),
        (dict(coords=(ones((STACK, 0), 3, 5),)), "do not fit the stencil"),
        (dict(coords=(ones((STACK, 0), 2, 5, dtype=np.float16),)), "float16 stands where"),
        (dict(direction=ones((0,), 5)), "a direction must have 1 core axes"),
        (dict(direction=ones((STACK,), 2)), "do not fit the stencil"),
        (dict(stencil=dataclasses.replace(STENCIL, terms=((0, 1), (1, 0)))), "need a direction"),
        (dict(stencil=dataclasses.replace(STENCIL, terms=((0,),))), "a term needs a derivative"),
        (dict(factors=()), "there must be a factor"),
        (dict(values=COMPONENT), "exactly one operand is unknown"),
        (dict(values=ones((0,), 5), direction=Operand((STACK,))), "every point label"),
        (dict(weights=ones((0,), 5, dtype=np.float16)), "float16 stands where"),
        (dict(values=Operand(()), narrow_dtype=np.dtype(np.uint8)), "cannot be uint8"),
        (dict(values=Operand((0, 1))), "no array sizes the unknown"),
        (dict(values=Operand((STACK, 0))), "values must have 0 core axes"),
        (dict(factors=(FACTOR, OTHER), cval=ones(())), "only a plain gather"),
        (dict(factors=(FACTOR, OTHER), dtype=np.dtype(np.complex64)), "has one factor"),
        (dict(cval=ones((), dtype=np.int32)), "int32 stands where"),
        (dict(dtype=np.dtype(np.int32)), "cannot be summed in int32"),
    ],
)
def test_a_malformed_form_is_refused(changes, message):
    with pytest.raises(ValueError, match=f"malformed form: .*{message}"):
        run(**changes)


@pytest.mark.parametrize("leaf", [None, 0, object(), (3, 4)], ids=type)
def test_jax_may_put_any_leaves_in_a_form(leaf):
    assert jax.tree.map(lambda _: leaf, FORM).factors[0].grid is leaf


def test_a_jaxpr_is_readable():
    def total(x, c):
        return map_coordinates(x, c, 1, ("wrap", "constant"), backend="reference").sum()

    text = " ".join(
        str(jax.make_jaxpr(jax.grad(total, 1))(np.ones((3, 4)), np.ones((2, 5)))).split()
    )
    lookup = "bspline1(3 wrap, 4 constant)"
    assert f"jaxinterp_gather[ op={lookup} options=reference signature=01,0b->b ]" in text
    assert f"jaxinterp_contract[ op={lookup} d10 d01 " in text
