"""The launches that make up each Triton method, and the shapes of their tiles."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct, lax
from triton import cdiv, next_power_of_2

from jaxinterp._backends.triton import choice, tuning
from jaxinterp._backends.triton.launch import INTERPRETED, index_dtype, launch
from jaxinterp._backends.triton.plan import Plan, Tile, coordinates_only
from jaxinterp._gpu import atomic, gather, segments

SIZES = tuning.INTERPRETER if INTERPRETED else tuning.GPU


def run(method: choice.Method, plan: Plan, operands: list[Array], out: ShapeDtypeStruct) -> Array:
    """The result, under a scope that shows the method in a profile and in a lowered program."""
    with jax.named_scope(f"triton_{method}"):
        if method == "atomic":
            return _scatter_atomic(plan, operands, out)
        if method in choice.SORTED:
            return _scatter_sorted(plan, operands, out, stores_heads=method == "sorted_stored")
        kernel = gather.contract if method == "contract" else gather.gather
        tile = _tile(plan.points, plan.channels, plan.channels if plan.summed else tuning.SWEEP)
        return launch(kernel, plan, tile, operands, created=[out])[0]


def _tile(count: int, channels: int, sweep: int = 1, warps: int = tuning.WARPS) -> Tile:
    width = min(next_power_of_2(channels), SIZES.width)
    lanes = warps * min(SIZES.numbers_per_warp // width, SIZES.lanes_per_warp)
    blocks = cdiv(channels, width)
    sweep = min(sweep, blocks)
    return Tile(count, min(lanes, next_power_of_2(count)), width, sweep, cdiv(blocks, sweep), warps)


def _scatter_atomic(plan: Plan, operands: list[Array], out: ShapeDtypeStruct) -> Array:
    tile, zeros = _tile(plan.points, plan.channels), jnp.zeros(out.shape, out.dtype)
    return launch(atomic.scatter_atomic, plan, tile, operands, updated=[zeros])[0]


def _scatter_sorted(
    plan: Plan, operands: list[Array], out: ShapeDtypeStruct, stores_heads: bool
) -> Array:
    """See `_gpu.segments`."""
    keys, order, bounds = _sort(*coordinates_only(plan, operands))
    heads, tails = choice.most_heads(plan) if stores_heads else 0, cdiv(plan.points, SIZES.span)
    plan = dataclasses.replace(plan, span=SIZES.span, heads=heads)

    slots, numbers, warps = heads + tails, plan.window * plan.channels, tuning.WARPS_OVER_PIECES
    tile = _tile(slots * plan.taps**plan.primary.rolled, plan.channels, warps=warps)
    shape = ShapeDtypeStruct((slots, numbers), plan.dtype)
    partials = launch(
        segments.sum_pieces, plan, tile, operands, [keys, order, bounds], created=[shape]
    )

    reach, tile = 1, _tile(tails, numbers, warps=warps)
    while reach < cdiv(plan.points_per_grid, plan.span) - 1:
        level = dataclasses.replace(plan, reach=reach, fan_in=tuning.FAN_IN)
        partials = launch(segments.join_tails, level, tile, [], [keys, bounds], updated=partials)
        reach *= tuning.FAN_IN

    tile = _tile(plan.cells, plan.channels, warps=tuning.WARPS if stores_heads else warps)
    operands, scratch = [] if stores_heads else operands, [order, bounds, *partials]
    return launch(segments.sum_nodes, plan, tile, operands, scratch, created=[out])[0]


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
