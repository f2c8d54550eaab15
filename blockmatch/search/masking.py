"""Leaving the blocks under a mask out of a search."""

from collections.abc import Sequence

import numpy as np

from blockmatch.search.grid import Grid
from blockmatch.search.prepared import PreparedFrame
from blockmatch.util.masks import both

_MOST_HIDDEN = 1 / 8  # of a block's pixels, so that a dead pixel or column does not cost its block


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
