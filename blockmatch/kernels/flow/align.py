"""Polishing a few block vectors below the search's step, by Gauss-Newton on the frames themselves."""

import numpy as np

from blockmatch.kernels.core.floats import LANES, blend, mul_add, store_totals
from blockmatch.kernels.core.jit import inlined, lean_kernel
from blockmatch.kernels.core.simd import F32, I32, Code, Memory, Value, Variable, stack_array, vector_code

SIDE = LANES
ROUNDS = 4
MOST_MOVE = 2.0  # pixels; a vector that wants to go further was not near a match
_AREA = SIDE * SIDE
_SETTLED = 0.01  # pixels


@vector_code
def _add_up(
    code: Code, sums: Memory, current: Memory, at: Value, reference: Memory, there: Value,
    width: Value, across: Value, down: Value,
) -> None:  # fmt: skip
    """The sums of gx, gy and e, then of gx gx, gx gy, gy gy, gx e, gy e and e e, for gradients and errors."""

    def line(frame: Memory, start: Value) -> Value:
        return frame.load(start, SIDE).to(I32).to(F32)

    totals = [Variable(code.zeros(F32, SIDE)) for _ in range(9)]
    with code.loop(SIDE, unroll=1) as row:
        here, upper = at + width * row, there + width * row
        gx = (line(current, here + 1) - line(current, here - 1)) * 0.5
        gy = (line(current, here + width) - line(current, here - width)) * 0.5
        a, b = (blend(line(reference, s), line(reference, s + 1), across) for s in (upper, upper + width))
        e = blend(a, b, down) - line(current, here)
        factors = (gx, 1.0), (gy, 1.0), (e, 1.0), (gx, gx), (gx, gy), (gy, gy), (gx, e), (gy, e), (e, e)
        for total, (first, second) in zip(totals, factors, strict=True):
            total.value = mul_add(first, second, total.value)
    store_totals(sums, 0, [total.value for total in totals])


@inlined
def _correction(sums: np.ndarray) -> tuple[float, float, float]:
    """The step to take, allowing for a change of brightness, and the doubt that will be left after it."""
    sx, sy, se = np.float64(sums[0]), np.float64(sums[1]), np.float64(sums[2])
    xx, xy, yy = sums[3] - sx * sx / _AREA, sums[4] - sx * sy / _AREA, sums[5] - sy * sy / _AREA
    xe, ye, ee = sums[6] - sx * se / _AREA, sums[7] - sy * se / _AREA, sums[8] - se * se / _AREA
    weakest = (xx + yy) / 2 - np.sqrt((xx - yy) ** 2 / 4 + xy * xy)
    if not weakest > 0.01 * (xx + yy):  # flat, or a straight edge
        return 0.0, 0.0, np.inf
    determinant = xx * yy - xy * xy
    step_x, step_y = (xy * ye - yy * xe) / determinant, (xy * xe - xx * ye) / determinant
    return step_x, step_y, np.sqrt(max(ee + step_x * xe + step_y * ye, 0) / weakest)


@lean_kernel
def align_patches(
    current: np.ndarray, reference: np.ndarray, width: int,
    centres: np.ndarray, vectors: np.ndarray, doubts: np.ndarray,
) -> None:  # fmt: skip
    """Polish the (n, 2) `vectors` in place, on flat frames.

    A doubt is the shift along the patch's weakest direction that would cause the error that remains. It is
    infinite for a patch that leaves the frame or finds no match nearby.
    """
    height, sums = len(current) // width, stack_array(12, np.float32)
    for number in range(len(vectors)):
        x, y = int(centres[number, 0] + 1) - SIDE // 2, int(centres[number, 1] + 1) - SIDE // 2
        x, y = max(1, min(x, width - SIDE - 1)), max(1, min(y, height - SIDE - 1))
        dx, dy, doubt = vectors[number, 0], vectors[number, 1], np.inf
        for _ in range(ROUNDS if min(width, height) >= SIDE + 2 else 0):
            if not (0 <= x + dx < width - SIDE and 0 <= y + dy < height - SIDE):
                doubt = np.inf
                break
            left, top = int(x + dx), int(y + dy)
            across, down = x + dx - left, y + dy - top
            _add_up(sums, current, y * width + x, reference, top * width + left, width, across, down)
            step_x, step_y, doubt = _correction(sums)
            dx, dy = dx + step_x, dy + step_y
            if abs(step_x) + abs(step_y) < _SETTLED:
                break
        is_near = max(abs(dx - vectors[number, 0]), abs(dy - vectors[number, 1])) <= MOST_MOVE
        vectors[number, 0], vectors[number, 1], doubts[number] = dx, dy, doubt if is_near else np.inf
