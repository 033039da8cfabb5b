"""Points whose components each have axes of their own, sampled one spatial axis at a time.

A pass interpolates along one axis and takes all others as channels. A point then costs about
`taps` terms in place of `taps ** ndim`.
"""

import dataclasses
import functools
import math
import operator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxinterp._backends import rewrites
from jaxinterp._core.form import Factor, Form
from jaxinterp._core.labels import Axes, Operand, core, loops
from jaxinterp._core.options import Options
from jaxinterp._core.stencil import Extent, Stencil, locate
from jaxinterp._primitives.cval import cval_share
from jaxinterp._primitives.lookup import evaluate
from jaxinterp._primitives.tie import tie

# Locating a point costs about as much as this many terms.
_TERMS_PER_POINT = 8
# A row of fewer entries than the first of these leaves a vector's lanes idle, or must be
# transposed, and each entry then costs as much more as the second.
_SHORT_ROW, _TERMS_IN_A_SHORT_ROW = 8, 4
# Starting one more kernel costs about as much as this many terms.
_TERMS_PER_PASS = 2**14


def gather(form: Form, options: Options) -> Array:
    """A plain gather, in passes if its points are separable and that costs less."""
    order = _order(form)
    if order is None:
        return evaluate(form, options)
    in_passes = functools.partial(_in_passes, order=order, options=options)
    if form.cval is None:
        return in_passes(form)
    return rewrites.widened(form, lambda x: rewrites.cval_apart(x, in_passes, cval_share))


def _order(form: Form) -> list[int] | None:
    """The spatial axes in their cheapest order, or None if one lookup is better."""
    factor, sizes = form.primary, form.sizes
    taps, nodes = factor.stencil.basis.taps, factor.stencil.shape
    if form.cofactors or form.signature.summed or factor.ramp or len(factor.coords) < 2:
        return None
    if taps == 1 or not all(isinstance(n, int) and n for n in (*nodes, *sizes.values())):
        return None
    labels = [label for x in factor.coords for label in x.axes if sizes[label] > 1]
    if len(set(labels)) < len(labels):
        return None

    points = [math.prod(sizes[label] for label in x.axes) for x in factor.coords]
    shape, grid_axes = factor.grid.array.shape, factor.grid.axes
    rows = [math.prod(shape[grid_axes.index(core(d)) + 1 :]) for d in range(len(nodes))]
    costs = [taps + _TERMS_IN_A_SHORT_ROW * (row < _SHORT_ROW) for row in rows]  # of one entry
    # Swapping two neighbouring passes saves work exactly when this key is out of order. So axes
    # that shrink come first, and the largest passes have the longest rows.
    order = sorted(range(len(nodes)), key=lambda d: (1 - nodes[d] / points[d]) / costs[d])
    size, cost = float(math.prod(shape)), 0.0
    for d in order:
        size *= points[d] / nodes[d]
        cost += size * costs[d] + _TERMS_PER_PASS
    at_once = size * taps ** len(nodes) + math.prod(points) * _TERMS_PER_POINT
    return order if cost < at_once else None


def _in_passes(form: Form, order: list[int], options: Options) -> Array:
    factor, stencil = form.primary, form.primary.stencil
    # Until its pass, a spatial axis has a loop label. Then it has those of its component.
    first = max(form.labels) + 1
    waiting: dict[int, Axes] = {core(d): (first + d,) for d in order}
    done = Operand(_replaced(factor.grid.axes, waiting), factor.grid.array)
    coords = _tied_where_undefined([_without_single_steps(x) for x in factor.coords], stencil)
    constant = [d for d in order[1:] if stencil.extents[d].boundary == "constant"]
    for place, d in enumerate(order):
        grid = Operand(_replaced(done.axes, {first + d: (core(0),)}), done.array)
        axes = _replaced(done.axes, {first + d: coords[d].axes})
        # Taps outside would hide the NaN that an earlier pass gave an undefined point.
        earlier = {e: coords[e] for e in order[:place]}
        cval = _nan_where_undefined(earlier, stencil, form.dtype) if d in constant[-1:] else None
        along = Stencil.plain(stencil.basis, (stencil.extents[d],))
        lookup = Factor(grid, (_row_by_row(coords[d], grid, cval),), None, along)
        step = Form(Operand(axes), (lookup,), form.dtype, cval)
        if d == order[-1]:
            axes = tuple(label for label in form.values.axes if label in axes)
            step = dataclasses.replace(step, values=Operand(axes), narrow_dtype=form.narrow_dtype)
        done = Operand(axes, evaluate(step, options))
    return done.aligned(form.values.axes)


def _replaced(axes: Axes, new: dict[int, Axes]) -> Axes:
    return tuple(label for old in axes for label in new.get(old, (old,)))


def _row_by_row(component: Operand, grid: Operand, cval: Operand | None) -> Operand:
    """The component, repeated along the grid's leading axes if it also has trailing ones.

    The leading axes are then a batch, and the channels of a pass are one contiguous row.
    """
    place = grid.axes.index(core(0))
    leading, shape = grid.axes[:place], grid.array.shape
    if math.prod(shape[place + 1 :]) == 1 or cval and set(cval.axes) & set(leading):
        return component
    # On explicit axes the copies are sharded like the grid, or their slopes would be gathered.
    ahead = jax.typeof(grid.array).sharding.spec.partitions[:place]
    own = jax.typeof(component.array).sharding
    if any(ahead) and any(own.spec.partitions):
        return component  # the two may want the same mesh axis
    spec = own.spec.update(partitions=(*ahead, *own.spec.partitions))
    sharding = own.update(spec=spec) if any(ahead) else None
    copies = lax.broadcast(component.array, shape[:place], out_sharding=sharding)
    return Operand((*leading, *component.axes), copies)


def _without_single_steps(x: Operand) -> Operand:
    """The operand without its axes of size 1, which several components may have."""
    single = [i for i, size in enumerate(x.array.shape) if size == 1]
    axes = tuple(label for i, label in enumerate(x.axes) if i not in single)
    return Operand(axes, lax.squeeze(x.array, single))


def _is_undefined(component: Array, extent: Extent) -> Array:
    return locate(lax.stop_gradient(component), extent, 2, np.float32).undefined


def _tied_where_undefined(coords: list[Operand], stencil: Stencil) -> list[Operand]:
    """The same components, but an undefined entry passes its NaN slope on to all the others.

    It shares a point with each of their entries, and its own pass hides that point from theirs.
    """
    totals = {d: x.array.sum() for d, x in enumerate(coords) if x.array.dtype.kind == "f"}
    tied = list(coords)
    for d in totals if len(totals) > 1 else ():
        x = coords[d].array
        others = sum(total.astype(x.dtype) for e, total in totals.items() if e != d)
        marked = jnp.where(_is_undefined(x, stencil.extents[d]), others, 0)
        tied[d] = Operand(coords[d].axes, tie(x, marked))
    return tied


def _nan_where_undefined(coords: dict[int, Operand], stencil: Stencil, dtype: np.dtype) -> Operand:
    """NaN at undefined points and zero elsewhere, and so are its slopes in the components."""
    axes = loops(*(x.axes for x in coords.values()))

    def marks(component: Array, extent: Extent) -> Array:
        undefined = _is_undefined(component, extent)
        kept = jnp.where(undefined, component, jnp.zeros_like(component))
        return kept.astype(np.float32) * jnp.where(undefined, np.float32(np.nan), np.float32(0))

    each = (marks(x.aligned(axes), stencil.extents[d]) for d, x in coords.items())
    return Operand(axes, functools.reduce(operator.add, each).astype(dtype))
