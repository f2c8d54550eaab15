"""Polishing by a plain scan around the match, since a costly block's error has many local minima."""

import numpy as np

from blockmatch.kernels.block.cost import STAGED_LENGTH
from blockmatch.kernels.block.window import Pair, mean_cost, open_window, store_match, stored_match
from blockmatch.kernels.core.jit import lean_kernel
from blockmatch.kernels.core.simd import stack_array
from blockmatch.kernels.core.variant import Variant
from blockmatch.kernels.search.full import scan_around

_COSTLY = 4  # times the mean cost
_EFFORT = 48  # comparisons for each mean cost of error, and so at most about this many a block over the frame


@lean_kernel
def scan_nearby(variant: Variant, pair: Pair, bounds: np.ndarray, matches: np.ndarray) -> int:
    """Costly blocks scan a square whose area follows their cost. Returns the comparisons."""
    staged, mean, comparisons = stack_array(STAGED_LENGTH, np.int16), mean_cost(matches), 0
    for row in range(matches.shape[0]):
        for col in range(matches.shape[1]):
            best = stored_match(matches, row, col)
            if best.cost <= _COSTLY * mean or bounds[row, col] < 0:
                continue
            window = open_window(variant, pair, staged, row, col)
            reach = int(np.sqrt(_EFFORT * best.cost / mean) / 2)
            best, count = scan_around(window, best, reach, reach)
            store_match(matches, row, col, best)
            comparisons += count
    return comparisons
