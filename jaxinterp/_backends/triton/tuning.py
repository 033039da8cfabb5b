"""Every number that decides how fast the GPU backend is, and none that decides what it returns.

They come from the hardware's sizes and from reading compiled programs. None was timed on a GPU.
"""

import dataclasses

# Choosing a method: see `choice`.

# The most taps of a point that XLA's GPU compiler was seen to fuse at every size, with one channel.
# With more taps or channels it may emit several kernels, with arrays between them.
XLA_FUSED_TAPS = 2
# This many float32 channels fill a 32-byte sector, the least that a GPU reads from its L2 cache.
MANY_CHANNELS = 8
# With this many points to a cell, atomic additions queue on the same addresses.
CROWDED_POINTS_PER_CELL = 16
# An amount is what one tap adds to one channel. Before it does any work the sort costs a dozen
# launches, in which time about this many amounts are added atomically: whole rows, or in a queue.
SORTED_AMOUNTS = 2**22
SORTED_CROWDED_AMOUNTS = 2**18
# The sums of heads may take this many times the memory of the call's largest array. That is about
# what fixed point takes, which is three times the grid's.
SUMS_OF_HEADS = 4
# Fixed point moves seven numbers for each of the grid's. Keeping sums only where taps fall makes it
# three or fewer, for one more walk over the points and two more launches. That pays with at least
# this many nodes to a tap, in a grid of at least this many numbers.
SPARSE_NODES_PER_TAP = 8
SPARSE_GRID = 2**20

# Inside a kernel.

# A thread keeps a pointer, a weight and a sum for each unrolled tap, in at most 255 registers.
MAX_UNROLLED_TAPS = 8
# Blocks of channels that reuse one footprint in a gather. With more, a call on few points would
# have too few programs to fill the card.
SWEEP = 4
# A warp's worth of consecutive points loads whole cache lines of coordinates. Fewer lanes share a
# run if more than this share of them would idle in its last step.
LANES_ALONG_A_RUN = 32
IDLE_LANES = 0.25
# An atomic scatter first sums a tile's points that share a cell. With fewer than this many, the
# sum across the tile costs more than the atomic additions that it saves.
MIN_CROWD = 8
# One warp for each of a multiprocessor's four schedulers.
WARPS = 4
# A loop over a piece runs as long as the longest in its tile, so such tiles are kept small.
WARPS_OVER_PIECES = 1


@dataclasses.dataclass(frozen=True)
class Sizes:
    """How much of the work one program takes."""

    width: int  # the most channels in a block
    planar_width: int  # the same, of a few channels that are not adjacent
    numbers_per_warp: int  # in a tile
    lanes_per_warp: int  # at most
    span: int  # points in a piece of a segment
    joined: int  # pieces of a tail that are loaded at once
    steps: int  # the most points of a run that one lane adds


# A block of channels is 64 bytes, which DRAM delivers at once, and each thread holds one 16-byte
# vector of it. A piece is long enough that the sums of pieces are small beside the values.
# A million points in one cell are then joined in 61 loads, and a run waits for no more than that.
GPU = Sizes(
    width=16,
    planar_width=1,
    numbers_per_warp=128,
    lanes_per_warp=32,
    span=128,
    joined=128,
    steps=32,
)
# The interpreter's time goes into each operation, hardly into each element.
INTERPRETER = Sizes(
    width=64,
    planar_width=64,
    numbers_per_warp=2**16,
    lanes_per_warp=2**16,
    span=3,
    joined=2**10,
    steps=2,
)
