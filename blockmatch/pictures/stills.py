"""Resizing and packing RGB pictures."""

import cv2
import imageio.v3 as iio
import numpy as np


def png_bytes(picture: np.ndarray) -> bytes:
    """Of a picture of 8 or 16 bits. Pillow packs tighter, but only OpenCV has 16-bit colour."""
    if picture.dtype == np.uint16:
        return cv2.imencode(".png", picture[..., ::-1])[1].tobytes()
    return iio.imwrite("<bytes>", picture, extension=".png", compress_level=1)


def resized(picture: np.ndarray, width: int, height: int) -> np.ndarray:
    if picture.shape[:2] == (height, width):
        return picture
    filtering = cv2.INTER_AREA if width < picture.shape[1] else cv2.INTER_CUBIC
    return cv2.resize(picture, (max(1, width), max(1, height)), interpolation=filtering)
