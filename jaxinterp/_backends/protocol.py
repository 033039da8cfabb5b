"""What a backend declares and computes. `dispatch` makes up for whatever it does not serve."""

import dataclasses
from typing import Any, Protocol

from jax import Array

from jaxinterp._core.form import Form
from jaxinterp._core.options import BackendName, Options
from jaxinterp._core.spline_filter import Filter


@dataclasses.dataclass(frozen=True)
class Target:
    """What a program is being compiled for."""

    platform: str | None  # `cpu`, `cuda`, or None for any other
    device: Any = None  # one of the program's devices, where JAX tells
    exporting: bool = False


class Backend(Protocol):
    """Computes for one `Target`. Its arrays are one device's, and never empty."""

    @property
    def name(self) -> BackendName: ...

    @property
    def reads_complex(self) -> bool:
        """Whether `evaluate` takes complex forms."""

    @property
    def wraps_coordinates(self) -> bool:
        """Whether `evaluate` honours `Extent.wraps`."""

    def unavailable(self) -> str | None:
        """Why the backend cannot run on its target, or None if it can."""

    def refusal(self, form: Form) -> str | None:
        """Why it cannot compute this form, to follow "the ... backend", or None if it can."""

    def slower_than_xla(self, form: Form) -> bool:
        """Whether a caller who named no backend is better served by plain JAX."""

    def fuses(self, form: Form) -> bool:
        """Whether `evaluate` takes this product of several factors whole."""

    def adds_cval(self, form: Form) -> bool:
        """Whether `evaluate` takes this form with its `cval`."""

    def narrows(self, form: Form) -> bool:
        """Whether `evaluate` takes this form with its `narrow_dtype` and its narrow values."""

    def weighs(self, form: Form) -> bool:
        """Whether `evaluate` takes this form with its `weights`."""

    def sums_points(self, form: Form) -> bool:
        """Whether `evaluate` takes this gather with its `summed_points`."""

    def follows_ramps(self, form: Form) -> bool:
        """Whether `evaluate` takes this form with its ramps, a directed one's sum included."""

    def contracts_single_taps(self, form: Form) -> bool:
        """Whether `evaluate` takes this contract of order 0, which is a gradient in weights."""

    def adds_lookups(self, form: Form) -> bool:
        """Whether `evaluate` should get this gather, which `adds` its factors, as one call."""

    def pairs(self, scatter: Form, contract: Form) -> bool:
        """Whether `evaluate_pair` should get these two gradients of one lookup.

        They have the same values, points, basis, extents and cofactors, and `evaluate` would take
        each as it is. The scatter has no direction, and its result has the labels of the
        contract's grid. The contract has the scatter's weights, or else it has none, and then one
        of its terms is the zero term, which gives the gradient in those weights.
        """

    def evaluate(self, form: Form, options: Options) -> Array:
        """The form's unknown, in `form.signature.dtype`.

        A factor with a single tap never has a known direction.
        """

    def evaluate_pair(self, scatter: Form, contract: Form, options: Options) -> tuple[Array, Array]:
        """The unknowns of two forms that it `pairs`, in one pass."""

    def spline_filter(self, array: Array, axis: int, op: Filter) -> Array: ...


class Basic:
    """A base for backends. It declares none of the abilities that a backend may lack."""

    wraps_coordinates = False

    def narrows(self, form: Form) -> bool:
        return False

    def weighs(self, form: Form) -> bool:
        return False

    def sums_points(self, form: Form) -> bool:
        return False

    def follows_ramps(self, form: Form) -> bool:
        return False

    def contracts_single_taps(self, form: Form) -> bool:
        return False

    def adds_lookups(self, form: Form) -> bool:
        return False

    def pairs(self, scatter: Form, contract: Form) -> bool:
        return False

    def evaluate_pair(self, scatter: Form, contract: Form, options: Options) -> tuple[Array, Array]:
        raise NotImplementedError("a backend that declares `pairs` must define `evaluate_pair`")
