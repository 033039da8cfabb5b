"""The Triton kernels' own paths, in the interpreter or on a GPU.

The shared suite covers what calls return, on inputs that fit in one program. Here tiles are small,
so that work crosses programs, and each way of summing the grid gradient is forced in turn.
"""

import collections
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import MODES, assert_close, draw, draw_points, noise_like

pytest.importorskip("triton.language")

from jaxinterp import map_coordinates, map_product, splat
from jaxinterp._backends.triton import interpreter, launch, methods, tuning
from jaxinterp._backends.triton.backend import Triton
from jaxinterp._diagnostics.installation import default_target

_REASON = Triton(default_target()).unavailable()
pytestmark = pytest.mark.skipif(_REASON is not None, reason=str(_REASON))
interpreted = pytest.mark.skipif(not launch.INTERPRETED, reason="watches the interpreter")

SMALL = tuning.Sizes(width=8, numbers_per_warp=512, lanes_per_warp=64, span=3)


@pytest.fixture(autouse=True)
def launches(monkeypatch):
    """Makes tiles small, and records the plan and tile of every launch by kernel."""
    if launch.INTERPRETED:
        monkeypatch.setattr(methods, "SIZES", SMALL)
    seen = collections.defaultdict(list)

    def record(kernel, plan, tile, *inputs, **outputs):
        seen[kernel.__name__].append((plan, tile))
        return launch.launch(kernel, plan, tile, *inputs, **outputs)

    monkeypatch.setattr(methods, "launch", record)
    return seen


@pytest.fixture(autouse=True)
def no_races(monkeypatch):
    """Programs run in turn here, so look for addresses where their order would matter on a GPU."""
    if not launch.INTERPRETED:
        return
    from triton.runtime.interpreter import interpreter_builder

    check, run = interpreter.check_access, interpreter.run
    touched = collections.defaultdict(lambda: collections.defaultdict(set))

    def record(kind, addresses):
        check(kind, addresses)
        if kind == "store":
            assert len(np.unique(addresses)) == len(addresses), "two lanes store to one address"
        touched[interpreter_builder.grid_idx][kind].update(addresses.tolist())

    def run_and_compare(*args):
        touched.clear()
        run(*args)
        owners = {x: program for program, own in touched.items() for x in own["store"]}
        for program, own in touched.items():
            shared = owners.keys() & (own["load"] | own["store"])
            assert all(owners[x] == program for x in shared), "programs race for an address"

    monkeypatch.setattr(interpreter, "check_access", record)
    monkeypatch.setattr(interpreter, "run", run_and_compare)


@pytest.fixture(params=["stored", "recomputed", "atomic"])
def deterministic(request, monkeypatch, launches):
    """Forces one way of summing the grid gradient, for inputs of few points to a cell."""
    if request.param == "recomputed":
        monkeypatch.setattr(tuning, "CACHED_BYTES", 0)
    yield request.param != "atomic"
    ways = {"stored" if plan.heads else "recomputed" for plan, _ in launches["sum_nodes"]}
    assert ways | ({"atomic"} if launches["scatter_atomic"] else set()) == {request.param}


def with_gradients(f, *args, **options):
    def extended(*args):
        value, pullback = jax.vjp(functools.partial(f, **options), *args)
        return value, pullback(noise_like(value, 1))

    return jax.device_get(jax.jit(extended)(*args))


def assert_as_reference(f, *args, terms, **options):
    actual = with_gradients(f, *args, backend="triton", **options)
    assert_close(actual, with_gradients(f, *args, backend="reference"), terms)


def deposit(values, points, shape, order, mode="constant", backend="triton", **options):
    options |= {"backend": backend, "prefilter": False}
    return np.asarray(jax.jit(lambda *x: splat(*x, shape, order, mode, **options))(values, points))


@pytest.mark.parametrize(
    ("shape", "order", "mode"),
    [
        *(((9, 8), 1, mode) for mode in MODES),
        ((1, 2, 19), 1, ("mirror", "wrap", "constant")),
        ((3, 11), 2, ("reflect", "nearest")),
        ((2, 9), 3, ("wrap", "mirror")),
    ],
)
def test_every_boundary_in_every_scatter(shape, order, mode, deterministic):
    rng = np.random.default_rng(0)
    points = draw_points(rng, shape, (2 * np.prod(shape),))
    points[:, :3] = [np.nan, np.inf, -3e38]
    values = draw(rng, points.shape[1:])
    values[5] = np.nan  # reaches the nodes of its taps, and no others
    actual = deposit(values, points, shape, order, mode, deterministic=deterministic)
    assert_close(actual, deposit(values, points, shape, order, mode, "reference"), 16)


@pytest.mark.parametrize(("channels", "axis"), [(3, 0), (11, 0), (11, -1)])
def test_batches_and_partial_blocks_of_channels(channels, axis, deterministic):
    rng = np.random.default_rng(1)
    grids = np.moveaxis(draw(rng, (2, channels, 7, 5)), 1, axis or 1)
    points = np.stack([draw_points(rng, (7, 5), (23,)) for _ in grids])

    def f(grids, points, **options):
        lookup = functools.partial(map_coordinates, order=1, channel_axis=axis, **options)
        return jax.vmap(lookup)(grids, points)

    assert_as_reference(f, grids, points, terms=4 * channels, deterministic=deterministic)


def test_many_blocks_of_channels_and_of_points(launches):
    rng = np.random.default_rng(2)
    f = functools.partial(map_coordinates, order=1, mode="mirror", channel_axis=0)
    assert_as_reference(f, draw(rng, (67, 200)), draw_points(rng, (200,), (261,)), terms=134)
    ((_, tile),) = launches["gather"]
    assert tile.groups > 1 and tile.sweep > 1 and tile.count > tile.lanes


def test_a_product_summed_over_channels(deterministic, launches):
    rng = np.random.default_rng(3)
    points = draw_points(rng, (20, 5, 6), (25,))

    def f(line, plane, **options):
        pairs = [line, plane], [points[:1], points[1:]]
        return map_product(*pairs, 1, channel_axis=0, sum_channels=True, **options)

    grids = draw(rng, (9, 20)), draw(rng, (9, 5, 6))
    assert_as_reference(f, *grids, terms=36, deterministic=deterministic)
    for name, own in launches.items():
        sorts = name in ("write_keys", "mark_bounds")
        assert all(bool(plan.cofactors) != sorts for plan, _ in own)


def test_segments_of_every_length_at_every_alignment(launches):
    # Sums of small integers are exact, so one point lost or counted twice shows.
    rng, span = np.random.default_rng(4), methods.SIZES.span
    lengths = [*range(3 * span + 2), 33 * span, 33 * span + 1, 0, 1026 * span]
    cells = rng.permutation(np.repeat(np.arange(len(lengths)), lengths)).astype(np.int32)
    values = rng.integers(1, 9, cells.shape).astype(np.float32)
    actual = deposit(values, cells[None], (len(lengths),), 0)
    np.testing.assert_array_equal(actual, np.bincount(cells, values))
    assert len(launches["join_tails"]) == 3
    assert all(tile.programs > 8 for _, tile in launches["sum_pieces"] + launches["join_tails"])


def test_a_hotspot_in_an_empty_grid(deterministic):
    rng = np.random.default_rng(5)
    points = np.array([[3.25, 3.25, 4.5], [20.5, 21.5, 29.0]], "f")[:, rng.integers(3, size=300)]
    values = rng.integers(1, 9, 300).astype(np.float32)
    actual = deposit(values, points, (11, 30), 1, deterministic=deterministic)
    np.testing.assert_array_equal(actual, deposit(values, points, (11, 30), 1, backend="reference"))


def test_the_tiles_of_a_gpu(monkeypatch):
    monkeypatch.setattr(methods, "SIZES", tuning.GPU)
    rng = np.random.default_rng(6)
    points = rng.uniform(0, 1.1, (1, 290)).astype(np.float32)
    f = functools.partial(map_coordinates, order=1, channel_axis=-1)
    assert_as_reference(f, draw(rng, (3, 12)), points, terms=32)


def test_64_bit_offsets_and_keys(deterministic, monkeypatch):
    monkeypatch.setattr(launch, "INT32_LIMIT", 0)
    rng = np.random.default_rng(7)
    f = functools.partial(map_coordinates, order=1, mode="reflect", channel_axis=0)
    args = draw(rng, (2, 5, 6)), draw_points(rng, (5, 6), (40,))
    assert_as_reference(f, *args, terms=16, deterministic=deterministic)


@pytest.mark.parametrize("size", [2**16 - 1, 2**16])
def test_either_side_of_16_bit_keys(size, monkeypatch):
    if launch.INTERPRETED:
        monkeypatch.setattr(methods, "SIZES", tuning.INTERPRETER)
    cells = np.array([[size, 0, size - 1, -1, 2**15, size - 1]], np.int32)
    actual = deposit(np.ones(6, np.float32), cells, (size,), 0)
    np.testing.assert_array_equal(actual, np.bincount([0, 2**15, size - 1, size - 1]))


@pytest.mark.parametrize("dtype", ["bool", "int4", "float8_e4m3fn", "bfloat16", "float16"])
def test_narrow_grids_are_copied_exactly(dtype):
    data = [1, 0, 1] if dtype in ("bool", "int4") else [np.nan, 0.375, -3]
    grid = np.array(data).astype(jnp.dtype(dtype))
    actual = jax.jit(lambda x: map_coordinates(x, [jnp.arange(3.0)], 0, backend="triton"))(grid)
    assert actual.dtype == grid.dtype
    np.testing.assert_array_equal(np.asarray(actual).astype(float), data)


def test_repeats_are_bit_equal():
    rng = np.random.default_rng(8)
    count, repeats = (200, 2) if launch.INTERPRETED else (2**21, 20)
    args = draw(rng, (9, count)), rng.normal(3, 1, (2, count)).astype(np.float32)
    f = jax.jit(lambda *x: splat(*x, (6, 6), 1, channel_axis=0, backend="triton"))
    assert len({np.asarray(f(*args)).tobytes() for _ in range(repeats)}) == 1


@interpreted
def test_a_node_left_unwritten_is_poison(monkeypatch):
    whole = methods._tile
    monkeypatch.setattr(methods, "_tile", lambda count, *rest: whole(count - 1, *rest))
    f = jax.jit(lambda x: map_coordinates(x, [x], 1, backend="triton"))
    np.testing.assert_array_equal(f(jnp.arange(3.0)), [0, 1, np.nan])


@interpreted
def test_a_read_past_a_buffer_raises(monkeypatch):
    whole = methods._tile
    monkeypatch.setattr(methods, "_tile", lambda count, *rest: whole(count + 1, *rest))
    f = jax.jit(lambda x: map_coordinates(x, [x], 1, backend="triton"))
    with pytest.raises(Exception, match="load outside its buffers"):
        jax.block_until_ready(f(jnp.arange(3.0)))
