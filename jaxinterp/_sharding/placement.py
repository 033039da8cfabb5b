"""Which mesh axes shard each label of a call, and the types of sharded operands and results."""

import dataclasses
import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, cast

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

from jaxinterp._core.form import Form, Skeleton
from jaxinterp._core.labels import Axes, Operand, Signature, core
from jaxinterp._core.spline_filter import Filter

MeshAxes = tuple[Hashable, ...]


@dataclasses.dataclass(frozen=True)
class Placement:
    """The mesh axes over which each label is sharded, major first."""

    mesh: AbstractMesh
    by_label: dict[int, MeshAxes]

    @classmethod
    def explicit(cls, avals: Sequence[Any], labels: Sequence[Axes]) -> "Placement":
        """The placement of the loop labels that these types request.

        Where two operands request one mesh axis the later one gets it, and coordinates come after
        their grid.
        """
        meshes = (aval.sharding.mesh for aval in avals)
        mesh = next((mesh for mesh in meshes if not mesh.empty), avals[0].sharding.mesh)
        return cls(mesh, {}).granting(
            (label, names)
            for axes, aval in reversed(list(zip(labels, avals, strict=True)))
            for label, names in zip(axes, mesh_axes(aval), strict=True)
            if label >= 0 and names
        )

    def granting(self, requests: Iterable[tuple[int, MeshAxes]]) -> "Placement":
        """A mesh axis can shard only one label, so the first request for it wins."""
        by_label = dict(self.by_label)
        for label, names in requests:
            taken = {name for x, own in by_label.items() if x != label for name in own}
            own = by_label.get(label, ())
            if names[: len(own)] == own:
                by_label[label] = tuple(name for name in names if name not in taken)
        return Placement(self.mesh, by_label)

    def sharding(self, axes: Axes) -> NamedSharding:
        spec = PartitionSpec(*(self.by_label.get(label) or None for label in axes))
        return NamedSharding(self.mesh, spec)

    def over(self, *labels: int) -> MeshAxes:
        return tuple(name for label in labels for name in self.by_label.get(label, ()))

    def count(self, *labels: int) -> int:
        """How many shards these labels make together."""
        return math.prod(self.mesh.shape[name] for name in self.over(*labels))


def mesh_axes(aval: Any) -> list[MeshAxes]:
    """The explicit mesh axes that shard each axis of a type."""
    spec = aval.sharding.spec.partitions
    return [() if x is None else x if isinstance(x, tuple) else (x,) for x in spec]


def vary_together(arrays: Sequence[Array]) -> list[Array]:
    """Inside `shard_map`, makes every array vary over the same mesh axes.

    The transpose of this cast is the all-reduce that a shared grid's gradient needs.
    """
    varying = [jax.typeof(x).manual_axis_type.varying for x in arrays]
    union = frozenset().union(*varying)
    return [
        x if own == union else lax.pcast(x, tuple(sorted(union - own, key=str)), to="varying")
        for x, own in zip(arrays, varying, strict=True)
    ]


def result_type(avals: Sequence[Any], signature: Signature, op: Any) -> Any:
    """The result's abstract value. A scatter's spatial axes are sharded as its extents say."""
    found = Placement.explicit(avals, signature.inputs)
    if isinstance(op, Filter):
        (axes,) = signature.inputs
        found = found.granting(zip(axes, mesh_axes(avals[0]), strict=True))
    elif isinstance(op, Skeleton) and (form := op.with_arrays(signature, avals)).kind == "scatter":
        mesh = jax.sharding.get_abstract_mesh() if found.mesh.empty else found.mesh
        kept = Placement(mesh, {label: found.over(label) for label in signature.result})
        requests = [
            (core(d), tuple(name for name in extent.mesh_axes if name in mesh.explicit_axes))
            for d, extent in enumerate(form.primary.stencil.extents)
        ]
        found = kept.granting(requests) if any(names for _, names in requests) else found
    return avals[0].update(
        shape=signature.result_shape([aval.shape for aval in avals]),
        dtype=signature.dtype,
        weak_type=False,
        sharding=found.sharding(signature.result),
    )


def yielding(form: Form, primal: Operand) -> Form:
    """The form, such that a scatter's result is spatially sharded as an undefined primal is."""
    if form.kind != "scatter":
        return form
    factor = form.primary
    names = dict(zip(primal.axes, mesh_axes(cast(Any, primal.known).aval), strict=True))
    extents = tuple(
        dataclasses.replace(extent, mesh_axes=names[core(d)])
        for d, extent in enumerate(factor.stencil.extents)
    )
    stencil = dataclasses.replace(factor.stencil, extents=extents)
    return form.replace(factor, dataclasses.replace(factor, stencil=stencil))


def as_cotangent(array: Array, aval: Any) -> Array:
    """Broadcasts, casts and reshards an array to be the cotangent of `aval`."""
    array = jnp.broadcast_to(array.astype(aval.dtype), aval.shape)
    return reshard(array, aval.sharding)


def together(arrays: Sequence[Array], labels: Sequence[Axes]) -> list[Array]:
    """The arrays, sharded alike along the labels they share, and whole along core axes."""
    found = Placement.explicit([jax.typeof(x) for x in arrays], labels)
    return [reshard(x, found.sharding(axes)) for x, axes in zip(arrays, labels, strict=True)]


def beside(array: Array, axes: Axes, form: Form) -> Array:
    """The array, sharded as a form shards these labels, so that it broadcasts with the result."""
    avals = [jax.typeof(x) for x in (array, *form.arrays)]
    return reshard(array, Placement.explicit(avals, [axes, *form.signature.inputs]).sharding(axes))


def broadcastable(*arrays: Array) -> list[Array]:
    """Arrays of one rank, sharded so that they can broadcast together. The first one decides."""
    labels = [tuple(i if n != 1 else core(i) for i, n in enumerate(x.shape)) for x in arrays]
    return together(arrays[::-1], labels[::-1])[::-1]


def whole_along(array: Array, axis: int, others: Iterable[int] = ()) -> Array:
    """The array with one axis whole. The first of `others` that can takes over its mesh axes."""
    aval = jax.typeof(array)
    spec = mesh_axes(aval)
    moved, spec[axis] = spec[axis], ()
    if not moved:
        return array
    for other in others:
        count = math.prod(aval.sharding.mesh.shape[name] for name in spec[other] + moved)
        if other != axis and array.shape[other] % count == 0:
            spec[other] += moved
            break
    return reshard(array, aval.sharding.update(spec=PartitionSpec(*(x or None for x in spec))))


def without_reduced(array: Array) -> Array:
    """The array without a `reduced` mark, which few of JAX's operations accept."""
    sharding = jax.typeof(array).sharding
    return reshard(array, sharding.update(spec=PartitionSpec(*sharding.spec.partitions)))


def like(array: Array, model: Array) -> Array:
    """The array, sharded as `model` is."""
    return reshard(array, jax.typeof(model).sharding)


def reshard(array: Array, sharding: NamedSharding) -> Array:
    """`jax.reshard`, where there are explicit axes and something to change."""
    own = jax.typeof(array).sharding
    if own.spec == sharding.spec or not (own.mesh.explicit_axes or sharding.mesh.explicit_axes):
        return array
    return jax.reshard(array, own.update(spec=sharding.spec) if sharding.mesh.empty else sharding)
