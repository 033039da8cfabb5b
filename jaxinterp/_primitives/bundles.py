"""The tangent and pullback primitives, each of which evaluates several forms.

A tangent is the sum of its forms, and its transpose is a pullback, which has a result for each of
them. They exist so that a backend sees together the forms that it can serve in one pass. Wherever
that cannot be (over several devices, or under a further derivative) they fall apart into gathers,
scatters and contracts.
"""

import dataclasses
import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir, xla

from jaxinterp import _compat
from jaxinterp._backends import together
from jaxinterp._core import dtypes
from jaxinterp._core.form import Form, Skeleton
from jaxinterp._core.labels import Signature, loops
from jaxinterp._core.options import Options
from jaxinterp._primitives import lowering, transposes
from jaxinterp._primitives.calls import bind_form
from jaxinterp._primitives.define import jet, jvp_of, mapped_signature
from jaxinterp._sharding import placement


class _Part(NamedTuple):
    inputs: tuple[int, ...]  # places among the primitive's operands
    signature: Signature
    op: Skeleton

    def form(self, arrays: Sequence[Any]) -> Form:
        return self.op.with_arrays(self.signature, [arrays[i] for i in self.inputs])

    def __repr__(self) -> str:
        return f"{self.op} {self.signature}"


def bind_sum(forms: Sequence[Form], dtype: np.dtype, options: Options) -> Array:
    """The sum of forms whose unknowns have the same labels, rounded once to `dtype`."""
    if len(forms) == 1:
        narrow = dtype if dtypes.is_narrow(dtype) else None
        return bind_form(dataclasses.replace(forms[0], narrow_dtype=narrow), options)
    forms = [dataclasses.replace(form, narrow_dtype=None) for form in forms]
    if _is_explicit(forms):
        return _apart(forms, options, dtype)
    return _bind(_tangent_p, forms, options=options, dtype=dtype)


def bind_each(forms: Sequence[Form], options: Options) -> list[Array]:
    """The unknown of each form."""
    if len(forms) < 2 or _is_explicit(forms):
        return _apart(forms, options)
    return _bind(_pullback_p, forms, options=options)


def transpose_forms(
    forms: Sequence[Form], cotangents: Sequence[Any], options: Options
) -> list[Array | None]:
    """For each form, the cotangent of its linear operand, or None if that is zero."""
    results: list[Array | None] = [None] * len(forms)
    pending = {}
    for i, (form, cotangent) in enumerate(zip(forms, cotangents, strict=True)):
        linear = transposes.linear_operand(form)
        if linear is None or type(cotangent) is ad.Zero:
            continue
        if linear is form.weights:
            evaluate = functools.partial(bind_form, options=options)
            narrow = cotangent.dtype if dtypes.is_narrow(cotangent.dtype) else None
            form = dataclasses.replace(form, narrow_dtype=narrow)
            results[i] = transposes.weights_cotangent(form, cotangent, evaluate)
        else:
            pending[i] = transposes.transposed(form, linear, cotangent)
    found = bind_each([x.form for x in pending.values()], options)
    for (i, each), result in zip(pending.items(), found, strict=True):
        results[i] = each.finish(result)
    return results


def _is_explicit(forms: Sequence[Form]) -> bool:
    meshes = [jax.typeof(x).sharding.mesh for form in forms for x in form.arrays]
    return any(mesh.explicit_axes for mesh in (*meshes, jax.sharding.get_abstract_mesh()))


def _bind(primitive: Primitive, forms: Sequence[Form], **params: Any) -> Any:
    arrays = {id(x): x for form in forms for x in form.arrays}
    places = {key: place for place, key in enumerate(arrays)}
    parts = []
    for form in forms:
        form.check()
        parts.append(
            _Part(tuple(places[id(x)] for x in form.arrays), form.signature, form.skeleton)
        )
    operands = placement.vary_together(list(arrays.values()))
    return primitive.bind(*operands, parts=tuple(parts), **params)


# Each rule below serves both primitives. Only a tangent has the parameter `dtype`.


def _apart(forms: Sequence[Form], options: Options, dtype: np.dtype | None = None) -> Any:
    results = [bind_form(form, options) for form in forms]
    return results if dtype is None else functools.reduce(operator.add, results).astype(dtype)


def _decomposed(*arrays: Array, parts: Sequence[_Part], **params: Any) -> Any:
    return _apart([part.form(arrays) for part in parts], **params)


def _abstract_eval(*avals: Any, parts: Sequence[_Part], dtype: Any = None, **_: Any) -> Any:
    types = [placement.result_type([avals[i] for i in x.inputs], *x[1:]) for x in parts]
    return types if dtype is None else types[0].update(dtype=dtype)


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], **params: Any) -> Any:
    return jvp_of(functools.partial(_decomposed, **params), primals, tangents)


def _transpose(
    cotangent: Any, *primals: Any, parts: Sequence[_Part], options: Options, dtype: Any = None
) -> list[Any]:
    cotangents = cotangent if dtype is None else [cotangent] * len(parts)
    found = transpose_forms([part.form(primals) for part in parts], cotangents, options)
    results: list[Any] = [None] * len(primals)
    for part, result in zip(parts, found, strict=True):
        if result is not None:
            (i,) = (i for i in part.inputs if ad.is_undefined_primal(primals[i]))
            results[i] = result if results[i] is None else results[i] + result
    return results


def _batch(
    arrays: Sequence[Array],
    mapped: Sequence[int | None],
    *,
    parts: Sequence[_Part],
    options: Options,
    dtype: Any = None,
) -> Any:
    label = max(loops(*(axes for x in parts for axes in x.signature.inputs)), default=-1) + 1
    forms, positions = [], []
    for part in parts:
        signature = mapped_signature(part.signature, [mapped[i] for i in part.inputs], label)
        forms.append(part._replace(signature=signature).form(arrays))
        positions.append(signature.result.index(label) if label in signature.result else None)
    if dtype is None:
        return bind_each(forms, options), positions
    if len(set(positions)) == 1:
        return bind_sum(forms, dtype, options), positions[0]
    decomposed = functools.partial(_decomposed, parts=parts, options=options, dtype=dtype)
    return jax.vmap(decomposed, tuple(mapped))(*arrays), 0


def _without_unread(read: Sequence[bool], parts: Sequence[_Part]) -> tuple[list[int], Any]:
    """The operands and the parameters of a pullback that has only the results that are read."""
    parts = [part for part, kept in zip(parts, read, strict=True) if kept]
    used = sorted({i for part in parts for i in part.inputs})
    return used, tuple(x._replace(inputs=tuple(map(used.index, x.inputs))) for x in parts)


def _lower(platform: str | None, ctx: Any, *operands: Any, **params: Any) -> Any:
    parts, options, dtype = params["parts"], params["options"], params.get("dtype")
    explicit = any(aval.sharding.mesh.explicit_axes for aval in ctx.avals_out)
    ctx = _compat.without_varying_axes(ctx)
    if explicit or _compat.auto_devices(ctx) > 1 or any(x.size == 0 for x in ctx.avals_in):
        return lowering.lower_function(ctx, operands, functools.partial(_decomposed, **params))
    backend = lowering.backend_for(ctx, platform, options)

    def local(*arrays: Array) -> Any:
        forms = [part.form(arrays) for part in parts]
        if dtype is None:
            return together.evaluate_each(backend, forms, options)
        return together.evaluate_sum(backend, forms, dtype, options)

    return lowering.lower_function(ctx, operands, local)


def _define(name: str, multiple_results: bool) -> Primitive:
    primitive = Primitive(f"jaxinterp_{name}")
    primitive.multiple_results = multiple_results
    primitive.def_impl(functools.partial(xla.apply_primitive, primitive))
    primitive.def_abstract_eval(_abstract_eval)
    ad.primitive_jvps[primitive] = _jvp
    ad.primitive_transposes[primitive] = _transpose
    batching.primitive_batchers[primitive] = _batch
    _compat.register_jet_rule(primitive, functools.partial(jet, primitive))
    _compat.name_devices_if_cards_differ(primitive)
    for platform in lowering.PLATFORMS:
        mlir.register_lowering(primitive, functools.partial(_lower, platform), platform=platform)
    return primitive


_tangent_p, _pullback_p = _define("tangent", False), _define("pullback", True)
_compat.register_pruning(_pullback_p, "parts", _without_unread)
