"""Whether some node of a scatter gets too many terms for a running float32 sum.

Counting every term would double the cost of a scatter, so a fixed pseudo-random sample of the
points is counted in a hash table. A collision can only make a node look more crowded.
"""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxinterp._backends.reference import tuning
from jaxinterp._backends.reference.taps import Shard, tap_box, taps
from jaxinterp._core.form import Form
from jaxinterp._core.labels import STACK, Operand, loops
from jaxinterp._core.stencil import Stencil

_MULTIPLIERS = np.uint32(0x9E3779B1), np.uint32(0x85EBCA6B)


def is_crowded(form: Form, shard: Shard | None) -> Array:
    factor, sizes = form.primary, form.sizes
    samples = math.prod(sizes[x] for x in form.point_labels) // tuning.POINTS_PER_SAMPLE + 1
    picks, state = {}, lax.iota(jnp.uint32, samples)
    for label in form.point_labels:
        state = _hash(state)
        picks[label] = state % jnp.asarray(sizes[label], jnp.uint32)

    def picked(operands: tuple[Operand, ...]) -> list[Array]:
        components: list[Array] = []
        for x in operands:
            own = loops(x.axes)
            array = x.aligned((*own, *(label for label in x.axes if label < 0)))
            array = array.at[*(picks[label] for label in own)].get(mode="promise_in_bounds")
            components += jnp.unstack(array, axis=-1) if STACK in x.axes else [array]
        return [jnp.broadcast_to(x, (samples,)) for x in components]

    stencil = Stencil.plain(factor.stencil.basis, factor.stencil.extents)
    box = tap_box(stencil, unroll=False)
    (tap,) = taps(picked(factor.coords), stencil, form.dtype, shard, box, picked(factor.nodes))

    batch = [picks[x] for x in form.point_labels if x in factor.grid.axes]
    key = jnp.zeros((), jnp.uint32)
    for index in (*(lax.expand_dims(x, range(1, 1 + len(box))) for x in batch), *tap.node):
        key = key * _MULTIPLIERS[0] + index.astype(jnp.uint32)
    slots = key.size // tuning.TERMS_PER_SLOT + 1
    slot = _hash(key) % jnp.asarray(slots, jnp.uint32)
    hits = jnp.broadcast_to(tap.valid, key.shape).astype(jnp.int32)
    counts = jnp.zeros(slots, jnp.int32).at[slot].add(hits, mode="promise_in_bounds")
    return counts.max() * tuning.POINTS_PER_SAMPLE > tuning.CROWDED_TERMS


def _hash(x: Array) -> Array:
    """Mixes 32 bits. An odd multiplier carries each bit upward, and a shift carries it down."""
    for multiplier in _MULTIPLIERS:
        x = (x + 1) * multiplier
        x ^= x >> 15
    return x
