"""Bad input gets an error that names the cause and the valid choices."""

import os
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
        (dict(channel_axis=1), ValueError, "None, 0 or -1, not 1"),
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


@pytest.mark.parametrize("f", [map_coordinates, splat, map_product, grid_sample])
def test_an_unknown_backend(f):
    assert_raises(f, dict(backend="cuda"), ValueError, "'native', 'triton', 'reference'.*'cuda'")


@pytest.mark.skipif(
    jax.default_backend() != "cpu" or not library.instruction_sets(), reason="no native kernels"
)
@pytest.mark.parametrize(
    ("f", "changes", "message"),
    [
        (map_coordinates, dict(input=zeros(2, 2, 2, 2), coordinates=zeros(4)), "3 axes, not 4"),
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
