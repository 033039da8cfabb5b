"""Puts `[c[0], c[1]]`, `list(c)` and `jnp.unstack(c)` back together as the array `c`.

XLA copies each slice that it passes to a kernel, but it cancels a stack of all of an array's
slices, and then the kernel reads that array in place. Stacking anything else is a needless copy,
so this looks at where the components came from.
"""

from typing import Any, NamedTuple

import jax
from jax import lax


def restacked(coordinates: Any) -> Any:
    """The coordinates as one array if they are its slices in order, and otherwise as given."""
    if not isinstance(coordinates, list | tuple) or not coordinates:
        return coordinates
    if not isinstance(coordinates[0], jax.core.Tracer):
        return coordinates
    first = _origin(coordinates[0])
    if first is None or first.array.shape[first.axis] != len(coordinates):
        return coordinates
    for position, component in enumerate(coordinates):
        own = _origin(component)
        if own is None or own.array is not first.array or own[1:] != (first.axis, position):
            return coordinates
    # Unlike `jnp.stack`, this leaves vmap's axes in front, where the sliced array has them.
    return lax.concatenate([lax.expand_dims(x, [0]) for x in coordinates], 0)


class _Slice(NamedTuple):
    array: Any
    axis: int
    position: int


def _origin(component: Any) -> _Slice | None:
    """The slice that a tracer is known to be, if a stack would put it back on the same axis.

    JAX has no public way to ask this. Were its tracers to change, the answer would be None, which
    costs a copy and changes no result.
    """
    staged = component
    while isinstance(staged, jax.core.Tracer) and not hasattr(staged, "parent"):
        # Differentiation and vmap each wrap the tracer that records the program.
        staged = getattr(staged, "primal", getattr(staged, "val", None))
    name, params, operand = _producer(staged)
    if operand is None:
        return None
    axis = staged.ndim - component.ndim  # the first axis that vmap does not hide

    if name == "unstack" and params["axis"] == axis:
        return _Slice(operand, axis, staged.parent.outvars.index(staged.val))
    if name == "squeeze" and tuple(params["dimensions"]) == (axis,):
        name, params, array = _producer(operand)
        if name == "slice" and array.shape[:axis] + array.shape[axis + 1 :] == staged.shape:
            return _Slice(array, axis, params["start_indices"][axis])
    return None


def _producer(tracer: Any) -> tuple[str, dict[str, Any], Any]:
    """The primitive that made a tracer, its parameters and its only operand, where JAX tells."""
    equation: Any = getattr(tracer, "parent", None)
    operands: Any = getattr(equation, "in_tracers", ())
    if len(operands) != 1:
        return "", {}, None
    return equation.primitive.name, equation.params, operands[0]
