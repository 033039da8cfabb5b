"""The filter that turns samples into B-spline coefficients along one axis: its description.

Sampling a B-spline at its nodes is a short convolution. The filter F is the inverse: one causal
and one anticausal first-order recursion for each pole. Its response decays geometrically, so it
is exact to rounding when run over the axis extended by `reach` nodes at each end.

F is symmetric for the `reflect` and `wrap` boundaries. For `mirror`, Fᵀ = D F D⁻¹, where D
halves the first and the last node.
"""

import dataclasses
import math

import numpy as np

from jaxinterp._core.weights import bspline


@dataclasses.dataclass(frozen=True)
class Filter:
    order: int
    boundary: str  # mirror, reflect or wrap
    transposed: bool = False

    def __str__(self) -> str:
        return f"bspline{self.order}({self.boundary}){' transposed' if self.transposed else ''}"

    @property
    def poles(self) -> np.ndarray:
        at_nodes = np.trim_zeros(bspline(self.order).table(0)[:, 0])
        roots = np.roots(at_nodes).real
        return np.sort(roots[np.abs(roots) < 1])

    def reach(self, dtype: np.dtype) -> int:
        """How many nodes it takes the response to fall below the dtype's rounding."""
        return math.ceil(math.log(np.finfo(dtype).eps / 4) / math.log(-self.poles[0]))

    def response(self, dtype: np.dtype) -> np.ndarray:
        """The impulse response from `-reach` to `reach`."""
        distance = np.abs(np.arange(-self.reach(dtype), self.reach(dtype) + 1))
        response = (distance == 0).astype(float)
        for pole in self.poles:
            response = np.convolve(response, (1 - pole) / (1 + pole) * pole**distance, "same")
        return response
