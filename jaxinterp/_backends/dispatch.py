"""Which backend serves a call."""

import dataclasses
import functools
import importlib
import os
import warnings
from typing import TYPE_CHECKING, Protocol, cast

from jax import Array

from jaxinterp._core.form import Form

if TYPE_CHECKING:
    from jaxinterp._core.spline_filter import Filter

NAMES = ("native", "triton", "reference")
_FASTEST = {"cpu": "native", "cuda": "triton"}
_DEFAULT = os.environ.get("JAXINTERP_BACKEND") or None


@dataclasses.dataclass(frozen=True)
class Options:
    """The caller's choices. `backend` is None for the fastest that can serve each call."""

    backend: str | None
    deterministic: bool

    @classmethod
    def parse(cls, backend: str | None, deterministic: bool) -> "Options":
        name = _DEFAULT if backend is None else backend
        if name is not None and name not in NAMES:
            source = "JAXINTERP_BACKEND" if backend is None else "backend"
            raise ValueError(f"{source} must be one of {NAMES} or None, not {name!r}")
        return cls(name, bool(deterministic))


class Backend(Protocol):
    """The modules `_native`, `_triton` and `_reference`. Arrays are one device's, never empty."""

    def unavailable(self, platform: str | None) -> str | None:
        """Why the backend cannot run on this platform, or None if it can."""

    def solve(self, form: Form, options: Options) -> Array: ...

    def spline_filter(self, array: Array, axis: int, op: "Filter") -> Array: ...


def load(name: str) -> Backend:
    module = name if name == "reference" else f"{name}.backend"
    return cast(Backend, importlib.import_module(f"jaxinterp._backends.{module}"))


def choose(options: Options, platform: str | None, exporting: bool) -> Backend:
    """The named backend, which must be able to run, or else the fastest that can."""
    if options.backend is not None:
        if reason := load(options.backend).unavailable(platform):
            raise RuntimeError(f"the {options.backend} backend cannot run: {reason}")
        return load(options.backend)
    # An exported program must run where this package is not installed.
    if exporting or platform not in _FASTEST:
        return load("reference")
    return _fastest(platform)


@functools.cache
def _fastest(platform: str) -> Backend:
    name = _FASTEST[platform]
    if reason := load(name).unavailable(platform):
        warnings.warn(
            f"jaxinterp is running its slower pure-JAX fallback, because the {name} backend "
            f"cannot run: {reason}",
            RuntimeWarning,
            stacklevel=2,
        )
        return load("reference")
    return load(name)


def kernels_serve(form: Form, options: Options) -> bool:
    """Whether the kernels cover this form. If they do not and were named, raises."""
    rank = max(len(factor.stencil.extents) for factor in form.factors)
    if rank > 3:
        reason = f"interpolates along 1, 2 or 3 axes, not {rank}"
    elif form.kind != "gather" and form.real_dtype.kind != "f":
        reason = f"sums floating-point values, not {form.dtype}"
    else:
        return True
    if options.backend is not None:
        raise NotImplementedError(
            f"the {options.backend} backend {reason}: use backend=None or 'reference'"
        )
    return False
