"""Each block in the colour of its motion."""

import cv2
import numpy as np

from blockmatch.pictures.arrows import draw_arrows
from blockmatch.pictures.colour_wheel import motion_colours
from blockmatch.pictures.labels import add_legend
from blockmatch.pictures.screen_motion import ScreenMotion, fitted_scale
from blockmatch.pictures.stills import png_bytes

_NOTEBOOK_SIDE = 640


def colour_picture(moving: ScreenMotion, scale: float) -> np.ndarray:
    return add_legend(_colour_blocks(moving, scale), scale, moving.unit)


def notebook_png(moving: ScreenMotion) -> bytes:
    """Arrows over the colours, at a size that suits a notebook."""
    height, width = moving.frame_shape
    scale, zoom = fitted_scale([moving]), _NOTEBOOK_SIDE / max(height, width)
    size = max(1, round(width * zoom)), max(1, round(height * zoom))
    picture = cv2.resize(_colour_blocks(moving, scale), size, interpolation=cv2.INTER_NEAREST)
    draw_arrows(picture, moving, scale, ink=(0, 0, 0))
    return png_bytes(add_legend(picture, scale, moving.unit))


def _colour_blocks(moving: ScreenMotion, scale: float) -> np.ndarray:
    height, width = moving.frame_shape
    wide = motion_colours(moving.motion, scale).repeat(moving.spacing, axis=1)[:, :width]
    return wide.repeat(moving.spacing, axis=0)[:height]
