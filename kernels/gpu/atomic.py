"""The walk over points that every atomic method takes, and the method that adds floats."""

import triton
import triton.language as tl

from .addressing import arranged, channel_block, program_tile, tile_at
from .footprint import footprint_at
from .gather import contract, incoming
from .window import cell_of, shares


@triton.jit
def _hand_over(amount: tl.tensor, crowd: tl.tensor, leader: tl.tensor) -> tl.tensor:
    return tl.where(leader, tl.sum(tl.where(crowd, amount, 0), 1, keep_dims=True), amount)


@triton.jit
def _first_crowd(plan: tl.constexpr, cell: tl.tensor) -> tl.tuple:
    """The first lane that has a cell, and all lanes of that cell."""
    lane = tl.arange(0, plan.tile.lanes)[None, :]
    leader = lane == tl.min(tl.where(cell < plan.cells, lane, plan.tile.lanes))
    return leader, cell == tl.max(tl.where(leader, cell, -1))


@triton.jit
def _pool(plan: tl.constexpr, cell: tl.tensor, amounts: tl.tuple) -> tl.tuple:
    """Hands the amounts of each crowded cell to one of its points, until a cell is uncrowded.

    Returns the new amounts, and which points still have theirs to add.
    """
    adds = cell < plan.cells
    leader, crowd = _first_crowd(plan, cell)
    while tl.sum(crowd.to(tl.int32)) >= plan.min_crowd:
        amounts = [_hand_over(amount, crowd, leader) for amount in amounts]
        adds &= leader | ~crowd
        cell = tl.where(crowd, plan.cells, cell)
        leader, crowd = _first_crowd(plan, cell)
    return amounts, adds


@triton.jit
def spread(
    plan: tl.constexpr, operands: tl.tuple, put: tl.constexpr, buffers: tl.tuple, slopes: tl.tensor
) -> None:
    """Calls `put(plan, operands, buffers, taps, channel)` until it has seen every point's window.

    `taps` holds the offsets of some nodes, their amounts, which lanes add theirs, and the number of
    the first of these taps among those of all points. A lane is a point.
    """
    point, live, first = program_tile(plan)
    footprint = footprint_at(plan, plan.primary, operands, point, live)
    cell = cell_of(plan, footprint, point)
    if plan.partner is not None:
        # No store lies in between, so the compiler may reuse what has been located above.
        contract(plan.partner, operands, slopes)
    for block in tl.range(plan.tile.sweep, disable_licm=len(plan.cofactors) > 1):
        channel = channel_block(plan, first + block)
        values = incoming(plan, operands, point, live, channel)
        for turn in range(plan.taps**plan.primary.rolled):
            nodes, amounts = shares(plan, footprint, values, plan.primary.rolled, turn)
            amounts, adds = _pool(plan, cell, amounts)
            number = point * plan.window + turn * len(nodes)
            put(plan, operands, buffers, (nodes, amounts, adds, number), channel)


@triton.jit
def _add(
    plan: tl.constexpr, operands: tl.tuple, buffers: tl.tuple, taps: tl.tuple, channel: tl.tensor
) -> None:
    nodes, amounts, adds, _ = taps
    for i in tl.static_range(len(nodes)):
        offsets, mask = tile_at(plan, plan.result, nodes[i], adds, channel)
        amount = arranged(plan, plan.result, amounts[i])
        tl.atomic_add(buffers[0] + offsets, amount, mask, sem="relaxed")


@triton.jit
def scatter_atomic(
    plan: tl.constexpr, operands: tl.tuple, out: tl.tensor, slopes: tl.tensor = None
) -> None:
    """The grid gradient, added to zeros in an order that varies between runs."""
    spread(plan, operands, _add, (out,), slopes)
