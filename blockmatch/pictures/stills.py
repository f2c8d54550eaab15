"""Resizing and packing RGB pictures."""

import cv2
import numpy as np


def png_bytes(picture: np.ndarray) -> bytes:
    """Of a picture of 8 or 16 bits."""
    return cv2.imencode(".png", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))[1].tobytes()


def resized(picture: np.ndarray, width: int, height: int) -> np.ndarray:
    if picture.shape[:2] == (height, width):
        return picture
    filtering = cv2.INTER_AREA if width < picture.shape[1] else cv2.INTER_CUBIC
    return cv2.resize(picture, (max(1, width), max(1, height)), interpolation=filtering)
