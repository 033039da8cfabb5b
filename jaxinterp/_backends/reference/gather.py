"""Gather and contract in plain JAX: a function of one point, mapped over the loop labels."""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxinterp._backends.reference.taps import Shard, Tap, tap_box, taps
from jaxinterp._core.form import Form
from jaxinterp._core.labels import STACK, Axes, Operand, core, loops


def gather(form: Form, shard: Shard | None) -> Array:
    factor = form.primary
    point = [*factor.components(), *factor.nodes]

    def at_point(grid: Operand, *scalars: Operand) -> Array:
        direction = [x.array for x in scalars[len(point) :]]

        def share(tap: Tap, node: Array) -> Array:
            # Select, and never multiply by a mask: NaN outside must not leak.
            node = jnp.where(tap.valid, node, form.dtype.type(0))
            if factor.stencil.basis.taps > 1 or direction:
                return _weighted(tap, tap.weight(direction), node)
            return jnp.where(tap.undefined, np.nan, node) if form.dtype.kind == "f" else node

        reads = _reads(form, shard, grid, scalars[: len(point)])
        return functools.reduce(operator.add, (share(*pair) for pair in reads))

    operands = [factor.grid, *point]
    operands += factor.direction.unstacked() if factor.direction else []
    labels = loops(*(x.axes for x in operands))
    axes = loops(form.values.axes, labels)
    values = Operand(labels, _mapped(at_point, labels, operands)).aligned(axes)
    summed = range(len(form.values.axes), len(axes))
    return values.sum(summed) if summed else values


def contract(form: Form, shard: Shard | None) -> Array:
    def at_point(grid: Operand, values: Operand, *point: Operand) -> Array:
        channels, shares = loops(grid.axes), []
        for tap, node in _reads(form, shard, grid, point):
            box = range(node.ndim - len(channels))
            products = node * lax.expand_dims(values.aligned(channels), box)
            dot = jnp.where(tap.valid, products.sum(range(len(box), node.ndim)), 0)
            shares.append([_weighted(tap, weight, dot) for weight in tap.weights])
        return jnp.stack([functools.reduce(operator.add, x) for x in zip(*shares, strict=True)])

    factor = form.primary
    operands = [factor.grid, matched_values(form), *factor.components(), *factor.nodes]
    labels = loops(form.unknown.axes)
    return Operand((*labels, STACK), _mapped(at_point, labels, operands)).aligned(form.unknown.axes)


def matched_values(form: Form) -> Operand:
    """The known values, summed over the labels that no other operand has."""
    elsewhere = loops(*(x.axes for x in form.operands if x is not form.values))
    unmatched = [i for i, label in enumerate(form.values.axes) if label not in elsewhere]
    if not unmatched:
        return form.values
    axes = tuple(label for label in form.values.axes if label in elsewhere)
    return Operand(axes, form.values.array.sum(unmatched, form.dtype))


def _mapped(f: Callable[..., Array], labels: Axes, operands: Sequence[Operand]) -> Array:
    """`f` of each entry along these labels, which become the result's leading axes."""
    if not labels:
        return f(*operands)
    in_axes = [x.axes.index(labels[0]) if labels[0] in x.axes else None for x in operands]
    rest = [tuple(label for label in x.axes if label != labels[0]) for x in operands]

    def entry(*arrays: Array) -> Array:
        return _mapped(f, labels[1:], list(map(Operand, rest, arrays)))

    return jax.vmap(entry, in_axes)(*(x.array for x in operands))


def _reads(
    form: Form, shard: Shard | None, grid: Operand, point: Sequence[Operand]
) -> Iterator[tuple[Tap, Array]]:
    """Each tap of one point, and what it reads: `[*taps, *the grid's loop axes]`.

    `point` holds its coordinates, and then any `Factor.nodes`.
    """
    stencil = form.primary.stencil
    box, spatial = tap_box(stencil), [i for i, label in enumerate(grid.axes) if label < 0]
    numbers = lax.GatherDimensionNumbers(
        offset_dims=tuple(range(len(box), len(box) + len(loops(grid.axes)))),
        collapsed_slice_dims=tuple(spatial),
        start_index_map=tuple(grid.axes.index(core(d)) for d in range(len(spatial))),
    )
    sizes = [1 if i in spatial else size for i, size in enumerate(grid.array.shape)]
    scalars, rank = [x.array for x in point], len(spatial)
    for tap in taps(scalars[:rank], stencil, form.dtype, shard, box, scalars[rank:]):
        index = jnp.stack([jnp.broadcast_to(x, box) for x in tap.node], -1)
        node = lax.gather(grid.array, index, numbers, sizes, mode="promise_in_bounds")
        yield tap, node.astype(form.dtype)


def _weighted(tap: Tap, weight: Array, node: Array) -> Array:
    """The sum over the taps in one `Tap`. An undefined point keeps the NaN of its weight."""
    return jnp.where(tap.valid | tap.undefined, weight * node, 0).sum()
