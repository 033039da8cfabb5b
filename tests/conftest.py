"""One suite for every backend that the machine has."""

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


def pytest_addoption(parser):
    parser.addoption(
        "--every-instruction-set",
        action="store_true",
        help="run all native tests on every instruction set, and not only on the widest",
    )


def pytest_collection_modifyitems(config, items):
    """Only marked tests run on the narrower instruction sets. The fuzzer covers all of them."""
    if config.getoption("--every-instruction-set"):
        return
    narrower = [name for name in _targets() if name.startswith("native-")][:-1]

    def is_repeat(item):
        target = item.callspec.params.get("backend") if hasattr(item, "callspec") else None
        return target in narrower and not item.get_closest_marker("every_instruction_set")

    config.hook.pytest_deselected(items=list(filter(is_repeat, items)))
    items[:] = [item for item in items if not is_repeat(item)]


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
