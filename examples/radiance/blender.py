"""Reads the NeRF Blender format: `transforms_{train,test}.json`, and the images they name."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

import image_files
import numpy as np
from skimage.util import img_as_uint

from . import cameras
from .scene import DataError, Scene, Views


def load(folder: Path) -> Scene:
    return Scene(*(_views(folder / f"transforms_{split}.json") for split in ("train", "test")))


def _views(path: Path) -> Views:
    with _reading(path):
        transforms = json.loads(path.read_bytes())
        frames = list(transforms["frames"])
        if not frames:
            raise ValueError("it lists no frames")

    images, poses, intrinsics = [], [], []
    for number, frame in enumerate(frames):
        with _reading(f"{path}, frame {number}"):
            file = _image_path(path.parent / PureWindowsPath(frame["file_path"]).as_posix())
            if frame.get("mask_path"):
                raise ValueError("mask_path is not supported. Put the mask in the image's alpha")
            poses.append(cameras.pose(frame["transform_matrix"]))
            images.append(_rgba(file, images[0].shape[1::-1] if images else None))
            intrinsics.append(cameras.intrinsics(frame, transforms, *images[-1].shape[:2]))
    if any(image.dtype == np.uint16 for image in images):
        images = [img_as_uint(image) for image in images]
    return Views(np.stack(images), np.stack(poses), np.stack(intrinsics))


def _rgba(file: Path, size: tuple[int, int] | None) -> np.ndarray:
    with _reading(file):
        # The tools that estimate poses take the pixels as stored, whatever the EXIF orientation.
        colour, alpha = image_files.read(file, upright=False)
        height, width, _ = colour.shape
        if size not in (None, (width, height)):
            raise ValueError(f"its size is {(width, height)}, but that of frame 0 is {size}")
        if colour.dtype not in (np.uint8, np.uint16):
            raise ValueError(f"it holds {colour.dtype}, which has no set white. Save 8 or 16 bits")
    rgba = np.empty((height, width, 4), colour.dtype)
    rgba[..., :3], rgba[..., 3:] = colour, np.iinfo(colour.dtype).max if alpha is None else alpha
    return rgba


def _image_path(path: Path) -> Path:
    """The format leaves out `.png`, but many exporters write the whole name."""
    return path if path.suffix.lower() in image_files.SUFFIXES else Path(f"{path}.png")


@contextlib.contextmanager
def _reading(where: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(f"{where}: {error.strerror or error}") from error
    except KeyError as error:
        raise DataError(f"{where}: the key {error} is missing") from error
    except (TypeError, json.JSONDecodeError, UnicodeError) as error:
        raise DataError(f"{where}: malformed: {error}") from error
    except ValueError as error:
        raise DataError(f"{where}: {error}") from error
