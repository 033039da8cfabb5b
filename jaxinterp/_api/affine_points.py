"""An `Affine` as the points of a lookup: a ramp along its last axis, plus its displacement."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxinterp._api.affine import Affine
from jaxinterp._api.arguments import ShapeError
from jaxinterp._api.axes import point_axes
from jaxinterp._api.coordinates import Points
from jaxinterp._core import dtypes
from jaxinterp._core.labels import STACK, Operand, label_broadcast
from jaxinterp._core.ramp import Ramp
from jaxinterp._sharding import placement


def parse_points(
    coordinates: Any, name: str, rank: int, grid: str, cures: dict[int, str]
) -> Points:
    """`Points.parse`, for an `Affine` too."""
    if not isinstance(coordinates, Affine):
        return Points.parse(coordinates, name, rank, grid, cures)
    matrix, shape = _parse_matrix(coordinates, rank, grid, cures), coordinates.shape
    points = shape if matrix is None else (*matrix.shape[1:-1], *shape)
    displacement = Points(())
    if coordinates.displacement is not None:
        displacement = Points.parse(coordinates.displacement, "displacement", rank, grid, cures)
        _check_displacement(displacement.shape, rank, points)

    projective = matrix is not None and len(matrix) > rank
    given = displacement.dtypes + ([] if matrix is None else [matrix.dtype])
    exact = not projective and all(map(dtypes.is_exact, given))
    wide = any(dtypes.is_wide(x) and (exact or not dtypes.is_exact(x)) for x in given)
    dtype = np.dtype(f"{'int' if exact else 'float'}{64 if wide else 32}")
    # Integer points are stored, which keeps them exact.
    if matrix is None and exact:
        positions = [_index(dtype, points, axis) for axis in range(rank)]
        return Points(_displaced(positions, displacement.components))
    matrix = jnp.eye(rank, rank + 1, dtype=dtype) if matrix is None else matrix.astype(dtype)
    offsets = jax.tree.map(lambda x: x.astype(dtype), displacement.coordinates)
    ramped = _ramped(matrix, offsets, points, len(shape), projective)
    return Points(tuple(ramped.components)) if exact or not shape else ramped


@dataclasses.dataclass(frozen=True)
class _RampedPoints(Points):
    """`coordinates` holds the displacement, and is empty if there is none."""

    # These two are `[entries, *points]`, with size 1 along the axes on which they do not depend.
    origin: Array
    step: Array
    index: Array
    projective: bool
    points: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.points

    @property
    def dtypes(self) -> list[np.dtype]:
        return [self.index.dtype]

    @property
    def components(self) -> list[Array]:
        positions = self.ramp(self.points).positions(point_axes(self.points))
        return list(_displaced(positions, list(self.coordinates)))

    def ramp(self, shape: tuple[int, ...]) -> Ramp:
        axes = point_axes(shape)

        def stacked(x: Array) -> Operand:
            x = lax.expand_dims(x, range(1, 1 + len(shape) - len(self.points)))
            return label_broadcast(x, (STACK, *axes), (len(x), *shape))

        index = label_broadcast(self.index, axes, shape)
        return Ramp(stacked(self.origin), stacked(self.step), index, self.projective)


def _ramped(
    matrix: Array, displacement: Any, points: tuple[int, ...], ndim: int, projective: bool
) -> _RampedPoints:
    """`matrix` is `[entries, *leading, ndim + 1]`."""
    # Sums of broadcasts: a matrix product would run at reduced precision on GPUs and TPUs.
    new = range(matrix.ndim - 1, matrix.ndim - 1 + ndim)
    *columns, origin = jnp.unstack(lax.expand_dims(matrix, new), axis=-1)
    for axis, column in enumerate(columns[:-1], len(points) - ndim):
        origin = origin + column * _index(matrix.dtype, points, axis)[None]
    step = columns[-1] if ndim else jnp.zeros_like(origin)
    index = lax.iota(matrix.dtype, points[-1]) if ndim else jnp.zeros((), matrix.dtype)
    return _RampedPoints(displacement, origin, step, index, projective, points)


def _index(dtype: np.dtype, points: tuple[int, ...], axis: int) -> Array:
    return lax.broadcasted_iota(dtype, [n if i == axis else 1 for i, n in enumerate(points)], axis)


def _displaced(positions: list[Array], displacement: list[Array]) -> tuple[Array, ...]:
    if not displacement:
        return tuple(positions)
    return tuple(
        x + lax.expand_dims(offset, range(x.ndim - offset.ndim)).astype(x.dtype)
        for x, offset in zip(positions, displacement, strict=True)
    )


def _parse_matrix(affine: Affine, rank: int, grid: str, cures: dict[int, str]) -> Array | None:
    """The matrix with its rows first."""
    shape = affine.shape
    if affine.matrix is None:
        if len(shape) != rank:
            cure = cures.get(len(shape), "")
            raise ValueError(
                f"an Affine with no matrix needs a shape of length {rank}, one for each "
                f"interpolated axis of {grid}, but has shape {shape}. {cure}".strip()
            )
        return None
    matrix, columns = jnp.asarray(affine.matrix), len(shape) + 1
    if not (
        jnp.issubdtype(matrix.dtype, jnp.floating) or jnp.issubdtype(matrix.dtype, jnp.integer)
    ):
        raise TypeError(f"matrix must be floating-point or integer, not {matrix.dtype}")
    if matrix.shape[-2:] not in ((rank, columns), (rank + 1, columns)):
        cure = cures.get(matrix.shape[-2], "") if matrix.shape[1:][-1:] == (columns,) else ""
        raise ValueError(
            f"for {grid} and an Affine of shape {shape}, matrix must be [..., {rank}, {columns}], "
            f"or [..., {rank + 1}, {columns}] if it is projective, but has shape {matrix.shape}. "
            f"Its last column is the offset. {cure}".strip()
        )
    for axis in (-2, -1):
        matrix = placement.whole_along(matrix, matrix.ndim + axis)
    return jnp.moveaxis(matrix, -2, 0)


def _check_displacement(shape: tuple[int, ...], rank: int, points: tuple[int, ...]) -> None:
    pairs = zip(reversed(shape), reversed(points), strict=False)
    if len(shape) > len(points) or any(own not in (1, size) for own, size in pairs):
        raise ShapeError(
            f"displacement must have shape {(rank, *points)}, or broadcast to it, but has shape "
            f"{(rank, *shape)}. For a batch of displacements, use jax.vmap."
        )
