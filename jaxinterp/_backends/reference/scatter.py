"""Scatter in plain JAX, with sums that stay accurate however many points share a node.

XLA adds a node's terms one after another, and a float32 total that has grown large rounds the
small ones away. So no running sum may get long. A small grid is copied, and each copy gets a share
of the points. A large grid with a crowded node is summed a chunk of points at a time, from zero,
and only those sums are added to the total. Neither needs float64 or a second large grid.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxinterp._backends.reference import chunks, tuning
from jaxinterp._backends.reference.crowding import is_crowded
from jaxinterp._backends.reference.gather import matched_values
from jaxinterp._backends.reference.taps import Shard, tap_box, taps
from jaxinterp._core.form import Form
from jaxinterp._core.labels import Operand, core, loops

Add = Callable[[Array, tuple[Array, ...], Array], Array]
"""Adds terms to a grid at their nodes."""

# A term with this index is dropped, whatever its value. It stays negative in any copy of a grid.
_NOWHERE = np.int32(-(2**31))
_DROP: dict[str, Any] = {"mode": "drop", "wrap_negative_indices": False}
_CLIP: dict[str, Any] = {"mode": "clip", "wrap_negative_indices": False}


def scatter(form: Form, shard: Shard | None, devices: int) -> Array:
    return _Scatter(form.replace(form.values, matched_values(form)), shard, devices).result()


class _Scatter:
    """The total is kept as `[*batch, *spatial, *channels]`. Leading channels count as batch."""

    def __init__(self, form: Form, shard: Shard | None, devices: int) -> None:
        self.form, self.shard, self.devices = form, shard, devices
        self.stencil, self.sizes, on_grid = form.primary.stencil, form.sizes, form.unknown.axes
        self.shape = shard.shape if shard else self.stencil.shape
        self.summed = tuple(x for x in self.sizes if x not in on_grid)
        self.points = math.prod(self.sizes[x] for x in self.summed)
        self.taps = self.stencil.basis.taps ** len(self.shape)

        # Putting channels last pays only if they fill a vector, and terms outnumber nodes.
        leading = tuple(itertools.takewhile(lambda x: x >= 0, on_grid))
        width = math.prod(self.sizes[x] for x in leading)
        sparse = _at_most(self.points * self.taps, math.prod(self.shape))
        if not (sparse or _at_most(width, tuning.MAX_LEADING_CHANNELS)):
            leading = ()
        self.batch = loops(leading, (x for x in form.point_labels if x in on_grid))
        self.channels = tuple(x for x in loops(on_grid) if x not in self.batch)

    def result(self) -> Array:
        spatial = map(core, range(len(self.shape)))
        total = Operand((*self.batch, *spatial, *self.channels), self._total())
        return total.aligned(self.form.unknown.axes)

    def _total(self) -> Array:
        # Several taps of one point can fold onto the same node.
        folding = [x for x in self.stencil.extents if x.boundary != "constant"]
        repeats = self.stencil.basis.taps ** len(folding)
        longest, unrolled = self.points * repeats, tap_box(self.stencil)
        short = self.form.dtype != np.float32 or _at_most(longest, tuning.MAX_RUNNING_TERMS)

        # Chunks and copies need static sizes. If XLA shards the points, each costs an all-reduce.
        local = self.devices == 1 and all(isinstance(n, int) for n in self.sizes.values())
        terms = math.prod(self.sizes.values()) * self.taps
        share = tuning.chunk_size(self.points, terms) if local else None
        # Chunks store fewer indices and terms at a time. That is not worth a loop if there are few,
        # or if the terms are the values themselves.
        limit = tuning.MAX_SHARD_TERMS_AT_ONCE if self.shard else tuning.MAX_TERMS_AT_ONCE
        few = short and _at_most(terms, limit)
        chunk = None if few or self.taps == 1 else share

        running = functools.partial(self._sum, _add, unrolled, chunk)
        if short:
            return running()
        if local:
            copies = math.ceil(longest / tuning.MAX_RUNNING_TERMS)
            nodes = copies * math.prod(self.shape)
            if nodes * tuning.TERMS_PER_COPIED_NODE <= self.points * self.taps:
                run = None
                if self.taps == 2 and not self.channels:
                    # Copying chunks would take as long as adding so few taps. A run's length is
                    # then a power of two, because XLA would store any other quotient.
                    chunk, run = None, tuning.MAX_RUNNING_TERMS // repeats
                add = functools.partial(_add_to_copies, copies, run)
                return self._sum(add, unrolled, chunk, copies)
        size, box = tuning.MAX_RUNNING_TERMS // repeats + 1, tap_box(self.stencil, unroll=False)
        apart = functools.partial(self._sum, _add_node_by_node, box, min(size, share or size))
        return lax.cond(is_crowded(self.form, self.shard), apart, running)

    def _sum(self, add: Add, box: tuple[int, ...], chunk: int | None, copies: int = 1) -> Array:
        """Adds up every term, `chunk` points at a time or else all at once."""
        for label in reversed(self.batch):
            add = jax.vmap(add, (0, 0 if label in self.form.point_labels else None, 0))

        def step(total: Array, part: Form, masks: list[Operand]) -> Array:
            for index, terms in self._terms(part, box, masks):
                total = add(total, index, terms)
            return total

        before, (first, *rest) = [self.sizes[x] for x in self.batch], self.shape
        after = [*rest, *(self.sizes[x] for x in self.channels)]
        total = lax.full_like(self.form.values.array, 0, shape=(*before, copies * first, *after))
        if chunk is None:
            total = step(total, self.form, [])
        else:
            total = chunks.fold(step, total, self.form, self.summed, chunk, self.devices)
        if copies == 1:
            return total
        return total.reshape(*before, copies, first, *after).sum(len(before))

    def _terms(
        self, part: Form, box: tuple[int, ...], masks: list[Operand]
    ) -> Iterator[tuple[tuple[Array, ...], Array]]:
        """For each `Tap`, its nodes as `[*points, *box]`, and its terms with channels last."""
        factor, labels = part.primary, self.batch + self.summed
        point = [x.aligned(labels) for x in factor.components()]
        nodes = [x.aligned(labels) for x in factor.nodes]
        direction = factor.direction.unstacked() if factor.direction else []
        shape = (*(part.sizes[x] for x in labels), *box)
        channels = [self.sizes[x] for x in self.channels]
        shared = [i for i, x in enumerate(self.batch) if x not in part.point_labels]
        varying = [1 if i in shared else size for i, size in enumerate(shape)]

        def per_tap(x: Array) -> Array:
            return lax.expand_dims(x, range(len(labels), len(shape)))

        values = per_tap(part.values.aligned(labels + self.channels))
        wanted = [per_tap(x.aligned(labels)) for x in masks]
        for tap in taps(point, self.stencil, part.dtype, self.shard, box, nodes):
            terms = values
            if self.taps > 1 or direction:
                weight = tap.weight([x.aligned(labels) for x in direction])
                terms *= lax.expand_dims(weight, range(weight.ndim, values.ndim))
            first, *rest = tap.node
            first = jnp.where(functools.reduce(operator.and_, wanted, tap.valid), first, _NOWHERE)
            index = tuple(lax.squeeze(jnp.broadcast_to(x, varying), shared) for x in (first, *rest))
            yield index, jnp.broadcast_to(terms, (*shape, *channels))


def _add(total: Array, index: tuple[Array, ...], terms: Array) -> Array:
    return total.at[index].add(terms, **_DROP)


def _add_to_copies(
    copies: int, run: int | None, total: Array, index: tuple[Array, ...], terms: Array
) -> Array:
    """Gives each copy of the grid `run` terms, or an equal share. They lie along its first axis."""
    first, *rest = index
    copy = lax.div(
        lax.iota(jnp.int32, first.size), jnp.int32(run or math.ceil(first.size / copies))
    )
    return _add(total, (first + copy.reshape(first.shape) * (len(total) // copies), *rest), terms)


def _add_node_by_node(total: Array, index: tuple[Array, ...], terms: Array) -> Array:
    """Sets these nodes' totals aside, and sums the terms in their place."""
    before = total.at[index].get(**_CLIP)
    # Zeros that depend on `before` make XLA read first and then write in place, without a copy of
    # the grid. They are NaN where a total is NaN, and such a total stays NaN anyway.
    zeros = jnp.minimum(jnp.abs(before), 0)
    total = _add(total.at[index].set(zeros, **_DROP), index, terms)
    # A node that is named several times is set to the same value each time.
    return total.at[index].set(before + total.at[index].get(**_CLIP), **_DROP)


def _at_most(size: Any, limit: Any) -> bool:
    """False for symbolic sizes."""
    return isinstance(size, int) and isinstance(limit, int) and size <= limit
