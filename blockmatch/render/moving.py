"""Moving every channel of a frame alike."""

from dataclasses import replace

import numpy as np

from blockmatch.io.frame import Frame
from blockmatch.motion.warping import warp_plane
from blockmatch.render.channels import channels_of, with_channels


def moved_frame(frame: Frame, motion: np.ndarray, masks_border: bool = False) -> Frame:
    """`motion` is as for `warp_plane`. Edges repeat; `masks_border` takes what they fill out of the mask."""
    shape = frame.luma.shape
    planes = [warp_plane(plane, motion, shape, bit_depth=frame.bit_depth) for plane in channels_of(frame)]

    def move_mask(mask: np.ndarray, fill: int | None = None) -> np.ndarray:
        return warp_plane(mask.view(np.uint8) * np.uint8(255), motion, fill=fill) > 127

    moved = with_channels(frame, planes, move_mask)
    if not masks_border:
        return moved
    return replace(moved, mask=move_mask(np.ones(shape, bool) if frame.mask is None else frame.mask, fill=0))
