"""The boundary modes that users name."""

import dataclasses
from collections.abc import Sequence
from typing import Any

# SciPy's margin around a grid whose boundary the spline filter cannot express.
_PADDING = 12


@dataclasses.dataclass(frozen=True)
class Mode:
    boundary: str  # what taps outside the grid read: one of `_stencil.BOUNDARIES`
    filter_boundary: str
    padding: int = 0  # nodes added at each end before filtering
    cuts: bool = False  # gives cval outside [0, size - 1]
    wraps: bool = False  # first wraps the coordinate, with period size - 1


MODES = {
    "constant": Mode("constant", "mirror", _PADDING),
    "nearest": Mode("nearest", "reflect", _PADDING),
    "wrap": Mode("wrap", "wrap"),
    "mirror": Mode("mirror", "mirror"),
    "reflect": Mode("reflect", "reflect"),
    "scipy-constant": Mode("mirror", "mirror", cuts=True),
    "scipy-wrap": Mode("mirror", "mirror", wraps=True),
}
MODES |= {
    "grid-constant": MODES["constant"],
    "grid-wrap": MODES["wrap"],
    "grid-mirror": MODES["reflect"],
}

ModeNames = str | Sequence[str]


def hashable_modes(mode: ModeNames) -> ModeNames:
    return tuple(mode) if isinstance(mode, list) else mode


def parse_modes(mode: ModeNames, rank: int) -> tuple[Mode, ...]:
    """One mode for each of `rank` axes."""
    names: tuple[Any, ...] = tuple(mode) if isinstance(mode, tuple | list) else (mode,) * rank
    for name in names:
        if name not in MODES:
            raise NotImplementedError(
                f"mode {name!r} is not supported; the modes are {', '.join(MODES)}"
            )
    if len(names) != rank:
        raise ValueError(
            f"mode must be one name, or one for each of the {rank} interpolated axes, "
            f"but has {len(names)}"
        )
    return tuple(MODES[name] for name in names)
