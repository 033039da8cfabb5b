"""The reference backend: plain jax.numpy, for every platform, rank and dtype."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxinterp._core.form import Factor, Form
from jaxinterp._core.labels import Axes, Operand, core, loops
from jaxinterp._core.options import BackendName, Options
from jaxinterp._core.spline_filter import Filter
from jaxinterp._core.stencil import Extent, Location, Stencil, is_inside, locate, tap_weights


class Reference:
    name: BackendName = "reference"
    reads_complex = False

    def unavailable(self) -> str | None:
        return None

    def refusal(self, form: Form) -> str | None:
        return None

    def slower_than_xla(self, form: Form) -> bool:
        return False

    def fuses(self, form: Form) -> bool:
        return True

    def adds_cval(self, form: Form) -> bool:
        return False

    def evaluate(self, form: Form, options: Options) -> Array:
        return _gather(form) if form.kind == "gather" else _transposed(form)

    def spline_filter(self, array: Array, axis: int, op: Filter) -> Array:
        return spline_filter(array, axis, op)


def _transposed(form: Form) -> Array:
    """Scatter and contract are the transposes of gather."""
    if form.dtype.kind != "f":
        return _sum_integers(form)

    def forward(unknown: Array) -> Array:
        filled = form.replace(form.unknown, Operand(form.unknown.axes, unknown))
        return _gather(filled.replace(form.values, Operand(axes)))

    elsewhere = loops(*(x.axes for x in form.operands if x is not form.values))
    axes = tuple(label for label in form.values.axes if label in elsewhere)
    unmatched = [i for i, label in enumerate(form.values.axes) if label not in axes]
    values = form.values.array.sum(unmatched, form.dtype) if unmatched else form.values.array
    return jax.linear_transpose(forward, lax.full_like(values, 0, shape=form.result_shape))(values)[
        0
    ]


def _sum_integers(form: Form) -> Array:
    """A single-tap scatter in an integer dtype, which JAX cannot transpose."""
    (factor,) = form.factors
    signature, sizes = form.signature, form.sizes
    axes = loops(*signature.inputs)
    index = {label: Operand((label,), jnp.arange(sizes[label])).aligned(axes) for label in axes}
    values = form.values.aligned(axes)
    for d, (x, extent) in enumerate(zip(factor.components(), factor.stencil.extents, strict=True)):
        location = locate(x.aligned(axes), extent, 1, np.float32)
        (tap,) = _taps(location, d, factor.stencil)
        index[core(d)] = tap.node
        values = jnp.where(tap.inside & ~location.undefined, values, 0)
    values, *indices = jnp.broadcast_arrays(values, *(index[label] for label in signature.result))
    return lax.full_like(values, 0, shape=form.result_shape).at[*indices].add(values)


def _gather(form: Form) -> Array:
    axes = loops(form.values.axes, *(x.axes for x in form.operands))
    factors = (_lookup(factor, form.dtype).aligned(axes) for factor in form.factors)
    product = functools.reduce(operator.mul, factors)
    summed = range(len(form.values.axes), len(axes))
    return product.sum(summed) if summed else product


def _lookup(factor: Factor, dtype: np.dtype) -> Operand:
    """One factor at all of its points: a scalar function, mapped over each loop label."""
    operands = [factor.grid, *factor.components()]
    if factor.direction:
        operands += factor.direction.unstacked()
    rank = len(factor.stencil.extents)
    labels = loops(*(x.axes for x in operands))
    spatial = [core(0) - label for label in factor.grid.axes if label < 0]

    def at_point(grid: Array, *scalars: Array) -> Array:
        return _interpolate(grid, spatial, scalars[:rank], scalars[rank:], factor.stencil, dtype)

    def mapped(remaining: Axes, axes: list[Axes]) -> Callable[..., Array]:
        if not remaining:
            return at_point
        label = remaining[0]
        inner = mapped(remaining[1:], [tuple(a for a in own if a != label) for own in axes])
        return jax.vmap(inner, [own.index(label) if label in own else None for own in axes])

    return Operand(labels, mapped(labels, [x.axes for x in operands])(*(x.array for x in operands)))


class _Tap(NamedTuple):
    """One tap along one axis, or all of them as arrays."""

    node: Array
    inside: Array
    weights: dict[int, Array]  # by derivative


def _interpolate(
    grid: Array,
    spatial: list[int],
    point: tuple[Array, ...],
    direction: tuple[Array, ...],
    stencil: Stencil,
    dtype: np.dtype,
) -> Array:
    """`spatial[i]` is the coordinate that runs along the grid's axis i."""
    weight_dtype = dtype if dtype.kind == "f" else np.float32
    locations = [
        locate(coordinate, extent, stencil.basis.taps, weight_dtype)
        for coordinate, extent in zip(point, stencil.extents, strict=True)
    ]
    undefined = functools.reduce(operator.or_, (location.undefined for location in locations))

    def contribution(taps: tuple[_Tap, ...]) -> Array:
        # Selects, never multiplies by a mask: NaN outside must not leak, in either direction.
        valid = functools.reduce(operator.and_, (tap.inside for tap in taps)) & ~undefined
        index = tuple(taps[d].node for d in spatial)
        node = grid.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
        node = jnp.where(valid, node.astype(dtype), dtype.type(0))
        if stencil.basis.taps == 1:
            if dtype.kind != "f":
                return node
            # A product, unlike a constant NaN, can be transposed.
            return jnp.where(undefined, node * jnp.where(undefined, np.nan, 1).astype(dtype), node)
        weights = [
            functools.reduce(operator.mul, (t.weights[n] for t, n in zip(taps, term, strict=True)))
            for term in stencil.terms
        ]
        if direction:
            weights = [weight * scale for weight, scale in zip(weights, direction, strict=True)]
        return jnp.where(valid | undefined, _total(weights) * node, 0).sum()

    per_axis = (_taps(location, d, stencil) for d, location in enumerate(locations))
    return _total(map(contribution, itertools.product(*per_axis)))


def _taps(location: Location, axis: int, stencil: Stencil) -> list[_Tap]:
    extent, basis = stencil.extents[axis], stencil.basis
    weights = {
        derivative: tap_weights(location, extent, basis, derivative)
        for derivative in sorted({term[axis] for term in stencil.terms})
    }

    def tap(index: Array, pick: Callable[[list[Array]], Array]) -> _Tap:
        constant = extent.boundary == "constant"
        inside = is_inside(index, extent) if constant else jnp.ones((), bool)
        return _Tap(extent.fold(index), inside, {n: pick(w) for n, w in weights.items()})

    # XLA fuses unrolled taps best, but compiles hundreds of them slowly.
    if basis.taps <= 2:
        return [tap(location.start + j, operator.itemgetter(j)) for j in range(basis.taps)]
    shape = [basis.taps if d == axis else 1 for d in range(len(stencil.extents))]
    index = location.start + lax.broadcasted_iota(jnp.int32, shape, axis)
    return [tap(index, lambda w: jnp.stack(w).reshape(shape))]


def _total(terms: Iterable[Any]) -> Array:
    return functools.reduce(operator.add, terms)


def spline_filter(array: Array, axis: int, op: Filter) -> Array:
    """The filter as a convolution, cut off where its response falls below rounding."""
    size = array.shape[axis]
    response = op.response(array.dtype)
    reach = len(response) // 2
    index = Extent(size, op.boundary).fold(jnp.arange(size + 2 * reach, dtype=jnp.int32) - reach)

    def scale_ends(x: Array, factor: float) -> Array:
        if not (op.transposed and op.boundary == "mirror"):
            return x
        node = lax.broadcasted_iota(jnp.int32, x.shape, axis)
        return jnp.where((node == 0) | (node == jnp.asarray(size - 1, jnp.int32)), x * factor, x)

    extended = jnp.take(scale_ends(array, 2), index, axis, mode="clip")
    # The smallest terms first, for accuracy.
    shifts = sorted(range(len(response)), key=lambda k: abs(response[k]))
    terms = (float(response[k]) * lax.slice_in_dim(extended, k, k + size, 1, axis) for k in shifts)
    return scale_ends(_total(terms), 0.5)
