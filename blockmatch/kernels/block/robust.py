"""Non-metric distances that shrug off outliers, for blocks and for plain vectors.

Each compares two `height` x `width` windows of flat arrays, given by their start and row stride. A plain
vector is a window of one row. Samples may be of any real type; scratch arrays are float64.
"""

import math

import numpy as np

from blockmatch.kernels.core.jit import helper, inlined


def scratch_size(height: int, width: int) -> int:
    """The length of a float64 scratch array that serves every distance here."""
    return (5 * width + 3) * height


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
            total += 1 if bits <= pivot else 0
            below = max(below, bits if bits <= pivot else low)
            above = min(above, high if bits <= pivot else bits)
        low, high = (low, below) if total >= k else (above, high)
    return np.int64(low).view(np.float64)  # type: ignore[return-value]


@helper
def dtw_distance(
    a: np.ndarray, a_start: int, a_stride: int, b: np.ndarray, b_start: int, b_stride: int,
    height: int, width: int, scratch: np.ndarray,
) -> float:  # fmt: skip
    """Dynamic time warping, summed over rows: each gives the root of its cheapest warp's squared error."""
    # The cells of one anti-diagonal do not depend on each other, so a single vector loop fills that
    # diagonal for all rows. Scratch holds `a` and the mirrored `b`, column by column, then three diagonals.
    size, line = height * width, height * (width + 1)
    for y in range(height):
        for x in range(width):
            scratch[np.uint64(x * height + y)] = a[np.uint64(a_start + y * a_stride + x)]
            scratch[np.uint64(2 * size - (x + 1) * height + y)] = b[np.uint64(b_start + y * b_stride + x)]
    older, old, new = 2 * size, 2 * size + line, 2 * size + 2 * line
    for cell in range(3 * line):
        scratch[np.uint64(older + cell)] = math.inf
    for y in range(height):
        scratch[old + height + y] = _gap(scratch, y, scratch, 2 * size - height + y) ** 2
    for diagonal in range(1, 2 * width - 1):
        first, last = max(0, diagonal - width + 1) * height, min(diagonal + 1, width) * height
        mirror = 2 * size - (diagonal + 1) * height
        _warp_diagonal(
            scratch[first:], scratch[mirror + first :], scratch[older + first :], scratch[old + first :],
            scratch[old + first + height :], scratch[new + first + height :], last - first,
        )  # fmt: skip
        older, old, new = old, new, older
    total = 0.0
    for y in range(height):
        total += math.sqrt(scratch[old + size + y])
    return total


@inlined
def _warp_diagonal(
    a: np.ndarray, b: np.ndarray, corner: np.ndarray, above: np.ndarray, left: np.ndarray,
    out: np.ndarray, count: int,
) -> None:  # fmt: skip
    for i in range(count):
        cheapest = above[i] if above[i] < left[i] else left[i]
        out[i] = (a[i] - b[i]) ** 2 + (corner[i] if corner[i] < cheapest else cheapest)
