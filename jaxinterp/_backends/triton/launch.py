"""Launches one Triton kernel, through jax-triton or the interpreter."""

import dataclasses
import hashlib
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import triton
import triton.language as tl
from jax import Array

from jaxinterp._backends.triton import interpreter
from jaxinterp._backends.triton.plan import Plan, Tile
from jaxinterp._gpu.entry import entry

INTERPRETED = triton.knobs.runtime.interpret

# int32 indexes anything smaller, with room for the lanes that overhang the last tile.
INT32_LIMIT = 2**31 - 2**24

# With no device to ask, lower for an H100.
_DEFAULT_COMPUTE_CAPABILITY = 90


def launch(
    kernel: Any,
    plan: Plan,
    tile: Tile,
    operands: Sequence[Array],
    scratch: Sequence[Array],
    out: Array | jax.ShapeDtypeStruct,
) -> Array:
    """The kernel's output. If `out` is an array, the kernel updates it in place."""
    updated = [] if isinstance(out, jax.ShapeDtypeStruct) else [out]
    inputs = [*updated, *operands, *scratch]
    largest = max(plan.rows, plan.cells, tile.count, *(x.size for x in [*inputs, out]))
    plan = dataclasses.replace(plan, tile=tile, index=index_dtype(largest))
    constants = {
        **dict.fromkeys(name for name in entry.arg_names[len(inputs) + 1 :]),
        "body": kernel,
        "plan": _constant(plan),
        "first": len(updated),
        "scratch": len(updated) + len(operands),
        "end": len(inputs) + 1,
    }
    out_shape = jax.ShapeDtypeStruct(out.shape, out.dtype)
    if INTERPRETED:
        return interpreter.call(
            entry[(tile.programs,)], inputs, out_shape, bool(updated), constants
        )

    import jax_triton

    return jax_triton.triton_call(
        *inputs,
        kernel=entry,
        out_shape=out_shape,
        grid=(tile.programs,),
        name=f"jaxinterp_{kernel.__name__}",
        num_warps=tile.warps,
        num_stages=1,
        compute_capability=compute_capability(),
        input_output_aliases={0: 0} if updated else None,
        **constants,
    )


def index_dtype(size: int) -> np.dtype:
    return np.dtype(np.int32 if size < INT32_LIMIT else np.int64)


def compute_capability() -> int:
    try:
        device = jax.local_devices(backend="cuda")[0]
    except RuntimeError:
        return _DEFAULT_COMPUTE_CAPABILITY
    return int(device.compute_capability.replace(".", ""))


class _Record:
    """A dataclass with constants for fields. Triton compares it and names functions after it."""

    def __init__(self, original: Any) -> None:
        vars(self).update({name: _constant(x) for name, x in vars(original).items()})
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
