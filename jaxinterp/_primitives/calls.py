"""The gather, scatter and contract primitives, each of which evaluates one form."""

from collections.abc import Sequence

from jax import Array

from jaxinterp._backends import dispatch
from jaxinterp._backends.protocol import Backend
from jaxinterp._core.form import Form, Skeleton
from jaxinterp._core.labels import Signature
from jaxinterp._core.options import Options
from jaxinterp._primitives.define import bind, define


def bind_form(form: Form, options: Options) -> Array:
    form.check()
    return bind(PRIMITIVES[form.kind], form.arrays, form.signature, form.skeleton, options)


def _implementation(
    backend: Backend, arrays: Sequence[Array], signature: Signature, op: Skeleton, options: Options
) -> Array:
    return dispatch.evaluate(backend, op.with_arrays(signature, arrays), options)


PRIMITIVES = {kind: define(kind, _implementation) for kind in ("gather", "scatter", "contract")}
