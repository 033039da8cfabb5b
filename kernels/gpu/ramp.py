"""Coordinates that are computed, not loaded. It mirrors `jaxinterp._core.ramp`."""

import triton
import triton.language as tl

from .addressing import add_up, load_entry


@triton.jit
def _divide(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    # In float32, `/` is only approximate.
    return tl.div_rn(x, y) if x.dtype == tl.float32 else x / y


@triton.jit
def ramp_at(ramp: tl.constexpr, operands: tl.tuple, point: tl.tensor, live: tl.tensor) -> tl.tuple:
    """The position along each axis, the index, and what a projective ramp has divided by."""
    index = load_entry(operands, ramp.index, point, live)
    lines = []
    for d in tl.static_range(len(ramp.origin)):
        step = load_entry(operands, ramp.step[d], point, live)
        # Fused here, and not where the compiler chooses, so that all kernels find the same cell.
        lines += [tl.fma(step, index, load_entry(operands, ramp.origin[d], point, live))]
    divisor = lines[len(lines) - 1]
    positions = []
    for d in tl.static_range(len(lines) - ramp.projective):
        positions += [_divide(lines[d], divisor) if ramp.projective else lines[d]]
    return positions, index, divisor


@triton.jit
def ramp_gradient(
    plan: tl.constexpr, operands: tl.tuple, point: tl.tensor, live: tl.tensor, slopes: tl.tuple
) -> tl.tuple:
    """What points with these slopes add to the gradient in the ramp's origin and in its step."""
    positions, index, divisor = ramp_at(plan.primary.ramp, operands, point, live)
    if plan.primary.ramp.projective:
        products = []
        for d in tl.static_range(len(slopes)):
            products += [slopes[d] * positions[d].to(plan.dtype)]
        slopes += [-add_up(products)]
        slopes = [_divide(slope, divisor.to(plan.dtype)) for slope in slopes]
    return slopes + [slope * index.to(plan.dtype) for slope in slopes]
