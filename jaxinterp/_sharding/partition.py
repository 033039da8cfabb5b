"""Lowerings that run a call on each device's shards.

Each takes `bind`, which binds the primitive again. That inner call is lowered with the mesh axes
that were dealt with here marked as manual.
"""

import dataclasses
import hashlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.interpreters import mlir
from jax.sharding import AbstractMesh, AxisType, NamedSharding, PartitionSpec

from jaxinterp import _compat
from jaxinterp._core import dtypes
from jaxinterp._core.labels import loops
from jaxinterp._sharding import hlo_mesh
from jaxinterp._sharding.call import Call
from jaxinterp._sharding.choice import Choice
from jaxinterp._sharding.local import Local
from jaxinterp._sharding.placement import MeshAxes, Placement, mesh_axes, reshard

Bind = Callable[..., Array]


def over_explicit_axes(ctx: Any, operands: Sequence[Any], bind: Bind, call: Call) -> Any:
    """The types tell every array's sharding, so this is a `shard_map`."""
    wanted = call.avals[-1].sharding
    mesh = wanted.mesh
    placement = Choice(call, mesh, [mesh_axes(aval) for aval in call.avals], pads=False).best()
    *inputs, result = map(placement.sharding, call.labels)
    device = _NamedDevice(math.prod(mesh.shape[name] for name in mesh.auto_axes))
    mapped = jax.shard_map(
        lambda *shards: Local(call, placement, device).result(bind, shards),
        mesh=mesh,
        in_specs=tuple(sharding.spec for sharding in inputs),
        out_specs=result.spec,
        axis_names=set(mesh.explicit_axes),
        check_vma=False,
    )

    def whole_call(*arrays: Array) -> Array:
        return reshard(mapped(*jax.reshard(arrays, tuple(inputs))), wanted)

    return mlir.lower_fun(whole_call, multiple_results=False)(ctx, *operands)


def over_auto_axes(ctx: Any, operands: Sequence[Any], bind: Bind, call: Call, params: str) -> Any:
    """XLA settles the shardings while it compiles, and then calls back for one device's code.

    That code is no part of the compilation cache's key, so `params` must tell what `bind` does.
    """
    devices, outer = _compat.auto_devices(ctx), _compat.enclosing_shard_map(ctx)
    around = tuple(x for x in outer.mesh.axis_names if x not in outer.manual_axes) if outer else ()
    wide = jax.enable_x64.value or any(dtypes.is_wide(aval.dtype) for aval in call.avals)

    def choose(arrays: Sequence[Any]) -> Placement:
        mesh, specs = hlo_mesh.describe(arrays, devices)
        return Choice(call, mesh, specs, pads=True, sums_over_all=bool(outer)).best()

    def infer(_: Any, inputs: Sequence[Any], __: Any) -> NamedSharding:  # for GSPMD
        return choose(inputs[:-1]).sharding(call.labels[-1])

    def partition(_: Any, inputs: Sequence[Any], result: Any) -> tuple[Any, ...]:
        placement = choose([*inputs[:-1], result])
        mesh = placement.mesh

        def on_shards(*shards: Array) -> Array:
            # XLA calls back on a thread of its own, under whatever mesh is set when it compiles.
            current = jax.sharding.get_abstract_mesh()
            manual = current.update(axis_types=(AxisType.Manual,) * len(current.axis_names))
            with jax.sharding.use_abstract_mesh(manual), jax.enable_x64(wide):
                device = _NumberedDevice(mesh, shards[-1].reshape(()), around)
                return Local(call, placement, device).result(bind, shards[:-1])

        *shardings, own = map(placement.sharding, call.labels)
        numbers = NamedSharding(mesh, PartitionSpec(mesh.axis_names))
        return outer.mesh if outer else mesh, on_shards, own, (*shardings, numbers)

    context = (params, call.avals, devices, around, outer and outer.mesh.shape, wide)
    identity = hashlib.sha256(repr(context).encode()).hexdigest()
    rule = _compat.sharding_rule(**_factors(call))
    return _compat.lower_partitioned(ctx, operands, bind, partition, infer, rule, identity)


@dataclasses.dataclass(frozen=True)
class _NamedDevice:
    """A device in our own `shard_map`."""

    auto_devices: int

    def index(self, names: MeshAxes) -> Array:
        return lax.axis_index(names)

    def sum(self, partial: Array, names: MeshAxes) -> Array:
        return lax.psum(partial, names)


@dataclasses.dataclass(frozen=True)
class _NumberedDevice:
    """A device of a mesh from `hlo_mesh`, which is told its number by an extra operand.

    Inside a `shard_map` over part of a mesh, XLA renumbers the devices of the other axes,
    `around`. A collective can then name all of them, but no subset.
    """

    mesh: AbstractMesh
    number: Array
    around: MeshAxes
    auto_devices: int = 1

    def index(self, names: MeshAxes) -> Array:
        digits = dict(
            zip(self.mesh.shape, jnp.unravel_index(self.number, self.mesh.axis_sizes), strict=True)
        )
        index = jnp.int32(0)
        for name in names:
            index = index * self.mesh.shape[name] + digits[name]
        return index

    def sum(self, partial: Array, names: MeshAxes) -> Array:
        if not self.around:
            return lax.psum(partial, names)
        # Each subset gets a slot of its own in one sum over all devices.
        others = tuple(name for name in self.mesh.axis_names if name not in names)
        slots = jnp.zeros(
            (math.prod(self.mesh.shape[x] for x in others), *partial.shape), partial.dtype
        )
        slot = self.index(others)
        return lax.psum(slots.at[slot].set(partial), self.around)[slot]


def _factors(call: Call) -> dict[str, Any]:
    """The labels in Shardy's notation, by which shardings propagate through the call."""
    *inputs, result = [
        [f"loop{label}" if label >= 0 else f"core{i}_{-label}" for label in axes]
        for i, axes in enumerate(call.labels)
    ]
    return {
        "arrays": [*inputs, ["devices"], result],
        "summed": [f"loop{x}" for x in loops(*call.labels) if x not in call.labels[-1]],
        "whole": [x for own in (*inputs, result) for x in own if x.startswith("core")],
    }
