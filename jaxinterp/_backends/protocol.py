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

    def evaluate(self, form: Form, options: Options) -> Array:
        """The form's unknown."""

    def spline_filter(self, array: Array, axis: int, op: Filter) -> Array: ...


def beyond_kernels(form: Form) -> str | None:
    """The `refusal` that the C++ and the Triton kernels have in common."""
    rank = max(len(factor.stencil.extents) for factor in form.factors)
    if rank > 3:
        return f"interpolates along 1, 2 or 3 axes, not {rank}"
    if any(factor.nodes for factor in form.factors):
        return "does not take points that are located already"
    if any(x.boundary == "extrapolate" for factor in form.factors for x in factor.stencil.extents):
        return "does not extrapolate"
    if form.kind != "gather" and form.real_dtype.kind != "f":
        return f"sums floating-point values, not {form.dtype}"
    return None
