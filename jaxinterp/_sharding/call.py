"""A primitive's call, as sharding sees it.

Sharding a label shards every array that has it, and the devices add up their partial results
along the labels that the result lacks. That holds for a grid's spatial axes too, if each device
counts the nodes of other shards as zero, so here those axes get labels as well.
"""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any

from jaxinterp._core.form import Form, Skeleton
from jaxinterp._core.labels import Axes, Operand, Signature, core, loops
from jaxinterp._core.spline_filter import Filter


@dataclasses.dataclass(frozen=True)
class Call:
    signature: Signature
    op: Any
    avals: Sequence[Any]  # of the inputs, and then of the result
    shards_grids: bool  # false if the backend must be given every grid whole

    @functools.cached_property
    def form(self) -> Form | None:
        """The call's form if it is a lookup, with types in place of arrays."""
        is_lookup = isinstance(self.op, Skeleton)
        return self.op.with_arrays(self.signature, self.avals[:-1]) if is_lookup else None

    @functools.cached_property
    def spatial(self) -> list[Axes]:
        """For each factor, the labels of its grid's spatial axes."""
        fresh = itertools.count(self._first_unused)
        ranks = [len(x.stencil.extents) for x in self.form.factors] if self.form else []
        return [tuple(itertools.islice(fresh, rank)) for rank in ranks]

    @property
    def filtered(self) -> Axes:
        """The label of a filter's axis. Its result keeps that axis's sharding, but each device
        needs it whole meanwhile."""
        return (self._first_unused,) if isinstance(self.op, Filter) else ()

    @functools.cached_property
    def labels(self) -> list[Axes]:
        """The labels of each of `avals`. Those that are still negative are never sharded."""
        arrays = [*self.signature.inputs, self.signature.result]
        if self.form is None:
            return [_relabelled(axes, self.filtered) for axes in arrays]
        grids = {x.grid: own for x, own in zip(self.form.factors, self.spatial, strict=True)}
        operands: list[Operand] = sorted(self.form.operands, key=lambda x: x.known is None)
        return [_relabelled(x.axes, grids.get(x, ())) for x in operands]

    @property
    def whole(self) -> Axes:
        """The labels that no placement may shard."""
        return self.filtered + (() if self.shards_grids else loops(*self.spatial))

    @functools.cached_property
    def sizes(self) -> dict[int, Any]:
        pairs = zip(self.labels, self.avals, strict=True)
        return {x: n for axes, aval in pairs for x, n in zip(axes, aval.shape, strict=True)}

    @property
    def _first_unused(self) -> int:
        return max(loops(*self.signature.inputs), default=-1) + 1


def _relabelled(axes: Axes, spatial: Axes) -> Axes:
    new = {core(d): label for d, label in enumerate(spatial)}
    return tuple(new.get(label, label) for label in axes)
