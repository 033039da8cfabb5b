"""A complex form as a real one, whose last loop axis runs over the two parts."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxinterp._core.form import Form
from jaxinterp._core.labels import Operand, loops


def as_real(form: Form, view: Callable[[Array], Any]) -> Form:
    """`view` gives a complex array's real and imaginary parts, along a new last axis."""
    parts = max(loops(*(x.axes for x in form.operands)), default=-1) + 1
    if form.kind == "contract":  # Re(value · node) is the dot product of conj(value) and node
        form = form.replace(form.values, Operand(form.values.axes, form.values.array.conj()))
    for x in (form.values, form.subject.grid):
        known = None if x.known is None else view(x.known)
        form = form.replace(x, Operand((*x.axes, parts), known))
    return dataclasses.replace(form, dtype=form.real_dtype)


def solve_by_parts(form: Form, solve: Callable[[Form], Array]) -> Array:
    """Solves a complex form through real copies of its operands."""
    result = solve(as_real(form, lambda x: jnp.stack([x.real, x.imag], -1)))
    return result if form.kind == "contract" else lax.complex(*jnp.unstack(result, axis=-1))
