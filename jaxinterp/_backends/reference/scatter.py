"""Scatter in plain JAX, with sums that stay accurate however many points share a node.

XLA adds a node's terms one after another, and a float32 total that has grown large rounds the
small ones away. So where nodes are crowded, each chunk of points is summed from zero, and only
that sum is added to the total. This needs neither float64 nor a second large grid.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxinterp._backends.reference import chunks, tuning
from jaxinterp._backends.reference.crowding import is_crowded
from jaxinterp._backends.reference.gather import matched_values
from jaxinterp._backends.reference.taps import Shard, tap_box, taps
from jaxinterp._core.form import Form
from jaxinterp._core.labels import Axes, Operand, core, loops

Add = Callable[[Array, tuple[Array, ...], Array], Array]
"""Adds terms to a grid at their nodes."""

_IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


def scatter(form: Form, shard: Shard | None, devices: int) -> Array:
    form = form.replace(form.values, matched_values(form))
    stencil, sizes, on_grid = form.primary.stencil, form.sizes, form.unknown.axes
    rank, shape = len(stencil.extents), shard.shape if shard else stencil.shape
    summed = tuple(x for x in loops(form.values.axes, form.point_labels) if x not in on_grid)
    points, taps_per_point = math.prod(sizes[x] for x in summed), stencil.basis.taps**rank
    # XLA wants channels last. A large grid with few terms is not worth transposing for that.
    sparse = _at_most(points * taps_per_point * tuning.SPARSE_NODES_PER_TERM, math.prod(shape))
    leading = itertools.takewhile(lambda x: x >= 0, on_grid) if sparse else ()
    batch = loops(leading, (x for x in form.point_labels if x in on_grid))
    channels = tuple(x for x in loops(on_grid) if x not in batch)

    def run(add: Add, box: tuple[int, ...], points: int | None) -> Array:
        for _ in batch:
            add = jax.vmap(add)

        def step(total: Array, chunk: Form, fresh: list[Operand]) -> Array:
            for index, terms in _terms(chunk, shard, box, fresh, batch + summed, channels):
                total = add(total, index, terms)
            return total

        whole = (*(sizes[x] for x in batch), *shape, *(sizes[x] for x in channels))
        zeros = lax.full_like(form.values.array, 0, shape=whole)
        if points is None:
            return step(zeros, form, [])
        return chunks.fold(step, zeros, form, summed, points, devices)

    # Each chunk would cost an all-reduce if XLA shards the points.
    share = None
    if devices == 1 and isinstance(points, int):
        share = max(points // tuning.MAX_CHUNKS + 1, tuning.MIN_TERMS_PER_CHUNK // taps_per_point)
    running = functools.partial(run, _add, tap_box(stencil), share)

    def in_short_sums() -> Array:
        small = _at_most(math.prod(shape), tuning.MAX_NODES_ADDED_WHOLE)
        box = tap_box(stencil, unroll=small)
        size = tuning.MAX_RUNNING_TERMS // (repeats if box else 1) + 1
        return run(_add_as_grid if small else _add_node_by_node, box, min(size, share or size))

    # Several taps of one point can fold onto the same node.
    repeats = math.prod(stencil.basis.taps for x in stencil.extents if x.boundary != "constant")
    if form.dtype != jnp.float32 or _at_most(points * repeats, tuning.MAX_RUNNING_TERMS):
        total = running()
    elif share and _at_most(math.prod(shape) * tuning.CROWDED_TERMS, points * taps_per_point):
        total = in_short_sums()  # even the average node is crowded
    else:
        total = lax.cond(is_crowded(form, shard), in_short_sums, running)
    return Operand((*batch, *map(core, range(rank)), *channels), total).aligned(on_grid)


def _terms(
    form: Form,
    shard: Shard | None,
    box: tuple[int, ...],
    masks: list[Operand],
    points: Axes,
    channels: Axes,
) -> Iterator[tuple[tuple[Array, ...], Array]]:
    """For each `Tap`, its nodes as `[*points, *taps]`, and its terms with channels after those."""
    factor = form.primary
    point = [x.aligned(points) for x in factor.components()]
    scales = [x.aligned(points) for x in factor.direction.unstacked()] if factor.direction else []
    shape = (*(form.sizes[x] for x in points), *box)

    def per_tap(x: Array) -> Array:
        return lax.expand_dims(x, range(len(points), len(shape)))

    def per_channel(x: Array) -> Array:
        return lax.expand_dims(x, range(len(shape), len(shape) + len(channels)))

    values = per_tap(form.values.aligned(points + channels))
    for tap in taps(point, scales, factor.stencil, form.dtype, shard, box):
        valid = functools.reduce(
            operator.and_, (per_tap(x.aligned(points)) for x in masks), tap.valid
        )
        terms = values if tap.weight is None else values * per_channel(tap.weight)
        # Select, and never multiply by a mask: a NaN value must reach only its own nodes.
        terms = jnp.where(per_channel(valid), terms, form.dtype.type(0))
        index = tuple(jnp.broadcast_to(x, shape) for x in tap.node)
        yield index, jnp.broadcast_to(terms, (*shape, *(form.sizes[x] for x in channels)))


def _add(total: Array, index: tuple[Array, ...], terms: Array) -> Array:
    return total.at[index].add(terms, **_IN_BOUNDS)


def _add_as_grid(total: Array, index: tuple[Array, ...], terms: Array) -> Array:
    # Without the barrier XLA would turn this back into a scatter into the total.
    return total + lax.optimization_barrier(_add(jnp.zeros_like(total), index, terms))


def _add_node_by_node(total: Array, index: tuple[Array, ...], terms: Array) -> Array:
    """Sets these nodes' totals aside, and sums the terms in their place."""
    before = total.at[index].get(**_IN_BOUNDS)
    # Zeros that depend on `before` make XLA read first and then write in place, without a copy of
    # the grid. They are NaN where a total is NaN, and such a total stays NaN anyway.
    zeros = jnp.minimum(jnp.abs(before), 0)
    total = _add(total.at[index].set(zeros, **_IN_BOUNDS), index, terms)
    # A node that is named several times is set to the same value each time.
    return total.at[index].set(before + total.at[index].get(**_IN_BOUNDS), **_IN_BOUNDS)


def _at_most(size: Any, limit: Any) -> bool:
    """False for symbolic sizes."""
    return isinstance(size, int) and isinstance(limit, int) and size <= limit
