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
    images: np.ndarray  # [views, height, width, 4], RGBA of 8 or 16 bits
    poses: np.ndarray  # [views, 4, 4], camera to world; a camera looks along -z with y up
    intrinsics: np.ndarray  # [views, 4]: fx, fy, cx, cy, in pixels from the top left corner

    def rays(self) -> Rays:
        return camera_rays(self.poses, self.intrinsics, *self.images.shape[1:3])


class Scene(NamedTuple):
    train: Views
    test: Views


def focal_length(field_of_view: float, pixels: float) -> float:
    return pixels / 2 / np.tan(field_of_view / 2)


def camera_rays(poses: np.ndarray, intrinsics: np.ndarray, height: int, width: int) -> Rays:
    """One ray through the centre of each pixel, in the order of `[views, height, width]`."""
    poses = poses.astype(np.float32)
    fx, fy, cx, cy = intrinsics.astype(np.float32).T[..., None]
    row, column = np.indices((height, width), np.float32).reshape(2, -1) + 0.5
    right, up = (column - cx) / fx, (cy - row) / fy
    local = np.stack([right, up, np.full_like(up, -1)], axis=-1)
    directions = (local @ poses[:, :3, :3].swapaxes(1, 2)).reshape(-1, 3)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return Rays(poses[:, :3, 3].repeat(height * width, axis=0), directions)


def composite(rgba: np.ndarray, background: np.ndarray | float) -> np.ndarray:
    """Integer RGBA over a background, as RGB from 0 to 1."""
    rgb, alpha = np.split(rgba / np.float32(np.iinfo(rgba.dtype).max), [3], axis=-1)
    return alpha * rgb + (1 - alpha) * background
