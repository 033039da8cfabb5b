"""Bad input gets an error that names the cause and the valid choices."""

import os
import re
import subprocess
import sys

import jax
import numpy as np
import pytest
from support import stock

from jaxinterp import Spline, affine_grid, grid_sample, map_coordinates, map_product, splat
from jaxinterp._backends.native import library


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


GRID, POINTS = zeros(3, 4), zeros(2, 5)
VALID = {
    map_coordinates: dict(input=GRID, coordinates=POINTS, order=1),
    Spline: dict(input=GRID, order=3),
    splat: dict(values=zeros(5), coordinates=POINTS, shape=(3, 4), order=1),
    map_product: dict(inputs=[GRID, GRID], coordinates=[POINTS, POINTS], order=1),
    grid_sample: dict(input=zeros(1, 2, 3, 4), grid=zeros(1, 5, 5, 2)),
    affine_grid: dict(theta=zeros(1, 2, 3), size=(1, 2, 3, 4)),
}
ORDERED = (map_coordinates, Spline, splat, map_product)


def assert_raises(f, changes, error, message):
    with pytest.raises(error, match=message):
        f(**VALID[f] | changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (dict(coordinates=zeros(3, 5)), "length 2, one for each .* has length 3"),
        (dict(coordinates=[zeros(5)]), "length 2, one for each .* has length 1"),
        (dict(coordinates=1.0), "one array for each axis"),
        (dict(coordinates=None), "one array for each axis"),
        (dict(coordinates=[zeros(2), zeros(3)]), r"broadcast together.*\(2,\), \(3,\)"),
        (dict(coordinates=[zeros(2), zeros(3)], mode="wrap"), "broadcast together"),
        (dict(coordinates=POINTS * 1j), "floating-point or integer, not complex64"),
        (dict(coordinates=POINTS > 0), "floating-point or integer, not bool"),
        (dict(input=zeros(0, 4)), "axis of length 0"),
        (dict(input=1.0, coordinates=[]), "no axis to interpolate"),
        (dict(order=6), r"order 6 .* \(0, 1, 2, 3, 4, 5\)"),
        (dict(mode="edge"), "'edge' .* constant, nearest, wrap, mirror, reflect, scipy-constant"),
    ],
)
def test_the_same_exception_types_as_stock(changes, message):
    with pytest.raises((TypeError, ValueError, NotImplementedError)) as raised:
        stock(**VALID[map_coordinates] | changes)
    assert_raises(map_coordinates, changes, raised.type, message)


@pytest.mark.parametrize("f", ORDERED)
@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        (dict(order=-1), NotImplementedError, "order -1 is not supported"),
        (dict(order=1.5), NotImplementedError, "order 1.5 is not supported"),
        (dict(mode=("wrap", "edge")), NotImplementedError, "mode 'edge' is not supported"),
        (dict(mode=["wrap"] * 3), ValueError, "each of the 2 interpolated axes, but has 3"),
        (dict(mode=[["wrap"], "wrap"]), NotImplementedError, r"mode \['wrap'\] is not supported"),
        (dict(mode={"wrap"}), NotImplementedError, "mode {'wrap'} is not supported"),
        (dict(order=[1]), NotImplementedError, r"order \[1\] is not supported"),
        (dict(channel_axis=[0]), ValueError, r"None or one integer, not \[0\]"),
        (dict(channel_axis=True), ValueError, "None or one integer, not True"),
        (dict(channel_axis=3), ValueError, r"first or the last axis of .*-D\), not 3"),
    ],
)
def test_shared_arguments(f, changes, error, message):
    assert_raises(f, changes, error, message)


@pytest.mark.parametrize("output", [None, zeros(5), np.float32, np.dtype(float)], ids=type)
def test_scipys_output_in_third_place(output):
    with pytest.raises(TypeError, match=r"\(input, coordinates, order, mode, cval\).*`output`"):
        map_coordinates(GRID, POINTS, output, 3)


def test_a_traced_order():
    with pytest.raises(TypeError, match="`order` is traced.*static_argnames"):
        jax.jit(map_coordinates)(GRID, POINTS, 1)


@pytest.mark.parametrize(
    ("f", "changes", "error", "message"),
    [
        (map_coordinates, dict(cval=zeros(3)), ValueError, r"one value per channel.*\(3,\)"),
        (Spline, dict(cval=zeros(4), channel_axis=0), ValueError, "one value per channel"),
        (Spline, dict(input=zeros(3), channel_axis=0), ValueError, "no axis to interpolate"),
        (map_coordinates, dict(input=zeros(0, 4), order=3), ValueError, "length 0"),
        (map_coordinates, dict(input=zeros(0, 4), order=3, mode="nearest"), ValueError, "length 0"),
        (splat, dict(shape=(3, -4)), ValueError, r"non-negative integers, not \(3, -4\)"),
        (splat, dict(shape=(3, 4.5)), ValueError, "non-negative integers"),
        (splat, dict(shape=GRID), ValueError, r"array of shape \(3, 4\) .* pass its `.shape`"),
        (splat, dict(shape=zeros(2)), ValueError, "integers, not an array .* float32"),
        (splat, dict(shape=[GRID, 4]), ValueError, r"integers, not \(an array of shape"),
        (splat, dict(shape=[[3, 4]]), ValueError, r"integers, not \(\[3, 4\]\)"),
        (splat, dict(prefilter=[]), TypeError, r"prefilter must be True or False, not \[\]"),
        (map_coordinates, dict(deterministic=GRID), TypeError, "deterministic must be True or"),
        (map_product, dict(sum_channels=[0]), TypeError, "sum_channels must be True or False"),
        (grid_sample, dict(align_corners="no"), TypeError, "align_corners must be True or False"),
        (grid_sample, dict(mode=["nearest"]), ValueError, r"'bicubic'\), not \['nearest'\]"),
        (affine_grid, dict(size=GRID), ValueError, "size must hold .* pass its `.shape`"),
        (splat, dict(shape=()), ValueError, "at least one axis"),
        (splat, dict(shape=3), ValueError, "length 1, .* has length 2"),
        (splat, dict(values=zeros(4)), ValueError, "values and coordinates must broadcast"),
        (splat, dict(values=1.0, channel_axis=0), ValueError, "scalar, so it has no channel_axis"),
        (map_product, dict(inputs=[], coordinates=[]), ValueError, "1 to 6 inputs, not 0"),
        (map_product, dict(inputs=[GRID] * 7), ValueError, "1 to 6 inputs, not 7"),
        (map_product, dict(inputs=[GRID]), ValueError, "1 inputs but 2 sets of coordinates"),
        (map_product, dict(inputs=[GRID, GRID * 1j]), TypeError, "floating-point .* complex64"),
        (map_product, dict(sum_channels=True), ValueError, "needs a channel_axis"),
        (
            map_product,
            dict(inputs=[GRID, GRID.T], channel_axis=0),
            ValueError,
            "number of channels",
        ),
        (map_product, dict(coordinates=[POINTS, zeros(2, 4)]), ValueError, "must broadcast"),
        (grid_sample, dict(mode="linear"), ValueError, "'bilinear', 'nearest', 'bicubic'"),
        (grid_sample, dict(padding_mode="edge"), ValueError, "'zeros', 'border', 'reflection'"),
        (grid_sample, dict(input=GRID), ValueError, r"\[N, C, H, W\] .* not \(3, 4\)"),
        (grid_sample, dict(grid=zeros(2, 5, 5, 2)), ValueError, r"must be \[1, \*out, 2\]"),
        (grid_sample, dict(grid=zeros(1, 5, 5, 3)), ValueError, r"must be \[1, \*out, 2\]"),
        (grid_sample, dict(grid=zeros(1, 5, 2)), ValueError, "with 2 axes in out"),
        (grid_sample, dict(grid=zeros(1, 5, 5, 2, dtype=int)), TypeError, "floating-point"),
        (affine_grid, dict(size=(3, 4)), ValueError, r"\[N, C, H, W\] .* not \(3, 4\)"),
        (affine_grid, dict(size=(1, 2, 3, -4)), ValueError, "non-negative integers"),
        (affine_grid, dict(theta=zeros(2, 3)), ValueError, r"shape \(1, 2, 3\), not \(2, 3\)"),
        (affine_grid, dict(theta=zeros(1, 2, 3, dtype=int)), TypeError, "floating-point"),
    ],
)
def test_own_arguments(f, changes, error, message):
    assert_raises(f, changes, error, message)


@pytest.mark.parametrize("backend", ["cuda", ["native"], zeros(2)], ids=type)
@pytest.mark.parametrize("f", [map_coordinates, splat, map_product, grid_sample])
def test_an_unknown_backend(f, backend):
    message = f"'native', 'triton', 'reference'.*{re.escape(repr(backend))}"
    assert_raises(f, dict(backend=backend), ValueError, message)


@pytest.mark.parametrize(
    ("f", "name", "value"),
    [
        (splat, "shape", np.array([3, 4])),
        (splat, "shape", (3, 4)),
        (affine_grid, "size", (1, 2, 3, 4)),
        (map_coordinates, "channel_axis", 0),
        (map_coordinates, "prefilter", True),
        (grid_sample, "align_corners", True),
    ],
)
def test_a_traced_static_argument(f, name, value):
    with pytest.raises(TypeError, match=f"`{name}` is traced.*static_argnames"):
        jax.jit(lambda value: f(**VALID[f] | {name: value}))(value)


def spline_call(input, coordinates, order, **options):
    return Spline(input, order, **options)(coordinates)


VALID[spline_call] = VALID[map_coordinates] | dict(order=3)
LAST, CHANNELS = "jnp.moveaxis(coordinates, -1, 0)", "set channel_axis"
RGB = zeros(3, 4, 3)


@pytest.mark.parametrize(
    ("f", "changes", "facts", "cures"),
    [
        (map_coordinates, dict(coordinates=POINTS.T), ["(3, 4)", "(5, 2)"], [LAST]),
        (map_coordinates, dict(coordinates=zeros(3, 4, 2)), ["(3, 4)", "(3, 4, 2)"], [LAST]),
        (map_coordinates, dict(input=RGB), ["input of shape (3, 4, 3)", "(2, 5)"], [CHANNELS]),
        (map_coordinates, dict(input=RGB, coordinates=zeros(6, 4, 2)), [], [LAST, CHANNELS]),
        (map_coordinates, dict(coordinates=[[0, 1]] * 3), ["(jnp.asarray(coordinates), -1"], []),
        (map_coordinates, dict(input=zeros(3), coordinates=zeros(5)), ["[coordinates]"], []),
        (map_coordinates, dict(channel_axis=0), ["channel_axis names takes no"], []),
        (spline_call, dict(input=RGB), ["Spline's input of shape (3, 4, 3)"], [CHANNELS]),
        (splat, dict(coordinates=POINTS.T), ["shape=(3, 4)", "(5, 2)"], [LAST]),
        (splat, dict(shape=(3, 4, 3)), ["leave them out of shape"], [CHANNELS]),
        (splat, dict(values=zeros(3, 5)), ["values of shape (3, 5)", "shape (5,)"], [CHANNELS]),
        (map_product, dict(coordinates=[POINTS, POINTS.T]), ["moveaxis(coordinates[1], -1"], []),
        (map_product, dict(inputs=[RGB, RGB]), ["inputs[0] of shape (3, 4, 3)"], [CHANNELS]),
        (grid_sample, dict(grid=zeros(1, 2, 5, 5)), ["(1, 2, 5, 5)", "moveaxis(grid, 1, -1)"], []),
        (grid_sample, dict(input=RGB, grid=zeros(5, 5, 2)), ["input[None] and grid[None]"], []),
        (grid_sample, dict(grid=zeros(5, 5, 2)), ["lacks the batch axis"], []),
    ],
)
def test_an_easy_mistake_gets_the_shapes_and_its_own_cure(f, changes, facts, cures):
    with pytest.raises(ValueError) as raised:
        f(**VALID[f] | changes)
    message = str(raised.value)
    assert all(fact in message for fact in facts), message
    assert [cure for cure in (LAST, CHANNELS) if cure in message] == cures


@pytest.mark.skipif(
    jax.default_backend() != "cpu" or not library.instruction_sets(), reason="no native kernels"
)
@pytest.mark.parametrize(
    ("f", "changes", "message"),
    [
        (map_coordinates, dict(input=zeros(*[2] * 7), coordinates=zeros(7)), "6 axes, not 7"),
        (map_coordinates, dict(input=zeros(*[2] * 5), coordinates=zeros(5), order=3), "256 taps"),
        (splat, dict(values=1, order=0), "floating-point values, not int32"),
    ],
)
def test_a_named_backend_says_why_it_cannot_serve(f, changes, message):
    assert_raises(f, changes | dict(backend="native"), NotImplementedError, message)


def test_the_environment_variable_is_a_default():
    script = """
import jax, jaxinterp
print(jax.eval_shape(lambda: jaxinterp.splat(1.0, [0.5], 7, 1, backend="reference")).shape)
jaxinterp.splat(1.0, [0.5], 7, 1)
"""
    environment = os.environ | {"JAXINTERP_BACKEND": "fast", "JAX_PLATFORMS": "cpu"}
    run = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )
    assert run.stdout == "(7,)\n"
    assert "JAXINTERP_BACKEND must be one of" in run.stderr
