"""A form as the Triton kernels see it: one hashable constant that specialises their source.

The batch and point loops are counted together as *rows*, and the channel loops as *channels*.
"""

import dataclasses
import math
from collections.abc import Iterable

import numpy as np
from jax import Array

from jaxinterp._backends.layout import Layout, Loop, count
from jaxinterp._core.form import Factor
from jaxinterp._core.labels import STACK, Operand
from jaxinterp._core.stencil import FAR

# A thread keeps a pointer, a weight and a sum for each unrolled tap, in at most 255 registers.
_MAX_UNROLLED_TAPS = 8


@dataclasses.dataclass(frozen=True)
class Digit:
    """Adds `index // divisor % modulus * stride` to an offset."""

    divisor: int
    modulus: int | None
    stride: int


@dataclasses.dataclass(frozen=True)
class View:
    """Where an operand keeps each row and channel."""

    operand: int | None  # its place among the inputs; None for the result
    start: int
    rows: tuple[Digit, ...]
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
    result: View  # a grid's rows are its nodes, counted through the batch
    term_stride: int  # between the terms of a contraction
    summed: bool
    rows: int
    points: int  # rows per batch entry
    cells: int  # as many as the primary has nodes, over the whole batch
    channels: int
    taps: int  # along one axis
    window: int  # the primary's taps over all axes
    dtype: np.dtype
    weight_dtype: np.dtype
    far: int = FAR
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
    form, rows = layout.form, layout.batch + layout.points
    inputs = [x for x in form.operands if x.known is not None]

    def steps(nest: tuple[Loop, ...], x: Operand) -> list[tuple[int, int]]:
        return [(loop.size, loop.strides[x]) for loop in nest]

    def view(x: Operand, start: int = 0) -> View:
        place = None if x.known is None else inputs.index(x)
        channels = _digits(steps(layout.channels, x))
        planar = bool(channels) and (channels[0].divisor, channels[0].stride) != (1, 1)
        return View(place, start, _digits(steps(rows, x)), channels, planar)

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
        rolled = sum(stencil.basis.taps ** (n + 1) > _MAX_UNROLLED_TAPS for n in range(rank))
        axes = tuple(axis(factor, d) for d in range(rank))
        return Lookup(view(factor.grid), rank, axes, direction, rolled)

    stencil, result = form.primary.stencil, view(form.unknown)
    if form.kind == "scatter":
        spatial = zip(stencil.shape, layout.spatial_strides(form.primary), strict=True)
        nodes = _digits([*steps(layout.batch, form.unknown), *spatial])
        result = dataclasses.replace(result, rows=nodes)
    plan = Plan(
        primary=lookup(form.primary),
        cofactors=tuple(map(lookup, form.cofactors)),
        values=view(form.values),
        result=result,
        term_stride=layout.strides[form.unknown].get(STACK, 0),
        summed=count(layout.channels) > 1 and not result.channels,
        rows=count(rows),
        points=count(layout.points),
        cells=count(layout.batch) * math.prod(stencil.shape),
        channels=count(layout.channels),
        taps=stencil.basis.taps,
        window=stencil.basis.taps ** len(stencil.extents),
        dtype=form.dtype,
        weight_dtype=form.dtype if form.dtype.kind == "f" else np.dtype(np.float32),
    )
    return plan, [x.array for x in inputs]


def _polynomials(table: np.ndarray, derivative: int) -> tuple[tuple[float, ...], ...]:
    return tuple(tuple(row[::-1][derivative:].tolist()) for row in table)


def _digits(steps: Iterable[tuple[int, int]]) -> tuple[Digit, ...]:
    """The fewest digits that follow a nest of (size, stride), given outermost first."""
    runs: list[tuple[int, int]] = []
    for size, stride in reversed([step for step in steps if step[0] > 1]):
        if runs and stride == math.prod(runs[-1]):
            runs[-1] = (runs[-1][0] * size, runs[-1][1])
        else:
            runs.append((size, stride))
    return tuple(
        Digit(math.prod(n for n, _ in runs[:i]), size if i + 1 < len(runs) else None, stride)
        for i, (size, stride) in enumerate(runs)
        if stride
    )
