"""How many cores the cases could keep busy: total work over the longest chain of tasks.

It is counted, not timed, so that a machine with few cores can measure it.
"""

import dataclasses
import math
from collections.abc import Callable, Iterator

import jax

from benchmarks import cases
from benchmarks.lookup import PASSES
from jaxinterp._backends.native import library

THREADS, GOAL = 64, 32


@dataclasses.dataclass
class Count:
    name: str
    variant: str
    parallelism: dict[str, float]  # in each layout


def counts(name: str, case: cases.Case, scale: int) -> Iterator[Count]:
    lookup = case.draw(scale)
    for gradients, variant in enumerate(PASSES):
        parallelism = {}
        for who, build in cases.ours(lookup, gradients).items():
            # An interrupt or a page fault lengthens the longest chain, so take the best of a few.
            run = build().run
            parallelism[who] = max(_count(run) for _ in range(5))
        yield Count(name, variant, parallelism)


def _count(run: Callable[[], object]) -> float:
    with library.count_parallelism(THREADS) as counted:
        jax.block_until_ready(run())
    return counted.work / counted.span if counted.span else math.nan  # no kernel ran
