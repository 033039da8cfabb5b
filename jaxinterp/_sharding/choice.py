"""The placement that serves a call with the least communication and memory."""

import dataclasses
import itertools
import math
from collections.abc import Hashable, Iterator, Sequence

from jax.sharding import AbstractMesh

from jaxinterp._core.labels import Axes, loops
from jaxinterp._sharding.call import Call
from jaxinterp._sharding.local import ignores_padding
from jaxinterp._sharding.placement import MeshAxes, Placement

# A symbolic size is taken to be this many entries for each device.
_SYMBOLIC_SIZE = 1024


@dataclasses.dataclass(frozen=True)
class Choice:
    call: Call
    mesh: AbstractMesh
    # How each axis of each input is sharded, and how each of the result's should be, if known.
    specs: Sequence[Sequence[MeshAxes]]
    pads: bool  # whether shards may be uneven
    sums_over_all: bool = False  # whether an all-reduce must span every device

    def best(self) -> Placement:
        valid = filter(self._is_valid, self._candidates())
        return min(
            valid, key=lambda placement: (self._is_wasteful(placement), self._cost(placement))
        )

    def _is_wasteful(self, placement: Placement) -> bool:
        """Whether devices that shard some loop label would repeat each other's work, or would join
        an all-reduce that they do not need. Such a placement is a last resort."""
        summed = placement.count(*self.call.signature.summed)
        if self.sums_over_all and 1 < summed < self.mesh.size:
            return True
        requested = {
            name
            for axes, spec in zip(self.call.labels, self.specs, strict=False)
            for label, names in zip(axes, spec, strict=True)
            for name in names
            if label in loops(*self.call.signature.inputs)
        }
        return not requested <= set(placement.over(*placement.by_label))

    def _candidates(self) -> Iterator[Placement]:
        """Each way to give each mesh axis to one of the labels that request it, or to none."""
        requests = [
            (label, names)
            for axes, spec in reversed(list(zip(self.call.labels, self.specs, strict=False)))
            for label, names in zip(axes, spec, strict=True)
            if label >= 0 and names
        ]
        requests.sort(key=lambda request: -len(request[1]))
        # While a filter needs its axis whole, any other axis can take over the mesh axes.
        moved = [names for label, names in requests if label in self.call.filtered]
        requests += itertools.product(loops(*self.call.signature.inputs), moved)
        requests = [request for request in requests if request[0] not in self.call.whole]

        # Mesh axes that are always requested together stay together, which keeps this short.
        groups: dict[tuple[int, ...], list[Hashable]] = {}
        for name in self.mesh.axis_names:
            key = tuple(i for i, (_, names) in enumerate(requests) if name in names)
            groups.setdefault(key, []).append(name)
        # Each grid is looked up apart from the others, so their spatial axes do not compete.
        spatial = loops(*self.call.spatial)
        rival = {label: spatial[0] if label in spatial else label for label, _ in requests}
        contenders = ([*dict.fromkeys(rival[requests[i][0]] for i in key), None] for key in groups)
        for winners in itertools.product(*contenders):
            owner = {
                x: label for label, own in zip(winners, groups.values(), strict=True) for x in own
            }
            by_label: dict[int, MeshAxes] = {}
            for label, names in requests:
                won = (name for name in names if owner[name] == rival[label])
                by_label[label] = tuple(dict.fromkeys((*by_label.get(label, ()), *won)))
            yield Placement(self.mesh, by_label)

    def _is_valid(self, placement: Placement) -> bool:
        uneven = [x for x in placement.by_label if self._size(x) % placement.count(x)]
        if not self.pads:
            return not uneven
        form = self.call.form
        return not form or all(
            ignores_padding(form, x) for x in uneven if x in form.signature.summed
        )

    def _cost(self, placement: Placement) -> int:
        """The elements that a device receives, plus those that it stores besides its shards."""
        return self._resharding(placement) + self._summing(placement)

    def _resharding(self, placement: Placement) -> int:
        cost, result = 0, len(self.call.labels) - 1
        for i, (axes, spec) in enumerate(zip(self.call.labels, self.specs, strict=False)):
            own = [placement.over(label) for label in axes]
            source, target = (own, spec) if i == result else (spec, own)
            # Sharding an axis further is a slice. Any other change is received and stored.
            if any(new[: len(old)] != old for old, new in zip(source, target, strict=True)):
                cost += 2 * self._elements(i, target)
            if i == result and own != list(spec):
                cost += self._elements(i, own)
        return cost

    def _summing(self, placement: Placement) -> int:
        def all_reduce(elements: int, labels: Axes) -> int:
            count = placement.count(*labels)
            slots = self.mesh.size // count if self.sums_over_all else 1
            return elements * slots if count > 1 else 0

        call, form = self.call, self.call.form
        partial = self._elements(-1, [placement.over(label) for label in call.labels[-1]])
        cost = all_reduce(partial, call.signature.summed)
        for factor, spatial in zip(form.factors if form else (), call.spatial, strict=True):
            if not (form and placement.over(*spatial)):
                continue
            labels = loops(factor.grid.axes, factor.point_labels)
            lookups = math.prod(map(self._size, labels)) // placement.count(*labels)
            # The reference backend stores what each tap reads, but scatters in chunks.
            if factor.grid is form.unknown:
                cost += lookups
            else:
                cost += lookups * min(factor.stencil.basis.taps, 2) ** len(spatial)
                cost += all_reduce(lookups if form.cofactors else partial, spatial)
        return cost

    def _elements(self, array: int, spec: Sequence[MeshAxes]) -> int:
        """The size of one shard of an input or of the result."""
        shape = [self._known(size) for size in self.call.avals[array].shape]
        return math.prod(shape) // math.prod(self.mesh.shape[x] for names in spec for x in names)

    def _size(self, label: int) -> int:
        return self._known(self.call.sizes[label])

    def _known(self, size: object) -> int:
        return size if isinstance(size, int) else _SYMBOLIC_SIZE * self.mesh.size
