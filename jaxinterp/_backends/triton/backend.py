"""The Triton backend: GPU kernels, launched through jax-triton. Neither is imported until used."""

import dataclasses
import importlib
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxinterp._backends.layout import Layout, fusable
from jaxinterp._backends.protocol import Target, beyond_kernels
from jaxinterp._backends.reference import spline_filter
from jaxinterp._backends.triton import tuning
from jaxinterp._backends.triton.plan import Plan, describe
from jaxinterp._core.form import Form
from jaxinterp._core.labels import Operand, loops
from jaxinterp._core.options import BackendName, Options
from jaxinterp._core.spline_filter import Filter

_LOADABLE = {
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *("bfloat16", "float16", "float32", "float64"),
}


@dataclasses.dataclass(frozen=True)
class Triton:
    target: Target
    name: BackendName = "triton"
    reads_complex = False

    def unavailable(self) -> str | None:
        platform = self.target.platform
        try:
            from jaxinterp._backends.triton.launch import INTERPRETED

            if platform == "cuda" and not INTERPRETED:
                importlib.import_module("jax_triton")
        except ImportError as error:
            cure = 'pip install ".[gpu]" in a clone'
            return f"it needs a CUDA jax and the gpu extra: {cure} ({error})"
        if INTERPRETED:
            return None if platform == "cpu" else "with TRITON_INTERPRET=1 it runs only on a CPU"
        if platform != "cuda":
            return "it needs an NVIDIA GPU, or TRITON_INTERPRET=1 to interpret its kernels on a CPU"
        return None

    def refusal(self, form: Form) -> str | None:
        if any(jax.export.is_symbolic_dim(size) for x in form.arrays for size in x.shape):
            return "needs static shapes"
        return beyond_kernels(form)

    def slower_than_xla(self, form: Form) -> bool:
        if form.cofactors:
            return False
        plan, _ = describe(Layout.of(form))
        return tuning.method(form.kind, plan, named=False, deterministic=True) == "xla"

    def fuses(self, form: Form) -> bool:
        return fusable(form)

    def adds_cval(self, form: Form) -> bool:
        return False

    def evaluate(self, form: Form, options: Options) -> Array:
        layout = Layout.of(form)
        plan, _ = describe(layout)
        method = tuning.method(form.kind, plan, True, options.deterministic)
        staged = _repacked(_loadable(layout.form), plan, method)
        result = Operand(staged.unknown.axes, _run(Layout.of(staged), method))
        return result.aligned(form.unknown.axes).astype(form.dtype)

    def spline_filter(self, array: Array, axis: int, op: Filter) -> Array:
        return spline_filter(array, axis, op)


def _run(layout: Layout, method: str) -> Array:
    from jaxinterp._backends.triton import methods

    plan, operands = describe(layout)
    out = jax.ShapeDtypeStruct(layout.result_shape, plan.dtype)
    if method == "sorted":
        return methods.scatter_sorted(plan, operands, out)
    if method == "atomic":
        return methods.scatter_atomic(plan, operands, out)
    return methods.read(plan, operands, out, contracts=method == "contract")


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
    channels = [x for x in loops(form.primary.grid.axes) if x not in form.point_labels]
    moved = [form.values] if tuning.repacks_values(plan, method) else []
    for factor in form.factors:
        written_in_order = method == "sorted" and factor.grid is form.unknown
        if not written_in_order and tuning.repacks_grid(plan, math.prod(factor.stencil.shape)):
            moved.append(factor.grid)
    for x in moved:
        axes = (*(a for a in x.axes if a not in channels), *(a for a in channels if a in x.axes))
        form = form.replace(x, Operand(axes, None if x.known is None else x.aligned(axes)))
    return form
