"""Seeded problems that nothing was tuned for, each against stock JAX."""

import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy import ndimage

import jaxinterp
from benchmarks import inputs
from benchmarks.contest import OURS, STOCK, Contest, eager, jitted
from benchmarks.inputs import Shape, spelled

# Bounds on one problem, so that a draw of 200 takes minutes.
_MAX_VALUES = 2 * 10**7
_MAX_GRID = 2 * 10**7

_DTYPES = {"float32": 8, "float64": 2, "float16": 1, "bfloat16": 1, "uint8": 2, "complex64": 1}
_FUNCTIONS = {"map_coordinates": 6, "Spline": 1, "splat": 2, "grid_sample": 2, "map_product": 2}


@dataclasses.dataclass(frozen=True)
class Problem:
    function: str
    batch: int
    channels: int
    channel_axis: int
    grid: Shape
    points: Shape
    pattern: str
    mode: str
    order: int
    cval: float
    dtype: str
    derivative: str  # forward, jvp, grid or both
    jit: bool

    def __str__(self) -> str:
        layout = "last" if self.channel_axis else "first"
        return (
            f"{self.function} {self.batch}x{self.channels}({layout}) {spelled(self.grid)} at "
            f"{spelled(self.points)} {self.pattern} {self.mode}{f'={self.cval}' * bool(self.cval)} "
            f"order {self.order} {self.dtype}"
        )


def draw(random: np.random.Generator) -> Problem:
    def weighted(weights: dict[Any, int]) -> Any:
        return list(weights)[
            random.choice(len(weights), p=np.divide([*weights.values()], sum(weights.values())))
        ]

    def one_of(*choices: Any) -> Any:
        return weighted(dict.fromkeys(choices, 1))

    def log_uniform(low: float, high: float) -> int:
        return round(math.exp(random.uniform(math.log(low), math.log(max(low, high)))))

    def shape(size: int, rank: int) -> Shape:
        shares = random.dirichlet([8] * rank)
        return tuple(max(2, round(size**share)) for share in shares)

    function, rank, dtype = weighted(_FUNCTIONS), one_of(1, 2, 2, 3), weighted(_DTYPES)
    if function in ("splat", "map_product") and dtype in ("uint8", "complex64"):
        dtype = "float32"
    channels = 1 if random.random() < 0.25 else log_uniform(1, 256)
    batch = 1 if random.random() < 0.6 else log_uniform(1, 4000)
    grid = shape(log_uniform(8, _MAX_GRID / batch / channels), rank)
    points = shape(
        log_uniform(max(10 / batch, 2), min(10**7, _MAX_VALUES / channels) / batch), rank
    )
    mode = one_of("constant", "constant", "nearest", "wrap", "mirror", "reflect")
    if function == "grid_sample" and mode in ("wrap", "reflect"):
        mode = "constant"
    filled = function in ("map_coordinates", "Spline") and mode == "constant"
    return Problem(
        function,
        batch,
        channels,
        0 if function == "grid_sample" else one_of(0, -1),
        grid,
        points,
        one_of("warp", "rays", "random", "hotspot"),
        mode,
        weighted({0: 1, 1: 4}),
        one_of(0, 0, 1) if filled else 0,
        dtype,
        "forward" if dtype == "uint8" else one_of("forward", "forward", "jvp", "grid", "both"),
        random.random() < 0.75,
    )


def _functions(p: Problem) -> dict[str, Callable[[Array, Array], Array]]:
    """Ours and stock's, from a batch of data and a batch of coordinates."""
    options = {"order": p.order, "mode": p.mode}
    axis = p.channel_axis

    def stock(grid: Array, points: Array) -> Array:
        sample = functools.partial(ndimage.map_coordinates, cval=p.cval, **options)
        return jax.vmap(sample, (axis, None), axis)(grid, points)

    def stock_splat(values: Array, points: Array) -> Array:
        shape = (*p.grid, p.channels) if axis else (p.channels, *p.grid)
        return jax.vjp(lambda grid: stock(grid, points), jnp.zeros(shape, values.dtype))[1](values)[
            0
        ]

    def stock_grid_sample(grid: Array, points: Array) -> Array:
        rows = reversed(jnp.unstack(points, axis=-1))
        pixels = [(x + 1) * ((n - 1) / 2) for x, n in zip(rows, p.grid, strict=True)]
        # PyTorch's nearest rounds half to even.
        return stock(grid, pixels if p.order else [jnp.round(x) for x in pixels])

    def factors(grid: Array, points: Array) -> tuple[list[Array], list[Array]]:
        line = grid[(..., *[0] * (len(p.grid) - 1), *[slice(None)] * -axis)]
        return [grid, line], [points, points[:1]]

    ours, theirs = {
        "map_coordinates": (
            functools.partial(jaxinterp.map_coordinates, cval=p.cval, channel_axis=axis, **options),
            stock,
        ),
        "Spline": (
            lambda x, c: jaxinterp.Spline(x, cval=p.cval, channel_axis=axis, **options)(c),
            stock,
        ),
        "splat": (
            functools.partial(jaxinterp.splat, shape=p.grid, channel_axis=axis, **options),
            stock_splat,
        ),
        "map_product": (
            lambda x, c: jaxinterp.map_product(*factors(x, c), channel_axis=axis, **options),
            lambda x, c: operator.mul(*map(stock, *factors(x, c))),
        ),
        "grid_sample": (None, stock_grid_sample),
    }[p.function]
    if ours is None:
        padding = {"constant": "zeros", "nearest": "border", "mirror": "reflection"}[p.mode]
        kernel = "bilinear" if p.order else "nearest"
        batched = functools.partial(
            jaxinterp.grid_sample, mode=kernel, padding_mode=padding, align_corners=True
        )
        return {OURS: batched, STOCK: jax.vmap(theirs)}
    return {OURS: jax.vmap(ours), STOCK: jax.vmap(theirs)}


def _differentiated(f: Callable[[Array, Array], Array], derivative: str) -> Callable[..., Any]:
    def run(data: Array, points: Array, cotangent: Array) -> Any:
        if derivative == "forward":
            return f(data, points)
        if derivative == "jvp":
            return jax.jvp(f, (data, points), (data, points))
        if derivative == "grid":
            values, pull_back = jax.vjp(lambda x: f(x, points), data)
        else:
            values, pull_back = jax.vjp(f, data, points)
        return values, pull_back(cotangent)

    return run


def contests(seed: int, index: int) -> Iterator[Contest]:
    random = np.random.default_rng([seed, index])
    p = draw(random)

    def data(spatial: Shape) -> Array:
        shape = (*spatial, p.channels) if p.channel_axis else (p.channels, *spatial)
        return jnp.asarray(
            random.random((p.batch, *shape), np.float32) * (255 if p.dtype == "uint8" else 1),
            p.dtype,
        )

    with jax.enable_x64(p.dtype == "float64"):
        points = np.stack(
            [inputs.coordinates(random, p.pattern, p.grid, p.points) for _ in range(p.batch)]
        )
        if p.function == "grid_sample":
            points = (np.moveaxis(points, 1, -1) / (np.array(p.grid) - 1) * 2 - 1)[..., ::-1]
        points = jnp.asarray(points, "float64" if p.dtype == "float64" else "float32")
        given, wanted = (p.points, p.grid) if p.function == "splat" else (p.grid, p.points)
        arguments = data(given), points, data(wanted)
        functions = {who: _differentiated(f, p.derivative) for who, f in _functions(p).items()}
        enter = jitted if p.jit else eager
        entries = {who: enter(f, *arguments) for who, f in functions.items()}
        tolerance = 2e-3
        if "16" in p.dtype:
            # Stock sums half types in their own precision, so its answer comes from float32.
            def from_float32(result: Any) -> Any:
                wide = functions[STOCK](*(x.astype(jnp.float32) for x in arguments))
                return jax.tree.map(lambda x, like: x.astype(like.dtype), wide, result)

            entries[STOCK] = enter(functions[STOCK], *arguments, convert=from_float32)
            tolerance = 2e-2
        variant = f"{p.derivative}, {'jit' if p.jit else 'eager'}"
        yield Contest(f"{index}: {p}", variant, entries, 1, tolerance)
