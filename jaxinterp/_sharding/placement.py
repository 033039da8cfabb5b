"""How a call is split over a mesh, and the types of operands and results that are.

One rule serves every primitive. A loop label is split over the mesh axes that an operand splits
it over, partial results are added up along the labels that the result lacks, and core axes are
whole on every device.
"""

import dataclasses
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

from jaxinterp._core.labels import Axes, Signature

MeshAxes = tuple[Hashable, ...]


@dataclasses.dataclass(frozen=True)
class Placement:
    """The mesh axes over which each loop label is split."""

    mesh: AbstractMesh
    by_label: dict[int, MeshAxes]

    @classmethod
    def granting(cls, mesh: AbstractMesh, requests: Iterable[tuple[int, MeshAxes]]) -> "Placement":
        """A mesh axis can split only one label, so the first request for it wins."""
        by_label: dict[int, MeshAxes] = {}
        for label, names in requests:
            taken = {name for x, own in by_label.items() if x != label for name in own}
            own = by_label.get(label, ())
            if label >= 0 and names[: len(own)] == own:
                by_label[label] = tuple(name for name in names if name not in taken)
        return cls(mesh, by_label)

    @classmethod
    def explicit(cls, avals: Sequence[Any], labels: Sequence[Axes]) -> "Placement":
        """The split that the inputs' types ask for. Coordinates follow their grid, and win."""
        meshes = (aval.sharding.mesh for aval in avals)
        mesh = next((mesh for mesh in meshes if not mesh.empty), avals[0].sharding.mesh)
        requests = [
            (label, names if isinstance(names, tuple) else (names,))
            for axes, aval in reversed(list(zip(labels, avals, strict=True)))
            for label, names in zip(axes, aval.sharding.spec.partitions, strict=True)
            if names is not None
        ]
        return cls.granting(mesh, requests)

    def sharding(self, axes: Axes) -> NamedSharding:
        spec = PartitionSpec(*(self.by_label.get(label) or None for label in axes))
        return NamedSharding(self.mesh, spec)

    def over(self, labels: Axes) -> MeshAxes:
        return tuple(name for label in labels for name in self.by_label.get(label, ()))

    def without(self, labels: Axes) -> "Placement":
        return Placement(self.mesh, self.by_label | dict.fromkeys(labels, ()))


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


def result_type(avals: Sequence[Any], signature: Signature) -> Any:
    """The result's abstract value."""
    return avals[0].update(
        shape=signature.result_shape([aval.shape for aval in avals]),
        dtype=signature.dtype,
        weak_type=False,
        sharding=Placement.explicit(avals, signature.inputs).sharding(signature.result),
    )


def as_cotangent(array: Array, aval: Any) -> Array:
    """Broadcasts, casts and reshards an array to be the cotangent of `aval`."""
    array = jnp.broadcast_to(array.astype(aval.dtype), aval.shape)
    return reshard(array, aval.sharding)


def together(arrays: Sequence[Array], labels: Sequence[Axes]) -> list[Array]:
    """The arrays, sharded alike along the labels they share, and whole along core axes."""
    split = Placement.explicit([jax.typeof(x) for x in arrays], labels)
    return [reshard(x, split.sharding(axes)) for x, axes in zip(arrays, labels, strict=True)]


def like(array: Array, model: Array) -> Array:
    """The array, sharded as `model` is."""
    return reshard(array, jax.typeof(model).sharding)


def reshard(array: Array, sharding: NamedSharding) -> Array:
    """`jax.reshard`, where there are explicit axes and something to change."""
    own = jax.typeof(array).sharding
    if own.spec == sharding.spec or not (own.mesh.explicit_axes or sharding.mesh.explicit_axes):
        return array
    return jax.reshard(array, own.update(spec=sharding.spec) if sharding.mesh.empty else sharding)
