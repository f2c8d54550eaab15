"""One level of a pyramid search: halving a frame, and searching with the guidance of the level above."""

import numpy as np

from blockmatch.kernels.block.cost import STAGED_LENGTH
from blockmatch.kernels.block.walk import (
    SQUARE,
    TRAIL_LENGTH,
    clear_trail,
    descend,
    propose,
    propose_around,
    propose_neighbour,
    score,
    start_walk,
)
from blockmatch.kernels.block.window import Match, Pair, cost_at, open_window, store_match, vector_near
from blockmatch.kernels.core.jit import kernel, lean_kernel
from blockmatch.kernels.core.simd import stack_array
from blockmatch.kernels.core.variant import NARROW_BITS, Variant
from blockmatch.kernels.search.full import scan_around

GUIDE_BLOCK = 16  # on every level but the frame's own
LEVEL_PEAK = 2**NARROW_BITS - 1


@kernel
def halved(picture: np.ndarray, darkest: float, gain: float) -> np.ndarray:
    """Filter by 1, 3, 3, 1 each way, and keep every other `(sample - darkest) * gain`, up to LEVEL_PEAK."""
    height, width = picture.shape
    out, line = np.empty((height // 2, width // 2), np.uint16), np.empty(width + 2, np.int32)
    offset, scale, sums = np.float32(64 * darkest), np.float32(gain / 64), line[1:]
    for y in range(height // 2):
        a, b = picture[max(2 * y - 1, 0)], picture[2 * y]
        c, d = picture[2 * y + 1], picture[min(2 * y + 2, height - 1)]
        for x in range(width):
            sums[x] = a[x] + d[x] + 3 * (b[x] + c[x])
        line[0], line[width + 1] = line[1], line[width]
        for x in range(width // 2):
            total = np.int32(line[2 * x] + line[2 * x + 3] + 3 * (line[2 * x + 1] + line[2 * x + 2]))
            level = np.int32((np.float32(total) - offset) * scale + np.float32(0.5))
            out[y, x] = max(np.int32(0), min(level, np.int32(LEVEL_PEAK)))
    return out


@lean_kernel
def search_guided(
    variant: Variant, pair: Pair, bounds: np.ndarray, matches: np.ndarray, guides: np.ndarray, reach: int
) -> int:
    """Fill `matches`, which starts at zero. Returns the comparisons.

    A block tries every vector within `reach`, its neighbours', and those around the four nearest `guides`,
    which are the matches of the level above. Then it descends.
    """
    staged, trail = stack_array(STAGED_LENGTH, np.int16), stack_array(TRAIL_LENGTH, np.int64)
    clear_trail(trail)
    rows, cols, _ = matches.shape
    comparisons, span = rows * cols, 2 * GUIDE_BLOCK
    for row in range(rows):
        for col in range(cols):
            window = open_window(variant, pair, staged, row, col)
            best = Match(0, 0, cost_at(window, 0, 0))
            if bounds[row, col] >= 0 and best.cost > 0:
                if reach:
                    best, count = scan_around(window, best, reach, reach)
                    comparisons += count
                walker = start_walk(window, trail, row * cols + col, best, None)
                walker = propose_neighbour(walker, matches, row, col - 1)
                walker = propose_neighbour(walker, matches, row - 1, col)
                inset = (variant.size - span) // 2
                above, beside = (window.y + inset) // span, (window.x + inset) // span
                for corner in range(4):
                    dx, dy = vector_near(guides, above + corner // 2, beside + corner % 2)
                    walker = score(propose_around(propose(walker, 2 * dx, 2 * dy), 2 * dx, 2 * dy, SQUARE, 1))
                walker = descend(walker, 0)
                best, comparisons = walker.best, comparisons + walker.scored
            store_match(matches, row, col, best)
    return comparisons
