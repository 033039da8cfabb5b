"""The tangent of a form, as further forms. Each is linear in one of its operands.

Moving a factor's points along axis d differentiates each of its terms once more along d:

    d(Σ_k direction[k] ∂^α_k) = Σ_k,d direction[k] · velocity[d] · ∂^(α_k + e_d)

So that part of the tangent is the same form with raised terms and a new direction. The tangents of
the old direction and of the weights join the new direction, on the old terms.
"""

import dataclasses
from collections.abc import Iterator, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxinterp._backends.rewrites import Evaluate
from jaxinterp._core.form import Factor, Form
from jaxinterp._core.labels import STACK, Axes, Operand, loops, product
from jaxinterp._core.ramp import Ramp
from jaxinterp._core.stencil import Term
from jaxinterp._sharding import placement

Moved = dict[Operand, Operand]
"""The tangent of each operand that has one."""

_Sum = list[list[Operand]]
"""A sum of products."""


def tangent_forms(form: Form, moved: Moved) -> Iterator[Form]:
    """Every part of the tangent but `moved_contract`'s. The form has no `cval`."""
    for x in (form.values, *(factor.grid for factor in form.factors)):
        if x in moved:
            yield form.replace(x, moved[x])
    for factor in form.factors:
        if factor.direction is form.unknown:
            continue
        if factor.direction is None and not any(x in moved for x in factor.coords):
            yield from _moved_ramp(form, factor, moved)
            velocity = {}
        else:
            velocity = _velocity(form, factor, moved)
        yield from _moved_direction(form, factor, velocity, moved)


def moves_points(factor: Factor, moved: Moved) -> bool:
    ramp = (factor.ramp.origin, factor.ramp.step) if factor.ramp else ()
    return any(x in moved for x in (*factor.coords, *ramp))


def moved_contract(form: Form, moved: Moved, evaluate: Evaluate) -> Iterator[Array]:
    """A contract's tangent due to the points of its primary factor, if there is one.

    Its result has an entry for each old term. So this contracts with the raised terms, and gives
    each old term its own raised entries times their velocities.
    """
    factor, axes = form.primary, form.unknown.axes
    velocity = _velocity(form, factor, moved)
    if not (sources := _raised(factor, velocity)):
        return
    raised = form.replace(factor, _with_terms(factor, tuple(sources), form.unknown))
    slopes = Operand(axes, evaluate(raised)).unstacked()
    sums: list[_Sum] = [[] for _ in factor.stencil.terms]
    for slope, pairs in zip(slopes, sources.values(), strict=True):
        for k, d in pairs:
            sums[k].append([slope, velocity[d]])
    yield _stacked(sums, axes)


def _moved_ramp(form: Form, factor: Factor, moved: Moved) -> Iterator[Form]:
    """The tangent due to a ramp alone. Its transpose sums the slopes as it finds them."""
    if factor.ramp and moves_points(factor, moved) and factor.stencil.basis.taps > 1:
        direction = _ramp_tangent(factor.ramp, moved, form.real_dtype)
        ramp = dataclasses.replace(factor.ramp, directed=True)
        yield form.replace(factor, _with_terms(factor, factor.stencil.slopes, direction, ramp))


def _moved_direction(
    form: Form, factor: Factor, velocity: dict[int, Operand], moved: Moved
) -> Iterator[Form]:
    """The tangent due to a factor's velocity and direction. The first also takes the weights'."""
    sources, direction = _raised(factor, velocity), factor.direction
    weights = form.weights if form.weights in moved and factor is form.factors[0] else None
    if not sources and not weights:
        if direction and direction in moved:
            yield form.replace(direction, moved[direction])
        return
    if not (direction or weights or _ramp_moves(factor, moved)) and factor.stacked:
        # For a first derivative the stacked tangent is the new direction as it stands.
        tangent = moved[factor.coords[0]].astype(form.real_dtype)
        yield form.replace(factor, _with_terms(factor, tuple(sources), tangent))
        return

    # Weights that move become part of the direction, so one contract gives their gradient too.
    terms, scale = factor.stencil.terms, [weights] if weights else []
    old = [[x] for x in direction.unstacked()] if direction else [[]]
    sums: dict[Term, _Sum] = {}
    if weights:
        sums = {term: [[*own, moved[weights]]] for term, own in zip(terms, old, strict=True)}
        form = dataclasses.replace(form, weights=None)
    if direction and direction in moved:
        for term, tangent in zip(terms, moved[direction].unstacked(), strict=True):
            sums.setdefault(term, []).append([*scale, tangent])
    for term, pairs in sources.items():
        sums.setdefault(term, []).extend([*scale, *old[k], velocity[d]] for k, d in pairs)
    varying = loops(*(x.axes for own in sums.values() for each in own for x in each))
    axes = (STACK, *(x for x in loops(factor.point_labels, varying) if x in varying))
    direction = Operand(axes, _stacked(list(sums.values()), axes))
    yield form.replace(factor, _with_terms(factor, tuple(sums), direction))


def _velocity(form: Form, factor: Factor, moved: Moved) -> dict[int, Operand]:
    """The tangent of the coordinates, for each spatial axis that has one."""
    if factor.stacked and factor.coords[0] in moved:
        velocity = dict(enumerate(moved[factor.coords[0]].astype(form.real_dtype).unstacked()))
    else:
        own = enumerate(factor.coords)
        velocity = {d: moved[x].astype(form.real_dtype) for d, x in own if x in moved}
    if not (factor.ramp and _ramp_moves(factor, moved)):
        return velocity
    axes = loops(*(x.axes for x in velocity.values()), factor.ramp.labels)
    along = factor.ramp.velocities(_ramp_tangent(factor.ramp, moved, form.real_dtype), axes)
    return {
        d: Operand(axes, x + velocity[d].aligned(axes) if d in velocity else x)
        for d, x in enumerate(along)
    }


def _ramp_moves(factor: Factor, moved: Moved) -> bool:
    return factor.ramp is not None and (factor.ramp.origin in moved or factor.ramp.step in moved)


def _ramp_tangent(ramp: Ramp, moved: Moved, dtype: np.dtype) -> Operand:
    """The direction of a directed ramp."""
    entries = [
        entry
        for x in (ramp.origin, ramp.step)
        for entry in (moved.get(x) or Operand(x.axes, jnp.zeros_like(x.array))).unstacked()
    ]
    axes = (STACK, *loops(ramp.origin.axes, ramp.step.axes))
    return Operand(axes, _stacked([[[x]] for x in entries], axes).astype(dtype))


def _raised(factor: Factor, velocity: dict[int, Operand]) -> dict[Term, list[tuple[int, int]]]:
    """Each raised term, with the pairs of an old term k and an axis d that give it.

    There may be several, since ∂x∂y = ∂y∂x.
    """
    sources: dict[Term, list[tuple[int, int]]] = {}
    for k, term in enumerate(factor.stencil.terms):
        for d in velocity:
            if (raised := factor.stencil.raised(term, d)) is not None:
                sources.setdefault(raised, []).append((k, d))
    return sources


def _with_terms(
    factor: Factor, terms: tuple[Term, ...], direction: Operand, ramp: Ramp | None = None
) -> Factor:
    stencil = dataclasses.replace(factor.stencil, terms=terms)
    return dataclasses.replace(
        factor, direction=direction, stencil=stencil, ramp=ramp or factor.ramp
    )


def _stacked(sums: Sequence[_Sum], axes: Axes) -> Array:
    """The sums, broadcast together and stacked. An empty one is zero."""
    totals = [[product(each, loops(axes)) for each in own] for own in sums]
    zero = jnp.zeros((), next(own for own in totals if own)[0].dtype)
    entries = jnp.broadcast_arrays(*(sum(own[1:], own[0]) if own else zero for own in totals))
    entries = placement.together(entries, [loops(axes)] * len(entries))
    return jnp.stack(entries, axes.index(STACK))
