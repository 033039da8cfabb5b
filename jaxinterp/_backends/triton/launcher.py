"""jax-triton, which turns a kernel into an XLA custom call. Only this module imports it.

It is used as it is meant to be, but for two things that it cannot do:

- Leave `TRITON_CACHE_DIR` alone. Importing 0.3 blanks the variable, which breaks every other
  Triton kernel in the process, and importing 0.4 deletes it. So it is put back.
- Compile as these kernels need. It keeps nothing on disk, and 0.3 cannot choose a PTX version.
  So its table of compiled kernels is given `_Compiled`, which fills in ours with `triton.compile`.
"""

import contextlib
import functools
import os
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import triton
from jax import Array, ShapeDtypeStruct
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import get_ptxas

from jaxinterp import _compat
from jaxinterp._backends.triton import toolchain
from jaxinterp._gpu.entry import POINTERS, entry

_CACHE_VARIABLE = "TRITON_CACHE_DIR"
_THREADS_PER_WARP = 32
# XLA aligns every buffer at least this well, and jaxlib checks it at each launch.
_ALIGNED = [["tt.divisibility", 16]]

# XLA lowers shards on threads of its own, and the settings that are changed below are global.
_lock = threading.RLock()


def problem(device: Any) -> str | None:
    """Why a launch on this device would fail, or None. A missing package raises ImportError."""
    jax_triton = _jax_triton()
    version = jax_triton.__version_info__
    if version != (0, 3, 1) and not (0, 4, 1) <= version < (0, 5):
        return f"it needs jax-triton>=0.3.1,!=0.4.0,<0.5, and this is {jax_triton.__version__}"
    if reason := toolchain.problem(device):
        return reason
    card = toolchain.card_of(device)
    if not toolchain.oldest_ptx(Path(get_ptxas(card).path), card):
        return f"triton {triton.__version__} does not know sm_{card}: install a later one"
    return None


def call(
    inputs: Sequence[Array],
    outputs: Sequence[ShapeDtypeStruct],
    aliases: dict[int, int],
    constants: dict[str, Any],
) -> list[Array]:
    """Launches `entry` with a pointer to each input, and then to each output.

    `aliases` names the output that overwrites an input. Such outputs must come last, because
    jax-triton 0.3 passes their pointers a second time and 0.4 does not.
    """
    jax_triton, plan = _jax_triton(), constants["plan"].value.original
    launch = functools.partial(
        jax_triton.triton_call,
        kernel=entry,
        grid=(plan.tile.programs,),
        name=f"jaxinterp_{constants['body'].__name__}",
        compute_capability=plan.card,
        **constants,
    )
    if _is_legacy(jax_triton):
        unused = dict.fromkeys(POINTERS[len(inputs) + len(outputs) :])
        options = {"input_output_aliases": aliases, "num_warps": plan.tile.warps}
        return launch(*inputs, out_shape=outputs, **options, **unused)

    created = outputs[: len(outputs) - len(aliases)]
    unused = dict.fromkeys(POINTERS[len(inputs) + len(created) :])
    refs = {place: jax.new_ref(inputs[place]) for place in aliases}
    buffers = [refs.get(place, x) for place, x in enumerate(inputs)]
    results = launch(*buffers, out_type=created, backend_options=_options(plan), **unused)
    return [*results, *map(jax.freeze, refs.values())]


def _options(plan: Any) -> dict[str, Any]:
    return {
        "num_warps": plan.tile.warps,
        "num_stages": 1,
        "enable_fp_fusion": True,
        "sanitize_overflow": False,  # only a debug build reads these checks
        "ptx_version": toolchain.ptx_version(plan.card),
    }


def _is_legacy(jax_triton: Any) -> bool:
    return jax_triton.__version_info__ < (0, 4)


@functools.cache
def _jax_triton() -> Any:
    if not _compat.cuda_plugin():
        raise ImportError("jax has no CUDA plugin of its own version")
    with _lock:
        before = os.environ.get(_CACHE_VARIABLE)
        try:
            import jax_triton
        finally:
            os.environ.pop(_CACHE_VARIABLE, None)
            if before is not None:
                os.environ[_CACHE_VARIABLE] = before

        # 0.3 has one table for the process, and 0.4 has one for each function.
        if _is_legacy(jax_triton):
            library = jax_triton.triton_lib
            library._COMPILED_KERNEL_CACHE = _Compiled(library._COMPILED_KERNEL_CACHE)
        else:
            entry._jT_kernel_cache = _Compiled()
    return jax_triton


class _Compiled(dict[tuple[Any, ...], Any]):
    """jax-triton's table of compiled kernels, in which ours are never missing."""

    def get(self, key: tuple[Any, ...], default: Any = None) -> Any:
        function, signature, _, constants, *_ = key
        if function is entry and key not in self:
            kernel = _compile(dict(signature), dict(constants))
            # 0.4 also keeps a kernel's tensor descriptors, of which ours have none.
            self[key] = kernel if _is_legacy(_jax_triton()) else (kernel, ())
        return super().get(key, default)


def _compile(signature: dict[str, str], constants: dict[str, Any]) -> Any:
    """jaxlib's record of a kernel, from Triton's cache on disk if it is there."""
    plan = constants["plan"].value.original
    signature = {name: signature[name] for name in entry.arg_names}
    pointers = {(i,): _ALIGNED for i, name in enumerate(signature) if name not in constants}
    source = triton.compiler.ASTSource(entry, signature, constants, pointers)
    target = GPUTarget("cuda", plan.card, _THREADS_PER_WARP)
    with _lock, _cache_that_keeps_ptx():
        kernel = triton.compile(source, target, _options(plan))
    shared_bytes, ptx, ttir = kernel.metadata.shared, kernel.asm["ptx"], kernel.asm["ttir"]
    return _compat.triton_kernel(kernel.name, plan.tile.warps, shared_bytes, ptx, ttir, plan.card)


@contextlib.contextmanager
def _cache_that_keeps_ptx() -> Iterator[None]:
    """`triton.compile` returns its results through its cache, so it needs one that works."""
    cache, compilation = triton.knobs.cache, triton.knobs.compilation
    with contextlib.ExitStack() as stack:
        if compilation.store_binary_only:
            stack.enter_context(compilation.scope())
            compilation.store_binary_only = False
        # The folder's name is blank if the program itself has imported jax-triton 0.3.
        folder = cache.dir or cache.get_triton_dir("cache")
        if not _is_writable(Path(folder)):
            folder = stack.enter_context(tempfile.TemporaryDirectory())
        if folder != cache.dir:
            stack.enter_context(cache.scope())
            cache.dir = folder
        yield


def _is_writable(folder: Path) -> bool:
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return folder.is_dir() and os.access(folder, os.W_OK)
