"""What `python -m jaxinterp` adds on a GPU."""

import dataclasses
import types
from typing import get_args

import jax
import pytest

pytest.importorskip("triton.language")

from jaxinterp._backends.protocol import Target
from jaxinterp._backends.triton import choice, methods
from jaxinterp._backends.triton.backend import Triton
from jaxinterp._diagnostics import gpu, installation

_REASON = Triton(installation.default_target()).unavailable()
runs_kernels = pytest.mark.skipif(_REASON is not None, reason=str(_REASON))
SMALL = gpu.Case("fixed_point", ((5,),), 2, 9, "nearest")


def test_the_cases_reach_every_method(monkeypatch):
    def run(method, plan, operands, *outs):
        return [jax.numpy.zeros(x.shape, x.dtype) for x in outs]

    chosen, choose = [], choice.method
    monkeypatch.setattr(choice, "method", lambda *x: chosen.append(choose(*x)) or chosen[-1])
    monkeypatch.setattr(methods, "run", run)
    monkeypatch.setattr(Triton, "unavailable", lambda self: None)
    for case in gpu.cases().values():
        chosen.clear()
        jax.jit(case.function("triton")).lower(*case.draw())
        assert set(chosen) - {"gather", "contract"} == {case.grid_gradient}
    jax.clear_caches()  # they hold programs without kernels
    named = {method for case in gpu.cases().values() for method in case.methods}
    assert named == set(get_args(choice.Method))


@runs_kernels
@pytest.mark.parametrize("name", ["sparse", "rays"])
def test_a_case_passes(name):
    case = gpu.cases()[name]
    error, fault = gpu.check(dataclasses.replace(case, points=min(case.points, 8)))
    assert fault is None and error < 1e-5


@runs_kernels
def test_a_wrong_result_a_missing_method_and_a_crash_are_reported(monkeypatch, capsys):
    cases = {
        "wrong": SMALL,
        "missing": dataclasses.replace(SMALL, grid_gradient="sorted"),
        "crash": dataclasses.replace(SMALL, mode="no such mode"),
    }
    run = methods.run
    monkeypatch.setattr(methods, "run", lambda *args: [1.001 * x for x in run(*args)])
    monkeypatch.setattr(gpu, "cases", lambda: cases)
    assert not gpu.report()
    jax.clear_caches()  # they may hold the wrong programs
    lines = {x.split()[0]: x for x in capsys.readouterr().out.splitlines() if x}
    assert lines["wrong"].endswith("FAILED: differs from the reference")
    assert lines["missing"].endswith("FAILED: did not run sorted")
    assert "FAILED: NotImplementedError: mode" in lines["crash"]
    assert "DO NOT AGREE" in lines["The"]


def test_a_report_names_the_card_and_the_toolchain(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    device = types.SimpleNamespace(device_kind="NVIDIA A100", compute_capability="8.0")
    text = "\n".join(installation.describe(Target("cuda", device)))
    for fact in ("NVIDIA A100", "sm_80, PTX 8.1", "assembler", "triton 3.", "PREALLOCATE=false"):
        assert fact in text
