"""What `cval` adds to a result: itself, times the weight of the taps that fell outside."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.interpreters import ad

from jaxinterp._api.axes import label, point_axes
from jaxinterp._backends.dispatch import Backend, Options
from jaxinterp._core import dtypes as _dtypes
from jaxinterp._core import stencil as _stencil
from jaxinterp._core.form import Form
from jaxinterp._core.labels import Operand, Signature
from jaxinterp._core.stencil import Stencil, Term
from jaxinterp._primitives import define as _primitive


def apart(form: Form, solve: Callable[[Form], Array]) -> Array:
    """Solves a form that has a `cval`, as a gather with zeros outside and then the fill."""
    assert form.cval is not None
    (factor,), axes = form.factors, form.values.axes
    stencil, rows = factor.stencil, [x.aligned(axes) for x in factor.components()]

    def add(result: Array, cval: Array) -> Array:
        if stencil.rule.taps == 1:
            return jnp.where(_missing(rows, stencil, _dtypes.is_exact(form.dtype)), cval, result)
        return result + _fill(cval, rows, stencil, *stencil.terms)

    own = tuple(x for x in axes if x in factor.grid.axes + factor.point_labels)
    result = Operand(own, solve(Form(Operand(own), form.factors, form.dtype)))
    return _dtypes.by_parts(add, result.aligned(axes), form.cval.aligned(axes))


def _missing(rows: Sequence[Array], stencil: Stencil, exact: bool) -> Array:
    """Where a single tap gives `cval`: outside, and at lost points if the dtype has no NaN."""
    outside, lost = [jnp.zeros_like(rows[0], bool)], []
    for row, extent in zip(rows, stencil.extents, strict=True):
        location = _stencil.locate(jax.lax.stop_gradient(row), extent, 1, np.float32)
        lost.append(location.lost)
        if extent.boundary == "constant":
            outside.append(~_stencil.inside(location.start, extent))
    any_outside, any_lost = (functools.reduce(operator.or_, x) for x in (outside, lost))
    return any_outside | any_lost if exact else any_outside & ~any_lost


def _fill(cval: Array, rows: Sequence[Array], stencil: Stencil, term: Term) -> Array:
    """A derivative of the fill. It selects, so a NaN `cval` stays out where it has no weight."""
    shape = jnp.broadcast_shapes(cval.shape, *(row.shape for row in rows))
    axes = point_axes(shape)
    operands = [label(x, axes, shape) for x in (cval, *rows)]
    signature = Signature(tuple(x.axes for x in operands), axes, (), cval.dtype)
    arrays = [x.array for x in operands]
    return _primitive.bind(_fill_p, arrays, signature, (stencil, term), Options("reference", True))


def _aligned(arrays: Sequence[Any], signature: Signature) -> list[Any]:
    return [
        x if type(x) is ad.Zero else Operand(axes, x).aligned(signature.result)
        for axes, x in zip(signature.inputs, arrays, strict=True)
    ]


def _implementation(
    _: Backend, arrays: Sequence[Array], signature: Signature, op: tuple[Stencil, Term], __: Options
) -> Array:
    cval, *rows = _aligned(arrays, signature)
    weight = _weight_outside(rows, *op, cval.dtype)
    return jnp.where(weight == 0, 0, cval) * weight


def _jvp(
    primals: Sequence[Array], tangents: Sequence[Any], *, signature: Signature, op: Any, **_: Any
) -> tuple[Array, Array]:
    cval, *rows = _aligned(primals, signature)
    cval_tangent, *velocities = _aligned(tangents, signature)
    stencil, term = op
    result = _fill(cval, rows, stencil, term)
    tangent = jnp.zeros_like(result)
    if type(cval_tangent) is not ad.Zero:
        weight = _fill(jnp.ones_like(cval), rows, stencil, term)
        tangent += cval_tangent * jnp.where(jnp.isnan(weight), 0, weight)
    for axis, velocity in enumerate(velocities):
        raised = stencil.raised(term, axis)
        if raised and type(velocity) is not ad.Zero and velocity.dtype != jax.dtypes.float0:
            tangent += _fill(cval, rows, stencil, raised) * velocity.astype(cval.dtype)
    return result, tangent


# Not a `custom_jvp`, which `jet` cannot trace.
_fill_p = _primitive.define("fill", _implementation)
ad.primitive_jvps[_fill_p] = _jvp


def _weight_outside(rows: Sequence[Array], stencil: Stencil, term: Term, dtype: np.dtype) -> Array:
    """Exactly 0 where no tap is outside, and exactly 1 (or 0, differentiated) where all are."""
    total = jnp.zeros((), dtype)  # over the axes so far
    whole = 1  # the sum of all their weights, inside or not
    for row, extent, derivative in zip(rows, stencil.extents, term, strict=True):
        location = _stencil.locate(row, extent, stencil.rule.taps, dtype)
        own = int(derivative == 0)
        outside = jnp.zeros_like(location.fraction)
        if extent.boundary == "constant":
            weights = _stencil.weights(location, extent, stencil.rule, derivative)
            inside = [_stencil.inside(location.start + j, extent) for j in range(len(weights))]
            for weight, is_inside in zip(weights, inside, strict=True):
                outside += jnp.where(is_inside, 0, weight)
            outside = jnp.where(functools.reduce(operator.or_, inside), outside, own)
        total = own * total + outside * (whole - total)
        total = jnp.where(location.lost, np.nan, total)
        whole *= own
    return total
