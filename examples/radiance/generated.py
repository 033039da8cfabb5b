"""A scene that needs no download: a ring, a ball and a block on a chequered slab."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .scene import Rays, Scene, Views, camera_rays, focal_length

FIELD_OF_VIEW = 0.69
_CAMERA_DISTANCE = 4.0
_SUBPIXELS = 2
_TRACING_STEPS = 40


def generate(size: int = 100, train_views: int = 40, test_views: int = 4) -> Scene:
    return Scene(_views(size, train_views, turn=0.0), _views(size, test_views, turn=1.0))


def _views(size: int, count: int, turn: float) -> Views:
    """Cameras on a golden spiral over the upper hemisphere, all facing the origin."""
    azimuth = turn + np.arange(count) * np.pi * (3 - np.sqrt(5))
    height = 0.1 + 0.8 * (np.arange(count) + 0.5) / count
    radius = np.sqrt(1 - height**2)
    back = np.stack([radius * np.cos(azimuth), radius * np.sin(azimuth), height], axis=1)
    right = np.stack([-np.sin(azimuth), np.cos(azimuth), np.zeros(count)], axis=1)
    poses = np.tile(np.eye(4), (count, 1, 1))
    poses[:, :3] = np.stack([right, np.cross(back, right), back, _CAMERA_DISTANCE * back], axis=2)
    images = np.stack([_photograph(pose, size) for pose in poses])
    return Views(images, poses, _intrinsics(size).repeat(count, axis=0))


def _intrinsics(size: int) -> np.ndarray:
    focal = focal_length(FIELD_OF_VIEW, size)
    return np.array([[focal, focal, size / 2, size / 2]])


def _photograph(pose: np.ndarray, size: int) -> np.ndarray:
    fine = size * _SUBPIXELS
    rays = camera_rays(pose[None], _intrinsics(fine), fine, fine)
    subpixels = np.asarray(_trace(rays)).reshape(size, _SUBPIXELS, size, _SUBPIXELS, 4)
    rgba = subpixels.mean((1, 3))
    rgba[..., :3] /= np.maximum(rgba[..., 3:], 1e-6)
    return (255 * rgba.clip(0, 1)).round().astype(np.uint8)


def _distances(x: Array, y: Array, z: Array) -> list[Array]:
    """The signed distance to the slab, the ring, the ball and the block."""

    def norm(*parts: Array) -> Array:
        return jnp.sqrt(sum(part**2 for part in parts) + 1e-12)

    def rounded_box(*excess: Array) -> Array:
        return norm(*(jnp.maximum(part, 0) for part in excess)) - 0.05

    return [
        rounded_box(abs(x) - 0.85, abs(y) - 0.85, abs(z + 0.5) - 0.03),
        norm(norm(x + 0.15, z - 0.15) - 0.45, y - 0.35) - 0.14,
        norm(x - 0.4, y + 0.4, z + 0.08) - 0.35,
        rounded_box(abs(x + 0.5) - 0.15, abs(y + 0.45) - 0.15, abs(z + 0.15) - 0.25),
    ]


def _distance(x: Array, y: Array, z: Array) -> Array:
    slab, ring, ball, block = _distances(x, y, z)
    return jnp.minimum(jnp.minimum(slab, ring), jnp.minimum(ball, block))


@jax.jit
@jax.vmap
def _trace(ray: Rays) -> Array:
    """Premultiplied RGBA, by sphere tracing."""

    def at(t: Array) -> list[Array]:
        return [ray.origins[i] + t * ray.directions[i] for i in range(3)]

    def advance(_: int, t: Array) -> Array:
        return jnp.minimum(t + _distance(*at(t)), 2 * _CAMERA_DISTANCE)

    x, y, z = at(lax.fori_loop(0, _TRACING_STEPS, advance, jnp.float32(_CAMERA_DISTANCE / 2)))
    distance, gradient = jax.value_and_grad(_distance, (0, 1, 2))(x, y, z)
    normal = jnp.stack(gradient)

    around = jnp.arctan2(z - 0.15, x + 0.15)
    patterns = [jnp.sin(11 * x) * jnp.sin(11 * y), jnp.sin(8 * around), x * 0, jnp.sin(30 * z)]
    paints = jnp.array(
        [
            [[0.85, 0.85, 0.8], [0.25, 0.3, 0.35]],
            [[0.95, 0.75, 0.1], [0.85, 0.2, 0.1]],
            [[0.1, 0.35, 0.85], [0.1, 0.35, 0.85]],
            [[0.15, 0.6, 0.3], [0.8, 0.95, 0.7]],
        ]
    )
    solid = jnp.argmin(jnp.stack(_distances(x, y, z)))
    paint = paints[solid, (jnp.stack(patterns)[solid] > 0).astype(int)]

    light = jnp.array([0.48, -0.36, 0.8])
    mirrored = ray.directions - 2 * (ray.directions * normal).sum() * normal
    diffuse, gloss = (jnp.maximum((v * light).sum(), 0) for v in (normal, mirrored))
    rgb = paint * (0.45 + 0.55 * diffuse) + 0.3 * gloss**12
    return jnp.append(rgb, 1) * (distance < 5e-3)
