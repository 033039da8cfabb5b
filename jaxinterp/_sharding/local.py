"""What one device computes, from its shards of a call's inputs."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxinterp._backends import dispatch
from jaxinterp._backends.reference.backend import Reference
from jaxinterp._backends.reference.taps import Shard
from jaxinterp._core.form import Form
from jaxinterp._core.labels import Axes, loops
from jaxinterp._core.options import Options
from jaxinterp._sharding.call import Call
from jaxinterp._sharding.placement import MeshAxes, Placement


class Device(Protocol):
    """One device's view of the mesh."""

    @property
    def auto_devices(self) -> int:
        """Over how many devices XLA may still shard this device's arrays."""

    def index(self, names: MeshAxes) -> Array:
        """Its position along these mesh axes together, major first."""

    def sum(self, partial: Array, names: MeshAxes) -> Array:
        """An all-reduce along these mesh axes."""


@dataclasses.dataclass(frozen=True)
class Local:
    call: Call
    placement: Placement
    device: Device

    def result(self, bind: Callable[..., Array], shards: Sequence[Array]) -> Array:
        """This device's shard of the result. `bind` binds the call's primitive again."""
        form = self.call.form
        if form and form.narrow_dtype and self.placement.over(*form.signature.summed):
            # The devices' partial sums are added before the result is rounded.
            wide = dataclasses.replace(form, narrow_dtype=None)
            params: dict[str, Any] = {"signature": wide.signature, "op": wide.skeleton}
            local = dataclasses.replace(self, call=dataclasses.replace(self.call, **params))
            return local.result(functools.partial(bind, **params), shards).astype(form.narrow_dtype)
        shards = [self._without_padding(*x) for x in zip(self.call.labels, shards, strict=False)]
        if self.placement.over(*loops(*self.call.spatial)):
            return self._on_grid_shards(self.call.op.with_arrays(self.call.signature, shards))
        return self._sum(bind(*shards), *self.call.signature.summed)

    def _on_grid_shards(self, form: Form) -> Array:
        """The kernels take whole grids only, so this is the reference backend's work."""
        spatial = {x.grid: own for x, own in zip(form.factors, self.call.spatial, strict=True)}
        options, summed = Options("reference", True), form.signature.summed

        def evaluate(part: Form, labels: Axes | None = None) -> Array:
            if labels is None and not part.cofactors:
                labels = spatial[part.primary.grid]
            # A product, a `cval` or a rounding applies to whole lookups, so rewrites come first,
            # and the devices add up each plain lookup that is left.
            if rewrite := dispatch.route(Reference(), part, options)[1]:
                result = rewrite(part, functools.partial(evaluate, labels=labels))
                return self._sum(result, *summed) if part is form else result
            assert labels is not None
            first = tuple(self._first(x) if self.placement.over(x) else None for x in labels)
            shard = Shard(first, tuple(map(self._length, labels)))
            partial = Reference(shard, self.device.auto_devices).evaluate(part, options)
            across = () if part.kind == "scatter" else labels
            return self._sum(partial, *across, *(summed if part is form else ()))

        return evaluate(form)

    def _without_padding(self, labels: Sequence[int], shard: Array) -> Array:
        """XLA pads uneven shards with arbitrary values, which must not enter a sum."""
        form = self.call.form
        for axis, label in enumerate(labels):
            size = self.call.sizes[label]
            if form and label in form.signature.summed and size % self.placement.count(label):
                index = self._first(label) + lax.broadcasted_iota(jnp.int32, shard.shape, axis)
                # A point with a NaN coordinate scatters nothing.
                nothing = np.nan if label in form.point_labels and shard.dtype.kind == "f" else 0
                shard = jnp.where(index < size, shard, shard.dtype.type(nothing))
        return shard

    def _length(self, label: int) -> int:
        return (self.call.sizes[label] - 1) // self.placement.count(label) + 1

    def _first(self, label: int) -> Array:
        length = jnp.asarray(self._length(label), jnp.int32)
        return self.device.index(self.placement.over(label)) * length

    def _sum(self, partial: Array, *labels: int) -> Array:
        names = self.placement.over(*labels)
        return self.device.sum(partial, names).astype(partial.dtype) if names else partial


def ignores_padding(form: Form, label: int) -> bool:
    """Whether `Local` can keep the padding of this summed label out of the result."""
    if label not in form.point_labels:
        return label in loops(*(x.grid.axes for x in form.factors))
    factor = form.primary
    given = (*factor.coords, *(factor.ramp.operands if factor.ramp else ()))
    coords = [x for x in given if label in x.axes]
    return form.kind == "scatter" and any(x.array.dtype.kind == "f" for x in coords)
