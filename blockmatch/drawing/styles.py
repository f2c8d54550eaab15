"""Pictures of motion and of predictions, as RGB arrays."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike

from blockmatch.checks import check_choice, check_number
from blockmatch.drawing.contrast import Contrast
from blockmatch.drawing.moving import flow_on_screen, motion_on_screen, with_plain_motion
from blockmatch.errors import InputError, SettingsError
from blockmatch.io.frame import Frame
from blockmatch.motion.estimation import as_levels
from blockmatch.motion.quality import psnr_of_error
from blockmatch.motion.warping import checked_flow
from blockmatch.pictures.arrows import draw_arrows
from blockmatch.pictures.blocks import colour_picture
from blockmatch.pictures.labels import add_caption
from blockmatch.pictures.outlines import draw_outlines
from blockmatch.pictures.screen_motion import fitted_scale
from blockmatch.pictures.stills import resized
from blockmatch.search.field import MotionField, checked_field
from blockmatch.stream.step import Step
from blockmatch.util.luma import as_picture
from blockmatch.util.masks import without_nan

STYLES = ("arrows", "color", "residual", "compare", "blocks")

_OVER_FRAME = ("arrows", "blocks")
_RESIDUAL_SCALE = 32  # levels, as shown
_FLOW_SPACING = 4  # pixels between the vectors that arrows are chosen from
_MID_GREY = 128
_LARGEST_GRID = (2160, 3840)  # common players stop at 4K


def draw(
    motion: Step | MotionField | np.ndarray, frame: ArrayLike | None = None, *, style: str = "arrows",
    scale: float | None = None, baseline: Step | None = None,
) -> np.ndarray:  # fmt: skip
    """Return a new (H, W, 3) uint8 RGB picture of a step, a field or an (H, W, 2) flow.

    Args:
        frame: The grey or RGB picture under the arrows. By default a step's own, or else plain grey.
        style: `arrows` or `color`; for a field also `blocks`; for a step also `residual` or `compare`.
        scale: The speed of a full-length arrow or a pure colour, or the error that is drawn as white.
        baseline: For `compare`, the same frame's step from another search. By default, no motion.

    Example:
        >>> bm.draw(next(bm.predict("samples/sample.mp4", preset="motion")), style="color").shape
        (360, 640, 3)
    """
    check_style(style, scale)
    if not (isinstance(motion, Step | MotionField) or getattr(motion, "shape", ())[2:] == (2,)):
        found = getattr(motion, "shape", type(motion).__name__)
        raise InputError(
            f"draw takes a Step or a MotionField first, or a flow of shape (H, W, 2), not {found}"
        )
    if frame is not None and style not in _OVER_FRAME:
        raise SettingsError(f"only arrows and blocks are drawn over a frame, not the {style} style")
    if baseline is not None and style != "compare":
        raise SettingsError(f"a baseline applies to the compare style, not to {style}")
    if isinstance(motion, Step) and frame is None and style != "color":
        return draw_step(motion, baseline, style, scale, Contrast.fitting(motion.matched[:2]))
    if style == "blocks" and isinstance(motion, Step | MotionField):
        field = motion.field if isinstance(motion, Step) else motion
        return _outlined(_backdrop(frame, field.frame_shape), field)
    if style not in ("arrows", "color"):
        raise InputError(
            f"the {style} style needs a step from predict, since a field or a flow holds no frames"
        )
    if isinstance(motion, Step | MotionField):
        moving = motion_on_screen(motion)
    else:
        moving = flow_on_screen(checked_flow(motion), 1 if style == "color" else _FLOW_SPACING)
    if style == "color":
        return colour_picture(moving, scale or fitted_scale([moving]))
    picture = _backdrop(frame, moving.frame_shape)
    draw_arrows(picture, with_plain_motion(moving, motion) if isinstance(motion, Step) else moving, scale)
    return picture


def draw_step(
    step: Step, baseline: Step | None, style: str, scale: float | None, contrast: Contrast
) -> np.ndarray:
    """In one of the styles that show its frame."""
    if style == "residual":
        return add_caption(_residual(step, scale, contrast), _error_caption(step, scale))
    if style == "compare":
        return _comparison(step, baseline, scale, contrast)
    picture = contrast.rgb(step.matched[0])
    if style == "blocks":
        return _outlined(picture, step.field)
    draw_arrows(picture, with_plain_motion(motion_on_screen(step), step), scale)
    return picture


def check_style(style: str, scale: float | None) -> None:
    check_choice("style", style, STYLES)
    check_number("scale", scale, 0.001, 1_000_000)
    if style == "blocks" and scale is not None:
        raise SettingsError("scale does not apply to the blocks style")


def without_prediction(style: str, picture: np.ndarray) -> np.ndarray:
    """What a video shows for a frame that has no vectors, such as its first."""
    if style in _OVER_FRAME:
        return picture
    blank = np.full_like(picture, 255 if style == "color" else _MID_GREY)
    if style == "compare":
        return _grid([(picture, "real"), *[(blank, "not predicted")] * 3])
    return add_caption(blank, "not predicted")


def _backdrop(frame: ArrayLike | None, shape: tuple[int, int]) -> np.ndarray:
    if frame is None:
        return np.full((*shape, 3), 64, np.uint8)
    if (picture := as_picture(frame)).shape[:2] != shape:
        (height, width), (rows, cols) = shape, picture.shape[:2]
        raise InputError(f"the motion is for {width}x{height} frames, not {cols}x{rows}")
    if picture.ndim == 3 and picture.dtype == np.uint8:  # as it is to be shown; its luma would take longer
        return picture.copy()
    (levels,), _ = as_levels([without_nan(picture)[0]], None)
    shown = Frame.from_array(levels, 0, 0, 0)
    return Contrast.fitting([shown]).rgb(shown)


def _outlined(picture: np.ndarray, field: MotionField) -> np.ndarray:
    grid, sizes = field.grid, checked_field(field)[0].sizes
    draw_outlines(picture, np.full(grid.shape, grid.spacing) if sizes is None else sizes, grid.spacing)
    return picture


def _residual(step: Step, scale: float | None, contrast: Contrast) -> np.ndarray:
    """Mid-grey where the prediction is right, and lighter where the real frame is brighter."""
    gain = 127 / (scale or _RESIDUAL_SCALE) * contrast.gain(step.matched[0])
    grey = cv2.addWeighted(step.frame, gain, step.predicted, -gain, _MID_GREY, dtype=cv2.CV_8U)
    return cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)


def _decibels(psnr: float) -> str:
    return f"{psnr:.2f} dB" if math.isfinite(psnr) else "perfect"


def _error_caption(step: Step, scale: float | None) -> str:
    return f"error ±{scale or _RESIDUAL_SCALE:g}: {_decibels(step.psnr)}"


def _comparison(step: Step, baseline: Step | None, scale: float | None, contrast: Contrast) -> np.ndarray:
    def panel(each: Step) -> tuple[np.ndarray, str]:
        settings = each.field.settings
        name = settings.method + (" forecast" if settings.forecast else "")
        return contrast.rgb(each.matched[0], each.predicted_planes()), f"{name}: {_decibels(each.psnr)}"

    if baseline is None:
        still = psnr_of_error(step.still_mse, step.bit_depth)
        other = contrast.rgb(step.matched[1]), f"no motion: {_decibels(still)}"
    elif isinstance(baseline, Step) and (baseline.index, baseline.frame.shape) == (
        step.index,
        step.frame.shape,
    ):
        other = panel(baseline)
    else:
        raise InputError(f"the baseline must be a step for the same frame, {step.index}")
    error = _residual(step, scale, contrast), _error_caption(step, scale)
    return _grid([(contrast.rgb(step.matched[0]), "real"), panel(step), other, error])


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
