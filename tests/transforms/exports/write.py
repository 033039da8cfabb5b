"""Writes the programs in this folder, with whichever jaxinterp is installed.

The stored ones came from jaxinterp 0.1.0 (commit 43826f7) with jax 0.10.2 and flatbuffers. They
stand for programs that users have saved, so they are never written again.
"""

import gzip
from pathlib import Path

import jax
import numpy as np
from jax import export

import jaxinterp


def linear(grid, points):
    return jaxinterp.map_coordinates(grid, points, 1, cval=1.5)


def cubic(grid, points):
    return jaxinterp.map_coordinates(grid, points, 3, "mirror")


def write(name, function, shapes, vjp_order=0):
    specs = [
        jax.ShapeDtypeStruct(export.symbolic_shape(x, scope=SCOPE), np.float32) for x in shapes
    ]
    exported = export.export(jax.jit(function), platforms=("cpu", "cuda", "tpu"))(*specs)
    data = gzip.compress(exported.serialize(vjp_order), mtime=0)
    Path(__file__).with_name(f"{name}.gz").write_bytes(data)


SCOPE = export.SymbolicScope()

if __name__ == "__main__":
    jax.config.update("jax_traceback_in_locations_limit", 0)  # no paths in the programs
    write("linear", linear, ["5, 6", "2, 8"], vjp_order=1)
    write("cubic", cubic, ["5, 6", "2, 8"])
    write("symbolic", linear, ["h, w", "2, n"], vjp_order=1)
