"""Polishing along rows and columns, where text and other made things line up with themselves."""

import numpy as np

from blockmatch.kernels.block.cost import STAGED_LENGTH
from blockmatch.kernels.block.window import Pair, mean_cost, open_window, store_match, stored_match
from blockmatch.kernels.core.jit import lean_kernel
from blockmatch.kernels.core.simd import stack_array
from blockmatch.kernels.core.variant import Variant
from blockmatch.kernels.search.full import scan_around

_REACH = 256


@lean_kernel
def scan_lines(variant: Variant, pair: Pair, bounds: np.ndarray, matches: np.ndarray, above: float) -> int:
    """Blocks over `above` times the mean cost scan the row and column of their match, until it stays.

    Returns the comparisons.
    """
    staged, costly, comparisons = stack_array(STAGED_LENGTH, np.int16), above * mean_cost(matches), 0
    for row in range(matches.shape[0]):
        for col in range(matches.shape[1]):
            best = stored_match(matches, row, col)
            if best.cost <= costly or bounds[row, col] < 0:
                continue
            window, turn, has_moved = open_window(variant, pair, staged, row, col), 0, True
            while has_moved or turn < 2:
                across, down = (_REACH, 0) if turn % 2 == 0 else (0, _REACH)
                found, count = scan_around(window, best, across, down)
                best, turn, has_moved = found, turn + 1, found.cost < best.cost
                comparisons += count
            store_match(matches, row, col, best)
    return comparisons
