"""Every number that decides how fast the GPU backend is, and none that decides what it returns.

They come from the hardware's sizes and from reading compiled programs. None was timed on a GPU.
"""

import dataclasses

# Choosing a method: see `choice`.

# The most taps of a point that XLA's GPU compiler was seen to fuse, at orders 0 and 1 and with one
# channel. With more taps or channels it emits several kernels, with arrays between them.
XLA_FUSED_TAPS = 4
XLA_FUSED_TAPS_IN_A_BATCH = 2
# This many float32 channels fill a 32-byte sector, the least that a GPU reads from its L2 cache.
MANY_CHANNELS = 8
# With this many points to a cell, atomic additions queue on the same addresses.
CROWDED_POINTS_PER_CELL = 16
# Sums of heads that stay in the L2 cache (40 MB on an A100) cost little, however sparse.
CACHED_BYTES = 32 * 2**20

# Inside a kernel.

# A thread keeps a pointer, a weight and a sum for each unrolled tap, in at most 255 registers.
MAX_UNROLLED_TAPS = 8
# Blocks of channels that reuse one footprint in a gather. With more, a call on few points would
# have too few programs to fill the card.
SWEEP = 4
# Three levels of the tree then join the pieces of four million points.
FAN_IN = 32
# The atomic scatter first sums a tile's points that share a cell. With fewer than this many, the
# sum across the tile costs more than the atomic additions that it saves.
MIN_CROWD = 4
# One warp for each of a multiprocessor's four schedulers.
WARPS = 4
# A loop over a piece runs as long as the longest in its tile, so such tiles are kept small.
WARPS_OVER_PIECES = 1


@dataclasses.dataclass(frozen=True)
class Sizes:
    """How much of the work one program takes."""

    width: int  # the most channels in a block
    numbers_per_warp: int  # in a tile
    lanes_per_warp: int  # at most
    span: int  # points in a piece of a segment


# A block of channels is 64 bytes, which DRAM delivers at once, and each thread holds one 16-byte
# vector of it. A piece is long enough that the sums of pieces are small beside the values.
GPU = Sizes(width=16, numbers_per_warp=128, lanes_per_warp=32, span=128)
# The interpreter's time goes into each operation, hardly into each element.
INTERPRETER = Sizes(width=64, numbers_per_warp=2**16, lanes_per_warp=2**16, span=3)
