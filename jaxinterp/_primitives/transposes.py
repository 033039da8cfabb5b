"""The transpose of a form, as another form.

<cotangent, ∂T/∂a> is T with the cotangent in a's place, so its gradient in b is ∂T/∂b.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
from jax import Array
from jax.interpreters import ad

from jaxinterp._backends.rewrites import Evaluate
from jaxinterp._core import dtypes
from jaxinterp._core.form import Form
from jaxinterp._core.labels import Axes, Operand, loops, summed_to
from jaxinterp._sharding import placement


class Transposed(NamedTuple):
    form: Form
    finish: Callable[[Array], Array]  # takes the form's result to the operand's cotangent


def linear_operand(form: Form) -> Operand | None:
    """The operand whose cotangent is wanted."""
    linear = [x for x in form.operands if ad.is_undefined_primal(x.known)]
    if len(linear) > 1:
        raise NotImplementedError("a lookup is linear in only one of its operands at a time")
    return linear[0] if linear else None


def transposed(form: Form, linear: Operand, cotangent: Array) -> Transposed:
    """The transpose in the values, a grid or a direction."""
    aval = cast(Any, linear.known).aval
    form = dataclasses.replace(form, cval=None, narrow_dtype=None)
    form = form.replace(form.unknown, Operand(form.unknown.axes, cotangent))

    # The new unknown cannot keep a label that no other operand has: the result is constant along
    # it, and is broadcast afterwards.
    elsewhere = loops(*(x.axes for x in form.operands if x is not linear))
    axes = tuple(label for label in linear.axes if label < 0 or label in elsewhere)
    if any(linear is factor.direction for factor in form.factors):
        form = _yielding_direction(form, linear, axes)
    else:
        narrow = aval.dtype if dtypes.is_narrow(aval.dtype) and form.dtype.kind == "f" else None
        form = dataclasses.replace(form.replace(linear, Operand(axes)), narrow_dtype=narrow)
    own = form.unknown.axes

    def finish(result: Array) -> Array:
        return placement.as_cotangent(summed_to(Operand(own, result), linear.axes), aval)

    return Transposed(placement.yielding(form, linear), finish)


def _yielding_direction(form: Form, linear: Operand, axes: Axes) -> Form:
    """A contract borrows the point labels that `axes` lacks, and `finish` sums over them."""
    (factor,) = (x for x in form.factors if x.direction is linear)
    ramp = factor.directed_ramp
    extra = tuple(x for x in form.point_labels if x not in axes + (ramp.index.axes if ramp else ()))
    scales = not (form.weights or any(map(any, factor.stencil.terms)))
    if extra and scales and form.dtype.kind == "f" and set(form.values.axes) <= {*axes, *extra}:
        # This is the gradient of weights that several points share. Without channels, values and
        # weights can trade places, and a gather takes the sum as it goes.
        plain = form.replace(factor, dataclasses.replace(factor, direction=None))
        weights = form.values.astype(form.dtype)
        return dataclasses.replace(plain, values=Operand(loops(axes)), weights=weights)
    return form.replace(linear, Operand(extra + axes))


def weights_cotangent(form: Form, cotangent: Array, evaluate: Evaluate) -> Array:
    """The transpose in the weights. It is their gradient, wherever that is taken."""
    assert form.weights is not None
    axes, aval = form.weights.axes, cast(Any, form.weights.known).aval
    zeros = placement.as_cotangent(jnp.zeros_like(cotangent, aval.dtype, shape=()), aval)
    _, pullback = jax.vjp(
        lambda x: evaluate(dataclasses.replace(form, weights=Operand(axes, x))), zeros
    )
    return pullback(cotangent)[0]
