"""The Triton backend: GPU kernels, launched through jax-triton. Neither is imported until used."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxinterp._backends.layout import Layout, fusable
from jaxinterp._backends.protocol import Basic, Target, beyond_kernels
from jaxinterp._backends.reference.prefilter import spline_filter
from jaxinterp._backends.triton import choice, toolchain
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
class Triton(Basic):
    target: Target
    name: BackendName = "triton"
    reads_complex = False

    def unavailable(self) -> str | None:
        platform = self.target.platform
        try:
            from jaxinterp._backends.triton import launch, launcher

            if platform == "cuda" and not launch.INTERPRETED:
                return launcher.problem(self.target.device)
        except ImportError as error:
            cure = 'pip install ".[gpu]" in a clone'
            return f"it needs a CUDA jax and the gpu extra: {cure} ({error})"
        if launch.INTERPRETED:
            return None if platform == "cpu" else "with TRITON_INTERPRET=1 it runs only on a CPU"
        return "it needs an NVIDIA GPU, or TRITON_INTERPRET=1 to interpret its kernels on a CPU"

    def refusal(self, form: Form) -> str | None:
        if any(jax.export.is_symbolic_dim(size) for x in form.arrays for size in x.shape):
            return "needs static shapes"
        return beyond_kernels(form)

    def slower_than_xla(self, form: Form) -> bool:
        if form.kind != "gather" or form.cofactors:
            return False
        plan, _ = describe(Layout.of(form))
        return choice.xla_fuses(plan)

    def fuses(self, form: Form) -> bool:
        return fusable(form)

    def adds_cval(self, form: Form) -> bool:
        return False

    def evaluate(self, form: Form, options: Options) -> Array:
        from jaxinterp._backends.triton import methods

        given = Layout.of(form)
        plan, _ = describe(given)
        method = choice.method(form.kind, plan, options.deterministic)
        layout = Layout.of(_repacked(_loadable(given.form), plan, method))
        plan, operands = describe(layout)
        plan = dataclasses.replace(plan, card=toolchain.card_of(self.target.device))
        out = jax.ShapeDtypeStruct(layout.result_shape, plan.dtype)
        result = Operand(layout.form.unknown.axes, methods.run(method, plan, operands, out))
        return result.aligned(form.unknown.axes).astype(form.dtype)

    def spline_filter(self, array: Array, axis: int, op: Filter) -> Array:
        return spline_filter(array, axis, op)


def _loadable(form: Form) -> Form:
    """The form with booleans, and numbers of fewer bits than Triton loads, widened exactly."""

    def widened(dtype: np.dtype) -> np.dtype:
        if dtype.name in _LOADABLE:
            return dtype
        return np.dtype(np.float32 if jnp.issubdtype(dtype, jnp.floating) else np.int8)

    def widen(x: Operand) -> Operand:
        return x if x.known is None else Operand(x.axes, x.array.astype(widened(x.array.dtype)))

    return dataclasses.replace(jax.tree.map(widen, form), dtype=widened(form.dtype))


def _repacked(form: Form, plan: Plan, method: choice.Method) -> Form:
    """The form with channels moved last wherever that makes scattered accesses coalesce."""
    channels = [x for x in loops(form.primary.grid.axes) if x not in form.point_labels]
    moved = [form.values] if choice.repacks_values(plan, method) else []
    for factor in form.factors:
        written_in_order = method in choice.SORTED and factor.grid is form.unknown
        if not written_in_order and choice.repacks_grid(plan, math.prod(factor.stencil.shape)):
            moved.append(factor.grid)
    for x in moved:
        axes = (*(a for a in x.axes if a not in channels), *(a for a in channels if a in x.axes))
        form = form.replace(x, Operand(axes, None if x.known is None else x.aligned(axes)))
    return form
