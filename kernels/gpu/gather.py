"""Kernels that read grids: the forward pass and the coordinate gradient. A lane is a point."""

import triton
import triton.language as tl

from .addressing import (
    add_each,
    add_up,
    channel_block,
    filled,
    load_entry,
    load_tile,
    offset,
    program_tile,
    store_tile,
)
from .footprint import expand, footprint_at, pick
from .ramp import ramp_gradient
from .runs import point_at, result_at, sum_along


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
def _with_the_rest(
    plan: tl.constexpr,
    operands: tl.tuple,
    point: tl.tensor,
    live: tl.tensor,
    channel: tl.tensor,
    x: tl.tensor,
) -> tl.tensor:
    """`x` times the other factors and the weights. In a jvp the other factor is added."""
    # Footprints are recomputed for each block of channels: six at once overflow the registers.
    for f in tl.static_range(len(plan.cofactors)):
        footprint = footprint_at(plan, plan.cofactors[f], operands, point, live)
        other = _lookup(plan, plan.cofactors[f], operands, footprint, channel)
        x = x + other if plan.adds else x * other
    if plan.weights is not None:
        x *= load_entry(operands, plan.weights, point, live)
    return x


@triton.jit
def incoming(
    plan: tl.constexpr, operands: tl.tuple, point: tl.tensor, live: tl.tensor, channel: tl.tensor
) -> tl.tensor:
    """What multiplies the primary's lookup in the form: values, weights and other factors."""
    start = offset(point, plan.values.lanes)
    values = load_tile(plan, operands, plan.values, start, live, channel)
    return _with_the_rest(plan, operands, point, live, channel, values)


@triton.jit
def gather(plan: tl.constexpr, operands: tl.tuple, out: tl.tensor) -> None:
    lane, exists, first = program_tile(plan)
    result, stores = result_at(plan, lane, exists)
    total = filled(plan, 0)
    for step in range(plan.tile.steps):
        point, live = point_at(plan, lane, exists, step)
        footprint = footprint_at(plan, plan.primary, operands, point, live)
        for block in tl.range(plan.tile.sweep, disable_licm=len(plan.cofactors) > 1):
            channel = channel_block(plan, first + block)
            product = _lookup(plan, plan.primary, operands, footprint, channel)
            product = _with_the_rest(plan, operands, point, live, channel, product)
            if plan.sums_channels or plan.run > 1:
                total += tl.where(live & (channel < plan.channels), product, 0)
            else:
                store_tile(plan, out, result, stores, channel, product)
    if plan.sums_channels:
        total = sum_along(plan, tl.sum(total, 0, keep_dims=True))
        tl.store(out + result, total, stores)
    elif plan.run > 1:  # the program has one block of channels
        store_tile(plan, out, result, stores, channel_block(plan, first), sum_along(plan, total))


@triton.jit
def _add_scaled(totals: tl.tuple, scales: tl.tuple, x: tl.tensor) -> tl.tuple:
    result = []
    for k in tl.static_range(len(totals)):
        result += [totals[k] + scales[k] * x]
    return result


@triton.jit
def _slopes(plan: tl.constexpr, operands: tl.tuple, point: tl.tensor, live: tl.tensor) -> tl.tuple:
    """Each term at these points, summed over all channels."""
    footprint = footprint_at(plan, plan.primary, operands, point, live)
    totals = [filled(plan, 0) for _ in plan.primary.axes[0].derivatives]
    for block in tl.range(plan.tile.sweep, disable_licm=len(plan.cofactors) > 1):
        channel = channel_block(plan, block)
        values = incoming(plan, operands, point, live, channel)
        for turn in range(plan.taps**plan.primary.rolled):
            taps = expand(plan, plan.primary, footprint, pick, plan.primary.rolled, turn)
            for i in tl.static_range(len(taps)):
                product = values * _read(plan, plan.primary, operands, taps[i], channel)
                product = tl.where(taps[i][1] & (channel < plan.channels), product, 0)
                totals = _add_scaled(totals, taps[i][2], product)
    return [tl.where(footprint[2], float("nan"), tl.sum(x, 0, keep_dims=True)) for x in totals]


@triton.jit
def contract(plan: tl.constexpr, operands: tl.tuple, out: tl.tensor) -> None:
    lane, exists, _ = program_tile(plan)
    if plan.directed:
        totals = [tl.full(lane.shape, 0, plan.dtype)] * (2 * len(plan.primary.ramp.origin))
        for step in range(plan.tile.steps):
            point, live = point_at(plan, lane, exists, step)
            terms = ramp_gradient(plan, operands, point, live, _slopes(plan, operands, point, live))
            totals = add_each(totals, [tl.where(live, term, 0) for term in terms])
    else:
        totals = _slopes(plan, operands, lane, exists)
    result, stores = result_at(plan, lane, exists)
    for k in tl.static_range(len(totals)):
        tl.store(out + result + k * plan.term_stride, sum_along(plan, totals[k]), stores)
