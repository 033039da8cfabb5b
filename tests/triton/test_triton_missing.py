"""What a user sees without the gpu extra, or without a GPU."""

import os
import subprocess
import sys

import pytest

from jaxinterp._backends.protocol import Target
from jaxinterp._backends.triton.backend import Triton

_LOWER_FOR_CUDA = """
import sys, warnings
sys.modules[sys.argv[1]] = None
warnings.simplefilter("always")
import jax, jaxinterp

def lower(size, backend):
    f = jax.grad(lambda x: jaxinterp.map_coordinates(x, [x], 1, backend=backend).sum())
    return jax.jit(f).trace(jax.numpy.ones(size)).lower(lowering_platforms=("cuda",)).as_text()

assert all("stablehlo.scatter" in lower(size, None) for size in (3, 4))
try:
    lower(5, "triton")
except RuntimeError as error:
    print(error)
"""


@pytest.mark.parametrize("missing", ["triton", "jax_triton"])
def test_without_the_extra_cuda_falls_back_and_says_so_once(missing):
    unset = ("TRITON_INTERPRET", "JAXINTERP_BACKEND")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    result = subprocess.run(
        [sys.executable, "-c", _LOWER_FOR_CUDA, missing],
        env=environment | {"JAX_PLATFORMS": "cpu"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("RuntimeWarning: jaxinterp is running its slower") == 1
    assert ".[gpu]" in result.stderr
    assert "the triton backend cannot run" in result.stdout and ".[gpu]" in result.stdout


def test_a_cpu_needs_the_interpreter():
    pytest.importorskip("triton.language")
    if os.environ.get("TRITON_INTERPRET") == "1":
        assert Triton(Target("cpu")).unavailable() is None
        assert "only on a CPU" in Triton(Target("cuda")).unavailable()
    else:
        assert "TRITON_INTERPRET=1" in Triton(Target("cpu")).unavailable()
