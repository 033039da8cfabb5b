"""A call as the C++ kernels read it, in `kernels/cpu/plan.cc`: named fields of numbers.

A field whose name starts with `loop`, `operand`, `factor`, `term`, `axis` or `ramp` has entries
for each of those, and any other one for each form, in the order in which they are added here.
The library records this file's digest when it is built, and
Python refuses a library that was built beside another.
"""

import collections
import math

import numpy as np

from jaxinterp._backends.layout import Layout
from jaxinterp._core.labels import STACK, Operand
from jaxinterp._core.spline_filter import Filter
from jaxinterp._core.stencil import BOUNDARIES, Extent

_KINDS = ("gather", "scatter", "contract")


class Plan:
    def __init__(self, working: np.dtype) -> None:
        self._fields: dict[str, list[int]] = collections.defaultdict(list)
        self.coefficients: list[float] = []
        self.add(float64=working.itemsize == 8)

    def add(self, **fields: int | list[int]) -> None:
        for name, numbers in fields.items():
            self._fields[name] += numbers if isinstance(numbers, list) else [numbers]

    def add_axis(self, extent: Extent) -> None:
        boundary = BOUNDARIES.index(extent.boundary)
        self.add(
            axis_size=extent.size,
            axis_origin=extent.origin,
            axis_boundary=boundary,
            axis_wraps=extent.wraps,
        )

    def attributes(self) -> dict[str, np.ndarray]:
        fields = {name: np.array(own, np.int64) for name, own in self._fields.items() if own}
        return fields | {"coefficients": np.array(self.coefficients, np.float64)}


def form_plan(*layouts: Layout) -> Plan:
    """Of one form, or of a scatter and a contract. The call takes each form's arrays in turn."""
    plan = Plan(layouts[0].form.dtype)
    inputs = [[x for x in own.form.operands if x.known is not None] for own in layouts]
    first = 0
    for number, (layout, known) in enumerate(zip(layouts, inputs, strict=True)):
        buffers = {x: first + i for i, x in enumerate(known)}
        _add_form(plan, layout, buffers | {layout.form.unknown: sum(map(len, inputs)) + number})
        first += len(known)
    return plan


def _add_form(plan: Plan, layout: Layout, buffers: dict[Operand, int]) -> None:
    form = layout.form
    nests = (layout.batch, layout.points, layout.summed, layout.channels)

    def add_operand(x: Operand, offset: int = 0) -> None:
        strides = [loop.strides[x] for nest in nests for loop in nest]
        plan.add(operand_buffer=buffers[x], operand_offset=offset, operand_stride=strides)

    plan.add(
        kind=_KINDS.index(form.kind),
        loop_count=sum(map(len, nests)),
        loop_nest=[number for number, nest in enumerate(nests) for _ in nest],
        loop_size=[loop.size for nest in nests for loop in nest],
        factor_count=len(form.factors),
        adds=form.adds,
        has_weights=form.weights is not None,
        has_cval=form.cval is not None,
    )
    add_operand(form.values)
    for factor in (form.primary, *form.cofactors):
        stencil, components = factor.stencil, layout.components(factor)
        plan.add(
            factor_rank=len(stencil.extents),
            factor_taps=stencil.basis.taps,
            factor_has_direction=factor.direction is not None,
            factor_has_nodes=bool(factor.nodes),
            factor_has_ramp=factor.ramp is not None,
            factor_has_coords=bool(components),
            factor_terms=len(stencil.terms),
            term_derivative=[derivative for term in stencil.terms for derivative in term],
            axis_stride=layout.spatial_strides(factor),
        )
        for derivative in range(max(map(max, stencil.terms)) + 1):
            plan.coefficients += stencil.basis.table(derivative).ravel().tolist()
        for d, extent in enumerate(stencil.extents):
            plan.add_axis(extent)
            if components:
                add_operand(*components[d])
            if factor.nodes:
                add_operand(factor.nodes[d])
        if ramp := factor.ramp:
            plan.add(
                ramp_projective=ramp.projective,
                ramp_directed=ramp.directed,
                ramp_entry_stride=[layout.strides[x][STACK] for x in (ramp.origin, ramp.step)],
            )
            for x in ramp.operands:
                add_operand(x)
        add_operand(factor.grid)
        if factor.direction:
            plan.add(factor_term_stride=layout.strides[factor.direction][STACK])
            add_operand(factor.direction)
    for x in filter(None, (form.weights, form.cval)):
        add_operand(x)


def filter_plan(shape: tuple[int, ...], dtype: np.dtype, axis: int, op: Filter) -> Plan:
    plan = Plan(dtype)
    plan.add_axis(Extent(shape[axis], op.boundary))
    plan.add(
        outer_size=math.prod(shape[:axis]),
        inner_size=math.prod(shape[axis + 1 :]),
        reach=op.reach(dtype),
        scale_ends=op.transposed and op.boundary == "mirror",
        poles=len(op.poles),
    )
    plan.coefficients += [*op.poles, *op.response(dtype)]
    return plan
