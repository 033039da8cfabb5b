"""A form as the kernels see it: loops with a stride for each operand."""

import dataclasses
import math
from collections.abc import Iterable
from typing import NamedTuple

from jaxinterp._core.form import Factor, Form
from jaxinterp._core.labels import STACK, Operand, core, loops


class Loop(NamedTuple):
    """Strides count elements, and are 0 for an operand that is shared or summed."""

    size: int
    strides: dict[Operand, int]


@dataclasses.dataclass(frozen=True)
class Layout:
    """The form's loop labels in four nests, merged where strides allow.

    Along `channels` the taps stay the same. Along `points` the grids stay the same. Along `batch`
    both may change, and the result always does. A gather is summed over all `channels` or none,
    a contract over all `channels`, and a scatter over all `points`.

    `summed` lies inside `points`, and holds the points over which a gather or the contract of a
    directed ramp sums. The grids stay the same along it, and so does the result.

    A ramp's operands have strides like any other. The loop of its index is never merged with one
    along which its origin changes.
    """

    form: Form
    result_shape: tuple[int, ...]
    batch: tuple[Loop, ...]
    points: tuple[Loop, ...]
    summed: tuple[Loop, ...]
    channels: tuple[Loop, ...]
    strides: dict[Operand, dict[int, int]]  # by label, core axes included

    @classmethod
    def of(cls, form: Form) -> "Layout":
        """The layout of a form that is `fusable` and `summable`."""
        signature, sizes, result_shape = form.signature, form.sizes, form.result_shape
        strides = {}
        for x in form.operands:
            shape = result_shape if x.known is None else x.array.shape
            strides[x] = {label: math.prod(shape[i + 1 :]) for i, label in enumerate(x.axes)}

        # A loop of one step needs no code. The values' order comes first, so that they are
        # visited as they lie in memory.
        labels = [x for x in loops(form.values.axes, *signature.inputs) if sizes[x] != 1]
        on_grid, summed = form.primary.grid.axes, signature.summed

        # A label along which no point moves can be a channel. But a kernel treats all channels
        # alike: it sums over every one of them, or over none.
        channels = [x for x in labels if x not in form.point_labels]
        if form.kind == "scatter":
            # A scatter keeps its channels. A label that the grid lacks is summed, like a point's.
            channels = [x for x in channels if x in on_grid]
        elif form.kind == "contract" or any(x in summed for x in channels):
            # This call sums over channels, so any label that the result keeps goes elsewhere.
            channels = [x for x in channels if x in summed]

        # Each other label either steps from one grid to the next, or stays in the same grid.
        batch = [x for x in labels if x in on_grid and x not in channels]
        inner = [x for x in labels if x in form.summed_points]
        points = [x for x in labels if x not in batch + inner + channels]

        def nest(group: list[int]) -> tuple[Loop, ...]:
            return merged(
                Loop(sizes[label], {x: own.get(label, 0) for x, own in strides.items()})
                for label in group
            )

        nests = nest(batch), nest(points), nest(inner), nest(channels)
        return cls(form, result_shape, *nests, strides)

    def spatial_strides(self, factor: Factor) -> list[int]:
        return [self.strides[factor.grid][core(d)] for d in range(len(factor.stencil.extents))]

    def components(self, factor: Factor) -> list[tuple[Operand, int]]:
        """For each spatial axis, the operand that holds its coordinates and their offset in it.

        A ramp's share is not in them, and the list is empty for a ramp without a displacement.
        """
        if not factor.stacked:
            return [(x, 0) for x in factor.coords]
        (x,) = factor.coords
        return [(x, d * self.strides[x][STACK]) for d in range(len(factor.stencil.extents))]


def merged(nest: Iterable[Loop]) -> tuple[Loop, ...]:
    """The fewest loops that visit the same offsets in the same order. Both are outermost first."""
    result: list[Loop] = []
    for loop in nest:
        if loop.size == 1:
            continue
        after_last_step = {x: stride * loop.size for x, stride in loop.strides.items()}
        if result and result[-1].strides == after_last_step:
            loop = Loop(result.pop().size * loop.size, loop.strides)
        result.append(loop)
    return tuple(result)


def count(nest: tuple[Loop, ...]) -> int:
    return math.prod(loop.size for loop in nest)


def summable(form: Form) -> bool:
    """Whether each sum over points stays within one grid, as a kernel needs."""
    return not set(form.summed_points) & set(loops(*(x.grid.axes for x in form.factors)))


def fusable(form: Form) -> bool:
    """Whether all grids run along the same loop labels, as one kernel needs."""
    return len({frozenset(loops(factor.grid.axes)) for factor in form.factors}) == 1
