"""SSIM (Wang, Bovik, Sheikh and Simoncelli, 2004), a tile at a time so that all scratch stays in cache.

In terms of the sum s and difference d of two samples, both of SSIM's factors are (S - D + 2C) / (S + D + 2C),
where S and D are the squared means of s and d for luminance, and their variances for structure. That takes
four Gaussian filters where the usual form takes five.
"""

import numpy as np

from blockmatch.kernels.core.floats import LANES, over
from blockmatch.kernels.core.jit import lean_kernel
from blockmatch.kernels.core.simd import F32, I32, Code, Memory, Value, stack_array, vector_code

WINDOW = 11
REACH = WINDOW // 2
LEAST_WIDTH = LANES + WINDOW - 1

_GAUSSIAN = np.exp(-0.5 * (np.arange(-REACH, REACH + 1) / 1.5) ** 2)
_WEIGHTS = (_GAUSSIAN / _GAUSSIAN.sum()).tolist()
_LUMINANCE_FLOOR, _STRUCTURE_FLOOR = 2 * 0.01**2, 2 * 0.03**2  # 2C, for a peak of 1
_TILE_ROWS = 96
_ROW_LENGTH = 4 * LANES  # a tile's row holds s, d and their squares, filtered across
_TILE_LENGTH = (_TILE_ROWS + WINDOW - 1) * _ROW_LENGTH


def _filtered(taps: list[Value]) -> Value:
    pairs = [(taps[n] + taps[-1 - n]) * _WEIGHTS[n] for n in range(REACH)]
    return sum(pairs, taps[REACH] * _WEIGHTS[REACH])


@vector_code
def _filter_across(
    code: Code, tile: Memory, row: Value, a: Memory, b: Memory, at: Value, peak: Value
) -> None:
    def terms(offset: int) -> list[Value]:
        first, second = (plane.load(at + offset, LANES).to(I32).to(F32) for plane in (a, b))
        total, difference = first + second - peak, first - second  # centred, for precise variances
        return [total, difference, total * total, difference * difference]

    for number, (left, right) in enumerate(zip(terms(0), terms(WINDOW - 1), strict=True)):
        lanes = [*range(LANES), *range(2 * LANES - WINDOW + 1, 2 * LANES)]
        taps = [left.pick(lanes[tap : tap + LANES], right) for tap in range(WINDOW)]
        tile.store(row * _ROW_LENGTH + number * LANES, _filtered(taps))


@vector_code
def _add_scores(
    code: Code, totals: Memory, tile: Memory, row: Value, mask: Memory, at: Value, peak: Value
) -> None:
    total, difference, total_squared, difference_squared = (
        _filtered([tile.load((row + tap) * _ROW_LENGTH + number * LANES, LANES) for tap in range(WINDOW)])
        for number in range(4)
    )
    gap = difference * difference
    level = (total + peak) * (total + peak) + peak * peak * _LUMINANCE_FLOOR
    spread = total_squared - total * total + peak * peak * _STRUCTURE_FLOOR
    noise = difference_squared - gap
    scores = over((level - gap) * (spread - noise), (level + gap) * (spread + noise))
    totals.store(0, totals.load(0, LANES) + mask.load(at, LANES).at_most(0).select(scores.like(0.0), scores))


@lean_kernel
def sum_ssim(a: np.ndarray, b: np.ndarray, peak: float, mask: np.ndarray, width: int) -> float:
    """The sum over whole windows whose top left corner is set in `mask`, of which one row may stand for all.

    The arrays are flat and `width` wide, which is `LEAST_WIDTH` or more.
    """
    tile, totals = stack_array(_TILE_LENGTH, np.float32), stack_array(LANES, np.float32)
    rows, cols, total = len(a) // width - WINDOW + 1, width - WINDOW + 1, 0.0
    pitch = width if len(mask) > width else 0
    for top in range(0, rows, _TILE_ROWS):
        height = min(_TILE_ROWS, rows - top)
        for first in range(0, cols, LANES):
            left = min(first, cols - LANES)  # the last tile overlaps the one before
            for row in range(height + WINDOW - 1):
                _filter_across(tile, row, a, b, (top + row) * width + left, peak)
            for lane in range(LANES):
                totals[lane] = 0
            for row in range(height):
                _add_scores(totals, tile, row, mask, (top + row) * pitch + left, peak)
            for lane in range(first - left, LANES):
                total += totals[lane]
    return total
