"""`Affine`, coordinates that a matrix describes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxinterp._api.arguments import check_shape, describe


@jax.tree_util.register_pytree_node_class
class Affine:
    """Coordinates that are an affine or a projective map of the output's indices.

    Point `i` of `np.indices(shape)` is `matrix @ (*i, 1) + displacement[:, *i]`. Pass it wherever
    coordinates go. The kernels compute each point as they need it, and sum the matrix's gradient
    as they go, so neither pass stores the coordinates or their gradient.

    It is a pytree, so `matrix` and `displacement` can be differentiated, mapped and sharded.

    Args:
      matrix: `[ndim, len(shape) + 1]`, for a grid of `ndim` interpolated axes. The last column is
        the offset. With one more row the map is projective, and divides by that row. Any leading
        axes are further axes of the points, in front of `shape`. None is the identity.
      shape: the shape of the indices, which is static. An integer stands for one axis.
      displacement: `[ndim, *points]`, or a list with an array for each axis, to add to the points.
        It may broadcast to their shape.

    Raises:
      ValueError: `shape` does not hold non-negative integers. The function that takes an `Affine`
        raises this too if the matrix or the displacement does not fit the grid and `shape`.
      TypeError: `shape` is traced.

    Example:
      >>> import jax.numpy as jnp
      >>> from jaxinterp import Affine, map_coordinates
      >>> image = jnp.arange(12.0).reshape(3, 4)
      >>> transpose_and_shift = Affine([[0, 1, 0], [1, 0, 0.5]], (2, 3))
      >>> map_coordinates(image, transpose_and_shift, 1).tolist()
      [[0.5, 4.5, 8.5], [1.5, 5.5, 9.5]]

      A flow field displaces the identity:

      >>> flow = jnp.full((2, 3, 4), 0.5)
      >>> map_coordinates(image, Affine(None, image.shape, flow), 1, "nearest")[0].tolist()
      [2.5, 3.5, 4.5, 5.0]

      A ray is a step and an origin. These two are integrated over three samples each:

      >>> rays = jnp.array([[[1.0, 0], [0, 0]], [[0, 2], [1.5, 0]]])
      >>> map_coordinates(image, Affine(rays, 3), 1, sum_axes=-1).tolist()
      [12.0, 28.5]
    """

    def __init__(
        self,
        matrix: ArrayLike | Sequence[Any] | None,
        shape: int | Sequence[int],
        displacement: ArrayLike | Sequence[ArrayLike] | None = None,
    ) -> None:
        # The leaves are checked where they are used, since `in_axes` may stand in their place.
        self.matrix: Any = jnp.asarray(matrix) if isinstance(matrix, list | tuple) else matrix
        self.shape = check_shape(shape, "shape")
        self.displacement: Any = displacement

    def __repr__(self) -> str:
        matrix, displacement = describe(self.matrix), describe(self.displacement)
        return f"jaxinterp.Affine(matrix={matrix}, shape={self.shape}, displacement={displacement})"

    def tree_flatten(self) -> tuple[Any, Any]:
        return (self.matrix, self.displacement), self.shape

    @classmethod
    def tree_unflatten(cls, shape: Any, leaves: Any) -> Affine:
        affine = object.__new__(cls)
        (affine.matrix, affine.displacement), affine.shape = leaves, shape
        return affine
