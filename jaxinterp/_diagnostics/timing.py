"""Side-by-side timing, for `python -m jaxinterp` and the benchmarks."""

import statistics
import time
from collections.abc import Callable, Mapping

import jax
import numpy as np

# A short call is repeated for this long in each turn, so that the threads of the contender
# before it have stopped spinning for most of its repeats.
_BURST_SECONDS = 0.02


def take_turns(
    contenders: Mapping[str, Callable[[], object]], seconds: float, min_turns: int = 3
) -> dict[str, float]:
    """Each contender's time in seconds, over turns that last about `seconds` in all.

    It is the lower quartile of its turns, because other work on a machine only ever adds time.
    """
    times: dict[str, list[float]] = {name: [] for name in contenders}
    deadline, turns = time.perf_counter() + seconds, 0
    while turns < min_turns or time.perf_counter() < deadline:
        turns += 1
        for name, run in contenders.items():
            # The other contenders have emptied the caches. A virtual machine may even have given
            # the idle memory back to its host, which makes the next call several times slower.
            jax.block_until_ready(run())
            burst: list[float] = []
            while sum(burst) < _BURST_SECONDS:
                start = time.perf_counter()
                result = jax.block_until_ready(run())
                burst.append(time.perf_counter() - start)
                del result  # freeing it is not part of the call
            times[name].append(statistics.median(burst))
    return {name: float(np.quantile(own, 0.25)) for name, own in times.items()}
