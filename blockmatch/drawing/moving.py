"""What moves on screen, from a step, a field or a flow."""

import math

import cv2
import numpy as np

from blockmatch.errors import InputError
from blockmatch.kernels.picture.area import area_means
from blockmatch.motion.flow import grow_flow
from blockmatch.motion.warping import warp_plane
from blockmatch.pictures.screen_motion import ScreenMotion
from blockmatch.search.field import MotionField, checked_field
from blockmatch.stream.step import Step

_UNKNOWN_FLOW = 1e9  # as in .flo files
_THUMBNAIL_SIDE = 128  # of a square frame
_WINDOW, _OWN_WINDOW = 7, 3  # thumbnail pixels
_EXPLAINED = 0.7  # the share of a change that motion must account for
_LEAST_CHANGE, _LEAST_DETAIL = 0.03, 0.005  # in standard deviations of the frame


def motion_on_screen(motion: Step | MotionField) -> ScreenMotion:
    field, references, _ = checked_field(motion.field if isinstance(motion, Step) else motion)
    if not isinstance(motion, Step):
        return field.on_screen()
    if references > len(motion.reference_frames):
        raise InputError(
            f"the field uses {references} references, but its step has {len(motion.reference_frames)}"
        )
    return field.on_screen([index - motion.index for index in motion.reference_frames])


def flow_on_screen(flow: np.ndarray, spacing: int) -> ScreenMotion:
    """Every `spacing`th pixel, as if it were a block."""
    motion = flow[::spacing, ::spacing]
    known = abs(motion).max(axis=-1) < _UNKNOWN_FLOW
    centres = np.moveaxis(np.indices(known.shape, np.float32)[::-1], 0, -1) * spacing
    return ScreenMotion(
        np.where(known[..., None], motion, np.nan), known, centres, spacing, flow.shape[:2], "px"
    )


def with_plain_motion(moving: ScreenMotion, step: Step) -> ScreenMotion:
    """Fill in the blocks that plainly move, though they are too blurred or smooth to be trusted."""
    flow, is_plain = _thumbnail_flow(*step.lumas)
    zoom = np.divide(moving.frame_shape, is_plain.shape)[::-1]
    x, y = np.moveaxis((moving.centres / zoom).astype(int), -1, 0)
    vectors, settings = flow[y, x] * zoom, step.field.settings
    is_new = is_plain[y, x] & ~moving.trusted & ~np.isnan(moving.speeds)
    is_new &= abs(vectors).max(axis=-1) <= settings.reach(*moving.frame_shape)
    if not is_new.any() or step.cut:
        return moving
    vectors /= step.reference_frames[0] - step.index if settings.fixed_frame is None else -1
    return moving._replace(
        motion=np.where(is_new[..., None], vectors, moving.motion), trusted=moving.trusted | is_new
    )


def _thumbnail_flow(*lumas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flow between small copies of two frames, and where it explains how they differ."""
    height, width = lumas[0].shape
    shrink = max(2, math.sqrt(height * width) / _THUMBNAIL_SIDE)
    shape = math.ceil(height / shrink), math.ceil(width / shrink)
    first, second = (area_means(luma, (0, 0, width, height), shape) for luma in lumas)
    flow = grow_flow(first, second, max(shape))
    # As changes from their own means, so that a fade or an offset is no motion.
    first, second = (
        (each - each.mean()).astype(np.float32) / max(float(each.std()), 0.5) for each in (first, second)
    )
    still, moved = (_local_variance(first - each, _WINDOW) for each in (second, warp_plane(second, flow)))
    has_detail = _local_variance(first, _OWN_WINDOW) > _LEAST_DETAIL**2
    return flow, has_detail & (moved < (1 - _EXPLAINED) * still) & (still > _LEAST_CHANGE**2)


def _local_variance(plane: np.ndarray, side: int) -> np.ndarray:
    return cv2.blur(plane * plane, (side, side)) - cv2.blur(plane, (side, side)) ** 2
