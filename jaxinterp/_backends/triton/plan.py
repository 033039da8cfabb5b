"""A form as the Triton kernels see it: one hashable constant that specialises their source.

Points, nodes and cells are each numbered through the whole batch, and channels through all their
loops, so a kernel turns one number into an offset.
"""

import dataclasses
import math
from collections.abc import Iterable

import numpy as np
from jax import Array

from jaxinterp._backends.layout import Layout, Loop, count, merged
from jaxinterp._backends.triton import tuning
from jaxinterp._core.form import Factor
from jaxinterp._core.labels import STACK, Operand
from jaxinterp._core.stencil import FAR


@dataclasses.dataclass(frozen=True)
class Digit:
    """Adds `index // divisor % modulus * stride` to an offset."""

    divisor: int
    modulus: int | None
    stride: int


@dataclasses.dataclass(frozen=True)
class View:
    """Where an operand keeps each channel of each lane, which is a point or a node."""

    operand: int | None  # its place among the inputs; None for the result
    start: int
    lanes: tuple[Digit, ...]
    channels: tuple[Digit, ...]
    planar: bool  # it has channels, and they are not adjacent


@dataclasses.dataclass(frozen=True)
class Axis:
    size: int
    boundary: str
    origin: int
    period: int | None
    stride: int  # between nodes in the grid
    cell_stride: int  # between cells, which are counted in row-major order
    coordinates: View
    derivatives: tuple[int, ...]  # by term
    polynomials: tuple[tuple[tuple[float, ...], ...], ...]  # by term and tap, highest power first


@dataclasses.dataclass(frozen=True)
class Lookup:
    grid: View
    rank: int
    axes: tuple[Axis, ...]
    direction: tuple[View, ...] | None  # by term
    rolled: int  # how many leading axes have their taps in a loop, not unrolled


@dataclasses.dataclass(frozen=True)
class Tile:
    """How a launch covers `count` lanes and their channels with programs."""

    count: int = 0
    lanes: int = 1  # per program
    width: int = 1  # channels per block
    sweep: int = 1  # blocks that one program takes in turn
    groups: int = 1  # programs that share the same lanes
    warps: int = 1

    @property
    def programs(self) -> int:
        return -(-self.count // self.lanes) * self.groups


@dataclasses.dataclass(frozen=True)
class Plan:
    primary: Lookup
    cofactors: tuple[Lookup, ...]
    values: View
    result: View  # the lanes of a grid gradient are its nodes, and all others are points
    term_stride: int  # between the terms of a contraction
    summed: bool
    points: int
    points_per_grid: int
    cells: int  # as many as the primary factor has nodes
    channels: int
    taps: int  # along one axis
    window: int  # the primary factor's taps over all axes
    dtype: np.dtype
    weight_dtype: np.dtype
    far: int = FAR
    min_crowd: int = tuning.MIN_CROWD
    # The card to compile for, such as 90 for sm_90. The kernels do not read it.
    card: int = 0
    # Set for each launch.
    index: np.dtype = np.dtype(np.int32)
    tile: Tile = Tile()
    # Set for the sorted scatter: see `_gpu.segments`.
    span: int = 0
    heads: int = 0
    reach: int = 0
    fan_in: int = 0


def describe(layout: Layout) -> tuple[Plan, list[Array]]:
    """The plan, and the inputs that its views refer to."""
    form, points = layout.form, layout.batch + layout.points
    inputs = [x for x in form.operands if x.known is not None]

    def view(x: Operand, start: int = 0) -> View:
        place = None if x.known is None else inputs.index(x)
        channels = _digits(x, layout.channels)
        planar = bool(channels) and (channels[0].divisor, channels[0].stride) != (1, 1)
        return View(place, start, _digits(x, points), channels, planar)

    def axis(factor: Factor, d: int) -> Axis:
        stencil, extent = factor.stencil, factor.stencil.extents[d]
        derivatives = tuple(term[d] for term in stencil.terms)
        return Axis(
            extent.size,
            extent.boundary,
            extent.origin,
            extent.period,
            layout.spatial_strides(factor)[d],
            math.prod(stencil.shape[d + 1 :]),
            view(*layout.components(factor)[d]),
            derivatives,
            tuple(_polynomials(stencil.basis.table(n), n) for n in derivatives),
        )

    def lookup(factor: Factor) -> Lookup:
        stencil, x, direction = factor.stencil, factor.direction, None
        if x is not None and x.known is not None:
            stride = layout.strides[x][STACK]
            direction = tuple(view(x, k * stride) for k in range(len(stencil.terms)))
        rank = len(stencil.extents)
        rolled = sum(stencil.basis.taps ** (n + 1) > tuning.MAX_UNROLLED_TAPS for n in range(rank))
        axes = tuple(axis(factor, d) for d in range(rank))
        return Lookup(view(factor.grid), rank, axes, direction, rolled)

    stencil, result = form.primary.stencil, view(form.unknown)
    if form.kind == "scatter":
        spatial = zip(stencil.shape, layout.spatial_strides(form.primary), strict=True)
        nodes = [*layout.batch, *(Loop(size, {form.unknown: stride}) for size, stride in spatial)]
        result = dataclasses.replace(result, lanes=_digits(form.unknown, nodes))
    plan = Plan(
        primary=lookup(form.primary),
        cofactors=tuple(map(lookup, form.cofactors)),
        values=view(form.values),
        result=result,
        term_stride=layout.strides[form.unknown].get(STACK, 0),
        summed=count(layout.channels) > 1 and not result.channels,
        points=count(points),
        points_per_grid=count(layout.points),
        cells=count(layout.batch) * math.prod(stencil.shape),
        channels=count(layout.channels),
        taps=stencil.basis.taps,
        window=stencil.basis.taps ** len(stencil.extents),
        dtype=form.dtype,
        weight_dtype=form.dtype if form.dtype.kind == "f" else np.dtype(np.float32),
    )
    return plan, [x.array for x in inputs]


def coordinates_only(plan: Plan, inputs: list[Array]) -> tuple[Plan, list[Array]]:
    """Just what decides each point's cell: no grid, values, channels, weights or cofactors.

    Lookups at the same points then make identical launches, which XLA merges into one.
    """
    used = list(dict.fromkeys(axis.coordinates.operand for axis in plan.primary.axes))
    absent, no_weights = View(None, 0, (), (), False), (((0.0,),) * plan.taps,)

    def bare(axis: Axis) -> Axis:
        view = dataclasses.replace(axis.coordinates, operand=used.index(axis.coordinates.operand))
        return dataclasses.replace(
            axis, stride=0, coordinates=view, derivatives=(0,), polynomials=no_weights
        )

    axes = tuple(map(bare, plan.primary.axes))
    primary = dataclasses.replace(plan.primary, grid=absent, axes=axes, direction=None)
    plan = dataclasses.replace(
        plan, primary=primary, cofactors=(), values=absent, result=absent, channels=1, summed=False
    )
    return plan, [inputs[i] for i in used if i is not None]


def _polynomials(table: np.ndarray, derivative: int) -> tuple[tuple[float, ...], ...]:
    return tuple(tuple(tap[::-1][derivative:].tolist()) for tap in table)


def _digits(x: Operand, nest: Iterable[Loop]) -> tuple[Digit, ...]:
    """The fewest digits that take an index through the nest to an offset in this operand."""
    inward = merged(Loop(loop.size, {x: loop.strides[x]}) for loop in nest)
    return tuple(
        Digit(count(inward[i + 1 :]), loop.size if i else None, loop.strides[x])
        for i, loop in reversed(list(enumerate(inward)))
        if loop.strides[x]
    )
