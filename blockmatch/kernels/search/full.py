"""The plain exhaustive scan."""

import numpy as np

from blockmatch.kernels.block.cost import STAGED_LENGTH
from blockmatch.kernels.block.window import Match, Pair, Window, better_of, cost_at, open_window, store_match
from blockmatch.kernels.core.jit import inlined, lean_kernel
from blockmatch.kernels.core.simd import stack_array
from blockmatch.kernels.core.variant import Variant


@inlined
def scan_rectangle(window: Window, best: Match, left: int, right: int, top: int, bottom: int) -> Match:
    """The best of `best` and every vector in these inclusive ranges."""
    for dy in range(top, bottom + 1):
        for dx in range(left, right + 1):
            cost = cost_at(window, dx, dy)
            if cost <= best.cost:
                best = better_of(best, dx, dy, cost)
    return best


@inlined
def scan_around(window: Window, best: Match, across: int, down: int) -> tuple[Match, int]:
    """Scan what the window holds within that reach of `best`. Returns the best match and the comparisons."""
    left, right = max(window.left, best.dx - across), min(window.right, best.dx + across)
    top, bottom = max(window.top, best.dy - down), min(window.bottom, best.dy + down)
    return scan_rectangle(window, best, left, right, top, bottom), (right - left + 1) * (bottom - top + 1)


@lean_kernel
def scan_plainly(
    variant: Variant, pair: Pair, searched: np.ndarray, matches: np.ndarray, first_block: int, end_block: int
) -> int:
    """Score every candidate of the `searched` blocks, and (0, 0) for the rest. Returns the comparisons."""
    staged = stack_array(STAGED_LENGTH, np.int16)
    comparisons = 0
    for number in range(first_block, end_block):
        row, col = divmod(number, matches.shape[1])
        window = open_window(variant, pair, staged, row, col)
        best = Match(0, 0, cost_at(window, 0, 0))
        if searched[row, col]:
            best = scan_rectangle(window, best, window.left, window.right, window.top, window.bottom)
            comparisons += (window.bottom - window.top + 1) * (window.right - window.left + 1) - 1
        store_match(matches, row, col, best)
        comparisons += 1
    return comparisons
