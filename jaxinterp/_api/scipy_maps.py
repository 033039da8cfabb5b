"""The arguments of SciPy's transforms, as maps from the result's indices to the input's.

Values that are not traced stay in NumPy's float64, so that they are checked and rounded only once.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.export import is_symbolic_dim

from jaxinterp._api.arguments import check_shape


def is_traced(*values: Any) -> bool:
    return any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(values))


def real_array(value: Any, name: str) -> Any:
    """NumPy's float64, or if the value is traced, JAX's widest float."""
    with jax.numpy_dtype_promotion("standard"):
        array = jnp.asarray(value) if is_traced(value) else np.asarray(value)
    if not any(jnp.issubdtype(array.dtype, x) for x in (jnp.floating, jnp.integer, jnp.bool_)):
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    return array.astype(float)


def per_axis(value: Any, rank: int, name: str) -> Any:
    array = real_array(value, name)
    if array.shape not in ((), (rank,)):
        raise ValueError(
            f"{name} must be one number, or one for each of the input's {rank} axes, but has "
            f"shape {array.shape}"
        )
    return (jnp if is_traced(array) else np).broadcast_to(array, (rank,))


def affine_map(matrix: Any, offset: Any, rank: int, output_rank: int) -> tuple[Any, Any]:
    """The linear part, as its diagonal if that is known to be all of it, and the offset."""
    matrix = real_array(matrix, "matrix")
    shape = matrix.shape
    if shape in ((rank, rank + 1), (rank + 1, rank + 1)) and output_rank == rank:
        last_rows = matrix[rank:] == np.eye(rank + 1)[rank : shape[0]]
        if not is_traced(matrix) and not last_rows.all():
            raise ValueError(
                f"the last row of a homogeneous matrix must be {[0] * rank + [1]}, not "
                f"{matrix[rank].tolist()}: for a projective map, use jaxinterp.Affine"
            )
        matrix, offset = matrix[:rank, :rank], matrix[:rank, rank]
        if is_traced(matrix):  # A traced row cannot raise, so it makes every point undefined.
            offset = jnp.where(last_rows.all(), offset, np.nan)
    elif shape != (rank, output_rank) and not (shape == (rank,) and output_rank == rank):
        others = f", ({rank},), {rank, rank + 1} or {rank + 1, rank + 1}" * (output_rank == rank)
        raise ValueError(
            f"from {output_rank} output axes to {rank} input axes, matrix must have shape "
            f"{rank, output_rank}{others}, not {shape}"
        )
    square = matrix.shape == (rank, rank) and not is_traced(matrix)
    if square and np.array_equal(matrix, np.diag(matrix.diagonal())):
        matrix = matrix.diagonal()
    return matrix, per_axis(offset, rank, "offset")


def zoomed_shape(shape: tuple[int, ...], zoom: Any) -> tuple[int, ...]:
    if is_traced(zoom):
        raise TypeError(
            "`zoom` is traced, but sets the result's shape, so it must be known when compiling: "
            "pass Python values, or give affine_transform a traced scale and an output_shape"
        )
    factors = per_axis(zoom, len(shape), "zoom")
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError(f"zoom must be finite and not negative, but is {factors.tolist()}")
    pairs = list(zip(shape, factors.tolist(), strict=True))
    if any(is_symbolic_dim(size) and factor != 1 for size, factor in pairs):
        raise TypeError(f"zoom must be 1 along the symbolic axes of the input, of shape {shape}")
    return tuple(size if factor == 1 else round(size * factor) for size, factor in pairs)


def zoom_positions(size: int, count: int, grid_mode: bool) -> np.ndarray:
    """Where `count` samples lie on an axis. They round as SciPy's do, which decides the ties."""
    positions: np.ndarray
    if grid_mode:
        positions = (np.arange(count) + 0.5) * (size / max(count, 1)) - 0.5
    else:
        positions = np.arange(count) * ((size - 1) / max(count - 1, 1))
    # A sample that truly lies outside is at least 1 / (2 * count) away from the end.
    inside = np.clip(positions, 0, size - 1)
    return np.where(np.abs(positions - inside) * count < 0.25, inside, positions)


def rotation_plane(axes: Any, rank: int) -> tuple[int, ...]:
    """Two axes of the input, in increasing order."""
    if rank < 2:
        raise ValueError(f"input must have at least two axes to rotate, but has {rank}")
    if is_traced(axes):
        raise TypeError("`axes` is traced, but must be known when compiling")
    pair = np.asarray(axes)
    valid = pair.shape == (2,) and all(x in range(-rank, rank) for x in pair.tolist())
    if not valid or pair[0] % rank == pair[1] % rank:
        raise ValueError(f"axes must be two different axes of a {rank}-D input, not {axes!r}")
    return tuple(sorted(int(x) % rank for x in pair))


def rotation_map(angle: Any, shape: tuple[int, ...], reshape: bool) -> tuple[Any, Any, Any]:
    """The matrix, the offset and the result's shape that turn a plane about its centre."""
    angle = real_array(angle, "angle")
    if angle.ndim:
        raise ValueError(f"angle must be a scalar, but has shape {angle.shape}: use jax.vmap")
    xp: Any = jnp if is_traced(angle) else np
    # Whole quarter turns only swap and negate, so they are exact.
    quarters = xp.round(angle / 90)
    rest = xp.deg2rad(angle - 90 * quarters)
    cos, sin = xp.cos(rest), xp.sin(rest)
    odd, sign = quarters % 2 == 1, xp.where(quarters % 4 >= 2, -1.0, 1.0)
    cos, sin = sign * xp.where(odd, -sin, cos), sign * xp.where(odd, cos, sin)
    matrix = xp.asarray([[cos, sin], [-sin, cos]])

    result = shape
    if reshape:
        if xp is jnp:
            raise TypeError(
                "`angle` is traced, but with reshape=True it sets the result's shape, so it must "
                "be known when compiling: pass reshape=False"
            )
        if not np.isfinite(angle):
            raise ValueError(f"with reshape=True, angle must be finite, not {angle}")
        result = check_shape((np.abs(matrix) @ shape + 0.5).astype(int), "the rotated shape")
    centre, new_centre = ((xp.asarray(x, float) - 1) / 2 for x in (shape, result))
    return matrix, centre - (matrix * new_centre[None]).sum(1), result
