"""Sums over points. The `plan.run` consecutive points that add to one result are a *run*.

`tile.along` adjacent lanes share a run, and each takes one point of it in each of `tile.steps`
steps. A run that is longer than that is cut into `tile.parts` parts, each with a result of its own,
which XLA adds up. So the shapes alone fix the order of every sum.
"""

import triton
import triton.language as tl

from .addressing import offset


@triton.jit
def _part_and_start(plan: tl.constexpr, lane: tl.tensor) -> tl.tuple:
    """Which part of a run a lane takes, and the run's first point."""
    run = lane // plan.tile.along
    part = 0
    if plan.tile.parts > 1:
        part = run // (plan.points // plan.run)
        run %= plan.points // plan.run
    return part, run * plan.run


@triton.jit
def point_at(plan: tl.constexpr, lane: tl.tensor, live: tl.tensor, step: tl.tensor) -> tl.tuple:
    """The point that a lane takes in this step, and whether there is one."""
    if plan.run > 1:
        part, start = _part_and_start(plan, lane)
        place = (part * plan.tile.steps + step) * plan.tile.along + lane % plan.tile.along
        lane = start + place
        live &= place < plan.run
    return lane, live


@triton.jit
def result_at(plan: tl.constexpr, lane: tl.tensor, live: tl.tensor) -> tl.tuple:
    """The offset of a lane's result, and whether it is the lane that stores it."""
    part, start = _part_and_start(plan, lane)
    place = offset(start, plan.result.lanes) + part * plan.result_size
    return place, live & (lane % plan.tile.along == 0)


@triton.jit
def sum_along(plan: tl.constexpr, x: tl.tensor) -> tl.tensor:
    """Gives each lane the sum over those that share its run."""
    if plan.tile.along > 1:
        runs = tl.reshape(x, (x.shape[0], plan.tile.lanes // plan.tile.along, plan.tile.along))
        x = tl.reshape(tl.broadcast_to(tl.sum(runs, 2, keep_dims=True), runs.shape), x.shape)
    return x
