"""Programs that `test_processes` runs, each in a process of its own. They print JSON."""

import json
import sys

import jax
import numpy as np
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import jaxinterp
from jaxinterp._backends.native import library

_rng = np.random.default_rng(0)
GRID = _rng.normal(size=(6, 8)).astype(np.float32)
POINTS = _rng.uniform(-1, 8, (2, 64)).astype(np.float32)
TARGETS = _rng.normal(size=64).astype(np.float32)
MODES = ("wrap", "nearest")


def train(sample, grid, points, targets):
    @jax.jit
    def step(grid, points, targets):
        return grid - jax.grad(lambda x: ((sample(x, points, 1) - targets) ** 2).mean())(grid)

    for _ in range(3):
        grid = step(grid, points, targets)
    return grid


def _spread(array, kind):
    """Shards the last axis over all devices, of this process or not."""
    mesh = jax.make_mesh((jax.device_count(),), ("points",), (AxisType[kind],))
    sharding = NamedSharding(mesh, PartitionSpec(*[None] * (array.ndim - 1), "points"))
    return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)


def distributed(port, rank):
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(
        address,
        2,
        int(rank),
        coordinator_bind_address=address,
        cluster_detection_method="deactivate",
    )
    grids = {}
    for kind in ("Auto", "Explicit"):
        data = _spread(POINTS, kind), _spread(TARGETS, kind)
        grids[kind] = np.asarray(train(jaxinterp.map_coordinates, GRID, *data)).tolist()
    return {"grids": grids, "devices": jax.device_count(), "calls": library.calls()}


def cached(directory):
    jax.config.update("jax_compilation_cache_dir", directory)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    events = []
    jax.monitoring.register_event_listener(lambda name, **_: events.append(name))

    def run(points, mode):
        events.clear()
        values = np.asarray(jaxinterp.map_coordinates(GRID, points, 1, mode)).tolist()
        return {"hit": "/jax/compilation_cache/cache_hits" in events, "values": values}

    runs = [run(POINTS, MODES[0]), run(_spread(POINTS, "Explicit"), MODES[0])]
    return runs + [run(_spread(POINTS, "Auto"), mode) for mode in MODES]


if __name__ == "__main__":
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 2)
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
