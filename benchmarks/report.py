"""Results as Markdown tables and as a JSON file."""

import dataclasses
import json
import os
import platform
import statistics
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jax

import jaxinterp
from benchmarks import cases, parallelism
from benchmarks.contest import LAYOUTS, OURS, STOCK, Result
from benchmarks.lookup import PASSES
from jaxinterp._backends.native import library

MIB = 2**20


def machine() -> dict[str, object]:
    return {
        "jaxinterp": jaxinterp.__version__,
        "jax": jax.__version__,
        "device": jax.devices()[0].device_kind,
        "architecture": platform.machine(),
        "cores": os.cpu_count(),
        "instruction_set": None if library.problem() else library.selected(),
        "glibc_tunables": os.environ.get("GLIBC_TUNABLES"),
    }


def table(results: list[Result], bandwidth: float) -> str:
    """Under "ms" and "over stock", two figures are for channels first and channels last.

    Under "MiB" and "compile ms" they are jaxinterp's and stock JAX's, each in its faster layout.
    """

    def row(r: Result) -> dict[str, str]:
        def in_layouts(who: str) -> str:
            return _joined(_ms(r.seconds[who + x]) for x in LAYOUTS if who + x in r.seconds)

        def beside_stock(values: dict[str, Any], unit: float) -> str:
            names = r.ours, r.fastest(STOCK.__eq__)
            return _joined(f"{values[x] / unit:.0f}" for x in names if x in values)

        floor = r.floor_bytes and r.floor_bytes / bandwidth
        too_large = r.goal_bytes and r.temporary_bytes[r.ours] > r.goal_bytes
        return {
            "case": r.name,
            "pass": r.variant,
            "ms": in_layouts(OURS),
            "over stock": _joined(f"{x:.2f}×{_missed(x < 1)}" for x in r.over_stock),
            "fastest peer": f"{r.peer}: {_ms(r.seconds[r.peer])}" if r.peer else "",
            "speed-up": f"{r.speedup:.2f}×" if r.speedup else "",
            "goal": _goal(r.speedup, r.goal) if r.speedup and r.goal else "",
            "over floor": f"{r.seconds[r.ours] / floor:.1f}×" if floor else "",
            "MiB": beside_stock(r.temporary_bytes, MIB),
            "goal MiB": f"{r.goal_bytes / MIB:.0f}{_missed(too_large)}" if r.goal_bytes else "",
            "compile ms": beside_stock(r.compile_seconds, 1e-3),
            "slowed by page faults": "; ".join(r.faulting),
        }

    return _markdown([row(r) for r in results])


def summary(results: list[Result], with_goals: bool) -> str:
    """The geometric mean and the worst case of each pass."""
    rows = []
    for variant, goal, mean_goal in zip(PASSES, cases.GOALS, cases.MEAN_GOALS, strict=True):
        own = [r for r in results if r.variant == variant and r.name != cases.TINY_NAME]
        if not own:
            continue
        seconds = statistics.geometric_mean(r.seconds[r.ours] for r in own)
        row = {"pass": variant, "geometric mean ms": _ms(seconds)}
        if speedups := {r.name.split(":")[0]: r.speedup for r in own if r.speedup}:
            mean, worst = (
                statistics.geometric_mean(speedups.values()),
                min(speedups, key=speedups.get),
            )
            row |= {
                "mean speed-up": f"{mean:.2f}×",
                "mean's goal": _goal(mean, mean_goal) * with_goals,
                "worst": f"{worst}: {speedups[worst]:.2f}×",
                "worst's goal": _goal(speedups[worst], goal) * with_goals,
            }
        rows.append(row)
    return _markdown(rows)


def parallelism_table(counts: list[parallelism.Count]) -> str:
    return _markdown(
        [
            {
                "case": count.name,
                "pass": count.variant,
                f"work over longest chain, {parallelism.THREADS} threads": _joined(
                    f"{x:.1f}" for x in count.parallelism.values()
                ),
                "goal": _goal(min(count.parallelism.values()), parallelism.GOAL),
            }
            for count in counts
        ]
    )


def write_json(path: Path, suites: dict[str, list[Any]], bandwidth: float) -> None:
    def record(r: Result | parallelism.Count) -> dict[str, Any]:
        derived = ("ours", "peer", "speedup", "over_stock") if isinstance(r, Result) else ()
        return dataclasses.asdict(r) | {name: getattr(r, name) for name in derived}

    results = {suite: list(map(record, own)) for suite, own in suites.items()}
    content = {"machine": machine(), "copy_bytes_per_second": bandwidth, "suites": results}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, indent=1))


def _ms(seconds: float) -> str:
    return f"{float(f'{seconds * 1e3:.3g}'):g}"


def _joined(cells: Iterable[str]) -> str:
    return " / ".join(cells)


def _missed(is_missed: object) -> str:
    return " missed" if is_missed else ""


def _goal(ratio: float, goal: float) -> str:
    return f"{goal:g}×{_missed(not ratio >= goal)}"


def _markdown(rows: list[dict[str, str]]) -> str:
    """Leaves out the columns that are empty."""
    titles = dict.fromkeys(title for row in rows for title in row)
    columns = [[title, "---", *(row.get(title, "") for row in rows)] for title in titles]
    padded = [[cell.ljust(max(map(len, x))) for cell in x] for x in columns if any(x[2:])]
    return "\n".join(f"| {' | '.join(row)} |" for row in zip(*padded, strict=True))
