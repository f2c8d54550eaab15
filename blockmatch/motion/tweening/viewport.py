"""The part of two frames that moves under bars which stay put, such as a toolbar or a letterbox."""

from collections.abc import Sequence

import numpy as np

_MOVING_SHARE, _LEAST_MOVE = 0.1, 2  # of the blocks, and in pixels
_SLIGHT = 0.04  # of the frames' range
_UNCHANGED, _EDGE = 0.97, 0.5  # of a bar's pixels in each row, and of those along its edge
_SMALLEST, _THINNEST = 32, 8  # pixels: of a viewport, and of a bar


def find_viewport(
    lumas: Sequence[np.ndarray], span: float, seeds: np.ndarray
) -> list[tuple[int, int]] | None:
    """Its start and end, down and then across, on multiples of 4; or None if nothing moves under a bar."""
    viewport, has_bar = [], False
    for axis, length in enumerate(lumas[0].shape):
        start, end, moves = 0, length, seeds[..., 1 - axis]
        if (
            length >= 3 * _SMALLEST
            and np.count_nonzero(abs(moves) >= _LEAST_MOVE) > _MOVING_SHARE * moves.size
        ):
            first, second = (each.swapaxes(0, axis)[:, ::4] for each in lumas)
            before, after = (_bar_depth(first[::way], second[::way], _SLIGHT * span) for way in (1, -1))
            start, end = before + 3 & -4, length - after & -4 if after else length
        viewport.append((start, end))
        has_bar |= end - start < length
    return viewport if has_bar else None


def _bar_depth(first: np.ndarray, second: np.ndarray, slight: float) -> int:
    """How many of the top rows are unchanged, up to the last edge right across them."""
    line = first[_THINNEST - 1].astype(np.int32)
    if np.count_nonzero(abs(line - second[_THINNEST - 1]) <= slight) < (enough := _UNCHANGED * len(line)):
        return 0  # as on most frames
    upper = first[: len(first) // 3].astype(np.int32)
    depth = np.append((abs(upper - second[: len(upper)]) <= slight).sum(axis=1) >= enough, False).argmin()
    steps = abs(np.diff(upper[_THINNEST - 1 : depth + 1], axis=0))
    edges = np.flatnonzero(np.mean(steps > slight, axis=1) > _EDGE)
    return int(edges[-1]) + _THINNEST if len(edges) else 0
