"""Which backend serves a call, and the rewrites that turn a form into one that it takes."""

import functools
import warnings
from collections.abc import Callable

from jax import Array

from jaxinterp._backends import rewrites
from jaxinterp._backends.native.backend import Native
from jaxinterp._backends.protocol import Backend, Target
from jaxinterp._backends.reference.backend import Reference
from jaxinterp._backends.triton.backend import Triton
from jaxinterp._core.form import Form
from jaxinterp._core.options import BackendName, Options

BACKENDS: dict[BackendName, Callable[[Target], Backend]] = {
    "native": Native,
    "triton": Triton,
    "reference": lambda _: Reference(),
}
_FASTEST: dict[str | None, BackendName] = {"cpu": "native", "cuda": "triton"}


def choose(options: Options, target: Target) -> Backend:
    """The named backend, which must be able to run, or else the fastest that can."""
    # An exported program must run where this package is not installed.
    fastest = "reference" if target.exporting else _FASTEST.get(target.platform, "reference")
    backend = BACKENDS[options.backend or fastest](target)
    if reason := backend.unavailable():
        problem = f"the {backend.name} backend cannot run: {reason}"
        if options.backend:
            raise RuntimeError(problem)
        _warn_once(f"jaxinterp is running its slower pure-JAX fallback, because {problem}")
        return Reference()
    return backend


@functools.cache
def _warn_once(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=2)


def evaluate(backend: Backend, form: Form, options: Options) -> Array:
    """The form's unknown, from this backend as far as it serves the form."""
    refusal = backend.refusal(form)
    if refusal and options.backend:
        raise NotImplementedError(
            f"the {backend.name} backend {refusal}: use backend=None or 'reference'"
        )
    if refusal or (not options.backend and backend.slower_than_xla(form)):
        backend = Reference()

    simpler = functools.partial(evaluate, backend, options=options)
    if not isinstance(backend, Reference) and any(x.stencil.wraps for x in form.factors):
        return rewrites.wrapped_first(form, simpler)  # no kernel reads `Extent.wraps`
    if form.cofactors and not backend.fuses(form):
        return rewrites.unfused(form, simpler)
    if form.cval and not backend.adds_cval(form):
        return rewrites.cval_apart(form, simpler)
    if form.dtype.kind == "c" and not backend.reads_complex:
        return rewrites.by_parts(form, simpler)
    return backend.evaluate(form, options)
