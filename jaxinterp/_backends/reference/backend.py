"""What the reference backend serves: every form, one real factor at a time."""

import dataclasses

from jax import Array

from jaxinterp._backends.protocol import Basic
from jaxinterp._backends.reference import gather, scatter
from jaxinterp._backends.reference.prefilter import spline_filter
from jaxinterp._backends.reference.taps import Shard
from jaxinterp._core.form import Form
from jaxinterp._core.options import BackendName, Options
from jaxinterp._core.spline_filter import Filter


@dataclasses.dataclass(frozen=True)
class Reference(Basic):
    # The part of the grid that this device holds. Taps on other nodes count as zero.
    shard: Shard | None = None
    # Over how many devices XLA may shard the code that this backend emits.
    devices: int = 1
    name: BackendName = "reference"
    reads_complex = False
    wraps_coordinates = True

    def unavailable(self) -> str | None:
        return None

    def refusal(self, form: Form) -> str | None:
        return None

    def slower_than_xla(self, form: Form) -> bool:
        return False

    def fuses(self, form: Form) -> bool:
        return False

    def adds_cval(self, form: Form) -> bool:
        return False

    def evaluate(self, form: Form, options: Options) -> Array:
        if form.kind == "scatter":
            return scatter.scatter(form, self.shard, self.devices)
        return (gather.gather if form.kind == "gather" else gather.contract)(form, self.shard)

    def spline_filter(self, array: Array, axis: int, op: Filter) -> Array:
        return spline_filter(array, axis, op)
