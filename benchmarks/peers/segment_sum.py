"""Stock JAX's values, and the grid gradient as one `segment_sum`, which a GPU sorts quickly."""

import math

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy import ndimage

from benchmarks.contest import Contender, jitted
from benchmarks.lookup import Lookup, over_channels
from benchmarks.peers.by_hand import corners


def contender(lookup: Lookup, gradients: int) -> Contender:
    def run(grids: Array, coordinates: Array, cotangent: Array) -> list[Array]:
        values = jax.vmap(over_channels(ndimage.map_coordinates, lookup.mode))(grids, coordinates)
        indices, weights = zip(*corners(lookup.spatial, coordinates, lookup.mode), strict=True)
        terms = jnp.moveaxis(cotangent, 1, -1) * jnp.stack(weights)[..., None]
        total = jax.ops.segment_sum(
            terms.reshape(-1, lookup.channels),
            jnp.stack(indices).ravel(),
            lookup.batch * math.prod(lookup.spatial),
        )
        return [values, jnp.moveaxis(total.reshape(lookup.batch, *lookup.spatial, -1), -1, 1)]

    return jitted(run, *lookup.channels_first)()
