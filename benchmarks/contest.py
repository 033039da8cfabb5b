"""One comparison: check that the contenders agree, then time them in turns."""

import dataclasses
import functools
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxinterp._backends.native import library as _library
from jaxinterp._diagnostics.timing import take_turns

OURS, STOCK = "jaxinterp", "stock"


@dataclasses.dataclass
class Contender:
    run: Callable[[], Any]
    # Brings a result to jaxinterp's layout and units. It is not timed.
    convert: Callable[[Any], Any] = lambda result: result
    xla_bytes: int | None = None
    compile_seconds: float | None = None


def jitted(f: Callable[..., Any], *arguments: Any) -> Contender:
    start = time.perf_counter()
    function = jax.jit(f)
    compiled = function.lower(*arguments).compile()
    return Contender(
        functools.partial(function, *arguments),
        compile_seconds=time.perf_counter() - start,
        xla_bytes=compiled.memory_analysis().temp_size_in_bytes,
    )


@dataclasses.dataclass
class Contest:
    """The first contender is jaxinterp, and the others are checked against it."""

    name: str
    variant: str
    contenders: dict[str, Contender]
    goal: float | None = None
    # Of the mean difference over the mean magnitude. A peer that normalises its coordinates puts
    # a few points in the next cell, so the largest difference says little.
    tolerance: float = 2e-3
    floor_bytes: int | None = None  # what any implementation must read and write


@dataclasses.dataclass
class Result:
    name: str
    variant: str
    seconds: dict[str, float]
    temporary_bytes: dict[str, int]
    compile_seconds: dict[str, float]
    goal: float | None
    floor_bytes: int | None

    @property
    def peer(self) -> str:
        return min((name for name in self.seconds if name != OURS), key=self.seconds.__getitem__)

    @property
    def speedup(self) -> float:
        return self.seconds[self.peer] / self.seconds[OURS]


def run(contest: Contest, seconds: float) -> Result:
    contenders = contest.contenders
    native = jax.default_backend() == "cpu" and not _library.problem()
    if native:
        _library.take_peak_scratch()
    ours = jax.tree.leaves(jax.block_until_ready(contenders[OURS].run()))
    memory = {name: x.xla_bytes for name, x in contenders.items() if x.xla_bytes is not None}
    if native and OURS in memory:
        memory[OURS] += _library.take_peak_scratch()
    for name, other in contenders.items():
        if name != OURS:
            _check(contest, name, ours, jax.tree.leaves(other.convert(other.run())))
    del ours
    times = take_turns({name: x.run for name, x in contenders.items()}, seconds)
    compiling = {name: x.compile_seconds for name, x in contenders.items() if x.compile_seconds}
    return Result(
        contest.name, contest.variant, times, memory, compiling, contest.goal, contest.floor_bytes
    )


def _check(contest: Contest, name: str, ours: list[Any], theirs: list[Any]) -> None:
    for a, b in zip(ours, theirs, strict=True):
        a, b = (np.asarray(x, np.complex64 if np.iscomplexobj(x) else np.float32) for x in (a, b))
        b = b.reshape(a.shape)
        both_overflow = np.isinf(b) & (a == b)  # as a long sum does in float16
        a, b = np.where(both_overflow, 0, a), np.where(both_overflow, 0, b)
        difference, size = np.abs(a - b).mean(), np.abs(b).mean()
        if not difference <= contest.tolerance * size < np.inf:
            raise AssertionError(
                f"{contest.name}, {contest.variant}: {name} differs from jaxinterp by "
                f"{difference:.3g} on values of about {size:.3g}"
            )
