"""Loads the C++ kernels and registers them with XLA.

That happens on import, because a saved program can call them without any lowering before it.
"""

import contextlib
import ctypes
import dataclasses
import hashlib
import itertools
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import jax

_FILE = "libjaxinterp_cpu.so"
_HANDLERS = {"gather": "form", "scatter": "form", "contract": "form", "spline_filter": "filter"}
# The checkout, or the folder of installed packages.
_ROOT = Path(__file__).parents[3]


def target(kind: str) -> str:
    """The name of a kernel's custom call."""
    return f"jaxinterp_{kind}"


def problem() -> str | None:
    """Why the kernels cannot be used, or None if they are ready."""
    return _library if isinstance(_library, str) else None


def sources_digest() -> str:
    """Of what the library was built from. It runs only calls that name this."""
    return hashlib.sha256(_loaded().jaxinterp_sources()).hexdigest()


def instruction_sets() -> tuple[str, ...]:
    """Those that this processor can run, from the baseline to the fastest."""
    if problem():
        return ()
    names = map(_loaded().jaxinterp_instruction_set, itertools.count())
    return tuple(name.decode() for name in itertools.takewhile(bool, names))


def select(name: str) -> None:
    """Runs later calls, already compiled ones too, on this instruction set."""
    names = instruction_sets()
    if name not in names:
        raise ValueError(f"JAXINTERP_ISA must be one of {names} on this processor, not {name!r}")
    _loaded().jaxinterp_select(names.index(name))


def selected() -> str:
    return _loaded().jaxinterp_selected().decode()


def calls() -> int:
    """How many times a kernel has been launched."""
    return _loaded().jaxinterp_calls()


def take_routes() -> set[str]:
    """Which of `kernels/cpu/runtime/routes.h` have been taken since this was last called."""
    taken, names = _loaded().jaxinterp_take_routes(), _loaded().jaxinterp_route_names().decode()
    return {name for bit, name in enumerate(names.split(",")) if taken >> bit & 1}


def take_peak_scratch() -> int:
    """The most bytes that the kernels have held at once, since this was last called."""
    return _loaded().jaxinterp_take_peak_scratch()


@dataclasses.dataclass
class Parallelism:
    """Seconds spent in the kernels, and on their longest chain of tasks and serial code."""

    work: float = 0
    span: float = 0


@contextlib.contextmanager
def count_parallelism(threads: int) -> Iterator[Parallelism]:
    """Cuts the calls inside into tasks for this many threads, and times each task on one."""
    counted, work, span = Parallelism(), ctypes.c_double(), ctypes.c_double()
    _loaded().jaxinterp_meter(threads, ctypes.byref(work), ctypes.byref(span))
    try:
        yield counted
    finally:
        _loaded().jaxinterp_meter(0, ctypes.byref(work), ctypes.byref(span))
        counted.work, counted.span = work.value, span.value


def _loaded() -> ctypes.CDLL:
    if isinstance(_library, str):
        raise RuntimeError(_library)
    return _library


def _changed_source(library: ctypes.CDLL) -> str | None:
    """A file here that differs from the one that was compiled. A wheel has only the Python one."""
    if not hasattr(library, "jaxinterp_sources"):
        return "an older release"
    library.jaxinterp_sources.restype = ctypes.c_char_p
    for name, digest in re.findall(r"(\S+)=(\S+)", library.jaxinterp_sources().decode()):
        path = _ROOT / name
        if path.exists() and hashlib.sha256(path.read_bytes()).hexdigest() != digest:
            return f"another {name}"
    return None


def _load() -> ctypes.CDLL | str:
    paths = (Path(folder, _FILE) for folder in sys.modules["jaxinterp"].__path__)
    path = next((path for path in paths if path.exists()), None)
    if path is None:
        return f"{_FILE} was not built. Install GCC or Clang, then reinstall jaxinterp"
    try:
        library = ctypes.CDLL(str(path))
    except OSError as error:
        return f"{path} failed to load: {error}"
    if changed := _changed_source(library):
        return f"{path} was built from other sources ({changed}). Reinstall jaxinterp"

    # XLA would accept a handler that is too new, and then fail to start its CPU backend.
    built = (library.jaxinterp_ffi_major(), library.jaxinterp_ffi_minor())
    header = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text(encoding="utf-8")
    running = tuple(map(int, re.findall(r"#define XLA_FFI_API_M(?:AJ|IN)OR (\d+)", header)))
    if built[0] != running[0] or built > running:
        return f"it was built for XLA's FFI {built} but jaxlib has {running}. Reinstall jaxinterp"

    for function in (library.jaxinterp_instruction_set, library.jaxinterp_select):
        function.argtypes = [ctypes.c_size_t]
    for name in ("instruction_set", "selected", "route_names"):
        getattr(library, f"jaxinterp_{name}").restype = ctypes.c_char_p
    library.jaxinterp_calls.restype = library.jaxinterp_take_peak_scratch.restype = ctypes.c_int64
    for kind, handler in _HANDLERS.items():
        capsule = jax.ffi.pycapsule(getattr(library, f"jaxinterp_{handler}"))
        jax.ffi.register_ffi_target(target(kind), capsule, platform="cpu")
    return library


_library = _load()
if os.environ.get("JAXINTERP_ISA") and not problem():
    select(os.environ["JAXINTERP_ISA"])
