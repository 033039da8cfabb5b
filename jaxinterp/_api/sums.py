"""`weights` and `sum_axes`, which make a result `(weights * values).sum(sum_axes)`."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxinterp._api import separable
from jaxinterp._api.arguments import ShapeError, broadcast_shapes
from jaxinterp._api.axes import point_axes
from jaxinterp._backends.rewrites import weighted
from jaxinterp._core import dtypes
from jaxinterp._core.form import Form
from jaxinterp._core.labels import Axes, Operand, label_broadcast, summed_to
from jaxinterp._core.options import Options
from jaxinterp._primitives.lookup import evaluate


@dataclasses.dataclass(frozen=True)
class Sum:
    """What is done with the values at some points. By default, nothing."""

    shape: tuple[int, ...]  # of the points and the weights, broadcast together
    weights: Array | None = None
    summed: Axes = ()  # labels

    @classmethod
    def parse(cls, points: tuple[int, ...], weights: Any, sum_axes: Sequence[int] = ()) -> "Sum":
        """`points` is the shape of the points."""
        if weights is not None:
            weights = jnp.asarray(weights)
            if jnp.iscomplexobj(weights):
                raise TypeError(f"weights must be real, not {weights.dtype}")
            if weights.ndim > len(points):
                raise ShapeError(
                    f"weights of shape {weights.shape} have more axes than the points, of shape "
                    f"{points}. There is one weight for each point, with no channel axis."
                )
            points = broadcast_shapes([weights.shape, points], "weights and points")
        inside = all(-len(points) <= axis < len(points) for axis in sum_axes)
        if not inside or len({axis % len(points) for axis in sum_axes}) < len(sum_axes):
            raise ValueError(
                f"sum_axes must be different axes of the points, which have shape {points}, not "
                f"{tuple(sum_axes)}. The channel axis does not count."
            )
        return cls(points, weights, tuple(point_axes(points)[axis] for axis in sum_axes))

    @property
    def present(self) -> bool:
        return self.weights is not None or bool(self.summed)

    def dtype(self, data: np.dtype, coordinates: Sequence[np.dtype]) -> np.dtype:
        """The result's dtype: that of weights times data, but never an exact one."""
        if not self.present:
            return data
        if self.weights is not None and not self.weights.weak_type:
            with jax.numpy_dtype_promotion("standard"):
                promoted = np.dtype(jnp.result_type(data, self.weights.dtype))
            data = data if dtypes.is_exact(promoted) else promoted
        return dtypes.working(data, coordinates) if dtypes.is_exact(data) else data

    def operand(self, dtype: np.dtype) -> Operand | None:
        """The weights of a form in this dtype."""
        if self.weights is None:
            return None
        weights = self.weights.astype(np.finfo(dtype).dtype)
        return label_broadcast(weights, point_axes(self.shape), self.shape)

    def gather(self, form: Form, dtype: np.dtype, options: Options) -> Array:
        """This sum of a gather whose values have every point label. It ends up in `dtype`."""
        if not self.present:
            # Passes may round a tie another way, and an integer must not depend on a call's size.
            return (evaluate if dtypes.is_exact(dtype) else separable.gather)(form, options)
        axes, weights = self._kept(form.values.axes), self.operand(form.dtype)
        form = form.replace(form.values, Operand(axes))
        if weights and self.summed and set(weights.axes) <= set(self._kept(form.point_labels)):
            # Each sum has one weight, so its gradient needs the sums and none of their terms.
            sums = evaluate(dataclasses.replace(form, narrow_dtype=None), options)
            return weighted(Operand(axes, sums), [weights], axes).astype(form.signature.dtype)
        return evaluate(dataclasses.replace(form, weights=weights), options)

    def of(self, values: Operand) -> Array:
        """This sum of values that are stored."""
        if not self.present:
            return values.array
        weights = self.operand(values.array.dtype)
        terms = weighted(values, [weights] if weights else [], values.axes)
        return summed_to(Operand(values.axes, terms), self._kept(values.axes))

    def _kept(self, axes: Axes) -> Axes:
        return tuple(label for label in axes if label not in self.summed)
