"""The other libraries, each given its own layout and units for free.

Each module's `contender` takes a `Lookup` and the number of its inputs that are differentiated.
"""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import jax
from jax.scipy import ndimage

from benchmarks.contest import LAYOUTS, STOCK, Contender, Entry
from benchmarks.lookup import Lookup, mapped

NAMES = (
    *(STOCK, "by_hand", "drjit", "torch", "opencv", "openvino", "segment_sum"),
    *("scipy", "unfused"),  # these two race in workloads and steps only
)

# A Dr.Jit texture has no batch axis, so a batch is a loop that traces and launches for each grid.
_MAX_DRJIT_BATCH = 4


def imported(module: str, **options: Any) -> Callable[..., Contender]:
    """A module's `contender`, imported at its first use since some libraries take seconds."""

    def build(*arguments: Any) -> Contender:
        try:
            found = importlib.import_module(f"{__name__}.{module}")
        except ImportError as error:
            raise SystemExit(
                f"{error}. Install the `bench` extra, or leave this peer out of --peers"
            ) from error
        return found.contender(*arguments, **options)

    return build


def in_each_layout(
    name: str, build: Callable[[Lookup, int, bool], Contender], lookup: Lookup, gradients: int
) -> dict[str, Entry]:
    """With one channel the two layouts are the same."""
    return {
        name + layout: functools.partial(build, lookup, gradients, bool(layout))
        for layout in LAYOUTS[: lookup.channels]
    }


def entries(lookup: Lookup, gradients: int) -> dict[str, Entry]:
    """Every peer that can do this pass of this lookup on JAX's device."""
    on_cpu = jax.default_backend() == "cpu"
    plain_2d = on_cpu and not gradients and len(lookup.spatial) == 2
    able = {
        "by_hand": True,
        "drjit": on_cpu and lookup.batch <= _MAX_DRJIT_BATCH,
        # For other channel counts, OpenCV rounds the coordinates to 1/32 of a pixel.
        "opencv": plain_2d and lookup.channels in (1, 3, 4),
        "openvino": plain_2d,
        "segment_sum": not on_cpu and gradients == 1,
    }
    return {
        **in_each_layout(
            STOCK, functools.partial(mapped, ndimage.map_coordinates), lookup, gradients
        ),
        **in_each_layout("torch", imported("pytorch"), lookup, gradients),
        **{
            name: functools.partial(imported(name), lookup, gradients)
            for name in able
            if able[name]
        },
    }
