"""The launches that make up each Triton method, and the shapes of their tiles."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct, lax
from triton import cdiv, next_power_of_2

from jaxinterp._backends.triton import choice, tuning
from jaxinterp._backends.triton.launch import INTERPRETED, index_dtype, launch
from jaxinterp._backends.triton.plan import (
    Digit,
    Plan,
    Sums,
    Tile,
    View,
    coordinates_only,
    numbering_nodes,
)
from jaxinterp._gpu import atomic, fixed_point, gather, segments

SIZES = tuning.INTERPRETER if INTERPRETED else tuning.GPU

# Fixed point keeps at least this many bits below the last of a node's largest amount.
_GUARD_BITS = 8
# If all of a grid's points fall on one node, what is cut off them may add up to 2**14 times the
# last bit of the largest. In float32 that comes to less than a thousandth of it.
_LOST_BITS = 14


def run(
    method: choice.Method, plan: Plan, operands: list[Array], *outs: ShapeDtypeStruct
) -> list[Array]:
    """The result, and then that of the plan's partner if it has one. Both may be left wide.

    A scope shows the method in a profile and in a lowered program.
    """
    with jax.named_scope(f"triton_{method}" + ("+triton_contract" if plan.partner else "")):
        if method == "atomic":
            return _scatter_atomic(plan, operands, *outs)
        if method == "sorted":
            return [_scatter_sorted(plan, operands, *outs)]
        if method in choice.FIXED_POINT:
            return _scatter_fixed_point(plan, operands, method == "fixed_point_sparse", *outs)
        return [_read_grids(method, plan, operands, *outs)]


def _tile(
    count: int, channels: int, sweep: int = 1, warps: int = tuning.WARPS, planar: bool = False
) -> Tile:
    # With planar channels taken in turn, a thread keeps to one lane and needs no shared memory.
    in_turn = planar and channels < tuning.MANY_CHANNELS
    width = min(next_power_of_2(channels), SIZES.planar_width if in_turn else SIZES.width)
    lanes = warps * min(SIZES.numbers_per_warp // width, SIZES.lanes_per_warp)
    blocks = cdiv(channels, width)
    sweep = min(sweep, blocks)
    return Tile(count, min(lanes, next_power_of_2(count)), width, sweep, cdiv(blocks, sweep), warps)


def _spreading(plan: Plan, sums: View) -> Tile:
    """The tile of an atomic scatter. A program takes all of a few channels, or else one block."""
    sweep = plan.channels if plan.channels < tuning.MANY_CHANNELS else 1
    return _tile(plan.points, plan.channels, sweep, planar=sums.planar)


def _read_grids(
    method: choice.Method, plan: Plan, operands: list[Array], out: ShapeDtypeStruct
) -> Array:
    kernel = gather.contract if method == "contract" else gather.gather
    # A program that sums over points keeps one tile of totals.
    sweep = plan.channels if plan.sums_channels else 1 if plan.run > 1 else tuning.SWEEP
    tile = _tile(plan.points, plan.channels, sweep, planar=plan.primary.grid.planar)
    tile = _over_runs(plan, tile)
    if tile.parts == 1:
        return launch(kernel, plan, tile, operands, created=[out])[0]
    parts = ShapeDtypeStruct((tile.parts, *out.shape), plan.dtype)
    return launch(kernel, plan, tile, operands, created=[parts])[0].sum(0)


def _over_runs(plan: Plan, tile: Tile) -> Tile:
    """The tile with its lanes laid over the runs: see `_gpu.runs`."""
    runs, along = plan.points // plan.run, 1
    if choice.runs_are_contiguous(plan):
        along = min(tuning.LANES_ALONG_A_RUN, tile.lanes)
        while cdiv(plan.run, along) * along > plan.run * (1 + tuning.IDLE_LANES):
            along //= 2
    while along < min(plan.run, tile.lanes) and runs * along < tile.lanes:
        along *= 2
    parts = cdiv(plan.run, along * SIZES.steps)
    steps, count = cdiv(plan.run, along * parts), parts * runs * along
    lanes = min(tile.lanes, next_power_of_2(count))
    return dataclasses.replace(
        tile, count=count, lanes=lanes, along=along, steps=steps, parts=parts
    )


def _scatter_atomic(
    plan: Plan, operands: list[Array], out: ShapeDtypeStruct, *slopes: ShapeDtypeStruct
) -> list[Array]:
    tile, zeros = _spreading(plan, plan.result), jnp.zeros(out.shape, plan.dtype)
    return launch(atomic.scatter_atomic, plan, tile, operands, updated=[zeros], created=slopes)


def _scatter_fixed_point(
    plan: Plan,
    operands: list[Array],
    sparse: bool,
    out: ShapeDtypeStruct,
    *slopes: ShapeDtypeStruct,
) -> list[Array]:
    """See `_gpu.fixed_point`."""
    paired = numbering_nodes(plan)
    plan = dataclasses.replace(paired, partner=None)
    slots = plan.points * plan.window + 1 if sparse else plan.cells
    with jax.enable_x64():
        claims = []
        if sparse:
            zeros, tile = jnp.zeros(plan.cells, index_dtype(slots)), _tile(plan.points, 1)
            claims = launch(fixed_point.claim_slots, plan, tile, operands, updated=[zeros])

        sums = _sums(plan, slots, len(operands) if sparse else None)
        plan, paired = (dataclasses.replace(x, sums=sums) for x in (plan, paired))
        operands, tile = [*operands, *claims], _spreading(plan, sums.slots)
        zeros = jnp.zeros(sums.size, np.uint32)
        created = [ShapeDtypeStruct((sums.limbs, sums.size), np.int64), *slopes]
        peaks, totals, *others = launch(
            fixed_point.find_peaks, paired, tile, operands, updated=[zeros], created=created
        )
        (totals,) = launch(fixed_point.add_amounts, plan, tile, operands, [peaks], updated=[totals])

        plan = dataclasses.replace(plan, sums=_sums(plan, slots, 0 if sparse else None))
        tile = _tile(plan.cells, plan.channels)
        grid = launch(fixed_point.read_sums, plan, tile, claims, [peaks, totals], created=[out])
        return [*grid, *others]


def _sums(plan: Plan, slots: int, claims: int | None) -> Sums:
    # A window wraps onto a node more than once only along an axis that is shorter than it.
    repeats = math.prod(cdiv(plan.taps, x.size) for x in plan.primary.axes if x.boundary == "wrap")
    headroom, number = (plan.points_per_grid * repeats).bit_length(), np.finfo(plan.dtype)
    bits = 63 - headroom
    limbs = cdiv(number.nmant + 1 + max(headroom - _LOST_BITS, _GUARD_BITS), bits)
    planar = plan.result.planar and plan.channels < tuning.MANY_CHANNELS and claims is None
    by_slot, by_channel = (1, slots) if planar else (plan.channels, 1)
    view = View(None, 0, (Digit(1, None, by_slot),), (Digit(1, None, by_channel),), planar)
    return Sums(view, slots * plan.channels, claims, bits, limbs, number.nexp)


def _scatter_sorted(plan: Plan, operands: list[Array], out: ShapeDtypeStruct) -> Array:
    """See `_gpu.segments`."""
    keys, order, bounds = _sort(*coordinates_only(plan, operands))
    heads, tails = choice.most_heads(plan), cdiv(plan.points, SIZES.span)
    plan = dataclasses.replace(plan, span=SIZES.span, heads=heads)

    slots, numbers, warps = heads + tails, plan.window * plan.channels, tuning.WARPS_OVER_PIECES
    tile = _tile(slots * plan.taps**plan.primary.rolled, plan.channels, warps=warps)
    shape = ShapeDtypeStruct((slots, numbers), plan.dtype)
    partials = launch(
        segments.sum_pieces, plan, tile, operands, [keys, order, bounds], created=[shape]
    )

    if plan.points_per_grid > 2 * plan.span:  # or no tail has two pieces
        lanes = min(SIZES.joined, next_power_of_2(tails))
        tile = dataclasses.replace(_tile(tails, numbers), lanes=lanes)
        partials = launch(segments.join_tails, plan, tile, [], [keys, bounds], updated=partials)

    tile = _tile(plan.cells, plan.channels)
    return launch(segments.sum_nodes, plan, tile, [], [bounds, *partials], created=[out])[0]


def _sort(plan: Plan, coordinates: list[Array]) -> tuple[Array, Array, Array]:
    """The cells in sorted order, the point at each sorted place, and each cell's range of places.

    One flat key with one payload is the form that XLA hands to CUB's radix sort.
    """
    tile, place_dtype = _tile(plan.points, 1), index_dtype(plan.points)
    with jax.enable_x64():
        shape = ShapeDtypeStruct((plan.points,), _key_dtype(plan))
        (keys,) = launch(segments.write_keys, plan, tile, coordinates, created=[shape])
        points = lax.iota(place_dtype, plan.points)
        keys, order = lax.sort((keys, points), is_stable=True, num_keys=1)
        zeros = jnp.zeros((plan.cells, 2), place_dtype)
        (bounds,) = launch(segments.mark_bounds, plan, tile, [], [keys], updated=[zeros])
        return keys, order, bounds


def _key_dtype(plan: Plan) -> np.dtype:
    """The narrowest that CUB takes with a payload, which int64 is not. Each byte costs a pass."""
    if index_dtype(plan.cells) == np.int64:
        return np.dtype(np.uint64)
    return np.dtype(np.uint16 if plan.cells < 2**16 else np.int32)
