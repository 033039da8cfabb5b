"""What takes more than one process: `jax.distributed`, and the persistent compilation cache."""

import contextlib
import json
import socket
import subprocess
import sys

import numpy as np
import programs
from programs import GRID, MODES, POINTS, TARGETS
from support import assert_close, stock


@contextlib.contextmanager
def started(*arguments):
    command = [sys.executable, programs.__file__, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def report(process):
    output, _ = process.communicate(timeout=300)
    assert process.returncode == 0
    return json.loads(output.splitlines()[-1])


def test_two_processes_train_as_one():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with started("distributed", port, 0) as first, started("distributed", port, 1) as second:
        reports = [report(first), report(second)]
    expected = programs.train(stock, GRID, POINTS, TARGETS)
    for own in reports:
        assert own["devices"] == 4
        assert own["calls"] == 2 * 3 * 2 * 2  # meshes, steps, kernels, local devices
        for grid in own["grids"].values():
            assert_close(np.float32(grid), expected, terms=8)


def test_a_second_process_hits_the_compilation_cache(tmp_path):
    # The last two programs differ only inside the partitioning rule, yet must not share an entry.
    expected = [stock(GRID, POINTS, 1, mode) for mode in (MODES[0], MODES[0], *MODES)]
    for hit in (False, True):
        with started("cached", tmp_path) as process:
            runs = report(process)
        assert [run["hit"] for run in runs] == [hit] * 4
        assert_close([np.float32(run["values"]) for run in runs], expected, terms=4)
