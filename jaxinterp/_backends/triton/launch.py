"""Launches one Triton kernel, through jax-triton or the interpreter."""

import dataclasses
import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import triton
import triton.language as tl
from jax import Array, ShapeDtypeStruct

from jaxinterp._backends.triton import interpreter, launcher
from jaxinterp._backends.triton.plan import Plan, Tile
from jaxinterp._gpu.entry import POINTERS, entry

INTERPRETED = triton.knobs.runtime.interpret

# int32 indexes anything smaller, with room for the lanes that overhang the last tile.
INT32_LIMIT = 2**31 - 2**24


def launch(
    kernel: Any,
    plan: Plan,
    tile: Tile,
    operands: Sequence[Array],
    scratch: Sequence[Array] = (),
    *,
    updated: Sequence[Array] = (),
    created: Sequence[ShapeDtypeStruct] = (),
) -> list[Array]:
    """Runs `kernel(plan, operands, *scratch, *updated, *created)`, and returns the last two."""
    inputs = [*operands, *scratch, *updated]
    outputs = [*created, *(ShapeDtypeStruct(x.shape, x.dtype) for x in updated)]
    sizes = [x.size for x in inputs] + [x.size for x in outputs]
    index = index_dtype(max(plan.points, plan.cells, tile.count, *sizes))
    partner = plan.partner and dataclasses.replace(plan.partner, tile=tile, index=index)
    plan = dataclasses.replace(plan, tile=tile, index=index, partner=partner)
    constants = {
        "body": kernel,
        "plan": _constant(plan),
        "scratch": len(operands),
        "end": len(inputs) + len(created),
    }
    first_updated = len(inputs) - len(updated)
    aliases = {first_updated + i: len(created) + i for i in range(len(updated))}
    if INTERPRETED:
        constants = dict.fromkeys(POINTERS[constants["end"] :]) | constants
        results = interpreter.call(entry[(tile.programs,)], inputs, outputs, aliases, constants)
    else:
        results = launcher.call(inputs, outputs, aliases, constants)
    return [*results[len(created) :], *results[: len(created)]]


def index_dtype(size: int) -> np.dtype:
    return np.dtype(np.int32 if size < INT32_LIMIT else np.int64)


class _Record:
    """A dataclass with constants for fields. Triton compares it and names functions after it."""

    def __init__(self, original: Any) -> None:
        vars(self).update({name: _constant(x) for name, x in vars(original).items()})
        self.original = original
        self._digest = hashlib.sha256(repr(original).encode()).hexdigest()
        self.type = tl.core.constexpr_type(self)  # Triton 3.6 asks the items of a tuple for this

    def __repr__(self) -> str:
        return self._digest

    def __eq__(self, other: object) -> bool:
        return repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(self._digest)


def _constant(x: Any) -> Any:
    """Part of a plan, in the types that Triton's compiler or its interpreter passes around."""
    if isinstance(x, tuple):
        return (tuple if INTERPRETED else tl.tuple)([_constant(item) for item in x])
    if isinstance(x, np.dtype):
        x = getattr(tl, x.name)
    elif dataclasses.is_dataclass(x):
        x = _Record(x)
    return x if INTERPRETED else tl.constexpr(x)
