"""Following blocks through several noisy frames: smooth vectors, good to a fraction of a pixel."""

import numpy as np

from blockmatch.kernels.block.cost import STAGED_LENGTH
from blockmatch.kernels.block.walk import (
    CROSS,
    NO_MATCH,
    TRAIL_LENGTH,
    clear_trail,
    propose,
    propose_neighbour,
    score,
    start_walk,
)
from blockmatch.kernels.block.window import DX, DY, Pair, mean_cost, open_window, store_match
from blockmatch.kernels.core.floats import LANES, as_floats, store_totals
from blockmatch.kernels.core.jit import inlined, lean_kernel
from blockmatch.kernels.core.simd import F32, I32, Code, Memory, Value, Variable, stack_array, vector_code
from blockmatch.kernels.core.variant import Variant
from blockmatch.kernels.picture.planes import Source
from blockmatch.kernels.search.refine import pull_of

BLOCK = LANES
_DAMPING = 0.01  # of the gradients' energy; it stops a block sliding along an edge
_LONGEST_FRACTION = 0.75


@vector_code
def _blur_span(code: Code, out: Memory, to: Value, padded: Memory, at: Value, stride: Value) -> None:
    rows = []
    for down in (-1, 0, 1):
        left, middle, right = (padded.load(at + stride * down + x, LANES).to(I32) for x in (-1, 0, 1))
        rows.append(left + right + middle * 2)
    out.store(to, ((rows[0] + rows[2] + rows[1] * 2 + 8) >> 4).to(out.element))


@lean_kernel
def blur(source: Source, width: int, height: int, out: np.ndarray) -> None:
    """Filter by 1 2 1 both ways into the flat `out`, which is at least LANES wide."""
    for y in range(height):
        for first in range(0, width, LANES):
            x = min(first, width - LANES)
            _blur_span(
                out, y * width + x, source.planes, source.origin + y * source.stride + x, source.stride
            )


@lean_kernel
def extend(vectors: np.ndarray, steps: np.ndarray, matches: np.ndarray) -> None:
    """Start `matches` at each vector plus the step of the block on which it lands."""
    rows, cols, _ = vectors.shape
    for row in range(rows):
        for col in range(cols):
            dx, dy = vectors[row, col, DX], vectors[row, col, DY]
            there = (
                max(0, min(row + round(dy / BLOCK), rows - 1)),
                max(0, min(col + round(dx / BLOCK), cols - 1)),
            )
            matches[row, col, DX] = round(dx + steps[there[0], there[1], DX])
            matches[row, col, DY] = round(dy + steps[there[0], there[1], DY])


@vector_code
def _gradient_sums(
    code: Code, sums: Memory, current: Memory, here: Value, reference: Memory, there: Value, stride: Value
) -> None:
    """Sums of xx, xy, yy, xe and ye over every other row, for twice the gradient (x, y) and the error e."""
    totals = [Variable(code.zeros(F32, LANES)) for _ in range(5)]
    with code.loop(BLOCK // 2) as pair:
        at = here + stride * pair * 2
        middle, left, right, above, under = (
            as_floats(current.load(place, LANES)) for place in (at, at - 1, at + 1, at - stride, at + stride)
        )
        x, y = right - left, under - above
        error = middle - as_floats(reference.load(there + stride * pair * 2, LANES))
        for total, term in zip(totals, (x * x, x * y, y * y, x * error, y * error), strict=True):
            total.value += term
    store_totals(sums, 0, [total.value for total in totals])


@inlined
def _fraction(sums: np.ndarray) -> tuple[float, float]:
    """One damped step of Lucas and Kanade."""
    damping = _DAMPING * (sums[0] + sums[2]) + 1
    xx, xy, yy = sums[0] + damping, sums[1], sums[2] + damping
    scale, limit = 2 / (xx * yy - xy * xy), _LONGEST_FRACTION
    x, y = (yy * sums[3] - xy * sums[4]) * scale, (xx * sums[4] - xy * sums[3]) * scale
    return max(-limit, min(x, limit)), max(-limit, min(y, limit))


@lean_kernel
def settle(
    variant: Variant, pair: Pair, padded: np.ndarray, matches: np.ndarray, weight: int, vectors: np.ndarray
) -> float:
    """Give each block the best of zero, its own match and its neighbours', pulled towards those by `weight`.

    `padded` is the current frame laid out like the reference. The results go to `vectors`, with fractions.
    Returns their mean cost.
    """
    staged, trail = stack_array(STAGED_LENGTH, np.int16), stack_array(TRAIL_LENGTH, np.int64)
    sums = stack_array(8, np.float32)
    clear_trail(trail)
    rows, cols, _ = matches.shape
    for row in range(rows):
        for col in range(cols):
            window = open_window(variant, pair, staged, row, col)
            walker = start_walk(window, trail, row * cols + col, NO_MATCH, pull_of(weight, matches, row, col))
            walker = propose_neighbour(propose(walker, 0, 0), matches, row, col)
            for side in range(len(CROSS)):
                walker = propose_neighbour(walker, matches, row + CROSS[side, 1], col + CROSS[side, 0])
            best = score(walker).best
            store_match(matches, row, col, best)
            here = pair.origin + window.y * pair.stride + window.x
            there = here + best.dy * pair.stride + best.dx
            _gradient_sums(sums, padded, here, pair.reference, there, pair.stride)
            x, y = _fraction(sums)
            vectors[row, col, DX], vectors[row, col, DY] = best.dx + x, best.dy + y
    return mean_cost(matches)
