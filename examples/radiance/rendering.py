"""Ray marching, with static shapes: a fixed number of samples and of shaded samples a ray."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from . import field as fields
from .field import Field
from .samplers import Sampler
from .scene import Rays, Views

# Nearly all of a ray's weight lies in a few samples at a surface, so only those get a colour.
SHADED_SAMPLES = 8
_RAYS_PER_CHUNK = 4096


@jax.jit
def span(rays: Rays, box: np.ndarray) -> tuple[Array, Array]:
    """The distance at which each ray enters the box, and its length inside: 0 for a miss."""
    directions = jnp.where(rays.directions == 0, 1e-9, rays.directions)
    low, high = ((corner[None] - rays.origins) / directions for corner in box)
    near = jnp.maximum(jnp.minimum(low, high).max(1), 0)
    length = jnp.maximum(jnp.maximum(low, high).min(1) - near, 0)
    return near, length


@jax.jit(static_argnames="sampler")
def render(
    field: Field,
    box: np.ndarray,
    rays: Rays,
    jitter: ArrayLike,
    background: ArrayLike,
    sampler: Sampler,
) -> Array:
    """RGB `[rays, 3]`. `jitter`, from 0 to 1, places the samples within their steps."""
    samples = max(field.shape)  # steps of about a cell, and less on short rays
    near, length = (x[:, None] for x in span(rays, box))
    step = length / samples

    def points(index: Array) -> list[Array]:
        distance = near + (index + jitter) * step
        return [
            (rays.origins[:, i, None] + distance * rays.directions[:, i, None] - low) / (high - low)
            for i, (low, high) in enumerate(box.T)
        ]

    depth = step * fields.density(field, points(jnp.arange(samples)[None]), sampler)
    passed = jnp.exp(-jnp.cumsum(depth, axis=1))
    weights = -jnp.diff(passed, axis=1, prepend=1.0)
    opacity = 1 - passed[:, -1:]

    top, index = lax.top_k(weights, min(SHADED_SAMPLES, samples))
    colours = fields.colour(field, points(index), jnp.asarray(rays.directions), sampler)
    # The shaded samples stand in for the others, so that a fog still has a colour.
    colour = (top[..., None] * colours).sum(1) / (top.sum(1, keepdims=True) + 1e-6)
    return opacity * colour + (1 - opacity) * background


def render_views(field: Field, box: np.ndarray, views: Views, sampler: Sampler) -> np.ndarray:
    """RGB `[views, height, width, 3]` on white."""
    rays = views.rays()
    count = len(rays.origins)
    chunks = np.resize(np.arange(count), (-(-count // _RAYS_PER_CHUNK), _RAYS_PER_CHUNK))
    pixels = [np.asarray(render(field, box, rays.take(i), 0.5, 1.0, sampler)) for i in chunks]
    return np.concatenate(pixels)[:count].reshape(*views.images.shape[:3], 3)
