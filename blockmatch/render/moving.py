"""Moving every channel of a frame alike."""

from dataclasses import replace

import numpy as np

from blockmatch.io.frame import Frame
from blockmatch.kernels.core.floats import LANES
from blockmatch.kernels.render.affine import STEEPEST, warp_gently
from blockmatch.motion.warping import subsampling, warp_plane
from blockmatch.render.channels import channels_of, with_channels
from blockmatch.search.prepared import read_only_flat


def moved_frame(frame: Frame, motion: np.ndarray, masks_border: bool = False) -> Frame:
    """`motion` is as for `warp_plane`. Edges repeat; `masks_border` takes what they fill out of the mask."""
    shape = frame.luma.shape
    planes = [_moved_plane(plane, motion, shape, frame.bit_depth) for plane in channels_of(frame)]

    def move_mask(mask: np.ndarray, fill: int | None = None) -> np.ndarray:
        return warp_plane(mask.view(np.uint8) * np.uint8(255), motion, fill=fill) > 127

    moved = with_channels(frame, planes, move_mask)
    if not masks_border:
        return moved
    return replace(moved, mask=move_mask(np.ones(shape, bool) if frame.mask is None else frame.mask, fill=0))


def _moved_plane(plane: np.ndarray, motion: np.ndarray, shape: tuple[int, ...], bit_depth: int) -> np.ndarray:
    if motion.ndim == 2 and plane.shape[1] >= LANES:
        (down, across), ((a, b, c), (d, e, f)) = subsampling(plane.shape, shape), motion.tolist()
        x, y = (across - 1) / 2, (down - 1) / 2  # of the first sample, among the luma's
        c, f = (a * x + b * y + c - x) / across, (d * x + e * y + f - y) / down
        b, d = b * down / across, d * across / down
        if abs(a - 1) <= STEEPEST and abs(d) <= STEEPEST * a:
            flat, peak = read_only_flat(plane), 2.0**bit_depth - 1
            return warp_gently(flat, plane.shape[1], a, b, c, d, e, f, peak).reshape(plane.shape)
    return warp_plane(plane, motion, shape, bit_depth=bit_depth)
