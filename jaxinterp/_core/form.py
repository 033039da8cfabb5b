"""The one expression behind every function of the package.

    T = Σ values · Π_factors Σ_k direction[k] · (∂^terms[k] interpolate(grid))(coords)

The outer sum runs over all loop labels. T is linear in `values` and in each factor's `grid` and
`direction`, and a call solves for one of them: it yields the derivative of T in that operand.

    gather      yields values       the forward pass, and its directional derivatives
    scatter     yields a grid       the grid gradient
    contract    yields a direction  the coordinate gradient, summed over channels

Plain sampling has one factor, a single zero term and no direction. A derivative in the
coordinates only raises the terms, so the three are closed under differentiation.

Taps outside a `constant` boundary count as zero, whatever the data or the values there. An
undefined point (see `Location.undefined`) gathers and contracts to NaN, or gathers to 0 in an
integer dtype, and scatters nothing.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxinterp._core.labels import STACK, Axes, Operand, Signature, loops
from jaxinterp._core.stencil import Stencil


def _static(**kwargs: Any) -> Any:
    return dataclasses.field(metadata={"static": True}, **kwargs)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Factor:
    """One grid looked up at its points."""

    # Spatial axis d is labelled core(d). Any real dtype, or the form's complex one.
    grid: Operand
    # One operand with a STACK axis, or one per spatial axis. float32, float64 or int32.
    coords: tuple[Operand, ...]
    # One weight per term along STACK, in the form's real dtype. None is a single weight of 1.
    direction: Operand | None
    stencil: Stencil = _static()
    # Set when separate coords may be the rows of one array, which has this many axes after the
    # stacked one. XLA undoes slicing and restacking, whereas each row passed alone is a copy.
    restack: int | None = _static(default=None)

    @property
    def stacked(self) -> bool:
        return STACK in self.coords[0].axes

    def components(self) -> list[Operand]:
        """The coordinates along each spatial axis."""
        return self.coords[0].unstacked() if self.stacked else list(self.coords)

    @property
    def point_labels(self) -> Axes:
        """The loop labels along which the taps or their weights vary."""
        operands = [*self.coords, *([self.direction] if self.direction else [])]
        return loops(*(operand.axes for operand in operands))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Form:
    """T, with exactly one operand unknown.

    Unknown values or an unknown direction carry all of `point_labels`.
    """

    values: Operand
    factors: tuple[Factor, ...]
    # Of values, directions, weights and every result: float32 or float64. With a single tap it
    # may be the grid's own integer type, which is copied or summed exactly. With a single factor
    # it may be complex: directions are then real, and T is the real part of the sum.
    dtype: np.dtype = _static()
    # What taps outside read in place of zero, in `dtype`. Only for a plain gather of one factor.
    # Derivatives take it apart again (see `_fill`), so it is a shortcut and no part of T.
    cval: Operand | None = None

    @property
    def real_dtype(self) -> np.dtype:
        return np.finfo(self.dtype).dtype if self.dtype.kind == "c" else self.dtype

    @property
    def operands(self) -> list[Operand]:
        return jax.tree.leaves(self)

    @property
    def unknown(self) -> Operand:
        (unknown,) = (operand for operand in self.operands if operand.known is None)
        return unknown

    @property
    def primary(self) -> Factor:
        """The factor whose grid or direction is unknown, or else the first."""
        unknown = self.unknown
        owners = (f for f in self.factors if unknown is f.grid or unknown is f.direction)
        return next(owners, self.factors[0])

    @property
    def cofactors(self) -> list[Factor]:
        primary = self.primary
        return [factor for factor in self.factors if factor is not primary]

    @property
    def kind(self) -> str:
        if self.unknown is self.values:
            return "gather"
        return "scatter" if self.unknown is self.primary.grid else "contract"

    @property
    def point_labels(self) -> Axes:
        return loops(*(factor.point_labels for factor in self.factors))

    @property
    def arrays(self) -> list[Array]:
        """The known operands' arrays, in the order of `signature.inputs`."""
        return [operand.known for operand in self.operands if operand.known is not None]

    @property
    def signature(self) -> Signature:
        stencil = self.primary.stencil
        core_shapes = {"gather": (), "scatter": stencil.shape, "contract": (len(stencil.terms),)}
        inputs = tuple(operand.axes for operand in self.operands if operand.known is not None)
        dtype = self.real_dtype if self.kind == "contract" else self.dtype
        return Signature(inputs, self.unknown.axes, core_shapes[self.kind], dtype)

    @property
    def sizes(self) -> dict[int, int]:
        """The size of each loop label."""
        return self.signature.sizes([x.shape for x in self.arrays])

    @property
    def result_shape(self) -> tuple[int, ...]:
        return self.signature.result_shape([x.shape for x in self.arrays])

    @property
    def skeleton(self) -> "Skeleton":
        return Skeleton(jax.tree.structure(self), self.operands.index(self.unknown))

    def replace(self, old: Operand | Factor, new: Operand | Factor) -> "Form":
        return jax.tree.map(lambda x: new if x is old else x, self, is_leaf=lambda x: x is old)


@dataclasses.dataclass(frozen=True)
class Skeleton:
    """A form without its arrays and labels: hashable, to be a primitive's parameter."""

    tree: Any
    unknown: int

    def with_arrays(self, signature: Signature, arrays: Sequence[Array]) -> Form:
        operands = [Operand(*pair) for pair in zip(signature.inputs, arrays, strict=True)]
        operands.insert(self.unknown, Operand(signature.result))
        return jax.tree.unflatten(self.tree, operands)
