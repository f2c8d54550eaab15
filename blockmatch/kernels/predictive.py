"""Predictive search: neighbours' vectors, then descent, with the effort spent where the error is."""

import numpy as np

from blockmatch.kernels.coarse import COARSE_BLOCK, coarse_vector
from blockmatch.kernels.cost import STAGED_LENGTH
from blockmatch.kernels.jit import lean_kernel
from blockmatch.kernels.kind import Kind
from blockmatch.kernels.simd import stack_array
from blockmatch.kernels.site import (
    COST,
    Pair,
    better_of,
    open_site,
    store_match,
    stored_match,
)
from blockmatch.kernels.walk import (
    CORNERS,
    CROSS,
    NO_MATCH,
    SQUARE,
    TRAIL_LENGTH,
    clear_trail,
    descend,
    propose,
    propose_around,
    propose_neighbour,
    score,
    start_walk,
    with_best,
)


@lean_kernel
def first_pass(
    kind: Kind, pair: Pair, ceilings: np.ndarray, matches: np.ndarray, descend_above: float
) -> int:
    """Fill `matches`, which starts at zero, in raster order. Returns the number of comparisons.

    A block with a negative ceiling gets the zero vector. Descent is skipped where the cost is already under
    `descend_above` times the mean so far, since PSNR hangs on the costly blocks.
    """
    staged, trail = stack_array(STAGED_LENGTH, np.int16), stack_array(TRAIL_LENGTH, np.int64)
    clear_trail(trail)
    rows, cols, _ = matches.shape
    comparisons, total = 0, 0.0
    for row in range(rows):
        for col in range(cols):
            number = row * cols + col
            walker = propose(
                start_walk(open_site(kind, pair, staged, row, col), trail, number, NO_MATCH, None), 0, 0
            )
            if ceilings[row, col] >= 0:
                walker = propose_neighbour(walker, matches, row, col - 1)
                walker = propose_neighbour(walker, matches, row - 1, col)
                walker = propose_neighbour(walker, matches, row - 1, col + 1)
            walker = score(walker)
            if ceilings[row, col] >= 0 and walker.best.cost * number >= descend_above * total:
                walker = descend(walker, CROSS, 1)
            store_match(matches, row, col, walker.best)
            comparisons += walker.scored
            total += walker.best.cost
    return comparisons


@lean_kernel
def revisit(
    kind: Kind, pair: Pair, ceilings: np.ndarray, matches: np.ndarray, coarse: np.ndarray, shift: int,
    backwards: bool, revisit_above: float, coarse_above: float,
) -> int:  # fmt: skip
    """Improve the blocks that cost more than `revisit_above` times the mean. Returns the comparisons.

    They try their neighbours' vectors and descend. Above `coarse_above` times the mean they also descend
    from the coarse level's vector, which finds motion that no neighbour has.
    """
    staged, trail = stack_array(STAGED_LENGTH, np.int16), stack_array(TRAIL_LENGTH, np.int64)
    clear_trail(trail)
    rows, cols, _ = matches.shape
    total = 0
    for row in range(rows):
        for col in range(cols):
            total += matches[row, col, COST]
    mean, comparisons = total / (rows * cols), 0
    has_coarse_level = min(pair.width, pair.height) >= COARSE_BLOCK
    for turn in range(rows):
        row = rows - 1 - turn if backwards else turn
        for place in range(cols):
            col = cols - 1 - place if backwards else place
            best = stored_match(matches, row, col)
            if best.cost <= revisit_above * mean or ceilings[row, col] < 0:
                continue
            walker = start_walk(open_site(kind, pair, staged, row, col), trail, row * cols + col, best, None)
            for side in range(len(SQUARE)):
                walker = propose_neighbour(walker, matches, row + SQUARE[side, 1], col + SQUARE[side, 0])
            walker = score(walker)
            if walker.best.cost < best.cost:
                walker = descend(walker, SQUARE, 1)
            else:
                walker = score(propose_around(walker, best.dx, best.dy, CORNERS, 1))
                if walker.best.cost < best.cost:
                    walker = descend(walker, SQUARE, 1)
            best = walker.best
            if has_coarse_level and best.cost > coarse_above * mean:
                dx, dy = coarse_vector(walker.site, coarse, shift)
                walker = score(propose(with_best(walker, NO_MATCH), dx, dy))
                if walker.best.cost < 4 * best.cost:
                    walker = descend(walker, CROSS, 1)
                best = better_of(best, walker.best.dx, walker.best.dy, walker.best.cost)
            store_match(matches, row, col, best)
            comparisons += walker.scored
    return comparisons
