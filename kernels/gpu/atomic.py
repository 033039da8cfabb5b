"""The grid gradient by atomic additions into zeros. A lane is a point."""

import triton
import triton.language as tl

from .addressing import channel_block, offset, program_tile
from .gather import incoming, prepare_cofactors
from .window import cell_of, prepare_window, shares

# A smaller crowd saves fewer atomics than its sums across the tile cost.
_CROWD = tl.constexpr(4)


@triton.jit
def _hand_over(amount: tl.tensor, crowd: tl.tensor, leader: tl.tensor) -> tl.tensor:
    total = tl.sum(tl.where(crowd, amount, 0), 1, keep_dims=True)
    return tl.where(leader, total, tl.where(crowd, 0, amount))


@triton.jit
def _first_crowd(plan: tl.constexpr, cell: tl.tensor) -> tl.tuple:
    """The first lane that has a cell, and all lanes of that cell."""
    lane = tl.arange(0, plan.tile.lanes)[None, :]
    leader = lane == tl.min(tl.where(cell < plan.cells, lane, plan.tile.lanes))
    return leader, cell == tl.max(tl.where(leader, cell, -1))


@triton.jit
def _pool(plan: tl.constexpr, cell: tl.tensor, amounts: tl.tuple) -> tl.tuple:
    """Moves the amounts of points that share a cell to one of them, until a cell is uncrowded."""
    leader, crowd = _first_crowd(plan, cell)
    while tl.sum(crowd.to(tl.int32)) >= _CROWD:
        amounts = [_hand_over(amount, crowd, leader) for amount in amounts]
        cell = tl.where(crowd, plan.cells, cell)
        leader, crowd = _first_crowd(plan, cell)
    return amounts


@triton.jit
def scatter_atomic(plan: tl.constexpr, operands: tl.tuple, out: tl.tensor) -> None:
    row, live, block = program_tile(plan)
    channel = channel_block(plan, block)
    window = prepare_window(plan, operands, row, live)
    cell = cell_of(plan, window, row)
    others = prepare_cofactors(plan, operands, row, live)
    values = incoming(plan, operands, others, row, live, channel)
    base = out + offset(channel, plan.subject.grid.channels)
    for turn in range(plan.taps**plan.subject.rolled):
        nodes, amounts = shares(plan, window, values, plan.subject.rolled, turn)
        amounts = _pool(plan, cell, amounts)
        for i in tl.static_range(len(nodes)):
            # An amount is exactly zero wherever its node lies outside the grid.
            adds = (amounts[i] != 0) & (channel < plan.channels)
            tl.atomic_add(base + nodes[i], amounts[i], adds, sem="relaxed")
