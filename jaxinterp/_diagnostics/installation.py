"""What is installed and what it runs on: the part of a bug report that needs no lookup."""

import importlib.metadata
import os
import platform
import re
import shutil
import subprocess
from collections.abc import Iterator

import jax
import jaxlib

from jaxinterp._backends import dispatch
from jaxinterp._backends.native import library
from jaxinterp._backends.protocol import Target
from jaxinterp._backends.triton import toolchain
from jaxinterp._version import __version__

_GPU_PACKAGES = re.compile(r"triton|jax[-_](triton|cuda\d+[-_].*)|nvidia[-_]cuda[-_]nvcc.*")
_GPU_VARIABLES = re.compile(r"(JAXINTERP|TRITON|JAX_TRITON|XLA)_.*|CUDA_(HOME|VISIBLE_DEVICES)")


def default_target() -> Target:
    """What a program is compiled for unless it asks for another device."""
    name = jax.default_backend()
    return Target("cuda" if name == "gpu" else name, jax.devices()[0])


def describe(target: Target) -> Iterator[str]:
    yield (
        f"jaxinterp {__version__}, jax {jax.__version__}, jaxlib {jaxlib.__version__}, "
        f"Python {platform.python_version()}, on {target.device.device_kind}"
    )
    for name, backend in dispatch.BACKENDS.items():
        reason = backend(target).unavailable()
        status = f"unavailable: {reason}" if reason else "ready"
        if name == "native" and not reason:
            status += f", using {library.selected()} of {', '.join(library.instruction_sets())}"
        yield f"  {name:<10} {status}"
    if target.platform == "cuda":
        yield from (f"  {name:<10} {text or 'none'}" for name, text in _gpu_facts(target).items())


def _gpu_facts(target: Target) -> dict[str, object]:
    card = toolchain.card_of(target.device)
    versions = {x.name: x.version for x in importlib.metadata.distributions() if x.name}
    packages = [f"{x} {versions[x]}" for x in sorted(versions) if _GPU_PACKAGES.fullmatch(x)]
    variables = [f"{x}={os.environ[x]}" for x in sorted(os.environ) if _GPU_VARIABLES.fullmatch(x)]
    ptx = toolchain.ptx_version(card)
    return {
        "system": platform.platform(),
        "cards": _cards(),
        "target": f"sm_{card}" + (f", PTX {ptx / 10}" if ptx else ""),
        "assembler": next(toolchain.assemblers(), None),
        "packages": ", ".join(packages),
        "variables": " ".join(variables),
    }


def _cards() -> str:
    if not shutil.which("nvidia-smi"):
        return "unknown: nvidia-smi is not on the PATH"
    query = ["nvidia-smi", "--query-gpu=name,memory.total,driver_version", "--format=csv,noheader"]
    return "; ".join(subprocess.run(query, capture_output=True, text=True).stdout.splitlines())
