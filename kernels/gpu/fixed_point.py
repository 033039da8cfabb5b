"""The grid gradient in fixed point, by atomic additions of integers, which commute.

Each channel of each node has a scale of its own, set by its *peak*: the largest amount that it
receives. So a node is as accurate beside nodes of huge gradients as it is alone.

    [claim_slots ->] find_peaks -> add_amounts -> read_sums

A peak is the top 32 bits of a float with the sign moved last, so that integers order it by size:
finite, then +inf, -inf and NaN. An amount is scaled by the peak's exponent to at most
`2**plan.sums.bits`, and each further *limb* of the sum takes as many bits again. Under a peak that
is not finite the sum counts the amounts of +inf, which tells a NaN from -inf.

Peaks and sums are kept in *slots*. A node's slot is its number. If points are sparse, it is instead
the number of the last tap that falls on it, counted from 1, and nodes with no tap share slot 0.
"""

import triton
import triton.language as tl

from .addressing import (
    arranged,
    channel_block,
    offset,
    program_tile,
    store_tile,
    tile_at,
    unarranged,
)
from .atomic import spread


@triton.jit
def _slot(plan: tl.constexpr, operands: tl.tuple, node: tl.tensor, live: tl.tensor) -> tl.tensor:
    """The offset of a node's slot."""
    if plan.sums.claims is not None:
        node = tl.load(operands[plan.sums.claims] + node, live, other=0).to(plan.index)
    return offset(node, plan.sums.slots.lanes)


@triton.jit
def _peak(plan: tl.constexpr, amount: tl.tensor) -> tl.tensor:
    if plan.dtype == tl.float64:
        bits = (amount.to(tl.int64, bitcast=True) >> 32).to(tl.int32)
        bits = tl.where(amount == amount, bits, -1).to(tl.uint32, bitcast=True)
    else:
        bits = amount.to(tl.uint32, bitcast=True)
    return bits << 1 | bits >> 31


@triton.jit
def _exponent(plan: tl.constexpr, peak: tl.tensor) -> tl.tensor:
    """As a float holds it, but at least 2, so that both scales are normal numbers."""
    return tl.maximum((peak >> (32 - plan.sums.exponent_bits)).to(tl.int32), 2)


@triton.jit
def _power_of_two(plan: tl.constexpr, exponent: tl.tensor) -> tl.tensor:
    """The float that holds this exponent and nothing else."""
    bits = exponent << (31 - plan.sums.exponent_bits)
    if plan.dtype == tl.float64:
        bits = bits.to(tl.int64) << 32
    return bits.to(plan.dtype, bitcast=True)


@triton.jit
def _claim(
    plan: tl.constexpr, operands: tl.tuple, buffers: tl.tuple, taps: tl.tuple, channel: tl.tensor
) -> None:
    nodes, _, adds, first = taps
    for i in tl.static_range(len(nodes)):
        tl.atomic_max(buffers[0] + nodes[i], first + (i + 1), adds, sem="relaxed")


@triton.jit
def claim_slots(plan: tl.constexpr, operands: tl.tuple, claims: tl.tensor) -> None:
    """Writes each node's slot, over zeros. A lane is a point."""
    spread(plan, operands, _claim, (claims,), None)


@triton.jit
def _places(plan: tl.constexpr, operands: tl.tuple, taps: tl.tuple, channel: tl.tensor) -> tl.tuple:
    """For each tap: its offsets among the slots, where it adds something, and its amounts."""
    nodes, amounts, adds, _ = taps
    places = []
    for i in tl.static_range(len(nodes)):
        slot = _slot(plan, operands, nodes[i], adds)
        offsets, mask = tile_at(plan, plan.sums.slots, slot, adds, channel)
        amount = arranged(plan, plan.sums.slots, amounts[i])
        places += [(offsets, mask & (amount != 0), amount)]
    return places


@triton.jit
def _raise_peaks(
    plan: tl.constexpr, operands: tl.tuple, buffers: tl.tuple, taps: tl.tuple, channel: tl.tensor
) -> None:
    places = _places(plan, operands, taps, channel)
    for i in tl.static_range(len(places)):
        offsets, mask, amount = places[i]
        tl.atomic_max(buffers[0] + offsets, _peak(plan, amount), mask, sem="relaxed")


@triton.jit
def find_peaks(
    plan: tl.constexpr,
    operands: tl.tuple,
    peaks: tl.tensor,
    sums: tl.tensor,
    slopes: tl.tensor = None,
) -> None:
    """Clears the sums, which saves a launch, and writes the peaks over zeros. A lane is a point."""
    each: tl.constexpr = plan.tile.width * plan.tile.lanes
    size: tl.constexpr = plan.sums.size * plan.sums.limbs
    turns: tl.constexpr = (size - 1) // (plan.tile.programs * each) + 1
    first = tl.program_id(0).to(tl.int64) * (turns * each)
    for turn in range(turns):
        place = first + turn * each + tl.arange(0, each)
        tl.store(sums + place, 0, place < size)
    spread(plan, operands, _raise_peaks, (peaks,), slopes)


@triton.jit
def _add(
    plan: tl.constexpr, operands: tl.tuple, buffers: tl.tuple, taps: tl.tuple, channel: tl.tensor
) -> None:
    places = _places(plan, operands, taps, channel)
    # All loads come first, since none can pass an atomic operation.
    peaks = [tl.load(buffers[0] + place[0], place[1], other=0) for place in places]
    for i in tl.static_range(len(places)):
        offsets, mask, amount = places[i]
        scale = _power_of_two(plan, 2**plan.sums.exponent_bits - 1 - _exponent(plan, peaks[i]))
        # `find_peaks` may have rounded an amount otherwise, so the bound of 4 is enforced.
        rest = tl.minimum(tl.maximum(amount * scale, -4), 4)
        rest = tl.where(scale == 0, (amount == float("inf")).to(plan.dtype), rest)
        rest *= 2.0 ** (plan.sums.bits - 2)
        for limb in tl.static_range(plan.sums.limbs):
            whole = rest.to(tl.int64)
            tl.atomic_add(buffers[1] + limb * plan.sums.size + offsets, whole, mask, sem="relaxed")
            rest = (rest - whole.to(plan.dtype)) * 2.0**plan.sums.bits


@triton.jit
def add_amounts(plan: tl.constexpr, operands: tl.tuple, peaks: tl.tensor, sums: tl.tensor) -> None:
    """A lane is a point."""
    spread(plan, operands, _add, (peaks, sums), None)


@triton.jit
def read_sums(
    plan: tl.constexpr, operands: tl.tuple, peaks: tl.tensor, sums: tl.tensor, out: tl.tensor
) -> None:
    """Writes every node once. A lane is a node."""
    node, live, block = program_tile(plan)
    channel = channel_block(plan, block)
    slot = _slot(plan, operands, node, live)
    offsets, mask = tile_at(plan, plan.sums.slots, slot, live, channel)
    peak = tl.load(peaks + offsets, mask, other=0)
    total = tl.full(peak.shape, 0, plan.dtype)
    for limb in tl.static_range(plan.sums.limbs - 1, -1, -1):
        whole = tl.load(sums + limb * plan.sums.size + offsets, mask, other=0)
        total = total * 2.0**-plan.sums.bits + whole.to(plan.dtype)

    exponent = _exponent(plan, peak)
    finite = total * 2.0 ** (2 - plan.sums.bits) * _power_of_two(plan, exponent - 1)
    # Below its exponent, the peak of +inf holds 0, that of -inf holds 1, and that of a NaN more.
    kind = peak << plan.sums.exponent_bits >> plan.sums.exponent_bits
    other = tl.where((kind == 1) & (total == 0), -float("inf"), float("nan"))
    other = tl.where(kind == 0, float("inf"), other).to(plan.dtype)
    total = tl.where(exponent < 2**plan.sums.exponent_bits - 1, finite, other)
    total = unarranged(plan, plan.sums.slots, total)
    store_tile(plan, out, offset(node, plan.result.lanes), live, channel, total)
