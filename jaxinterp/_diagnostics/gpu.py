"""Each method of the Triton backend against the reference, on inputs of the kind that it serves."""

import dataclasses
import re
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxinterp import Affine, map_product
from jaxinterp._api.modes import ModeName
from jaxinterp._backends.triton.choice import Method
from jaxinterp._diagnostics.comparison import TOLERANCE, relative_error


@dataclasses.dataclass(frozen=True)
class Case:
    """A product of lookups, one for each grid's shape, with its value and all its gradients."""

    grid_gradient: Method
    shapes: tuple[tuple[int, ...], ...]
    channels: int
    points: int
    mode: ModeName
    order: int = 1
    channel_axis: int = 0
    samples: int | None = None  # makes each point a ray, with a weighted sum of so many samples

    @property
    def methods(self) -> tuple[Method, ...]:
        return "gather", "contract", self.grid_gradient

    def draw(self) -> tuple[Any, ...]:
        """Grids, their coordinates, which reach a little outside, weights and a cotangent."""
        random = np.random.default_rng(0)

        def noise(*shape: int) -> np.ndarray:
            planar = random.standard_normal((self.channels, *shape), np.float32)
            return np.moveaxis(planar, 0, self.channel_axis)

        def coordinates(shape: tuple[int, ...]) -> Any:
            origins = np.array([random.uniform(-1, n, self.points) for n in shape], np.float32)
            if self.samples is None:
                return origins
            # With few bits, a position is the same however it is rounded, and so is its cell.
            matrix = np.stack([random.uniform(-0.5, 0.5, origins.shape), origins]).T
            return Affine(np.float32(np.round(matrix * 256) / 256), self.samples)

        weights = self.samples and random.random((self.points, self.samples), np.float32)
        grids = [noise(*shape) for shape in self.shapes]
        return grids, list(map(coordinates, self.shapes)), weights, noise(self.points)

    def function(self, backend: Any) -> Callable[..., Any]:
        def lookup(grids: list[Array], points: list[Any], weights: Array | None) -> Array:
            return map_product(
                grids,
                points,
                self.order,
                self.mode,
                channel_axis=self.channel_axis,
                prefilter=False,
                weights=weights,
                sum_axes=1 if self.samples else (),
                backend=backend,
                deterministic=self.grid_gradient != "atomic",
            )

        def with_gradients(*arguments: Any) -> Any:
            values, pull_back = jax.vjp(lookup, *arguments[:-1])
            return values, pull_back(arguments[-1])

        return with_gradients


def cases() -> dict[str, Case]:
    return {
        "image": Case("fixed_point", ((300, 301),), 3, 20_000, "constant"),
        "crowded cubic": Case("sorted", ((5,),), 12, 30_000, "mirror", order=3),
        "sparse": Case("fixed_point_sparse", ((70_000,),), 16, 3_000, "wrap", channel_axis=-1),
        "unordered": Case("atomic", ((9, 10, 11),), 4, 20_000, "reflect", channel_axis=-1),
        "product": Case("sorted", ((40,), (30, 31)), 16, 20_000, "nearest"),
        "rays": Case("fixed_point", ((50, 51, 52),), 1, 2_000, "constant", samples=90),
        "table": Case("fixed_point", ((6, 7, 8, 9),), 2, 5_000, "extrapolate"),
    }


def check(case: Case) -> tuple[float, str | None]:
    """The error, and what is wrong if anything is."""
    arguments = case.draw()
    lowered = jax.jit(case.function("triton")).lower(*arguments)
    text = lowered.as_text(debug_info=True)
    compiled = lowered.compile()
    first, second = compiled(*arguments), compiled(*arguments)
    error = relative_error(first, jax.jit(case.function("reference"))(*arguments))
    if missing := [x for x in case.methods if not re.search(rf"triton_{x}\b", text)]:
        return error, f"did not run {', '.join(missing)}"
    if not error <= TOLERANCE:
        return error, "differs from the reference"
    if case.grid_gradient != "atomic" and relative_error(first, second) != 0:
        return error, "differs between two runs"
    return error, None


def report() -> bool:
    """Prints a line for each case, and returns whether all are right."""
    print(f"\n{'Triton kernels':<18}{'error':>8}  methods")
    right = True
    for name, case in cases().items():
        print(f"{name:<18}", end="", flush=True)  # a crash then shows which case it was in
        try:
            error, fault = check(case)
        except Exception as failure:  # a bug report needs the other cases too
            error, fault = np.nan, f"{type(failure).__name__}: {failure}"
        right &= not fault
        print(f"{error:>8.0e}  {', '.join(case.methods)}" + (f"  FAILED: {fault}" if fault else ""))
    print(f"\nThe Triton kernels {'agree' if right else 'DO NOT AGREE'} with the reference.")
    return right
