"""The classic searches, as patterns over one skeleton.

A search is a program of moves. A move scores a pattern around the best match so far, once or until the
centre wins. The few decisions that patterns cannot express are flags on a move.
"""

from typing import NamedTuple

import numpy as np

from blockmatch.kernels.block.cost import STAGED_LENGTH
from blockmatch.kernels.block.walk import (
    QUEUE_LENGTH,
    TRAIL_LENGTH,
    Walker,
    clear_trail,
    propose,
    propose_neighbour,
    propose_packed,
    score,
    start_walk,
)
from blockmatch.kernels.block.window import (
    Match,
    Pair,
    cost_at,
    open_window,
    prefetch_next_row,
    store_match,
    vector_near,
)
from blockmatch.kernels.core.jit import inlined, lean_kernel
from blockmatch.kernels.core.simd import stack_array
from blockmatch.kernels.core.variant import Variant

NEIGHBOURS = 1  # first score the vectors of the left, upper and upper-right blocks
LEFT_SIZED = 2  # stretch the pattern to the length of the left block's vector, and score that vector too
SKIP_IF_STILL = 4  # skip the move if the best vector is (0, 0)
SKIP_IF_NEAR = 8  # skip the move if the best vector is within a pixel of (0, 0)
SKIP_IF_FAR = 16
LAST = 32  # end the search after the move, unless it was skipped
_FIRST_COLUMN_ARM = 2


class Program(NamedTuple):
    points: np.ndarray  # packed offsets
    moves: np.ndarray  # rows of (first point, end point, most repeats, flags)


@inlined
def _is_skipped(flags: int, best: Match) -> bool:
    reach = max(abs(best.dx), abs(best.dy))
    return (
        flags & (SKIP_IF_FAR if reach > 1 else SKIP_IF_NEAR if reach else SKIP_IF_NEAR | SKIP_IF_STILL) != 0
    )


@inlined
def _repeat(walker: Walker, points: np.ndarray, first: int, end: int, scale: int, repeats: int) -> Walker:
    """Score a pattern around the best match, a queueful at a time, until its centre wins."""
    centre, point = walker.best, first
    while True:
        stop = min(end, point + QUEUE_LENGTH - 1 - walker.waiting)
        walker, point = score(propose_packed(walker, centre, points, point, stop, scale)), stop
        if point == end:
            repeats -= 1
            is_centred = (walker.best.dx == centre.dx) & (walker.best.dy == centre.dy)
            if is_centred | (repeats == 0) | (walker.best.cost == 0):
                return walker
            centre, point = walker.best, first


@lean_kernel
def run_program(
    variant: Variant, pair: Pair, program: Program, bounds: np.ndarray, matches: np.ndarray
) -> int:
    """Fill `matches`, which starts at zero. Returns the number of comparisons."""
    staged, trail = stack_array(STAGED_LENGTH, np.int16), stack_array(TRAIL_LENGTH, np.int64)
    clear_trail(trail)
    (rows, cols, _), (points, moves) = matches.shape, program
    comparisons = rows * cols
    for row in range(rows):
        for col in range(cols):
            window = open_window(variant, pair, staged, row, col)
            prefetch_next_row(window)
            walker = start_walk(window, trail, row * cols + col, Match(0, 0, cost_at(window, 0, 0)), None)
            for move in range(len(moves) if bounds[row, col] >= 0 else 0):
                first, end, repeats, flags = moves[move, 0], moves[move, 1], moves[move, 2], moves[move, 3]
                if walker.best.cost == 0:
                    break
                scale = 1
                if flags:
                    if _is_skipped(flags, walker.best):
                        continue
                    if flags & NEIGHBOURS:
                        walker = propose_neighbour(walker, matches, row, col - 1)
                        walker = propose_neighbour(walker, matches, row - 1, col)
                        walker = propose_neighbour(walker, matches, row - 1, col + 1)
                    if flags & LEFT_SIZED:
                        dx, dy = vector_near(matches, row, col - 1)
                        walker = propose(walker, dx, dy)
                        scale = max(abs(dx), abs(dy)) if col else _FIRST_COLUMN_ARM
                walker = _repeat(walker, points, first, end, scale, repeats)
                if flags & LAST:
                    break
            store_match(matches, row, col, walker.best)
            comparisons += walker.scored
    return comparisons
