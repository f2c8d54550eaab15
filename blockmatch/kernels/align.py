"""Polishing a few block vectors below the search's step, by Gauss-Newton on the frames themselves."""

import numpy as np

from blockmatch.kernels.jit import inlined, lean_kernel

SIDE = 16
ROUNDS = 3
MOST_MOVE = 1.5  # pixels; a vector that wants to go further was not near a match


@inlined
def _correction(
    current: np.ndarray, reference: np.ndarray, x: int, y: int, dx: float, dy: float
) -> tuple[float, float]:
    """One step for the patch with its corner at (x, y), allowing for a change of brightness."""
    left, top = int(np.floor(x + dx)), int(np.floor(y + dy))
    across, down = np.float32(x + dx - left), np.float32(y + dy - top)
    sx = sy = se = xx = xy = yy = xe = ye = np.float32(0)
    for row in range(SIDE):
        above, here, below = current[y + row - 1, x:], current[y + row, x - 1 :], current[y + row + 1, x:]
        upper, lower = reference[top + row, left:], reference[top + row + 1, left:]
        for col in range(SIDE):
            gx = np.float32(here[col + 2]) - np.float32(here[col])
            gy = np.float32(below[col]) - np.float32(above[col])
            a, b = np.float32(upper[col]), np.float32(lower[col])
            a += (np.float32(upper[col + 1]) - a) * across
            b += (np.float32(lower[col + 1]) - b) * across
            error = a + (b - a) * down - np.float32(here[col + 1])
            sx, sy, se = sx + gx, sy + gy, se + error
            xx, xy, yy = xx + gx * gx, xy + gx * gy, yy + gy * gy
            xe, ye = xe + gx * error, ye + gy * error
    count = SIDE * SIDE
    a11, a12, a22 = xx - sx * sx / count, xy - sx * sy / count, yy - sy * sy / count
    b1, b2 = xe - sx * se / count, ye - sy * se / count
    scale = -2 / (a11 * a22 - a12 * a12)  # the gradients span two pixels
    return scale * (a22 * b1 - a12 * b2), scale * (a11 * b2 - a12 * b1)


@lean_kernel
def align_patches(
    current: np.ndarray, reference: np.ndarray, centres: np.ndarray, vectors: np.ndarray, settled: np.ndarray
) -> None:
    """Polish the (n, 2) `vectors` in place. Those that leave the frame or find no match are not `settled`."""
    height, width = current.shape
    for number in range(len(vectors)):
        x, y = int(centres[number, 0] + 1) - SIDE // 2, int(centres[number, 1] + 1) - SIDE // 2
        dx, dy = vectors[number, 0], vectors[number, 1]
        is_sound = 1 <= x < width - SIDE and 1 <= y < height - SIDE
        for _ in range(ROUNDS):
            is_sound = is_sound and 0 <= x + dx < width - SIDE and 0 <= y + dy < height - SIDE
            if is_sound:
                step_x, step_y = _correction(current, reference, x, y, dx, dy)
                dx, dy = dx + step_x, dy + step_y
        settled[number] = is_sound and np.hypot(dx - vectors[number, 0], dy - vectors[number, 1]) <= MOST_MOVE
        if settled[number]:
            vectors[number, 0], vectors[number, 1] = dx, dy
