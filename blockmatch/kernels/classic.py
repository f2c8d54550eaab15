"""The classic searches, as patterns over one skeleton.

A search is a program of moves. A move scores a pattern around the best match so far, once or until the
centre wins. The few decisions that patterns cannot express are flags on a move.
"""

from typing import NamedTuple

import numpy as np

from blockmatch.kernels.cost import STAGED_LENGTH
from blockmatch.kernels.jit import lean_kernel
from blockmatch.kernels.kind import Kind
from blockmatch.kernels.simd import stack_array
from blockmatch.kernels.site import Pair, open_site, store_match, vector_near
from blockmatch.kernels.walk import (
    NO_MATCH,
    QUEUE_LENGTH,
    TRAIL_LENGTH,
    clear_trail,
    propose,
    propose_neighbour,
    score,
    start_walk,
)

NEIGHBOURS = 1  # first score the vectors of the left, upper and upper-right blocks
LEFT_SIZED = 2  # stretch the pattern to the length of the left block's vector, and score that vector too
SKIP_IF_STILL = 4  # skip the move if the best vector is (0, 0)
SKIP_IF_NEAR = 8  # skip the move if the best vector is within a pixel of (0, 0)
SKIP_IF_FAR = 16
LAST = 32  # end the search after the move, unless it was skipped
_FIRST_COLUMN_ARM = 2


class Program(NamedTuple):
    points: np.ndarray  # (n, 2) offsets
    moves: np.ndarray  # rows of (first point, end point, most repeats, flags)


@lean_kernel
def run_program(kind: Kind, pair: Pair, program: Program, ceilings: np.ndarray, matches: np.ndarray) -> int:
    """Fill `matches`, which starts at zero. Returns the number of comparisons."""
    staged, trail = stack_array(STAGED_LENGTH, np.int16), stack_array(TRAIL_LENGTH, np.int64)
    clear_trail(trail)
    (rows, cols, _), (points, moves) = matches.shape, program
    comparisons = 0
    for row in range(rows):
        for col in range(cols):
            site = open_site(kind, pair, staged, row, col)
            walker = score(propose(start_walk(site, trail, row * cols + col, NO_MATCH, None), 0, 0))
            for move in range(len(moves) if ceilings[row, col] >= 0 else 0):
                flags, reach, scale = moves[move, 3], max(abs(walker.best.dx), abs(walker.best.dy)), 1
                if walker.best.cost == 0:
                    break
                if flags & (
                    SKIP_IF_FAR if reach > 1 else SKIP_IF_NEAR if reach else SKIP_IF_NEAR | SKIP_IF_STILL
                ):
                    continue
                if flags & NEIGHBOURS:
                    walker = propose_neighbour(walker, matches, row, col - 1)
                    walker = propose_neighbour(walker, matches, row - 1, col)
                    walker = propose_neighbour(walker, matches, row - 1, col + 1)
                if flags & LEFT_SIZED:
                    dx, dy = vector_near(matches, row, col - 1)
                    walker, scale = (
                        propose(walker, dx, dy),
                        max(abs(dx), abs(dy)) if col else _FIRST_COLUMN_ARM,
                    )
                for _ in range(moves[move, 2]):
                    centre, point, end = walker.best, moves[move, 0], moves[move, 1]
                    while point < end or walker.waiting:
                        while point < end and walker.waiting < QUEUE_LENGTH - 1:
                            dx, dy = points[point, 0] * scale, points[point, 1] * scale
                            walker, point = propose(walker, centre.dx + dx, centre.dy + dy), point + 1
                        walker = score(walker)
                    if (walker.best.dx == centre.dx) & (walker.best.dy == centre.dy):
                        break
                if flags & LAST:
                    break
            store_match(matches, row, col, walker.best)
            comparisons += walker.scored
    return comparisons
