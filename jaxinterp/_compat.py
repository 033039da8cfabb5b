"""Every use of JAX's internals and of its experimental modules. It imports nothing of ours.

Those modules are imported where they are used, so that losing one breaks only its own feature.
"""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import mlir, partial_eval


def register_jet_rule(primitive: Primitive, rule: Callable[..., Any]) -> None:
    """Does nothing on a JAX that has dropped `jet`."""
    with contextlib.suppress(ImportError):
        from jax.experimental.jet import jet_rules

        jet_rules[primitive] = rule


def register_pruning(
    primitive: Primitive, name: str, prune: Callable[[Sequence[bool], Any], tuple[list[int], Any]]
) -> None:
    """Lets dead-code elimination drop some of a primitive's results.

    `prune` takes which results are read and the parameter `name`. It gives the places of the
    operands that are still needed, and the parameter's new value.
    """

    def rule(read: Sequence[bool], *others: Any) -> tuple[list[bool], Any]:
        equation = others[-1]  # jax 0.12 passes which operands are live before it
        used, value = prune(read, equation.params[name])
        pruned = equation.replace(
            invars=[equation.invars[i] for i in used],
            outvars=[x for x, kept in zip(equation.outvars, read, strict=True) if kept],
            params={**equation.params, name: value},
        )
        return [i in used for i in range(len(equation.invars))], pruned if any(read) else None

    partial_eval.dce_rules[primitive] = rule


class Slice(NamedTuple):
    array: Any
    axis: int
    position: int


def slice_origin(component: Any) -> Slice | None:
    """The slice that a tracer is known to be, if a stack would put it back on the same axis.

    JAX has no public way to ask this. Were its tracers to change, the answer would be None, which
    costs a copy and changes no result.
    """
    staged = component
    while isinstance(staged, jax.core.Tracer) and not hasattr(staged, "parent"):
        # Differentiation and vmap each wrap the tracer that records the program.
        staged = getattr(staged, "primal", getattr(staged, "val", None))
    name, params, operand = _producer(staged)
    if operand is None:
        return None
    axis = staged.ndim - component.ndim  # the first axis that vmap does not hide

    if name == "unstack" and params["axis"] == axis:
        return Slice(operand, axis, staged.parent.outvars.index(staged.val))
    if name == "squeeze" and tuple(params["dimensions"]) == (axis,):
        name, params, array = _producer(operand)
        if name == "slice" and array.shape[:axis] + array.shape[axis + 1 :] == staged.shape:
            return Slice(array, axis, params["start_indices"][axis])
    return None


def _producer(tracer: Any) -> tuple[str, dict[str, Any], Any]:
    """The primitive that made a tracer, its parameters and its only operand, where JAX tells."""
    equation: Any = getattr(tracer, "parent", None)
    operands: Any = getattr(equation, "in_tracers", ())
    if len(operands) != 1:
        return "", {}, None
    return equation.primitive.name, equation.params, operands[0]


def buffer_callback(callback: Callable[..., None], result: Any) -> Callable[..., Any]:
    """A function that hands XLA's own buffers to a Python callback."""
    from jax.experimental.buffer_callback import buffer_callback

    return buffer_callback(callback, result)


def is_export(ctx: Any) -> bool:
    """Whether a lowering rule is running for `jax.export`."""
    return ctx.module_context.lowering_parameters.for_export


def lowering_device(ctx: Any) -> Any:
    """One of the devices that a lowering rule is compiling for, or None if JAX does not tell."""
    module = ctx.module_context
    if assigned := getattr(module.axis_context, "device_assignment", None):
        return assigned[0]
    # JAX names the devices only to a few primitives, but always gives their client. One that
    # compiles ahead of time for another machine has no local devices.
    devices = module.backend and (module.backend.local_devices() or module.backend.devices())
    kinds = {getattr(device, "compute_capability", None) for device in devices or ()}
    return devices[0] if len(kinds) == 1 else None


def name_devices_if_cards_differ(primitive: Primitive) -> None:
    """Has JAX tell this primitive's lowering rule its devices, if the GPUs are of several kinds."""
    with contextlib.suppress(ImportError):
        from jax._src.dispatch import prim_requires_devices_during_lowering

        prim_requires_devices_during_lowering.add(_IfCardsDiffer(primitive))  # type: ignore[arg-type]


@dataclasses.dataclass(frozen=True, eq=False)
class _IfCardsDiffer:
    """Stands for a primitive in a set, but only on such a machine.

    A true member of that set could never be lowered for an `AbstractMesh`. JAX looks into the set
    as it lowers, so deciding then starts no backend at import or while tracing.
    """

    primitive: Primitive

    def __hash__(self) -> int:
        return hash(self.primitive)

    def __eq__(self, other: object) -> bool:
        if other is not self.primitive or not cuda_plugin():
            return False
        try:
            return len({x.compute_capability for x in jax.local_devices(backend="cuda")}) > 1
        except RuntimeError:
            return False


class CudaPlugin(NamedTuple):
    folder: Path
    cuda_major: int


def cuda_plugin() -> CudaPlugin | None:
    """The package that holds jaxlib's Triton launcher, or None if there is none for this jaxlib."""
    from jaxlib import gpu_triton

    if not (module := gpu_triton._cuda_triton):
        return None
    folder = Path(str(module.__file__)).parent  # such as jax_cuda13_plugin
    return CudaPlugin(folder, int("0" + "".join(filter(str.isdigit, folder.name))))


def cuda_driver_major() -> int | None:
    """The newest major release of CUDA that the driver serves, or None if there is no driver."""
    from jax._src.lib import cuda_versions

    with contextlib.suppress(RuntimeError):
        return cuda_versions.cuda_driver_get_version() // 1000 if cuda_versions else None
    return None


def triton_kernel(
    name: str, warps: int, shared_bytes: int, ptx: str, ttir: str, capability: int
) -> Any:
    """A compiled kernel as jaxlib's launcher takes it, with one program to a cluster."""
    from jaxlib import gpu_triton

    return gpu_triton.TritonKernel(name, warps, 1, shared_bytes, ptx, ttir, capability)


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
    """Lowers `call` under `custom_partitioning`, with the devices' numbers as one more operand.

    JAX names the callbacks by their address, so the program would never be found in the persistent
    compilation cache. They are named by `identity` instead, which must tell all that they do.
    """
    from jax._src.custom_partitioning import _sharding_callbacks
    from jax.experimental.custom_partitioning import custom_partitioning
    from jax.extend.mlir import ir

    partitioned = custom_partitioning(lambda *arrays: call(*arrays[:-1]))
    partitioned.def_partition(partition, infer, decode_shardings=False, sharding_rule=rule)

    # `custom_partitioning` wants a list of devices, which JAX withholds from a lowering rule.
    # Only its length matters when shardings are not decoded.
    devices = auto_devices(ctx)
    context = mlir.ShardingContext(devices, (jax.local_devices()[0],) * devices)
    ctx = dataclasses.replace(ctx, module_context=ctx.module_context.replace(axis_context=context))
    numbers = np.arange(devices, dtype=np.int32)
    results = mlir.lower_fun(lambda *x: partitioned(*x, numbers), multiple_results=False)(
        ctx, *operands
    )

    attributes = results[0].owner.attributes
    if "backend_config" in attributes:
        callbacks = _sharding_callbacks[attributes["backend_config"].value_bytes]
        ctx.module_context.add_keepalive(
            _sharding_callbacks.setdefault(identity.encode(), callbacks)
        )
        attributes["backend_config"] = ir.StringAttr.get(identity)
    return results


def shard_numbers(array: Any, devices: int) -> np.ndarray:
    """`[axis, device]`: the number of the shard that a device holds along an axis."""
    sharding = array.sharding._to_xla_hlo_sharding(array.ndim)
    if not sharding.is_tiled():
        return np.zeros((array.ndim, devices), int)
    places = np.argsort(sharding.tile_assignment_devices())
    return np.array(np.unravel_index(places, sharding.tile_assignment_dimensions()))[: array.ndim]
