"""The launches that make up each Triton method, and the shapes of their tiles."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct, lax
from triton import cdiv, next_power_of_2

from jaxinterp._backends.triton.launch import INTERPRETED, index_dtype, launch
from jaxinterp._backends.triton.plan import Plan, Tile
from jaxinterp._gpu import atomic, gather, segments


@dataclasses.dataclass(frozen=True)
class Tuning:
    width: int  # the most channels in a block
    numbers_per_warp: int  # in a tile
    lanes_per_warp: int  # at most
    span: int  # points in a piece of a segment


# A block of channels is 64 bytes, which DRAM delivers at once, and each thread holds one 16-byte
# vector of it. A piece is long enough that the sums of pieces are small beside the values.
GPU = Tuning(width=16, numbers_per_warp=128, lanes_per_warp=32, span=128)
# The interpreter's time goes into each operation, hardly into each element.
INTERPRETER = Tuning(width=64, numbers_per_warp=2**16, lanes_per_warp=2**16, span=3)
tuning = INTERPRETER if INTERPRETED else GPU

# Blocks of channels that reuse one stencil in a gather. More would leave few points few programs.
_SWEEP = 4
# Three levels of the tree then join the pieces of four million points.
_FAN_IN = 32
# Sums of heads that stay in the L2 cache (40 MB on an A100) cost little, however sparse.
CACHED_BYTES = 32 * 2**20


def _tile(count: int, channels: int, sweep: int = 1, warps: int = 4) -> Tile:
    width = min(next_power_of_2(channels), tuning.width)
    lanes = warps * min(tuning.numbers_per_warp // width, tuning.lanes_per_warp)
    blocks = cdiv(channels, width)
    sweep = min(sweep, blocks)
    return Tile(count, min(lanes, next_power_of_2(count)), width, sweep, cdiv(blocks, sweep), warps)


def read(plan: Plan, operands: list[Array], out: ShapeDtypeStruct, contracts: bool) -> Array:
    """A gather or a contraction."""
    tile = _tile(plan.rows, plan.channels, plan.channels if plan.summed else _SWEEP)
    return launch(gather.contract if contracts else gather.gather, plan, tile, operands, [], out)


def scatter_atomic(plan: Plan, operands: list[Array], out: ShapeDtypeStruct) -> Array:
    tile = _tile(plan.rows, plan.channels)
    return launch(atomic.scatter_atomic, plan, tile, operands, [], jnp.zeros(out.shape, out.dtype))


def scatter_sorted(plan: Plan, operands: list[Array], out: ShapeDtypeStruct) -> Array:
    """See `_gpu.segments`."""
    plan = with_pieces(plan)
    keys, order, bounds = _sort(plan, operands)

    # A piece's loop runs as long as the longest in its tile, so such tiles are a single warp.
    tails = cdiv(plan.rows, plan.span)
    slots, numbers = plan.heads + tails, plan.window * plan.channels
    tile = _tile(slots * plan.taps**plan.primary.rolled, plan.channels, warps=1)
    shape = ShapeDtypeStruct((slots, numbers), plan.dtype)
    partials = launch(segments.sum_pieces, plan, tile, operands, [keys, order, bounds], shape)

    reach, tile = 1, _tile(tails, numbers, warps=1)
    while reach < cdiv(plan.points, plan.span) - 1:
        level = dataclasses.replace(plan, reach=reach, fan_in=_FAN_IN)
        partials = launch(segments.join_tails, level, tile, [], [keys, bounds], partials)
        reach *= _FAN_IN

    tile = _tile(plan.cells, plan.channels, warps=4 if plan.heads else 1)
    operands = [] if plan.heads else operands
    return launch(segments.sum_nodes, plan, tile, operands, [order, bounds, partials], out)


def with_pieces(plan: Plan) -> Plan:
    """Stores the sums of heads if they fit in the cache, or in as much memory as the values."""
    heads = min(plan.cells, plan.rows)
    cached = heads * plan.window * plan.channels * plan.dtype.itemsize <= CACHED_BYTES
    stored = cached or heads * plan.window <= plan.rows
    return dataclasses.replace(plan, span=tuning.span, heads=heads if stored else 0)


def key_dtype(plan: Plan) -> np.dtype:
    """A radix sort makes one pass for each byte of the key."""
    return np.dtype(np.uint16) if plan.cells < 2**16 else index_dtype(plan.cells)


def _sort(plan: Plan, operands: list[Array]) -> tuple[Array, Array, Array]:
    """The cells in sorted order, the row at each sorted place, and each cell's range of places."""
    tile, place_dtype = _tile(plan.rows, 1), index_dtype(plan.rows)
    with jax.enable_x64():
        shape = ShapeDtypeStruct((plan.rows,), key_dtype(plan))
        keys = launch(segments.write_keys, plan, tile, operands, [], shape)
        # One flat key with one payload is the form that XLA hands to CUB's radix sort.
        keys, order = lax.sort((keys, lax.iota(place_dtype, plan.rows)), is_stable=True, num_keys=1)
        bounds = jnp.zeros((plan.cells, 2), place_dtype)
        return keys, order, launch(segments.mark_bounds, plan, tile, [], [keys], bounds)
