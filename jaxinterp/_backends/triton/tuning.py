"""Which method serves each kind of call on a GPU.

The thresholds come from counting bytes, not from timing. A measurement overrules a row.
"""

from collections.abc import Callable
from typing import NamedTuple

from jaxinterp._backends.triton.plan import Plan

# This many float32 channels fill a 32-byte sector, the least that a GPU reads from its L2 cache.
MANY_CHANNELS = 8
# With this many points to a cell, atomics queue on the same addresses.
CROWDED = 16


class Rule(NamedTuple):
    kind: str
    method: str
    applies: Callable[[Plan], bool]


def _fuses_well(plan: Plan) -> bool:
    return not plan.cofactors and plan.taps <= 2 and plan.channels < MANY_CHANNELS


def _uncontended(plan: Plan) -> bool:
    return plan.channels < MANY_CHANNELS or plan.rows < CROWDED * plan.cells


RULES = (
    Rule("gather", "xla", _fuses_well),
    Rule("gather", "gather", lambda plan: True),
    Rule("contract", "contract", lambda plan: True),
    Rule("scatter", "atomic", _uncontended),
    Rule("scatter", "sorted", lambda plan: True),
)


def method(kind: str, plan: Plan, named: bool, deterministic: bool) -> str:
    """The first rule that applies. A `named` backend runs its own kernels, never XLA's gather."""
    barred = {"xla": named, "atomic": deterministic}
    allowed = (rule for rule in RULES if rule.kind == kind and not barred.get(rule.method))
    return next(rule.method for rule in allowed if rule.applies(plan))


def repacks_values(plan: Plan, method: str) -> bool:
    """Whether to move the values' channels last. Sorted points read them in no particular order."""
    return method == "sorted" and plan.channels >= MANY_CHANNELS


def repacks_grid(plan: Plan, nodes: int) -> bool:
    """Whether to move a grid's channels last. A planar tap wastes most of each sector."""
    return plan.channels >= MANY_CHANNELS and plan.points * plan.window >= nodes
