"""Kernels that read grids: the forward pass and the coordinate gradient. A lane is a point."""

import triton
import triton.language as tl

from .addressing import add_up, channel_block, filled, load_tile, offset, program_tile, store_tile
from .footprint import expand, footprint_at, pick


@triton.jit
def _read(
    plan: tl.constexpr, factor: tl.constexpr, operands: tl.tuple, tap: tl.tuple, channel: tl.tensor
) -> tl.tensor:
    return load_tile(plan, operands, factor.grid, tap[0], tap[1], channel)


@triton.jit
def _lookup(
    plan: tl.constexpr,
    factor: tl.constexpr,
    operands: tl.tuple,
    footprint: tl.tuple,
    channel: tl.tensor,
) -> tl.tensor:
    if plan.taps == 1:
        total = _read(
            plan, factor, operands, expand(plan, factor, footprint, pick, 0, 0)[0], channel
        )
    else:
        total = filled(plan, 0)
        for turn in range(plan.taps**factor.rolled):
            taps = expand(plan, factor, footprint, pick, factor.rolled, turn)
            for i in tl.static_range(len(taps)):
                weight = tl.where(taps[i][1], add_up(taps[i][2]), 0)
                total += weight * _read(plan, factor, operands, taps[i], channel)
    if plan.dtype == plan.weight_dtype:  # integers have no NaN
        total = tl.where(footprint[2], float("nan"), total)
    return total


@triton.jit
def _times_cofactors(
    plan: tl.constexpr,
    operands: tl.tuple,
    point: tl.tensor,
    live: tl.tensor,
    channel: tl.tensor,
    x: tl.tensor,
) -> tl.tensor:
    # Footprints are recomputed for each block of channels: six at once overflow the registers.
    for f in tl.static_range(len(plan.cofactors)):
        footprint = footprint_at(plan, plan.cofactors[f], operands, point, live)
        x *= _lookup(plan, plan.cofactors[f], operands, footprint, channel)
    return x


@triton.jit
def incoming(
    plan: tl.constexpr, operands: tl.tuple, point: tl.tensor, live: tl.tensor, channel: tl.tensor
) -> tl.tensor:
    """What multiplies the primary's lookup in the form: the values times every other factor."""
    start = offset(point, plan.values.lanes)
    values = load_tile(plan, operands, plan.values, start, live, channel)
    return _times_cofactors(plan, operands, point, live, channel, values)


@triton.jit
def gather(plan: tl.constexpr, operands: tl.tuple, out: tl.tensor) -> None:
    point, live, first = program_tile(plan)
    footprint = footprint_at(plan, plan.primary, operands, point, live)
    total = filled(plan, 0)
    for block in tl.range(plan.tile.sweep, disable_licm=len(plan.cofactors) > 1):
        channel = channel_block(plan, first + block)
        product = _lookup(plan, plan.primary, operands, footprint, channel)
        product = _times_cofactors(plan, operands, point, live, channel, product)
        if plan.summed:
            total += tl.where(channel < plan.channels, product, 0)
        else:
            store_tile(plan, out, point, live, channel, product)
    if plan.summed:
        tl.store(out + offset(point, plan.result.lanes), tl.sum(total, 0, keep_dims=True), live)


@triton.jit
def _add_scaled(totals: tl.tuple, scales: tl.tuple, x: tl.tensor) -> tl.tuple:
    result = []
    for k in tl.static_range(len(totals)):
        result += [totals[k] + scales[k] * x]
    return result


@triton.jit
def contract(plan: tl.constexpr, operands: tl.tuple, out: tl.tensor) -> None:
    point, live, first = program_tile(plan)
    footprint = footprint_at(plan, plan.primary, operands, point, live)
    totals = [filled(plan, 0) for _ in plan.primary.axes[0].derivatives]
    for block in tl.range(plan.tile.sweep, disable_licm=len(plan.cofactors) > 1):
        channel = channel_block(plan, first + block)
        values = incoming(plan, operands, point, live, channel)
        for turn in range(plan.taps**plan.primary.rolled):
            taps = expand(plan, plan.primary, footprint, pick, plan.primary.rolled, turn)
            for i in tl.static_range(len(taps)):
                product = values * _read(plan, plan.primary, operands, taps[i], channel)
                product = tl.where(taps[i][1] & (channel < plan.channels), product, 0)
                totals = _add_scaled(totals, taps[i][2], product)
    pointer = out + offset(point, plan.result.lanes)
    for k in tl.static_range(len(totals)):
        total = tl.where(footprint[2], float("nan"), tl.sum(totals[k], 0, keep_dims=True))
        tl.store(pointer + k * plan.term_stride, total, live)
