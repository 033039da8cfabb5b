"""What XLA and the GPU would be given, checked with no device."""

import functools
import math
import re

import jax
import jax.numpy as jnp
import pytest

pytest.importorskip("triton.language")

from assembly import kernels, launches, lower, operations

from jaxinterp import Affine, map_coordinates, map_product, splat
from jaxinterp._backends.protocol import Target
from jaxinterp._backends.triton import launcher, toolchain
from jaxinterp._backends.triton.backend import Triton

_REASON = Triton(Target("cuda")).unavailable()
pytestmark = pytest.mark.skipif(_REASON is not None, reason=str(_REASON))

SORTED = {"write_keys", "mark_bounds", "sum_pieces", "join_tails", "sum_nodes"}
FIXED_POINT = {"find_peaks", "add_amounts", "read_sums"}
ATOMIC = {"scatter_atomic", "claim_slots", "find_peaks", "add_amounts"}


def array(*shape, dtype="float32"):
    return jax.ShapeDtypeStruct(shape, jnp.dtype(dtype))


def lookup(order, mode, channel_axis=None, backend="triton", **options):
    options |= {"channel_axis": channel_axis, "backend": backend, "prefilter": False}
    return functools.partial(map_coordinates, order=order, mode=mode, **options)


def gradients(f, wanted=(0, 1)):
    """The forward pass and some gradients."""
    return jax.value_and_grad(lambda *x: jnp.sin(f(*x)).sum(), wanted)


def eikonal(grid, points):
    return jax.grad(lambda x: lookup(2, "nearest")(grid, x).sum())(points) ** 2


def density(lines, planes, points):
    pairs = [lines, planes], [points[:1], points[1:]]
    return map_product(*pairs, 1, "nearest", channel_axis=0, sum_channels=True, backend="triton")


def ray_sums(volume, rays, weights):
    return lookup(1, "constant", weights=weights, sum_axes=1)(volume, Affine(rays, 96))


def k_planes(first, others, points):
    pairs = [points[i : i + 2] for i in range(6)]
    return map_product([first, *others], pairs, 1, channel_axis=-1, backend="triton")


PLANES = array(3, 48, 128, 128), array(3, 2, 1023, 443)

# Together these reach each static branch of the kernels' source, and the heaviest use of registers.
VARIANTS = {
    "image": (gradients(lookup(1, "constant", 0)), array(3, 1023, 1025), array(2, 1023, 1025)),
    "planes": (gradients(jax.vmap(lookup(1, "nearest", 0))), *PLANES),
    "float64 volume": (
        gradients(lookup(1, ("wrap", "mirror", "reflect"), -1)),
        array(32, 32, 32, 12, dtype="float64"),
        array(3, 2**20, dtype="float64"),
    ),
    "atomic bfloat16 volume": (
        gradients(lookup(1, "mirror", 0, deterministic=False), 0),
        array(12, 128, 128, 128, dtype="bfloat16"),
        array(3, 2**20),
    ),
    "atomic float64 bicubic": (
        lambda *x: splat(*x, (99, 99), 3, channel_axis=0, prefilter=False, deterministic=False),
        array(2, 9999, dtype="float64"),
        array(2, 9999),
    ),
    "float16 table, integer points": (
        gradients(lookup(0, "wrap", -1), 0),
        array(20800, 21, dtype="float16"),
        array(1, 1000, dtype="int32"),
    ),
    "uint8 warp": (
        lambda image, matrix: lookup(1, "constant", -1)(image, Affine(matrix, (224, 224))),
        array(224, 224, 3, dtype="uint8"),
        array(2, 3),
    ),
    "projective rays": (gradients(ray_sums), array(96, 96, 96), array(200_000, 4, 2), array(96)),
    "six axes": (gradients(lookup(1, "extrapolate")), array(*[10] * 6), array(6, 2**16)),
    "uint8 on a long axis": (lookup(0, "reflect"), array(2**24 + 1, dtype="uint8"), array(1, 99)),
    "quintic volume": (gradients(lookup(5, "constant")), array(64, 64, 64), array(3, 2**18)),
    "second derivatives": (gradients(eikonal), array(64, 64), array(2, 2**16)),
    "past 2**31 nodes": (gradients(lookup(1, "constant")), array(2**16, 2**16), array(2, 2**20)),
    "density": (
        gradients(jax.vmap(density), 1),
        array(3, 48, 128),
        array(3, 48, 128, 128),
        array(3, 3, 4096, 443),
    ),
    "six planes": (
        gradients(k_planes, 0),
        array(128, 128, 32),
        [array(128, 128, 32)] * 5,
        array(7, 2**18),
    ),
}


@pytest.mark.parametrize("capability", [80, 90])
@pytest.mark.parametrize("name", VARIANTS)
def test_assembles_with_no_spills(name, capability, monkeypatch, tmp_path):
    monkeypatch.setattr(toolchain, "card_of", lambda device: capability)
    with jax.enable_x64("float64" in name):
        found = kernels(lower(*VARIANTS[name]))
    assert found
    for kernel in found:
        assert kernel.card == capability
        assert kernel.assemble(tmp_path) == 0, kernel.name
        atomics = re.findall(r"\b(?:atom|red)\.\S+", kernel.ptx)
        assert bool(atomics) == (kernel.name in ATOMIC)
        assert any(".f" in x for x in atomics) == (kernel.name == "scatter_atomic")


@functools.cache
def program(name):
    """A lowered variant, kept alive: its operations do not own it."""
    return lower(*VARIANTS[name])


def test_the_gradient_leaves_no_scatter_to_xla():
    planes = program("planes")
    assert {kernel.name for kernel in kernels(planes)} == SORTED | {"gather", "contract"}
    for name in ("scatter", "gather", "while"):
        assert not operations(planes, f"stablehlo.{name}")


@pytest.mark.parametrize(("size", "key"), [(2**7, "ui16"), (2**9, "i32"), (2**15, "ui64")])
def test_one_sort_in_the_form_that_xla_hands_to_cub(size, key):
    f = jax.vmap(lambda *x: splat(*x, (size, size), 0, channel_axis=-1, backend="triton"))
    count = max(size**2 // 4, 2**18)
    lowered = lower(f, array(3, count, 8), array(3, 2, count))
    (sort,) = operations(lowered, "stablehlo.sort")
    flat = 3 * count  # one key per point, with the batch folded in
    assert [str(x.type) for x in sort.operands] == [f"tensor<{flat}x{key}>", f"tensor<{flat}xi32>"]
    assert sort.attributes["is_stable"].value
    block = sort.regions[0].blocks[0]
    compare, _ = block.operations
    assert list(compare.operands) == list(block.arguments)[:2]


def test_grids_at_the_same_points_make_the_same_sort():
    # XLA merges calls whose operands and payloads are equal.
    def f(density, colour, points):
        opacity = lookup(1, "nearest")(density, points)
        return opacity[None] * lookup(1, "nearest", 0)(colour, points)

    points = array(2, 99_999)
    lowered = lower(gradients(f), array(20, 30), array(12, 20, 30), points)
    for name, operands in (("write_keys", 1), ("mark_bounds", 2)):
        found = [x for x in launches(lowered) if x[1].name == name]
        assert len(found) == 2 and found[0][1].payload == found[1][1].payload
        assert all(len(call.operands) == operands for call, _ in found)


def test_planar_channels_are_repacked_and_load_as_vectors():
    for kernel in kernels(program("planes")):
        if kernel.name in ("gather", "contract", "sum_pieces", "sum_nodes"):
            assert re.search(r"ld\.global[\w.:]*\.v4\.", kernel.ptx), kernel.name


@pytest.mark.parametrize(
    ("name", "limit"),
    [
        ("image", 3 * 1023 * 1025),  # the values, or the grid
        ("projective rays", 200_000 * 4 * 2),
        ("planes", 3 * 48 * 1023 * 443),
        ("quintic volume", 3 * 2**18),  # the coordinate gradient
        ("density", 3 * 48 * 4096 * 443 // 12),  # a twelfth of one factor's lookup
    ],
)
def test_no_kernel_writes_a_number_for_each_tap(name, limit):
    calls = operations(program(name), "stablehlo.custom_call")
    assert max(math.prod(x.type.shape) for call in calls for x in call.results) <= limit


@pytest.mark.parametrize(
    ("channels", "nodes", "points", "deterministic", "expected"),
    [
        (3, 2**20, 2**20, True, FIXED_POINT),
        (16, 64, 2**12, True, FIXED_POINT),
        (3, 2**20, 2**12, True, FIXED_POINT | {"claim_slots"}),
        (3, 64, 2**16, True, SORTED),
        (16, 2**20, 2**20, True, SORTED),
        (3, 64, 2**16, False, {"scatter_atomic"}),
        (16, 64, 2**20, False, SORTED),
    ],
)
def test_the_choice_of_method(channels, nodes, points, deterministic, expected, monkeypatch):
    def record(inputs, outputs, aliases, constants):
        seen.append(constants["body"].__name__)
        return [jnp.zeros(x.shape, x.dtype) for x in outputs]

    seen = []
    monkeypatch.setattr(launcher, "call", record)
    f = gradients(lookup(1, "constant", 0, None, deterministic=deterministic))
    lower(f, array(channels, nodes), array(1, points))
    jax.clear_caches()  # they hold a program without kernels
    assert sorted(seen) == sorted(
        expected | {"gather"} | ({"contract"} if expected == SORTED else set())
    )


@pytest.mark.parametrize(
    ("order", "batch", "shape", "ours"),
    [
        (0, 4, (9, 9, 9), False),
        (1, 4, (9,), False),
        (1, 1, (9, 9), True),
        (2, 1, (9,), True),
    ],
)
def test_one_channel_is_left_to_xla_only_where_it_fuses(order, batch, shape, ours):
    f = jax.vmap(lookup(order, "constant", backend=None))
    found = kernels(lower(f, array(batch, *shape), array(batch, len(shape), 99)))
    assert [kernel.name for kernel in found] == ["gather"] * ours
