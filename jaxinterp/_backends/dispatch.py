"""Which backend serves a call, and the rewrites that turn a form into one that it takes."""

import functools
import warnings
from collections.abc import Callable

from jax import Array

from jaxinterp._backends import rewrites
from jaxinterp._backends.layout import summable
from jaxinterp._backends.native.backend import Native
from jaxinterp._backends.protocol import Backend, Target
from jaxinterp._backends.reference.backend import Reference
from jaxinterp._backends.triton.backend import Triton
from jaxinterp._core.form import Form
from jaxinterp._core.labels import loops
from jaxinterp._core.options import BackendName, Options

Rewrite = Callable[[Form, rewrites.Evaluate], Array]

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
    backend, rewrite = route(backend, form, options)
    if rewrite is None:
        return backend.evaluate(form, options)
    return rewrite(form, functools.partial(evaluate, backend, options=options))


def route(backend: Backend, form: Form, options: Options) -> tuple[Backend, Rewrite | None]:
    """The backend that serves a form, and the first rewrite that it needs, if any."""
    refusal = backend.refusal(form)
    if refusal and options.backend:
        raise NotImplementedError(
            f"the {backend.name} backend {refusal}: use backend=None or 'reference'"
        )
    if refusal:
        backend = Reference()
    elif _needs_coordinates(backend, form):
        return backend, rewrites.without_ramps
    elif not options.backend and backend.slower_than_xla(form):
        backend = Reference()
    return backend, _rewrite(backend, form)


def _rewrite(backend: Backend, form: Form) -> Rewrite | None:
    if _needs_coordinates(backend, form):
        return rewrites.without_ramps
    if not backend.wraps_coordinates and any(x.stencil.wraps for x in form.factors):
        return rewrites.wrapped_first
    if any(map(rewrites.is_scaled_copy, form.factors)):
        return rewrites.scales_as_weights
    rewrite = (
        rewrites.by_terms if rewrites.has_many_directions(form) else _arithmetic(backend, form)
    )
    if (form.narrow_dtype or form.has_narrow_values) and (rewrite or not backend.narrows(form)):
        return rewrites.widened
    return rewrite


def _arithmetic(backend: Backend, form: Form) -> Rewrite | None:
    """A rewrite that computes with the values or the result, which must not be narrow."""
    copies = form.kind == "contract" and form.primary.stencil.basis.taps == 1
    if copies and not backend.contracts_single_taps(form):
        return rewrites.contract_as_gather
    if form.cofactors and not form.adds and not backend.fuses(form):
        return rewrites.unfused
    if form.weights and not backend.weighs(form):
        return rewrites.unweighted
    sums = form.kind == "gather" and form.summed_points
    if sums and not (summable(form) and backend.sums_points(form)):
        return rewrites.unweighted
    if form.cval and not backend.adds_cval(form):
        return rewrites.cval_apart
    if form.dtype.kind == "c" and not backend.reads_complex:
        return rewrites.by_parts
    return None


def _needs_coordinates(backend: Backend, form: Form) -> bool:
    """Whether the form has ramps that the backend cannot follow."""
    ramps = [(x, x.ramp) for x in form.factors if x.ramp]
    for factor, ramp in ramps:
        # `vmap` can add labels to an index, in a `cond` or a `while_loop`.
        others = loops(ramp.origin.axes, ramp.step.axes, factor.grid.axes)
        straight = len(ramp.index.axes) == 1 and ramp.index.axes[0] not in others
        moved = ramp.directed and factor.direction is not form.unknown
        if not straight or moved or factor.stencil.wraps:
            return True
    return bool(ramps) and not backend.follows_ramps(form)
