"""The bits of a field's vectors and splits: what reports count, and what `rate` charges for."""

from typing import Any

import numpy as np

from blockmatch.kernels.core.internals import leading_zeros
from blockmatch.kernels.core.jit import inlined, lean_kernel


@inlined
def golomb_bits(value: int) -> int:
    return 127 - 2 * leading_zeros(2 * abs(value) + 1)


@inlined
def third_neighbour(row: int, col: int, span: int, root: int, cols: int) -> int:
    """The column, in the row above, of the cell past a block's right edge.

    Blocks of `root` cells a side come row by row, and their parts in Z order. Where that has not yet reached
    the cell, the one before the left edge stands in, as in H.264.
    """
    down, across = row | root, (col + span) | root
    return min(col + span, cols - 1) if down & -down >= across & -across else col - 1


@inlined
def median_predictor(vectors: np.ndarray, row: int, col: int, third: int, axis: int) -> Any:
    left = vectors[row, col - 1, axis] if col else vectors.dtype.type(0)
    if row == 0:
        return left
    up = vectors[row - 1, col, axis]
    return max(min(left, up), min(max(left, up), vectors[row - 1, third, axis]))


@lean_kernel
def vector_bits(vectors: np.ndarray, subpel: int, spans: np.ndarray | None = None, root: int = 1) -> int:
    """Signed exponential-Golomb bits of each vector's difference from the median of three neighbours.

    `spans` holds the side, in cells, of the block that covers each cell. One that may split takes a bit.
    """
    rows, cols, _ = vectors.shape
    total = 0
    for row in range(rows):
        for col in range(cols):
            span = 1 if spans is None else spans[row, col]
            if (row | col) & (span - 1):
                continue
            node = max(2, span)
            while node <= root and not (row | col) & (node - 1):
                total, node = total + 1, 2 * node
            third = third_neighbour(row, col, span, root, cols)
            for axis in range(2):
                predicted = median_predictor(vectors, row, col, third, axis)
                total += golomb_bits(int((vectors[row, col, axis] - predicted) * subpel))
    return total
