"""The boundary modes that users name."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Literal

ModeName = Literal[
    "constant",
    "nearest",
    "wrap",
    "mirror",
    "reflect",
    "extrapolate",
    "scipy-constant",
    "scipy-wrap",
    "grid-constant",
    "grid-wrap",
    "grid-mirror",
]
ModeNames = ModeName | Sequence[ModeName]

# SciPy's margin around a grid whose boundary the spline filter cannot express.
_PADDING = 12


@dataclasses.dataclass(frozen=True)
class Mode:
    name: str
    boundary: str  # what taps outside the grid read: one of `stencil.BOUNDARIES`
    filter_boundary: str
    padding: int = 0  # nodes added at each end before filtering
    cuts: bool = False  # gives cval outside [0, size - 1]
    wraps: bool = False  # first wraps the coordinate, with period size - 1


MODES = {
    mode.name: mode
    for mode in (
        Mode("constant", "constant", "mirror", _PADDING),
        Mode("nearest", "nearest", "reflect", _PADDING),
        Mode("wrap", "wrap", "wrap"),
        Mode("mirror", "mirror", "mirror"),
        Mode("reflect", "reflect", "reflect"),
        Mode("scipy-constant", "mirror", "mirror", cuts=True),
        Mode("scipy-wrap", "mirror", "mirror", wraps=True),
        Mode("extrapolate", "extrapolate", ""),  # it has no spline, so no filter
    )
}
MODES |= {
    "grid-constant": MODES["constant"],
    "grid-wrap": MODES["wrap"],
    "grid-mirror": MODES["reflect"],
}


def check_modes(mode: Any, order: int) -> str | tuple[str, ...]:
    """One name that is known at this order, or a tuple of them."""
    several = isinstance(mode, tuple | list)
    for name in mode if several else [mode]:
        if not isinstance(name, str) or name not in MODES:
            raise NotImplementedError(
                f"mode {name!r} is not supported; the modes are {', '.join(MODES)}"
            )
        if name == "extrapolate" and order > 1:
            raise NotImplementedError(f"mode 'extrapolate' takes order 0 or 1, not {order}")
    return tuple(mode) if several else mode


def modes_for(mode: str | tuple[str, ...], rank: int) -> tuple[Mode, ...]:
    """One mode for each of `rank` axes."""
    names = mode if isinstance(mode, tuple) else (mode,) * rank
    if len(names) != rank:
        raise ValueError(
            f"mode must be one name, or one for each of the {rank} interpolated axes, "
            f"but has {len(names)}"
        )
    return tuple(MODES[name] for name in names)
