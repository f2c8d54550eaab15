"""Arrows over a picture."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from blockmatch.pictures.colour_wheel import HUES, hue_positions
from blockmatch.pictures.screen_motion import ScreenMotion

_STILL = 0.4  # pixels; a quarter-pixel step along each axis is still noise
_ARROWS_A_SIDE = 20  # of a square frame
_CLOSEST = 14  # pixels between arrows
_FRACTION_BITS = 4
_SHADOW = (16, 16, 16)
# Lightened, since pure blue is lost beside its shadow, which comes last.
PALETTE = [*np.rint(255 * (0.3 + 0.7 * HUES)).tolist(), _SHADOW]

Palette = Sequence[Sequence[float]]


def draw_arrows(
    picture: np.ndarray,
    moving: ScreenMotion,
    scale: float | None,
    ink: tuple[int, int, int] | None = None,
) -> None:
    """Draw in place on an RGB picture."""
    draw_arrows_on([(picture, [ink] * len(HUES) if ink else PALETTE)], moving, scale)


def draw_arrows_on(
    planes: Sequence[tuple[np.ndarray, Palette]], moving: ScreenMotion, scale: float | None
) -> None:
    """Each plane has its own size, and its own values for `PALETTE`, with or without the shadow.

    Length follows the square root of speed, and at `scale` an arrow fills its cell.
    """
    side = math.sqrt(math.prod(moving.frame_shape))
    stride = max(math.ceil(_CLOSEST / moving.spacing), round(side / _ARROWS_A_SIDE / moving.spacing))
    spacing = stride * moving.spacing
    chosen = _thinned(moving, stride)
    chosen = chosen[moving.speeds.ravel()[chosen] >= _STILL]
    motion, speeds = moving.motion.reshape(-1, 2)[chosen], moving.speeds.ravel()[chosen]
    lengths = spacing * np.sqrt(speeds / (scale or side / 60)).clip(0.4, 1.25)
    shapes = _arrow_shapes(lengths, spacing) * ((motion[:, 0] + 1j * motion[:, 1]) / speeds)[:, None]
    points = np.stack([shapes.real, shapes.imag], axis=-1) + moving.centres.reshape(-1, 1, 2)[chosen]
    hues = [round(hue) for hue in hue_positions(motion).tolist()]
    for plane, palette in planes:
        zoom = plane.shape[1] / moving.frame_shape[1]
        corners = np.rint(((points + 0.5) * zoom - 0.5) * (1 << _FRACTION_BITS)).astype(np.int32)
        for shadow in palette[len(HUES) :]:
            # It keeps an arrow visible on its own colour, at far less cost than an outline.
            _fill(
                plane, corners + round(zoom * (max(1, spacing // 40) << _FRACTION_BITS)), [shadow] * len(hues)
            )
        _fill(plane, corners, [palette[hue] for hue in hues])


def _thinned(moving: ScreenMotion, stride: int) -> np.ndarray:
    """The flat index of a trusted block at or near the middle of each cell of `stride` blocks a side."""
    # A last block that is mostly off the frame was matched nearly on top of its neighbour.
    height, width = (round(extent / moving.spacing) for extent in moving.frame_shape)
    rows, cols = np.nonzero(moving.trusted[:height, :width])
    off_centre = (rows % stride - stride // 2) ** 2 + (cols % stride - stride // 2) ** 2
    near = np.flatnonzero(off_centre <= 2 * (stride // 3) ** 2)
    near = near[np.argsort(off_centre[near], kind="stable")]
    cells = rows[near] // stride * width + cols[near] // stride
    firsts = near[np.unique(cells, return_index=True)[1]]
    return rows[firsts] * moving.trusted.shape[1] + cols[firsts]


def _arrow_shapes(lengths: np.ndarray, spacing: int) -> np.ndarray:
    """The seven corners of each arrow as complex numbers, pointing right with its middle at 0."""
    tip = lengths / 2
    head = np.minimum(0.45 * lengths, 0.25 * spacing)
    neck, shaft = tip - head, max(0.035 * spacing - 0.4, 0.2)
    upper = np.stack([-tip + 1j * shaft, neck + 1j * shaft, neck + 0.45j * head], axis=1)
    return np.column_stack([upper, tip, upper[:, ::-1].conj()])


def _fill(picture: np.ndarray, shapes: np.ndarray, colours: Sequence[Sequence[float]]) -> None:
    for shape, colour in zip(shapes, colours, strict=True):  # drawn together, overlaps would cancel out
        cv2.fillPoly(picture, [shape], colour, cv2.LINE_AA, _FRACTION_BITS)
