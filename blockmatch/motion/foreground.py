"""The things that move unlike the camera.

A pixel counts when its flow differs from the camera's, and the camera's motion leaves a change there that
stands out from the noise and that the flow explains better. Flow alone spills onto plain ground; change
alone also marks noise, flicker and the ground that an object has just uncovered.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from blockmatch.errors import LimitError
from blockmatch.motion.aligning.detail import filled
from blockmatch.motion.aligning.lone import unchanged_ground
from blockmatch.motion.camera import Camera
from blockmatch.motion.flow import flow_from_field
from blockmatch.search.field import MotionField
from blockmatch.util.opencv import serial_opencv

_LONGEST_SIDE = 32766  # that OpenCV remaps
_SLOWEST, _SLOW = 0.15, 0.75  # pixels per frame, against a camera at rest and against a quick one
_SLOW_SHARE = 1 / 1000  # of the shorter side, for frames large enough to show a lens's distortion
_SURELY_GROUND = 0.4  # of the pixels
_LONE = 0.2  # of the frame
_WINDOW = 5, 5
_ABOVE_NOISE = 3.0
_FAINTEST = 0.01  # of the frame's range of samples
_EXPLAINED = 0.6  # of the change may remain after following the flow
_GAP_SHARE = 1 / 40  # of the frame's shorter side; parts this close are one object


class Box(NamedTuple):
    left: int
    top: int
    width: int
    height: int


@dataclass(frozen=True, eq=False)
class Foreground:
    mask: np.ndarray  # (H, W) bool
    boxes: tuple[Box, ...]  # around the parts of the mask, largest first; none lies inside another
    is_known: bool = True  # false where the camera's motion is unknown, and then nothing is marked


@serial_opencv()
def find_foreground(
    field: MotionField,
    camera: Camera,
    current: np.ndarray,
    reference: np.ndarray,
    mask: np.ndarray | None = None,
) -> Foreground:
    """`field` and `camera` lie between the lumas `current` and `reference`. Only `mask` counts."""
    height, width = current.shape
    if max(height, width) > _LONGEST_SIDE:
        raise LimitError(
            f"a {width}x{height} frame is too long; the foreground's limit is {_LONGEST_SIDE} a side"
        )
    if not camera.is_known:
        return Foreground(np.zeros(current.shape, bool), (), is_known=False)
    if camera.support < _LONE and unchanged_ground(current, reference, mask) is not None:
        camera = replace(camera, dx=0, dy=0, rotation=0, zoom=1)  # it may follow the only thing in view
    matrix = camera.matrix if field.settings.direction == "next" else cv2.invertAffineTransform(camera.matrix)
    pixels = np.empty((height, width, 2), np.float32)
    pixels[..., 0], pixels[..., 1] = np.arange(width), np.arange(height)[:, None]
    by_camera, by_flow = cv2.transform(pixels, matrix), pixels + flow_from_field(field, current, reference)
    here, there = (filled(luma, mask).astype(np.float32) for luma in (current, reference))
    counts = np.ones(current.shape, bool) if mask is None else mask

    def sample(values: np.ndarray) -> np.ndarray:
        return values[::5, ::5][counts[::5, ::5]] if counts[::5, ::5].any() else values[counts]

    def change(places: np.ndarray) -> np.ndarray:
        moved = cv2.remap(there, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return cv2.blur(cv2.absdiff(here, moved), _WINDOW)

    unexplained = change(by_camera)
    noise = max(_ABOVE_NOISE * np.median(sample(unexplained)), _FAINTEST * float(np.ptp(here)))
    stray = np.sqrt(cv2.transform(np.square(by_flow - by_camera), np.ones((1, 2))))
    # A camera that travels moves near and far things unequally, by some share of its own speed.
    speed = np.median(np.hypot(*(sample(by_camera) - sample(pixels)).T))
    parallax = min(_ABOVE_NOISE * np.quantile(sample(stray), _SURELY_GROUND), max(speed / 2, _SLOW))
    distortion = min(_SLOWEST + speed / 4, max(_SLOW, _SLOW_SHARE * min(height, width)))
    strays = stray > max(distortion, parallax)
    was_in_view = cv2.inRange(by_camera, (-0.5, -0.5), (width - 0.5, height - 0.5)) > 0
    if mask is not None:
        was_in_view &= mask & (cv2.remap(mask.view(np.uint8), by_camera, None, cv2.INTER_NEAREST) > 0)
    moving = strays & was_in_view & (unexplained > noise) & (change(by_flow) < _EXPLAINED * unexplained)
    return _objects(moving, counts)


def _objects(moving: np.ndarray, counts: np.ndarray) -> Foreground:
    """Join nearby pixels, fill what they enclose, and drop specks."""
    gap = max(5, round(_GAP_SHARE * min(moving.shape))) | 1
    solid = cv2.morphologyEx(moving.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    joined = cv2.morphologyEx(solid, cv2.MORPH_CLOSE, np.ones((gap, gap), np.uint8))
    outlines, _ = cv2.findContours(joined, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    kept = [outline for outline in outlines if cv2.contourArea(outline) >= gap**2 / 2]
    mask = cv2.drawContours(np.zeros_like(joined), kept, -1, 1, cv2.FILLED)
    boxes: list[Box] = []
    for box in sorted(
        (Box(*cv2.boundingRect(each)) for each in kept), key=lambda box: -box.width * box.height
    ):
        if not any(_holds(larger, box) for larger in boxes):
            boxes.append(box)
    return Foreground(mask.view(bool) & counts, tuple(boxes))


def _holds(outer: Box, inner: Box) -> bool:
    right, down = inner.left - outer.left, inner.top - outer.top
    return 0 <= right <= outer.width - inner.width and 0 <= down <= outer.height - inner.height
