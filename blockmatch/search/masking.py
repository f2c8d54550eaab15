"""Leaving out of a search what is no part of the picture: the blocks under a mask, and hot pixels."""

from collections.abc import Sequence

import numpy as np

from blockmatch.search.grid import Grid
from blockmatch.search.prepared import PreparedFrame
from blockmatch.util.masks import both

_MOST_HIDDEN = 1 / 8  # of a block's pixels, so that a dead pixel or column does not cost its block
_MOST_HOT, _HOT = 0.025, 1.5  # of the pixels; and times the range of the others


def masked_blocks(grid: Grid, frames: Sequence[PreparedFrame]) -> np.ndarray | None:
    """(rows, cols) bool: the blocks with too many pixels that any frame masks. None without a mask."""
    mask = None
    for frame in frames:
        mask = both(mask, frame.mask)
    if mask is None:
        return None
    xs, ys = grid.starts()
    strips = mask[ys[:, None] + np.arange(grid.block)].sum(axis=1, dtype=np.uint8)
    counts = strips[:, xs[:, None] + np.arange(grid.block)].sum(axis=-1)
    return counts < (1 - _MOST_HIDDEN) * grid.block**2


def stilled(
    current: PreparedFrame, reference: PreparedFrame, grid: Grid, masked: np.ndarray
) -> PreparedFrame:
    """The current frame, with the reference's pixels wherever there are only masked blocks.

    Searches spend their effort by the frame's mean cost, which what a mask hides must not raise.
    """
    (xs, ys), (height, width) = grid.starts(), grid.frame_shape
    strips, is_used = np.zeros((len(ys), width), bool), np.zeros((height, width), bool)
    # Blocks flush with the edge share their start, and their verdict too.
    for col in range(grid.block):
        strips[:, xs + col] |= ~masked
    for row in range(grid.block):
        is_used[ys + row] |= strips
    return current.with_luma(np.where(is_used, current.luma, reference.luma))


def without_hot_pixels(frames: Sequence[PreparedFrame]) -> list[PreparedFrame] | None:
    """Level the sharp spots that outshine the rest in every frame, if any. They would hold blocks still."""
    tones = frames[0].tones()
    darkest, usual = tones.usual_range[0], tones.sorted[-1 - int(_MOST_HOT * len(tones.sorted))]
    limit = int(darkest + _HOT * max(usual - darkest, 1))
    if limit >> frames[0].bit_depth or any(frame.luma.max() <= limit for frame in frames):
        return None
    from blockmatch.kernels.picture.hot_pixels import level_clusters

    lumas = np.stack([frame.luma for frame in frames])
    is_bright = lumas.min(axis=0) > limit
    if not level_clusters(lumas, is_bright, np.flatnonzero(is_bright), darkest):
        return None
    return [frame.with_luma(luma) for frame, luma in zip(frames, lumas, strict=True)]
