"""The gather, scatter and contract primitives, and their derivatives. See `_core/form.py`."""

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
    form.check()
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

    Moving the points along axis d differentiates each of the factor's terms once more along d:

        d(Σ_k direction[k] ∂^α_k) = Σ_k,d direction[k] · velocity[d] · ∂^(α_k + e_d)

    So the tangent is the same form with raised terms and a new direction.
    """
    # The velocity is the coordinates' tangent, for each spatial axis that has one.
    if factor.stacked and factor.coords[0] in moved:
        velocity = dict(enumerate(moved[factor.coords[0]].unstacked()))
    else:
        velocity = {d: moved[x] for d, x in enumerate(factor.coords) if x in moved}

    # Several pairs of an old term k and an axis d may give one raised term, since ∂x∂y = ∂y∂x.
    stencil = factor.stencil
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
        # This is a contract, whose result has an entry for each old term. Contract with the raised
        # terms, and give each old term its own raised entries times their velocities.
        axes = form.unknown.axes
        slopes = Operand(axes, with_direction(form.unknown)).unstacked()
        summands = [[jnp.zeros_like(slopes[0].array)] for _ in stencil.terms]
        for slope, pairs in zip(slopes, sources.values(), strict=True):
            for k, d in pairs:
                summands[k].append(slope.array * speed(d, slope.axes))
        yield _stack_sums(summands, axes.index(STACK))
    elif factor.direction is None and factor.stacked:
        # For a first derivative the stacked tangent is the new direction as it stands.
        tangent = moved[factor.coords[0]]
        yield with_direction(Operand(tangent.axes, tangent.array.astype(form.real_dtype)))
    else:
        # Otherwise a raised term's weight is the sum, over its sources, of the old weight times
        # the velocity. It varies only along the labels that those have.
        old = factor.direction.unstacked() if factor.direction else []
        varying = loops(*(x.axes for x in (*velocity.values(), *old)))
        axes = tuple(label for label in factor.point_labels if label in varying)
        summands = [
            [old[k].aligned(axes) * speed(d, axes) if old else speed(d, axes) for k, d in pairs]
            for pairs in sources.values()
        ]
        yield with_direction(Operand((STACK, *axes), _stack_sums(summands, 0)))


def _stack_sums(summands: list[list[Array]], axis: int) -> Array:
    """The sum of each list, broadcast to one shape and stacked."""
    sums = jnp.broadcast_arrays(*(sum(own[1:], own[0]) for own in summands))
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

    # The new unknown cannot keep a label that no other operand has: the result is constant along
    # it, and is broadcast afterwards. Unless it is a grid it must also have every point label, so
    # it borrows those that it lacks, and the result is summed over them.
    elsewhere = loops(*(x.axes for x in form.operands if x is not linear))
    kept = tuple(label for label in linear.axes if label < 0 or label in elsewhere)
    is_grid = any(linear is factor.grid for factor in form.factors)
    extra = () if is_grid else tuple(x for x in form.point_labels if x not in linear.axes)
    form = form.replace(linear, Operand(extra + kept))
    result = _evaluate(placement.yielding(form, linear), options)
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
