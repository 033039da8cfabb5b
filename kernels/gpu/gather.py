"""Kernels that read grids: the forward pass and the coordinate gradient. A lane is a point."""

import triton
import triton.language as tl

from .addressing import add_up, address, channel_block, filled, offset, program_tile
from .stencil import expand, prepare


@triton.jit
def _read(
    plan: tl.constexpr, factor: tl.constexpr, operands: tl.tuple, tap: tl.tuple, channel: tl.tensor
) -> tl.tensor:
    pointer = operands[factor.grid.operand] + (tap[0] + offset(channel, factor.grid.channels))
    return tl.load(pointer, tap[1] & (channel < plan.channels), other=0).to(plan.dtype)


@triton.jit
def _lookup(
    plan: tl.constexpr,
    factor: tl.constexpr,
    operands: tl.tuple,
    stencil: tl.tuple,
    channel: tl.tensor,
) -> tl.tensor:
    if plan.taps == 1:
        total = _read(plan, factor, operands, expand(plan, factor, stencil, 0, 0)[0], channel)
    else:
        total = filled(plan, 0)
        for turn in range(plan.taps**factor.rolled):
            taps = expand(plan, factor, stencil, factor.rolled, turn)
            for i in tl.static_range(len(taps)):
                weight = tl.where(taps[i][1], add_up(taps[i][2]), 0)
                total += weight * _read(plan, factor, operands, taps[i], channel)
    if plan.dtype == plan.weight_dtype:  # integers have no NaN
        total = tl.where(stencil[2], float("nan"), total)
    return total


@triton.jit
def prepare_cofactors(
    plan: tl.constexpr, operands: tl.tuple, row: tl.tensor, live: tl.tensor
) -> tl.tuple:
    return [prepare(plan, factor, operands, row, live) for factor in plan.cofactors]


@triton.jit
def _times_cofactors(
    plan: tl.constexpr, operands: tl.tuple, others: tl.tuple, channel: tl.tensor, x: tl.tensor
) -> tl.tensor:
    for f in tl.static_range(len(others)):
        x *= _lookup(plan, plan.cofactors[f], operands, others[f], channel)
    return x


@triton.jit
def incoming(
    plan: tl.constexpr,
    operands: tl.tuple,
    others: tl.tuple,
    row: tl.tensor,
    live: tl.tensor,
    channel: tl.tensor,
) -> tl.tensor:
    """What multiplies the subject's lookup in the form: the values times every other factor."""
    pointer = address(operands[plan.values.operand], plan.values, row, channel)
    values = tl.load(pointer, live & (channel < plan.channels), other=0).to(plan.dtype)
    return _times_cofactors(plan, operands, others, channel, values)


@triton.jit
def gather(plan: tl.constexpr, operands: tl.tuple, out: tl.tensor) -> None:
    row, live, first = program_tile(plan)
    stencil = prepare(plan, plan.subject, operands, row, live)
    others = prepare_cofactors(plan, operands, row, live)
    total = filled(plan, 0)
    for block in range(plan.tile.sweep):
        channel = channel_block(plan, first + block)
        product = _lookup(plan, plan.subject, operands, stencil, channel)
        product = _times_cofactors(plan, operands, others, channel, product)
        if plan.summed:
            total += tl.where(channel < plan.channels, product, 0)
        else:
            pointer = address(out, plan.result, row, channel)
            tl.store(pointer, product, live & (channel < plan.channels))
    if plan.summed:
        tl.store(out + offset(row, plan.result.rows), tl.sum(total, 0, keep_dims=True), live)


@triton.jit
def _add_scaled(totals: tl.tuple, scales: tl.tuple, x: tl.tensor) -> tl.tuple:
    result = []
    for k in tl.static_range(len(totals)):
        result += [totals[k] + scales[k] * x]
    return result


@triton.jit
def contract(plan: tl.constexpr, operands: tl.tuple, out: tl.tensor) -> None:
    row, live, first = program_tile(plan)
    stencil = prepare(plan, plan.subject, operands, row, live)
    others = prepare_cofactors(plan, operands, row, live)
    totals = [filled(plan, 0) for _ in plan.subject.axes[0].derivatives]
    for block in range(plan.tile.sweep):
        channel = channel_block(plan, first + block)
        values = incoming(plan, operands, others, row, live, channel)
        for turn in range(plan.taps**plan.subject.rolled):
            taps = expand(plan, plan.subject, stencil, plan.subject.rolled, turn)
            for i in tl.static_range(len(taps)):
                product = values * _read(plan, plan.subject, operands, taps[i], channel)
                product = tl.where(taps[i][1] & (channel < plan.channels), product, 0)
                totals = _add_scaled(totals, taps[i][2], product)
    pointer = out + offset(row, plan.result.rows)
    for k in tl.static_range(len(totals)):
        total = tl.where(stencil[2], float("nan"), tl.sum(totals[k], 0, keep_dims=True))
        tl.store(pointer + k * plan.term_stride, total, live)
