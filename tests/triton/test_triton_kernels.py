"""The Triton kernels' own paths, in the interpreter or on a GPU.

The shared suite covers what calls return, on inputs that fit in one program. Here tiles are small,
so that work crosses programs, and each way of summing the grid gradient is forced in turn.
"""

import collections
import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import MODES, assert_close, draw, draw_matrix, draw_points, noise_like, precision

pytest.importorskip("triton.language")

from jaxinterp import Affine, map_coordinates, map_product, splat
from jaxinterp._backends.triton import choice, interpreter, launch, methods, tuning
from jaxinterp._backends.triton.backend import Triton
from jaxinterp._diagnostics.installation import default_target

_REASON = Triton(default_target()).unavailable()
pytestmark = pytest.mark.skipif(_REASON is not None, reason=str(_REASON))
interpreted = pytest.mark.skipif(not launch.INTERPRETED, reason="watches the interpreter")

SMALL = tuning.Sizes(
    width=8, planar_width=1, numbers_per_warp=512, lanes_per_warp=64, span=3, joined=16, steps=2
)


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


# Each way of summing the grid gradient, and the kernels that tell it from the others.
SCATTERS = {
    "fixed_point": {"read_sums"},
    "fixed_point_sparse": {"read_sums", "claim_slots"},
    "sorted": {"sum_nodes"},
    "atomic": {"scatter_atomic"},
}
REPEATABLE = ["fixed_point", "fixed_point_sparse", "sorted"]


@pytest.fixture(params=SCATTERS)
def scatter(request, monkeypatch, launches):
    """Forces one of them."""
    choose = choice.method

    def forced(kind, *rest):
        return request.param if kind == "scatter" else choose(kind, *rest)

    monkeypatch.setattr(choice, "method", forced)
    yield request.param
    assert launches.keys() & set().union(*SCATTERS.values()) == SCATTERS[request.param]


def only(*scatters):
    return pytest.mark.parametrize("scatter", scatters, indirect=True)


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
        *(((9, 8), 1, modes) for modes in [MODES[:2], MODES[2:4], ("reflect", "extrapolate")]),
        ((1, 2, 19), 1, ("mirror", "wrap", "constant")),
        ((3, 11), 2, ("reflect", "nearest")),
        ((2, 9), 3, ("wrap", "mirror")),
    ],
)
def test_every_boundary_in_every_scatter(shape, order, mode, scatter):
    rng = np.random.default_rng(0)
    points = draw_points(rng, shape, (2 * np.prod(shape),))
    points[:, :3] = [np.nan, np.inf, -3e38]
    values = draw(rng, points.shape[1:])
    values[5] = np.nan  # reaches the nodes of its taps, and no others
    actual = deposit(values, points, shape, order, mode)
    assert_close(actual, deposit(values, points, shape, order, mode, "reference"), 16)


@pytest.mark.parametrize(
    ("channels", "axis", "scatter"),
    [
        *((3, 0, x) for x in ("fixed_point", "sorted", "atomic")),
        *((11, 0, x) for x in ("fixed_point_sparse", "sorted", "atomic")),
        (11, -1, "fixed_point"),
    ],
    indirect=["scatter"],
)
def test_batches_and_partial_blocks_of_channels(channels, axis, scatter):
    rng = np.random.default_rng(1)
    grids = np.moveaxis(draw(rng, (2, channels, 7, 5)), 1, axis or 1)
    points = np.stack([draw_points(rng, (7, 5), (23,)) for _ in grids])

    def f(grids, points, **options):
        lookup = functools.partial(map_coordinates, order=1, channel_axis=axis, **options)
        return jax.vmap(lookup)(grids, points)

    assert_as_reference(f, grids, points, terms=4 * channels)


def test_many_blocks_of_channels_and_of_points(launches):
    rng = np.random.default_rng(2)
    f = functools.partial(map_coordinates, order=1, mode="mirror", channel_axis=0)
    assert_as_reference(f, draw(rng, (67, 200)), draw_points(rng, (200,), (261,)), terms=134)
    ((_, tile),) = launches["gather"]
    assert tile.groups > 1 and tile.sweep > 1 and tile.count > tile.lanes


def test_a_product_summed_over_channels(scatter, launches):
    rng = np.random.default_rng(3)
    points = draw_points(rng, (20, 5, 6), (25,))

    def f(line, plane, **options):
        pairs = [line, plane], [points[:1], points[1:]]
        return map_product(*pairs, 1, channel_axis=0, sum_channels=True, **options)

    grids = draw(rng, (9, 20)), draw(rng, (9, 5, 6))
    assert_as_reference(f, *grids, terms=36)
    for name, own in launches.items():
        sorts = name in ("write_keys", "mark_bounds")
        assert all(bool(plan.cofactors) != sorts for plan, _ in own)


@only("sorted")
def test_segments_of_every_length_at_every_alignment(scatter, launches):
    # Sums of small integers are exact, so one point lost or counted twice shows.
    rng, span, joined = np.random.default_rng(4), methods.SIZES.span, methods.SIZES.joined
    whole = (joined + 1) * span
    lengths = [*range(3 * span + 2), whole, whole + 1, 0, 40 * whole]
    cells = rng.permutation(np.repeat(np.arange(len(lengths)), lengths)).astype(np.int32)
    values = rng.integers(1, 9, cells.shape).astype(np.float32)
    actual = deposit(values, cells[None], (len(lengths),), 0)
    np.testing.assert_array_equal(actual, np.bincount(cells, values))
    assert len(launches["join_tails"]) == 1
    assert all(tile.programs > 8 for _, tile in launches["sum_pieces"] + launches["join_tails"])


def test_a_hotspot_in_an_empty_grid(scatter):
    rng = np.random.default_rng(5)
    points = np.array([[3.25, 3.25, 4.5], [20.5, 21.5, 29.0]], "f")[:, rng.integers(3, size=300)]
    values = rng.integers(1, 9, 300).astype(np.float32)
    actual = deposit(values, points, (11, 30), 1)
    np.testing.assert_array_equal(actual, deposit(values, points, (11, 30), 1, backend="reference"))


@only("fixed_point", "sorted")
def test_the_tiles_of_a_gpu(scatter, monkeypatch):
    monkeypatch.setattr(methods, "SIZES", tuning.GPU)
    rng = np.random.default_rng(6)
    points = rng.uniform(0, 1.1, (1, 290)).astype(np.float32)
    f = functools.partial(map_coordinates, order=1, channel_axis=-1)
    assert_as_reference(f, draw(rng, (3, 12)), points, terms=32)


def test_64_bit_offsets_and_keys(scatter, monkeypatch):
    monkeypatch.setattr(launch, "INT32_LIMIT", 0)
    rng = np.random.default_rng(7)
    f = functools.partial(map_coordinates, order=1, mode="reflect", channel_axis=0)
    args = draw(rng, (2, 5, 6)), draw_points(rng, (5, 6), (40,))
    assert_as_reference(f, *args, terms=16)


@pytest.mark.parametrize("size", [2**16 - 1, 2**16])
@only("sorted")
def test_either_side_of_16_bit_keys(size, scatter, monkeypatch):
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


@pytest.mark.skipif(launch.INTERPRETED, reason="the next test reorders the interpreter")
@only(*REPEATABLE)
def test_repeats_are_bit_equal(scatter):
    rng = np.random.default_rng(8)
    count, repeats = 2**21, 20
    args = draw(rng, (9, count)), rng.normal(3, 1, (2, count)).astype(np.float32)
    f = jax.jit(lambda *x: splat(*x, (6, 6), 1, channel_axis=0, backend="triton"))
    assert len({np.asarray(f(*args)).tobytes() for _ in range(repeats)}) == 1


@interpreted
def test_only_float_atomics_depend_on_the_order_of_programs(scatter, monkeypatch):
    from triton.runtime.interpreter import interpreter_builder as builder

    rng = np.random.default_rng(8)
    args = draw(rng, (700,)), rng.uniform(0, 30, (1, 700)).astype(np.float32), (31,), 1
    forward, start = deposit(*args), builder.set_grid_idx
    monkeypatch.setattr(
        builder, "set_grid_idx", lambda x, *y: start(builder.grid_dim[0] - 1 - x, *y)
    )
    assert (deposit(*args).tobytes() == forward.tobytes()) == (scatter in REPEATABLE)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@only("fixed_point", "fixed_point_sparse")
def test_fixed_point_at_every_magnitude(dtype, scatter):
    inf, nan, number = np.inf, np.nan, np.finfo(dtype)
    big, tiny, odd = number.max, 16 * number.tiny, 1 + number.eps
    terms_and_sums = [
        ([odd], odd),
        ([-big], -big),
        ([tiny * odd, tiny * odd], 2 * tiny * odd),
        ([big, big, -big], big),
        ([big, big], inf),
        ([1, -1, 2.0**-20 * odd], 2.0**-20 * odd),
        ([1, *[number.eps / 4] * 4], odd),
        ([-0.0], 0),
        ([], 0),
        ([inf, -big, inf], inf),
        ([-inf, big, -inf], -inf),
        ([inf, 1, -inf], nan),
        ([-inf, nan], nan),
        ([-nan, 1], nan),
    ]
    terms, sums = zip(*terms_and_sums, strict=True)
    nodes = np.repeat(np.arange(len(terms), dtype=np.int32), list(map(len, terms)))
    with precision(dtype):
        actual = deposit(np.concatenate(terms).astype(dtype), nodes[None], (len(terms),), 0)
    np.testing.assert_array_equal(actual, np.array(sums, dtype))


@pytest.mark.parametrize(
    ("dtype", "points", "limbs"),
    [("float32", 2**26 - 1, 1), ("float32", 2**33, 2), ("float64", 2**20, 2)],
)
def test_fixed_point_has_room_for_every_point_on_one_node(dtype, points, limbs, monkeypatch):
    def run(method, plan, operands, out):
        seen.append(methods._sums(plan, plan.cells, None))
        return [jnp.zeros(out.shape, out.dtype)]

    seen, rows = [], 2 if points % 2 == 0 else 1
    monkeypatch.setattr(methods, "run", run)
    shapes = (rows, 1), (points // rows,)
    with precision(dtype):
        f = jax.jit(lambda *x: splat(np.ones((), dtype), x, (9, 9), 1, backend="triton"))
        f.lower(*(jax.ShapeDtypeStruct(shape, dtype) for shape in shapes))
    (sums,) = seen
    assert sums.limbs == limbs and points * 2**sums.bits < 2**63
    lost = points * 2.0 ** (1 - sums.bits * limbs)  # of the largest amount
    assert lost <= 2**14 * np.finfo(dtype).eps / 2


@pytest.mark.parametrize(
    ("paired", "scatter"),
    [(True, "fixed_point"), (True, "atomic"), (False, "fixed_point")],
    indirect=["scatter"],
)
def test_both_gradients_share_a_launch_if_a_tile_holds_a_row(paired, scatter, launches):
    rng, channels = np.random.default_rng(9), methods.SIZES.width + (not paired)
    f = functools.partial(map_coordinates, order=1, channel_axis=0)
    assert_as_reference(f, draw(rng, (channels, 6)), draw_points(rng, (6,), (9,)), terms=32)
    assert ("contract" not in launches) == paired


@pytest.mark.parametrize(
    ("points", "axis", "channels", "layout"),
    [
        ((70, 24), 1, 1, (8, 2, 2)),
        ((5, 300), 0, 1, (1, 2, 3)),
        ((1, 1100), 1, 2, (256, 2, 3)),
        ((3, 7), 1, 11, (8, 1, 1)),
    ],
)
def test_sums_over_points_in_each_layout(points, axis, channels, layout, launches):
    # Sums of small integers are exact, so one point lost or counted twice shows.
    rng = np.random.default_rng(10)
    grid, weights = (rng.integers(1, 9, x).astype(np.float32) for x in ((channels, 9), points))
    nodes = rng.integers(9, size=points, dtype=np.int32)
    options = dict(channel_axis=0, weights=weights, sum_axes=axis, backend="triton")
    actual = jax.jit(lambda x: map_coordinates(x, [nodes], 0, **options))(grid)
    np.testing.assert_array_equal(actual, (grid[:, nodes] * weights).sum(axis + 1))
    ((plan, tile),) = launches["gather"]
    assert plan.weights and plan.run == points[axis]
    assert not launch.INTERPRETED or (tile.along, tile.steps, tile.parts) == layout


@only("fixed_point", "sorted")
def test_projective_rays(scatter, launches):
    rng = np.random.default_rng(11)
    rays, weights = draw_matrix(rng, (5, 6), (70,), (9,), True), draw(rng, (9,))

    def f(grid, rays, **options):
        return map_coordinates(grid, Affine(rays, 9), 1, weights=weights, sum_axes=1, **options)

    assert_as_reference(f, draw(rng, (5, 6)), rays, terms=256)
    for name in ("gather", "contract"):
        ((plan, tile),) = launches[name]
        assert plan.primary.ramp.projective and not plan.primary.coordinates and plan.run == 9
    assert plan.directed and (tile.parts > 1 or not launch.INTERPRETED)


@only("fixed_point", "sorted")
def test_six_axes(scatter):
    rng, shape = np.random.default_rng(12), (2, 3, 2, 1, 2, 3)
    f = functools.partial(map_coordinates, order=1, mode=(*MODES, "extrapolate"))
    assert_as_reference(f, draw(rng, shape), draw_points(rng, shape, (12,)), terms=128)


@pytest.mark.parametrize(
    ("rank", "order", "message"), [(9, 0, "at most 8 axes, not 9"), (4, 4, "256 taps.*not 625")]
)
def test_too_many_axes_or_taps_are_refused(rank, order, message):
    with pytest.raises(NotImplementedError, match=message):
        map_coordinates(
            np.ones((2,) * rank), [0.5] * rank, order, prefilter=False, backend="triton"
        )


def test_a_jvp_adds_both_lookups_in_one_launch(launches):
    rng = np.random.default_rng(13)
    args = draw(rng, (5, 6), jnp.bfloat16), draw_points(rng, (5, 6), (20,))

    def jvp(backend):
        f = functools.partial(map_coordinates, order=1, backend=backend)
        return jax.jit(lambda *x: jax.jvp(f, x, x))(*args)

    assert_close(jvp("triton"), jvp("reference"), 8)
    assert sorted(plan.adds for plan, _ in launches["gather"]) == [False, True]


def test_integers_are_rounded_and_saturated_in_the_kernel(launches):
    points = np.float32([[0.5, 1.5, -200, 9, np.nan]])
    f = jax.jit(lambda x: map_coordinates(x, points, 1, "extrapolate", backend="triton"))
    assert f(np.int8([-2, -1, 100])).tolist() == [-2, 50, -128, 127, 0]
    assert [plan.limits for plan, _ in launches["gather"]] == [(-128, 127)]


@pytest.fixture
def miscount(monkeypatch):
    """Makes every launch cover more or fewer lanes than it should."""
    record = methods.launch

    def by(change):
        def wrong(kernel, plan, tile, *inputs, **outputs):
            tile = dataclasses.replace(tile, count=tile.count + change)
            return record(kernel, plan, tile, *inputs, **outputs)

        monkeypatch.setattr(methods, "launch", wrong)
        return jax.jit(lambda x: map_coordinates(x, [x], 1, backend="triton"))

    return by


@interpreted
def test_a_node_left_unwritten_is_poison(miscount):
    np.testing.assert_array_equal(miscount(-1)(jnp.arange(3.0)), [0, 1, np.nan])


@interpreted
def test_a_read_past_a_buffer_raises(miscount):
    with pytest.raises(Exception, match="load outside its buffers"):
        jax.block_until_ready(miscount(1)(jnp.arange(3.0)))
