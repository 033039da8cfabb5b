"""Loads the C++ kernels and registers them with XLA."""

import ctypes
import functools
import itertools
import os
import re
import sys
from pathlib import Path

import jax

_FILE = "libjaxinterp_cpu.so"
_HANDLERS = {"gather": "form", "scatter": "form", "contract": "form", "spline_filter": "filter"}


def target(kind: str) -> str:
    """The name of a kernel's custom call."""
    return f"jaxinterp_{kind}"


def problem() -> str | None:
    """Why the kernels cannot be used, or None if they are ready."""
    library = _load()
    return library if isinstance(library, str) else None


def instruction_sets() -> tuple[str, ...]:
    """Those that this processor can run, from the baseline to the fastest."""
    library = _load()
    return () if isinstance(library, str) else _instruction_sets(library)


def select(name: str) -> None:
    """Runs later calls, already compiled ones too, on this instruction set."""
    _select(_loaded(), name)


def selected() -> str:
    return _loaded().jaxinterp_selected().decode()


def calls() -> int:
    """How many times a kernel has been launched."""
    return _loaded().jaxinterp_calls()


def take_peak_scratch() -> int:
    """The most bytes that the kernels have held at once, since this was last called."""
    return _loaded().jaxinterp_take_peak_scratch()


def _loaded() -> ctypes.CDLL:
    library = _load()
    if isinstance(library, str):
        raise RuntimeError(library)
    return library


@functools.cache
def _load() -> ctypes.CDLL | str:
    paths = (Path(folder, _FILE) for folder in sys.modules["jaxinterp"].__path__)
    path = next((path for path in paths if path.exists()), None)
    if path is None:
        return f"{_FILE} was not built. Install GCC or Clang, then reinstall jaxinterp"
    try:
        library = ctypes.CDLL(str(path))
    except OSError as error:
        return f"{path} failed to load: {error}"

    # XLA would accept a handler that is too new, and then fail to start its CPU backend.
    built = (library.jaxinterp_ffi_major(), library.jaxinterp_ffi_minor())
    header = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text()
    running = tuple(map(int, re.findall(r"#define XLA_FFI_API_M(?:AJ|IN)OR (\d+)", header)))
    if built[0] != running[0] or built > running:
        return f"it was built for XLA's FFI {built} but jaxlib has {running}. Reinstall jaxinterp"

    library.jaxinterp_instruction_set.argtypes = library.jaxinterp_select.argtypes = [
        ctypes.c_size_t
    ]
    library.jaxinterp_instruction_set.restype = library.jaxinterp_selected.restype = ctypes.c_char_p
    library.jaxinterp_calls.restype = library.jaxinterp_take_peak_scratch.restype = ctypes.c_int64
    if name := os.environ.get("JAXINTERP_ISA"):
        _select(library, name)
    for kind, handler in _HANDLERS.items():
        capsule = jax.ffi.pycapsule(getattr(library, f"jaxinterp_{handler}"))
        jax.ffi.register_ffi_target(target(kind), capsule, platform="cpu")
    return library


def _instruction_sets(library: ctypes.CDLL) -> tuple[str, ...]:
    names = map(library.jaxinterp_instruction_set, itertools.count())
    return tuple(name.decode() for name in itertools.takewhile(bool, names))


def _select(library: ctypes.CDLL, name: str) -> None:
    names = _instruction_sets(library)
    if name not in names:
        raise ValueError(f"JAXINTERP_ISA must be one of {names} on this processor, not {name!r}")
    library.jaxinterp_select(names.index(name))
