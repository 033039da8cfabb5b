"""Every use of JAX's internals and of its experimental modules. It imports nothing of ours.

Those modules are imported where they are used, so that losing one breaks only its own feature.
"""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import mlir


def register_jet_rule(primitive: Primitive, rule: Callable[..., Any]) -> None:
    """Does nothing on a JAX that has dropped `jet`."""
    with contextlib.suppress(ImportError):
        from jax.experimental.jet import jet_rules

        jet_rules[primitive] = rule


def buffer_callback(callback: Callable[..., None], result: Any) -> Callable[..., Any]:
    """A function that hands XLA's own buffers to a Python callback."""
    from jax.experimental.buffer_callback import buffer_callback

    return buffer_callback(callback, result)


def is_export(ctx: Any) -> bool:
    """Whether a lowering rule is running for `jax.export`."""
    return ctx.module_context.lowering_parameters.for_export


def lowering_device(ctx: Any) -> Any:
    """One of the devices that a lowering rule is compiling for, or None if JAX does not tell."""
    devices = getattr(ctx.module_context.axis_context, "device_assignment", None)
    return devices[0] if devices else None


def without_varying_axes(ctx: Any) -> Any:
    """A lowering context whose operands no longer say over which manual axes they vary."""
    plain = [jax.core.ShapedArray(x.shape, x.dtype, sharding=x.sharding) for x in ctx.avals_in]
    return dataclasses.replace(ctx, avals_in=plain)


def enclosing_shard_map(ctx: Any) -> Any:
    """The `mesh` and `manual_axes` of the `shard_map` around a lowering rule, or None."""
    context = ctx.module_context.axis_context
    return context if isinstance(context, mlir.SPMDAxisContext) else None


def auto_devices(ctx: Any) -> int:
    """Over how many devices XLA may divide a lowering rule's operands further."""
    if outer := enclosing_shard_map(ctx):
        return math.prod(n for x, n in outer.mesh.shape.items() if x not in outer.manual_axes)
    return ctx.module_context.axis_context.num_devices


def sharding_rule(
    arrays: Sequence[Sequence[str]], summed: Sequence[str], whole: Sequence[str]
) -> Any:
    """Shardy's rule for a call, given a name for each axis of its inputs and then of its result."""
    from jax.experimental.custom_partitioning import ArrayMapping, SdyShardingRule

    *inputs, result = (ArrayMapping(*factors) for factors in arrays)
    return SdyShardingRule(
        tuple(inputs),
        (result,),
        reduction_factors=tuple(summed),
        need_replication_factors=tuple(whole),
    )


def lower_partitioned(
    ctx: Any,
    operands: Sequence[Any],
    call: Callable[..., Any],
    partition: Callable[..., Any],
    infer: Callable[..., Any],
    rule: Any,
    identity: str,
) -> Any:
    """Lowers `call` under `custom_partitioning`, with `identity` in the compilation cache's key."""
    from jax.experimental.custom_partitioning import custom_partitioning
    from jax.experimental.xla_metadata import set_xla_metadata

    partitioned = custom_partitioning(lambda *arrays: call(*arrays))
    partitioned.def_partition(partition, infer, decode_shardings=False, sharding_rule=rule)

    def identified(*arrays: Any) -> Any:
        with set_xla_metadata(jaxinterp=identity):
            return partitioned(*arrays)

    # `custom_partitioning` wants a list of devices, which JAX withholds from a lowering rule.
    # Only its length matters when shardings are not decoded.
    devices = auto_devices(ctx)
    context = mlir.ShardingContext(devices, (jax.local_devices()[0],) * devices)
    ctx = dataclasses.replace(ctx, module_context=ctx.module_context.replace(axis_context=context))
    return mlir.lower_fun(identified, multiple_results=False)(ctx, *operands)


def shard_numbers(array: Any, devices: int) -> np.ndarray:
    """`[axis, device]`: the number of the shard that a device holds along an axis."""
    sharding = array.sharding._to_xla_hlo_sharding(array.ndim)
    if not sharding.is_tiled():
        return np.zeros((array.ndim, devices), int)
    places = np.argsort(sharding.tile_assignment_devices())
    return np.array(np.unravel_index(places, sharding.tile_assignment_dimensions()))[: array.ndim]
