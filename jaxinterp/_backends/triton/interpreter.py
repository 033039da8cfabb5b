"""Runs a Triton kernel on the CPU, in Triton's interpreter, from inside an XLA program.

It exists to check the kernels. So outputs start out poisoned, buffers lie between guards, and an
access to anything but a buffer raises.
"""

import dataclasses
import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxinterp._compat import buffer_callback

# All ones: NaN in every floating-point type, and -1 in the signed integers.
_POISON = 0xFF
# Keeps an access that overruns one buffer from landing in the next.
_GUARD_BYTES = 4096

# The interpreter patches `triton.language` while it runs. The lock also covers the two below.
_lock = threading.Lock()
_launches = 0
_edges = np.zeros(0, np.uint64)  # where each buffer of the current launch starts and ends, sorted


def launches() -> int:
    """How many kernels this process has interpreted."""
    return _launches


class Buffer:
    """Poisoned, guarded memory, with just enough of a tensor's methods for the interpreter."""

    def __init__(self, like: np.ndarray, copy: bool) -> None:
        memory = np.full(like.nbytes + 2 * _GUARD_BYTES, _POISON, np.uint8)
        self.array = memory[_GUARD_BYTES:-_GUARD_BYTES].view(like.dtype).reshape(like.shape)
        self.dtype = like.dtype.name
        if copy:
            self.array[...] = like

    def data_ptr(self) -> int:
        return self.array.ctypes.data

    def _same(self, *args: Any, **kwargs: Any) -> "Buffer":
        return self

    untyped_storage = cpu = new_empty = set_ = copy_ = storage_offset = size = stride = _same


def call(
    kernel: Callable[..., None],
    inputs: Sequence[Array],
    outputs: Sequence[jax.ShapeDtypeStruct],
    aliases: dict[int, int],
    constants: dict[str, Any],
) -> Sequence[Array]:
    """Runs the kernel on the inputs, and then on each output that `aliases` gives to no input."""

    def callback(context: Any, results: Sequence[Any], *arrays: Any) -> None:
        buffers = [Buffer(np.asarray(x), copy=True) for x in arrays]
        written = {output: buffers[place] for place, output in aliases.items()}
        for i, result in enumerate(results):
            if i not in written:
                written[i] = Buffer(np.asarray(result), copy=False)
                buffers.append(written[i])
        run(kernel, buffers, constants)
        for i, result in enumerate(results):
            np.asarray(result)[...] = written[i].array

    return buffer_callback(callback, list(outputs))(*inputs)


def run(kernel: Callable[..., None], buffers: list[Buffer], constants: dict[str, Any]) -> None:
    global _launches, _edges
    edges = {x.data_ptr() + end for x in buffers for end in (0, x.array.nbytes)}
    with _lock, np.errstate(all="ignore"):
        _adapt_interpreter()
        _edges = np.array(sorted(edges), np.uint64)
        kernel(*buffers, **constants)
        _launches += 1


def check_access(kind: str, addresses: np.ndarray) -> None:
    if not (np.searchsorted(_edges, addresses, "right") % 2).all():
        raise IndexError(f"a Triton kernel made a {kind} outside its buffers")


@functools.cache
def _adapt_interpreter() -> None:
    """Checks every access, rounds as a GPU does, and drops two costs that change no result."""
    import triton.language as tl
    from triton.runtime import interpreter

    builder = interpreter.interpreter_builder

    def checked(name: str, kind: str, pointers: int, mask: int) -> None:
        access = getattr(builder, name)

        def check_and_access(*args: Any, **kwargs: Any) -> Any:
            check_access(kind, args[pointers].data[args[mask].data.astype(bool)])
            return access(*args, **kwargs)

        setattr(builder, name, check_and_access)

    checked("create_masked_load", "load", pointers=0, mask=1)
    checked("create_masked_store", "store", pointers=0, mask=2)
    checked("create_atomic_rmw", "sum", pointers=1, mask=3)

    # It converts to bfloat16 by truncation.
    cast = builder.cast_impl

    def cast_to_nearest(x: Any, to: Any) -> Any:
        if to.scalar != tl.bfloat16:
            return cast(x, to)
        return interpreter.TensorHandle(
            x.data.astype(jax.dtypes.bfloat16).view(np.uint16), to.scalar
        )

    builder.cast_impl = cast_to_nearest  # type: ignore[method-assign, assignment]

    # It tests every integer operation for overflow, and then discards the answer.
    builder.options = dataclasses.replace(builder.options, sanitize_overflow=False)

    # It patches `triton.language` anew on each call of a function, though the launch has done so.
    patch_and_call = interpreter.InterpretedFunction.__call__

    def call_function(self: Any, *args: Any, **kwargs: Any) -> Any:
        if self.fn.__module__.startswith("jaxinterp."):
            return self.rewrite()(*args, **kwargs)
        return patch_and_call(self, *args, **kwargs)

    interpreter.InterpretedFunction.__call__ = call_function  # type: ignore[method-assign]
