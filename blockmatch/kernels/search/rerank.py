"""Scoring an index's shortlists of positions with the real block cost."""

import numpy as np

from blockmatch.kernels.block.cost import STAGED_LENGTH
from blockmatch.kernels.block.window import (
    Pair,
    better_of,
    block_start,
    cost_at,
    in_window,
    offset_range,
    open_window,
    store_match,
    stored_match,
)
from blockmatch.kernels.core.jit import lean_kernel
from blockmatch.kernels.core.simd import stack_array
from blockmatch.kernels.core.variant import Variant


@lean_kernel
def find_windows(size: int, pair: Pair, columns: int, blocks: np.ndarray, out: np.ndarray) -> None:
    """For each numbered block: x and y of its corner, then left, right, top and bottom of its candidates'.

    Right and bottom are exclusive.
    """
    for number in range(len(blocks)):
        row, col = divmod(blocks[number], columns)
        for axis, (index, extent) in enumerate(((col, pair.width), (row, pair.height))):
            start = block_start(index, pair.spacing, size, extent)
            least, greatest = offset_range(start, size, extent, pair.radius)
            out[number, axis] = start
            out[number, 2 + 2 * axis], out[number, 3 + 2 * axis] = start + least, start + greatest + 1


@lean_kernel
def rerank_positions(
    variant: Variant, pair: Pair, blocks: np.ndarray, ids: np.ndarray, left: int, top: int, width: int,
    matches: np.ndarray,
) -> int:  # fmt: skip
    """Improve the matches of the numbered `blocks`, each from its row of `ids`. Returns the comparisons.

    Ids count the positions of a rectangle, `width` to a row, from (left, top). Negative ones are padding.
    """
    staged = stack_array(STAGED_LENGTH, np.int16)
    comparisons = 0
    for number in range(len(blocks)):
        row, col = divmod(blocks[number], matches.shape[1])
        window, best = open_window(variant, pair, staged, row, col), stored_match(matches, row, col)
        for place in range(ids.shape[1]):
            y, x = divmod(ids[number, place], width)
            dx, dy = left + x - window.x, top + y - window.y
            if y >= 0 and in_window(window, dx, dy):
                best = better_of(best, dx, dy, cost_at(window, dx, dy))
                comparisons += 1
        store_match(matches, row, col, best)
    return comparisons
