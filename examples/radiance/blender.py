"""Reads the NeRF Blender format: `transforms_{train,test}.json`, and the images they name."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

import numpy as np
from PIL import Image

from .scene import DataError, Scene, Views


def load(folder: Path) -> Scene:
    return Scene(*(_views(folder / f"transforms_{split}.json") for split in ("train", "test")))


def _views(path: Path) -> Views:
    with _reading(path):
        transforms = json.loads(path.read_bytes())
        field_of_view = float(transforms["camera_angle_x"])
        if not 0 < field_of_view < np.pi:
            raise ValueError(f"camera_angle_x must be in radians, below pi, not {field_of_view}")
        frames = list(transforms["frames"])
        if not frames:
            raise ValueError("it lists no frames")

    poses, files = [], []
    for number, frame in enumerate(frames):
        with _reading(f"{path}, frame {number}"):
            poses.append(_pose(frame["transform_matrix"]))
            files.append(_image_path(path.parent / PureWindowsPath(frame["file_path"]).as_posix()))

    images: list[np.ndarray] = []
    for file in files:
        with _reading(file), Image.open(file) as image:
            if images and image.size != (size := images[0].shape[1::-1]):
                raise ValueError(f"its size is {image.size}, but that of {files[0]} is {size}")
            images.append(np.asarray(image.convert("RGBA")))
    return Views(np.stack(images), np.stack(poses), field_of_view)


def _pose(matrix: list[list[float]]) -> np.ndarray:
    pose = np.array(matrix, np.float32)
    if pose.shape != (4, 4) or not np.isfinite(pose).all() or not np.linalg.det(pose[:3, :3]):
        raise ValueError("transform_matrix must be a finite, invertible 4 x 4 matrix")
    return pose


def _image_path(path: Path) -> Path:
    """The format leaves out `.png`, but many exporters write the whole name."""
    return path if path.suffix.lower() in Image.registered_extensions() else Path(f"{path}.png")


@contextlib.contextmanager
def _reading(where: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(f"{where}: {error.strerror or error}") from error
    except KeyError as error:
        raise DataError(f"{where}: the key {error} is missing") from error
    except (TypeError, ValueError) as error:
        raise DataError(f"{where}: malformed: {error}") from error
