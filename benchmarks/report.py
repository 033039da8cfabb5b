"""Results as a table, a JSON file and a chart."""

import dataclasses
import json
import os
import platform
import statistics
from pathlib import Path

import jax
import matplotlib.pyplot as plt
import numpy as np

import jaxinterp
from benchmarks.cases import CASES, PASSES
from benchmarks.contest import OURS, STOCK, Result
from jaxinterp._backends.native import library as _library

MIB = 2**20


def machine() -> dict[str, object]:
    return {
        "jaxinterp": jaxinterp.__version__,
        "jax": jax.__version__,
        "device": jax.devices()[0].device_kind,
        "architecture": platform.machine(),
        "cores": os.cpu_count(),
        "instruction_set": None if _library.problem() else _library.selected(),
    }


def table(results: list[Result], bandwidth: float) -> str:
    """Markdown. Memory and compile time are ours, then stock JAX's."""

    def pair(values: dict[str, float], unit: float) -> str:
        return " / ".join(f"{values[x] / unit:.0f}" for x in (OURS, STOCK) if x in values)

    def ms(seconds: float | None) -> str:
        return "" if seconds is None else f"{float(f'{seconds * 1e3:.3g}'):g}"

    rows = [
        [
            "case",
            "pass",
            "ms",
            "stock ms",
            "fastest peer",
            "speed-up",
            "goal",
            "over floor",
            "MiB",
            "compile ms",
        ]
    ]
    for r in results:
        rows.append(
            [
                r.name,
                r.variant,
                ms(r.seconds[OURS]),
                ms(r.seconds.get(STOCK)),
                r.peer if r.peer == STOCK else f"{r.peer}: {ms(r.seconds[r.peer])}",
                f"{r.speedup:.2f}×",
                f"{r.goal:g}×{' missed' * (r.speedup < r.goal)}" if r.goal else "",
                f"{r.seconds[OURS] * bandwidth / r.floor_bytes:.1f}×" if r.floor_bytes else "",
                pair(r.temporary_bytes, MIB),
                pair(r.compile_seconds, 1e-3),
            ]
        )
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    columns = [(column[0], "---", *column[1:]) for column in columns]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    return "\n".join(f"| {' | '.join(row)} |" for row in zip(*padded, strict=True))


def geometric_means(results: list[Result]) -> dict[str, float]:
    """Over the standard cases, by pass."""
    speedups = {
        variant: [r.speedup for r in results if r.variant == variant and r.name.split()[0] in CASES]
        for variant in PASSES
    }
    return {variant: statistics.geometric_mean(own) for variant, own in speedups.items() if own}


def write_json(path: Path, suites: dict[str, list[Result]], bandwidth: float) -> None:
    results = {
        suite: [dataclasses.asdict(r) | {"peer": r.peer, "speedup": r.speedup} for r in own]
        for suite, own in suites.items()
    }
    content = {"machine": machine(), "copy_bytes_per_second": bandwidth, "suites": results}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, indent=1))


def chart(path: Path, results: list[Result]) -> None:
    speedups = {(r.name, r.variant): r.speedup for r in results}
    names = [name for name in CASES if (name, PASSES[0]) in speedups]
    labels = ("forward", "with the grid gradient", "with both gradients")
    figure, axes = plt.subplots(figsize=(9, 3.2), layout="constrained")
    for i, (variant, label) in enumerate(zip(PASSES, labels, strict=True)):
        heights = [speedups[name, variant] for name in names]
        bars = axes.bar(np.arange(len(names)) + 0.28 * (i - 1), heights, 0.28, label=label)
        axes.bar_label(bars, fmt="%.1f", fontsize=7)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set_xticks(range(len(names)), names)
    axes.set_ylabel("times the fastest peer")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, dpi=110)
