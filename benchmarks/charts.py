"""Speed-ups as bar charts."""

from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

from benchmarks.cases import CASES
from benchmarks.contest import Result
from benchmarks.lookup import PASSES
from benchmarks.steps import STEPS

_LABELS = ("forward", "with the grid gradient", "with both gradients")


def cases(path: Path, results: list[Result]) -> None:
    names = list(dict.fromkeys(r.name for r in results if r.name in CASES))
    axes = _axes(names, "times the fastest peer")
    for i, (variant, label) in enumerate(zip(PASSES, _LABELS, strict=True)):
        own = [r for r in results if r.name in names and r.variant == variant and r.speedup]
        places = [names.index(r.name) + 0.28 * (i - 1) for r in own]
        bars = axes.bar(places, [r.speedup for r in own], 0.28, label=label)
        axes.bar_label(bars, fmt="%.1f", fontsize=7)
    axes.figure.legend(loc="outside upper center", ncols=3, frameon=False)
    _save(axes, path)


def steps(path: Path, results: list[Result]) -> None:
    own = [r for r in results if r.name in STEPS and r.speedup]
    axes = _axes([r.name for r in own], "times stock JAX")
    axes.bar_label(axes.bar(range(len(own)), [r.speedup for r in own], 0.6), fmt="%.2f")
    axes.set_title("Whole steps, with only the import swapped")
    _save(axes, path)


def _axes(names: list[str], label: str) -> Axes:
    _, axes = plt.subplots(figsize=(9, 3.2), layout="constrained")
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set_xticks(range(len(names)), names)
    axes.set_ylabel(label)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _save(axes: Axes, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    axes.figure.savefig(path, dpi=110)
