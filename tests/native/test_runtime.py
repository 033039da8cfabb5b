"""The kernels as guests in XLA's process: threads, memory, and calls that make no sense."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_close, draw, draw_points, stock, with_derivatives

from jaxinterp import map_coordinates
from jaxinterp._backends.native import backend, library

pytestmark = pytest.mark.skipif(
    jax.default_backend() != "cpu" or bool(library.problem()), reason="needs the native kernels"
)
linux = pytest.mark.skipif(sys.platform != "linux", reason="limits a process as Linux does")

_PRELUDE = """
import os, sys
os.environ["JAXINTERP_BACKEND"] = "native"
if len(sys.argv) > 1:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv[1])])
import hashlib, resource
import jax, jax.numpy as jnp, numpy as np
from jaxinterp import map_coordinates
from jaxinterp import map_product

def gradients(grid, points):
    loss = lambda *x: (map_coordinates(*x, 1, channel_axis=0) ** 2).sum()
    return jax.grad(loss, (0, 1))(grid, points)

def problem(channels, side, count):
    rng = np.random.default_rng(0)
    grid = rng.random((channels, side, side), np.float32)
    return jnp.asarray(grid), jnp.asarray(side * rng.random((2, count), np.float32))

def memory():
    return [int(n) * resource.getpagesize() for n in open("/proc/self/statm").read().split()]
"""


def run(script, *arguments, **environment):
    """The output of a fresh process, which must neither fail nor hang."""
    command = [sys.executable, "-c", _PRELUDE + script, *arguments]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=120, env=os.environ | environment
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@linux
def test_gradients_are_bit_equal_on_any_number_of_cores():
    script = """
for shape in [(1, 1900, 500_000), (3, 20, 500_000), (20, 400, 600_000), (20, 400, 2000)]:
    for _ in range(2):
        print(hashlib.sha256(b"".join(map(np.ndarray.tobytes, map(np.asarray,
            jax.jit(gradients)(*problem(*shape)))))).hexdigest())
"""
    # XLA starts a thread for each core, or for each device if there are more of those.
    runs = [run(script, "1"), run(script), run(script, JAX_NUM_CPU_DEVICES="8")]
    hashes = runs[0].split()
    assert len(set(runs)) == 1
    assert hashes[::2] == hashes[1::2] and len(set(hashes)) == 4


def test_a_call_after_a_large_xla_operation_does_not_hang():
    script = """
grid, points = problem(3, 600, 1_000_000)
step = jax.jit(lambda grid, points: gradients(grid, 300 + 299 * jnp.sin(points)))
for _ in range(10):
    jnp.sin(points)
    result = step(grid, points)
print(bool(jnp.isfinite(result[0]).all()))
"""
    assert run(script).strip() == "True"


def test_eight_threads_at_once():
    def work(seed):
        rng = np.random.default_rng(seed)
        arguments = draw(rng, (300, 400)), draw_points(rng, (300, 400), (100_000,))
        expected = theirs(*arguments)
        for _ in range(10):
            assert_close(ours(*arguments), expected, 32)

    ours = jax.jit(with_derivatives(lambda *x: map_coordinates(*x, 1, backend="native")))
    theirs = jax.jit(with_derivatives(lambda *x: stock(*x, 1)))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8), timeout=120))


@linux
def test_memory_stays_flat():
    script = """
step, arguments = jax.jit(gradients), problem(4, 150, 17_000)
for count in (1000, 10_000):
    for _ in range(count):
        jax.block_until_ready(step(*arguments))
    print(memory()[1])
"""
    before, after = map(int, run(script).split())
    assert after - before < 8 * 2**20


@linux
def test_a_failed_allocation_is_a_python_error():
    # Each factor is packed into a copy of 256 MiB.
    script = """
grid, many = jnp.ones((8, 4096, 2048)), jnp.ones((2, 2**22))
step = jax.jit(lambda g, x: map_product([g, g], [x, x], 1, channel_axis=0, sum_channels=True))
print(step(grid, many)[0])
limits = resource.getrlimit(resource.RLIMIT_AS)
resource.setrlimit(resource.RLIMIT_AS, (memory()[0] + 2**28, limits[1]))
try:
    step(grid, many).block_until_ready()
except Exception as error:
    print(error)
resource.setrlimit(resource.RLIMIT_AS, limits)
print(step(grid, many)[0])
"""
    first, error, again = run(script).splitlines()
    assert first == again == "8.0"
    assert "jaxinterp: out of memory" in error


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda call: call["arrays"].__setitem__(0, jnp.ones((4, 4))), "smaller than the plan"),
        (lambda call: call["arrays"].__setitem__(1, jnp.ones((2, 6))), "smaller than the plan"),
        (lambda call: call["arrays"].__setitem__(1, jnp.ones((2, 7), "u1")), "coordinates must"),
        (
            lambda call: call["arrays"].__setitem__(0, jnp.ones((4, 5), "float8_e5m2")),
            "not supported",
        ),
        (lambda call: call.update(results=[jax.ShapeDtypeStruct((8,), "f4")]), "result's size"),
        (lambda call: call["plan"]._fields["axis_size"].pop(), "axis_size is too short"),
        (lambda call: call["plan"].add(kind=0), "kind is too long"),
        (lambda call: call["plan"]._fields.update(kind=[9]), "kind is 9"),
    ],
)
def test_the_handler_checks_its_operands(change, message, monkeypatch):
    real = backend._call

    def tampered(kind, arrays, results, plan):
        call = {"arrays": list(arrays), "results": results, "plan": plan}
        change(call)
        return [real(kind, **call)[0][:7]]

    monkeypatch.setattr(backend, "_call", tampered)
    jax.clear_caches()
    with pytest.raises(Exception, match=f"jaxinterp: .*{message}"):
        map_coordinates(jnp.ones((4, 5)), jnp.ones((2, 7)), 1, backend="native").block_until_ready()
    jax.clear_caches()
