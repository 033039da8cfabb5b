"""The primitive that adds `cval` to a lookup whose derivatives are being taken."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.interpreters import ad

from jaxinterp._backends.protocol import Backend
from jaxinterp._core import outside
from jaxinterp._core.labels import Operand, Signature, label_broadcast
from jaxinterp._core.options import Options
from jaxinterp._core.stencil import Stencil, Term
from jaxinterp._primitives.define import bind, define


def cval_share(cval: Array, components: Sequence[Array], stencil: Stencil, term: Term) -> Array:
    """`outside.cval_share`, with derivatives that keep a NaN `cval` out where it has no weight."""
    shape = jnp.broadcast_shapes(cval.shape, *(x.shape for x in components))
    axes = tuple(range(len(shape)))
    operands = [label_broadcast(x, axes, shape) for x in (cval, *components)]
    signature = Signature(tuple(x.axes for x in operands), axes, (), cval.dtype)
    arrays = [x.array for x in operands]
    return bind(_cval_p, arrays, signature, (stencil, term), Options("reference", True))


def _aligned(arrays: Sequence[Any], signature: Signature) -> list[Any]:
    return [
        x if type(x) is ad.Zero else Operand(axes, x).aligned(signature.result)
        for axes, x in zip(signature.inputs, arrays, strict=True)
    ]


def _implementation(
    _: Backend, arrays: Sequence[Array], signature: Signature, op: tuple[Stencil, Term], __: Options
) -> Array:
    cval, *components = _aligned(arrays, signature)
    return outside.cval_share(cval, components, *op)


def _jvp(
    primals: Sequence[Array], tangents: Sequence[Any], *, signature: Signature, op: Any, **_: Any
) -> tuple[Array, Array]:
    cval, *components = _aligned(primals, signature)
    cval_tangent, *velocities = _aligned(tangents, signature)
    stencil, term = op
    result = cval_share(cval, components, stencil, term)
    tangent = jnp.zeros_like(result)
    if type(cval_tangent) is not ad.Zero:
        weight = cval_share(jnp.ones_like(cval), components, stencil, term)
        tangent += cval_tangent * jnp.where(jnp.isnan(weight), 0, weight)
    for axis, velocity in enumerate(velocities):
        raised = stencil.raised(term, axis)
        if raised and type(velocity) is not ad.Zero and velocity.dtype != jax.dtypes.float0:
            tangent += cval_share(cval, components, stencil, raised) * velocity.astype(cval.dtype)
    return result, tangent


# Not a `custom_jvp`, which `jet` cannot trace.
_cval_p = define("cval", _implementation)
ad.primitive_jvps[_cval_p] = _jvp
