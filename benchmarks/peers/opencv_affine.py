"""OpenCV's `warpAffine`, on each image of a batch."""

import cv2
import numpy as np

from benchmarks.contest import Contender


def contender(images: np.ndarray, matrices: np.ndarray) -> Contender:
    flags, size = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, images.shape[2:0:-1]
    in_x_y_order = np.ascontiguousarray(matrices[:, ::-1, [1, 0, 2]])

    def run() -> list[np.ndarray]:
        pairs = zip(images, in_x_y_order, strict=True)
        return [cv2.warpAffine(image, matrix, size, flags=flags) for image, matrix in pairs]

    return Contender(run, np.stack)
