"""The way to evaluate a form, and the derivatives of its primitive. See `_core/form.py`."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import Array
from jax.interpreters import ad

from jaxinterp._backends import rewrites
from jaxinterp._core import dtypes
from jaxinterp._core.form import Form, Skeleton
from jaxinterp._core.labels import Operand, Signature, loops
from jaxinterp._core.options import Options
from jaxinterp._primitives import bundles
from jaxinterp._primitives.calls import PRIMITIVES, bind_form
from jaxinterp._primitives.cval import cval_share
from jaxinterp._primitives.tangents import Moved, moved_contract, moves_points, tangent_forms
from jaxinterp._sharding import placement


def evaluate(form: Form, options: Options) -> Array:
    """The form's unknown."""
    # An index is sharded like the points, for the sake of derivatives that have no other operand
    # along its label.
    for index in [factor.ramp.index for factor in form.factors if factor.ramp]:
        sharded = placement.beside(index.array, index.axes, form)
        form = form.replace(index, Operand(index.axes, sharded))
    result = bind_form(form, options)
    # checkify has no NaN check for custom primitives, so subtract zero to give it an op that has
    # one. XLA removes the subtraction.
    return result if dtypes.is_exact(result.dtype) else result - 0


def _jvp(
    primals: Sequence[Array],
    tangents: Sequence[Any],
    *,
    signature: Signature,
    op: Skeleton,
    options: Options,
) -> tuple[Array, Any]:
    form = op.with_arrays(signature, primals)
    known = (operand for operand in form.operands if operand.known is not None)
    constants = [factor.ramp.index for factor in form.factors if factor.ramp]
    moved = {
        operand: Operand(operand.axes, tangent)
        for operand, tangent in zip(known, tangents, strict=True)
        if type(tangent) is not ad.Zero and operand not in constants
    }
    result = bind_form(form, options)
    aval = jax.typeof(result).to_tangent_aval()
    parts = [] if dtypes.is_exact(result.dtype) else _tangent_parts(form, moved, options)
    if not parts:
        return result, ad.Zero(aval)
    tangent = functools.reduce(operator.add, parts)
    return result, placement.as_cotangent(tangent, aval) if form.cval else tangent.astype(
        aval.dtype
    )


def _tangent_parts(form: Form, moved: Moved, options: Options) -> list[Array]:
    """Arrays whose sum is the tangent. With a `cval` they may have to be broadcast."""
    bind = functools.partial(bind_form, options=options)
    if form.cval:
        return _parts_with_cval(form, moved, options)
    if rewrite := _rewrite_for(form, moved):
        return [_jvp_of(lambda x: rewrites.widened(x, lambda y: rewrite(y, bind)), form, moved)]
    parts = list(moved_contract(form, moved, bind)) if form.kind == "contract" else []
    if forms := list(tangent_forms(form, moved)):
        parts.append(bundles.bind_sum(forms, form.signature.dtype, options))
    return parts


def _rewrite_for(form: Form, moved: Moved) -> Callable[[Form, rewrites.Evaluate], Array] | None:
    """What a higher derivative must take out of the form first, if anything."""
    weighted = form.weights in moved
    if any(x.directed_ramp and (weighted or moves_points(x, moved)) for x in form.factors):
        return rewrites.without_ramps
    return rewrites.unweighted if weighted and form.kind == "contract" else None


def _parts_with_cval(form: Form, moved: Moved, options: Options) -> list[Array]:
    shares = {x: dx for x, dx in moved.items() if x is not form.primary.grid}
    inside = dataclasses.replace(
        form, cval=None, narrow_dtype=None if shares else form.narrow_dtype
    )
    present = loops(*(x.axes for x in inside.operands if x is not form.values))
    axes = tuple(label for label in form.values.axes if label in present)
    parts = _tangent_parts(inside.replace(form.values, Operand(axes)), moved, options)
    parts = [Operand(axes, x).aligned(form.values.axes) for x in parts]
    if shares:
        parts.append(_jvp_of(lambda x: rewrites.share_of_cval(x, cval_share), form, shares))
    return parts


def _jvp_of(f: Callable[[Form], Array], form: Form, moved: Moved) -> Array:
    def at(*arrays: Array) -> Array:
        new = {x: Operand(x.axes, array) for x, array in zip(moved, arrays, strict=True)}
        return f(jax.tree.map(lambda x: new.get(x, x), form))

    return jax.jvp(at, [x.array for x in moved], [dx.array for dx in moved.values()])[1]


def _transpose(
    cotangent: Any, *primals: Any, signature: Signature, op: Skeleton, options: Options
) -> list[Any]:
    (result,) = bundles.transpose_forms([op.with_arrays(signature, primals)], [cotangent], options)
    return [result if ad.is_undefined_primal(x) else None for x in primals]


for _each in PRIMITIVES.values():
    ad.primitive_jvps[_each] = _jvp
    ad.primitive_transposes[_each] = _transpose
