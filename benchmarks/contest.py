"""One comparison: check that the contenders agree, then time them in turns.

A contender's name is a library's, such as "stock", with a suffix if its channels come last.
"""

import dataclasses
import functools
import resource
import time
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxinterp._backends.native import library
from jaxinterp._diagnostics.timing import take_turns

OURS, STOCK = "jaxinterp", "stock"
CHANNELS_LAST = ", channels last"
LAYOUTS = ("", CHANNELS_LAST)

# A peer that is this many times slower than the best one cannot win, so it takes no turns.
_HOPELESS = 3
# In a call this long, cold caches and a library's first-call setup no longer show.
_LONG_SECONDS = 0.2
# One call shorter than this is too noisy to judge a peer by, and its turns cost little.
_SHORT_SECONDS = 0.02
# A call that spends more of its processor time than this in the kernel is faulting pages in.
_MAX_SYSTEM_SHARE = 0.1
# Results larger than this are compared at `_SAMPLES` random places, which give the same means.
_MAX_COMPARED, _SAMPLES = 2**22, 2**18


@dataclasses.dataclass
class Contender:
    run: Callable[[], Any]
    # Brings a result to jaxinterp's layout and units. It is not timed.
    convert: Callable[[Any], Any] = lambda result: result
    # What it must agree with, if it solves a slightly different problem from jaxinterp's.
    oracle: Callable[[], Any] | None = None
    xla_bytes: int | None = None
    compile_seconds: float | None = None


# Contenders are built on demand, so that one that is not asked for is never imported or compiled.
Entry = Callable[[], Contender]


def jitted(f: Callable[..., Any], *arguments: Any, **fields: Any) -> Entry:
    def build() -> Contender:
        on_device = jax.device_put(arguments)
        start = time.perf_counter()
        compiled = jax.jit(f).lower(*on_device).compile()
        return Contender(
            lambda: compiled(*on_device),
            compile_seconds=time.perf_counter() - start,
            xla_bytes=compiled.memory_analysis().temp_size_in_bytes,
            **fields,
        )

    return build


def eager(f: Callable[..., Any], *arguments: Any, **fields: Any) -> Entry:
    return lambda: Contender(lambda: f(*arguments), **fields)


def library_of(name: str) -> str:
    return name.removesuffix(CHANNELS_LAST)


@dataclasses.dataclass
class Contest:
    """The contenders are checked against the one named `OURS`."""

    name: str
    variant: str
    entries: dict[str, Entry]
    goal: float | None = None
    # Of the mean difference over the mean magnitude. A peer that normalises its coordinates puts
    # a few points in the next cell, so the largest difference says little.
    tolerance: float = 2e-3
    floor_bytes: int | None = None  # what any implementation must read and write
    goal_bytes: int | None = None  # of jaxinterp's temporaries


@dataclasses.dataclass
class Result:
    name: str
    variant: str
    seconds: dict[str, float]
    temporary_bytes: dict[str, int]
    compile_seconds: dict[str, float]
    faulting: list[str]  # contenders whose time is inflated by page faults
    goal: float | None
    floor_bytes: int | None
    goal_bytes: int | None

    def fastest(self, wanted: Callable[[str], bool]) -> str | None:
        names = [name for name in self.seconds if wanted(library_of(name))]
        return min(names, key=self.seconds.__getitem__, default=None)

    @property
    def ours(self) -> str:
        """jaxinterp in its better layout."""
        return self.fastest(OURS.__eq__) or OURS

    @property
    def peer(self) -> str | None:
        return self.fastest(OURS.__ne__)

    @property
    def speedup(self) -> float | None:
        return self.seconds[self.peer] / self.seconds[self.ours] if self.peer else None

    @property
    def over_stock(self) -> list[float]:
        """For each layout, the speed-up over stock JAX in that same layout."""
        return [
            self.seconds[STOCK + layout] / self.seconds[OURS + layout]
            for layout in LAYOUTS
            if STOCK + layout in self.seconds
        ]


class _Call(NamedTuple):
    seconds: float
    faulting: bool


def run(contest: Contest, seconds: float, peers: Collection[str]) -> Result:
    """Times jaxinterp and those of its peers that are named, for about `seconds` in all."""
    native = jax.default_backend() == "cpu" and not library.problem()
    contenders = {
        name: build()
        for name, build in contest.entries.items()
        if library_of(name) in (OURS, *peers)
    }
    expected = jax.block_until_ready(contenders[OURS].run())
    memory, calls = {}, {}
    for name, contender in contenders.items():
        if native:
            library.take_peak_scratch()
        result, call = _call(contender)
        if contender.xla_bytes is not None:
            memory[name] = contender.xla_bytes + (library.take_peak_scratch() if native else 0)
        if name != OURS:
            oracle = contender.oracle() if contender.oracle else expected
            _check(contest, name, oracle, contender.convert(result))
        del result
        is_warm = call.seconds > _LONG_SECONDS and not call.faulting
        calls[name] = call if is_warm else _call(contender)[1]
    del expected

    times = {name: call.seconds for name, call in calls.items()}
    best = min((times[name] for name in times if library_of(name) != OURS), default=0)

    def watched(name: str) -> Any:
        result, calls[name] = _call(contenders[name])
        return result

    # Watching for page faults takes microseconds, which only a long call can spare.
    racing = {
        name: functools.partial(watched, name) if times[name] > _LONG_SECONDS else contender.run
        for name, contender in contenders.items()
        if library_of(name) == OURS or times[name] < max(_HOPELESS * best, _SHORT_SECONDS)
    }
    times |= take_turns(racing, seconds)
    return Result(
        contest.name,
        contest.variant,
        times,
        memory,
        {name: x.compile_seconds for name, x in contenders.items() if x.compile_seconds},
        [name for name, call in calls.items() if call.faulting and call.seconds > _LONG_SECONDS],
        contest.goal,
        contest.floor_bytes,
        contest.goal_bytes,
    )


def _call(contender: Contender) -> tuple[Any, _Call]:
    before, start = resource.getrusage(resource.RUSAGE_SELF), time.perf_counter()
    result = jax.block_until_ready(contender.run())
    seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF)
    system, user = after.ru_stime - before.ru_stime, after.ru_utime - before.ru_utime
    faulting = after.ru_minflt > before.ru_minflt and system > _MAX_SYSTEM_SHARE * (system + user)
    return result, _Call(seconds, faulting)


def _check(contest: Contest, name: str, ours: Any, theirs: Any) -> None:
    for a, b in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        a, b = np.asarray(a), np.asarray(b).reshape(a.shape)
        if a.size > _MAX_COMPARED:
            places = np.sort(np.random.default_rng(0).integers(a.size, size=_SAMPLES))
            a, b = (x[np.unravel_index(places, x.shape)] for x in (a, b))
        a, b = (x.astype(np.complex64 if np.iscomplexobj(x) else np.float32) for x in (a, b))
        both_overflow = np.isinf(b) & (a == b)  # as a long sum does in float16
        a, b = np.where(both_overflow, 0, a), np.where(both_overflow, 0, b)
        difference, size = np.abs(a - b).mean(), np.abs(b).mean()
        if not difference <= contest.tolerance * size < np.inf:
            raise AssertionError(
                f"{contest.name}, {contest.variant}: {name} differs from jaxinterp by "
                f"{difference:.3g} on values of about {size:.3g}"
            )
