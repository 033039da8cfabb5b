"""Lowerings that run a call on each device's shards, by the rule in `_sharding`.

Each takes `call`, which binds the primitive again. That inner call is lowered with the mesh axes
that were dealt with here marked as manual.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import Array, lax
from jax.interpreters import mlir
from jax.sharding import AbstractMesh, AxisType, Mesh, NamedSharding

from jaxinterp import _compat
from jaxinterp._core.labels import Signature
from jaxinterp._sharding import hlo_mesh
from jaxinterp._sharding.placement import MeshAxes, Placement

Call = Callable[..., Array]


def over_explicit_axes(ctx: Any, operands: Sequence[Any], call: Call, signature: Signature) -> Any:
    """The types give the split, so this is a `shard_map`."""
    split = Placement.explicit(ctx.avals_in, signature.inputs)
    shardings = tuple(map(split.sharding, signature.inputs))
    mapped = jax.shard_map(
        lambda *shards: _sum(call(*shards), split.over(signature.summed)),
        mesh=split.mesh,
        in_specs=tuple(sharding.spec for sharding in shardings),
        out_specs=split.sharding(signature.result).spec,
        axis_names=set(split.mesh.explicit_axes),
        check_vma=False,
    )
    lower = mlir.lower_fun(lambda *x: mapped(*jax.reshard(x, shardings)), multiple_results=False)
    return lower(ctx, *operands)


def over_auto_axes(
    ctx: Any, operands: Sequence[Any], call: Call, signature: Signature, identity: str
) -> Any:
    """XLA settles the split while it compiles, and then calls back for the code of one shard.

    That code is no part of the compilation cache's key, so `identity` must stand in for it.
    """
    devices, outer = _compat.auto_devices(ctx), _compat.enclosing_shard_map(ctx)

    def on_shards(summed: MeshAxes, *shards: Array) -> Array:
        # XLA calls back under whatever mesh is set when it compiles.
        mesh = jax.sharding.get_abstract_mesh()
        manual = mesh.update(axis_types=(AxisType.Manual,) * len(mesh.axis_names))
        with jax.sharding.use_abstract_mesh(manual):
            return _sum(call(*shards), summed)

    def infer(_: Any, inputs: Sequence[Any], __: Any) -> NamedSharding:  # for GSPMD
        return _settle(signature, inputs, None, devices).sharding(signature.result)

    def partition(_: Any, inputs: Sequence[Any], result: Any) -> tuple[Any, ...]:
        split = _settle(signature, inputs, result, devices)
        mesh: Mesh | AbstractMesh = split.mesh
        summed = split.over(signature.summed)
        if outer:
            # Inside a `shard_map` XLA renumbers the devices, so only all of them can be named.
            if len(summed) < len(mesh.axis_names):
                split, summed = split.without(signature.summed), ()
            mesh = outer.mesh
            summed = summed and tuple(x for x in mesh.axis_names if x not in outer.manual_axes)
        shardings = tuple(map(split.sharding, signature.inputs))
        local = functools.partial(on_shards, summed)
        return mesh, local, split.sharding(signature.result), shardings

    rule = _compat.sharding_rule(**_factors(signature))
    return _compat.lower_partitioned(ctx, operands, call, partition, infer, rule, identity)


def _sum(partial: Array, names: MeshAxes) -> Array:
    return lax.psum(partial, names) if names else partial


def _factors(signature: Signature) -> dict[str, Any]:
    """The signature in Shardy's notation, by which shardings propagate through the call."""
    arrays = [
        [f"loop{label}" if label >= 0 else f"core{i}_{-label}" for label in axes]
        for i, axes in enumerate([*signature.inputs, signature.result])
    ]
    return {
        "arrays": arrays,
        "summed": [f"loop{label}" for label in signature.summed],
        "whole": [x for own in arrays for x in own if x.startswith("core")],
    }


def _settle(signature: Signature, inputs: Sequence[Any], result: Any, devices: int) -> Placement:
    """What XLA's shardings ask for, in the order of precedence of `Placement.explicit`."""
    arrays = [*reversed(inputs), *([] if result is None else [result])]
    mesh, specs = hlo_mesh.describe(arrays, devices)
    labels = [*reversed(signature.inputs), signature.result]
    requests = [
        (label, names)
        for axes, spec, array in zip(labels, specs, arrays, strict=False)
        for label, names, size in zip(axes, spec, array.shape, strict=True)
        # XLA pads uneven shards with arbitrary values, which must not enter a sum.
        if label in signature.result or size % math.prod(mesh.shape[x] for x in names) == 0
    ]
    return Placement.granting(mesh, requests)
