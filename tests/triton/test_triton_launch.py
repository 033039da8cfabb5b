"""What a launch needs of the machine, and what it leaves of the process, with no device."""

import importlib.metadata
import os
import re
import subprocess
import sys
import types
import warnings
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest

pytest.importorskip("triton.language")

from assembly import kernels, launches, lower
from triton.backends.nvidia.compiler import get_ptxas

from jaxinterp import _compat, map_coordinates, splat
from jaxinterp._backends import dispatch
from jaxinterp._backends.protocol import Target
from jaxinterp._backends.triton import launcher, toolchain
from jaxinterp._backends.triton.backend import Triton

_REASON = Triton(Target("cuda")).unavailable()
pytestmark = pytest.mark.skipif(_REASON is not None, reason=str(_REASON))


def gpu(capability):
    return types.SimpleNamespace(compute_capability=capability)


def lowered_gradients(backend="triton", deterministic=True, nodes=50):
    """Crowded points are sorted, and in a grid of millions of nodes they are sparse."""

    def loss(grid, points):
        options = {"channel_axis": -1, "backend": backend, "deterministic": deterministic}
        return jnp.sin(map_coordinates(grid, points, 1, "wrap", **options)).sum()

    grid, points = (
        jax.ShapeDtypeStruct((nodes, 4), "bfloat16"),
        jax.ShapeDtypeStruct((1, 99_999), "f"),
    )
    return lower(jax.grad(loss, (0, 1)), grid, points)


@pytest.fixture
def compiled_for(monkeypatch):
    """Names the device that JAX reports to a lowering rule."""
    return lambda card: monkeypatch.setattr(_compat, "lowering_device", lambda ctx: gpu(card))


@pytest.fixture
def first_on_path(monkeypatch):
    return lambda folder: monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)


def stand_in_ptxas(folder, version, assembles=True):
    folder.mkdir(exist_ok=True)
    script = f'#!/bin/sh\n[ "$1" = --version ] && echo "V{version}" || exit {int(not assembles)}\n'
    (folder / "ptxas").write_text(script)
    (folder / "ptxas").chmod(0o755)
    return folder


@pytest.mark.parametrize("capability", ["7.5", "9.0", "12.0"])
def test_the_ptxas_of_cuda_12_8_assembles_every_kernel(
    capability, compiled_for, first_on_path, tmp_path
):
    try:
        package = importlib.metadata.distribution("nvidia-cuda-nvcc-cu12")
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("needs nvidia-cuda-nvcc-cu12==12.8.*")
    ptxas = Path(package.locate_file("nvidia/cuda_nvcc/bin/ptxas"))
    compiled_for(capability)
    # The program is lowered beside whatever toolkit the machine has, and must not depend on it.
    found = kernels(lowered_gradients()) + kernels(lowered_gradients(deterministic=False))
    found += kernels(lowered_gradients(nodes=2**21))
    assert len({kernel.name for kernel in found}) == 12
    for kernel in set(found):
        assert kernel.card == int(capability.replace(".", ""))
        assert kernel.assemble(tmp_path, ptxas) == 0
    first_on_path(ptxas.parent)
    assert Triton(Target("cuda", gpu(capability))).unavailable() is None


def test_each_kernel_declares_the_pointers_that_it_is_passed():
    ffi = importlib.metadata.version("jax-triton") != "0.3.1"
    lowered = lowered_gradients()
    updating = []
    for call, kernel in launches(lowered):
        # Only calls through the FFI join XLA's CUDA graphs.
        assert call.attributes["call_target_name"].value.endswith("_ffi") == ffi
        aliases = len(call.attributes["output_operand_aliases"])
        passed = len(call.operands) + len(call.results) - ffi * aliases
        declared = kernel.ptx[kernel.ptx.index(".entry") :].partition(")")[0].count(".param")
        assert declared == passed + 2  # Triton's own scratch and profile
        updating += [kernel.name] * aliases
    assert updating == ["mark_bounds", "join_tails"]


def assert_falls_back(message):
    dispatch._warn_once.cache_clear()
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        assert not kernels(lowered_gradients(None)) and not kernels(lowered_gradients(None))
    (warning,) = (str(x.message) for x in seen if x.category is RuntimeWarning)
    assert re.search(message, warning), warning
    with pytest.raises(RuntimeError, match=message):
        lowered_gradients("triton")


@pytest.mark.parametrize(
    ("version", "assembles", "fault"),
    [
        ("12.4.131", True, "is known to miscompile"),
        ("12.6.77", True, "is known to miscompile"),
        ("12.6.85", False, "does not know sm_90"),
    ],
)
def test_a_bad_ptxas_is_found_while_lowering(version, assembles, fault, first_on_path, tmp_path):
    good = Path(get_ptxas(80).path).parent
    first_on_path(good)
    first_on_path(stand_in_ptxas(tmp_path, version, assembles))
    assert_falls_back(f"{version} at {tmp_path}/ptxas, which {fault}.*put {good} first on the PATH")


@pytest.mark.parametrize("version", ["11.5.119", "12.3.103"])
def test_a_ptxas_that_jaxlib_passes_over_does_no_harm(version, first_on_path, tmp_path):
    first_on_path(stand_in_ptxas(tmp_path / "good", "12.8.93"))
    first_on_path(stand_in_ptxas(tmp_path / "skipped", version))
    assert toolchain.problem(gpu("8.0")) is None
    assert next(toolchain.assemblers()).version == (12, 8, 93)


def test_a_ptxas_that_is_newer_than_the_driver(first_on_path, monkeypatch, tmp_path):
    first_on_path(stand_in_ptxas(tmp_path, "14.0.1"))
    monkeypatch.setattr(_compat, "cuda_driver_major", lambda: 13)
    assert "too new for this machine's CUDA 13 driver" in toolchain.problem(gpu("9.0"))
    monkeypatch.setattr(_compat, "cuda_driver_major", lambda: 14)
    assert toolchain.problem(gpu("9.0")) is None


def test_a_gpu_with_no_ptxas(compiled_for, monkeypatch):
    compiled_for("9.0")
    monkeypatch.setattr(toolchain, "assemblers", lambda: iter(()))
    assert_falls_back("there is no ptxas.*install a CUDA toolkit")


def test_a_card_that_is_too_old(compiled_for):
    compiled_for("7.0")
    assert_falls_back("sm_75 or later, not sm_70")


def test_a_card_that_triton_does_not_know(compiled_for, first_on_path, tmp_path):
    compiled_for("99.0")
    first_on_path(stand_in_ptxas(tmp_path, "13.9.1"))
    assert_falls_back("triton .* does not know sm_990")


def test_an_unsupported_jax_triton(monkeypatch):
    monkeypatch.setattr(launcher._jax_triton(), "__version_info__", (0, 4, 0))
    assert_falls_back("needs jax-triton")


def test_the_card_is_that_of_the_program_and_not_the_first_of_the_process(monkeypatch):
    def device(assigned, *owned):
        client = types.SimpleNamespace(local_devices=lambda: [], devices=lambda: owned)
        axes = types.SimpleNamespace(device_assignment=assigned)
        module = types.SimpleNamespace(axis_context=axes, backend=client)
        return _compat.lowering_device(types.SimpleNamespace(module_context=module))

    a100, h100 = gpu("8.0"), gpu("9.0")
    monkeypatch.setattr(jax, "local_devices", lambda backend: [a100, h100])
    assert toolchain.card_of(device(None, gpu("12.0"))) == 120
    assert toolchain.card_of(device((h100,), a100, h100)) == 90
    assert "several kinds (sm_80, sm_90)" in toolchain.problem(device(None, a100, h100))


def test_jax_names_the_device_only_where_cards_differ(monkeypatch):
    second, local_devices, told = jax.devices()[1], jax.local_devices, _compat.lowering_device
    cards = {device: gpu("9.0") for device in jax.devices()}

    def on_this_machine(ctx):
        """The card of the device that JAX names, which is all that a mixed machine has to go by."""
        named = ctx.module_context.axis_context.device_assignment
        return cards[told(ctx)] if named else None

    def reported(backend=None):
        return list(cards.values()) if backend == "cuda" else local_devices(backend=backend)

    def f(x):
        return map_coordinates(x, [x], 1, backend="triton")

    monkeypatch.setattr(jax, "local_devices", reported)
    monkeypatch.setattr(_compat, "lowering_device", on_this_machine)
    mesh = jax.sharding.AbstractMesh((1,), ("i",), (jax.sharding.AxisType.Auto,))
    abstract = jax.ShapeDtypeStruct((9,), "f", sharding=jax.NamedSharding(mesh, jax.P()))
    assert [x.card for x in kernels(lower(f, abstract))] == [90]
    cards[second] = gpu("8.0")
    for device, card in ((second, 80), (jax.devices()[0], 90)):
        found = kernels(lower(f, jax.device_put(jnp.ones(9), device)))
        assert [x.card for x in found] == [card]


_LOWER_BESIDE_ANOTHER_KERNEL = """
import os, sys
import jax, triton, triton.language as tl
from triton.backends.compiler import GPUTarget

if "import jax_triton first" in sys.argv:
    import jax_triton
before, hits = dict(os.environ), []
triton.knobs.compilation.listener = lambda cache_hit, **_: hits.append(cache_hit)

import jaxinterp

f = jax.jit(lambda x: jaxinterp.map_coordinates(x, [x], 1, backend="triton"))
f.trace(jax.numpy.ones(9)).lower(lowering_platforms=("cuda",))
print(hits)
changed = {name for name, _ in before.items() ^ os.environ.items()}
assert not [name for name in changed if name.startswith("TRITON")], changed

@triton.jit
def other(pointer):
    tl.store(pointer, 1)

if "compile another kernel" in sys.argv:
    triton.compile(triton.compiler.ASTSource(other, {"pointer": "*i32"}), GPUTarget("cuda", 80, 32))
"""


def cache_hits(tmp_path, *steps, **variables):
    """Whether a new process found each of its kernels on disk."""
    script = tmp_path / "script.py"
    script.write_text(_LOWER_BESIDE_ANOTHER_KERNEL)
    inherited = {name: x for name, x in os.environ.items() if not name.startswith("TRITON")}
    environment = inherited | {"JAX_PLATFORMS": "cpu", "TRITON_HOME": str(tmp_path)} | variables
    command = [sys.executable, script, *steps]
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run.stdout.strip()


def test_a_second_process_compiles_nothing_and_other_kernels_still_compile(tmp_path):
    folder = str(tmp_path / ".triton" / "cache")  # the default, given TRITON_HOME
    assert cache_hits(tmp_path, "compile another kernel") == "[False]"
    assert cache_hits(tmp_path, "compile another kernel", TRITON_CACHE_DIR=folder) == "[True]"
    assert cache_hits(tmp_path, "import jax_triton first") == "[True]"


def test_a_cache_that_cannot_hold_the_ptx(tmp_path):
    unwritable = str(tmp_path / "script.py" / "cache")
    assert (
        cache_hits(tmp_path, TRITON_CACHE_DIR=unwritable, TRITON_STORE_BINARY_ONLY="1") == "[False]"
    )


@pytest.mark.parametrize("kind", ["Auto", "Explicit"])
def test_kernels_that_update_a_buffer_lower_on_shards(kind, monkeypatch):
    mesh = jax.make_mesh((2,), ("i",), (getattr(jax.sharding.AxisType, kind),))
    points = jax.device_put(jnp.ones((1, 2**18)), jax.NamedSharding(mesh, jax.P(None, "i")))
    seen, call = {}, launcher.call

    def record(inputs, outputs, aliases, constants):
        seen[constants["body"].__name__] = constants["plan"].value.original.points
        return call(inputs, outputs, aliases, constants)

    monkeypatch.setattr(launcher, "call", record)
    with jax.set_mesh(mesh):
        lowered = lower(lambda x: splat(x[0], x, (9,), 1, backend="triton"), points)
        # A CPU partitions the program, and only then finds that it cannot launch the kernel.
        with pytest.raises(jax.errors.JaxRuntimeError, match="triton_kernel_call"):
            lowered.compile()
    assert seen["mark_bounds"] == seen["join_tails"] == 2**17
