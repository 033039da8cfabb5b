"""Arrays whose axes carry labels, as in an einsum.

A label of zero or more names a *loop* axis (mapped, channel or point). Operands that share a
label run along it together, an input that lacks it is shared, and a result that lacks it is
summed. A negative label names a *core* axis, which belongs to its operand alone: a grid's spatial
axes, or the axis along which coordinates or directions are stacked.

Labels may lie in any order, so `vmap` only adds one: it never transposes, tiles or merges axes.
"""

import dataclasses
import functools
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from jax import Array, lax

Axes = tuple[int, ...]


def static(**kwargs: Any) -> Any:
    """A field of a pytree dataclass that holds no operand."""
    return dataclasses.field(metadata={"static": True}, **kwargs)


def core(position: int) -> int:
    """The label of an operand's core axis number `position`."""
    return -1 - position


STACK = core(0)


def loops(*operands: Iterable[int]) -> Axes:
    """The loop labels in any of these, in order of first appearance."""
    return tuple(dict.fromkeys(label for axes in operands for label in axes if label >= 0))


@dataclasses.dataclass(frozen=True, eq=False)
class Operand:
    """An array and its labels. With no array it marks the place of a result."""

    axes: Axes
    known: Array | None = None

    @property
    def array(self) -> Array:
        assert self.known is not None
        return self.known

    def aligned(self, axes: Axes) -> Array:
        """The array with its axes in this order, and of size 1 where it lacks a label."""
        present = [label for label in axes if label in self.axes]
        array = lax.transpose(self.array, [self.axes.index(label) for label in present])
        return lax.expand_dims(array, [i for i, label in enumerate(axes) if label not in present])

    def astype(self, dtype: np.dtype) -> "Operand":
        return Operand(self.axes, self.array.astype(dtype))

    def unstacked(self) -> list["Operand"]:
        """One operand for each entry along the `STACK` axis."""
        axis = self.axes.index(STACK)
        return [
            Operand(loops(self.axes), lax.index_in_dim(self.array, i, axis, keepdims=False))
            for i in range(self.array.shape[axis])
        ]


@dataclasses.dataclass(frozen=True)
class Signature:
    """The labels of a call, and what its inputs do not tell of its result.

    Every loop label of the result is on some input, so one signature serves a whole array and
    any shard of it. `core_shape[i]` is the size of the result's axis `core(i)`.
    """

    inputs: tuple[Axes, ...]
    result: Axes
    core_shape: tuple[int, ...]
    dtype: np.dtype

    def __str__(self) -> str:
        """As in an einsum, with a letter for each loop label and a digit for each core axis."""

        def spell(axes: Axes) -> str:
            return "".join(chr(ord("a") + x) if x >= 0 else str(core(0) - x) for x in axes)

        return f"{','.join(map(spell, self.inputs))}->{spell(self.result)}"

    def sizes(self, shapes: Sequence[Sequence[int]]) -> dict[int, int]:
        """The size of each loop label, given the inputs' shapes."""
        return {
            label: size
            for axes, shape in zip(self.inputs, shapes, strict=True)
            for label, size in zip(axes, shape, strict=True)
            if label >= 0
        }

    def result_shape(self, shapes: Sequence[Sequence[int]]) -> tuple[int, ...]:
        sizes = self.sizes(shapes) | {core(i): size for i, size in enumerate(self.core_shape)}
        return tuple(sizes[label] for label in self.result)

    @property
    def summed(self) -> Axes:
        """The loop labels that the result lacks."""
        return tuple(label for label in loops(*self.inputs) if label not in self.result)


def product(operands: Iterable[Operand], axes: Axes) -> Array:
    """The operands multiplied together, aligned to `axes`."""
    return functools.reduce(operator.mul, (x.aligned(axes) for x in operands))


def summed_to(operand: Operand, axes: Axes) -> Array:
    """The array summed over the labels that `axes` lacks, and aligned to `axes`."""
    summed = [i for i, label in enumerate(operand.axes) if label not in axes]
    kept = tuple(label for label in operand.axes if label in axes)
    return Operand(kept, operand.array.sum(summed) if summed else operand.array).aligned(axes)


def label_broadcast(array: Array, axes: Axes, shape: Sequence[int]) -> Operand:
    """Labels an array that broadcasts to `shape`, dropping the axes along which it is shared."""
    skipped = len(shape) - array.ndim
    shared = [i for i, size in enumerate(array.shape) if size != shape[skipped + i]]
    kept = tuple(x for i, x in enumerate(axes[skipped:]) if i not in shared)
    return Operand(kept, lax.squeeze(array, shared))
