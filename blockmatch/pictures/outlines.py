"""The edges of a frame's blocks."""

import numpy as np

_INK = np.array((255, 224, 0), np.uint8)
_SIDE_PER_THICKNESS = 1080


def draw_outlines(picture: np.ndarray, sizes: np.ndarray, spacing: int) -> None:
    """Line the top and left of each block, in place. `sizes` holds the side of the block over each cell."""
    thickness = max(1, min(min(picture.shape[:2]) // _SIDE_PER_THICKNESS, spacing // 4))
    for view, sides in ((picture, sizes), (picture.swapaxes(0, 1), sizes.T)):
        is_edge = np.arange(len(sides))[:, None] * spacing % sides == 0
        is_edge = is_edge.repeat(spacing, axis=1)[:, : view.shape[1]]
        for offset in range(thickness):
            lines = view[offset::spacing]
            lines[is_edge[: len(lines)]] = _INK
