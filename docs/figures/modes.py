"""Draws modes.png: what each mode gives beyond the edges of a small grid."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from jaxinterp import map_coordinates

MODES = ("constant", "nearest", "wrap", "mirror", "reflect", "scipy-constant", "scipy-wrap")
GRID = np.float32([10, 20, 40, 80])


def main() -> None:
    x = np.linspace(-4, 7, 1101)
    figure, axes = plt.subplots(2, 4, figsize=(10, 4), sharey=True, layout="constrained")
    *panels, key = axes.flat
    for panel, mode in zip(panels, MODES, strict=True):
        panel.axvspan(0, len(GRID) - 1, color="0.92", label="inside the grid")
        for order, style in ((1, "-"), (3, "--")):
            y = map_coordinates(GRID, [x], order, mode, cval=-20)
            panel.plot(x, y, style, label=f"order {order}")
        panel.plot(GRID, "ko", markersize=4, label="nodes")
        panel.set(title=mode, xticks=[-3, 0, 3, 6])
        panel.spines[["top", "right"]].set_visible(False)
    key.legend(*panels[0].get_legend_handles_labels(), loc="center", title="cval = -20")
    key.axis("off")
    figure.savefig(Path(__file__).with_suffix(".png"), dpi=80)


if __name__ == "__main__":
    main()
