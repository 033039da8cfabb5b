"""The native backend: calls of the C++ kernels in `kernels/cpu`."""

import dataclasses
import math
from collections.abc import Sequence

import jax
import numpy as np
from jax import Array, ShapeDtypeStruct

from jaxinterp._backends import rewrites
from jaxinterp._backends.layout import Layout, fusable
from jaxinterp._backends.native import library, tuning
from jaxinterp._backends.native.plan import Plan, filter_plan, form_plan
from jaxinterp._backends.protocol import Target
from jaxinterp._core.form import Factor, Form
from jaxinterp._core.options import BackendName, Options
from jaxinterp._core.spline_filter import Filter

# kMaxDims and kMaxFootprint of `kernels/cpu/microkernels.h`.
_MAX_AXES, _MAX_TAPS = 6, 256


@dataclasses.dataclass(frozen=True)
class Native:
    target: Target
    name: BackendName = "native"
    reads_complex = True
    wraps_coordinates = True

    def unavailable(self) -> str | None:
        return library.problem() if self.target.platform == "cpu" else "it runs on CPUs only"

    def refusal(self, form: Form) -> str | None:
        for factor in form.factors:
            rank, taps = len(factor.stencil.extents), factor.stencil.basis.taps
            if rank > _MAX_AXES:
                return f"interpolates along 1 to {_MAX_AXES} axes, not {rank}"
            if taps**rank > _MAX_TAPS:
                return f"reads at most {_MAX_TAPS} taps for a point, not {taps**rank}"
        if form.kind != "gather" and form.real_dtype.kind != "f":
            return f"sums floating-point values, not {form.dtype}"
        return None

    def slower_than_xla(self, form: Form) -> bool:
        return False

    def fuses(self, form: Form) -> bool:
        return fusable(form) and tuning.pays_to_fuse(form)

    def adds_cval(self, form: Form) -> bool:
        channels = Layout.of(form).channels
        varies = form.cval and math.prod(x.size for x in channels if x.strides[form.cval])
        return form.dtype.kind != "c" and form.cval is not None and varies == form.cval.array.size

    def narrows(self, form: Form) -> bool:
        # A sum over many channels is taken in several passes, and must be rounded only once.
        channels = set(form.signature.summed) - set(form.point_labels)
        return not (form.kind == "gather" and channels)

    def weighs(self, form: Form) -> bool:
        return True

    def sums_points(self, form: Form) -> bool:
        return form.real_dtype.kind == "f"

    def follows_ramps(self, form: Form) -> bool:
        return True

    def contracts_single_taps(self, form: Form) -> bool:
        return True

    def adds_lookups(self, form: Form) -> bool:
        return form.dtype.kind == "f"

    def pairs(self, scatter: Form, contract: Form) -> bool:
        return scatter.dtype.kind == "f"

    def evaluate(self, form: Form, options: Options) -> Array:
        return _evaluate_complex(form) if form.dtype.kind == "c" else _evaluate_real(form)[0]

    def evaluate_pair(self, scatter: Form, contract: Form, options: Options) -> tuple[Array, Array]:
        grid, slopes = _evaluate_real(scatter, contract)
        return grid, slopes

    def spline_filter(self, array: Array, axis: int, op: Filter) -> Array:
        plan = filter_plan(array.shape, array.dtype, axis, op)
        return _call("spline_filter", [array], [ShapeDtypeStruct(array.shape, array.dtype)], plan)[
            0
        ]


def _is_readable(dtype: np.dtype) -> bool:
    return dtype.kind in "biuf" and dtype.isbuiltin == 1 or dtype.name == "bfloat16"


def _working(form: Form) -> np.dtype:
    """The kernels copy integers of a float's size. Narrower ones fit a float32 exactly."""
    return form.dtype if form.dtype.itemsize >= 4 else np.dtype(np.float32)


def _readable(form: Form) -> Form:
    """The form with each operand in a dtype that the kernels take in its place."""
    for x in [form.values, *(factor.grid for factor in form.factors)]:
        if x.known is not None and not _is_readable(x.array.dtype):
            form = form.replace(x, x.astype(_working(form)))
    if form.cval:
        form = form.replace(form.cval, form.cval.astype(_working(form)))
    return dataclasses.replace(form, factors=tuple(map(_in_one_dtype, form.factors)))


def _in_one_dtype(factor: Factor) -> Factor:
    """The factor with its ramp and its displacement in one floating-point dtype."""
    if factor.ramp is None:
        return factor
    dtypes = [x.array.dtype for x in (factor.ramp.index, *factor.coords)]
    dtype = max(dtypes, key=lambda own: own.itemsize)
    ramp, coords = jax.tree.map(lambda x: x.astype(dtype), (factor.ramp, factor.coords))
    return dataclasses.replace(factor, ramp=ramp, coords=coords)


def _evaluate_real(*forms: Form) -> list[Array]:
    layouts = [Layout.of(_readable(form)) for form in forms]
    dtypes = [form.signature.dtype for form in forms]
    shapes = [
        ShapeDtypeStruct(own.result_shape, dtype if _is_readable(dtype) else _working(own.form))
        for own, dtype in zip(layouts, dtypes, strict=True)
    ]
    arrays = [x for own in layouts for x in own.form.arrays]
    results = _call(forms[0].kind, arrays, shapes, form_plan(*layouts))
    return [x.astype(dtype) for x, dtype in zip(results, dtypes, strict=True)]


def _evaluate_complex(form: Form) -> Array:
    """The kernels read and write complex arrays in place, as pairs of floats."""
    even = dataclasses.replace(form, factors=tuple(map(_in_one_dtype, form.factors)))
    layout = Layout.of(rewrites.as_real(even, _Pairs))
    arrays = [x.array if isinstance(x, _Pairs) else x for x in layout.form.arrays]
    result = ShapeDtypeStruct(form.result_shape, form.signature.dtype)
    return _call(form.kind, arrays, [result], form_plan(layout))[0]


@dataclasses.dataclass
class _Pairs:
    array: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.array.shape, 2)


def _call(
    kind: str, arrays: Sequence[Array], results: Sequence[ShapeDtypeStruct], plan: Plan
) -> Sequence[Array]:
    call = jax.ffi.ffi_call(library.target(kind), results)
    return call(*arrays, sources=library.sources_digest(), **plan.attributes())
