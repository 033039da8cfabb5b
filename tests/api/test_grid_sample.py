"""`grid_sample` and `affine_grid`: against PyTorch where it is installed, and beyond it."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_close, draw, noise_like, quick_jit

from jaxinterp import affine_grid, grid_sample

nan = np.nan
X = np.float32([[[10, 20, 40, 80]]])
MODES = ("bilinear", "nearest", "bicubic")
PADDING_MODES = ("zeros", "border", "reflection")


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@functools.cache
def with_gradients(f, *static, **options):
    def run(*args):
        value, pullback = jax.vjp(lambda *args: f(*args, *static, **options), *args)
        return value, pullback(noise_like(value, 0))

    return quick_jit(run)


def torch_with_gradients(torch, f, args, *static):
    args = [torch.tensor(x, requires_grad=True) for x in args]
    value = f(*args, *static)
    cotangent = torch.tensor(noise_like(value.detach().numpy(), 0))
    gradients = torch.autograd.grad(value, args, cotangent)
    return value.detach().numpy(), tuple(x.numpy() for x in gradients)


def normalised(pixels, size, align_corners=False):
    return 2 * pixels / max(size - 1, 1) - 1 if align_corners else (2 * pixels + 1) / size - 1


def draw_grid(rng, sizes, align_corners, dtype):
    """Two grids, with every half pixel from well outside one edge to well outside the other."""
    components = []
    for size in reversed(sizes):
        pixels = np.concatenate([np.arange(-6, 10, 0.5), rng.uniform(-1, size, 32)])
        components.append(normalised(rng.permutation(pixels), size, align_corners))
    return (
        np.stack(components, -1).reshape(2, *[2] * (len(sizes) - 1), -1, len(sizes)).astype(dtype)
    )


CASES = [
    *itertools.product([2], MODES, PADDING_MODES, [False, True]),
    (3, "bilinear", "zeros", True),
    (3, "bilinear", "reflection", False),
    (3, "nearest", "border", False),
]


@pytest.mark.parametrize(("rank", "mode", "padding_mode", "align_corners"), CASES)
def test_as_pytorch(torch, backend, rank, mode, padding_mode, align_corners):
    # At these sizes the half pixels survive normalising, so ties and edges are hit exactly.
    sizes = [(4, 8, 2), (5, 3, 2)][align_corners][:rank]
    rng, static = np.random.default_rng(0), (mode, padding_mode, align_corners)
    args = draw(rng, (2, 3, *sizes)), draw_grid(rng, sizes, align_corners, np.float32)
    expected = torch_with_gradients(torch, torch.nn.functional.grid_sample, args, *static)
    assert_close(with_gradients(grid_sample, *static, backend=backend)(*args), expected, 32)


@pytest.mark.parametrize("align_corners", [False, True])
def test_as_pytorch_in_float64_with_an_axis_of_one_pixel(torch, backend, x64, align_corners):
    rng, static = np.random.default_rng(0), ("bilinear", "reflection", align_corners)
    args = draw(rng, (2, 1, 1, 7), float), rng.uniform(-4, 4, (2, 3, 9, 2))
    expected = torch_with_gradients(torch, torch.nn.functional.grid_sample, args, *static)
    assert_close(with_gradients(grid_sample, *static, backend=backend)(*args), expected, 64)


@pytest.mark.parametrize("padding_mode", ["zeros", "wrap"])
@pytest.mark.parametrize(
    ("mode", "align_corners"), [*zip(MODES, [True, False, False], strict=True)]
)
def test_cval_and_wrap_as_pytorch_on_a_padded_image(torch, mode, align_corners, padding_mode):
    sizes = [(4, 8), (5, 9)][align_corners]
    rng = np.random.default_rng(0)
    args = draw(rng, (2, 3, *sizes)), draw_grid(rng, sizes, align_corners, "f"), draw(rng, (3,))

    def ours(image, grid, cval):
        return grid_sample(image, grid, mode, padding_mode, align_corners, cval=cval)

    def padded(image, grid, cval):
        image, grid, cval = image.double(), grid.double(), cval.double()[:, None, None]
        # Even margins keep the ties of `nearest`, and a span of 64 keeps positions exact.
        margins = [(64 + align_corners - size) // 2 for size in sizes]
        if padding_mode == "wrap":
            y, x = (np.arange(-m, n + m) % n for n, m in zip(sizes, margins, strict=True))
            image = image[:, :, y][..., x] + 0 * cval
        else:
            image = torch.nn.functional.pad(image - cval, [*np.repeat(margins[::-1], 2)]) + cval
        grid = grid * torch.tensor([(size - align_corners) / 64 for size in sizes[::-1]])
        return torch.nn.functional.grid_sample(image, grid, mode, "zeros", align_corners).float()

    assert_close(with_gradients(ours)(*args), torch_with_gradients(torch, padded, args), 32)


@pytest.mark.filterwarnings("ignore:Since version 1.3.0, affine_grid")
@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("size", [(2, 3, 4, 5), (1, 1, 3, 1, 2)])
def test_affine_grid_as_pytorch(torch, size, align_corners):
    args = [draw(np.random.default_rng(0), (size[0], len(size) - 2, len(size) - 1))]
    static = torch.Size(size), align_corners
    expected = torch_with_gradients(torch, torch.nn.functional.affine_grid, args, *static)
    assert_close(with_gradients(affine_grid, *static)(*args), expected, 8)


def at_pixels(*pixels):
    return normalised(np.float32(pixels), 4).reshape(1, -1, 1)


def test_nearest_rounds_half_to_even(backend):
    result = grid_sample(X, at_pixels(-0.5, 0.5, 1.5, 2.5, 3.5, nan), "nearest", backend=backend)
    np.testing.assert_array_equal(result, [[[10, 10, 40, 40, 0, nan]]])


@pytest.mark.parametrize(("padding_mode", "expected"), [("zeros", 14.0625), ("border", 13.125)])
def test_bicubic_is_cubic_convolution(backend, padding_mode, expected):
    result = grid_sample(X, at_pixels(0.5, nan), "bicubic", padding_mode, backend=backend)
    np.testing.assert_array_equal(result, [[[expected, nan]]])


@functools.partial(jax.jit, static_argnums=(1, 2))
def _forward_slopes(grid, padding_mode, backend):
    sample = functools.partial(grid_sample, X, padding_mode=padding_mode, backend=backend)
    return jax.jvp(sample, (grid,), (jnp.full_like(grid, 0.5),))  # one pixel


@pytest.mark.parametrize("padding_mode", ["border", "reflection"])
def test_no_slope_on_the_edge_pixels(backend, padding_mode):
    values, slopes = _forward_slopes(at_pixels(0, 1, 3, nan), padding_mode, backend)
    np.testing.assert_array_equal(values, [[[10, 20, 80, nan]]])
    np.testing.assert_array_equal(slopes, [[[0, 20, 0, nan]]])


def test_tricubic_is_a_product_of_cubics(backend):
    rng = np.random.default_rng(0)
    lines, grid = draw(rng, (3, 1, 1, 5)), 1.5 * draw(rng, (1, 2, 3, 4, 3))
    sample = functools.partial(
        grid_sample, mode="bicubic", padding_mode="reflection", backend=backend
    )
    factors = [sample(line, grid[..., i].reshape(1, -1, 1)) for i, line in enumerate(lines)]
    volume = np.einsum("ncx,ncy,ncz->nczyx", *lines)
    assert_close(sample(volume, grid), np.prod(factors, 0).reshape(1, 1, 2, 3, 4), 16)


def test_half_data_keeps_a_float32_grid(backend):
    stripes = (np.arange(4096) % 2).astype(np.float16).reshape(1, 1, -1)
    result = grid_sample(stripes, normalised(np.float32([[[3000.25]]]), 4096), backend=backend)
    np.testing.assert_array_equal(result, np.float16([[[0.25]]]), strict=True)


@pytest.mark.parametrize(("sizes", "align_corners"), [((6,), False), ((3, 5), True)])
def test_the_identity_map_returns_the_input(backend, sizes, align_corners):
    image = draw(np.random.default_rng(0), (1, 2, *sizes), np.uint8)
    grid = affine_grid(np.eye(len(sizes), len(sizes) + 1)[None], image.shape, align_corners)
    result = grid_sample(image, grid, align_corners=align_corners, backend=backend)
    np.testing.assert_array_equal(result, image, strict=True)
