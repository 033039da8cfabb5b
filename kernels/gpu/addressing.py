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
def add_each(totals: tl.tuple, terms: tl.tuple) -> tl.tuple:
    result = []
    for i in tl.static_range(len(totals)):
        result += [totals[i] + terms[i]]
    return result


@triton.jit
def rounded(x: tl.tensor) -> tl.tensor:
    """To a whole number, with halves away from zero."""
    whole = tl.floor(tl.abs(x))
    whole = tl.where(tl.abs(x) - whole >= 0.5, whole + 1, whole)
    return tl.where(x < 0, -whole, whole)


@triton.jit
def _step(index: tl.tensor, digit: tl.constexpr) -> tl.tensor:
    if digit.divisor > 1:
        index //= digit.divisor
    if digit.modulus is not None:
        index %= digit.modulus
    return index * digit.stride


@triton.jit
def offset(index: tl.tensor, digits: tl.constexpr) -> tl.tensor:
    return add_up([_step(index, digit) for digit in digits]) if len(digits) > 0 else index * 0


@triton.jit
def arranged(plan: tl.constexpr, view: tl.constexpr, x: tl.tensor) -> tl.tensor:
    """A tile in the shape in which accesses to this view coalesce.

    Triton runs threads along an axis that it proves contiguous, or else as its version pleases.
    Adjacent channels are provable. A planar tile is flattened, so that threads run along lanes.
    """
    if view.planar and plan.tile.width > 1:
        x = tl.broadcast_to(x, (plan.tile.width, plan.tile.lanes))
        x = tl.reshape(x, (plan.tile.width * plan.tile.lanes,))
    return x


@triton.jit
def unarranged(plan: tl.constexpr, view: tl.constexpr, x: tl.tensor) -> tl.tensor:
    if view.planar and plan.tile.width > 1:
        x = tl.reshape(x, (plan.tile.width, plan.tile.lanes))
    return x


@triton.jit
def tile_at(
    plan: tl.constexpr, view: tl.constexpr, start: tl.tensor, live: tl.tensor, channel: tl.tensor
) -> tl.tuple:
    """The offsets of each lane's channels from its own `start`, and which of them exist."""
    offsets = arranged(plan, view, start + offset(channel, view.channels))
    return offsets, arranged(plan, view, live & (channel < plan.channels))


@triton.jit
def load_tile(
    plan: tl.constexpr,
    operands: tl.tuple,
    view: tl.constexpr,
    start: tl.tensor,
    live: tl.tensor,
    channel: tl.tensor,
) -> tl.tensor:
    offsets, mask = tile_at(plan, view, start, live, channel)
    tile = tl.load(operands[view.operand] + offsets, mask, other=0)
    return unarranged(plan, view, tile).to(plan.dtype)


@triton.jit
def narrowed(plan: tl.constexpr, x: tl.tensor) -> tl.tensor:
    """Ready to be stored. A store rounds to a narrow float by itself, but not to an integer."""
    if plan.limits is not None:
        x = tl.minimum(tl.maximum(tl.where(x == x, x, 0), plan.limits[0]), plan.limits[1])
        x = rounded(x).to(tl.int32)
    return x


@triton.jit
def store_tile(
    plan: tl.constexpr,
    out: tl.tensor,
    start: tl.tensor,
    live: tl.tensor,
    channel: tl.tensor,
    tile: tl.tensor,
) -> None:
    offsets, mask = tile_at(plan, plan.result, start, live, channel)
    tl.store(out + offsets, arranged(plan, plan.result, narrowed(plan, tile)), mask)


@triton.jit
def load_entry(
    operands: tl.tuple, view: tl.constexpr, lane: tl.tensor, live: tl.tensor
) -> tl.tensor:
    """One entry per lane of an operand that has no channels."""
    return tl.load(operands[view.operand] + view.start + offset(lane, view.lanes), live, other=0)
