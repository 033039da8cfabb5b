"""Puts `[c[0], c[1]]`, `list(c)` and `jnp.unstack(c)` back together as the array `c`.

XLA copies each slice that it passes to a kernel, but it cancels a stack of all of an array's
slices, and then the kernel reads that array in place. Stacking anything else is a needless copy,
so this looks at where the components came from.
"""

from typing import Any

import jax
from jax import lax

from jaxinterp import _compat


def restacked(coordinates: Any) -> Any:
    """The coordinates as one array if they are its slices in order, and otherwise as given."""
    if not isinstance(coordinates, list | tuple) or not coordinates:
        return coordinates
    if not isinstance(coordinates[0], jax.core.Tracer):
        return coordinates
    first = _compat.slice_origin(coordinates[0])
    if first is None or first.array.shape[first.axis] != len(coordinates):
        return coordinates
    for position, component in enumerate(coordinates):
        own = _compat.slice_origin(component)
        if own is None or own.array is not first.array or own[1:] != (first.axis, position):
            return coordinates
    # Unlike `jnp.stack`, this leaves vmap's axes in front, where the sliced array has them.
    return lax.concatenate([lax.expand_dims(x, [0]) for x in coordinates], 0)
