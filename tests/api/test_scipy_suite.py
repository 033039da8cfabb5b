"""The installed SciPy's `test_interpolation.py`, run on `jaxinterp.ndimage`.

`scipy_suite.py` lists the tests that must fail, and why.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import scipy.ndimage

SUITE = Path(scipy.ndimage.__file__).parent / "tests" / "test_interpolation.py"
LARGE = "test_map_coordinates_large_data"


@pytest.mark.scipy_suite
@pytest.mark.skipif(not SUITE.exists(), reason="SciPy is installed without its tests")
@pytest.mark.parametrize(
    ("chosen", "at_least"),
    [(f"not {LARGE}", 700), pytest.param(LARGE, 1, marks=pytest.mark.huge)],
    ids=["small", "large"],
)
def test_scipys_own_tests_pass(chosen, at_least, tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\nfilterwarnings = ignore:Unknown pytest.mark\n")
    paths = filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")])
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(paths),
        "JAX_ENABLE_X64": "1",
        "JAX_DISABLE_MOST_OPTIMIZATIONS": "1",  # nearly all of the time is spent compiling
    }
    options = ["-q", "-c", "pytest.ini", "--noconftest", "-p", "scipy_suite", "-k", chosen]
    command = [sys.executable, "-m", "pytest", *options, "-p", "no:cacheprovider", SUITE]
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    print(summary := run.stdout.splitlines()[-1])
    assert int(re.search(r"(\d+) passed", summary)[1]) >= at_least
