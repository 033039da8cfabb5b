"""The training step, and the coarse-to-fine loop around it."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.typing import ArrayLike

from . import field as fields
from .field import Field, Shape
from .rendering import render, span
from .samplers import Sampler
from .scene import DataError, Rays, Views, composite

GRID_RATE, SHADER_RATE = 0.04, 0.004
FINAL_DECAY = 0.1
# An L1 penalty on the density grids empties the space that no view constrains.
SPARSITY = 8e-5
# Each stage's share of the final resolution, and the share of the steps after which it ends.
STAGES = ((0.4, 0.15), (0.7, 0.35), (1.0, 1.0))

# The gradients of a mean over thousands of rays are far below Adam's usual epsilon.
_ADAM = optax.scale_by_adam(b2=0.99, eps=1e-12)


@dataclasses.dataclass(frozen=True)
class Settings:
    steps: int
    resolution: int  # the final grid has about this many nodes, cubed
    rays: int  # in each step
    bound: float = 1.5  # the scene lies within this distance of the origin along each axis
    seed: int = 0


class Batch(NamedTuple):
    rays: Rays
    jitter: np.ndarray
    background: np.ndarray
    colours: np.ndarray


class Progress(NamedTuple):
    field: Field  # the next step consumes its buffers
    box: np.ndarray
    error: float


def start_optimiser(field: Field) -> optax.OptState:
    return jax.jit(_ADAM.init)(field)


@jax.jit(static_argnames="sampler", donate_argnames=("field", "moments"))
def step(
    field: Field,
    moments: optax.OptState,
    box: np.ndarray,
    batch: Batch,
    decay: ArrayLike,
    sampler: Sampler,
) -> tuple[Field, optax.OptState, Array]:
    """One update. Returns the batch's mean squared error too."""

    def loss(field: Field) -> tuple[Array, Array]:
        colours = render(field, box, batch.rays, batch.jitter, batch.background, sampler)
        error = jnp.mean((colours - batch.colours) ** 2)
        penalty = sum(jnp.abs(grid).mean() for grid in jax.tree.leaves(field.density))
        return error + SPARSITY * penalty, error

    gradients, error = jax.grad(loss, has_aux=True)(field)
    updates, moments = _ADAM.update(gradients, moments)
    # A line's gradient reads its plane. Unless the update depends on that gradient, XLA cannot
    # tell which of the two comes first, and copies every plane before updating it in place.
    lines = [line for _, line in gradients.density + gradients.appearance]
    decay = jnp.where(jnp.isnan(sum(line.sum() for line in lines)), jnp.nan, decay)
    rates = (GRID_RATE, GRID_RATE, SHADER_RATE)
    parts = zip(field, rates, updates, strict=True)
    field = Field(*(optax.tree.add_scale(x, -decay * rate, dx) for x, rate, dx in parts))
    return field, moments, error


def batches(rng: np.random.Generator, views: Views, box: np.ndarray, size: int) -> Iterator[Batch]:
    """Random rays among those that meet the box.

    Each has a random background, against which a fog of the background's colour cannot hide.
    """
    rays, pixels = views.rays(), views.images.reshape(-1, 4)
    hits = np.flatnonzero(span(rays, box)[1])
    if not len(hits):
        raise DataError(
            f"no camera sees the box from {box[0]} to {box[1]}. Check the bound, and that the "
            "poses are camera-to-world and look along -z"
        )
    while True:
        index = rng.choice(hits, size)
        jitter, background = (rng.random((size, n), np.float32) for n in (1, 3))
        yield Batch(rays.take(index), jitter, background, composite(pixels[index], background))


def train(views: Views, settings: Settings, sampler: Sampler) -> Iterator[Progress]:
    """Yields after every step. Each later stage moves to a tighter box and a finer grid."""
    rng = np.random.default_rng(settings.seed)
    box = settings.bound * np.array([[-1] * 3, [1] * 3], np.float32)
    field, done = None, 0
    for scale, share in STAGES:
        resolution = scale * settings.resolution
        if field is None:
            field = fields.create(rng, _cubic_cells(box, resolution))
        else:
            old_box, box = box, fields.occupied_box(field, box)
            field = fields.resample(field, old_box, box, _cubic_cells(box, resolution))
        moments = start_optimiser(field)
        stream = batches(rng, views, box, settings.rays)
        while done < share * settings.steps:
            decay = FINAL_DECAY ** (done / settings.steps)
            field, moments, error = step(field, moments, box, next(stream), decay, sampler)
            done += 1
            yield Progress(field, box, float(error))


def _cubic_cells(box: np.ndarray, resolution: float) -> Shape:
    sides = box[1] - box[0]
    return tuple(max(2, round(side / np.cbrt(sides.prod()) * resolution)) for side in sides)
