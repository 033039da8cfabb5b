"""Four CPU devices against one: the values, the collectives, and what each kernel is given."""

import functools
import itertools

import jax
import numpy as np
import pytest
from jax import lax
from jax.sharding import NamedSharding, PartitionSpec
from sharded import (
    CASES,
    SIZES,
    Case,
    assert_on_shards,
    make_mesh,
    place,
    run,
    spec,
    with_gradients,
)
from support import assert_close, quick_jit

import jaxinterp
from jaxinterp._backends.protocol import Target
from jaxinterp._backends.triton.backend import Triton
from jaxinterp._sharding import hlo_mesh

LINEAR = CASES["linear"]

# The axes to shard over the mesh's `i` and `j`.
LAYOUTS = [
    ("linear", "nm"),
    ("rows", "cm"),
    ("vmap", "bn"),
    ("cubic", "nc"),
    ("Spline", "cn"),
    ("splat", "nc"),
    ("cubic splat", "cn"),
    ("map_product", "nc"),
    ("grid_sample", "bn"),
    ("affine_grid", "bc"),
]


def manual(case, mesh, layout, **options):
    """The case under `shard_map`, over the mesh axes in `layout`."""
    summed = tuple(x for axis, names in layout.items() if axis not in case.result for x in names)
    return jax.shard_map(
        lambda *shards: lax.psum(case.function(*shards), summed),
        mesh=mesh,
        in_specs=tuple(spec(axes, layout) for axes in case.inputs),
        out_specs=spec(case.result, layout),
        axis_names=set("".join(layout.values())),
        **options,
    )


def check(case, function, mesh, layout):
    with jax.set_mesh(mesh):
        results, collectives, sizes = run(with_gradients(function), *place(case, mesh, layout))
    case.check(results)
    assert set(collectives) <= {"all-reduce"}
    assert_on_shards(sizes, layout)
    return results, collectives


@pytest.mark.parametrize("kind", ["Auto", "Explicit", "shard_map"])
@pytest.mark.parametrize(("name", "axes"), LAYOUTS)
def test_every_function_on_a_2d_mesh(name, axes, kind):
    case, layout = CASES[name], dict(zip(axes, "ij", strict=True))
    mesh = make_mesh("Auto" if kind == "shard_map" else kind)
    function = manual(case, mesh, layout) if kind == "shard_map" else case.function
    results, _ = check(case, function, mesh, layout)
    for result, own in zip(results, [case.result, *case.inputs], strict=True):
        assert result.sharding.is_equivalent_to(NamedSharding(mesh, spec(own, layout)), len(own))


@pytest.mark.parametrize("name", ["vmap", "cubic", "Spline", "splat", "map_product", "grid_sample"])
def test_pmap(name):
    case = CASES[name]
    positions = [axes.index("n") if "n" in axes else None for axes in [*case.inputs, case.result]]
    shards = [
        x if i is None else np.stack(np.split(x, 4, i))
        for x, i in zip(case.arrays, positions, strict=True)
    ]
    in_axes = tuple(None if i is None else 0 for i in positions)
    pmap = functools.partial(jax.pmap, in_axes=in_axes, devices=jax.devices("cpu"))
    stacked, collectives, sizes = run(with_gradients(case.function), *shards, stage=pmap)
    assert collectives == []
    assert_on_shards(sizes, {"n": "ij"})
    case.check(
        [
            np.sum(np.asarray(x), 0) if i is None else np.concatenate(np.asarray(x), i)
            for x, i in zip(stacked, [positions[-1], *positions[:-1]], strict=True)
        ]
    )


@pytest.mark.parametrize("kind", ["Auto", "Explicit"])
class TestCollectives:
    def test_points_cost_nothing_forward_and_one_all_reduce_backward(self, kind):
        mesh, layout = make_mesh(kind), {"n": "ji"}
        assert run(LINEAR.function, *place(LINEAR, mesh, layout)[:-1])[1] == []
        assert check(LINEAR, LINEAR.function, mesh, layout)[1] == ["all-reduce"]

    def test_a_batch_costs_nothing(self, kind):
        case = CASES["vmap"]
        assert check(case, case.function, make_mesh(kind), {"b": "j"})[1] == []

    def test_points_win_a_mesh_axis_that_channels_also_want(self, kind):
        mesh = make_mesh(kind)
        grid = place(LINEAR, mesh, {"c": "i"})[0]
        _, points, cotangent = place(LINEAR, mesh, {"n": "i"})
        results, _, sizes = run(with_gradients(LINEAR.function), grid, points, cotangent)
        LINEAR.check(results)
        assert_on_shards(sizes, {"n": "i"})

    def test_second_derivatives(self, kind):
        def curvature(function, grid, y, x):
            gradient = jax.grad(lambda *args: (function(args[0], args[1:]) ** 2).sum(), (0, 1, 2))
            return jax.jvp(gradient, (grid, y, x), (grid, y, x))[1]

        mesh = make_mesh(kind)
        grid, (y, x), _ = LINEAR.arrays
        expected = quick_jit(functools.partial(curvature, LINEAR.stock))(grid, y, x)
        x = jax.device_put(x, NamedSharding(mesh, PartitionSpec("i", "j")))  # and y is not
        with jax.set_mesh(mesh):
            results, _, sizes = run(functools.partial(curvature, LINEAR.function), grid, y, x)
        assert_close(results, expected, terms=32)
        assert_on_shards(sizes, {"m": "i", "n": "j"})

    def test_one_operand_of_grid_sample_is_enough(self, kind):
        case, mesh = CASES["grid_sample"], make_mesh(kind)
        images = place(case, mesh, {"b": "i"})[0]
        result, collectives, sizes = run(case.function, images, case.arrays[1])
        assert_close(result, case.expected[0], terms=4)
        assert collectives == []
        assert_on_shards(sizes, {"b": "i"})

    def test_eagerly_in_float64(self, kind):
        with jax.enable_x64():
            grid, points, _ = place(LINEAR, make_mesh(kind), {"n": "ij"})
            result = LINEAR.function(grid.astype(float) / 3, points)
            expected = quick_jit(LINEAR.stock)(LINEAR.arrays[0].astype(float) / 3, LINEAR.arrays[1])
        assert result.dtype == np.float64
        assert result.sharding.shard_shape(result.shape)[-1] == SIZES["n"] // 4
        assert_close(result, expected, terms=4)

    def test_the_reference_backend(self, kind):
        function = functools.partial(LINEAR.function, backend="reference")
        arrays = place(LINEAR, make_mesh(kind), {"n": "i", "c": "j"})
        results, collectives, sizes = run(with_gradients(function), *arrays)
        LINEAR.check(results)
        assert set(collectives) == {"all-reduce"}
        assert not sizes


def run_explicit(case, *specs):
    with jax.set_mesh(make_mesh("Explicit")):
        arrays = jax.device_put(case.arrays, [PartitionSpec(*x) for x in specs])
        case.check(quick_jit(with_gradients(case.function))(*arrays))


def test_a_cval_for_each_channel_on_the_mesh_axis_of_the_points():
    run_explicit(CASES["cubic"], ["i"], [None, "i"], ["i"], [None, "i"])


@pytest.mark.parametrize("name", ["linear", "splat"])
def test_coordinates_sharded_along_their_stacked_axis(name):
    case = CASES[name]
    values = [None, None, "j"]
    first, last = (values, []) if name == "splat" else ([], values)
    run_explicit(case, first, ["i", None, "j"], last)


def test_a_cut_splat_with_channels_on_the_mesh_axis_of_the_points():
    options = {"shape": SIZES["x"], "order": 1, "mode": "scipy-constant", "channel_axis": 0}
    case = Case("cn,1n->cx", functools.partial(jaxinterp.splat, **options))
    run_explicit(case, ["i"], [None, "i"], [])


def test_a_reduced_grid_and_cval_with_a_padded_spline():
    case = CASES["cubic"]
    with jax.set_mesh(make_mesh("Explicit")):
        specs = [PartitionSpec(reduced={"i"}), PartitionSpec(None, "i")] * 2
        results = quick_jit(with_gradients(case.function))(*jax.device_put(case.arrays, specs))
        assert results[1].sharding.spec.unreduced == {"i"}
        case.check(jax.reshard(results, PartitionSpec()))


def test_a_mesh_with_both_kinds_of_axis():
    check(LINEAR, LINEAR.function, make_mesh("Explicit", "Auto"), {"m": "i", "n": "j"})


def test_shard_map_over_part_of_the_mesh():
    mesh = make_mesh("Auto")
    check(LINEAR, manual(LINEAR, mesh, {"m": "j"}), mesh, {"m": "j", "n": "i"})


def test_shard_map_without_its_checks():
    mesh, layout = make_mesh("Auto"), {"n": "ij"}
    check(LINEAR, manual(LINEAR, mesh, layout, check_vma=False), mesh, layout)


def test_two_meshes_in_one_program():
    mesh = make_mesh("Auto")
    _, points, cotangent = place(LINEAR, mesh, {"n": "j"})
    flat = jax.sharding.Mesh(mesh.devices.ravel(), "k")
    grid = jax.device_put(LINEAR.arrays[0], NamedSharding(flat, PartitionSpec()))
    results, collectives, _ = run(with_gradients(LINEAR.function), grid, points, cotangent)
    LINEAR.check(results)
    assert collectives == ["all-reduce"]


def test_the_padding_of_uneven_shards_is_not_summed():
    case, sharding = CASES["splat"], NamedSharding(make_mesh("Auto"), spec("cmn", {"m": "ij"}))

    def uneven(*arrays):
        return case.function(*(lax.with_sharding_constraint(x + 1, sharding) for x in arrays))

    arrays = case.arrays[:-1]
    expected = quick_jit(case.stock)(*(x + 1 for x in arrays))
    result, collectives, _ = run(uneven, *arrays)
    assert_close(result, expected, terms=32)
    assert "all-gather" not in collectives


def test_inside_scan_and_remat():
    def looped(grid, points):
        step = jax.checkpoint(lambda _, row: (None, LINEAR.function(grid, row)))
        return lax.scan(step, None, points.swapaxes(0, 1))[1].swapaxes(0, 1)

    check(LINEAR, looped, make_mesh("Auto"), {"n": "ij"})


def test_one_device_gets_no_partitioning():
    grid, points, _ = LINEAR.arrays
    program = jax.jit(jax.grad(lambda x: LINEAR.function(x, points).sum())).lower(grid).as_text()
    assert not any(word in program for word in ("Partitioning", "sdy.", "all_reduce"))


@pytest.mark.parametrize("sizes", [(2, 3, 2), (3, 4, 5)])
def test_shards_are_named_on_meshes_of_any_size(sizes):
    mesh = jax.sharding.AbstractMesh(sizes, ("i", "j", "k"))
    for i, j, k in itertools.permutations("ijk"):
        shardings = [NamedSharding(mesh, spec("ab", x)) for x in ({"a": i + j, "b": k}, {"b": j})]
        arrays = [jax.ShapeDtypeStruct((60, 60), np.float32, sharding=x) for x in shardings]
        found, specs = hlo_mesh.describe(arrays, mesh.size)
        for own, sharding in zip(specs, shardings, strict=True):
            named = NamedSharding(found, PartitionSpec(*own))
            assert named._to_xla_hlo_sharding(2) == sharding._to_xla_hlo_sharding(2)


@pytest.mark.parametrize("kind", ["Auto", "Explicit"])
def test_triton_kernels_are_given_shards(kind, monkeypatch):
    if reason := Triton(Target("cuda")).unavailable():
        pytest.skip(reason)
    seen = []

    def evaluate(self, form, options):
        seen.extend(size for x in form.arrays for size in x.shape)
        return original(self, form, options)

    original = Triton.evaluate
    monkeypatch.setattr(Triton, "evaluate", evaluate)
    grid, points, _ = place(LINEAR, make_mesh(kind), {"n": "i", "c": "j"})
    function = functools.partial(jaxinterp.map_coordinates, order=1, channel_axis=0)
    lowered = jax.jit(function).trace(grid, points).lower(lowering_platforms=("cuda",))
    # A CPU partitions the program, and only then finds that it cannot launch the kernel.
    with pytest.raises(jax.errors.JaxRuntimeError, match="triton_kernel_call"):
        lowered.compile()
    assert_on_shards(seen, {"n": "i", "c": "j"})
