"""`jax.export`, with its default safety checks."""

import functools
import gzip
from pathlib import Path

import jax
import numpy as np
import pytest
from jax import export
from jax.extend.core import Primitive
from jax.interpreters import mlir
from jax.sharding import AxisType, NamedSharding, PartitionSpec
from support import assert_close, draw, draw_points, quick_jit, scipy_lookup, stock

import jaxinterp

FUNCTIONS = {
    "cubic": lambda x, c: jaxinterp.map_coordinates(x, c, 3, ("constant", "wrap"), 1.5),
    "Spline": lambda x, c: jaxinterp.Spline(x, 2, "scipy-wrap", channel_axis=0)(c[:1]),
    "splat": lambda x, c: jaxinterp.splat(c[0], c[1:], x.shape[0], 2, "nearest"),
    "map_product": lambda x, c: jaxinterp.map_product([x, x[0]], [c, c[:1]], 1, "mirror"),
    "grid_sample": lambda x, c: jaxinterp.grid_sample(
        x[None, None],
        jaxinterp.affine_grid(c[None, :, :3] / 8, (1, 1, *x.shape)),
        padding_mode="reflection",
    ),
}
LINEAR = functools.partial(jaxinterp.map_coordinates, order=1, cval=1.5)
STOCK = functools.partial(stock, order=1, cval=1.5)


def arguments(shape=(5, 6), points=8):
    rng = np.random.default_rng(points)
    return draw(rng, shape), draw_points(rng, shape, (points,))


def gradients(f):
    return jax.grad(lambda *args: (f(*args) ** 2).sum(), (0, 1))


def test_a_lowering_rule_is_told_of_an_export():
    seen = []

    def lower(ctx, x):
        seen.append(ctx.module_context.lowering_parameters.for_export)
        return [x]

    probe = Primitive("probe")
    probe.def_abstract_eval(lambda x: x)
    mlir.register_lowering(probe, lower)
    jax.jit(probe.bind).lower(1.0)
    export.export(jax.jit(probe.bind))(1.0)
    assert seen == [False, True]


def test_one_program_for_several_platforms_needs_no_kernel():
    args = arguments()
    jax.jit(LINEAR)(*args)  # a lowering for the kernels must not be reused
    exported = export.export(jax.jit(LINEAR), platforms=("cpu", "cuda", "rocm", "tpu"))(*args)
    assert "custom_call" not in exported.mlir_module()
    assert_close(exported.call(*args), STOCK(*args), terms=4)
    assert_close(quick_jit(gradients(exported.call))(*args), gradients(STOCK)(*args), terms=16)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_symbolic_shapes(name):
    function = gradients(FUNCTIONS[name])
    specs = export.symbolic_args_specs(arguments(), ("h, w", "2, n + 3"))
    exported = export.export(jax.jit(function))(*specs)
    args = arguments((4, 7), 9)
    with jax.enable_x64():
        expected = quick_jit(function)(*(x.astype(float) for x in args))
    assert_close(quick_jit(exported.call)(*args), expected, terms=64)


def test_symbolic_shapes_serve_every_size():
    specs = export.symbolic_args_specs(arguments(), ("h, w", "2, n"))
    exported = export.export(jax.jit(LINEAR))(*specs)
    for args in (arguments((1, 3), 1), arguments((9, 2), 20)):
        assert_close(exported.call(*args), quick_jit(STOCK)(*args), terms=4)


@pytest.mark.parametrize("kind", ["Auto", "Explicit"])
def test_for_an_abstract_mesh(kind):
    mesh = jax.make_mesh((4,), ("i",), (AxisType[kind],), devices=jax.devices("cpu"))
    args, specs = arguments(), (PartitionSpec(), PartitionSpec(None, "i"))
    types = [
        jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=NamedSharding(mesh.abstract_mesh, spec))
        for x, spec in zip(args, specs, strict=True)
    ]
    exported = export.export(jax.jit(gradients(LINEAR)), platforms=("cpu",))(*types)
    assert exported.nr_devices == 4
    placed = jax.device_put(args, tuple(NamedSharding(mesh, spec) for spec in specs))
    assert_close(exported.call(*placed), gradients(STOCK)(*args), terms=16)


def test_a_long_sum_that_xla_shards():
    mesh = jax.make_mesh((4,), ("i",), (AxisType.Auto,), devices=jax.devices("cpu"))
    points = np.full((1, 2 * 10**6), 0.1, np.float32)
    points = jax.device_put(points, NamedSharding(mesh, PartitionSpec(None, "i")))
    exported = export.export(jax.jit(lambda c: jaxinterp.splat(1.0, c, 2, 1)))(points)
    compiled = jax.jit(exported.call).lower(points).compile()
    np.testing.assert_allclose(compiled(points), [1.8e6, 2e5], rtol=1e-3)
    assert f"[1,{points.size}]" not in compiled.as_text()  # no device holds all the points


def test_a_named_kernel_is_exported_only_with_its_check_disabled():
    function, args = jax.jit(functools.partial(LINEAR, backend="native")), arguments()
    with pytest.raises(ValueError, match="jaxinterp_gather"):
        export.export(function, platforms=("cpu",))(*args)
    checks = [export.DisabledSafetyCheck.custom_call("jaxinterp_gather")]
    exported = export.export(function, platforms=("cpu",), disabled_checks=checks)(*args)
    with jax.default_device(jax.devices("cpu")[0]):
        assert_close(exported.call(*args), STOCK(*args), terms=4)


def stored(name):
    """A program that an earlier version exported. See `exports/write.py`."""
    pytest.importorskip("flatbuffers")
    data = gzip.decompress((Path(__file__).parent / "exports" / f"{name}.gz").read_bytes())
    return export.deserialize(bytearray(data)).call


@pytest.mark.parametrize(
    ("name", "shape", "points"), [("linear", (5, 6), 8), ("symbolic", (9, 2), 20)]
)
def test_a_program_from_0_1_0_gives_values_and_gradients(name, shape, points):
    function, args = stored(name), arguments(shape, points)
    assert_close(quick_jit(function)(*args), STOCK(*args), terms=4)
    assert_close(quick_jit(gradients(function))(*args), gradients(STOCK)(*args), terms=16)


def test_a_cubic_from_0_1_0():
    args = arguments()
    assert_close(quick_jit(stored("cubic"))(*args), scipy_lookup(*args, 3, "mirror"), terms=32)
