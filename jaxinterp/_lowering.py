"""From a primitive to the backend that computes it."""

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import mlir

from jaxinterp import _backends
from jaxinterp._backends import Backend, Options
from jaxinterp._labelled import Signature

Implementation = Callable[[Backend, Sequence[Array], Signature, Any, Options], Array]
"""Computes a primitive on one device's arrays, given its parameters."""


def register_lowering(primitive: Primitive, implementation: Implementation) -> None:
    def register(platform: str | None) -> None:
        def lower(ctx: Any, *operands: Any, signature: Signature, op: Any, options: Options) -> Any:
            exporting = ctx.module_context.lowering_parameters.for_export
            backend = _backends.choose(options, platform, exporting)

            def local(*arrays: Array) -> Array:
                if any(x.size == 0 for x in arrays):
                    shape = signature.result_shape([x.shape for x in arrays])
                    return jnp.zeros(shape, signature.dtype)
                return implementation(backend, arrays, signature, op, options)

            return mlir.lower_fun(local, multiple_results=False)(ctx, *operands)

        mlir.register_lowering(primitive, lower, platform=platform)

    for platform in (None, "cpu", "cuda"):
        register(platform)
