"""The grid gradient as a sum over sorted segments, in an order that the data alone fixes.

Sorted by cell, the points of one cell form a *segment*. It is cut into *pieces* of `plan.span`
points: a head, and a tail of any further pieces. A piece's sum, one number for each node of the
window and each channel, has a slot in `partials`:

    a head           its cell, or its place in sorted order if there are fewer points than cells
    a tail piece     `plan.heads` + its first place // span, which no other piece shares

    write_keys -> sort -> mark_bounds -> sum_pieces -> join_tails -> sum_nodes
"""

import triton
import triton.language as tl

from .addressing import add_each, channel_block, filled, offset, program_tile, store_tile
from .footprint import fold, footprint_at, turn_digit
from .gather import incoming
from .window import cell_of, shares


@triton.jit
def write_keys(plan: tl.constexpr, operands: tl.tuple, keys: tl.tensor) -> None:
    """A lane is a point."""
    point, live, _ = program_tile(plan)
    footprint = footprint_at(plan, plan.primary, operands, point, live)
    tl.store(keys + point, cell_of(plan, footprint, point), live)


@triton.jit
def _key(plan: tl.constexpr, keys: tl.tensor, place: tl.tensor) -> tl.tensor:
    return tl.load(keys + place, (place >= 0) & (place < plan.points), plan.cells).to(plan.index)


@triton.jit
def mark_bounds(plan: tl.constexpr, operands: tl.tuple, keys: tl.tensor, bounds: tl.tensor) -> None:
    """Writes where each segment starts and ends, over zeros. A lane is a sorted place."""
    place, _, _ = program_tile(plan)
    cell = _key(plan, keys, place)
    adds = cell < plan.cells
    tl.store(bounds + 2 * cell, place, adds & (cell != _key(plan, keys, place - 1)))
    tl.store(bounds + 2 * cell + 1, place + 1, adds & (cell != _key(plan, keys, place + 1)))


@triton.jit
def _segment(plan: tl.constexpr, bounds: tl.tensor, cell: tl.tensor, live: tl.tensor) -> tl.tuple:
    start = tl.load(bounds + 2 * cell, live, other=0).to(plan.index)
    return start, tl.load(bounds + 2 * cell + 1, live, other=0).to(plan.index)


@triton.jit
def _tail_piece(
    plan: tl.constexpr, keys: tl.tensor, bounds: tl.tensor, tail: tl.tensor
) -> tl.tuple:
    """For tail slots: the piece's number within its tail, its first place, and its segment's end.

    A slot that no piece takes, such as slot 0, has its first place at or past the end.
    """
    cell = _key(plan, keys, tail * plan.span)
    start, end = _segment(plan, bounds, cell, cell < plan.cells)
    number = tail - start // plan.span
    return number - 1, start + number * plan.span, tl.where(number > 0, end, 0)


@triton.jit
def _sum_piece(
    plan: tl.constexpr,
    operands: tl.tuple,
    order: tl.tensor,
    piece: tl.tuple,
    channel: tl.tensor,
    turn: tl.tensor,
) -> tl.tuple:
    """Sums each lane's piece, point after point, for some of the window's nodes (see `expand`)."""
    place, end = piece
    totals = [filled(plan, 0)] * plan.taps ** (plan.primary.rank - plan.primary.rolled)
    remaining = tl.minimum(tl.max(end - place), plan.span)
    point = tl.load(order + place, place < end, other=0).to(plan.index)
    while remaining > 0:
        live = place < end
        place += 1
        # Loaded a step ahead, so that a step waits for memory once and not twice.
        following = tl.load(order + place, place < end, other=0).to(plan.index)
        values = incoming(plan, operands, point, live, channel)
        footprint = footprint_at(plan, plan.primary, operands, point, live)
        totals = add_each(totals, shares(plan, footprint, values, plan.primary.rolled, turn)[1])
        point = following
        remaining -= 1
    return totals


@triton.jit
def _partial(
    plan: tl.constexpr, partials: tl.tensor, slot: tl.tensor, tap: tl.tensor, channel: tl.tensor
) -> tl.tensor:
    return partials + ((slot * plan.window + tap) * plan.channels + channel)


@triton.jit
def sum_pieces(
    plan: tl.constexpr,
    operands: tl.tuple,
    keys: tl.tensor,
    order: tl.tensor,
    bounds: tl.tensor,
    partials: tl.tensor,
) -> None:
    """A lane is a slot, and one turn of the rolled axes."""
    lane, live, block = program_tile(plan)
    channel = channel_block(plan, block)
    slot = lane // plan.taps**plan.primary.rolled
    turn = lane % plan.taps**plan.primary.rolled
    _, place, end = _tail_piece(plan, keys, bounds, tl.maximum(slot - plan.heads, 0))
    is_head = slot < plan.heads
    cell = slot if plan.heads == plan.cells else _key(plan, keys, slot)
    head, head_end = _segment(plan, bounds, cell, is_head & (cell < plan.cells))
    if plan.heads != plan.cells:
        is_head &= head == slot
    place, end = tl.where(is_head, head, place), tl.where(is_head, head_end, end)
    totals = _sum_piece(plan, operands, order, (place, end), channel, turn)
    taken = live & (place < end) & (channel < plan.channels)
    for i in tl.static_range(len(totals)):
        tl.store(_partial(plan, partials, slot, turn * len(totals) + i, channel), totals[i], taken)


@triton.jit
def join_tails(
    plan: tl.constexpr, operands: tl.tuple, keys: tl.tensor, bounds: tl.tensor, partials: tl.tensor
) -> None:
    """Leaves each tail's sum in its first slot. Its channels are all of a slot's numbers.

    A lane is at first a tail slot. The tails that begin in the tile are then taken in turn, and
    the lanes run along the slots of each.
    """
    tail, _, block = program_tile(plan)
    column = channel_block(plan, block)
    real = column < plan.window * plan.channels
    lane = tl.arange(0, plan.tile.lanes)[None, :]
    number, place, end = _tail_piece(plan, keys, bounds, tail)
    pieces = tl.where(number == 0, (end - place - 1) // plan.span + 1, 0)
    first = tl.max(tl.where(pieces > 1, tail, -1))
    while first >= 0:
        count = tl.max(tl.where(tail == first, pieces, 0))
        total = filled(plan, 0)
        done = count * 0
        while done < count:
            pointer = _partial(plan, partials, plan.heads + first + done + lane, 0, column)
            total += tl.load(pointer, real & (done + lane < count), other=0)
            done += plan.tile.lanes
        # Threads may hold copies of a number: all must have read it before one overwrites it.
        tl.debug_barrier()
        pointer = _partial(plan, partials, plan.heads + first, 0, column)
        tl.store(pointer, tl.sum(total, 1, keep_dims=True), real)
        first = tl.max(tl.where((pieces > 1) & (tail < first), tail, -1))


@triton.jit
def _source(plan: tl.constexpr, node: tl.tensor, live: tl.tensor, tap: tl.tensor) -> tl.tuple:
    """The cell whose window has this node at `tap`, and whether there is one."""
    cell = node
    for d in tl.static_range(plan.primary.rank):
        own = node // plan.primary.axes[d].cell_stride % plan.primary.axes[d].size
        first = own - turn_digit(plan, tap, plan.primary.rank - 1 - d)
        if plan.primary.axes[d].boundary == "wrap":
            first = fold(plan.primary.axes[d], first)
        else:
            live &= first >= 0
        cell += (first - own) * plan.primary.axes[d].cell_stride
    return cell, live


@triton.jit
def sum_nodes(
    plan: tl.constexpr, operands: tl.tuple, bounds: tl.tensor, partials: tl.tensor, out: tl.tensor
) -> None:
    """Writes every node once. A lane is a node."""
    node, live, block = program_tile(plan)
    channel = channel_block(plan, block)
    real = channel < plan.channels
    total = filled(plan, 0)
    turns: tl.constexpr = plan.taps**plan.primary.rolled
    for turn in range(turns):
        # Unrolled, the taps share the node's digits, and their loads do not wait for one another.
        for i in tl.static_range(plan.window // turns):
            tap = turn * (plan.window // turns) + i
            cell, exists = _source(plan, node, live, tap)
            start, end = _segment(plan, bounds, cell, exists)
            head = cell if plan.heads == plan.cells else start
            total += tl.load(_partial(plan, partials, head, tap, channel), real & (end > start), 0)
            tail = _partial(plan, partials, plan.heads + start // plan.span + 1, tap, channel)
            total += tl.load(tail, real & (end - start > plan.span), 0)
    store_tile(plan, out, offset(node, plan.result.lanes), live, channel, total)
