"""What `cval` adds to a result: itself, times the weight of the taps that fell outside."""

import functools
import operator
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxinterp._core.stencil import Stencil, Term, is_inside, locate, tap_weights


def reads_cval(components: Sequence[Array], stencil: Stencil, exact: bool) -> Array:
    """Where a single tap gives `cval`: outside, and at undefined points if the dtype has no NaN."""
    outside, undefined = [jnp.zeros_like(components[0], bool)], []
    for x, extent in zip(components, stencil.extents, strict=True):
        location = locate(lax.stop_gradient(x), extent, 1, np.float32)
        undefined.append(location.undefined)
        if extent.boundary == "constant":
            outside.append(~is_inside(location.start, extent))
    any_outside, any_undefined = (functools.reduce(operator.or_, x) for x in (outside, undefined))
    return any_outside | any_undefined if exact else any_outside & ~any_undefined


def cval_share(cval: Array, components: Sequence[Array], stencil: Stencil, term: Term) -> Array:
    """A derivative of what `cval` adds. A NaN `cval` stays out where it has no weight."""
    weight = _weight_outside(components, stencil, term, cval.dtype)
    return jnp.where(weight == 0, 0, cval) * weight


def _weight_outside(
    components: Sequence[Array], stencil: Stencil, term: Term, dtype: np.dtype
) -> Array:
    """Exactly 0 where no tap is outside, and exactly 1 (or 0, differentiated) where all are."""
    total = jnp.zeros((), dtype)  # over the axes so far
    whole = 1  # the sum of all their weights, inside or not
    for x, extent, derivative in zip(components, stencil.extents, term, strict=True):
        location = locate(x, extent, stencil.basis.taps, dtype)
        own = int(derivative == 0)
        outside = jnp.zeros_like(location.fraction)
        if extent.boundary == "constant":
            along = tap_weights(location, extent, stencil.basis, derivative)
            within = [is_inside(location.start + j, extent) for j in range(len(along))]
            for weight, kept in zip(along, within, strict=True):
                outside += jnp.where(kept, 0, weight)
            outside = jnp.where(functools.reduce(operator.or_, within), outside, own)
        total = own * total + outside * (whole - total)
        total = jnp.where(location.undefined, np.nan, total)
        whole *= own
    return total
