"""A flow at a quarter of the size, carried to the windows at a `phase` from 0 (the first picture) to 1.

There, the pixel p shows the first at p - phase * flow, and the second at p + (1 - phase) * flow.
"""

import numpy as np

from blockmatch.kernels.core.floats import LANES, clamped, columns
from blockmatch.kernels.core.jit import inlined, lean_kernel
from blockmatch.kernels.core.simd import I32, Code, Memory, Value, stack_array, vector_code
from blockmatch.kernels.flow.patches import Views
from blockmatch.kernels.flow.pyramid import address, repeat_edges
from blockmatch.kernels.flow.sampling import bilinear, is_inside, moved
from blockmatch.kernels.flow.windows import LEAN, MOVING, STILL, TOLERANCE, TRUST, U, V

UNSEEN = 200.0  # the most squared error that is held against a flow that leaves the frame
BARE_TRUST = 3.0  # where ground is being uncovered, whose two ends cannot agree
NEGLIGIBLE_MOVE, SAME_MOVE = 0.5, 2.5  # pixels between the two frames
_BOTH_AXES = 2 * LANES
_COST = TOLERANCE  # that field is free until the guesses are judged


@vector_code
def _errors_span(
    code: Code, errors: Memory, first: Memory, second: Memory, us: Memory, vs: Memory,
    at: Value, x: Value, y: Value, width: Value, height: Value, pitch: Value,
) -> None:  # fmt: skip
    end = moved(code, at, x, y, width, height, pitch, us.load(at, LANES), vs.load(at, LANES))
    change = bilinear(second, end) - first.load(at, LANES)
    errors.store(at, is_inside(end, 0.5).select(change * change, clamped(change * change, 0.0, UNSEEN)))


@lean_kernel
def measure_errors(views: Views, errors: np.ndarray) -> None:
    """The squared difference between the two ends of each pixel's flow."""
    shape, first, second, us, vs = views
    width, height, pitch = shape
    for y in range(height):
        for x in range(0, width, LANES):
            _errors_span(errors, first, second, us, vs, address(shape, x, y), x, y, width, height, pitch)
    repeat_edges(shape, errors, 1)


@vector_code
def _aim_span(
    code: Code, places: Memory, costs: Memory, us: Memory, vs: Memory, errors: Memory,
    at: Value, pitch: Value, x: Value, y: Value, rows: Value, cols: Value, phase: Value,
) -> None:  # fmt: skip
    """The row and the column of the window that each vector reaches, and the error around it."""
    xs = columns(code, x)
    for axis, (start, moves, count) in enumerate(((xs.like(y), vs, rows), (xs, us, cols))):
        place = (start + moves.load(at, LANES) * phase + 0.75) * 0.5
        places.store(axis * LANES, clamped(place, 0.0, count - 1).to(I32))
    first, *others = (
        errors.load(at + pitch * down + across, LANES) for down in (-1, 0, 1) for across in (-1, 0, 1)
    )
    costs.store(0, sum(others, first))


@inlined
def _carry(flow: Views, errors: np.ndarray, phase: float, moving: np.ndarray) -> None:
    """Move every other vector along itself. Where two meet, the worse match is about to be hidden."""
    places, costs = stack_array(_BOTH_AXES, np.int32), stack_array(LANES, np.float32)
    (shape, _, _, us, vs), (rows, cols, _) = flow, moving.shape
    for row in range(rows):
        for col in range(cols):
            moving[row, col, _COST] = np.inf
    for y in range(shape.height):
        for x in range(0, shape.width, LANES):
            at = address(shape, x, y)
            _aim_span(places, costs, us, vs, errors, at, shape.pitch, x, y, rows, cols, phase)
            for lane in range(y % 2, min(LANES, shape.width - x), 2):
                guess = moving[places[lane], places[LANES + lane]]
                is_better = costs[lane] < guess[_COST]
                guess[U] = 4 * us[at + lane] if is_better else guess[U]
                guess[V] = 4 * vs[at + lane] if is_better else guess[V]
                guess[_COST] = min(costs[lane], guess[_COST])


@inlined
def _is_like_its_neighbours(moving: np.ndarray, row: int, col: int) -> bool:
    gap, own = 0.0, moving[row, col]
    for other in (moving[row - 1, col], moving[row + 1, col], moving[row, col - 1], moving[row, col + 1]):
        gap = max(gap, abs(other[U] - own[U]) + abs(other[V] - own[V]))
    return gap < SAME_MOVE


@lean_kernel
def place_windows(flow: Views, errors: np.ndarray, phase: float, guesses: np.ndarray) -> None:
    """Start the guesses. Those left without trust are unused.

    A window that no vector reaches is being uncovered. It takes the vector of what the mover has left behind,
    and comes from the second picture. Where the flow is even, the black squares of a chessboard are enough.
    """
    (shape, _, _, us, vs), (rows, cols), moving = flow, guesses.shape[:2], guesses[:, :, MOVING]
    _carry(flow, errors, phase, moving)
    for row in range(rows):
        for col in range(cols):
            guess, at = moving[row, col], address(shape, 2 * col, 2 * row)
            if guess[_COST] == np.inf:
                x = max(0, min(int(2 * col - phase * us[at] + 0.5), shape.width - 1))
                y = max(0, min(int(2 * row - phase * vs[at] + 0.5), shape.height - 1))
                guess[U], guess[V] = 4 * us[address(shape, x, y)], 4 * vs[address(shape, x, y)]
    for row in range(rows):
        for col in range(cols):
            guess, still = moving[row, col], guesses[row, col, STILL]
            is_inner = 0 < row < rows - 1 and 0 < col < cols - 1
            is_used = not ((row + col) % 2 and is_inner and _is_like_its_neighbours(moving, row, col))
            is_bare = guess[_COST] == np.inf and is_inner
            moves = abs(guess[U]) + abs(guess[V]) >= NEGLIGIBLE_MOVE
            guess[LEAN] = 1 if is_bare else phase
            guess[TRUST] = (BARE_TRUST if is_bare else 1) * (is_used and moves)
            still[U], still[V], still[LEAN], still[TRUST] = 0, 0, phase, is_used
