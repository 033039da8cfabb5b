"""`jaxinterp.ndimage` against SciPy, and under JAX's transformations."""

import doctest
import inspect
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.ndimage
from support import assert_close, draw, draw_points, precision, quick_jit

from jaxinterp import ndimage

MODES = ("constant", "grid-constant", "nearest", "wrap", "grid-wrap", "mirror", "reflect")
# SciPy 1.17 filters axes of fewer than 12 nodes inexactly in `reflect` mode.
SHAPE = (13, 16)
IMAGE = draw(np.random.default_rng(0), SHAPE)


def compare(name, input, *args, **options):
    """Coordinates of about 16 carry that many roundings into a value, times a slope of about 4."""
    expected = getattr(scipy.ndimage, name)(input, *args, **options)
    actual = quick_jit(lambda x: getattr(ndimage, name)(x, *args, **options))(input)
    assert actual.dtype == jax.dtypes.canonicalize_dtype(expected.dtype)
    assert_close(actual, expected, 64)


@pytest.mark.parametrize("name", ndimage.__all__)
def test_the_signature_is_scipys_and_the_example_is_right(name):
    ours, theirs = (inspect.signature(getattr(x, name)) for x in (ndimage, scipy.ndimage))
    assert [x.replace(annotation=x.empty) for x in ours.parameters.values()] == [
        *theirs.parameters.values()
    ]
    text = getattr(ndimage, name).__doc__
    example = doctest.DocTestParser().get_doctest(text, {}, name, None, None)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


@pytest.mark.parametrize("order", range(6))
@pytest.mark.parametrize("mode", MODES)
def test_every_function_order_and_mode(mode, order):
    rng = np.random.default_rng([order, MODES.index(mode)])
    # Eighths are exact in float32, and put many points on ties, nodes and edges.
    matrix, offset = rng.integers(-12, 13, (2, 2)) / 8, rng.integers(-16, 80, 2) / 8
    zoom, angle, grid_mode = rng.uniform(0.4, 2.5, 2), rng.uniform(-360, 360), rng.random() < 0.5
    points, shift = draw_points(rng, SHAPE, (200,)), rng.integers(-40, 40, 2) / 4
    options = dict(order=order, mode=mode, cval=0.75, prefilter=rng.random() < 0.75)

    def each(module, image):
        return {
            "map_coordinates": module.map_coordinates(image, points, **options),
            "affine_transform": module.affine_transform(image, matrix, offset, (9, 20), **options),
            "shift": module.shift(image, shift, **options),
            "zoom": module.zoom(image, zoom, grid_mode=grid_mode and "-" in mode, **options),
            "rotate": module.rotate(image, angle, **options),
            "spline_filter": module.spline_filter(image, max(order, 2), mode=mode),
            "spline_filter1d": module.spline_filter1d(image, order, order % 2, mode=mode),
        }

    assert_close(quick_jit(lambda x: each(ndimage, x))(IMAGE), each(scipy.ndimage, IMAGE), 64)


@pytest.mark.parametrize("size", [1, 2, 5])
@pytest.mark.parametrize("mode", [*MODES, "grid-mirror"])
def test_every_tie_at_order_0(mode, size):
    points = np.arange(-30, 30, 0.25, np.float32)[None]
    compare("map_coordinates", np.arange(size, dtype=np.int32), points, order=0, mode=mode, cval=-1)


@pytest.mark.filterwarnings("ignore:It is recommended to use mode")
@pytest.mark.parametrize(
    ("name", "shape", "args", "options"),
    [
        ("affine_transform", (5, 6, 7), [np.eye(4)[[1, 2, 0, 3]] * [[0.75], [1], [1], [1]]], {}),
        ("affine_transform", (5, 6), [[[0.5, 0.25, 1], [0, 1, -1.5]], 99], {}),
        ("affine_transform", (5, 6, 7), [np.eye(3, 2) + 0.125, [0, 1, 2.5], (4, 3)], {}),
        ("affine_transform", (5, 6), [[1, 0.5], [0, -1], (5, 14)], {}),
        ("affine_transform", (5, 6), [np.diag([1, -0.5]), [0, 4], (7, 9)], {}),
        ("shift", (5, 6, 3), [(0.5, -1.25, 0)], dict(mode="grid-constant", cval=2)),
        ("shift", (5, 6), [0], dict(prefilter=False)),
        ("shift", (5, 6), [0], {}),
        ("zoom", (3, 6, 2, 5, 2), [(1, 1.5, 1, 0.6, 1)], {}),
        ("zoom", (5, 6), [(1, 2)], dict(prefilter=False)),
        ("zoom", (5, 6), [(3, 0.2)], dict(grid_mode=True, cval=2)),
        ("zoom", (5, 6), [(3, 1.5)], dict(grid_mode=True, mode="wrap", order=0)),
        ("zoom", (1, 6), [(3, 0.2)], {}),
        ("zoom", (5, 6), [(0, 2)], {}),
        ("rotate", (5, 6, 3), [25], dict(cval=np.nan)),
        ("rotate", (2, 5, 6), [-100, (-1, -2), False], {}),
        ("rotate", (2, 5, 3, 6, 2), [200, (3, 1)], dict(order=1)),
        ("rotate", (5, 6), [90, (0, 1), False], dict(order=0, mode="grid-wrap")),
        ("spline_filter", (3, 1, 6), [], {}),
    ],
)
def test_other_ranks_and_forms_of_argument(name, shape, args, options):
    compare(name, draw(np.random.default_rng(1), shape), *args, **options)


@pytest.mark.parametrize("mode", ["constant", "grid-constant"])
@pytest.mark.parametrize("order", [0, 1, 3])
@pytest.mark.parametrize(
    ("dtype", "output", "cval"),
    [
        ("uint8", None, -20.6),
        ("int16", np.uint8, 300),
        ("uint8", "f", 0.5),
        ("float32", np.dtype("int8"), 2.5),
        ("complex64", None, 1 - 2j),
    ],
)
def test_dtypes_and_cval(dtype, output, cval, order, mode):
    image = draw(np.random.default_rng(2), SHAPE, dtype) * np.array(2, dtype)
    # SciPy pads a spline in the input's dtype, which would truncate cval or wrap it around.
    wide, shift = image.astype(np.result_type(dtype, float)), (1.25, -2.125)
    expected = scipy.ndimage.shift(wide, shift, output or image.dtype, order, mode, cval)
    actual = ndimage.shift(image, shift, output, order, mode, cval)
    assert actual.dtype == expected.dtype
    assert_close(actual, expected, 64)


@pytest.mark.parametrize("order", [1, 4])
def test_float64_keeps_its_precision(order):
    with precision("float64"):
        compare("rotate", np.float64(IMAGE), 33.3, order=order)
        compare("spline_filter", IMAGE)


def test_labels_and_other_byte_orders_are_copied_exactly():
    labels = np.array([2**31 - 1, 2**24 + 1, 7], ">i4")
    result = ndimage.shift(labels, 1, order=0, cval=2**24 + 3)
    assert result.tolist() == [2**24 + 3, 2**31 - 1, 2**24 + 1]


@pytest.mark.parametrize("mode", ["constant", "wrap"])
def test_zoom_keeps_its_end_samples(mode):
    # Some of these round past the end in float32, and some in SciPy's float64.
    pairs = list(itertools.product([4, 15, 512, 1000], [26, 42, 188, 3001]))

    @quick_jit
    def ends():
        zoomed = (ndimage.zoom(jnp.arange(1.0, n + 1), m / n, None, 1, mode) for n, m in pairs)
        return [(x[0], x[-1]) for x in zoomed]

    assert ends() == [(1, n) for n, _ in pairs]


def test_zoom_at_order_0_picks_scipys_nodes_on_a_long_axis():
    compare("zoom", np.arange(30_001, dtype=np.int32), 0.7001, order=0, mode="nearest")


@pytest.mark.parametrize("quarters", [-1, 0, 1, 2, 7])
def test_quarter_turns_are_exact(quarters):
    image = 2 + draw(np.random.default_rng(3), (301, 1000))
    result = ndimage.rotate(image, 90 * quarters, order=1)
    np.testing.assert_array_equal(result, np.rot90(image, quarters))
    traced = jax.jit(ndimage.rotate, static_argnames=("reshape", "order"))
    result = traced(image[:, :301], 90.0 * quarters, reshape=False, order=1)
    np.testing.assert_array_equal(result, np.rot90(image[:, :301], quarters))


def test_an_edge_is_kept_within_rounding_and_no_further():
    for size in range(5, 40):
        # The last sample is the corner, through a matrix that float32 cannot hold.
        matrix = np.array([[0, 12], [15, 0]]) / (size - 1)
        result = ndimage.affine_transform(IMAGE, matrix, 0, (40, 40), order=1, cval=np.nan)
        assert np.isfinite(result).sum() == size**2
    assert np.isnan(ndimage.shift(IMAGE, (1e-6, 0), order=1, cval=np.nan)[0]).all()


TRANSFORMS = {
    "map_coordinates": (np.array([[1.3, 7.7, -2.1], [4.6, 0.2, 3.3]]), {}),
    "affine_transform": (np.array([[0.91, 0.213, -0.4377], [-0.171, 1.07, 1.3131]]), {}),
    "shift": (np.array([0.3, -1.6]), {}),
    "rotate": (np.array(117.0), dict(reshape=False)),
}


@pytest.mark.parametrize(("order", "mode"), [(1, "constant"), (3, "grid-constant")])
@pytest.mark.parametrize("name", TRANSFORMS)
def test_mapped_gradients_match_scipys_differences(name, order, mode, x64):
    rng, (parameter, options) = np.random.default_rng(4), TRANSFORMS[name]
    args = draw(rng, (2, *SHAPE), float), np.stack([parameter, 1.013 * parameter]), np.ones(2)

    def loss(module, image, parameter, cval):
        result = getattr(module, name)(
            image, parameter, order=order, mode=mode, cval=cval, **options
        )
        return (result**2).sum()

    gradients = quick_jit(jax.vmap(jax.grad(lambda *x: loss(ndimage, *x), (0, 1, 2))))(*args)
    for example, argument in itertools.product(range(2), range(3)):
        step = 1e-7 * draw(rng, args[argument].shape[1:], float)
        ahead, behind = (
            loss(
                scipy.ndimage,
                *(x[example] + (h if i == argument else 0) for i, x in enumerate(args)),
            )
            for h in (step, -step)
        )
        # Each of SciPy's two sums is about 100, and is rounded in float64.
        change = np.vdot(gradients[argument][example], step)
        np.testing.assert_allclose(change, (ahead - behind) / 2, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize(("name", "argument"), [("zoom", 1.5), ("spline_filter", 4)])
def test_a_mapped_gradient_is_scipys_adjoint(name, argument):
    def loss(image):
        return (getattr(ndimage, name)(image, argument) ** 2).sum() / 2

    images = draw(np.random.default_rng(5), (2, 3, 4))
    units = np.eye(12).reshape(12, 3, 4)
    matrix = np.stack([getattr(scipy.ndimage, name)(x, argument).ravel() for x in units])
    expected = (images.reshape(2, 12) @ matrix @ matrix.T).reshape(images.shape)
    assert_close(quick_jit(jax.vmap(jax.grad(loss)))(images), expected, 32)


def test_a_batch_axis_may_be_symbolic():
    def transform(x, factor=1):
        return ndimage.zoom(ndimage.rotate(x, 90, (1, 2), order=1), (factor, 2, 1), order=0)

    batch = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 13, 16"), np.float32)
    result = jax.export.export(jax.jit(transform))(batch).call(IMAGE[None])
    np.testing.assert_array_equal(result[0], np.rot90(IMAGE).repeat(2, 0))
    with pytest.raises(TypeError, match="must be 1 along the symbolic axes"):
        jax.eval_shape(lambda x: transform(x, 2), batch)


def test_strict_promotion():
    with jax.numpy_dtype_promotion("strict"):
        compare("rotate", IMAGE, 20, order=0, mode="mirror", cval=1)
        shifted = jax.jit(lambda x: ndimage.shift(IMAGE, (x, 1), order=1))(np.float16(0.5))
    assert_close(shifted, scipy.ndimage.shift(IMAGE, (0.5, 1), order=1), 4)


def test_a_wrong_last_row_that_is_traced_gives_nan():
    transform = jax.jit(lambda matrix: ndimage.affine_transform(IMAGE, matrix, order=1))
    np.testing.assert_array_equal(transform(np.eye(3)), IMAGE)
    assert np.isnan(transform(np.tri(3))).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ndimage.zoom(IMAGE, x), "`zoom` is traced, but sets the result's shape"),
        (lambda x: ndimage.zoom(IMAGE, (1, x)), "`zoom` is traced"),
        (lambda x: ndimage.rotate(IMAGE, x), "pass reshape=False"),
        (lambda x: ndimage.rotate(IMAGE, 1, (0, x)), "`axes` is traced"),
        (lambda x: ndimage.affine_transform(IMAGE, [1, 1], 0, (x, 2)), "`output_shape` is traced"),
        (lambda x: ndimage.shift(IMAGE, 1, order=x), "`order` is traced"),
    ],
)
def test_static_arguments_cannot_be_traced(call, message):
    with pytest.raises(TypeError, match=message):
        jax.jit(call)(2)


@pytest.mark.parametrize(
    ("name", "args", "options", "error", "message"),
    [
        ("shift", [1], dict(output=IMAGE), TypeError, "output must be None or a dtype"),
        ("map_coordinates", [[[1], [1]], 1], {}, TypeError, "or a dtype, not 1"),
        ("map_coordinates", [[[1]]], {}, ValueError, "must have length 2"),
        ("shift", [1], dict(output="U"), TypeError, "numeric dtype"),
        ("shift", [1], dict(mode="scipy-wrap"), ValueError, "mode must be one of"),
        ("shift", [1], dict(order=6), NotImplementedError, "order 6"),
        ("shift", [1], dict(cval=[1, 2]), ValueError, "cval must be a scalar"),
        ("shift", [1], dict(cval=1j), TypeError, "cval is complex"),
        ("shift", [(1, 2, 3)], {}, ValueError, "one for each of the input's 2 axes"),
        ("shift", [1j], {}, TypeError, "shift must hold real numbers"),
        ("zoom", [-1], {}, ValueError, "not negative"),
        ("affine_transform", [np.eye(4)], {}, ValueError, r"\(2, 3\) or \(3, 3\), not \(4, 4\)"),
        ("affine_transform", [[1, 1], 0, (3,)], {}, ValueError, r"shape \(2, 1\), not \(2,\)"),
        ("affine_transform", [np.tri(3)], {}, ValueError, r"last row .* must be \[0, 0, 1\]"),
        ("rotate", [1, (0, -2)], {}, ValueError, "two different axes"),
        ("rotate", [1, (0, 0.5)], {}, ValueError, "two different axes"),
        ("rotate", [[1, 2]], {}, ValueError, "angle must be a scalar"),
        ("rotate", [np.nan], {}, ValueError, "angle must be finite"),
        ("spline_filter", [1], {}, NotImplementedError, "orders 2 to 5"),
        ("spline_filter1d", [3, 2], {}, ValueError, "fits a 2-D input"),
    ],
)
def test_bad_arguments(name, args, options, error, message):
    with pytest.raises(error, match=message):
        getattr(ndimage, name)(IMAGE, *args, **options)
