"""A form as the Triton kernels see it: one hashable constant that specialises their source.

Points, nodes and cells are each numbered through the whole batch, and channels through all their
loops, so a kernel turns one number into an offset.
"""

import dataclasses
import math
from collections.abc import Iterable, Sequence

import numpy as np
from jax import Array

from jaxinterp._backends.layout import Layout, Loop, count, merged
from jaxinterp._backends.triton import tuning
from jaxinterp._core.dtypes import is_exact
from jaxinterp._core.form import Factor
from jaxinterp._core.labels import STACK, Operand
from jaxinterp._core.stencil import FAR

# A launch has pointers for this many of a form's arrays, which six factors of three axes fit in.
MAX_INPUTS = 34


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
    clamps: bool  # taps outside read the end node
    nodes: View | None
    derivatives: tuple[int, ...]  # by term
    polynomials: tuple[tuple[tuple[float, ...], ...], ...]  # by term and tap, highest power first


@dataclasses.dataclass(frozen=True)
class Ramp:
    origin: tuple[View, ...]  # by entry
    step: tuple[View, ...]
    index: View
    projective: bool


@dataclasses.dataclass(frozen=True)
class Lookup:
    grid: View
    rank: int
    axes: tuple[Axis, ...]
    coordinates: tuple[View, ...]  # by axis; with a ramp there may be none
    ramp: Ramp | None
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
    # Set for sums over points: see `_gpu.runs`.
    along: int = 1
    steps: int = 1
    parts: int = 1
    programs: int = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "programs", -(-self.count // self.lanes) * self.groups)


@dataclasses.dataclass(frozen=True)
class Sums:
    """How the grid gradient is kept in fixed point: see `_gpu.fixed_point`."""

    slots: View  # its lanes are slots
    size: int  # of one limb, over all slots and channels
    claims: int | None  # the place among the inputs of each node's slot, if points are sparse
    bits: int
    limbs: int
    exponent_bits: int


@dataclasses.dataclass(frozen=True)
class Plan:
    primary: Lookup
    cofactors: tuple[Lookup, ...]
    values: View
    weights: View | None
    result: View  # the lanes of a grid gradient are its nodes, and all others are points
    term_stride: int  # between the terms of a contraction
    result_size: int
    largest: int  # the size of the largest input, or of the result
    limits: tuple[int, int] | None  # of a result that is rounded to integers
    adds: bool  # the cofactor is added, not multiplied
    directed: bool  # a contraction yields the gradient in the primary factor's ramp
    sums_channels: bool
    run: int  # how many consecutive points add to each result of a gather or a contraction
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
    # Set for the atomic scatters.
    sums: Sums | None = None
    partner: "Plan | None" = None  # a contraction that the same launch computes


def describe(layout: Layout, before: Sequence[Array] = ()) -> tuple[Plan, list[Array]]:
    """The plan, and the inputs that its views refer to, which begin with those `before`."""
    form, points = layout.form, layout.batch + layout.points + layout.summed
    inputs = {id(x): x for x in (*before, *form.arrays)}

    def view(x: Operand, start: int = 0) -> View:
        place = None if x.known is None else list(inputs).index(id(x.known))
        channels = _digits(x, layout.channels)
        planar = bool(channels) and (channels[0].divisor, channels[0].stride) != (1, 1)
        return View(place, start, _digits(x, points), channels, planar)

    def entries(x: Operand) -> tuple[View, ...]:
        size, stride = x.array.shape[x.axes.index(STACK)], layout.strides[x][STACK]
        return tuple(view(x, k * stride) for k in range(size))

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
            extent.boundary in ("nearest", "extrapolate"),
            view(factor.nodes[d]) if factor.nodes else None,
            derivatives,
            tuple(_polynomials(stencil.basis.table(n), n) for n in derivatives),
        )

    def lookup(factor: Factor) -> Lookup:
        stencil, x, own = factor.stencil, factor.direction, factor.ramp
        direction = entries(x) if x is not None and x.known is not None else None
        coordinates = tuple(view(*component) for component in layout.components(factor))
        ramp = None
        if own:
            ramp = Ramp(entries(own.origin), entries(own.step), view(own.index), own.projective)
        rank = len(stencil.extents)
        rolled = sum(stencil.basis.taps ** (n + 1) > tuning.MAX_UNROLLED_TAPS for n in range(rank))
        axes = tuple(axis(factor, d) for d in range(rank))
        return Lookup(view(factor.grid), rank, axes, coordinates, ramp, direction, rolled)

    stencil, result = form.primary.stencil, view(form.unknown)
    if form.kind == "scatter":
        spatial = zip(stencil.shape, layout.spatial_strides(form.primary), strict=True)
        nodes = [*layout.batch, *(Loop(size, {form.unknown: stride}) for size, stride in spatial)]
        result = dataclasses.replace(result, lanes=_digits(form.unknown, nodes))
    narrow = form.narrow_dtype
    limits = np.iinfo(narrow) if narrow and is_exact(narrow) else None
    plan = Plan(
        primary=lookup(form.primary),
        cofactors=tuple(map(lookup, form.cofactors)),
        values=view(form.values),
        weights=view(form.weights) if form.weights else None,
        result=result,
        term_stride=layout.strides[form.unknown].get(STACK, 0),
        result_size=math.prod(layout.result_shape),
        largest=max(math.prod(layout.result_shape), *(x.size for x in form.arrays)),
        limits=(limits.min, limits.max) if limits else None,
        adds=form.adds,
        directed=form.primary.directed_ramp is not None,
        sums_channels=count(layout.channels) > 1 and not result.channels,
        run=count(layout.summed),
        points=count(points),
        points_per_grid=count(layout.points + layout.summed),
        cells=count(layout.batch) * math.prod(stencil.shape),
        channels=count(layout.channels),
        taps=stencil.basis.taps,
        window=stencil.basis.taps ** len(stencil.extents),
        dtype=form.dtype,
        weight_dtype=form.dtype if form.dtype.kind == "f" else np.dtype(np.float32),
    )
    return plan, list(inputs.values())


def coordinates_only(plan: Plan, inputs: list[Array]) -> tuple[Plan, list[Array]]:
    """Just what decides each point's cell: no grid, values, channels, weights or cofactors.

    Lookups at the same points then make identical launches, which XLA merges into one.
    """
    absent, no_weights = View(None, 0, (), (), False), (((0.0,),) * plan.taps,)
    used: dict[int, int] = {}  # from each input's old place to its new one

    def kept(view: View) -> View:
        assert view.operand is not None
        return dataclasses.replace(view, operand=used.setdefault(view.operand, len(used)))

    def bare(axis: Axis) -> Axis:
        nodes = axis.nodes and kept(axis.nodes)
        return dataclasses.replace(
            axis, stride=0, nodes=nodes, derivatives=(0,), polynomials=no_weights
        )

    old, ramp = plan.primary, plan.primary.ramp
    if ramp:
        origin, step = tuple(map(kept, ramp.origin)), tuple(map(kept, ramp.step))
        ramp = Ramp(origin, step, kept(ramp.index), ramp.projective)
    axes, coordinates = tuple(map(bare, old.axes)), tuple(map(kept, old.coordinates))
    primary = Lookup(absent, old.rank, axes, coordinates, ramp, None, old.rolled)
    plan = dataclasses.replace(plan, primary=primary, cofactors=(), values=absent, weights=None)
    plan = dataclasses.replace(plan, result=absent, result_size=0, largest=0)
    plan = dataclasses.replace(plan, channels=1, sums_channels=False)
    return plan, [inputs[i] for i in used]


def numbering_nodes(plan: Plan) -> Plan:
    """A scatter's plan in which a tap's offset is its node's number, in any layout."""
    nodes = math.prod(axis.size for axis in plan.primary.axes)
    batch = (Digit(plan.points_per_grid, None, nodes),) if plan.cells > nodes else ()
    axes = tuple(dataclasses.replace(x, stride=x.cell_stride) for x in plan.primary.axes)
    primary = dataclasses.replace(plan.primary, grid=View(None, 0, batch, (), False), axes=axes)
    return dataclasses.replace(plan, primary=primary)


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
