"""The Triton backend: GPU kernels, launched through jax-triton. Neither is imported until used."""

import dataclasses
import functools
import importlib
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxinterp._backends import dispatch as _backends
from jaxinterp._backends import layout as _layout
from jaxinterp._backends import reference as _reference
from jaxinterp._backends import rewrites as _complex
from jaxinterp._backends.dispatch import Options
from jaxinterp._backends.layout import Layout
from jaxinterp._backends.reference import spline_filter
from jaxinterp._backends.triton import plan as _triton_plan
from jaxinterp._backends.triton import tuning as _triton_rules
from jaxinterp._backends.triton.plan import Plan
from jaxinterp._core.form import Form
from jaxinterp._core.labels import Operand, loops
from jaxinterp._primitives import cval as _fill

__all__ = ["solve", "spline_filter", "unavailable"]

_LOADABLE = {
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *("bfloat16", "float16", "float32", "float64"),
}


def unavailable(platform: str | None) -> str | None:
    try:
        interpreted = importlib.import_module("jaxinterp._backends.triton.launch").INTERPRETED
        if platform == "cuda" and not interpreted:
            importlib.import_module("jax_triton")
    except ImportError as error:
        return f'it needs a CUDA jax and the gpu extra: pip install ".[gpu]" in a clone ({error})'
    if interpreted:
        return None if platform == "cpu" else "with TRITON_INTERPRET=1 it runs only on a CPU"
    if platform != "cuda":
        return "it needs an NVIDIA GPU, or TRITON_INTERPRET=1 to interpret its kernels on a CPU"
    return None


def solve(form: Form, options: Options) -> Array:
    if not _backends.kernels_serve(form, options):
        return _reference.solve(form, options)
    if form.cval is not None:
        return _fill.apart(form, functools.partial(solve, options=options))
    if form.dtype.kind == "c":
        return _complex.solve_by_parts(form, functools.partial(solve, options=options))
    if not _layout.fusable(form):
        return _layout.unfused(form, functools.partial(solve, options=options))
    if any(jax.export.is_symbolic_dim(size) for x in form.arrays for size in x.shape):
        raise NotImplementedError("the triton backend needs static shapes: use backend=None")

    layout = Layout.of(form)
    plan, _ = _triton_plan.describe(layout)
    named = options.backend is not None
    method = _triton_rules.method(form.kind, plan, named, options.deterministic)
    if method == "xla":
        return _reference.solve(form, options)
    staged = _repacked(_loadable(layout.form), plan, method)
    result = Operand(staged.unknown.axes, _run(Layout.of(staged), method))
    return result.aligned(form.unknown.axes).astype(form.dtype)


def _run(layout: Layout, method: str) -> Array:
    from jaxinterp._backends.triton import methods as _triton_calls

    plan, operands = _triton_plan.describe(layout)
    out = jax.ShapeDtypeStruct(layout.result_shape, plan.dtype)
    if method == "sorted":
        return _triton_calls.scatter_sorted(plan, operands, out)
    if method == "atomic":
        return _triton_calls.scatter_atomic(plan, operands, out)
    return _triton_calls.read(plan, operands, out, contracts=method == "contract")


def _loadable(form: Form) -> Form:
    """The form with booleans, and numbers of fewer bits than Triton loads, widened exactly."""

    def widened(dtype: np.dtype) -> np.dtype:
        if dtype.name in _LOADABLE:
            return dtype
        return np.dtype(np.float32 if jnp.issubdtype(dtype, jnp.floating) else np.int8)

    def widen(x: Operand) -> Operand:
        return x if x.known is None else Operand(x.axes, x.array.astype(widened(x.array.dtype)))

    return dataclasses.replace(jax.tree.map(widen, form), dtype=widened(form.dtype))


def _repacked(form: Form, plan: Plan, method: str) -> Form:
    """The form with channels moved last wherever that makes scattered accesses coalesce."""
    channels = [x for x in loops(form.subject.grid.axes) if x not in form.point_labels]
    moved = [form.values] if _triton_rules.repacks_values(plan, method) else []
    for factor in form.factors:
        written_in_order = method == "sorted" and factor.grid is form.unknown
        if not written_in_order and _triton_rules.repacks_grid(
            plan, math.prod(factor.stencil.shape)
        ):
            moved.append(factor.grid)
    for x in moved:
        axes = (*(a for a in x.axes if a not in channels), *(a for a in channels if a in x.axes))
        form = form.replace(x, Operand(axes, None if x.known is None else x.aligned(axes)))
    return form
