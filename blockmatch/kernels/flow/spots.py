"""The flow of the ground under small things, and the lone spots of error that they leave on it."""

import numpy as np

from blockmatch.kernels.core.jit import inlined, kernel
from blockmatch.kernels.flow.pyramid import MARGIN, Shape, address

CELL = 5  # samples; a median of five then spans 100 pixels, for a flow at a quarter of the size
EDGE, PEAK = 24.0**2, 45.0**2  # squared errors of a spot, in pictures that span 0 to 255
WIDEST, RIM = 14, 2  # samples
QUIET = 0.2  # of a spot's error, in its rim

Spot = tuple[float, int, int, int, int]  # its total error, left, top, right and bottom


@inlined
def _median(line: np.ndarray, at: int) -> float:
    """Of the five around `at`, where the ends repeat."""
    last = len(line) - 1
    a, b, c, d = line[max(at - 2, 0)], line[max(at - 1, 0)], line[min(at + 1, last)], line[min(at + 2, last)]
    low, high = max(min(a, b), min(c, d)), min(max(a, b), max(c, d))
    return max(min(low, high), min(max(low, high), line[at]))


@kernel
def smooth_ground(shape: Shape, flow: np.ndarray, ground: np.ndarray) -> None:
    """Give each cell the median down of the medians across, of the flow at the cells' corners."""
    rows, cols = -(-shape.height // CELL), -(-shape.width // CELL)
    corners, across = np.empty(cols, np.float32), np.empty((cols, rows), np.float32)
    for row in range(rows):
        for col in range(cols):
            corners[col] = flow[address(shape, col * CELL, row * CELL)]
        for col in range(cols):
            across[col, row] = _median(corners, col)
    line = np.zeros(shape.pitch, np.float32)
    for y in range(shape.height):
        for col in range(0 if y % CELL else cols):
            line[col * CELL : (col + 1) * CELL] = _median(across[col], y // CELL)
        out = ground[address(shape, 0, y) :]
        for x in range(shape.pitch - MARGIN):
            out[x] = line[x]


@inlined
def _total(errors: np.ndarray, left: int, top: int, right: int, bottom: int) -> tuple[float, float]:
    """The sum and the peak."""
    total = peak = 0.0
    for y in range(top, bottom):
        for x in range(left, right):
            total, peak = total + errors[y, x], max(peak, errors[y, x])
    return total, peak


@kernel
def lone_spots(errors: np.ndarray, unit: float) -> list[Spot]:
    """A box grows from its first sample above `EDGE` until none touches it. Thresholds count in `unit`."""
    (height, width), spots, edge = errors.shape, [], EDGE * unit
    for top in range(RIM, height - RIM):
        line = errors[top]
        for start in range(RIM, width - RIM):
            if line[start] <= edge or line[start - 1] > edge or errors[top - 1, start] > edge:
                continue
            left, right, bottom, area, is_lone = start, start + 1, top + 1, 0, True
            while is_lone and area < (right - left) * (bottom - top):
                area, columns = (right - left) * (bottom - top), range(left - 1, right + 1)
                for y in range(top - 1, bottom + 1):
                    for x in columns:
                        if errors[y, x] > edge:
                            is_lone &= (y, x) >= (top, start)
                            left, right, bottom = min(left, x), max(right, x + 1), max(bottom, y + 1)
                is_lone &= max(right - left, bottom - top) <= WIDEST
                is_lone &= left >= RIM and right + RIM <= width and bottom + RIM <= height
            if is_lone:
                total, peak = _total(errors, left, top, right, bottom)
                rim = _total(errors, left - RIM, top - RIM, right + RIM, bottom + RIM)[0] - total
                if peak > PEAK * unit and rim < QUIET * total:
                    spots.append((total, left, top, right, bottom))
    return spots
