"""A loop over a form's points, a box of them at a time. Sizes may be symbolic."""

import dataclasses
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxinterp._core.form import Form
from jaxinterp._core.labels import Axes, Operand

Step = Callable[[Array, Form, list[Operand]], Array]
"""Takes the total so far, a chunk, and masks of the points that no earlier chunk had."""


def fold(step: Step, total: Array, form: Form, labels: Axes, points: int, devices: int) -> Array:
    """Runs `step` on chunks that span about `points` entries of these labels together."""
    cuts: list[_Cut] = []
    for label in reversed(labels):
        cuts.append(_Cut.of(label, form.sizes[label], points, devices))
        points //= cuts[-1].blocks * cuts[-1].length
    if all(cut.length == cut.block for cut in cuts):
        return step(total, form, [])

    def take(number: Array) -> tuple[Form, list[Operand]]:
        chunk, fresh = form, []
        for cut in cuts:
            number, place = jnp.divmod(number, cut.count())
            # The last chunk starts early to keep its length, so it repeats some points.
            wanted = place * _int32(cut.length)
            start = jnp.minimum(wanted, _int32(cut.block) - _int32(cut.length))
            if not isinstance(cut.length, int) or cut.block % cut.length:
                index = start + lax.broadcasted_iota(jnp.int32, (cut.blocks, cut.length), 1)
                fresh.append(Operand((cut.label,), (index >= wanted).ravel()))
            chunk = jax.tree.map(functools.partial(cut.slice, start), chunk)
        return chunk, fresh

    # Each chunk is stored by the turn before, as XLA does not vectorise what it fuses with a slice.
    def turn(number: Array, state: tuple[Array, list[Array]]) -> tuple[Array, list[Array]]:
        total, arrays = state
        following = take(number + 1)
        return step(total, *_with_arrays(following, arrays)), _arrays(following)

    count = functools.reduce(operator.mul, (cut.count() for cut in cuts))
    return lax.fori_loop(_int32(0), count, turn, (total, _arrays(take(_int32(0)))))[0]


@dataclasses.dataclass(frozen=True)
class _Cut:
    """How one label is chunked.

    A chunk takes `length` entries from each of `blocks` equal blocks, so that it lies evenly on the
    devices if XLA shards the label.
    """

    label: int
    blocks: int
    block: Any
    length: Any

    @classmethod
    def of(cls, label: int, size: Any, limit: Any, devices: int) -> "_Cut":
        if not (isinstance(size, int) and isinstance(limit, int)):
            return cls(label, 1, size, jax.core.min_dim(size, limit))
        blocks = math.gcd(size, devices) if limit >= devices else 1
        count = math.ceil(size / max(limit - limit % blocks, 1))
        return cls(label, blocks, size // blocks, math.ceil(size // blocks / count))

    def count(self) -> Array:
        return (_int32(self.block) - 1) // _int32(self.length) + 1

    def slice(self, start: Array, x: Operand) -> Operand:
        if x.known is None or self.label not in x.axes:
            return x
        axis = x.axes.index(self.label)
        before, after = x.array.shape[:axis], x.array.shape[axis + 1 :]
        array = x.array.reshape(*before, self.blocks, self.block, *after)
        array = lax.dynamic_slice_in_dim(array, start, self.length, axis + 1)
        return Operand(x.axes, array.reshape(*before, self.blocks * self.length, *after))


def _arrays(tree: Any) -> list[Array]:
    return [x.known for x in jax.tree.leaves(tree)]


def _with_arrays(tree: Any, arrays: list[Array]) -> Any:
    operands, structure = jax.tree.flatten(tree)
    return jax.tree.unflatten(
        structure, [Operand(x.axes, y) for x, y in zip(operands, arrays, strict=True)]
    )


def _int32(size: Any) -> Array:
    return jnp.asarray(size, jnp.int32)
