"""From a primitive to the backend that computes it, on each device."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import mlir

from jaxinterp import _compat
from jaxinterp._backends import dispatch
from jaxinterp._backends.protocol import Backend, Target
from jaxinterp._backends.reference.backend import Reference
from jaxinterp._core import dtypes
from jaxinterp._core.labels import Signature
from jaxinterp._core.options import Options
from jaxinterp._sharding import partition
from jaxinterp._sharding.call import Call
from jaxinterp._version import __version__

Implementation = Callable[[Backend, Sequence[Array], Signature, Any, Options], Array]
"""Computes a primitive on one device's arrays, given its parameters."""

PLATFORMS = (None, "cpu", "cuda")


def register_lowering(primitive: Primitive, implementation: Implementation) -> None:
    _compat.name_devices_if_cards_differ(primitive)
    for platform in PLATFORMS:
        rule = functools.partial(_lower, primitive, implementation, platform)
        mlir.register_lowering(primitive, rule, platform=platform)


def _lower(
    primitive: Primitive,
    implementation: Implementation,
    platform: str | None,
    ctx: Any,
    *operands: Any,
    signature: Signature,
    op: Any,
    options: Options,
) -> Any:
    exporting, devices = _compat.is_export(ctx), _compat.auto_devices(ctx)
    backend = backend_for(ctx, platform, options)
    again = functools.partial(primitive.bind, signature=signature, op=op, options=options)
    empty = any(aval.size == 0 for aval in ctx.avals_in)

    def local(*arrays: Array) -> Array:
        if empty:
            return jnp.zeros(ctx.avals_out[0].shape, signature.dtype)
        own = Reference(devices=devices) if backend.name == "reference" else backend
        return implementation(own, arrays, signature, op, options)

    # What varies inside a `shard_map` matters to derivatives alone, which are taken by now.
    ctx = _compat.without_varying_axes(ctx)
    # Only the reference backend reads a shard of a grid, and a named backend is never replaced.
    shards_grids = options.backend in (None, "reference") and not empty
    call = Call(signature, op, [*ctx.avals_in, *ctx.avals_out], shards_grids)

    if ctx.avals_out[0].sharding.mesh.explicit_axes:
        return partition.over_explicit_axes(ctx, operands, again, call)
    # XLA shards elementwise code well unaided. A partitioning rule is a call back into Python,
    # which neither an exported program nor Triton's interpreter, itself such a call, can contain.
    elementwise = not (call.form or call.filtered)
    interpreted = options.backend == "triton" and platform == "cpu"
    if devices > 1 and not (empty or elementwise or exporting or interpreted):
        params = repr((__version__, primitive, signature, op, options, platform, backend.name))
        return partition.over_auto_axes(ctx, operands, again, call, params)
    return lower_function(ctx, operands, local)


def backend_for(ctx: Any, platform: str | None, options: Options) -> Backend:
    target = Target(platform, _compat.lowering_device(ctx), _compat.is_export(ctx))
    return dispatch.choose(options, target)


def lower_function(ctx: Any, operands: Sequence[Any], f: Callable[..., Any]) -> Any:
    """Lowers a primitive as the function `f` of its operands."""
    # A shard may be lowered on one of XLA's threads, which no `with jax.enable_x64()` reaches.
    wide = any(dtypes.is_wide(aval.dtype) for aval in (*ctx.avals_in, *ctx.avals_out))
    with jax.enable_x64(wide or jax.enable_x64.value):
        return mlir.lower_fun(lambda *arrays: jax.tree.leaves(f(*arrays)))(ctx, *operands)
