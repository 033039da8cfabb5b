"""The card that a program is compiled for, and whether this machine's ptxas can serve it.

A launch carries PTX, which jaxlib assembles when the kernel first runs. By then there is no
fallback, so whatever would fail there is looked for here, while lowering.
"""

import dataclasses
import functools
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax

from jaxinterp import _compat

# A card is known by its compute capability, as Triton writes it: 90 for 9.0.
_OLDEST_CARD = 75
# With no device to ask, lower for an H100.
_ASSUMED_CARD = 90
# PTX versions are written likewise. The kernels' vector atomics need 8.1.
_PTX_VERSIONS = range(81, 120)

# XLA warns that releases up to CUDA 12.6.2, whose ptxas is this one, miscompile clamping.
_LAST_MISCOMPILING = (12, 6, 77)
# jaxlib passes over these, and looks further.
_OLDEST_CONSIDERED = (11, 8, 0)
_NEVER_CONSIDERED = (12, 3, 103)


@dataclasses.dataclass(frozen=True)
class Ptxas:
    path: Path
    version: tuple[int, ...]

    def __str__(self) -> str:
        return f"ptxas {'.'.join(map(str, self.version))} at {self.path}"


def cards(device: Any) -> set[int]:
    """This device's card or, if it is no GPU, those of all the GPUs of the process."""
    try:
        told = hasattr(device, "compute_capability")
        devices = [device] if told else jax.local_devices(backend="cuda")
    except RuntimeError:
        return set()
    return {int(x.compute_capability.replace(".", "")) for x in devices}


def card_of(device: Any) -> int:
    """The card to compile for, where there is no `problem`."""
    return min(cards(device), default=_ASSUMED_CARD)


def ptx_version(card: int) -> int | None:
    """The oldest that serves this card. Triton's own choice is too new for older toolkits."""
    ptxas = next(assemblers(), None)
    return oldest_ptx(ptxas.path, card) if ptxas else _PTX_VERSIONS[0]


def problem(device: Any) -> str | None:
    """Why a kernel could not be launched on this device, and the cure. None if it could."""
    present, card, ptxas = cards(device), card_of(device), next(assemblers(), None)
    if len(present) > 1:
        kinds = ", ".join(f"sm_{x}" for x in sorted(present))
        return (
            f"this process has GPUs of several kinds ({kinds}) and JAX does not say which "
            "it compiles a sharded call for: choose one kind with CUDA_VISIBLE_DEVICES"
        )
    if card < _OLDEST_CARD:
        return f"it needs a GPU of sm_{_OLDEST_CARD} or later, not sm_{card}"
    if ptxas is None:
        # With no GPU here, the program is being lowered for another machine.
        return f"there is no ptxas to assemble its kernels: {_cure(card)}" if present else None
    if fault := _fault(ptxas, card):
        return f"its kernels would be assembled by {ptxas}, which {fault}: {_cure(card)}"
    return None


def assemblers() -> Iterator[Ptxas]:
    """Every ptxas that jaxlib's Triton launcher would consider. It takes the first.

    XLA's own kernels prefer pip's, so JAX may work on a machine where this one does not.
    """
    roots = [os.environ.get("CUDA_HOME"), "/usr/local/cuda", "/opt/cuda"]
    if plugin := _compat.cuda_plugin():
        packages = plugin.folder.parent
        wheel = "cuda_nvcc" if plugin.cuda_major == 12 else f"cu{plugin.cuda_major}"
        # Where pip puts it, and then the prefix of a conda environment.
        roots += [f"{packages}/nvidia/{wheel}", f"{packages}/../../.."]
    for folder in [*os.get_exec_path(), *(f"{root}/bin" for root in roots if root)]:
        path = Path(folder, "ptxas")
        version = _version(path)
        if version >= _OLDEST_CONSIDERED and version != _NEVER_CONSIDERED:
            yield Ptxas(path, version)


def _cure(card: int) -> str:
    if good := next((x for x in assemblers() if not _fault(x, card)), None):
        return f"put {good.path.parent} first on the PATH"
    return f"install a CUDA toolkit of 12.8 or later that knows sm_{card}, first on the PATH"


def _fault(ptxas: Ptxas, card: int) -> str | None:
    if ptxas.version <= _LAST_MISCOMPILING:
        return "is known to miscompile clamping"
    if not oldest_ptx(ptxas.path, card):
        return f"does not know sm_{card}"
    # A driver loads the machine code of its own major release, and of earlier ones.
    plugin = _compat.cuda_plugin()
    if plugin and ptxas.version[0] > plugin.cuda_major:
        driver = _compat.cuda_driver_major()
        if driver and ptxas.version[0] > driver:
            return f"is too new for this machine's CUDA {driver} driver"
    return None


@functools.cache
def _version(path: Path) -> tuple[int, ...]:
    """Empty if the file is missing or is no ptxas."""
    try:
        text = subprocess.run([path, "--version"], capture_output=True, text=True).stdout
    except OSError:
        return ()
    found = re.search(r"\bV(\d+)\.(\d+)\.(\d+)\b", text)
    return tuple(map(int, found.groups())) if found else ()


@functools.cache
def oldest_ptx(ptxas: Path, card: int) -> int | None:
    """The first version in which an empty kernel assembles. None if ptxas lacks the card."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "empty.ptx")
        command = [str(ptxas), f"-arch=sm_{card}", str(source), "-o", f"{folder}/empty.cubin"]
        for version in _PTX_VERSIONS:
            header = f".version {version // 10}.{version % 10}\n.target sm_{card}\n"
            source.write_text(header + ".address_size 64\n.visible .entry empty() { ret; }\n")
            if subprocess.run(command, capture_output=True).returncode == 0:
                return version
    return None
