"""Runs a Triton kernel on the CPU, in Triton's interpreter, from inside an XLA program.

It exists to check the kernels, so outputs start out poisoned and buffers lie between guards.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.experimental.buffer_callback import buffer_callback

# All ones: NaN in every floating-point type, and -1 in the signed integers.
_POISON = 0xFF
_GUARD_BYTES = 4096

# The interpreter patches `triton.language` while it runs.
_lock = threading.Lock()
_launches = 0


def launches() -> int:
    """How many kernels this process has interpreted."""
    return _launches


class Buffer:
    """Guarded memory, with just enough of a tensor's methods for the interpreter."""

    def __init__(self, like: np.ndarray, copy: bool) -> None:
        self._bytes = np.full(like.nbytes + 2 * _GUARD_BYTES, _POISON, np.uint8)
        self.array = self._bytes[_GUARD_BYTES:-_GUARD_BYTES].view(like.dtype).reshape(like.shape)
        self.dtype = like.dtype.name
        if copy:
            self.array[...] = like

    def check_guards(self) -> None:
        guards = self._bytes[:_GUARD_BYTES], self._bytes[-_GUARD_BYTES:]
        if any((guard != _POISON).any() for guard in guards):
            raise RuntimeError("a Triton kernel wrote outside its buffers")

    def data_ptr(self) -> int:
        return self.array.ctypes.data

    def _same(self, *args: Any, **kwargs: Any) -> "Buffer":
        return self

    untyped_storage = cpu = new_empty = set_ = copy_ = storage_offset = size = stride = _same


def call(
    kernel: Callable[..., None],
    inputs: Sequence[Array],
    out_shape: jax.ShapeDtypeStruct,
    updates: bool,
    constants: dict[str, Any],
) -> Array:
    """Runs `kernel(*inputs, output, **constants)`. If it `updates`, output starts as inputs[0]."""

    def callback(context: Any, out: Any, *arrays: Any) -> None:
        buffers = [Buffer(np.asarray(x), copy=True) for x in arrays]
        buffers.append(buffers[0] if updates else Buffer(np.asarray(out), copy=False))
        run(kernel, buffers, constants)
        np.asarray(out)[...] = buffers[-1].array

    return buffer_callback(callback, out_shape)(*inputs)


def run(kernel: Callable[..., None], buffers: list[Buffer], constants: dict[str, Any]) -> None:
    global _launches
    with _lock, np.errstate(all="ignore"):
        kernel(*buffers, **constants)
        _launches += 1
    for buffer in buffers:
        buffer.check_guards()
