"""Dr.Jit's `Texture` on the LLVM backend.

A texture can only clamp. It is timed clamping whatever the case's mode, which is no more work than
a constant edge, and it is checked at every point against jaxinterp in mode `nearest`.
"""

import dataclasses
from typing import Any

import drjit as dr
import numpy as np
from drjit.llvm import ad

import jaxinterp
from benchmarks.contest import Contender
from benchmarks.lookup import Lookup, mapped

if not dr.has_backend(dr.JitBackend.LLVM):
    raise ImportError("Dr.Jit found no libLLVM: install LLVM, or set DRJIT_LIBLLVM_PATH")

# Below this many elements, each thread sums into its own copy of a gradient, which is several
# times faster than atomics. The default leaves most cases to atomics. This allows 1 GiB of copies.
dr.set_expand_threshold(2**28 // dr.thread_count())


def _stored_channels(channels: int) -> int:
    """A texture pads its channels to this count. Padding them beforehand saves it two passes."""
    return 1 << (channels - 1).bit_length()


class _Member:
    """One grid of the batch, with its points and cotangent."""

    def __init__(self, grid: np.ndarray, coordinates: np.ndarray, cotangent: np.ndarray) -> None:
        rank, self.channels = len(coordinates), len(cotangent)
        padding = [(0, 0)] * rank + [(0, _stored_channels(self.channels) - self.channels)]
        self.extent = np.array(grid.shape[:-1], np.float32)[:, None]
        positions = ((coordinates.reshape(rank, -1) + 0.5) / self.extent)[::-1]
        self.grid = ad.TensorXf(np.pad(grid, padding))
        self.positions = getattr(ad, f"Array{rank}f")([ad.Float(x) for x in positions])
        self.cotangent = [ad.Float(x.ravel()) for x in cotangent]
        self.texture_type = getattr(ad, f"Texture{rank}f")
        dr.eval(self.grid, self.positions, self.cotangent)

    def trace(self, gradients: int) -> list[Any]:
        grid, positions = (type(x)(x) for x in (self.grid, self.positions))
        wanted = (grid, positions)[:gradients]
        dr.enable_grad(wanted)
        values = list(self.texture_type(grid).eval(positions))[: self.channels]
        if wanted:
            dr.set_grad(values, self.cotangent)
            dr.enqueue(dr.ADMode.Backward, values)
            dr.traverse(dr.ADMode.Backward)
        return [dr.detach(values), *map(dr.grad, wanted)]

    def convert(self, results: list[Any]) -> list[np.ndarray]:
        arrays = [np.stack([x.numpy() for x in results[0]])]
        arrays += [np.moveaxis(x.numpy()[..., : self.channels], -1, 0) for x in results[1:2]]
        return arrays + [x.numpy()[::-1] / self.extent for x in results[2:]]


@dataclasses.dataclass
class _Results:
    """Hides Dr.Jit's arrays from `jax.block_until_ready`, which mistakes them for JAX's."""

    by_member: list[list[Any]]


def contender(lookup: Lookup, gradients: int) -> Contender:
    grids = np.moveaxis(lookup.grids, 1, -1)
    members = list(map(_Member, grids, lookup.coordinates, lookup.cotangent))

    def run() -> _Results:
        results = []
        for member in members:
            results.append(member.trace(gradients))
            dr.eval(results[-1])  # it runs while the next one is traced
        dr.sync_thread()
        return _Results(results)

    def convert(results: _Results) -> list[np.ndarray]:
        arrays = map(_Member.convert, members, results.by_member)
        return list(map(np.stack, zip(*arrays, strict=True)))

    def clamped() -> Any:
        nearest = dataclasses.replace(lookup, mode="nearest")
        return mapped(jaxinterp.map_coordinates, nearest, gradients, channels_last=False).run()

    run()  # compiles
    return Contender(run, convert, None if lookup.mode == "nearest" else clamped)
