"""SRS over a lattice of positions. The best that it verifies descend to the positions in between.

A sharp pattern that lies between the lattice's points resembles none of them. So a costly block asks again
with the pixels a little to its right and below, which lie on the lattice if its match lies in between.
In a pan over fine grain no block is costlier than the rest, so a few scouts share out the phases among them.
"""

import numpy as np

from blockmatch.kernels.block.cost import STAGED_LENGTH
from blockmatch.kernels.block.walk import descend_from
from blockmatch.kernels.block.window import (
    NO_COST,
    Match,
    Pair,
    Window,
    better_of,
    cost_at,
    open_window,
    prefetch_next_row,
    store_match,
    stored_match,
)
from blockmatch.kernels.core.internals import leading_zeros
from blockmatch.kernels.core.jit import inlined, lean_kernel
from blockmatch.kernels.core.simd import stack_array
from blockmatch.kernels.core.variant import Variant
from blockmatch.kernels.pruned.keys import keep_smallest, sort_keys
from blockmatch.kernels.pruned.projection import Projection, project_query
from blockmatch.kernels.pruned.scan import (
    FARTHEST,
    MAX_PAIRS,
    NUMBER_BITS,
    Area,
    Rule,
    Search,
    row_bits_of,
    scan_area,
    vector_of,
)

DESCENTS = 3
WORTH_DESCENDING = 3  # times the best cost
_SCOUTS_PER_PHASE = 3
_NUMBER = (1 << NUMBER_BITS) - 1


def phases_of(stride: int) -> np.ndarray:
    """(stride², 2) offsets from the lattice, each as far as can be from those before it."""
    left, phases = list(np.ndindex(stride, stride)), np.zeros((0, 2), np.int64)
    while left:
        gaps = np.abs(np.array(left)[:, None] - phases)
        distances = (np.minimum(gaps, stride - gaps) ** 2).sum(axis=2).min(axis=1, initial=2 * stride**2)
        phases = np.vstack([phases, left.pop(distances.argmax())])
    return phases


@inlined
def _lattice_in(window: Window, projection: Projection, x: int, y: int) -> Area:
    """The points that the pixels at (x, y) reach by the window's vectors."""
    pair, lead, stride = window.pair, projection.lead, projection.stride
    right, bottom = min(x + window.right, pair.width - 1), min(y + window.bottom, pair.height - 1)
    left, top = max(0, lead - (-x - window.left) // stride), max(0, lead - (-y - window.top) // stride)
    return Area(left, lead + right // stride, top, lead + bottom // stride)


@inlined
def _verify(search: Search, best: Match, count: int, right: int, down: int) -> tuple[Match, int]:
    """Compare the `count` gathered points in full, and descend from the best few that lie elsewhere.

    Returns the best match and the comparisons.
    """
    keys, kept, comparisons = search.keys, 0, count
    # A key has room for 32 bits of cost, so the best is tracked apart.
    coarseness, lowest = max(0, 34 - leading_zeros(best.cost)), best
    for place in range(count):
        number = keys[place] & _NUMBER
        dx, dy = vector_of(search, number)
        dx, dy = dx - right, dy - down
        cost = cost_at(search.window, dx, dy)
        if cost <= lowest.cost:
            lowest = better_of(lowest, dx, dy, cost)
        is_elsewhere = max(abs(dx - best.dx), abs(dy - best.dy)) > 2
        keys[kept] = cost >> coarseness << NUMBER_BITS | number
        kept += (cost < WORTH_DESCENDING * best.cost) & (is_elsewhere | (cost < best.cost))
    if kept > DESCENTS:
        keep_smallest(keys, kept, DESCENTS)
        kept = DESCENTS
    sort_keys(keys, kept)
    for place in range(kept):
        dx, dy = vector_of(search, keys[place] & _NUMBER)
        # Rounded up, so that no match is passed off as better than it is.
        cost = ((keys[place] >> NUMBER_BITS) + 1 << coarseness) - 1
        if cost < WORTH_DESCENDING * lowest.cost:
            found, more = descend_from(search.window, None, Match(dx - right, dy - down, cost), NO_COST)
            lowest, comparisons = better_of(lowest, found.dx, found.dy, found.cost), comparisons + more
    return lowest, comparisons


@lean_kernel
def scan_lattice(
    variant: Variant, pair: Pair, projection: Projection, boxes: np.ndarray, rule: Rule, keys: np.ndarray,
    phases: np.ndarray, settled: float, cost_per_phase: float, bounds: np.ndarray, matches: np.ndarray,
    first_block: int, end_block: int,
) -> tuple[int, int]:  # fmt: skip
    """Improve `matches` in place, apart from those that cost no more than `settled`.

    A block tries one more of the `phases` for each `cost_per_phase` that it costs.
    Returns the comparisons, and the blocks that spent their budget on the lattice itself.
    """
    staged = stack_array(STAGED_LENGTH, np.int16)
    query, row_bits = stack_array(MAX_PAIRS, np.int32), row_bits_of(projection)
    comparisons = spent = 0
    scout_spacing = bounds.size // (_SCOUTS_PER_PHASE * len(phases)) | 1
    row, col = divmod(first_block - 1, matches.shape[1])
    for number in range(first_block, end_block):
        row, col = (row + 1, 0) if col + 1 == matches.shape[1] else (row, col + 1)
        best = stored_match(matches, row, col)
        if best.cost <= settled or bounds[row, col] < 0:
            continue
        window = open_window(variant, pair, staged, row, col)
        prefetch_next_row(window)
        scouted = number // scout_spacing % len(phases) if number % scout_spacing == 0 else 0
        for phase in range(len(phases)):
            if best.cost <= phase * cost_per_phase and phase != scouted:
                if phase > scouted:
                    break
                continue
            # At the frame's edge, the same phase lies a stride back.
            right, down = phases[phase, 0], phases[phase, 1]
            right -= projection.stride * (window.x + right + variant.size > pair.width)
            down -= projection.stride * (window.y + down + variant.size > pair.height)
            area = _lattice_in(window, projection, window.x + right, window.y + down)
            if min(window.x + right, window.y + down, area.right - area.left, area.bottom - area.top) < 0:
                continue
            project_query(window, projection, query, right, down)
            search = Search(window, projection, boxes, rule, area, bounds[row, col], query, keys, row_bits)
            _, count = scan_area(search, best, rule.budget, -1, FARTHEST)
            if count >= rule.budget:
                keep_smallest(keys, count, rule.budget)
                count, spent = rule.budget, spent + (phase == 0)
            if count:
                best, more = _verify(search, best, count, right, down)
                comparisons += more
        store_match(matches, row, col, best)
    return comparisons, spent
