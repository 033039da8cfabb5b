"""One suite for every backend and every instruction set that the machine has."""

import os

import jax
import pytest

from jaxinterp._backends import dispatch
from jaxinterp._backends.native import library
from jaxinterp._backends.triton import interpreter
from jaxinterp._diagnostics.installation import default_target

jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_num_cpu_devices", 4)  # for tests/sharding


def _targets():
    # The interpreter patches Triton globally, so it gets a process of its own.
    if os.environ.get("TRITON_INTERPRET") == "1":
        return ["triton"]
    if jax.default_backend() == "gpu":
        return ["reference", "triton"]
    return ["reference", *(f"native-{name}" for name in library.instruction_sets())]


@pytest.fixture(params=_targets())
def backend(request):
    """A value for `backend=`. A native test fails unless it reaches the kernels."""
    name, _, instruction_set = request.param.partition("-")
    if name != "native":
        assert dispatch.BACKENDS[name](default_target()).unavailable() is None
        before = interpreter.launches()
        yield name
        if _targets() == ["triton"]:  # only the interpreter counts its launches
            jax.block_until_ready(jax.live_arrays())
            ran = interpreter.launches() > before
            assert ran or request.node.get_closest_marker("no_kernel"), "no Triton kernel ran"
        return
    library.select(instruction_set)
    before = library.calls()
    yield name
    jax.effects_barrier()
    ran = library.calls() > before
    library.select(library.instruction_sets()[-1])
    assert ran or request.node.get_closest_marker("no_kernel"), "no native kernel ran"


@pytest.fixture
def x64():
    with jax.enable_x64():
        yield
