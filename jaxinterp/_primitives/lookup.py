"""The gather, scatter and contract primitives, and their derivatives. See `_form`."""

import dataclasses
import functools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.interpreters import ad

from jaxinterp._backends import dispatch, rewrites
from jaxinterp._backends.protocol import Backend
from jaxinterp._core.form import Factor, Form, Skeleton
from jaxinterp._core.labels import STACK, Axes, Operand, Signature, loops
from jaxinterp._core.options import Options
from jaxinterp._core.stencil import Term
from jaxinterp._primitives.cval import cval_share
from jaxinterp._primitives.define import bind, define
from jaxinterp._sharding import placement


def evaluate(form: Form, options: Options) -> Array:
    """The form's unknown."""
    result = _evaluate(form, options)
    # checkify has no NaN check for custom primitives, so subtract zero to give it an op that has
    # one. XLA removes the subtraction.
    return result - 0 if form.real_dtype.kind == "f" else result


def _evaluate(form: Form, options: Options) -> Array:
    primitive = _PRIMITIVES[form.kind]
    return bind(primitive, form.arrays, form.signature, form.skeleton, options)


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
    moved = {
        operand: Operand(operand.axes, tangent)
        for operand, tangent in zip(known, tangents, strict=True)
        if type(tangent) is not ad.Zero
    }
    if form.cval is not None:
        return _evaluate(form, options), _tangent_with_cval(form, moved, options)
    coords = {operand for factor in form.factors for operand in factor.coords}
    parts = [_evaluate(form.replace(x, dx), options) for x, dx in moved.items() if x not in coords]
    for factor in form.factors:
        parts.extend(_move_points(form, factor, moved, options))
    result = _evaluate(form, options)
    if not parts:
        return result, ad.Zero(jax.typeof(result).to_tangent_aval())
    return result, functools.reduce(operator.add, parts)


def _tangent_with_cval(form: Form, moved: dict[Operand, Operand], options: Options) -> Array:
    def apart(*arrays: Array) -> Array:
        new = {x: Operand(x.axes, array) for x, array in zip(moved, arrays, strict=True)}
        at = jax.tree.map(lambda x: new.get(x, x), form)
        return rewrites.cval_apart(at, functools.partial(_evaluate, options=options), cval_share)

    return jax.jvp(apart, [x.array for x in moved], [dx.array for dx in moved.values()])[1]


def _move_points(
    form: Form, factor: Factor, moved: dict[Operand, Operand], options: Options
) -> Iterator[Array]:
    """The tangent due to one factor's coordinates, if there is one.

    d(Σ_k direction[k] ∂^α_k) = Σ_k,d direction[k] · velocity[d] · ∂^(α_k + e_d)
    """
    stencil = factor.stencil
    if factor.stacked and factor.coords[0] in moved:
        velocity = dict(enumerate(moved[factor.coords[0]].unstacked()))
    else:
        velocity = {d: moved[x] for d, x in enumerate(factor.coords) if x in moved}
    sources: dict[Term, list[tuple[int, int]]] = {}
    for k, term in enumerate(stencil.terms):
        for d in velocity:
            if (raised := stencil.raised(term, d)) is not None:
                sources.setdefault(raised, []).append((k, d))
    if not sources:
        return

    def with_direction(direction: Operand) -> Array:
        raised = dataclasses.replace(stencil, terms=tuple(sources))
        new = dataclasses.replace(factor, direction=direction, stencil=raised)
        return _evaluate(form.replace(factor, new), options)

    def speed(d: int, axes: Axes) -> Array:
        return velocity[d].aligned(axes).astype(form.real_dtype)

    if factor.direction is form.unknown:
        axes = form.unknown.axes
        slopes = Operand(axes, with_direction(form.unknown)).unstacked()
        rows = [[jnp.zeros_like(slopes[0].array)] for _ in stencil.terms]
        for slope, pairs in zip(slopes, sources.values(), strict=True):
            for k, d in pairs:
                rows[k].append(slope.array * speed(d, slope.axes))
        yield _stack(rows, axes.index(STACK))
    elif factor.direction is None and factor.stacked:
        tangent = moved[factor.coords[0]]
        yield with_direction(Operand(tangent.axes, tangent.array.astype(form.real_dtype)))
    else:
        axes = factor.point_labels
        old = [x.aligned(axes) for x in factor.direction.unstacked()] if factor.direction else None
        rows = [
            [old[k] * speed(d, axes) if old else speed(d, axes) for k, d in pairs]
            for pairs in sources.values()
        ]
        # Labels that only unmoved coordinates have stay off the direction.
        present = loops(
            *(x.axes for x in velocity.values()), factor.direction.axes if factor.direction else ()
        )
        position = 0 if factor.restack is None else len(axes) - factor.restack
        labels = (*axes[:position], STACK, *axes[position:])
        absent = [i for i, label in enumerate(labels) if label >= 0 and label not in present]
        kept = tuple(label for i, label in enumerate(labels) if i not in absent)
        yield with_direction(Operand(kept, jnp.squeeze(_stack(rows, position), absent)))


def _stack(rows: list[list[Array]], axis: int) -> Array:
    """The sum of each row, broadcast to one shape and stacked."""
    sums = jnp.broadcast_arrays(*(sum(row[1:], row[0]) for row in rows))
    return jnp.stack(placement.together(sums, [tuple(range(x.ndim)) for x in sums]), axis)


def _transpose(
    cotangent: Any, *primals: Any, signature: Signature, op: Skeleton, options: Options
) -> list[Any]:
    # <cotangent, ∂T/∂a> is T with the cotangent in a's place, so its gradient in b is ∂T/∂b.
    if type(cotangent) is ad.Zero:
        return [None] * len(primals)
    form = dataclasses.replace(op.with_arrays(signature, primals), cval=None)
    (linear,) = (x for x in form.operands if ad.is_undefined_primal(x.known))
    form = form.replace(form.unknown, Operand(signature.result, cotangent))

    # Meet the conditions on an unknown's labels, and make up the difference afterwards.
    elsewhere = loops(*(x.axes for x in form.operands if x is not linear))
    kept = tuple(label for label in linear.axes if label < 0 or label in elsewhere)
    is_grid = any(linear is factor.grid for factor in form.factors)
    extra = () if is_grid else tuple(x for x in form.point_labels if x not in linear.axes)
    result = _evaluate(form.replace(linear, Operand(extra + kept)), options)
    result = Operand(kept, result.sum(range(len(extra))) if extra else result).aligned(linear.axes)
    return [
        placement.as_cotangent(result, x.aval) if ad.is_undefined_primal(x) else None
        for x in primals
    ]


def _implementation(
    backend: Backend, arrays: Sequence[Array], signature: Signature, op: Skeleton, options: Options
) -> Array:
    return dispatch.evaluate(backend, op.with_arrays(signature, arrays), options)


_PRIMITIVES = {kind: define(kind, _implementation) for kind in ("gather", "scatter", "contract")}
for _each in _PRIMITIVES.values():
    ad.primitive_jvps[_each] = _jvp
    ad.primitive_transposes[_each] = _transpose
