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
    # XLA wants channels last. A grid with more nodes than terms is not worth transposing for that.
    sparse = _at_most(points * taps_per_point, math.prod(shape))
    leading = itertools.takewhile(lambda x: x >= 0, on_grid) if sparse else ()
    batch = loops(leading, (x for x in form.point_labels if x in on_grid))
    channels = tuple(x for x in loops(on_grid) if x not in batch)

    def run(add: Add, box: tuple[int, ...], chunk: int | None, copies: int = 1) -> Array:
        for _ in batch:
            add = jax.vmap(add)

        def step(total: Array, part: Form, fresh: list[Operand]) -> Array:
            for index, terms in _terms(part, shard, box, fresh, batch + summed, channels):
                total = add(total, index, terms)
            return total

        before, after = [sizes[x] for x in batch], [*shape[1:], *(sizes[x] for x in channels)]
        total = lax.full_like(form.values.array, 0, shape=(*before, copies * shape[0], *after))
        if chunk is None:
            total = step(total, form, [])
        else:
            total = chunks.fold(step, total, form, summed, chunk, devices)
        if copies > 1:
            total = total.reshape(*before, copies, shape[0], *after).sum(len(batch))
        return total

    # Several taps of one point can fold onto the same node.
    repeats = math.prod(stencil.basis.taps for x in stencil.extents if x.boundary != "constant")
    short = form.dtype != jnp.float32 or _at_most(points * repeats, tuning.MAX_RUNNING_TERMS)
    # If XLA shards the points, each chunk and each copy costs an all-reduce.
    local = devices == 1 and all(isinstance(size, int) for size in sizes.values())
    terms = math.prod(sizes.values()) * taps_per_point
    chunked = local and not (short and _at_most(terms, tuning.MAX_TERMS_AT_ONCE))
    chunk = tuning.chunk_size(points, terms) if chunked else None
    copies = math.ceil(points * repeats / tuning.MAX_RUNNING_TERMS) if local else 0

    def running() -> Array:
        return run(_add, tap_box(stencil), chunk)

    def node_by_node() -> Array:
        size = tuning.MAX_RUNNING_TERMS // repeats + 1
        return run(_add_node_by_node, tap_box(stencil, unroll=False), min(size, chunk or size))

    if short:
        total = running()
    elif local and _at_most(
        copies * math.prod(shape) * tuning.TERMS_PER_COPIED_NODE, points * taps_per_point
    ):
        total = run(functools.partial(_add_to_copies, copies), tap_box(stencil), chunk, copies)
    else:
        total = lax.cond(is_crowded(form, shard), node_by_node, running)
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
    nodes = [x.aligned(points) for x in factor.nodes]
    scales = [x.aligned(points) for x in factor.direction.unstacked()] if factor.direction else []
    shape = (*(form.sizes[x] for x in points), *box)

    def per_tap(x: Array) -> Array:
        return lax.expand_dims(x, range(len(points), len(shape)))

    def per_channel(x: Array) -> Array:
        return lax.expand_dims(x, range(len(shape), len(shape) + len(channels)))

    values = per_tap(form.values.aligned(points + channels))
    for tap in taps(point, scales, factor.stencil, form.dtype, shard, box, nodes):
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


def _add_to_copies(copies: int, total: Array, index: tuple[Array, ...], terms: Array) -> Array:
    """Gives an equal run of the terms to each copy of the grid. They lie along its first axis."""
    first, *rest = index
    copy = lax.div(lax.iota(jnp.int32, first.size), jnp.int32(math.ceil(first.size / copies)))
    return _add(total, (first + copy.reshape(first.shape) * (len(total) // copies), *rest), terms)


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
