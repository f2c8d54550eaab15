"""Moving a plane by a matrix that turns and zooms only a little: down the columns, and then along the row.

In either pass the lanes of a span read from only a few offsets, so a few plain loads do for a gather.
"""

from collections.abc import Callable

import numpy as np

from blockmatch.kernels.core.floats import LANES, as_floats, below, clamped, columns, floor
from blockmatch.kernels.core.jit import kernel
from blockmatch.kernels.core.simd import Code, Memory, Value, Variable, vector_code
from blockmatch.kernels.flow.sampling import cubic_weights, weighted
from blockmatch.kernels.flow.warp import store_samples

STEEPEST = 0.5  # pixels by which the move may change from one column to the next
_MARGIN = 2 * LANES


def _resampled(code: Code, load: Callable[[Value], Value], start: Value, slope: Value, reach: Value) -> Value:
    """Catmull-Rom at the offsets `start + slope * lane`, which lie from 0 to under `reach + 1`."""
    places = columns(code, start.like(0.0)) * slope + start
    wholes = clamped(floor(places), 0.0, reach)  # against rounding
    latest = [Variable(as_floats(load(code.integer(tap)))) for tap in range(-1, 3)]
    taps = [Variable(each.value) for each in latest]
    with code.loop(reach, unroll=1) as offset:
        is_beyond = below(wholes.like(offset), wholes)
        fresh = [*(each.value for each in latest[1:]), as_floats(load(offset + 3))]
        for tap, last, samples in zip(taps, latest, fresh, strict=True):
            tap.value, last.value = is_beyond.select(samples, tap.value), samples
    return weighted(cubic_weights(places - wholes), [tap.value for tap in taps])


@vector_code
def _down(
    code: Code, line: Memory, plane: Memory, rows: Memory, x: Value, at: Value, start: Value, slope: Value,
    reach: Value,
) -> None:  # fmt: skip
    def load(offset: Value) -> Value:
        return plane.load(rows.item(at + offset) + x, LANES)

    line.store(x + _MARGIN, _resampled(code, load, start, slope, reach))


@vector_code
def _along(
    code: Code, out: Memory, line: Memory, x: Value, at: Value, start: Value, slope: Value, reach: Value,
    peak: Value,
) -> None:  # fmt: skip
    samples = _resampled(code, lambda offset: line.load(at + offset, LANES), start, slope, reach)
    store_samples(out, x, samples, peak)


@kernel
def warp_gently(
    plane: np.ndarray, width: int, a: float, b: float, c: float, d: float, e: float, f: float, peak: float
) -> np.ndarray:
    """Each pixel comes from (ax + by + c, dx + ey + f) of the flat `plane`, whose edge repeats.

    `a - 1` and `d / a` must be within STEEPEST, and `width` at least LANES.
    """
    height, out = len(plane) // width, np.empty(len(plane), plane.dtype)
    line, rows = np.empty(width + 2 * _MARGIN, np.float32), np.empty(height + 2 * _MARGIN, np.int64)
    for row in range(len(rows)):
        rows[row] = min(max(row - _MARGIN, 0), height - 1) * width
    tilt, stretch = d / a, a - 1
    drop, lag = min(tilt * (LANES - 1), 0.0), min(stretch * (LANES - 1), 0.0)  # of a span's least offset
    down, along = int(np.ceil(abs(tilt) * LANES)), int(np.ceil(abs(stretch) * LANES))
    for y in range(height):
        left = b * y + c
        top = e * y + f - tilt * left
        for span in range(0, width, LANES):
            x = min(span, width - LANES)
            place = top + tilt * x
            whole = np.floor(place + drop)
            at = min(max(int(whole) + _MARGIN, 1), height + _MARGIN)
            _down(line, plane, rows, x, at, place - whole, tilt, down)
        line[:_MARGIN], line[width + _MARGIN :] = line[_MARGIN], line[width + _MARGIN - 1]
        for span in range(0, width, LANES):
            x = min(span, width - LANES)
            place = left + a * x
            whole = np.floor(place + lag)
            at = min(max(int(whole) + _MARGIN, 1), width + _MARGIN)
            _along(out, line, y * width + x, at, place - whole, stretch, along, peak)
    return out
