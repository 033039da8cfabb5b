"""Posed images, and the rays through their pixels."""

from typing import NamedTuple

import numpy as np


class DataError(Exception):
    """The scene cannot be used. If a file is the cause, the message starts with its path."""


class Rays(NamedTuple):
    origins: np.ndarray  # [rays, 3]
    directions: np.ndarray  # [rays, 3], of length 1

    def take(self, index: np.ndarray) -> "Rays":
        return Rays(self.origins[index], self.directions[index])


class Views(NamedTuple):
    images: np.ndarray  # [views, height, width, 4], 8-bit RGBA
    poses: np.ndarray  # [views, 4, 4], camera to world; a camera looks along -z with y up
    field_of_view: float  # horizontal, in radians

    def rays(self) -> Rays:
        return camera_rays(self.poses, self.field_of_view, *self.images.shape[1:3])


class Scene(NamedTuple):
    train: Views
    test: Views


def camera_rays(poses: np.ndarray, field_of_view: float, height: int, width: int) -> Rays:
    """One ray through the centre of each pixel, in the order of `[views, height, width]`."""
    focal = width / 2 / np.tan(field_of_view / 2)
    row, column = np.indices((height, width)).reshape(2, -1) + 0.5
    local = np.stack([column - width / 2, height / 2 - row, np.full_like(row, -focal)], axis=1)
    poses = poses.astype(np.float32)
    directions = (local.astype(np.float32) @ poses[:, :3, :3].swapaxes(1, 2)).reshape(-1, 3)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return Rays(poses[:, :3, 3].repeat(height * width, axis=0), directions)


def composite(rgba: np.ndarray, background: np.ndarray | float) -> np.ndarray:
    """8-bit RGBA over a background, as RGB from 0 to 1."""
    rgb, alpha = np.split(rgba / np.float32(255), [3], axis=-1)
    return alpha * rgb + (1 - alpha) * background
