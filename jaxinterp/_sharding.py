"""The types of operands and results that are spread over several devices."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import PartitionSpec

from jaxinterp._labelled import Signature


def vary_together(arrays: Sequence[Array]) -> list[Array]:
    """Inside `shard_map`, makes every array vary over the same mesh axes.

    The transpose of this cast is the all-reduce that a shared grid's gradient needs.
    """
    varying = [jax.typeof(x).manual_axis_type.varying for x in arrays]
    union = frozenset().union(*varying)
    return [
        x if own == union else lax.pcast(x, tuple(sorted(union - own)), to="varying")
        for x, own in zip(arrays, varying, strict=True)
    ]


def result_type(avals: Sequence[Any], signature: Signature, shape: tuple[int, ...]) -> Any:
    """The result's abstract value."""
    sharding = avals[0].sharding.update(spec=PartitionSpec(*[None] * len(shape)))
    return avals[0].update(shape=shape, dtype=signature.dtype, weak_type=False, sharding=sharding)


def as_cotangent(array: Array, aval: Any) -> Array:
    """Broadcasts and casts an array to be the cotangent of `aval`."""
    return jnp.broadcast_to(array.astype(aval.dtype), aval.shape)


def broadcast_like(array: Array, like: Array, shape: tuple[int, ...]) -> Array:
    """Broadcasts an array to `shape`, sharded as `like` is."""
    return jnp.broadcast_to(array, shape)
