"""Checks and then times jaxinterp beside stock JAX, Dr.Jit, PyTorch, OpenCV and others."""

import argparse
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from tqdm import tqdm

from benchmarks import (
    cases,
    charts,
    contest,
    fused,
    heap,
    parallelism,
    peers,
    products,
    report,
    shapes,
    steps,
    sweep,
    tables,
    workloads,
)
from benchmarks.contest import Contest
from benchmarks.lookup import PASSES
from jaxinterp._diagnostics.timing import take_turns

Job = Callable[[], Iterator[Contest | parallelism.Count]]
SUITES = (
    "cases",
    "workloads",
    "shapes",
    "steps",
    "fused",
    "tables",
    "grid_sample",
    "sweep",
    "parallelism",
)


def _jobs(suite: str, options: argparse.Namespace) -> dict[str, Job]:
    def each(job: Callable[..., Any], named: dict[str, cases.Case], *more: str) -> dict[str, Job]:
        return {k: functools.partial(job, k, v, options.scale, *more) for k, v in named.items()}

    def seeded(named: dict[str, Callable[..., Any]]) -> dict[str, Job]:
        return {k: functools.partial(job, np.random.default_rng(0)) for k, job in named.items()}

    match suite:
        case "cases":
            return each(cases.map_coordinates, cases.CASES | {cases.TINY_NAME: cases.TINY})
        case "shapes":
            return {
                name: functools.partial(cases.map_coordinates, f"{name}: {x}", x, options.scale)
                for name, x in shapes.draw(options.seed).items()
            }
        case "grid_sample":
            flat = {f"{name} bicubic": x for name, x in cases.CASES.items() if len(x.grid) == 2}
            bilinear = each(cases.grid_sample, cases.CASES, "bilinear")
            return bilinear | each(cases.grid_sample, flat, "bicubic")
        case "parallelism":
            return each(parallelism.counts, cases.CASES)
        case "workloads":
            return seeded(workloads.WORKLOADS)
        case "fused":
            return seeded(fused.FUSED)
        case "tables":
            return seeded(tables.TABLES)
        case "steps":
            return seeded(steps.STEPS | products.PRODUCTS)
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
    add("--only", nargs="+", metavar="NAME", help="cases, workloads, steps or the sweep's numbers")
    add("--passes", nargs="+", choices=PASSES, default=PASSES, help="default: all")
    add("--peers", nargs="*", choices=peers.NAMES, default=peers.NAMES, help="none times only ours")
    add("--scale", type=int, default=1, help="multiplies the points of each case")
    add("--seconds", type=float, default=1, help="how long to time each row, at least")
    add("--seed", type=int, default=0, help="of the shapes and the sweep")
    add("--count", type=int, default=200, help="problems in the sweep")
    add("--json", type=Path, default=Path("results/benchmarks.json"))
    add("--chart", type=Path, help="draws the cases' speed-ups into this image file")
    add("--steps-chart", type=Path, help="draws the whole steps' speed-ups into this image file")
    options = parser.parse_args()
    known = [name for suite in options.suite for name in _jobs(suite, options)]
    if unknown := set(options.only or ()) - set(known):
        parser.error(f"--only: no {', '.join(sorted(unknown))} among {', '.join(known)}")
    for flag, path, suite in [
        ("--chart", options.chart, "cases"),
        ("--steps-chart", options.steps_chart, "steps"),
    ]:
        if path and not (suite in options.suite and options.peers and _chosen(suite, options)):
            parser.error(f"{flag} needs something from the {suite} suite, and a peer")
    if "parallelism" in options.suite and jax.default_backend() != "cpu":
        parser.error("the parallelism suite counts the CPU kernels' tasks: set JAX_PLATFORMS=cpu")
    return options


def _chosen(suite: str, options: argparse.Namespace) -> dict[str, Job]:
    return {k: v for k, v in _jobs(suite, options).items() if k in (options.only or [k])}


def _results(job: Job, options: argparse.Namespace) -> list[Any]:
    return [
        contest.run(each, options.seconds, options.peers) if isinstance(each, Contest) else each
        for each in job()
        if each.variant in options.passes or each.variant not in PASSES
    ]


def _tables(suite: str, results: list[Any], bandwidth: float) -> list[str]:
    if suite == "parallelism":
        return [report.parallelism_table(results)]
    if suite == "sweep":
        results = sorted(results, key=lambda result: result.speedup or 0)
    texts = [report.table(results, bandwidth)]
    if suite in ("cases", "shapes", "grid_sample"):
        texts.append(report.summary(results, with_goals=suite != "grid_sample"))
    return texts


def main() -> None:
    heap.restart_warm()
    options = _parse()
    bandwidth = copy_bandwidth()
    print(report.machine(), f"copies {bandwidth / 1e9:.1f} GB/s")
    suites = {}
    for suite in options.suite:
        if not (jobs := _chosen(suite, options)):
            continue
        results = suites[suite] = []
        for name, job in (progress := tqdm(jobs.items(), suite, leave=False, disable=None)):
            progress.set_postfix_str(name)
            results += _results(job, options)
            jax.clear_caches()
            report.write_json(options.json, suites, bandwidth)
        for table in filter(None, _tables(suite, results, bandwidth)):
            print(f"\n{table}", flush=True)
    if options.chart:
        charts.cases(options.chart, suites["cases"])
    if options.steps_chart:
        charts.steps(options.steps_chart, suites["steps"])
    print(f"\nwrote {options.json}")


if __name__ == "__main__":
    main()
