"""Which method serves each kind of call on a GPU. docs/gpu.md has the same as a table."""

from typing import Literal

from jaxinterp._backends.triton import tuning
from jaxinterp._backends.triton.plan import Plan

Method = Literal["gather", "contract", "atomic", "sorted_stored", "sorted_recomputed"]
SORTED: tuple[Method, ...] = ("sorted_stored", "sorted_recomputed")


def xla_fuses(plan: Plan) -> bool:
    """Whether XLA makes one kernel of the forward pass in plain JAX and its neighbours.

    Then the coordinates and the values need never be stored, which no custom call can match.
    """
    batched = plan.points > plan.points_per_grid
    most_taps = tuning.XLA_FUSED_TAPS_IN_A_BATCH if batched else tuning.XLA_FUSED_TAPS
    return plan.channels == 1 and plan.taps <= 2 and plan.window <= most_taps


def method(kind: str, plan: Plan, deterministic: bool) -> Method:
    if kind != "scatter":
        return "gather" if kind == "gather" else "contract"
    crowded = plan.points >= tuning.CROWDED_POINTS_PER_CELL * plan.cells
    if not deterministic and not (crowded and plan.channels >= tuning.MANY_CHANNELS):
        return "atomic"
    # The sums of heads are stored if they fit in the cache, or in as much memory as the values.
    sums = most_heads(plan) * plan.window
    cached = sums * plan.channels * plan.dtype.itemsize <= tuning.CACHED_BYTES
    return "sorted_stored" if cached or sums <= plan.points else "sorted_recomputed"


def most_heads(plan: Plan) -> int:
    """Each cell that has a point has one head."""
    return min(plan.cells, plan.points)


def repacks_values(plan: Plan, method: Method) -> bool:
    """Whether to move the values' channels last. Sorted points read them in no particular order."""
    return method in SORTED and plan.channels >= tuning.MANY_CHANNELS


def repacks_grid(plan: Plan, nodes: int) -> bool:
    """Whether to move a grid's channels last. A planar tap wastes most of each sector."""
    return plan.channels >= tuning.MANY_CHANNELS and plan.points_per_grid * plan.window >= nodes
