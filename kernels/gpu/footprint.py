"""Which nodes a point reads and how they are weighted. It mirrors `jaxinterp._core.stencil`.

Everything here has one entry per lane. A *tap* is `(node, valid, weights)`, with one weight for
each derivative term. A *footprint* is `(seed, axes, undefined)`: `axes[d]` lists the taps along
axis d, and the seed is the tap that all their products start from, which holds the batch's
offset in the grid, whether the point counts at all, and the direction.
"""

import triton
import triton.language as tl
from triton.language.extra import libdevice

from .addressing import add_each, load_entry, offset, rounded
from .ramp import ramp_at

_INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)


@triton.jit
def _remainder(whole: tl.tensor, period: tl.constexpr) -> tl.tensor:
    if period > 2**24:  # float32 cannot hold it
        whole = whole.to(tl.float64)
    divisor = tl.full(whole.shape, period, whole.dtype)
    # Compiled, `%` is inexact for large quotients. Interpreted, it is fmod and libdevice is absent.
    return whole % divisor if _INTERPRETED else libdevice.fmod(whole, divisor)


@triton.jit
def _near(plan: tl.constexpr, x: tl.tensor) -> tl.tensor:
    """Clamped so that int32 holds any index. A NaN stays."""
    return tl.where(x > plan.far, plan.far, tl.where(x < -plan.far, -plan.far, x))


@triton.jit
def _in_nearest_cell(plan: tl.constexpr, axis: tl.constexpr, x: tl.tensor) -> tl.tuple:
    """As `_locate`, for two taps that extrapolate."""
    # The whole part is subtracted in int32, as float32 cannot hold every node of a long axis.
    if x.dtype == tl.int32:
        whole, rest = x, tl.full(x.shape, 0, plan.weight_dtype)
    else:
        whole = tl.where(x == x, _near(plan, x), 0).to(tl.int32)
        rest = x - whole.to(x.dtype)
    node = tl.maximum(tl.minimum(whole, axis.size - 2), 0)
    fraction = rest + (whole - node).to(rest.dtype) if axis.size > 1 else tl.zeros_like(rest)
    return node, tl.where(tl.abs(rest) < float("inf"), fraction, float("nan")).to(plan.weight_dtype)


@triton.jit
def _locate(plan: tl.constexpr, axis: tl.constexpr, x: tl.tensor) -> tl.tuple:
    """The first tap's index, not yet folded, and the fraction, NaN at an undefined point."""
    if axis.period is None:
        x = _near(plan, x)
    if x.dtype == tl.int32:
        node = x if axis.period is None else x % axis.period
        fraction = tl.full(x.shape, 0, plan.weight_dtype)
    else:
        if plan.taps == 1:
            whole = rounded(x)
        else:
            whole = tl.floor(x)
            if plan.taps % 2 == 1:
                whole = tl.where(x - whole >= 0.5, whole + 1, whole)
        fraction = (x - whole).to(plan.weight_dtype)
        whole = tl.where(fraction == fraction, whole, 0)
        node = (whole if axis.period is None else _remainder(whole, axis.period)).to(tl.int32)
    return node + (axis.origin - (plan.taps - 1) // 2), fraction


@triton.jit
def fold(axis: tl.constexpr, index: tl.tensor) -> tl.tensor:
    """The node that an index stands for."""
    if axis.period is None:
        node = tl.minimum(tl.maximum(index, 0), axis.size - 1)
    else:
        node = index % axis.period
        node = tl.where(node < 0, node + axis.period, node)
        if axis.boundary != "wrap":
            node = tl.minimum(node, axis.period - (1 if axis.boundary == "reflect" else 0) - node)
    return node


@triton.jit
def _polynomial(coefficients: tl.constexpr, t: tl.tensor) -> tl.tensor:
    total = tl.full(t.shape, coefficients[0], t.dtype)
    for p in tl.static_range(1, len(coefficients)):
        total = total * t + coefficients[p]
    return total


@triton.jit
def _axis_taps(plan: tl.constexpr, axis: tl.constexpr, start: tl.tensor, t: tl.tensor) -> tl.tuple:
    taps = []
    for j in tl.static_range(plan.taps):
        index = start + j
        node = fold(axis, index)
        weights = []
        for k in tl.static_range(len(axis.derivatives)):
            weight = _polynomial(axis.polynomials[k][j], t)
            if axis.derivatives[k] > 0 and axis.clamps:
                # Where all taps are clamped to one node the slope is zero, not a rounding residue.
                flat = fold(axis, start) == fold(axis, start + (plan.taps - 1))
                weight = tl.where(flat, 0, weight)
            weights += [weight]
        valid = node == index if axis.boundary == "constant" else tl.full(t.shape, 1, tl.int1)
        taps += [(node, valid, weights)]
    return taps


@triton.jit
def _coordinates(
    factor: tl.constexpr, operands: tl.tuple, point: tl.tensor, live: tl.tensor
) -> tl.tuple:
    if factor.ramp is None:
        coordinates = [load_entry(operands, view, point, live) for view in factor.coordinates]
    else:
        coordinates = ramp_at(factor.ramp, operands, point, live)[0]
        if len(factor.coordinates) > 0:
            moves = [load_entry(operands, view, point, live) for view in factor.coordinates]
            coordinates = add_each(coordinates, moves)
    return coordinates


@triton.jit
def footprint_at(
    plan: tl.constexpr, factor: tl.constexpr, operands: tl.tuple, point: tl.tensor, live: tl.tensor
) -> tl.tuple:
    """A factor's footprint at these points."""
    axes = []
    undefined = tl.full(point.shape, 0, tl.int1)
    coordinates = _coordinates(factor, operands, point, live)
    for d in tl.static_range(factor.rank):
        x = coordinates[d]
        if x.dtype == tl.float32 and plan.dtype == tl.float64:
            x = x.to(tl.float64)
        if factor.axes[d].nodes is not None:
            start = load_entry(operands, factor.axes[d].nodes, point, live)
            start = tl.minimum(tl.maximum(start, -1), factor.axes[d].size - 1)
            fraction = x.to(plan.weight_dtype)
        elif factor.axes[d].boundary == "extrapolate" and plan.taps > 1:
            start, fraction = _in_nearest_cell(plan, factor.axes[d], x)
        else:
            start, fraction = _locate(plan, factor.axes[d], x)
        undefined |= fraction != fraction
        axes += [_axis_taps(plan, factor.axes[d], start, fraction)]
    if factor.direction is None:
        scales = [tl.full(point.shape, 1, plan.weight_dtype) for _ in factor.axes[0].derivatives]
    else:
        scales = [load_entry(operands, view, point, live) for view in factor.direction]
    return (offset(point, factor.grid.lanes), live & ~undefined, scales), axes, undefined


@triton.jit
def _choose(chosen: tl.tensor, tap: tl.tuple, other: tl.tuple) -> tl.tuple:
    weights = []
    for k in tl.static_range(len(tap[2])):
        weights += [tl.where(chosen, tap[2][k], other[2][k])]
    return tl.where(chosen, tap[0], other[0]), tl.where(chosen, tap[1], other[1]), weights


@triton.jit
def pick(axis: tl.constexpr, taps: tl.tuple, index: tl.tensor) -> tl.tuple:
    """`taps[index]`, where the index may be known only at run time."""
    if isinstance(index, tl.tensor):
        tap = taps[0]
        for j in tl.static_range(1, len(taps)):
            tap = _choose(index == j, taps[j], tap)
    else:
        tap = taps[index]
    return tap


@triton.jit
def _cross(left: tl.tuple, right: tl.tuple, stride: tl.constexpr) -> tl.tuple:
    taps = []
    for j in tl.static_range(len(right)):
        step = right[j][0].to(left[0].dtype) * stride
        weights = []
        for k in tl.static_range(len(left[2])):
            weights += [left[2][k] * right[j][2][k]]
        taps += [(left[0] + step, left[1] & right[j][1], weights)]
    return taps


@triton.jit
def turn_digit(plan: tl.constexpr, turn: tl.tensor, position: tl.constexpr) -> tl.tensor:
    """A digit of a number that counts through the taps of several axes. The last is digit 0."""
    return turn // plan.taps**position % plan.taps


@triton.jit
def expand(
    plan: tl.constexpr,
    factor: tl.constexpr,
    footprint: tl.tuple,
    select: tl.constexpr,
    rolled: tl.constexpr,
    turn: tl.tensor,
) -> tl.tuple:
    """Products of taps over all axes, in row-major order, with grid offsets for nodes.

    `select(axis, taps, index)` gives an axis's taps one by one, as `pick` does. Along the first
    `rolled` axes only one is taken, named by a digit of `turn`.
    """
    taps = [footprint[0]]
    for d in tl.static_range(factor.rank):
        along = []
        if d < rolled:
            along += [
                select(factor.axes[d], footprint[1][d], turn_digit(plan, turn, rolled - 1 - d))
            ]
        else:
            for j in tl.static_range(plan.taps):
                along += [select(factor.axes[d], footprint[1][d], j)]
        crossed = []
        for i in tl.static_range(len(taps)):
            crossed += _cross(taps[i], along, factor.axes[d].stride)
        taps = crossed
    return taps
