"""Refining whole-pixel matches: to sub-pixel steps, and towards the neighbours' vectors."""

import numpy as np

from blockmatch.kernels.block.cost import STAGED_LENGTH
from blockmatch.kernels.block.walk import (
    CROSS,
    TRAIL_LENGTH,
    Pull,
    clear_trail,
    descend,
    penalty,
    propose_around,
    propose_neighbour,
    score,
    start_walk,
)
from blockmatch.kernels.block.window import (
    Match,
    Pair,
    mean_cost,
    open_window,
    prefetch_phases,
    store_match,
    stored_match,
    vector_near,
)
from blockmatch.kernels.core.jit import inlined, lean_kernel
from blockmatch.kernels.core.simd import stack_array
from blockmatch.kernels.core.variant import Variant

_COSTLY = 1.0  # times the mean cost


@inlined
def pull_of(weight: int | None, matches: np.ndarray, row: int, col: int) -> Pull | None:
    if weight is None:
        return None
    sideways = vector_near(matches, row, col - 1), vector_near(matches, row, col + 1)
    return Pull(weight, (vector_near(matches, row - 1, col), vector_near(matches, row + 1, col)) + sideways)  # noqa: RUF005


def none_settled(matches: np.ndarray) -> np.ndarray:
    return np.zeros((matches.shape[0] + 2, matches.shape[1] + 2), bool)


@lean_kernel
def refine(
    variant: Variant,
    pair: Pair,
    chosen: np.ndarray,
    settled: np.ndarray,
    matches: np.ndarray,
    weight: int | None,
    first_step: int,
    backwards: bool,
) -> int:
    """One pass over the `chosen` blocks of `matches`, in the variant's steps. Returns the comparisons.

    Each block tries its neighbours' vectors and descends. A costly one also tries a cross `first_step` wide
    before, and the corners after. `weight` sets the `Pull` towards the four neighbours, which stored costs
    leave out. Under it a block stays `settled`, and is skipped, until a neighbour moves. That array has a
    border of one block.
    """
    staged, trail = stack_array(STAGED_LENGTH, np.int16), stack_array(TRAIL_LENGTH, np.int64)
    clear_trail(trail)
    rows, cols, _ = matches.shape
    comparisons, costly = 0, _COSTLY * mean_cost(matches)
    for turn in range(rows):
        row = rows - 1 - turn if backwards else turn
        for place in range(cols):
            col = cols - 1 - place if backwards else place
            if settled[row + 1, col + 1] or not chosen[row, col]:
                continue
            pull, start = pull_of(weight, matches, row, col), stored_match(matches, row, col)
            start = Match(start.dx, start.dy, start.cost + penalty(pull, start.dx, start.dy))
            if start.cost == 0:
                continue
            window = open_window(variant, pair, staged, row, col)
            prefetch_phases(window, col)
            walker = start_walk(window, trail, row * cols + col, start, pull)
            for side in range(len(CROSS)):
                walker = propose_neighbour(walker, matches, row + CROSS[side, 1], col + CROSS[side, 0])
            walker = score(walker)
            if walker.best.cost > costly and first_step > 1:
                walker = score(propose_around(walker, walker.best.dx, walker.best.dy, CROSS, first_step))
            walker = descend(walker, costly)
            dx, dy, cost = walker.best
            store_match(matches, row, col, Match(dx, dy, cost - penalty(pull, dx, dy)))
            comparisons += walker.scored
            if weight is not None:
                settled[row + 1, col + 1], stays = True, (dx == start.dx) & (dy == start.dy)
                for side in range(len(CROSS)):
                    settled[row + 1 + CROSS[side, 1], col + 1 + CROSS[side, 0]] &= stays
    return comparisons
