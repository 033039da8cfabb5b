"""The primitive that lets an array depend on another in derivatives alone."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jaxinterp import _compat
from jaxinterp._primitives.define import jet
from jaxinterp._sharding import placement


def tie(x: Array, other: Array) -> Array:
    """`x`, with the tangent of `x + other`. They have one shape and dtype.

    The value never reads `other`, so XLA drops whatever computes it. Under a `vmap` of `other`
    alone, `x` stays shared and takes the tangents of all items.
    """
    return _tie_p.bind(*placement.vary_together([x, other]))


def _jvp(primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[Array, Any]:
    moved = [tangent for tangent in tangents if type(tangent) is not ad.Zero]
    return tie(*primals), functools.reduce(operator.add, moved)


def _batch(arrays: Sequence[Array], mapped: Sequence[int | None]) -> tuple[Array, int | None]:
    x, other = arrays
    if mapped[0] is None:
        return tie(x, other.sum(mapped[1])), None
    if mapped[1] is None:
        return tie(x, jnp.broadcast_to(jnp.expand_dims(other, mapped[0]), x.shape)), mapped[0]
    return tie(x, jnp.moveaxis(other, mapped[1], mapped[0])), mapped[0]


# Not a `custom_jvp`, which `jet` cannot trace and `vmap` would map `x` for.
_tie_p = Primitive("jaxinterp_tie")
_tie_p.def_impl(lambda x, _: x)
_tie_p.def_abstract_eval(lambda x, _: x)
mlir.register_lowering(_tie_p, lambda _, x, other: [x])
ad.primitive_jvps[_tie_p] = _jvp
batching.primitive_batchers[_tie_p] = _batch
_compat.register_jet_rule(_tie_p, functools.partial(jet, _tie_p))
