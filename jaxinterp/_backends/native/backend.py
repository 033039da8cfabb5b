"""The native backend: plans for the C++ kernels, which `kernels/cpu/call.cc` reads."""

import dataclasses
import math
from collections.abc import Sequence

import jax
import numpy as np
from jax import Array

from jaxinterp._backends import rewrites
from jaxinterp._backends.layout import Layout
from jaxinterp._backends.native import library, tuning
from jaxinterp._backends.protocol import Basic, Target, beyond_kernels
from jaxinterp._core.form import Form
from jaxinterp._core.labels import STACK, Operand
from jaxinterp._core.options import BackendName, Options
from jaxinterp._core.spline_filter import Filter
from jaxinterp._core.stencil import BOUNDARIES, Extent

_KINDS = ("gather", "scatter", "contract")


@dataclasses.dataclass(frozen=True)
class Native(Basic):
    target: Target
    name: BackendName = "native"
    reads_complex = True

    def unavailable(self) -> str | None:
        return library.problem() if self.target.platform == "cpu" else "it runs on CPUs only"

    def refusal(self, form: Form) -> str | None:
        return beyond_kernels(form)

    def slower_than_xla(self, form: Form) -> bool:
        return tuning.leaves_to_xla(form)

    def fuses(self, form: Form) -> bool:
        return tuning.fuses(form)

    def adds_cval(self, form: Form) -> bool:
        along_points = form.cval and set(form.cval.axes) & set(form.point_labels)
        return form.dtype.kind != "c" and not along_points

    def evaluate(self, form: Form, options: Options) -> Array:
        return _evaluate_complex(form) if form.dtype.kind == "c" else _evaluate_real(form)

    def spline_filter(self, array: Array, axis: int, op: Filter) -> Array:
        return _spline_filter(array, axis, op)


def _evaluate_real(form: Form) -> Array:
    # The kernels copy integers of a float's size. Narrower ones fit a float32 exactly.
    dtype = form.dtype if form.dtype.itemsize >= 4 else np.dtype(np.float32)
    for factor in form.factors:
        grid = factor.grid
        if grid.known is not None and not tuning.reads_as_stored(form, factor):
            form = form.replace(grid, Operand(grid.axes, grid.array.astype(dtype)))
    if form.cval:
        form = form.replace(form.cval, Operand(form.cval.axes, form.cval.array.astype(dtype)))
    layout = Layout.of(form)
    plan, constants = _plan(layout)
    result = _call(form.kind, layout.form.arrays, layout.result_shape, dtype, plan, constants)
    return result.astype(form.dtype)


def _evaluate_complex(form: Form) -> Array:
    """The kernels read and write complex arrays in place, as pairs of floats."""
    layout = Layout.of(rewrites.as_real(form, _Pairs))
    arrays = [x.array if isinstance(x, _Pairs) else x for x in layout.form.arrays]
    return _call(form.kind, arrays, form.result_shape, form.signature.dtype, *_plan(layout))


@dataclasses.dataclass
class _Pairs:
    array: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.array.shape, 2)


def _plan(layout: Layout) -> tuple[list[int], list[float]]:
    form = layout.form
    nests = (layout.batch, layout.points, layout.channels)
    buffers = [x for x in form.operands if x.known is not None] + [form.unknown]

    def operand(x: Operand, offset: int = 0) -> list[int]:
        return [buffers.index(x), offset, *(loop.strides[x] for nest in nests for loop in nest)]

    plan, constants = [_KINDS.index(form.kind)], []
    for nest in nests:
        plan += [len(nest), *(loop.size for loop in nest)]
    plan += [*operand(form.values), len(form.factors)]
    for factor in (form.primary, *form.cofactors):
        basis, extents, terms = factor.stencil.basis, factor.stencil.extents, factor.stencil.terms
        plan += [len(extents), basis.taps, factor.direction is not None, len(terms)]
        plan += [derivative for term in terms for derivative in term]
        for derivative in range(max(map(max, terms)) + 1):
            constants += basis.table(derivative).ravel().tolist()
        constants.append(np.nan if form.dtype.kind == "f" else 0)
        axes = zip(extents, layout.spatial_strides(factor), layout.components(factor), strict=True)
        for extent, stride, component in axes:
            plan += [*_extent(extent), stride, *operand(*component)]
        plan += operand(factor.grid)
        if factor.direction:
            plan += [layout.strides[factor.direction][STACK], *operand(factor.direction)]
    plan += [1, *operand(form.cval)] if form.cval else [0]
    return plan, constants


def _spline_filter(array: Array, axis: int, op: Filter) -> Array:
    plan = [
        math.prod(array.shape[:axis]),
        math.prod(array.shape[axis + 1 :]),
        *_extent(Extent(array.shape[axis], op.boundary)),
        op.reach(array.dtype),
        op.transposed and op.boundary == "mirror",
        len(op.poles),
    ]
    return _call("spline_filter", [array], array.shape, array.dtype, plan, op.poles.tolist())


def _extent(extent: Extent) -> list[int]:
    return [extent.size, extent.origin, BOUNDARIES.index(extent.boundary)]


def _call(
    kind: str,
    arrays: Sequence[Array],
    shape: tuple[int, ...],
    dtype: np.dtype,
    plan: Sequence[int],
    constants: Sequence[float],
) -> Array:
    call = jax.ffi.ffi_call(library.target(kind), jax.ShapeDtypeStruct(shape, dtype))
    return call(*arrays, plan=np.array(plan, np.int64), constants=np.array(constants, np.float64))
