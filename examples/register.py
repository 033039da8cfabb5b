"""Deformable registration of two images or volumes, with a cubic B-spline displacement field.

Finds u such that moving(x + u(x)) matches fixed(x), for pairs of the same contrast. With no
files, it recovers a known deformation of a photograph.
"""

import argparse
import math
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import image_files
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from matplotlib.figure import Figure
from skimage import data, filters
from tqdm import tqdm

import jaxinterp

# Each level's blur, in control-point spacings. A blurred pair pulls from further away.
BLURS = (0.25, 0.1, 0.04, 0.0)
# Each step compares the pair at random points, so its cost does not grow with a volume's size.
POINTS = 16384
FIRST_RATE, LAST_RATE = 0.04, 0.002  # in spacings a step


class InputError(Exception):
    """The files cannot be registered. The message names them."""


def load(path: Path) -> np.ndarray:
    """An image or a volume, with a last axis of 1 or 3 channels."""
    try:
        if path.suffix.lower() == ".npy":
            with path.open("rb") as file:
                array = np.lib.format.read_array(file)[..., None]
        else:
            array, alpha = image_files.read(path, upright=True)
            if alpha is not None:
                raise ValueError("it has transparent pixels. Flatten it onto a background first")
    except image_files.SeveralPictures as error:
        raise InputError(f"{path}: {error}. Save one of them, or a volume as .npy") from error
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error
    shape = array.shape[:-1]
    if len(shape) not in (2, 3) or min(shape) <= 4:
        raise InputError(
            f"{path}: expected 2 or 3 axes, each longer than 4, but its shape is {shape}. "
            "A .npy file has no channel axis; save a colour image as PNG"
        )
    if array.dtype.kind not in "biuf":
        raise InputError(f"{path}: expected real numbers, not {array.dtype}")
    array = array.astype(np.float32)
    if not np.isfinite(array).all():
        raise InputError(f"{path}: it holds NaN or infinite values")
    if np.ptp(array.mean(-1)) == 0:
        raise InputError(f"{path}: it is blank, so there is nothing to align")
    return array


def load_pair(fixed_path: Path, moving_path: Path) -> tuple[np.ndarray, np.ndarray]:
    fixed, moving = load(fixed_path), load(moving_path)
    if fixed.shape[:-1] != moving.shape[:-1]:
        raise InputError(
            f"the shapes differ: {fixed_path} is {fixed.shape[:-1]} and {moving_path} is "
            f"{moving.shape[:-1]}. Crop or resize one to match the other"
        )
    return fixed, moving


def synthetic_displacement(shape: Sequence[int]) -> np.ndarray:
    """`[axes, *shape]`: smooth waves that move each axis by up to 3% of its length."""
    phases = [2 * np.pi * x / n for x, n in zip(np.indices(shape), shape, strict=True)]
    waves = [np.sin(phase / 2) * np.sin(1.5 * phases[i - 1] + i) for i, phase in enumerate(phases)]
    return np.stack([0.03 * n * wave for n, wave in zip(shape, waves, strict=True)], dtype="f4")


def warp(image: np.ndarray, displacement: np.ndarray) -> np.ndarray:
    coordinates = jaxinterp.Affine(None, image.shape[:-1], displacement)
    return np.asarray(jaxinterp.map_coordinates(image, coordinates, 3, "mirror", channel_axis=-1))


def intensity(image: np.ndarray) -> np.ndarray:
    """One channel with mean 0 and variance 1, so that exposure and bit depth do not matter."""
    grey = image.mean(-1)
    return (grey - grey.mean()) / grey.std()


def register(
    fixed: np.ndarray, moving: np.ndarray, spacing: float, stiffness: float, steps: int
) -> np.ndarray:
    """The displacement `[axes, *shape]` in pixels, with control points `spacing` pixels apart."""
    pair = intensity(fixed), intensity(moving)
    shape = pair[0].shape
    optimiser = optax.adam(optax.exponential_decay(FIRST_RATE, steps, LAST_RATE / FIRST_RATE))

    def displacement(control: Array, points: Iterable[Array | np.ndarray]) -> Array:
        # The control points are the spline's coefficients, so there is nothing to filter.
        coordinates = [x / spacing + 1 for x in points]
        return spacing * jaxinterp.map_coordinates(
            control, coordinates, 3, "nearest", channel_axis=0, prefilter=False
        )

    def loss(control: Array, splines: list[jaxinterp.Spline], points: Array) -> Array:
        residual = splines[1](points + displacement(control, points)) - splines[0](points)
        bending = sum((jnp.diff(control, 2, axis) ** 2).mean() for axis in range(1, control.ndim))
        return (residual**2).mean() + stiffness * bending

    @jax.jit
    def step(
        control: Array, state: optax.OptState, splines: list[jaxinterp.Spline], points: Array
    ) -> tuple[Array, optax.OptState, Array]:
        value, gradient = jax.value_and_grad(loss)(control, splines, points)
        update, state = optimiser.update(gradient, state)
        return control + update, state, value

    # A cubic reaches one control point before its cell and two after.
    control = jnp.zeros((len(shape), *(math.floor((n - 1) / spacing) + 4 for n in shape)))
    state, rng = optimiser.init(control), np.random.default_rng(0)
    last_node = np.array(shape, np.float32)[:, None] - 1
    with tqdm(total=steps, unit="step") as bar:
        for blur, level in zip(BLURS, np.array_split(range(steps), len(BLURS)), strict=True):
            splines = [
                jaxinterp.Spline(filters.gaussian(x, blur * spacing, mode="mirror"), 3, "mirror")
                for x in pair
            ]
            for _ in level:
                points = last_node * rng.random((len(shape), POINTS), np.float32)
                control, state, value = step(control, state, splines, points)
                bar.set_postfix_str(f"loss {value:.4f}", refresh=False)
                bar.update()
    # Sparse indices are separable, so the dense field is interpolated one axis at a time.
    return np.asarray(displacement(control, np.indices(shape, np.float32, sparse=True)))


def draw(
    path: Path, fixed: np.ndarray, moving: np.ndarray, warped: np.ndarray, displacement: np.ndarray
) -> None:
    """The pair, the result and the differences. Of a volume, the middle slice of the first axis."""
    middle = (len(fixed) // 2,) * (len(displacement) - 2)
    before, after = ((intensity(x) - intensity(fixed))[middle] for x in (moving, warped))
    figure = Figure(figsize=(9, 6.4), layout="constrained")
    top, bottom = figure.subplots(2, 3)

    pictures = {"fixed": fixed, "moving": moving, "registered": warped}
    for axes, (title, image) in zip(top, pictures.items(), strict=True):
        limits = np.percentile(fixed if image is fixed else moving, [0, 100])
        axes.imshow(np.interp(image[middle], limits, [0, 1]), cmap="gray", vmin=0, vmax=1)
        axes.set_title(title)

    rows, columns = np.indices(before.shape) + np.stack([x[middle] for x in displacement[-2:]])
    for coordinate in (rows, columns):
        lines = np.arange(0, coordinate.max(), max(before.shape) / 20)
        bottom[0].contour(coordinate, lines, colors="black", linewidths=0.6)
    bottom[0].set(title="deformation", aspect="equal", ylim=(len(rows) - 1, 0))
    for axes, title, difference in zip(
        bottom[1:], ("before", "after"), (before, after), strict=True
    ):
        axes.imshow(difference, cmap="RdBu", vmin=-2, vmax=2)
        axes.set_title(f"difference {title}")
    for axes in figure.axes:
        axes.set(xticks=[], yticks=[])
    figure.savefig(path)


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("fixed", type=Path, nargs="?", help="an opaque image, or a .npy array of 2 or 3 axes")
    add("moving", type=Path, nargs="?", help="another of the same shape, to be deformed")
    add("--spacing", type=float, help="pixels between control points (default: longest side / 16)")
    add("--stiffness", type=float, default=0.1, help="of the field (default: %(default)s)")
    add("--steps", type=int, default=600, help="default: %(default)s")
    add("--output", type=Path, default=Path("results/register"), help="default: %(default)s")
    args = parser.parse_args(argv)
    if args.fixed and not args.moving:
        parser.error("give two files, fixed and moving, or none")
    for name, least in (("spacing", 1), ("stiffness", 0), ("steps", 1)):
        if (value := getattr(args, name)) is not None and not least <= value < math.inf:
            parser.error(f"--{name} must be finite and at least {least}, not {value}")
    return args


def main(argv: Sequence[str] | None = None) -> None:
    args, truth = parse(argv), None
    try:
        if args.fixed:
            fixed, moving = load_pair(args.fixed, args.moving)
        else:
            moving = data.astronaut().astype(np.float32)  # by NASA, in the public domain
            truth = synthetic_displacement(moving.shape[:-1])
            fixed = warp(moving, truth).clip(0, 255)
        args.output.mkdir(parents=True, exist_ok=True)
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")

    spacing = args.spacing or max(4, max(fixed.shape[:-1]) / 16)
    displacement = register(fixed, moving, spacing, args.stiffness, args.steps)
    warped = warp(moving, displacement)
    draw(args.output / "before_after.png", fixed, moving, warped, displacement)
    np.save(args.output / "displacement.npy", displacement)
    np.save(args.output / "registered.npy", warped.squeeze())

    before, after = ((intensity(x) - intensity(fixed)).std() for x in (moving, warped))
    print(f"RMS difference, in standard deviations: {before:.3f} before, {after:.3f} after")
    if truth is not None:
        before, after = (np.linalg.norm(x, axis=0).mean() for x in (truth, truth - displacement))
        print(f"mean displacement error, in pixels: {before:.2f} before, {after:.2f} after")
    print(f"results are in {args.output}")


if __name__ == "__main__":
    main()
