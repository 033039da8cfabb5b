"""What all of the package's primitives share: shapes, vmap, jet and the way to a backend.

Each but those of `bundles.py` has one result and three parameters: a `Signature`, the `Options`,
and an `op` that says what it computes.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, xla

from jaxinterp import _compat
from jaxinterp._core.labels import Axes, Signature, loops
from jaxinterp._core.options import Options
from jaxinterp._primitives.lowering import Implementation, register_lowering
from jaxinterp._sharding import placement


def define(name: str, implementation: Implementation) -> Primitive:
    """A primitive with every rule but jvp and transpose."""
    primitive = Primitive(f"jaxinterp_{name}")
    primitive.def_impl(functools.partial(xla.apply_primitive, primitive))
    primitive.def_abstract_eval(_abstract_eval)
    batching.primitive_batchers[primitive] = functools.partial(_batch, primitive)
    _compat.register_jet_rule(primitive, functools.partial(jet, primitive))
    register_lowering(primitive, implementation)
    return primitive


def bind(
    primitive: Primitive, arrays: Sequence[Array], signature: Signature, op: Any, options: Options
) -> Array:
    arrays = placement.vary_together(arrays)
    return primitive.bind(*arrays, signature=signature, op=op, options=options)


def _abstract_eval(*avals: Any, signature: Signature, op: Any, **_: Any) -> Any:
    return placement.result_type(avals, signature, op)


def _batch(
    primitive: Primitive,
    arrays: Sequence[Array],
    mapped: Sequence[int | None],
    *,
    signature: Signature,
    **params: Any,
) -> tuple[Array, int]:
    label = max(loops(*signature.inputs), default=-1) + 1
    signature = mapped_signature(signature, mapped, label)
    return primitive.bind(*arrays, signature=signature, **params), signature.result.index(label)


def mapped_signature(signature: Signature, mapped: Sequence[int | None], label: int) -> Signature:
    """The signature with a new label at each input's mapped axis, and on the result if any is."""
    if all(position is None for position in mapped):
        return signature

    def insert(axes: Axes, position: int | None) -> Axes:
        return axes if position is None else (*axes[:position], label, *axes[position:])

    # A batching rule is not told `out_axes`, and a wrong guess costs a transpose. A caller who maps
    # only the last axis of a grid has channel-last data, so the new axis goes last. Otherwise it
    # goes first, which is vmap's default.
    channel_last = all(
        position is None or (position == len(axes) and any(a < 0 for a in axes) and i == 0)
        for i, (axes, position) in enumerate(zip(signature.inputs, mapped, strict=True))
    )
    return dataclasses.replace(
        signature,
        inputs=tuple(map(insert, signature.inputs, mapped)),
        result=insert(signature.result, len(signature.result) if channel_last else 0),
    )


def jvp_of(f: Callable[..., Any], primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
    """`jax.jvp`, for a rule whose tangents may be symbolic zeros."""
    moved = [i for i, tangent in enumerate(tangents) if type(tangent) is not ad.Zero]

    def at(*arrays: Array) -> Any:
        new = dict(zip(moved, arrays, strict=True))
        return f(*(new.get(i, x) for i, x in enumerate(primals)))

    return jax.jvp(at, [primals[i] for i in moved], [tangents[i] for i in moved])


def jet(
    primitive: Primitive, primals: Sequence[Array], series: Sequence[Sequence[Array]], **params: Any
) -> tuple[Any, Any]:
    """Taylor coefficients of each result, by differentiating along the inputs' polynomials."""

    def along(t: Array) -> Any:
        arrays = [
            x + sum(term * t.astype(x.dtype) ** k for k, term in enumerate(terms, 1))
            if jnp.issubdtype(x.dtype, jnp.inexact)
            else x
            for x, terms in zip(primals, series, strict=True)
        ]
        return primitive.bind(*arrays, **params)

    def derivative(f: Callable[[Array], Any]) -> Callable[[Array], Any]:
        return lambda t: jax.jvp(f, (t,), (jnp.ones_like(t),))[1]

    result = primitive.bind(*primals, **params)
    if not primitive.multiple_results and not jnp.issubdtype(result.dtype, jnp.inexact):
        return result, [jnp.zeros_like(result)] * len(series[0])
    f: Callable[[Array], Any] = along
    derivatives = []
    for _ in series[0]:
        f = derivative(f)
        derivatives.append(f(jnp.float32(0)))

    def coefficients(*own: Array) -> list[Array]:
        return [x / math.factorial(k) for k, x in enumerate(own, 1)]

    return result, jax.tree.map(coefficients, *derivatives)
