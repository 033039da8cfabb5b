"""A form in terms of simpler ones, which `evaluate` computes."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxinterp._core import dtypes, outside
from jaxinterp._core.form import Factor, Form
from jaxinterp._core.labels import Axes, Operand, loops
from jaxinterp._core.stencil import Extent, Stencil, Term, narrow_integers, wrapped

Evaluate = Callable[[Form], Array]


def unfused(form: Form, evaluate: Evaluate) -> Array:
    """A product, one factor at a time, through stored lookups."""
    labels = loops(form.values.axes, *(x.axes for x in form.operands))
    factors = form.factors if form.kind == "gather" else form.cofactors
    lookups = [_lookup(form, factor, labels, evaluate) for factor in factors]
    if form.kind == "gather":
        return _product(lookups, labels).sum(range(len(form.values.axes), len(labels)))
    axes = loops(form.values.axes, *(x.axes for x in lookups))
    values = Operand(axes, _product([form.values, *lookups], axes))
    return evaluate(Form(values, (form.primary,), form.dtype))


def cval_apart(
    form: Form,
    evaluate: Evaluate,
    cval_share: Callable[[Array, Sequence[Array], Stencil, Term], Array] = outside.cval_share,
) -> Array:
    """A gather with a `cval`, as a gather with zeros outside, plus the share of `cval`."""
    assert form.cval is not None
    (factor,), axes = form.factors, form.values.axes
    stencil, components = factor.stencil, [x.aligned(axes) for x in factor.components()]

    def add(result: Array, cval: Array) -> Array:
        if stencil.basis.taps == 1:
            exact = dtypes.is_exact(form.dtype)
            return jnp.where(outside.reads_cval(components, stencil, exact), cval, result)
        return result + cval_share(cval, components, stencil, *stencil.terms)

    inside = _lookup(form, factor, axes, evaluate)
    return dtypes.by_parts(add, inside.aligned(axes), form.cval.aligned(axes))


def by_parts(form: Form, evaluate: Evaluate) -> Array:
    """A complex form, through real copies of its operands."""
    result = evaluate(as_real(form, lambda x: jnp.stack([x.real, x.imag], -1)))
    return result if form.kind == "contract" else lax.complex(*jnp.unstack(result, axis=-1))


def as_real(form: Form, view: Callable[[Array], Any]) -> Form:
    """A complex form as a real one, whose last loop axis runs over the two parts.

    `view` gives a complex array's real and imaginary parts, along a new last axis.
    """
    parts = max(loops(*(x.axes for x in form.operands)), default=-1) + 1
    if form.kind == "contract":  # Re(value · node) is the dot product of conj(value) and node
        form = form.replace(form.values, Operand(form.values.axes, form.values.array.conj()))

    def real(x: Operand) -> Operand:
        return Operand((*x.axes, parts), None if x.known is None else view(x.known))

    factor = dataclasses.replace(form.primary, grid=real(form.primary.grid))
    return Form(real(form.values), (factor,), form.real_dtype)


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


def _lookup(form: Form, factor: Factor, labels: Axes, evaluate: Evaluate) -> Operand:
    """One factor's values, with its axes in the order of `labels`."""
    axes = tuple(x for x in labels if x in factor.grid.axes + factor.point_labels)
    return Operand(axes, evaluate(Form(Operand(axes), (factor,), form.dtype)))


def _product(operands: Sequence[Operand], axes: Axes) -> Array:
    return functools.reduce(operator.mul, (x.aligned(axes) for x in operands))
