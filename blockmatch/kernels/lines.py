"""Polishing along rows and columns, where text and other made things line up with themselves."""

import numpy as np

from blockmatch.kernels.cost import STAGED_LENGTH
from blockmatch.kernels.full import scan_rectangle
from blockmatch.kernels.jit import lean_kernel
from blockmatch.kernels.kind import Kind
from blockmatch.kernels.simd import stack_array
from blockmatch.kernels.site import Pair, mean_cost, open_site, store_match, stored_match

_REACH = 256


@lean_kernel
def scan_lines(kind: Kind, pair: Pair, ceilings: np.ndarray, matches: np.ndarray, above: float) -> int:
    """Blocks over `above` times the mean cost scan the row and column of their match, until it stays.

    Returns the comparisons.
    """
    staged, costly, comparisons = stack_array(STAGED_LENGTH, np.int16), above * mean_cost(matches), 0
    for row in range(matches.shape[0]):
        for col in range(matches.shape[1]):
            best = stored_match(matches, row, col)
            if best.cost <= costly or ceilings[row, col] < 0:
                continue
            site, turn, has_moved = open_site(kind, pair, staged, row, col), 0, True
            while has_moved or turn < 2:
                across, down = (_REACH, 0) if turn % 2 == 0 else (0, _REACH)
                left, right = max(site.left, best.dx - across), min(site.right, best.dx + across)
                top, bottom = max(site.top, best.dy - down), min(site.bottom, best.dy + down)
                found = scan_rectangle(site, best, left, right, top, bottom)
                best, turn, has_moved = found, turn + 1, found.cost < best.cost
                comparisons += (right - left + 1) * (bottom - top + 1)
            store_match(matches, row, col, best)
    return comparisons
