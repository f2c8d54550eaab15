"""Predictive search: neighbours' vectors, then descent, with the effort spent where the error is."""

from typing import NamedTuple

import numpy as np

from blockmatch.kernels.block.cost import STAGED_LENGTH
from blockmatch.kernels.block.walk import (
    NO_MATCH,
    TRAIL_LENGTH,
    Walker,
    clear_trail,
    descend,
    propose,
    propose_neighbour,
    score,
    start_walk,
    with_best,
)
from blockmatch.kernels.block.window import (
    NO_COST,
    Match,
    Pair,
    Window,
    better_of,
    cost_at,
    in_window,
    mean_cost,
    nearest_inside,
    open_window,
    prefetch_next_row,
    store_match,
    stored_match,
)
from blockmatch.kernels.core.jit import inlined, lean_kernel
from blockmatch.kernels.core.simd import stack_array
from blockmatch.kernels.core.variant import Variant
from blockmatch.kernels.search.coarse import COARSE_BLOCK, COARSEST_BLOCK, coarse_vector, coarsest_vector

_SCOUT_SPACING = 64  # pixels between the blocks that consult the coarse level on the first pass
_NEAR, _FAR, _AROUND_COARSEST = 64, 128, 16  # pixels that a jump reaches
_DESCEND, _SCOUT = 0.5, 0.9  # as in `Effort`, for the first pass
# For `_is_distinct`: a match that is costly only for its sharp detail, and a far one that is no accident.
_SHARP, _NO_CHANCE = (2, 2.5), (3, 3.0)
_PIXELS_PER_SCOUT = 2**18  # a larger frame takes longer to search whole, so fewer of its scouts do that


class Effort(NamedTuple):
    """Shares of the frame's mean cost above which a block earns each step.

    PSNR hangs on the costly blocks.
    """

    revisit: float
    corners: float
    jump: float
    near_news: float = 0.0  # what near motion counts for in a pass's news, where far motion counts 1


@inlined
def _is_distinct(window: Window, match: Match, pixels: int, times: float) -> bool:
    """Whether the matches some `pixels` beside this one cost several `times` as much."""
    across, down = -pixels if match.dx > 0 else pixels, -pixels if match.dy > 0 else pixels
    for dx, dy in ((match.dx + across, match.dy), (match.dx, match.dy + down)):
        if in_window(window, dx, dy) and cost_at(window, dx, dy) <= times * match.cost:
            return False
    return True


@inlined
def _jump(walker: Walker, coarse: np.ndarray, shift: int, dx: int, dy: int, reach: int) -> Walker:
    """Descend from the coarse level's vector around (dx, dy), which finds motion that no neighbour has."""
    pair, best = walker.window.pair, walker.best
    if min(pair.width, pair.height) < COARSE_BLOCK:
        return walker
    dx, dy = coarse_vector(walker.window, coarse, shift, dx, dy, reach)
    if max(abs(dx - best.dx), abs(dy - best.dy)) <= 2:
        return walker
    walker = score(propose(with_best(walker, NO_MATCH), dx, dy))
    if walker.best.cost < 4 * best.cost:
        walker = descend(walker, NO_COST)
    return with_best(walker, better_of(best, walker.best.dx, walker.best.dy, walker.best.cost))


@inlined
def _scout(walker: Walker, coarse: np.ndarray, shift: int, looks_anywhere: bool) -> Walker:
    dx, dy, reach = 0, 0, _NEAR
    while True:
        near, walker = walker.best, _jump(walker, coarse, shift, dx, dy, reach)
        if not looks_anywhere:
            return (
                walker
                if reach == _NEAR or _is_distinct(walker.window, walker.best, *_NO_CHANCE)
                else with_best(walker, near)
            )
        (dx, dy), reach, looks_anywhere = (
            coarsest_vector(walker.window, coarse, shift),
            _AROUND_COARSEST,
            False,
        )
        if max(abs(dx), abs(dy)) < _NEAR - reach:
            return walker


@lean_kernel
def first_pass(
    variant: Variant,
    pair: Pair,
    bounds: np.ndarray,
    matches: np.ndarray,
    coarse: np.ndarray,
    shift: int,
) -> int:
    """Fill `matches`, which starts at zero, in raster order. Returns the number of comparisons.

    With an empty `coarse` level no block scouts.
    """
    staged, trail = stack_array(STAGED_LENGTH, np.int16), stack_array(TRAIL_LENGTH, np.int64)
    clear_trail(trail)
    rows, cols, _ = matches.shape
    comparisons, total, spacing = rows * cols, 0.0, max(1, _SCOUT_SPACING // pair.spacing)
    goes_far = pair.radius > _NEAR and min(pair.width, pair.height) >= COARSEST_BLOCK
    scouts, far_share = 0, 1 + pair.width * pair.height // _PIXELS_PER_SCOUT
    for row in range(rows):
        scout = spacing // 2 if len(coarse) and row % spacing == min(spacing // 2, rows // 2) else -1
        for col in range(cols):
            number, is_wanted = row * cols + col, bounds[row, col] >= 0
            window = open_window(variant, pair, staged, row, col)
            prefetch_next_row(window)
            walker = start_walk(window, trail, number, Match(0, 0, cost_at(window, 0, 0)), None)
            if is_wanted and walker.best.cost > 0:
                walker = propose_neighbour(walker, matches, row, col - 1)
                walker = propose_neighbour(walker, matches, row - 1, col)
                walker = propose_neighbour(walker, matches, row - 1, col + 1)
                walker = score(walker)
                if walker.best.cost * number >= _DESCEND * total:
                    walker = descend(walker, NO_COST)
                    is_scout = col == scout and walker.best.cost * number >= _SCOUT * total
                    if is_scout and walker.best.cost > 0 and not _is_distinct(window, walker.best, *_SHARP):
                        walker = _scout(walker, coarse, shift, goes_far and scouts % far_share == 0)
                        scouts += 1
            scout += spacing * (col == scout)
            store_match(matches, row, col, walker.best)
            comparisons += walker.scored
            total += walker.best.cost
    return comparisons


@lean_kernel
def revisit(
    variant: Variant,
    pair: Pair,
    bounds: np.ndarray,
    matches: np.ndarray,
    coarse: np.ndarray,
    shift: int,
    effort: Effort,
    way: int,
) -> tuple[int, float]:
    """Improve the costly blocks, in raster order if `way` is 1 and backwards if -1.

    Any whose vector is beyond the radius starts afresh. Returns the comparisons, and the news: a count of
    the blocks to which a neighbour brought a far better match.
    """
    staged, trail = stack_array(STAGED_LENGTH, np.int16), stack_array(TRAIL_LENGTH, np.int64)
    clear_trail(trail)
    rows, cols, _ = matches.shape
    mean, comparisons, news = mean_cost(matches), 0, 0.0
    for turn in range(rows):
        row = turn if way > 0 else rows - 1 - turn
        for place in range(cols):
            col = place if way > 0 else cols - 1 - place
            start = stored_match(matches, row, col)
            is_outside = max(abs(start.dx), abs(start.dy)) > pair.radius
            if (start.cost <= effort.revisit * mean or bounds[row, col] < 0) and not is_outside:
                continue
            window = open_window(variant, pair, staged, row, col)
            walker = start_walk(window, trail, row * cols + col, NO_MATCH if is_outside else start, None)
            if is_outside:
                dx, dy = nearest_inside(window, start.dx, start.dy)
                walker, start = propose(propose(walker, 0, 0), dx, dy), NO_MATCH
            walker = propose_neighbour(walker, matches, row, col - way)
            for side in range(-1, 2):
                walker = propose_neighbour(walker, matches, row - way, col + side)
            walker = score(walker)
            dx, dy, cost = walker.best
            news += (4 * cost < start.cost) * (1.0 if max(abs(dx), abs(dy)) > _NEAR else effort.near_news)
            if cost < start.cost or start.cost > effort.jump * mean:
                walker = descend(walker, effort.corners * mean)
            if walker.best.cost > effort.jump * mean and not _is_distinct(window, walker.best, *_SHARP):
                walker = _jump(walker, coarse, shift, 0, 0, _FAR)
            store_match(matches, row, col, walker.best)
            comparisons += walker.scored
    return comparisons, news
