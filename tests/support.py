"""Seeded inputs, oracles and comparisons that several test files share."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import jaxprs_in_params
from jax.scipy.ndimage import map_coordinates as stock
from scipy import ndimage

MODES = ("constant", "nearest", "wrap", "mirror", "reflect")
SCIPY_MODES = {
    "constant": "grid-constant",
    "nearest": "nearest",
    "wrap": "grid-wrap",
    "mirror": "mirror",
    "reflect": "reflect",
    "scipy-constant": "constant",
    "scipy-wrap": "wrap",
}
_PAD_MODES = {"nearest": "edge", "wrap": "wrap", "mirror": "reflect", "reflect": "symmetric"}

# Large programs that run a few times on tiny arrays are not worth LLVM's optimisations.
quick_jit = functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})


def assert_close(actual, expected, terms, dtype=None):
    """Compares pytrees of sums of `terms` numbers, taken in `dtype` and then rounded once.

    Each term may cost a rounding at the scale of the largest result, or of 1, the inputs' scale.
    NaN and infinities must match, and integers must be equal.
    """
    leaves, structure = jax.tree.flatten(actual)
    for a, e in zip(leaves, structure.flatten_up_to(expected), strict=True):
        a, e = np.asarray(a), np.asarray(e)
        assert a.shape == e.shape
        if a.dtype == jax.dtypes.float0:
            assert e.dtype == a.dtype
        elif not jnp.issubdtype(a.dtype, jnp.inexact):
            np.testing.assert_array_equal(a, e)
        else:
            last = float(jnp.finfo(a.dtype).eps)
            each = min(last, 2.0**-23) if dtype is None else float(jnp.finfo(dtype).eps)
            wide = complex if np.iscomplexobj(a) else float
            a, e = a.astype(wide), e.astype(wide)
            scale = np.abs(e[np.isfinite(e)]).max(initial=1)
            np.testing.assert_allclose(a, e, rtol=last, atol=terms * each * scale)


def precision(*dtypes):
    """A context in which JAX keeps these dtypes."""
    wide = ("float64", "complex128", "int64", "uint64")
    return jax.enable_x64(any(np.dtype(dtype).name in wide for dtype in dtypes))


def draw(rng, shape, dtype=np.float32):
    """Data of any dtype: about 1 in size, or small integers."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind in "iu":
        return np.asarray(rng.integers(-100 * (dtype.kind == "i"), 100, shape), dtype)
    real, imaginary = rng.uniform(-1, 1, (2, *shape))
    return np.asarray(real + 1j * imaginary if dtype.kind == "c" else real, dtype)


def draw_coordinate(rng, size, shape, dtype=np.float32, bits=None):
    """Coordinates along one axis: mostly inside, some periods away, some on nodes and ties.

    They have `bits` fractional bits. By default that is as many as survive adding a margin.
    """
    near, far = rng.uniform(-1, size, shape), rng.uniform(-2 * size - 2, 3 * size + 2, shape)
    x = np.where(rng.random(shape) < 0.75, near, far)
    bits = bits or (44 if np.dtype(dtype) == np.float64 else 15)
    step = np.where(rng.random(shape) < 0.75, 2.0**-bits, 0.5)
    x = np.round(x / step) * step
    return np.asarray(np.abs(x) if np.dtype(dtype).kind == "u" else x).astype(dtype)


def draw_points(rng, sizes, shape, dtype=np.float32):
    return np.stack([draw_coordinate(rng, size, shape, dtype) for size in sizes])


def draw_matrix(rng, sizes, leading, shape, projective=False):
    """An `Affine`'s matrix. Its entries are multiples of 1/16, so its products are exact."""
    matrix = rng.uniform(-1, 1, (*leading, len(sizes) + projective, len(shape) + 1))
    matrix[..., : len(sizes), -1] = rng.uniform(0, sizes, (*leading, len(sizes)))
    if projective:
        matrix[..., -1, :] = np.abs(matrix[..., -1, :]) / 4 + np.eye(len(shape) + 1)[-1]
    return np.float32(np.round(matrix * 16) / 16)


def spelled_out(affine, rank):
    """The coordinates that an `Affine` stands for."""
    points = jnp.indices(affine.shape, np.float32)
    if affine.matrix is not None:
        homogeneous = jnp.concatenate([points, jnp.ones((1, *affine.shape), np.float32)])
        points = jnp.tensordot(
            jnp.moveaxis(affine.matrix, -2, 0), homogeneous, 1, precision="highest"
        )
        points = points[:rank] / points[rank:] if len(points) > rank else points
    return points if affine.displacement is None else points + affine.displacement


def noise_like(tree, seed):
    """A fixed tangent or cotangent."""
    rng = np.random.default_rng(seed)

    def noise(x):
        if jnp.issubdtype(x.dtype, jnp.inexact):
            return draw(rng, x.shape, x.dtype)
        return np.zeros(x.shape, jax.dtypes.float0)

    return jax.tree.map(noise, tree)


def with_derivatives(f):
    """Extends a function to give its value, a jvp and a vjp in all of its arguments."""

    def extended(*args):
        value, pullback = jax.vjp(f, *args)
        if not jnp.issubdtype(value.dtype, jnp.inexact):
            return value
        return value, jax.jvp(f, args, noise_like(args, 0))[1], pullback(noise_like(value, 1))

    return extended


def differentiate_twice(f, outer, inner):
    """A second derivative in all arguments. `outer` and `inner` are each "jvp" or "vjp"."""

    def differentiate(f, how, seed):
        def derivative(*args):
            if how == "jvp":
                return jax.jvp(f, args, noise_like(args, seed))[1]
            value, pullback = jax.vjp(f, *args)
            return pullback(noise_like(value, seed))

        return derivative

    return differentiate(differentiate(f, inner, 0), outer, 1)


def draw_nest(rng, shapes, depth):
    """A random nest of vmaps over arguments of these shapes: a decorator, and the new shapes."""
    shapes, levels = [list(shape) for shape in shapes], []
    for level in range(depth):
        size, chosen = int(rng.choice([1, 2, 2, 3, 3])), rng.integers(len(shapes))
        in_axes = tuple(
            int(rng.integers(len(shape) + 1)) if i == chosen or rng.random() < 0.4 else None
            for i, shape in enumerate(shapes)
        )
        for shape, axis in zip(shapes, in_axes, strict=True):
            if axis is not None:
                shape.insert(axis, size)
        levels.append((in_axes, int(rng.integers(-level - 1, level + 1))))

    def nest(f):
        for in_axes, out_axis in levels:
            f = jax.vmap(f, in_axes, out_axis)
        return f

    return nest, [tuple(shape) for shape in shapes]


def stock_lookup(grid, components, order, mode, cval=0.0, channel_axis=None):
    """Stock JAX, with channels by vmap, and a mode for each axis by padding the grid."""
    if channel_axis is not None:
        lookup = functools.partial(
            stock_lookup, components=components, order=order, mode=mode, cval=cval
        )
        return jax.vmap(lookup, channel_axis, channel_axis)(grid)
    components = list(components)
    if not isinstance(mode, str):
        for axis, (name, size) in enumerate(zip(mode, grid.shape, strict=True)):
            if name != "constant":
                margin = 2 * size + 4  # beyond the reach of `draw_coordinate`
                index = np.pad(np.arange(size), margin, _PAD_MODES[name])
                grid = jnp.take(grid, index, axis)
                components[axis] = (
                    jax.lax.round(components[axis]) if order == 0 else components[axis]
                ) + margin
        mode = "constant"
    return stock(grid, jnp.broadcast_arrays(*components), order, mode, cval)


def equations(jaxpr):
    """Every equation of a jaxpr, at any depth."""
    for equation in jaxpr.eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from equations(inner)


def kernel_calls(lowered):
    """How many native kernels a program calls. It must leave no lookup or loop to XLA."""
    text = lowered.as_text()
    assert not any(f"stablehlo.{name}" in text for name in ("gather", "scatter", "while"))
    return text.count("custom_call @jaxinterp_")


def scipy_lookup(grid, points, order, mode, cval=0.0, prefilter=True):
    """SciPy in float64, under this package's names for the modes."""
    grid, points = np.asarray(grid, float), np.asarray(points, float)
    if mode == "reflect" and prefilter and min(grid.shape) < 12:
        # SciPy before 1.18 filters short axes wrongly here. One whole period, wrapped, is the same.
        grid, mode = np.pad(grid, [(0, n) for n in grid.shape], "symmetric"), "wrap"
    return ndimage.map_coordinates(grid, points, None, order, SCIPY_MODES[mode], cval, prefilter)
