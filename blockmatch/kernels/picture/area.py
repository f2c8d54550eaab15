"""Shrinking a plane by area averages, in integers, so that every machine gives the same samples."""

import numpy as np

from blockmatch.kernels.core.jit import inlined, kernel

_ROW_WEIGHTS = 1 << 16  # their sum, which keeps a column of 16-bit samples within 32 bits
_SHIFT = 12  # the bits of an edge's fraction


def area_means(
    plane: np.ndarray, box: tuple[float, float, float, float], shape: tuple[int, int]
) -> np.ndarray:
    """The means of uint8 or uint16 samples in a grid of `shape` cells over `box`, which is (x, y, w, h)."""
    x, y, width, height = box
    means = np.empty(shape, plane.dtype)
    if min(x, y) < 0 or x + width > plane.shape[1] or y + height > plane.shape[0]:
        raise ValueError(f"{box} is not within {plane.shape}")
    _area_means(np.ascontiguousarray(plane), float(x), float(y), float(width), float(height), means)
    return means


@kernel
def _area_means(
    plane: np.ndarray, x: float, y: float, width: float, height: float, means: np.ndarray
) -> None:
    rows, cols = means.shape
    left = int(x)
    count = min(int(np.ceil(x + width)), plane.shape[1]) - left
    edges = np.empty(cols + 1, np.uint64)
    for col in range(cols + 1):
        edges[col] = min(round((x - left + col * width / cols) * (1 << _SHIFT)), count << _SHIFT)
    inverses = 1 / (np.maximum(edges[1:] - edges[:-1], 1) * np.float64(_ROW_WEIGHTS))
    sums, totals = np.empty(count + 1, np.uint32), np.zeros(count + 1, np.int64)
    for row in range(rows):
        top, bottom = y + row * height / rows, y + (row + 1) * height / rows
        sums[:] = 0
        used = 0
        for source in range(int(top), min(int(np.ceil(bottom)), plane.shape[0])):
            reached = round(min((source + 1 - top) / (bottom - top), 1.0) * _ROW_WEIGHTS)
            weight, line = np.uint32(reached - used), plane[source, left : left + count]
            used = reached
            for at in range(count):
                sums[at] += weight * line[at]
        total = np.int64(0)
        for at in range(count):
            total += np.int64(sums[at])
            totals[at + 1] = total
        before, out = _total_at(totals, sums, edges[0]), means[row]
        for col in range(cols):
            after = _total_at(totals, sums, edges[col + 1])
            out[col] = np.int32((after - before) * inverses[col] + 0.5)
            before = after


@inlined
def _total_at(totals: np.ndarray, sums: np.ndarray, edge: int) -> int:
    whole, part = edge >> np.uint64(_SHIFT), np.int64(edge) & ((1 << _SHIFT) - 1)
    return (totals[whole] << _SHIFT) + np.int64(sums[whole]) * part
