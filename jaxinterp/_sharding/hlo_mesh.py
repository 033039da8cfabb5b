"""Names for XLA's shardings.

With automatic axes, XLA tells a partitioning rule which device holds which shard, and JAX tells a
lowering rule nothing of the mesh. Every mesh can be refined into axes of prime size, so some order
of the device count's prime factors describes the same shards.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from jax.sharding import AbstractMesh

from jaxinterp import _compat
from jaxinterp._sharding.placement import MeshAxes


def describe(arrays: Sequence[Any], devices: int) -> tuple[AbstractMesh, list[list[MeshAxes]]]:
    """A mesh, and the mesh axes that shard each axis of each array.

    Shards that fit no mesh count as whole, which makes XLA gather them.
    """
    shards = [_compat.shard_numbers(array, devices) for array in arrays]

    def attempt(sizes: tuple[int, ...]) -> tuple[AbstractMesh, list[list[MeshAxes]]]:
        mesh = AbstractMesh(sizes, tuple(f"jaxinterp{i}" for i in range(len(sizes))))
        return mesh, [[_mesh_axes(shard, mesh) for shard in own] for own in shards]

    attempts = map(attempt, _factorizations(devices))
    return max(attempts, key=lambda x: sum(bool(names) for own in x[1] for names in own))


def _mesh_axes(shard: np.ndarray, mesh: AbstractMesh) -> MeshAxes:
    """The mesh axes, major first, whose indices are the digits of each device's shard number."""
    digits = np.indices(mesh.axis_sizes).reshape(-1, mesh.size)
    steps = shard[[math.prod(mesh.axis_sizes[i + 1 :]) for i in range(len(digits))]]
    if not np.array_equal(steps @ digits, shard):
        return ()
    return tuple(mesh.axis_names[i] for i in np.argsort(-steps) if steps[i])


def _factorizations(n: int) -> Iterator[tuple[int, ...]]:
    """Each order of the prime factors."""
    if n == 1:
        yield ()
    for prime in range(2, n + 1):
        if n % prime == 0 and all(prime % k for k in range(2, prime)):
            yield from ((prime, *rest) for rest in _factorizations(n // prime))
