"""The Triton backend: GPU kernels, launched through jax-triton. Neither is imported until used."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxinterp._backends.layout import Layout, fusable
from jaxinterp._backends.protocol import Basic, Target
from jaxinterp._backends.reference.prefilter import spline_filter
from jaxinterp._backends.triton import choice, toolchain
from jaxinterp._backends.triton.plan import MAX_INPUTS, Plan, describe
from jaxinterp._core.form import Form
from jaxinterp._core.labels import Operand, loops
from jaxinterp._core.options import BackendName, Options
from jaxinterp._core.spline_filter import Filter

_LOADABLE = {
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *("bfloat16", "float16", "float32", "float64"),
}
# Beyond these, a point's taps or its operands are too many for one kernel.
_MAX_TAPS = 256
_MAX_AXES = 8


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
        for factor in form.factors:
            rank, taps = len(factor.stencil.extents), factor.stencil.basis.taps
            if rank > _MAX_AXES:
                return f"interpolates along at most {_MAX_AXES} axes, not {rank}"
            if taps**rank > _MAX_TAPS:
                return f"reads at most {_MAX_TAPS} taps of a point, not {taps**rank}"
        if form.kind != "gather" and form.real_dtype.kind != "f":
            return f"sums floating-point values, not {form.dtype}"
        return None

    def slower_than_xla(self, form: Form) -> bool:
        if form.kind != "gather" or form.cofactors or form.summed_points:
            return False
        return choice.xla_fuses(_plan(form))

    def fuses(self, form: Form) -> bool:
        return fusable(form) and len(form.arrays) < MAX_INPUTS

    def adds_cval(self, form: Form) -> bool:
        return False

    def narrows(self, form: Form) -> bool:
        return True

    def weighs(self, form: Form) -> bool:
        return True

    def sums_points(self, form: Form) -> bool:
        return form.dtype.kind in "fc"

    def follows_ramps(self, form: Form) -> bool:
        return True

    def contracts_single_taps(self, form: Form) -> bool:
        return True

    def adds_lookups(self, form: Form) -> bool:
        return True

    def pairs(self, scatter: Form, contract: Form) -> bool:
        from jaxinterp._backends.triton import methods

        return choice.pairs(_plan(scatter), _plan(contract), methods.SIZES.width)

    def evaluate(self, form: Form, options: Options) -> Array:
        return self._evaluate([form], options)[0]

    def evaluate_pair(self, scatter: Form, contract: Form, options: Options) -> tuple[Array, Array]:
        if _method(scatter, options) == "sorted":  # which never walks the points in their order
            return self.evaluate(scatter, options), self.evaluate(contract, options)
        grid, slopes = self._evaluate([scatter, contract], options)
        return grid, slopes

    def _evaluate(self, forms: list[Form], options: Options) -> list[Array]:
        """The unknown of a form, and then of its partner if it has one."""
        from jaxinterp._backends.triton import methods

        method = _method(forms[0], options)
        layouts = [Layout.of(_repacked(_loadable(form), method)) for form in forms]
        plan, operands = describe(layouts[0])
        for layout in layouts[1:]:
            partner, operands = describe(layout, operands)
            plan = dataclasses.replace(plan, partner=partner)
        plan = dataclasses.replace(plan, card=toolchain.card_of(self.target.device))
        outs = [jax.ShapeDtypeStruct(x.result_shape, x.form.signature.dtype) for x in layouts]
        results = methods.run(method, plan, operands, *outs)
        return [
            Operand(x.form.unknown.axes, result)
            .aligned(form.unknown.axes)
            .astype(form.signature.dtype)
            for form, x, result in zip(forms, layouts, results, strict=True)
        ]

    def spline_filter(self, array: Array, axis: int, op: Filter) -> Array:
        return spline_filter(array, axis, op)


def _plan(form: Form) -> Plan:
    return describe(Layout.of(form))[0]


def _method(form: Form, options: Options) -> choice.Method:
    return choice.method(form.kind, _plan(form), options.deterministic)


def _loadable(form: Form) -> Form:
    """The form with booleans, and numbers of fewer bits than Triton loads, widened exactly."""

    def widened(dtype: np.dtype) -> np.dtype:
        if dtype.name in _LOADABLE:
            return dtype
        return np.dtype(np.float32 if jnp.issubdtype(dtype, jnp.floating) else np.int8)

    def widen(x: Operand) -> Operand:
        if x.known is None or x.known.dtype.name in _LOADABLE:
            return Operand(x.axes, x.known)
        return x.astype(widened(x.array.dtype))

    return dataclasses.replace(jax.tree.map(widen, form), dtype=widened(form.dtype))


def _repacked(form: Form, method: choice.Method) -> Form:
    """The form with channels moved last wherever that makes scattered accesses coalesce."""
    plan = _plan(form)
    channels = [x for x in loops(form.primary.grid.axes) if x not in form.point_labels]
    moved = [form.values] if choice.repacks_values(plan, method) else []
    for factor in form.factors:
        written_in_order = method != "atomic" and factor.grid is form.unknown
        if not written_in_order and choice.repacks_grid(plan, math.prod(factor.stencil.shape)):
            moved.append(factor.grid)
    for x in moved:
        axes = (*(a for a in x.axes if a not in channels), *(a for a in channels if a in x.axes))
        form = form.replace(x, Operand(axes, None if x.known is None else x.aligned(axes)))
    return form
