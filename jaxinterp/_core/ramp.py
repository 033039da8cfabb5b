"""Coordinates that run along a straight line, and so need not be stored."""

import dataclasses
import functools
import operator

import jax
import jax.numpy as jnp
from jax import Array

from jaxinterp._core.labels import STACK, Axes, Operand, loops, static, summed_to


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Ramp:
    """Component d of a point is `origin[d] + step[d] * index`.

    A projective ramp has one more entry than there are components, and divides by that entry's
    own `origin + step * index`. All three operands have one dtype, float32 or float64.
    """

    # Each has its entries along STACK, and any loop labels.
    origin: Operand
    step: Operand
    # A constant. It has one label, which those two lack, in every ramp that a backend sees.
    index: Operand
    projective: bool = static(default=False)
    # Whether the factor's direction moves the ramp, and not each point. It then has an entry for
    # each of `origin` and then for each of `step`, and the terms are the first derivatives in the
    # order of the axes. A backend sees that only as the unknown of a contract, which is then the
    # gradient in `origin` and `step`, summed over the label of `index`.
    directed: bool = static(default=False)

    @property
    def operands(self) -> tuple[Operand, Operand, Operand]:
        return self.origin, self.step, self.index

    @property
    def labels(self) -> Axes:
        return loops(*(x.axes for x in self.operands))

    def positions(self, axes: Axes) -> list[Array]:
        """Each component, aligned to `axes`."""
        lines = self._lines(self.origin.unstacked(), self.step.unstacked(), axes)
        return [x / lines[-1] for x in lines[:-1]] if self.projective else lines

    def velocities(self, direction: Operand, axes: Axes) -> list[Array]:
        """How each component moves when `origin` and `step` move along a direction."""
        entries = direction.unstacked()
        half = len(entries) // 2
        lines = self._lines(entries[:half], entries[half:], axes)
        if not self.projective:
            return lines
        positions, divisor = self._projection(axes, direction.array.dtype)
        return [(v - x * lines[-1]) / divisor for v, x in zip(lines, positions, strict=False)]

    def gradient(self, slopes: Operand, axes: Axes) -> Array:
        """The transpose of `velocities`, with the labels `axes`. `slopes` has every label."""
        labels, dtype = loops(slopes.axes), slopes.array.dtype
        lines = [x.array for x in slopes.unstacked()]
        if self.projective:
            positions, divisor = self._projection(labels, dtype)
            lines.append(-functools.reduce(operator.add, map(operator.mul, lines, positions)))
            lines = [x / divisor for x in lines]
        index = self.index.aligned(labels).astype(dtype)
        entries = [*lines, *(x * index for x in lines)]
        sums = [summed_to(Operand(labels, x), loops(axes)) for x in entries]
        return jnp.stack(sums, axes.index(STACK))

    def _lines(self, origins: list[Operand], steps: list[Operand], axes: Axes) -> list[Array]:
        index = self.index.aligned(axes).astype(origins[0].array.dtype)
        pairs = zip(origins, steps, strict=True)
        return [origin.aligned(axes) + step.aligned(axes) * index for origin, step in pairs]

    def _projection(self, axes: Axes, dtype: jnp.dtype) -> tuple[list[Array], Array]:
        *lines, divisor = self._lines(self.origin.unstacked(), self.step.unstacked(), axes)
        return [(x / divisor).astype(dtype) for x in lines], divisor.astype(dtype)
