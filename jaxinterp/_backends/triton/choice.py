"""Which method serves each kind of call on a GPU. docs/gpu.md has the same as a table."""

from typing import Literal

from jaxinterp._backends.triton import tuning
from jaxinterp._backends.triton.plan import Plan

Method = Literal["gather", "contract", "fixed_point", "fixed_point_sparse", "sorted", "atomic"]
FIXED_POINT: tuple[Method, ...] = ("fixed_point", "fixed_point_sparse")


def xla_fuses(plan: Plan) -> bool:
    """Whether XLA makes one kernel of the forward pass in plain JAX and its neighbours.

    Then the coordinates and the values need never be stored, which no custom call can match.
    """
    return plan.channels == 1 and plan.window <= tuning.XLA_FUSED_TAPS


def method(kind: str, plan: Plan, deterministic: bool) -> Method:
    if kind != "scatter":
        return "gather" if kind == "gather" else "contract"
    amounts = plan.points * plan.window * plan.channels
    wide = plan.channels >= tuning.MANY_CHANNELS and amounts >= tuning.SORTED_AMOUNTS
    crowded = plan.points >= tuning.CROWDED_POINTS_PER_CELL * plan.cells
    crowded &= amounts >= tuning.SORTED_CROWDED_AMOUNTS
    # The sort keeps numbers for each point, which a sum along a ramp has no array for.
    sums_of_heads = most_heads(plan) * plan.window * plan.channels
    fits = plan.points <= plan.largest and sums_of_heads <= tuning.SUMS_OF_HEADS * plan.largest
    if not deterministic:
        return "sorted" if wide and crowded and fits else "atomic"
    sparse = plan.points * plan.window * tuning.SPARSE_NODES_PER_TAP <= plan.cells
    if sparse and plan.cells * plan.channels >= tuning.SPARSE_GRID:
        return "fixed_point_sparse"
    return "sorted" if (wide or crowded) and fits else "fixed_point"


def pairs(scatter: Plan, contract: Plan, width: int) -> bool:
    """Whether an atomic scatter's first walk over the points can compute the contraction too.

    A program must then hold all of a point's channels, and the same points for both.
    """
    same = (scatter.points, scatter.channels) == (contract.points, contract.channels)
    return same and contract.run == 1 and contract.channels <= width


def runs_are_contiguous(plan: Plan) -> bool:
    """Whether the points of a run are the ones whose coordinates lie side by side."""
    firsts = [view.lanes[0] for view in plan.primary.coordinates if view.lanes]
    return not firsts or any(x.divisor == 1 and x.stride <= plan.primary.rank for x in firsts)


def most_heads(plan: Plan) -> int:
    """Each cell that has a point has one head."""
    return min(plan.cells, plan.points)


def repacks_values(plan: Plan, method: Method) -> bool:
    """Whether to move the values' channels last. Sorted points read them in no particular order."""
    return method == "sorted" and plan.channels >= tuning.MANY_CHANNELS


def repacks_grid(plan: Plan, nodes: int) -> bool:
    """Whether to move a grid's channels last. A planar tap wastes most of each sector."""
    return plan.channels >= tuning.MANY_CHANNELS and plan.points_per_grid * plan.window >= nodes
