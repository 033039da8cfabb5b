"""The sizes that decide how the reference backend sums a scatter."""

# A running float32 sum of n terms is off by at most n / 2**25 of their size: here 1e-3.
MAX_RUNNING_TERMS = 2**15
# A node is crowded from half of that, which leaves a margin for counting from a sample.
CROWDED_TERMS = MAX_RUNNING_TERMS // 2
# A node at the limit then expects 512 terms in the sample, and is missed only with under 256.
POINTS_PER_SAMPLE = 64
# Other nodes add this many to a count on average, which is little beside those 256.
TERMS_PER_SLOT = 16
# With this many terms for each node of the copies, clearing and adding them costs next to nothing.
TERMS_PER_COPIED_NODE = 4
# So few channels fill no vector, and are added faster where they lie than after a transpose.
MAX_LEADING_CHANNELS = 4
# Up to this many terms, a loop over chunks would cost more time than its memory is worth.
MAX_TERMS_AT_ONCE = 2**17
# A grid is sharded to save memory, and its devices wait for each other anyway.
MAX_SHARD_TERMS_AT_ONCE = 2**15
# A chunk's points are copied, so fewer chunks than the first of these would save no memory. More
# than the second would save little more, and each costs an accelerator some launches.
MIN_CHUNKS, MAX_CHUNKS = 4, 8


def chunk_size(points: int, terms: int) -> int:
    """How many points have their indices and terms stored at a time."""
    count = terms // MAX_TERMS_AT_ONCE
    return points // min(max(count, MIN_CHUNKS), MAX_CHUNKS) + 1
