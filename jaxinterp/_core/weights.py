"""Interpolation bases, as tables of polynomials that every backend evaluates.

A basis with `taps` taps takes a coordinate c as a node and a fraction t = c - node:

    one tap             node = c rounded half away from zero
    an even number      node = floor(c)
    an odd number       node = floor(c + 1/2)

Tap j reads index `node - (taps - 1) // 2 + j`, weighted by a polynomial in t of degree
`taps - 1`. A new basis is therefore one more table here, and no backend changes.
"""

import dataclasses
import functools
import math

import numpy as np
from numpy.polynomial import Polynomial, polynomial


@dataclasses.dataclass(frozen=True)
class Basis:
    """`coefficients[j][p]` multiplies t**p in the weight of tap j."""

    name: str
    coefficients: tuple[tuple[float, ...], ...] = dataclasses.field(repr=False)

    @property
    def taps(self) -> int:
        return len(self.coefficients)

    def table(self, derivative: int) -> np.ndarray:
        """The `[taps, taps]` coefficients of a derivative of the weights."""
        table = polynomial.polyder(np.array(self.coefficients), derivative, axis=1)
        return np.pad(table, [(0, 0), (0, self.taps - table.shape[1])])


@functools.cache
def bspline(order: int) -> Basis:
    """The B-spline of this degree: 0 is the nearest node and 1 is linear."""

    def weight(tap: int) -> tuple[float, ...]:
        # The sum of truncated powers, keeping those that are active on this tap's piece.
        x = Polynomial([order // 2 - tap + (order + 1) / 2, 1])
        total = Polynomial([0])
        for k in range(order - tap + 1):
            total += (-1) ** k * math.comb(order + 1, k) * (x - k) ** order
        return tuple(float(c) / math.factorial(order) for c in total.coef)

    return Basis(f"bspline{order}", tuple(weight(tap) for tap in range(order + 1)))


def _cubic_convolution(a: float) -> Basis:
    return Basis(
        "cubic_convolution",
        ((0, a, -2 * a, a), (1, 0, -a - 3, a + 2), (0, -a, 2 * a + 3, -a - 2), (0, 0, a, -a)),
    )


# Keys' interpolating cubic, with the parameter that PyTorch and OpenCV use.
CUBIC_CONVOLUTION = _cubic_convolution(-0.75)
