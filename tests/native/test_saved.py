"""Programs that were saved with calls of the kernels, and libraries built from other sources."""

import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from jax import export
from jax.experimental import serialize_executable

import jaxinterp
from jaxinterp._backends.native import library

pytestmark = pytest.mark.skipif(
    jax.default_backend() != "cpu" or bool(library.problem()), reason="needs the native kernels"
)
GRID = np.float32([10, 20, 40, 80])
ALLOWED = [export.DisabledSafetyCheck.custom_call("jaxinterp_gather")]


def lookup():
    return jax.jit(lambda x: jaxinterp.map_coordinates(x, [1.5], 1, backend="native"))


def run(script, folder):
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


def test_saved_programs_run_after_a_bare_import(tmp_path):
    (tmp_path / "export").write_bytes(
        export.export(lookup(), disabled_checks=ALLOWED)(GRID).serialize()
    )
    executable = serialize_executable.serialize(lookup().lower(GRID).compile())
    (tmp_path / "executable").write_bytes(pickle.dumps(executable))
    script = """
import pathlib, pickle, jax, numpy as np, jaxinterp
from jax.experimental.serialize_executable import deserialize_and_load
grid = np.float32([10, 20, 40, 80])
saved = pickle.loads(pathlib.Path("executable").read_bytes())
print(deserialize_and_load(*saved, execution_devices=jax.devices()[:1])(grid))
print(jax.export.deserialize(bytearray(pathlib.Path("export").read_bytes())).call(grid))
"""
    assert run(script, tmp_path).stdout.split() == ["30.0", "30.0"]


def test_another_versions_program_is_refused(monkeypatch):
    monkeypatch.setattr(library, "sources_digest", lambda: "another")
    jax.clear_caches()
    exported = export.export(lookup(), disabled_checks=ALLOWED)(GRID)
    jax.clear_caches()
    with pytest.raises(Exception, match="saved with the kernels of another version"):
        exported.call(GRID).block_until_ready()


def test_a_program_with_the_plan_of_0_1_0_is_refused():
    call = jax.ffi.ffi_call("jaxinterp_gather", jax.ShapeDtypeStruct((), np.float32))
    with pytest.raises(Exception, match="saved with the kernels of another version"):
        call(GRID, plan=np.zeros(9, np.int64), constants=np.zeros(5)).block_until_ready()


def test_a_library_from_other_sources_is_refused(tmp_path):
    shutil.copytree(Path(jaxinterp.__file__).parent, tmp_path / "jaxinterp")
    with (tmp_path / "jaxinterp/_backends/native/plan.py").open("a") as plan:
        plan.write("# changed\n")
    done = run(
        "import jax, jaxinterp\n"
        "print(jaxinterp.map_coordinates(jax.numpy.array([2.0, 4.0]), [0.5], 1))",
        tmp_path,
    )
    assert done.stdout == "3.0\n"
    assert "built from other sources (another jaxinterp/_backends/native/plan.py)" in done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="reads an ELF file")
def test_the_library_needs_no_particular_libstdcxx():
    assert b"GLIBCXX_3" not in Path(library._loaded()._name).read_bytes()
