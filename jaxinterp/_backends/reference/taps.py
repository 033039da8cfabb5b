"""The nodes that points read, and their weights."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxinterp._core.stencil import Location, Stencil, is_inside, locate, located, tap_weights


class Shard(NamedTuple):
    """A box of a grid's nodes. Both fields have an entry for each spatial axis."""

    first: tuple[Array | None, ...]  # None where the axis is whole
    shape: tuple[int, ...]


class Tap(NamedTuple):
    """One tap of some points, or several along the trailing axes of `tap_box`."""

    node: tuple[Array, ...]  # always in bounds
    valid: Array  # false outside the grid or the shard, and at an undefined point
    undefined: Array
    weights: tuple[Array, ...]  # for each of the stencil's terms

    def weight(self, direction: Sequence[Array]) -> Array:
        """The weights combined along a direction. With no direction there is a single term."""
        if not direction:
            return self.weights[0]
        scales = (lax.expand_dims(x, range(x.ndim, self.undefined.ndim)) for x in direction)
        return functools.reduce(operator.add, map(operator.mul, self.weights, scales))


def tap_box(stencil: Stencil, unroll: bool = True) -> tuple[int, ...]:
    """The shape of the taps in one `Tap`: none, or all of them.

    XLA runs unrolled taps fastest, but compiles hundreds of them slowly.
    """
    count = stencil.basis.taps
    return () if unroll and count <= 2 else (count,) * len(stencil.extents)


def taps(
    point: Sequence[Array],
    stencil: Stencil,
    dtype: np.dtype,
    shard: Shard | None,
    box: tuple[int, ...],
    nodes: Sequence[Array] = (),
) -> Iterator[Tap]:
    """The taps of points whose arrays all have one rank. `nodes` are as in a `Factor`."""
    weight_dtype = dtype if dtype.kind == "f" else np.float32
    locations = [
        located(nodes[d], coordinate, extent, weight_dtype)
        if nodes
        else locate(coordinate, extent, stencil.basis.taps, weight_dtype)
        for d, (coordinate, extent) in enumerate(zip(point, stencil.extents, strict=True))
    ]
    undefined = functools.reduce(operator.or_, (location.undefined for location in locations))
    undefined = lax.expand_dims(undefined, range(undefined.ndim, undefined.ndim + len(box)))
    per_axis = (_along(x, d, stencil, shard, bool(box)) for d, x in enumerate(locations))
    for along in itertools.product(*per_axis):
        valid = functools.reduce(operator.and_, (tap.inside for tap in along)) & ~undefined
        node = tuple(tap.node for tap in along)
        weights = (
            functools.reduce(operator.mul, (x.weights[n] for x, n in zip(along, term, strict=True)))
            for term in stencil.terms
        )
        yield Tap(node, valid, undefined, tuple(weights))


class _AxisTap(NamedTuple):
    node: Array
    inside: Array
    weights: dict[int, Array]  # by derivative


def _along(
    location: Location, axis: int, stencil: Stencil, shard: Shard | None, boxed: bool
) -> list[_AxisTap]:
    extent, basis, rank = stencil.extents[axis], stencil.basis, len(stencil.extents)
    weights = {
        derivative: tap_weights(location, extent, basis, derivative)
        for derivative in sorted({term[axis] for term in stencil.terms})
    }

    def tap(index: Array, pick: Callable[[list[Array]], Array]) -> _AxisTap:
        constant = extent.boundary == "constant"
        node, inside = extent.fold(index), is_inside(index, extent) if constant else np.True_
        if shard and (first := shard.first[axis]) is not None:
            local = node - first
            node = jnp.clip(local, 0, jnp.asarray(shard.shape[axis] - 1, jnp.int32))
            inside = (node == local) & inside
        return _AxisTap(node, jnp.asarray(inside), {n: pick(w) for n, w in weights.items()})

    if not boxed:
        return [tap(location.start + j, operator.itemgetter(j)) for j in range(basis.taps)]
    ndim = location.start.ndim
    shape = [*location.start.shape, *(basis.taps if d == axis else 1 for d in range(rank))]
    index = lax.expand_dims(location.start, range(ndim, ndim + rank))
    index += lax.broadcasted_iota(jnp.int32, shape, ndim + axis)
    return [tap(index, lambda w: jnp.stack(w, -1).reshape(shape))]
