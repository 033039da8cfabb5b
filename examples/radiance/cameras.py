"""A frame's camera, from the keys that NeRF, Instant-NGP and Nerfstudio write.

Each key may stand in a frame or, for all frames, at the top of the file. A frame's own key wins.
"""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from .scene import focal_length

Keys = Mapping[str, Any]

_PINHOLE_MODELS = ("PINHOLE", "SIMPLE_PINHOLE", "OPENCV", "FULL_OPENCV", "RADIAL", "SIMPLE_RADIAL")
_OTHER_LENSES = ("is_fisheye", "latlong", "equirectangular", "orthographic", "ftheta_p1")
_DISTORTION = ("k1", "k2", "k3", "k4", "k5", "k6", "p1", "p2", "distortion_params")
# Exporters round their numbers, some to three digits.
_ROUNDING = 0.01


def pose(matrix: list[list[float]]) -> np.ndarray:
    """Camera to world."""
    pose = np.array(matrix, np.float32)
    if pose.shape != (4, 4) or not np.isfinite(pose).all():
        raise ValueError("transform_matrix must be a finite 4 x 4 matrix")
    if not np.allclose(pose[3], [0, 0, 0, 1], atol=1e-4):
        hint = ". It looks transposed: list it row by row" * (not pose[:3, 3].any())
        raise ValueError(f"transform_matrix must end in the row [0 0 0 1], not {pose[3]}{hint}")
    axes = pose[:3, :3]
    scale = np.cbrt(np.linalg.det(axes))
    if scale <= 0 or not np.allclose(axes.T @ axes / scale**2, np.eye(3), atol=_ROUNDING):
        raise ValueError("transform_matrix must rotate the camera, not mirror, stretch or shear it")
    return pose


def intrinsics(frame: Keys, shared: Keys, height: int, width: int) -> np.ndarray:
    """`[fx, fy, cx, cy]` in the pixels of an image of this size."""
    keys = {**shared, **frame}
    _check_pinhole(keys)

    # The keys count pixels of the size that they state, and the images may have been resized since.
    size = np.array([_number(keys, "w", width), _number(keys, "h", height)])
    scale = [width, height] / size
    if abs(scale[0] - scale[1]) * size.min() > 1:
        raise ValueError(
            f"w and h are {size[0]:g} x {size[1]:g}, but the image is {width} x {height}"
        )

    own, common = _focal_lengths(frame, size), _focal_lengths(shared, size)
    if own and common.keys() - own.keys():
        raise ValueError(
            "it gives a focal length along one axis, and the file's top gives one along the other. "
            "Give both in the frame"
        )
    if not (focal := list((own or common).values())):
        raise ValueError("the key 'camera_angle_x' is missing, and so is 'fl_x'")

    centre = np.array([_number(keys, "cx", size[0] / 2), _number(keys, "cy", size[1] / 2)])
    if (centre >= size).any():
        raise ValueError(
            f"cx and cy, {centre}, lie outside the image. If it was resized, give its old w and h"
        )
    # With a focal length along one axis only, the pixels are square.
    return np.concatenate([scale * focal, scale * centre])


def _check_pinhole(keys: Keys) -> None:
    cure = "Undistort the images to a pinhole camera first, as COLMAP's image_undistorter does"
    if (model := keys.get("camera_model", "PINHOLE")) not in _PINHOLE_MODELS:
        raise ValueError(f"camera_model is {model!r}, not one of {_PINHOLE_MODELS}. {cure}")
    for key in _OTHER_LENSES + _DISTORTION:
        if np.array(keys.get(key) or 0, float).any():
            raise ValueError(f"{key} is {keys[key]}, so the lens distorts. {cure}")


def _focal_lengths(keys: Keys, size: np.ndarray) -> dict[str, float]:
    """Along those of x and y for which the keys give a length or an angle."""
    lengths = {}
    for axis, pixels in zip("xy", size, strict=True):
        length_key, angle_key = f"fl_{axis}", f"camera_angle_{axis}"
        if angle_key in keys:
            if (angle := _number(keys, angle_key)) >= np.pi:
                raise ValueError(f"{angle_key} must be in radians, below pi, not {angle}")
            lengths[axis] = focal_length(angle, pixels)
        if length_key in keys:
            length = _number(keys, length_key)
            if not np.isclose(lengths.get(axis, length), length, _ROUNDING):
                raise ValueError(
                    f"{length_key} is {length:g}, but {angle_key} implies {lengths[axis]:g} for "
                    f"{pixels:g} pixels. If the image was resized, give its old w and h"
                )
            lengths[axis] = length
    return lengths


def _number(keys: Keys, key: str, default: float | None = None) -> float:
    value = keys.get(key, default)
    with contextlib.suppress(TypeError, ValueError):
        if not isinstance(value, bool) and 0 < float(value) < np.inf:
            return float(value)
    raise ValueError(f"{key} must be a positive number, not {value!r}")
