"""The one expression behind every function of the package.

    T = Σ values · weights · Π_factors Σ_k direction[k] · (∂^terms[k] interpolate(grid))(coords)

The outer sum runs over all loop labels. T is linear in `values` and in each factor's `grid` and
`direction`, and a call leaves one of them unknown: it evaluates the derivative of T in that one.

    gather      yields values       the forward pass, and its directional derivatives
    scatter     yields a grid       the grid gradient
    contract    yields a direction  the coordinate gradient, summed over channels

A result is summed over the labels that it lacks, so values without a point label make a gather
sum over those points. `weights` are always known: their gradient is a contract of the zero term,
in a form without them.

Plain sampling has one factor, a single zero term and no direction. A derivative in the
coordinates only raises the terms, so the three are closed under differentiation.

Taps outside a `constant` boundary count as zero, whatever the data or the values there. An
undefined point (see `Location.undefined`) gathers and contracts to NaN, or gathers to 0 in an
integer dtype, and scatters nothing.

A factor with `nodes` has points that are located already. Along each axis the first of its two
taps is that node, and its coordinates are the fractions as they are: nothing is floored, and they
may lie outside [0, 1]. Each tap is clamped to the grid, and the slope is zero along an axis where
both then read one node. A NaN fraction is an undefined point. Derivatives in the coordinates are
derivatives in the fractions.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxinterp._core.dtypes import is_exact, is_narrow
from jaxinterp._core.labels import STACK, Axes, Operand, Signature, core, loops, static
from jaxinterp._core.ramp import Ramp
from jaxinterp._core.stencil import Stencil


def _holds_operands(tree: Any) -> bool:
    """False for what `jax.tree` builds around other leaves, such as shapes or placeholders."""
    leaves = jax.tree.leaves(tree)
    return bool(leaves) and all(isinstance(x, Operand) for x in leaves)


def _require(condition: bool, invariant: str) -> None:
    if not condition:
        raise ValueError(f"malformed form: {invariant}")


def _check_labels(operand: Operand, name: str, core_axes: int) -> None:
    axes = operand.axes
    _require(len(set(axes)) == len(axes), f"a label is repeated in {name}: {axes}")
    _require(
        {label for label in axes if label < 0} == set(map(core, range(core_axes))),
        f"{name} must have {core_axes} core axes, not the labels {axes}",
    )


def _check_core_shape(operand: Operand | None, expected: tuple[int, ...]) -> None:
    if operand and operand.known is not None:
        sizes = dict(zip(operand.axes, operand.array.shape, strict=True))
        shape = tuple(sizes[core(i)] for i in range(len(expected)))
        _require(shape == expected, f"core axes of {shape} do not fit the stencil")


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Factor:
    """One grid looked up at its points."""

    # Spatial axis d is labelled core(d). Any real dtype, or the form's complex one.
    grid: Operand
    # One operand with a STACK axis, or one per spatial axis. float32, float64 or int32.
    # With a ramp they are added to its positions, and there may be none.
    coords: tuple[Operand, ...]
    # One weight per term along STACK, in the form's real dtype. None is a single weight of 1.
    direction: Operand | None
    stencil: Stencil = static()
    # Empty, or each point's first tap: an int32 operand for each spatial axis. The stencil then has
    # two taps and only `extrapolate` boundaries, and the coordinates are floating-point.
    nodes: tuple[Operand, ...] = ()
    ramp: Ramp | None = None

    def __post_init__(self) -> None:
        if not _holds_operands(self):
            return
        rank = len(self.stencil.extents)
        _check_labels(self.grid, "a grid", rank)
        _require(
            len(self.coords) == (1 if self.stacked else rank)
            or bool(self.ramp and not self.coords),
            "a factor needs stacked coordinates, or a component for each spatial axis",
        )
        for x in self.coords:
            _check_labels(x, "coordinates", int(self.stacked))
            _require(x.known is not None, "coordinates cannot be the unknown")
        if self.nodes:
            self._check_nodes()
        if self.ramp:
            self._check_ramp(self.ramp)
        if self.direction:
            _check_labels(self.direction, "a direction", 1)
        _require(
            all(len(term) == rank for term in self.stencil.terms),
            "a term needs a derivative for each spatial axis",
        )
        _require(
            self.direction is not None or len(self.stencil.terms) == 1,
            "several terms need a direction",
        )

    def _check_nodes(self) -> None:
        extents = self.stencil.extents
        _require(len(self.nodes) == len(extents), "each spatial axis needs its nodes")
        _require(
            self.stencil.basis.taps == 2 and all(x.boundary == "extrapolate" for x in extents),
            "nodes need two taps and the boundary extrapolate",
        )
        for x in self.nodes:
            _check_labels(x, "nodes", 0)
            _require(x.known is not None, "nodes cannot be the unknown")

    def _check_ramp(self, ramp: Ramp) -> None:
        _require(not self.nodes, "points that are located already take no ramp")
        for x in ramp.operands:
            _check_labels(x, "a ramp", int(x is not ramp.index))
            _require(x.known is not None, "a ramp cannot be the unknown")
        slopes = self.stencil.terms == self.stencil.slopes and self.direction is not None
        _require(slopes or not ramp.directed, "a directed ramp needs the first derivatives")

    @property
    def stacked(self) -> bool:
        return bool(self.coords) and STACK in self.coords[0].axes

    @property
    def directed_ramp(self) -> Ramp | None:
        return self.ramp if self.ramp and self.ramp.directed else None

    @property
    def direction_size(self) -> int:
        """How many entries a direction has along STACK."""
        ramp, terms = self.directed_ramp, len(self.stencil.terms)
        return 2 * (terms + ramp.projective) if ramp else terms

    def components(self) -> list[Operand]:
        """The coordinates along each spatial axis, a ramp's share included."""
        given = self.coords[0].unstacked() if self.stacked else list(self.coords)
        if self.ramp is None:
            return given
        axes = loops(*(x.axes for x in self.coords), self.ramp.labels)
        positions = self.ramp.positions(axes)
        for d, x in enumerate(given):
            dtype = max(positions[d].dtype, x.array.dtype, key=lambda own: own.itemsize)
            positions[d] = positions[d].astype(dtype) + x.aligned(axes).astype(dtype)
        return [Operand(axes, x) for x in positions]

    @property
    def point_labels(self) -> Axes:
        """The loop labels along which the taps or their weights vary."""
        operands = [*self.coords, *self.nodes, *([self.direction] if self.direction else [])]
        return loops(*(x.axes for x in operands), self.ramp.labels if self.ramp else ())


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Form:
    """T, with one operand unknown.

    Building a form checks its labels. Rules and rewrites change one operand at a time, so the rest
    of its invariants need hold only when it is evaluated: see `check`.
    """

    values: Operand
    factors: tuple[Factor, ...]
    # Of values, directions, weights and sums: float32 or float64. With a single tap it
    # may be the grid's own integer type, which is copied or summed exactly. With a single factor
    # it may be complex: directions are then real, and T is the real part of the sum.
    dtype: np.dtype = static()
    # What taps outside read in place of zero, in `dtype`. Only for a plain gather of one factor.
    # Weights and sums apply to its share too.
    # Derivatives take it out again with `rewrites.cval_apart`: it is a shortcut, and no part of T.
    cval: Operand | None = None
    # Multiplies each point's term. It is in the real dtype, and its labels are point labels.
    weights: Operand | None = None
    # The 8- or 16-bit dtype to which a result is rounded, once. A scatter's is floating-point, and
    # a contract has none. Integers round half away from zero and saturate, and an undefined point
    # gives them `cval`, or 0, so they take no weights and no sum. Known values, like grids, may be
    # in any such dtype whatever this says.
    narrow_dtype: np.dtype | None = static(default=None)
    # Whether the factors' lookups are added, not multiplied. Only `dispatch` builds such a form,
    # for a jvp: a gather of a plain factor and of one with a direction. They have the same points,
    # basis and extents, and their grids have the same labels and dtype.
    adds: bool = static(default=False)

    def __post_init__(self) -> None:
        if not _holds_operands(self):
            return
        _require(bool(self.factors), "there must be a factor")
        _check_labels(self.values, "values", 0)
        if self.cval:
            _check_labels(self.cval, "cval", 0)
        if self.weights:
            _check_labels(self.weights, "weights", 0)
            _require(self.weights.known is not None, "weights cannot be the unknown")

    def check(self) -> None:
        """Raises a ValueError unless the form can be evaluated on whole arrays."""
        operands = self.operands
        _require(len(set(operands)) == len(operands), "an operand can stand in only one place")
        _require(sum(x.known is None for x in operands) == 1, "exactly one operand is unknown")
        self._check_sizes()
        if self.kind == "contract":
            ramp = self.primary.directed_ramp
            _require(
                set(self.summed_points) <= set(ramp.index.axes if ramp else ()),
                "an unknown direction must have every point label but a directed ramp's",
            )
        if self.cval:
            plain = self.kind == "gather" and not self.cofactors and not self.primary.direction
            _require(plain, "only a plain gather of one factor takes a cval")
        self._check_dtypes()

    def _check_sizes(self) -> None:
        sizes: dict[int, int] = {}
        for x in self.operands:
            if x.known is not None:
                _require(x.array.ndim == len(x.axes), "each axis of an array needs one label")
                for label, size in zip(x.axes, x.array.shape, strict=True):
                    agrees = label < 0 or sizes.setdefault(label, size) == size
                    _require(agrees, f"the loop label {label} has two sizes")
        _require(set(loops(self.unknown.axes)) <= set(sizes), "no array sizes the unknown")
        for factor in self.factors:
            stencil = factor.stencil
            _check_core_shape(factor.grid, stencil.shape)
            if factor.stacked:
                _check_core_shape(factor.coords[0], (len(stencil.extents),))
            if ramp := factor.ramp:
                for x in (ramp.origin, ramp.step):
                    _check_core_shape(x, (len(stencil.extents) + ramp.projective,))
            _check_core_shape(factor.direction, (factor.direction_size,))

    def _check_dtypes(self) -> None:
        if self.dtype.kind == "c":
            _require(not self.cofactors, "a complex form has one factor")
        elif self.dtype not in (np.float32, np.float64):
            copies = not self.cofactors and self.primary.stencil.basis.taps == 1
            _require(copies and is_exact(self.dtype), f"taps cannot be summed in {self.dtype}")
            _require(not self.weights, f"weights cannot be in {self.dtype}")
        if narrow := self.narrow_dtype:
            rounds = self.kind == "gather" and not (self.weights or self.signature.summed)
            fits = is_narrow(narrow) and self.dtype.kind == "f" and self.kind != "contract"
            _require(fits and (rounds or not is_exact(narrow)), f"the result cannot be {narrow}")
        expected = [(self.cval, [self.dtype]), (self.weights, [self.real_dtype])]
        if not self.has_narrow_values:
            expected.append((self.values, [self.dtype]))
        for factor in self.factors:
            codes = ("f4", "f8") if factor.nodes else ("f4", "f8", "i4")
            expected += [(x, [*map(np.dtype, codes)]) for x in factor.coords]
            expected += [(x, [np.dtype(np.int32)]) for x in factor.nodes]
            expected.append((factor.direction, [self.real_dtype]))
            if ramp := factor.ramp:
                own = np.dtype("f8" if ramp.index.array.dtype == np.float64 else "f4")
                expected += [(x, [own]) for x in ramp.operands]
        for x, allowed in expected:
            if x and x.known is not None:
                _require(x.array.dtype in allowed, f"{x.array.dtype} stands where {allowed} must")

    @property
    def real_dtype(self) -> np.dtype:
        return np.finfo(self.dtype).dtype if self.dtype.kind == "c" else self.dtype

    @property
    def has_narrow_values(self) -> bool:
        known = self.values.known
        return known is not None and self.dtype.kind == "f" and is_narrow(known.dtype)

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
        """Every factor but the primary one."""
        primary = self.primary
        return [factor for factor in self.factors if factor is not primary]

    @property
    def kind(self) -> str:
        if self.unknown is self.values:
            return "gather"
        return "scatter" if self.unknown is self.primary.grid else "contract"

    @property
    def point_labels(self) -> Axes:
        own = (factor.point_labels for factor in self.factors)
        return loops(*own, self.weights.axes if self.weights else ())

    @property
    def summed_points(self) -> Axes:
        """The point labels over which a gather or a contract sums. A scatter has none."""
        kept = self.point_labels if self.kind == "scatter" else self.unknown.axes
        return tuple(label for label in self.point_labels if label not in kept)

    @property
    def labels(self) -> Axes:
        """Every loop label, those of the values first."""
        return loops(*(x.axes for x in self.operands))

    @property
    def arrays(self) -> list[Array]:
        """The known operands' arrays, in the order of `signature.inputs`."""
        return [operand.known for operand in self.operands if operand.known is not None]

    @property
    def signature(self) -> Signature:
        factor, kind = self.primary, self.kind
        shapes = {"scatter": factor.stencil.shape, "contract": (factor.direction_size,)}
        inputs = tuple(operand.axes for operand in self.operands if operand.known is not None)
        dtype = self.narrow_dtype or (self.real_dtype if kind == "contract" else self.dtype)
        return Signature(inputs, self.unknown.axes, shapes.get(kind, ()), dtype)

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

    def __str__(self) -> str:
        form = jax.tree.unflatten(self.tree, range(self.tree.num_leaves))
        product = " * ".join(f"{x.stencil}{' on a ramp' if x.ramp else ''}" for x in form.factors)
        extras = [name for name in ("cval", "weights") if getattr(form, name) is not None]
        return f"{product} with {' and '.join(extras)}" if extras else product

    def with_arrays(self, signature: Signature, arrays: Sequence[Array]) -> Form:
        operands = [Operand(*pair) for pair in zip(signature.inputs, arrays, strict=True)]
        operands.insert(self.unknown, Operand(signature.result))
        return jax.tree.unflatten(self.tree, operands)
