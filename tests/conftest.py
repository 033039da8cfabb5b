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
    parser.addoption(
        "--first-cases",
        action="store_true",
        help="run each test with only the first of its parameters, on each backend",
    )


def _target_of(item):
    """As a string, because the tests of errors give `backend` values of any type."""
    return str(item.callspec.params.get("backend") if hasattr(item, "callspec") else None)


def _repeats_an_instruction_set(item):
    """Only marked tests run on the narrower instruction sets. The fuzzer covers all of them."""
    narrower = [name for name in _targets() if name.startswith("native-")][:-1]
    return _target_of(item) in narrower and not item.get_closest_marker("every_instruction_set")


def _first_cases(items):
    first = {}
    for item in items:
        first.setdefault((item.nodeid.partition("[")[0], _target_of(item)), item)
    return list(first.values())


@pytest.hookimpl(trylast=True)  # after -k and -m
def pytest_collection_modifyitems(config, items):
    kept = list(items)
    if not config.getoption("--every-instruction-set"):
        kept = [item for item in kept if not _repeats_an_instruction_set(item)]
    if config.getoption("--first-cases"):
        kept = _first_cases(kept)
    config.hook.pytest_deselected(items=list(set(items) - set(kept)))
    items[:] = kept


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
