"""Checks and then times jaxinterp beside stock JAX, PyTorch, OpenCV and SciPy."""

import argparse
import functools
from collections.abc import Callable, Iterator
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from tqdm import tqdm

from benchmarks import cases, contest, report, sweep, workloads
from benchmarks.contest import Contest
from jaxinterp._diagnostics.timing import take_turns

Jobs = dict[str, Callable[[], Iterator[Contest]]]
SUITES = ("cases", "workloads", "grid_sample", "sweep")


def _jobs(suite: str, options: argparse.Namespace) -> Jobs:
    if suite == "cases":
        return {
            name: functools.partial(cases.map_coordinates, name, case, options.scale)
            for name, case in (cases.CASES | {"tiny": cases.TINY}).items()
        }
    if suite == "grid_sample":
        forms = [(name, case, "bilinear") for name, case in cases.CASES.items()]
        forms += [
            (f"{name} bicubic", case, "bicubic") for name, case, _ in forms if len(case.grid) == 2
        ]
        return {
            name: functools.partial(cases.grid_sample, name, case, options.scale, kernel)
            for name, case, kernel in forms
        }
    if suite == "workloads":
        return {
            name: functools.partial(job, np.random.default_rng(0))
            for name, job in workloads.WORKLOADS.items()
        }
    return {
        str(i): functools.partial(sweep.contests, options.seed, i) for i in range(options.count)
    }


def copy_bandwidth() -> float:
    """Bytes read plus bytes written in a second, between buffers far larger than any cache."""
    source = jnp.ones(2**26, jnp.float32)
    copy = jax.jit(lambda _, x: -x, donate_argnums=0, keep_unused=True)
    held = [source + 1]

    def run() -> jax.Array:
        held[0] = copy(held[0], source)
        return held[0]

    return 2 * source.nbytes / take_turns({"copy": run}, 0.3)["copy"]


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--suite", nargs="+", choices=SUITES, default=SUITES[:2], help="default: the first two")
    add("--only", nargs="+", metavar="NAME", help="cases, workloads, or the sweep's numbers")
    add("--scale", type=int, default=1, help="multiplies the points of each case")
    add("--seconds", type=float, default=1, help="how long to time each row, at least")
    add("--seed", type=int, default=0, help="of the sweep")
    add("--count", type=int, default=200, help="problems in the sweep")
    add("--json", type=Path, default=Path("results/benchmarks.json"))
    add("--chart", type=Path, help="draws the cases' speed-ups into this image file")
    options = parser.parse_args()
    known = [name for suite in options.suite for name in _jobs(suite, options)]
    if unknown := set(options.only or ()) - set(known):
        parser.error(f"--only: no {', '.join(sorted(unknown))} among {', '.join(known)}")
    if options.chart and "cases" not in options.suite:
        parser.error("--chart needs the cases suite")
    return options


def main() -> None:
    options = _parse()
    bandwidth = copy_bandwidth()
    print(report.machine(), f"copies {bandwidth / 1e9:.1f} GB/s")
    suites = {}
    for suite in options.suite:
        jobs = {k: v for k, v in _jobs(suite, options).items() if k in (options.only or [k])}
        if not jobs:
            continue
        results = suites[suite] = []
        for name, job in (progress := tqdm(jobs.items(), suite, leave=False, disable=None)):
            progress.set_postfix_str(name)
            results += [contest.run(each, options.seconds) for each in job()]
            jax.clear_caches()
            report.write_json(options.json, suites, bandwidth)
        if suite == "sweep":
            results.sort(key=lambda result: result.speedup)
        print(f"\n{report.table(results, bandwidth)}", flush=True)
        if means := report.geometric_means(results):
            print("\ngeometric means:", ", ".join(f"{k} {v:.2f}×" for k, v in means.items()))
    if options.chart:
        report.chart(options.chart, suites["cases"])
    print(f"\nwrote {options.json}")


if __name__ == "__main__":
    main()
