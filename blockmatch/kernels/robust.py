"""Non-metric distances that shrug off outliers, for blocks and for plain vectors.

Each compares two `height` x `width` windows of flat arrays, given by their start and row stride. A plain
vector is a window of one row. Samples may be of any real type; scratch arrays are float64.
"""

import math

import numpy as np

from blockmatch.kernels.jit import helper, inlined

_DTW_ROWS = 8  # rows warped side by side, since each row alone is one long chain of dependent steps


def scratch_size(height: int, width: int) -> int:
    """The length of a float64 scratch array that serves every distance here."""
    return max(height * width, (width + 1) * _DTW_ROWS)


@inlined
def _gap(a: np.ndarray, i: int, b: np.ndarray, j: int) -> float:
    # Unsigned indices spare numba's check for negative ones, which would stop the loops vectorising.
    return abs(np.float64(a[np.uint64(i)]) - np.float64(b[np.uint64(j)]))  # type: ignore[return-value]


@helper
def fractional_distance(
    a: np.ndarray, a_start: int, a_stride: int, b: np.ndarray, b_start: int, b_stride: int,
    height: int, width: int, scratch: np.ndarray,
) -> float:  # fmt: skip
    """The sum of |difference| ** 0.5: the fractional L0.5 distance before its final squaring."""
    for x in range(width):
        scratch[x] = 0.0
    # One sum per column lets the roots vectorise without reordering any addition.
    for y in range(height):
        for x in range(width):
            scratch[x] += math.sqrt(_gap(a, a_start + y * a_stride + x, b, b_start + y * b_stride + x))
    total = 0.0
    for x in range(width):
        total += scratch[x]
    return total


@helper
def median_distance(
    a: np.ndarray, a_start: int, a_stride: int, b: np.ndarray, b_start: int, b_stride: int,
    height: int, width: int, scratch: np.ndarray,
) -> float:  # fmt: skip
    """The k-th smallest |difference|, k being half the samples, rounded up."""
    for y in range(height):
        for x in range(width):
            gap = _gap(a, a_start + y * a_stride + x, b, b_start + y * b_stride + x)
            scratch[np.uint64(y * width + x)] = gap
    return _kth_smallest(scratch, height * width, (height * width + 1) // 2)


@inlined
def _kth_smallest(values: np.ndarray, count: int, k: int) -> float:
    """Bisect on the value by counting: unlike quickselect, this vectorises and never mispredicts.

    The values are not negative, so their bit patterns order as they do, and integers reduce faster.
    """
    low, high, total = np.int64(2**63 - 1), np.int64(0), 0
    for i in range(count):
        bits = np.float64(values[i]).view(np.int64)
        low, high = min(low, bits), max(high, bits)
    while low < high:
        middle = np.float64(0.5 * np.int64(low).view(np.float64) + 0.5 * np.int64(high).view(np.float64))
        pivot = max(low, min(middle.view(np.int64), high - 1))
        below, above, total = low, high, 0
        for i in range(count):
            bits = np.float64(values[i]).view(np.int64)
            total += bits <= pivot
            below = max(below, bits if bits <= pivot else low)
            above = min(above, high if bits <= pivot else bits)
        low, high = (low, below) if total >= k else (above, high)
    return np.int64(low).view(np.float64)  # type: ignore[return-value]


@helper
def dtw_distance(
    a: np.ndarray, a_start: int, a_stride: int, b: np.ndarray, b_start: int, b_stride: int,
    height: int, width: int, scratch: np.ndarray,
) -> float:  # fmt: skip
    """Dynamic time warping, summed over rows: each row gives the root of its cheapest warp's squared error."""
    total = 0.0
    for top in range(0, height, _DTW_ROWS):
        rows = min(_DTW_ROWS, height - top)
        # Scratch holds one line of the warping table per row, interleaved, and then each row's diagonal.
        diagonal = width * rows
        for cell in range(diagonal):
            scratch[cell] = math.inf
        for i in range(width):
            for j in range(width):
                for row in range(rows):
                    y, cell = top + row, np.uint64(j * rows + row)
                    gap = _gap(a, a_start + y * a_stride + i, b, b_start + y * b_stride + j)
                    above = scratch[cell]
                    if j > 0:
                        left = scratch[np.uint64((j - 1) * rows + row)]
                        cheapest = min(min(above, scratch[np.uint64(diagonal + row)]), left)
                    else:
                        cheapest = above if i > 0 else 0.0
                    scratch[np.uint64(diagonal + row)] = above
                    scratch[cell] = gap * gap + cheapest
        for row in range(rows):
            total += math.sqrt(scratch[diagonal - rows + row])
    return total
