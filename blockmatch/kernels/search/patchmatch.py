"""PatchMatch (Barnes, Shechtman, Finkelstein and Goldman, 2009) on the block grid."""

import numpy as np

from blockmatch.kernels.block.cost import STAGED_LENGTH
from blockmatch.kernels.block.walk import (
    NO_MATCH,
    TRAIL_LENGTH,
    clear_trail,
    propose,
    propose_neighbour,
    score,
    start_walk,
)
from blockmatch.kernels.block.window import Pair, open_window, store_match, stored_match
from blockmatch.kernels.core.jit import inlined, lean_kernel
from blockmatch.kernels.core.simd import stack_array
from blockmatch.kernels.core.variant import Variant


@inlined
def _draw(state: np.uint64, low: int, high: int) -> tuple[np.uint64, int]:
    """Step a 64-bit linear congruential generator, and map its top bits onto low..high."""
    state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return state, low + (int(np.int64(state >> np.uint64(33))) * (high - low + 1) >> 31)


@lean_kernel
def patchmatch(
    variant: Variant, pair: Pair, bounds: np.ndarray, matches: np.ndarray, rounds: int, seed: int
) -> int:
    """Fill `matches`, which starts at zero. Returns the number of comparisons."""
    staged, trail = stack_array(STAGED_LENGTH, np.int16), stack_array(TRAIL_LENGTH, np.int64)
    rows, cols, _ = matches.shape
    state, comparisons = np.uint64(seed), 0
    for round_number in range(rounds):
        clear_trail(trail)
        way = -1 if round_number % 2 else 1
        for turn in range(rows * cols):
            number = turn if way > 0 else rows * cols - 1 - turn
            row, col = divmod(number, cols)
            window = open_window(variant, pair, staged, row, col)
            if round_number == 0:
                walker = score(propose(start_walk(window, trail, number, NO_MATCH, None), 0, 0))
            else:
                walker = start_walk(window, trail, number, stored_match(matches, row, col), None)
            if bounds[row, col] >= 0 and walker.best.cost > 0:
                walker = score(
                    propose_neighbour(
                        propose_neighbour(walker, matches, row, col - way), matches, row - way, col
                    )
                )
                x, y, _ = walker.best
                reach = max(window.right - window.left, window.bottom - window.top)
                while reach >= 1:  # at most 28 halvings, so the queue holds them all
                    state, dx = _draw(state, max(window.left, x - reach), min(window.right, x + reach))
                    state, dy = _draw(state, max(window.top, y - reach), min(window.bottom, y + reach))
                    walker, reach = propose(walker, dx, dy), reach // 2
                walker = score(walker)
            store_match(matches, row, col, walker.best)
            comparisons += walker.scored
    return comparisons
