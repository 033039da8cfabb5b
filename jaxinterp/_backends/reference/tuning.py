"""The sizes that decide how the reference backend sums a scatter."""

# A running float32 sum of n terms is off by at most n / 2**25 of their size: here 1e-3.
MAX_RUNNING_TERMS = 2**15
# A node is crowded from half of that, which leaves a margin for counting from a sample.
CROWDED_TERMS = MAX_RUNNING_TERMS // 2
# A node at the limit then expects 512 terms in the sample, and is missed only with under 256.
POINTS_PER_SAMPLE = 64
# Other nodes add this many to a count on average, which is little beside those 256.
TERMS_PER_SLOT = 16
# An uncrowded scatter stores one chunk's indices and terms at a time. More chunks would save
# little more memory, and each costs an accelerator some launches.
MAX_CHUNKS = 8
# Below this many terms, a turn of the loop costs more than its work.
MIN_TERMS_PER_CHUNK = 2**15
# Up to this size, clearing and adding a whole grid is cheaper than revisiting a chunk's nodes.
MAX_NODES_ADDED_WHOLE = 2**13
# With this many nodes for each term, indexing each channel costs less than a transpose.
SPARSE_NODES_PER_TERM = 4
