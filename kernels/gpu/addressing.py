"""From a program to its tile, and from a tile to addresses."""

import triton
import triton.language as tl


@triton.jit
def program_tile(plan: tl.constexpr) -> tl.tuple:
    """This program's lanes, which of them exist, and its first block of channels."""
    program = tl.program_id(0).to(plan.index)
    lane = program // plan.tile.groups * plan.tile.lanes + tl.arange(0, plan.tile.lanes)[None, :]
    return lane, lane < plan.tile.count, program % plan.tile.groups * plan.tile.sweep


@triton.jit
def channel_block(plan: tl.constexpr, block: tl.tensor) -> tl.tensor:
    return block * plan.tile.width + tl.arange(0, plan.tile.width)[:, None].to(plan.index)


@triton.jit
def filled(plan: tl.constexpr, value: tl.constexpr) -> tl.tensor:
    return tl.full((plan.tile.width, plan.tile.lanes), value, plan.dtype)


@triton.jit
def add_up(terms: tl.tuple) -> tl.tensor:
    total = terms[0]
    for i in tl.static_range(1, len(terms)):
        total += terms[i]
    return total


@triton.jit
def _step(index: tl.tensor, digit: tl.constexpr) -> tl.tensor:
    if digit.divisor > 1:
        index //= digit.divisor
    if digit.modulus is not None:
        index %= digit.modulus
    return index * digit.stride


@triton.jit
def offset(index: tl.tensor, digits: tl.constexpr) -> tl.tensor:
    steps = [_step(index, digit) for digit in digits]
    return add_up(steps) if len(steps) > 0 else index * 0


@triton.jit
def address(base: tl.tensor, view: tl.constexpr, row: tl.tensor, channel: tl.tensor) -> tl.tensor:
    return base + (offset(row, view.rows) + offset(channel, view.channels))


@triton.jit
def load_entry(
    operands: tl.tuple, view: tl.constexpr, row: tl.tensor, live: tl.tensor
) -> tl.tensor:
    """One entry per row of an operand that has no channels."""
    return tl.load(operands[view.operand] + view.start + offset(row, view.rows), live, other=0)
