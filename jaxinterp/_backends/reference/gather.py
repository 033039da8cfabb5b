"""Gather in plain JAX, and contract as its transpose."""

import functools
import operator
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxinterp._backends.reference.taps import Shard, Tap, tap_box, taps
from jaxinterp._core.form import Factor, Form
from jaxinterp._core.labels import Axes, Operand, core, loops


def gather(form: Form, shard: Shard | None) -> Array:
    axes = loops(form.values.axes, *(x.axes for x in form.operands))
    values = _lookup(form.primary, form.dtype, shard).aligned(axes)
    summed = range(len(form.values.axes), len(axes))
    return values.sum(summed) if summed else values


def contract(form: Form, shard: Shard | None) -> Array:
    def forward(direction: Array) -> Array:
        known = form.replace(form.unknown, Operand(form.unknown.axes, direction))
        return gather(known.replace(form.values, Operand(values.axes)), shard)

    values = matched_values(form)
    direction = lax.full_like(values.array, 0, shape=form.result_shape)
    return jax.linear_transpose(forward, direction)(values.array)[0]


def matched_values(form: Form) -> Operand:
    """The known values, summed over the labels that no other operand has."""
    elsewhere = loops(*(x.axes for x in form.operands if x is not form.values))
    unmatched = [i for i, label in enumerate(form.values.axes) if label not in elsewhere]
    if not unmatched:
        return form.values
    axes = tuple(label for label in form.values.axes if label in elsewhere)
    return Operand(axes, form.values.array.sum(unmatched, form.dtype))


def _lookup(factor: Factor, dtype: np.dtype, shard: Shard | None) -> Operand:
    """One factor at all of its points: a scalar function, mapped over each loop label."""
    operands = [factor.grid, *factor.components(), *factor.nodes]
    if factor.direction:
        operands += factor.direction.unstacked()
    stencil, rank = factor.stencil, len(factor.stencil.extents)
    labels = loops(*(x.axes for x in operands))
    spatial = [core(0) - label for label in factor.grid.axes if label < 0]

    def at_point(grid: Array, *scalars: Array) -> Array:
        end = rank + len(factor.nodes)
        point, nodes, direction = scalars[:rank], scalars[rank:end], scalars[end:]
        each = taps(point, direction, stencil, dtype, shard, tap_box(stencil), nodes)
        return functools.reduce(operator.add, (_read(grid, spatial, x, dtype) for x in each))

    def mapped(remaining: Axes, axes: list[Axes]) -> Callable[..., Array]:
        if not remaining:
            return at_point
        label = remaining[0]
        inner = mapped(remaining[1:], [tuple(a for a in own if a != label) for own in axes])
        return jax.vmap(inner, [own.index(label) if label in own else None for own in axes])

    return Operand(labels, mapped(labels, [x.axes for x in operands])(*(x.array for x in operands)))


def _read(grid: Array, spatial: list[int], tap: Tap, dtype: np.dtype) -> Array:
    """A tap's share of one point's value. Coordinate `spatial[i]` runs along the grid's axis i."""
    index = tuple(tap.node[d] for d in spatial)
    node = grid.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
    # Select, and never multiply by a mask: NaN outside must not leak, in either direction.
    node = jnp.where(tap.valid, node.astype(dtype), dtype.type(0))
    if tap.weight is not None:
        return jnp.where(tap.valid | tap.undefined, tap.weight * node, 0).sum()
    return jnp.where(tap.undefined, np.nan, node) if dtype.kind == "f" else node
