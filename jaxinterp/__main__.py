"""`python -m jaxinterp`: what is installed, whether it is right, and how fast it is."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy import ndimage

import jaxinterp
from jaxinterp._backends.triton.backend import Triton
from jaxinterp._diagnostics import gpu, installation
from jaxinterp._diagnostics.comparison import TOLERANCE, relative_error
from jaxinterp._diagnostics.timing import take_turns

# name: channels, grid, points, mode
_CASES = {
    "image warp": (3, (512, 512), (512, 512), "constant"),
    "volume warp": (1, (96, 96, 96), (96, 96, 96), "mirror"),
    "feature plane": (48, (128, 128), (512, 256), "nearest"),
    "feature line": (48, (128,), (512, 256), "nearest"),
}


def _warp(grid: tuple[int, ...], points: tuple[int, ...]) -> Array:
    """A smooth map of the points onto the grid, and a little beyond its edges."""
    ramps = jnp.meshgrid(*(jnp.linspace(0, 1, n) for n in points), indexing="ij")
    ripple = 0.03 * jnp.sin(7 * sum(ramps))
    return jnp.stack([(ramp + ripple) * (n - 1) for ramp, n in zip(ramps, grid, strict=False)])


def _passes(sample: Callable[..., Array], mode: str) -> tuple[Callable[..., Any], ...]:
    def forward(grid: Array, coordinates: Array, _: Array) -> Array:
        return jax.vmap(lambda channel: sample(channel, coordinates, 1, mode))(grid)

    def gradients(grid: Array, coordinates: Array, cotangent: Array) -> Any:
        values, pull_back = jax.vjp(forward, grid, coordinates, cotangent)
        return values, pull_back(cotangent)[:2]

    return jax.jit(forward), jax.jit(gradients)


def _report_against_stock() -> bool:
    print(f"\n{'against stock JAX':<18}{'error':>8}{'forward':>10}{'gradients':>11}")
    random, agree = np.random.default_rng(0), True
    for name, (channels, grid, points, mode) in _CASES.items():
        data, cotangent = (
            jnp.asarray(random.standard_normal((channels, *shape), np.float32))
            for shape in (grid, points)
        )
        errors, speedups = [], []
        samplers = (jaxinterp.map_coordinates, ndimage.map_coordinates)
        for pair in zip(*(_passes(sample, mode) for sample in samplers), strict=True):
            ours, stock = (functools.partial(f, data, _warp(grid, points), cotangent) for f in pair)
            errors.append(relative_error(ours(), stock()))
            times = take_turns({"ours": ours, "stock": stock}, seconds=0.5)
            speedups.append(times["stock"] / times["ours"])
        error = np.max(errors)
        agree &= bool(error <= TOLERANCE)
        print(f"{name:<18}{error:>8.0e}{speedups[0]:>9.1f}x{speedups[1]:>10.1f}x", flush=True)
    print("\nValues and gradients " + ("agree" if agree else "DO NOT AGREE") + " with stock JAX.")
    return agree


def main() -> int:
    target = installation.default_target()
    print(*installation.describe(target), sep="\n", flush=True)
    runs_triton = target.platform == "cuda" and not Triton(target).unavailable()
    if runs_triton and not gpu.report():
        return 1
    return 0 if _report_against_stock() else 1


if __name__ == "__main__":
    sys.exit(main())
