"""A form in terms of simpler ones, which `evaluate` computes."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxinterp._core import dtypes, outside
from jaxinterp._core.form import Factor, Form
from jaxinterp._core.labels import STACK, Axes, Operand, loops, product, summed_to
from jaxinterp._core.stencil import Extent, Stencil, Term, narrow_integers, wrapped

Evaluate = Callable[[Form], Array]
CvalShare = Callable[[Array, Sequence[Array], Stencil, Term], Array]


def widened(form: Form, evaluate: Evaluate) -> Array:
    """A form with narrow values or a narrow result, through conversions."""
    wide = dataclasses.replace(form, narrow_dtype=None)
    if form.has_narrow_values:
        wide = wide.replace(form.values, form.values.astype(form.dtype))
    result = evaluate(wide)
    if form.narrow_dtype and dtypes.is_exact(form.narrow_dtype):
        cval = form.cval.aligned(form.values.axes) if form.cval else 0
        result = jnp.where(jnp.isnan(result), cval, result)
    return dtypes.restore(result, form.signature.dtype)


def without_ramps(form: Form, evaluate: Evaluate) -> Array:
    """A form with ramps, through stored coordinates."""
    ramp = form.primary.directed_ramp if form.kind == "contract" else None
    stored = dataclasses.replace(form, factors=tuple(map(_without_ramp, form.factors)))
    if ramp is None:
        return evaluate(stored)
    axes = (STACK, *loops(form.unknown.axes, form.summed_points))
    slopes = evaluate(stored.replace(form.unknown, Operand(axes)))
    return ramp.gradient(Operand(axes, slopes), form.unknown.axes)


def _without_ramp(factor: Factor) -> Factor:
    ramp, direction = factor.ramp, factor.direction
    if ramp is None:
        return factor
    if ramp.directed and direction and direction.known is not None:
        # A velocity depends on the ramp's origin and step only where it is projective.
        axes = loops(direction.axes, ramp.labels if ramp.projective else ramp.index.axes)
        direction = Operand((STACK, *axes), jnp.stack(ramp.velocities(direction, axes)))
    coords = tuple(factor.components())
    return dataclasses.replace(factor, coords=coords, direction=direction, ramp=None)


def scales_as_weights(form: Form, evaluate: Evaluate) -> Array:
    """A form in which single taps have known directions. Those can only scale, as weights do."""
    scales = [form.weights] if form.weights else []
    for factor in filter(is_scaled_copy, form.factors):
        assert factor.direction is not None
        scales += factor.direction.unstacked()
        form = form.replace(factor, dataclasses.replace(factor, direction=None))
    axes = loops(*(x.axes for x in scales))
    return evaluate(dataclasses.replace(form, weights=Operand(axes, product(scales, axes))))


def is_scaled_copy(factor: Factor) -> bool:
    known = factor.direction is not None and factor.direction.known is not None
    return known and factor.stencil.basis.taps == 1


def contract_as_gather(form: Form, evaluate: Evaluate) -> Array:
    """A contract of the zero term alone, through stored lookups."""
    labels, plain = form.labels, dataclasses.replace(form.primary, direction=None)
    samples = _gather(form.replace(form.primary, plain), labels, evaluate)
    terms = jnp.real(product([form.values, samples], labels))
    return summed_to(Operand(labels, terms), form.unknown.axes)


def has_many_directions(form: Form) -> bool:
    """Whether a gather looks the same points up along more directions than it has terms.

    `jacfwd` does that: it maps over the tangents alone.
    """
    factor = form.primary
    if form.kind != "gather" or form.cofactors or form.signature.summed or not factor.direction:
        return False
    others = loops(*(x.axes for x in form.operands if x not in (form.values, factor.direction)))
    mapped = [form.sizes[x] for x in loops(factor.direction.axes) if x not in others]
    return math.prod(mapped) > len(factor.stencil.terms) and form.dtype.kind == "f"


def by_terms(form: Form, evaluate: Evaluate) -> Array:
    """A gather along many directions, as one lookup for each term, which they then combine."""
    factor, axes = form.primary, form.values.axes
    assert factor.direction is not None
    parts = []
    for term, scale in zip(factor.stencil.terms, factor.direction.unstacked(), strict=True):
        stencil = dataclasses.replace(factor.stencil, terms=(term,))
        unit = Operand((STACK,), jnp.ones(1, form.dtype))
        single = form.replace(factor, dataclasses.replace(factor, direction=unit, stencil=stencil))
        parts.append(product([_gather(single, axes, evaluate), scale], axes))
    return sum(parts[1:], parts[0])


def unweighted(form: Form, evaluate: Evaluate) -> Array:
    """A form with weights, or a gather that sums points, through a value for each point."""
    weights = [form.weights] if form.weights else []
    bare = dataclasses.replace(form, weights=None)
    if form.kind != "gather":
        axes = loops(form.values.axes, *(x.axes for x in weights))
        values = weighted(form.values, weights, axes)
        return evaluate(bare.replace(form.values, Operand(axes, values)))
    axes = loops(form.values.axes, form.summed_points)
    samples = _gather(bare, axes, evaluate)
    return summed_to(Operand(axes, weighted(samples, weights, axes)), form.values.axes)


def unfused(form: Form, evaluate: Evaluate) -> Array:
    """A product, one factor at a time, through stored lookups."""
    labels = form.labels
    factors = form.factors if form.kind == "gather" else form.cofactors
    lookups = [_gather(Form(Operand(()), (x,), form.dtype), labels, evaluate) for x in factors]
    if form.kind == "gather":
        lookups += [form.weights] if form.weights else []
        return summed_to(Operand(labels, product(lookups, labels)), form.values.axes)
    axes = loops(form.values.axes, *(x.axes for x in lookups))
    values = Operand(axes, product([form.values, *lookups], axes))
    return evaluate(dataclasses.replace(form, values=values, factors=(form.primary,)))


def cval_apart(form: Form, evaluate: Evaluate, cval_share: CvalShare = outside.cval_share) -> Array:
    """A gather with a `cval`, as a gather with zeros outside, plus the share of `cval`."""
    assert form.cval is not None
    axes, factor = form.values.axes, form.primary
    inside = _gather(dataclasses.replace(form, cval=None), axes, evaluate).aligned(axes)
    if factor.stencil.basis.taps > 1 or form.weights or form.signature.summed:
        return inside + share_of_cval(form, cval_share)
    components = [x.aligned(axes) for x in factor.components()]
    reads = outside.reads_cval(components, factor.stencil, dtypes.is_exact(form.dtype))
    return jnp.where(reads, form.cval.aligned(axes), inside)


def share_of_cval(form: Form, cval_share: CvalShare) -> Array:
    """What `cval` adds to a floating-point or complex gather. It broadcasts to the result."""
    assert form.cval is not None
    labels, stencil = form.labels, form.primary.stencil
    components = [x.aligned(labels) for x in form.primary.components()]
    # Each step along a summed label adds a share, even where the share does not change.
    varying = loops(form.cval.axes, form.point_labels)
    repeats = math.prod(form.sizes[x] for x in form.signature.summed if x not in varying)

    def share(cval: Array) -> Array:
        if stencil.basis.taps == 1:
            shares = jnp.where(outside.reads_cval(components, stencil, exact=False), cval, 0)
        else:
            shares = cval_share(cval, components, stencil, *stencil.terms)
        if form.weights:
            shares *= form.weights.aligned(labels)
        total = summed_to(Operand(labels, shares), form.values.axes)
        return total * jnp.asarray(repeats, total.dtype) if form.signature.summed else total

    return dtypes.by_parts(share, form.cval.aligned(labels))


def by_parts(form: Form, evaluate: Evaluate) -> Array:
    """A complex form, through real copies of its operands."""
    result = evaluate(as_real(form, lambda x: jnp.stack([x.real, x.imag], -1)))
    return result if form.kind == "contract" else lax.complex(*jnp.unstack(result, axis=-1))


def as_real(form: Form, view: Callable[[Array], Any]) -> Form:
    """A complex form as a real one, whose last loop axis runs over the two parts.

    `view` gives a complex array's real and imaginary parts, along a new last axis.
    """
    parts = max(form.labels, default=-1) + 1
    if form.kind == "contract":  # Re(value · node) is the dot product of conj(value) and node
        form = form.replace(form.values, Operand(form.values.axes, form.values.array.conj()))

    def real(x: Operand) -> Operand:
        return Operand((*x.axes, parts), None if x.known is None else view(x.known))

    factor = dataclasses.replace(form.primary, grid=real(form.primary.grid))
    return Form(real(form.values), (factor,), form.real_dtype, weights=form.weights)


def wrapped_first(form: Form, evaluate: Evaluate) -> Array:
    """A form with extents that wrap, as one with plain extents and coordinates that are inside."""
    # float64 holds a wrapped position without loss. It never leaves the call, so the caller need
    # not have enabled it.
    with jax.enable_x64():
        for factor in form.factors:
            if not factor.stencil.wraps:
                continue
            extents = factor.stencil.extents
            coords = tuple(
                Operand(x.axes, _wrapped_position(x.array, extent)) if extent.wraps else x
                for x, extent in zip(factor.components(), extents, strict=True)
            )
            extents = tuple(dataclasses.replace(extent, wraps=False) for extent in extents)
            stencil = dataclasses.replace(factor.stencil, extents=extents)
            form = form.replace(factor, dataclasses.replace(factor, coords=coords, stencil=stencil))
        return evaluate(form)


def _wrapped_position(coordinate: Array, extent: Extent) -> Array:
    if dtypes.is_exact(coordinate.dtype):
        return narrow_integers(coordinate, extent)
    near, shift = wrapped(coordinate, extent)
    position = near.astype(jnp.float64) + shift.astype(jnp.float64)
    # A tiny negative coordinate must not round up to the last node, where the slope is another.
    last, zero = (jnp.asarray(x, jnp.int32).astype(jnp.float64) for x in (extent.size - 1, 0))
    rounded_up = (near < 0) & (near > -1) & (position == last)
    return jnp.where(rounded_up, lax.nextafter(last, zero), position)


def _gather(form: Form, labels: Axes, evaluate: Evaluate) -> Operand:
    """A gather whose values have those of `labels` that its other operands have."""
    present = loops(*(x.axes for x in form.operands if x is not form.values))
    axes = tuple(x for x in labels if x in present)
    return Operand(axes, evaluate(form.replace(form.values, Operand(axes))))


def weighted(values: Operand, weights: Sequence[Operand], axes: Axes) -> Array:
    """Values, which may be complex, times real weights."""
    return dtypes.by_parts(
        lambda x: product([Operand(values.axes, x), *weights], axes), values.array
    )
