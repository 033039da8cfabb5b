"""Which way a CPU serves each kind of call. The thresholds come from the benchmarks' sweep."""

import math

from jaxinterp._backends.layout import fusable
from jaxinterp._core.form import Factor, Form

# With more cells than this for each tap, copying a grid costs more than reading taps one by one.
_SPARSE = 4
# A copy of this many elements gets fresh pages on each call, which makes it 8 times as dear.
_FRESH_ELEMENTS, _SPARSE_IF_FRESH = 2**23, _SPARSE / 8
# The kernels pack a product's grids, with 32-bit offsets and up to 16 channels a cell.
_MAX_PRODUCT_CELLS = 2**27 - 1
# Fused kernels put channels in a vector's lanes. A lookup of fewer channels than this is faster
# alone, and no larger than its coordinates.
_MIN_PRODUCT_CHANNELS = 3
# XLA vectorises a gather along this many adjacent channels.
_MIN_XLA_CHANNELS = 12
# With more taps XLA stores each one's gather instead of fusing them.
_MAX_XLA_TAPS = 4
# The kernels start sooner than XLA's threaded loops, which decides any smaller call.
_MIN_XLA_VALUES = 2**16


def leaves_to_xla(form: Form) -> bool:
    """Whether XLA's own gather is faster: it is one pass, and widens and narrows on the way.

    That wins where there is next to no arithmetic, unless a periodic boundary needs a remainder.
    """
    factor, stencil = form.primary, form.primary.stencil
    plain = form.kind == "gather" and not form.cofactors and factor.direction is None
    taps = stencil.basis.taps ** len(stencil.extents)
    if not plain or stencil.basis.taps > 2 or taps > _MAX_XLA_TAPS:
        return False
    if math.prod(form.result_shape) < _MIN_XLA_VALUES:
        return False
    if form.dtype.kind == "c":  # the reference would copy the grid into its two parts
        return False
    narrow, innermost = factor.grid.array.dtype.itemsize < 4, factor.grid.axes[-1]
    channel_last = innermost >= 0 and innermost not in form.point_labels
    if narrow and channel_last and form.sizes[innermost] >= _MIN_XLA_CHANNELS:
        return True
    if taps > 1 or any(extent.period for extent in stencil.extents):
        return False
    return narrow or (_channels(form) == 1 and len(stencil.extents) > 1)


def reads_as_stored(form: Form, factor: Factor) -> bool:
    """Whether the kernels widen the grid tap by tap, which is slow but copies nothing."""
    dtype = factor.grid.array.dtype
    readable = dtype.kind in "biuf" and dtype.isbuiltin == 1 or dtype.name == "bfloat16"
    sparse = _SPARSE_IF_FRESH if factor.grid.array.size >= _FRESH_ELEMENTS else _SPARSE
    return readable and not form.cofactors and _cells_per_tap(form, factor) > sparse


def fuses(form: Form) -> bool:
    """Whether a product is one kernel, and not a kernel for each factor."""
    return (
        _channels(form) >= _MIN_PRODUCT_CHANNELS
        and fusable(form)
        and all(
            _cells_per_tap(form, factor) <= _SPARSE
            and math.prod(factor.stencil.shape) < _MAX_PRODUCT_CELLS
            for factor in form.factors
        )
    )


def _channels(form: Form) -> int:
    return math.prod(size for x, size in form.sizes.items() if x not in form.point_labels)


def _cells_per_tap(form: Form, factor: Factor) -> float:
    points = math.prod(form.sizes[x] for x in form.point_labels if x not in factor.grid.axes)
    taps = points * factor.stencil.basis.taps ** len(factor.stencil.extents)
    return math.prod(factor.stencil.shape) / taps
