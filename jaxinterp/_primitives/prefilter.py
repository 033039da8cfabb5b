"""The primitive that runs the spline filter along one axis."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from jax import Array, lax
from jax.interpreters import ad

from jaxinterp._backends.protocol import Backend
from jaxinterp._core.labels import Signature, core
from jaxinterp._core.options import Options
from jaxinterp._core.spline_filter import Filter
from jaxinterp._primitives.define import bind, define
from jaxinterp._sharding import placement


def filter_along(array: Array, axis: int, op: Filter, options: Options) -> Array:
    axes = tuple(core(0) if i == axis else i for i in range(array.ndim))
    signature = Signature((axes,), axes, (array.shape[axis],), array.dtype)
    return bind(_filter_p, [array], signature, op, options)


def _implementation(
    backend: Backend, arrays: Sequence[Array], signature: Signature, op: Filter, options: Options
) -> Array:
    (axes,) = signature.inputs
    filtered = backend.spline_filter(arrays[0], axes.index(core(0)), op)
    return lax.transpose(filtered, [axes.index(label) for label in signature.result])


def _transpose(
    cotangent: Array, x: Any, *, signature: Signature, op: Filter, options: Options
) -> list[Array]:
    swapped = dataclasses.replace(signature, inputs=(signature.result,), result=signature.inputs[0])
    op = dataclasses.replace(op, transposed=not op.transposed)
    result = bind(_filter_p, [cotangent], swapped, op, options)
    return [placement.as_cotangent(result, x.aval)]


_filter_p = define("spline_filter", _implementation)
ad.deflinear2(_filter_p, _transpose)
