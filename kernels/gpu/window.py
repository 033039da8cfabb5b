"""What a point adds to the grid gradient, seen from its cell.

Folding never moves neighbouring indices apart. So under every boundary a point's taps lie in a
*window* of `taps` consecutive nodes along each axis, which wraps around only under `wrap`. The
window's first node is the point's *cell*. Points of one cell add to the same nodes, and a node
receives from the cells just before it, with no margin to fold afterwards.
"""

import triton
import triton.language as tl

from .addressing import add_up
from .footprint import expand, pick


@triton.jit
def _merge(axis: tl.constexpr, taps: tl.tuple, node: tl.tensor) -> tl.tuple:
    """All taps that fall on this node, as one. None do if it lies past the end."""
    hits = [(tap[0] == node) & tap[1] for tap in taps]
    valid = hits[0]
    for j in tl.static_range(1, len(taps)):
        valid |= hits[j]
    weights = []
    for k in tl.static_range(len(taps[0][2])):
        parts = []
        for j in tl.static_range(len(taps)):
            parts += [tl.where(hits[j], taps[j][2][k], 0)]
        weights += [add_up(parts)]
    return tl.minimum(node, axis.size - 1), valid, weights


@triton.jit
def _window_tap(axis: tl.constexpr, taps: tl.tuple, index: tl.tensor) -> tl.tuple:
    if axis.boundary == "wrap":
        tap = pick(axis, taps, index)
    else:
        first = taps[0][0]
        if axis.period is not None:
            for j in tl.static_range(1, len(taps)):
                first = tl.minimum(first, taps[j][0])
        tap = _merge(axis, taps, first + index)
    return tap


@triton.jit
def cell_of(plan: tl.constexpr, footprint: tl.tuple, point: tl.tensor) -> tl.tensor:
    """Each point's cell, counted through the batch, or `plan.cells` if the point adds nothing."""
    cell = point // plan.points_per_grid
    adds = footprint[0][1]
    for d in tl.static_range(plan.primary.rank):
        first = _window_tap(plan.primary.axes[d], footprint[1][d], 0)
        cell = cell * plan.primary.axes[d].size + first[0]
        adds &= first[1]
    return tl.where(adds, cell, plan.cells)


@triton.jit
def shares(
    plan: tl.constexpr,
    footprint: tl.tuple,
    values: tl.tensor,
    rolled: tl.constexpr,
    turn: tl.tensor,
) -> tl.tuple:
    """The offsets of some of the window's nodes (see `expand`), and what each receives."""
    taps = expand(plan, plan.primary, footprint, _window_tap, rolled, turn)
    amounts = [tl.where(tap[1], add_up(tap[2]) * values, 0) for tap in taps]
    return [tap[0] for tap in taps], amounts
