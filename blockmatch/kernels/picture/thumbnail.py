"""A frame's detail at a small fixed size, for telling scenes apart."""

import numpy as np

from blockmatch.kernels.core.jit import kernel, lean_kernel

MID_GREY = 128
_SWING = 100
_SAMPLED_SIDE = 32


@lean_kernel
def least_variance(first: np.ndarray, second: np.ndarray) -> float:
    """The smaller of two frames' variances, from some hundred pixels clear of any letterbox bars."""
    height, width = first.shape
    least = np.inf
    for luma in (first, second):
        count = total = squares = 0.0
        for y in range(height // 5, height - height // 5, height // _SAMPLED_SIDE | 1):
            for x in range(width // 5, width - width // 5, width // _SAMPLED_SIDE | 1):
                sample = np.float64(luma[y, x])
                count, total, squares = count + 1, total + sample, squares + sample * sample
        least = min(least, squares / count - (total / count) ** 2)
    return least


@kernel
def cell_means(luma: np.ndarray, rows: int, cols: int) -> np.ndarray:
    """Shrink by averaging whole pixels. A frame smaller than the result repeats them."""
    height, width = luma.shape
    means, sums = np.empty((rows, cols), np.float32), np.empty(width, np.uint32)
    edges = np.arange(cols + 1) * width // cols
    for row in range(rows):
        top = row * height // rows
        bottom = max(top + 1, (row + 1) * height // rows)
        sums[:] = 0
        for y in range(top, bottom):
            line = luma[y]
            for x in range(width):
                sums[x] += line[x]
        for col in range(cols):
            left, total = edges[col], 0
            right = max(left + 1, edges[col + 1])
            for x in range(left, right):
                total += sums[np.uint64(x)]
            means[row, col] = total / ((bottom - top) * (right - left))
    return means


@kernel
def detail_of(means: np.ndarray) -> tuple[np.ndarray, float]:
    """Each 2x2 mean less the 6x6 mean around it, and the mean size of that.

    The detail has five rows and columns fewer. It comes as bytes, levelled so that neither exposure nor
    a few strong edges count for much.
    """
    rows, cols = means.shape[0] - 5, means.shape[1] - 5
    detail = np.empty((rows, cols), np.float32)
    inner, outer = np.empty(cols + 5, np.float32), np.empty(cols + 5, np.float32)
    sizes = np.zeros(cols, np.float32)
    for y in range(rows):
        for x in range(cols + 5):
            inner[x] = means[y + 2, x] + means[y + 3, x]
            outer[x] = inner[x] + means[y, x] + means[y + 1, x] + means[y + 4, x] + means[y + 5, x]
        for x in range(cols):
            around = outer[x] + outer[x + 1] + outer[x + 2] + outer[x + 3] + outer[x + 4] + outer[x + 5]
            detail[y, x] = (inner[x + 2] + inner[x + 3]) * np.float32(1 / 4) - around * np.float32(1 / 36)
            sizes[x] += abs(detail[y, x])
    contrast, levelled = np.float32(sizes.sum() / detail.size + 0.01), np.empty((rows, cols), np.uint8)
    for y in range(rows):
        for x in range(cols):
            share = detail[y, x] / (abs(detail[y, x]) + contrast)
            levelled[y, x] = np.int32(np.float32(MID_GREY + 0.5) + np.float32(_SWING) * share)
    return levelled, float(contrast)


@lean_kernel
def bar_depth(first: np.ndarray, second: np.ndarray, tolerance: float) -> int:
    """How many top rows are one plain shade in both pictures, with the row that holds the bar's edge."""
    rows, cols = first.shape
    for y in range(rows):
        for x in range(cols):
            if max(abs(first[y, x] - first[0, 0]), abs(second[y, x] - first[0, 0])) > tolerance:
                return y + 1 if y else 0
    return rows
