"""Bars that stay put while the picture moves under them, such as a toolbar or a letterbox."""

from collections.abc import Sequence

import numpy as np

_MOVING_SHARE, _LEAST_MOVE = 0.1, 2  # of the blocks, and in pixels
_SLIGHT = 0.04  # of the frames' range
_UNCHANGED, _EDGE = 0.97, 0.5  # of a bar's pixels in each row, and of those along its edge
_SMALLEST, _THINNEST = 32, 8  # pixels: of the picture between bars, and of a bar


def find_bars(lumas: Sequence[np.ndarray], span: float, seeds: np.ndarray) -> list[tuple[int, int]]:
    """Their depths at the top and bottom, and at the left and right; 0 where nothing moves that way."""
    bars = []
    for axis, length in enumerate(lumas[0].shape):
        moves = abs(seeds[..., 1 - axis]) >= _LEAST_MOVE
        if length >= 3 * _SMALLEST and np.count_nonzero(moves) > _MOVING_SHARE * moves.size:
            first, second = (each.swapaxes(0, axis)[:, ::4] for each in lumas)
            bars.append((_bar_depth(first, second, span), _bar_depth(first[::-1], second[::-1], span)))
        else:
            bars.append((0, 0))
    return bars


def fade_bars(
    plane: np.ndarray, other: np.ndarray, window: Sequence[slice], share: float, span: float
) -> None:
    """Outside the window, go a `share` of the way to slight changes. Others, as a clock's, would ghost."""
    rows, cols = window
    for bar in np.s_[: rows.start], np.s_[rows.stop :], np.s_[rows, : cols.start], np.s_[rows, cols.stop :]:
        if not np.array_equal(plane[bar], other[bar]):
            change = np.subtract(other[bar], plane[bar], dtype=np.float32)
            plane[bar] = plane[bar] + np.rint(share * change * (abs(change) <= _SLIGHT * span))


def _bar_depth(first: np.ndarray, second: np.ndarray, span: float) -> int:
    """How many of the top rows are unchanged, up to the last edge right across both frames."""
    line, slight = first[_THINNEST - 1].astype(np.int32), _SLIGHT * span
    if np.count_nonzero(abs(line - second[_THINNEST - 1]) <= slight) < (enough := _UNCHANGED * len(line)):
        return 0  # as on most frames
    upper = np.array([each[: len(each) // 3] for each in (first, second)], np.int32)
    depth = np.append((abs(upper[0] - upper[1]) <= slight).sum(axis=1) >= enough, False).argmin()
    steps = abs(np.diff(upper[:, _THINNEST - 1 : depth + 1], axis=1))
    edges = np.flatnonzero((steps > slight).mean(axis=2).min(axis=0) > _EDGE)
    return int(edges[-1]) + _THINNEST if len(edges) else 0
