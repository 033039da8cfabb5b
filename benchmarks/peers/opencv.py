"""OpenCV's `remap`: values only, in 2-D."""

import cv2
import numpy as np

from benchmarks.contest import Contender
from benchmarks.lookup import Lookup

_BORDERS = {"constant": cv2.BORDER_CONSTANT, "nearest": cv2.BORDER_REPLICATE}


def contender(lookup: Lookup, gradients: int) -> Contender:
    images, border = np.asarray(lookup.channels_last[0]), _BORDERS[lookup.mode]

    def run() -> list[np.ndarray]:
        return [
            cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=border)
            for image, (y, x) in zip(images, lookup.coordinates, strict=True)
        ]

    return Contender(
        run, lambda results: np.stack([np.atleast_3d(x).transpose(2, 0, 1) for x in results])
    )
