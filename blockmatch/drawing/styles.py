"""Pictures of motion and of predictions, as RGB arrays."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike

from blockmatch.checks import check_choice, check_number
from blockmatch.errors import InputError, SettingsError
from blockmatch.io.frame import ArrayPicture
from blockmatch.motion.estimation import as_levels
from blockmatch.motion.quality import psnr_of_error
from blockmatch.pictures.arrows import draw_arrows
from blockmatch.pictures.blocks import colour_picture
from blockmatch.pictures.labels import add_caption
from blockmatch.pictures.screen_motion import ScreenMotion, fitted_scale
from blockmatch.pictures.stills import resized
from blockmatch.search.field import MotionField, checked_field
from blockmatch.stream.step import Step
from blockmatch.util.luma import as_samples

STYLES = ("arrows", "color", "residual", "compare")

_RESIDUAL_SCALE = 32  # 8-bit levels
_MID_GREY = 128
_LARGEST_GRID = (2160, 3840)  # common players stop at 4K


def draw(
    motion: Step | MotionField, frame: ArrayLike | None = None, *, style: str = "arrows",
    scale: float | None = None, baseline: Step | None = None,
) -> np.ndarray:  # fmt: skip
    """Return a new (H, W, 3) uint8 RGB picture of a step or a field.

    Args:
        frame: The grey or RGB picture under the arrows. By default the step's own, or plain grey for a field.
        style: `arrows` or `color`; for a step also `residual` or `compare`.
        scale: The speed of a full-length arrow or a pure colour, or the error that is drawn as white.
        baseline: For `compare`, the same frame's step from another search. By default, no motion.

    Example:
        >>> bm.draw(next(bm.predict("samples/sample.mp4", preset="motion")), style="color").shape
        (360, 640, 3)
    """
    check_style(style, scale)
    if not isinstance(motion, Step | MotionField):
        raise InputError(f"draw takes a Step or a MotionField first, not {type(motion).__name__}")
    if frame is not None and style != "arrows":
        raise SettingsError(f"only arrows are drawn over a frame, not the {style} style")
    if baseline is not None and style != "compare":
        raise SettingsError(f"a baseline applies to the compare style, not to {style}")
    if style == "color":
        moving = motion_on_screen(motion)
        return colour_picture(moving, scale or fitted_scale([moving]))
    if style == "arrows":
        field = motion.field if isinstance(motion, Step) else motion
        picture = _backdrop(motion, field, frame)
        draw_arrows(picture, motion_on_screen(motion), scale)
        return picture
    if not isinstance(motion, Step):
        raise InputError(f"the {style} style needs a step from predict, since a field holds no frames")
    if style == "residual":
        return add_caption(_residual(motion, scale), _error_caption(motion, scale))
    return _comparison(motion, baseline, scale)


def check_style(style: str, scale: float | None) -> None:
    check_choice("style", style, STYLES)
    check_number("scale", scale, 0.001, 1_000_000)


def motion_on_screen(motion: Step | MotionField) -> ScreenMotion:
    field, references, _ = checked_field(motion.field if isinstance(motion, Step) else motion)
    if not isinstance(motion, Step):
        return field.on_screen()
    if references > len(motion.reference_frames):
        raise InputError(
            f"the field uses {references} references, but its step has {len(motion.reference_frames)}"
        )
    return field.on_screen([index - motion.index for index in motion.reference_frames])


def without_prediction(style: str, picture: np.ndarray) -> np.ndarray:
    """What a video shows for a frame that has no vectors, such as its first."""
    if style == "arrows":
        return picture
    blank = np.full_like(picture, 255 if style == "color" else _MID_GREY)
    if style == "compare":
        return _grid([(picture, "real"), *[(blank, "not predicted")] * 3])
    return add_caption(blank, "not predicted")


def _backdrop(motion: Step | MotionField, field: MotionField, frame: ArrayLike | None) -> np.ndarray:
    if frame is None:
        return (
            motion.source.rgb()
            if isinstance(motion, Step)
            else np.full((*field.frame_shape, 3), 64, np.uint8)
        )
    is_bytes = getattr(frame, "dtype", None) == np.uint8
    depth = None if is_bytes else field.bit_depth
    picture = ArrayPicture(*as_samples(as_levels([frame], depth)[0][0], depth)).rgb()
    if picture.shape[:2] != field.frame_shape:
        (height, width), (rows, cols) = field.frame_shape, picture.shape[:2]
        raise InputError(f"the field is for {width}x{height} frames, not {cols}x{rows}")
    return picture


def _residual(step: Step, scale: float | None) -> np.ndarray:
    """Mid-grey where the prediction is right, and lighter where the real frame is brighter."""
    gain = 127 / (scale or _RESIDUAL_SCALE) / (1 << (step.bit_depth - 8))
    grey = cv2.addWeighted(step.frame, gain, step.predicted, -gain, _MID_GREY, dtype=cv2.CV_8U)
    return cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)


def _decibels(psnr: float) -> str:
    return f"{psnr:.2f} dB" if math.isfinite(psnr) else "perfect"


def _error_caption(step: Step, scale: float | None) -> str:
    return f"error ±{scale or _RESIDUAL_SCALE:g}: {_decibels(step.psnr)}"


def _comparison(step: Step, baseline: Step | None, scale: float | None) -> np.ndarray:
    from blockmatch.io.write.picture_writers import rgb_of_planes

    def panel(each: Step) -> tuple[np.ndarray, str]:
        settings = each.field.settings
        name = settings.method + (" forecast" if settings.forecast else "")
        return rgb_of_planes(each.predicted_planes(), each.source), f"{name}: {_decibels(each.psnr)}"

    if baseline is None:
        still = psnr_of_error(step.still_mse, step.bit_depth)
        other = step.references[0].rgb(), f"no motion: {_decibels(still)}"
    elif isinstance(baseline, Step) and (baseline.index, baseline.frame.shape) == (
        step.index,
        step.frame.shape,
    ):
        other = panel(baseline)
    else:
        raise InputError(f"the baseline must be a step for the same frame, {step.index}")
    error = _residual(step, scale), _error_caption(step, scale)
    return _grid([(step.source.rgb(), "real"), panel(step), other, error])


def _grid(panels: Sequence[tuple[np.ndarray, str]]) -> np.ndarray:
    """Two by two, which keeps the clip's shape."""
    height, width = panels[0][0].shape[:2]
    zoom = min(
        1, *(most / 2 / side for most, side in zip(_LARGEST_GRID, sorted((height, width)), strict=True))
    )
    height, width = max(1, round(height * zoom)), max(1, round(width * zoom))
    grid = np.empty((2 * height, 2 * width, 3), np.uint8)
    for number, (picture, caption) in enumerate(panels):
        cell = grid[number // 2 * height :, number % 2 * width :][:height, :width]
        cell[:] = resized(picture, width, height)
        add_caption(cell, caption)
    return grid
