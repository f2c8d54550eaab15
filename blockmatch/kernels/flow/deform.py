"""Deforming a reference by a field, and correcting each block's vector from what differs after that.

A plane is flat float32 with a margin, and holds NaN wherever nothing is known: outside the frame, under a
mask, and next to either. Both frames are seen through the cubic B-spline, unsharpened. That dims the finest
detail, whose aliasing is what pulls vectors towards whole pixels.
"""

import numpy as np

from blockmatch.kernels.core.floats import LANES, below, blend, clamped, columns, only, store_totals
from blockmatch.kernels.core.jit import inlined, lean_kernel
from blockmatch.kernels.core.simd import (
    F32,
    I32,
    I64,
    Code,
    Memory,
    Value,
    Variable,
    stack_array,
    vector_code,
)

MARGIN = 48
_MOST_TAPS = 12  # so a span of pixels may stretch by half its length
_WEIGHTS = _MOST_TAPS * LANES
_FEWEST_KNOWN = 0.2  # of a block's pixels
_DAMPING = 0.005
LONGEST_STEP = 1.0  # pixels


def _spline(distance: Value) -> Value:
    """Six times the cubic B-spline."""
    distance = below(distance, 0.0).select(distance * -1.0, distance)
    wide, narrow = (only(below(distance, end), distance.like(end) - distance) for end in (2.0, 1.0))
    return wide * wide * wide - narrow * narrow * narrow * 4.0


def _taps(places: Value) -> tuple[Value, Value, Value]:
    """The first sample that a span of positive places needs, how many it needs, and the places from it."""
    whole = places.to(I32)
    first = whole.reduce("smin") - 1
    count = (whole - first + 3).op("smin", _MOST_TAPS).reduce("smax")
    return first.to(I64), count.to(I64), places - first


@vector_code
def _warp_span(
    code: Code, out: Memory, plane: Memory, pitch: Value, x: Value, y: Value, last_x: Value, last_y: Value,
    shifts: Memory, upper: Value, lower: Value, share: Value, weights: Memory,
) -> None:  # fmt: skip
    """All lanes read the same taps, each with its own weights, which spares gathering."""
    u, v = (blend(shifts.load(upper + at, LANES), shifts.load(lower + at, LANES), share) for at in (0, pitch))
    left, across, xs = _taps(clamped(u + x, 2.0, last_x))
    top, down, ys = _taps(clamped(v + y, 2.0, last_y))
    with code.loop(across, unroll=1) as tap:
        weights.store(tap * LANES, _spline(xs - tap))
    total = Variable(u.like(0.0))
    with code.loop(down, unroll=1) as row:
        line = Variable(u.like(0.0))
        with code.loop(across, unroll=1) as tap:
            line.value += plane.load((top + row) * pitch + left + tap, LANES) * weights.load(
                tap * LANES, LANES
            )
        total.value += line.value * _spline(ys - row)
    is_covered = below(xs, _MOST_TAPS - 2.0) & below(ys, _MOST_TAPS - 2.0)
    out.store(y * pitch + x, is_covered.select(total.value, u.like(np.nan)))


@lean_kernel
def warp(
    plane: np.ndarray, width: int, height: int, pitch: int, shifts: np.ndarray, places: np.ndarray,
    out: np.ndarray,
) -> None:  # fmt: skip
    """Sample `plane` where a field points. `shifts` is flat (lines, 2, pitch): dx and dy along some lines.

    `places` says where each row of pixels lies among those lines.
    """
    weights = stack_array(_WEIGHTS, np.float32)
    for y in range(height):
        line = int(places[y])
        for x in range(0, width, LANES):
            _warp_span(
                out, plane, pitch, MARGIN + x, MARGIN + y, MARGIN + width + 2, MARGIN + height + 2,
                shifts, 2 * line * pitch + x, 2 * (line + 1) * pitch + x, places[y] - line, weights,
            )  # fmt: skip


@vector_code
def _smooth_span(code: Code, out: Memory, plane: Memory, at: Value, pitch: Value) -> None:
    def filtered(a: Value, b: Value, c: Value) -> Value:
        return a + c + b * 4.0

    rows = [filtered(*(plane.load(at + pitch * y + x, LANES) for x in (-1, 0, 1))) for y in (-1, 0, 1)]
    out.store(at, filtered(*rows))


@lean_kernel
def smooth(plane: np.ndarray, width: int, height: int, pitch: int, out: np.ndarray) -> None:
    """What `warp` gives for no motion, but with less lost beside unknown pixels."""
    for y in range(MARGIN, MARGIN + height):
        for x in range(MARGIN, MARGIN + width, LANES):
            _smooth_span(out, plane, y * pitch + x, pitch)


@vector_code
def _add_up(
    code: Code, sums: Memory, current: Memory, warped: Memory, at: Value, pitch: Value,
    size: Value, base_a: Value, base_b: Value,
) -> None:  # fmt: skip
    """Sums over a block's known pixels, in the order in which `_correction` names them."""
    totals = [Variable(code.zeros(F32, LANES)) for _ in range(17)]
    with code.loop(size, unroll=1) as row, code.loop((size + (LANES - 1)) >> 4, unroll=1) as chunk:
        here = at + pitch * row + chunk * LANES
        values = [current.load(here, LANES) - base_a, warped.load(here, LANES) - base_b]
        for plane in (current, warped):
            values += [plane.load(here + step, LANES) - plane.load(here - step, LANES) for step in (1, pitch)]
        is_known = below(sum(values[1:], values[0]), np.inf) & below(columns(code, chunk * LANES), size)
        a, b, ax, ay, bx, by = (only(is_known, value) for value in values)
        terms = [only(is_known, a.like(1.0)), a, b, ax, ay, bx, by, a * a, b * b, a * b]
        terms += [ax * a, ay * a, ax * b, ay * b, ax * bx, ay * by, ax * by + ay * bx]
        for total, term in zip(totals, terms, strict=True):
            total.value += term
    store_totals(sums, 0, [total.value for total in totals])


@inlined
def _correction(s: np.ndarray) -> tuple[float, float, float]:
    """Newton's step towards the peak of correlation, and the correlation before it.

    a is the current frame and b the warped one, each with its differences across and down. The curvature
    multiplies one frame's differences by the other's, so that noise does not shorten the step.
    """
    a, b, ax, ay, bx, by = s[1] / s[0], s[2] / s[0], s[3], s[4], s[5] / s[0], s[6] / s[0]
    aa, bb, ab = s[7] - a * s[1], s[8] - b * s[2], s[9] - a * s[2]
    if not (aa > 1e-5 * s[7] and bb > 1e-5 * s[8]):
        return 0.0, 0.0, 0.0
    gain = np.sqrt(bb / aa)
    ex, ey = gain * (s[10] - ax * a) - (s[12] - ax * b), gain * (s[11] - ay * a) - (s[13] - ay * b)
    xx, yy, xy = s[14] - ax * bx, s[15] - ay * by, (s[16] - ax * by - ay * bx) / 2
    xx, yy = xx + _DAMPING * (xx + yy), yy + _DAMPING * (xx + yy)
    correlation, determinant = ab / (gain * aa), xx * yy - xy * xy
    if not (xx > 0 and determinant > 0):
        return 0.0, 0.0, correlation
    dx, dy = 2 * (yy * ex - xy * ey) / determinant, 2 * (xx * ey - xy * ex) / determinant
    shortened = LONGEST_STEP / max(LONGEST_STEP, abs(dx), abs(dy))
    return dx * shortened, dy * shortened, correlation


@lean_kernel
def correct_blocks(
    current: np.ndarray, warped: np.ndarray, pitch: int, xs: np.ndarray, ys: np.ndarray, size: int,
    wanted: np.ndarray, steps: np.ndarray, correlations: np.ndarray,
) -> None:  # fmt: skip
    """For blocks with corners at `xs` and `ys`. One that is not `wanted`, flat or unknown gets zeros."""
    sums = stack_array(20, np.float32)
    for row in range(len(ys)):
        for col in range(len(xs)):
            found = 0.0, 0.0, 0.0
            if wanted[row, col]:
                at = (MARGIN + ys[row]) * pitch + MARGIN + xs[col]
                # Sums around the block's own brightness keep their precision.
                middle = at + size // 2 * (pitch + 1)
                a, b = current[middle], warped[middle]
                a, b = (a, b) if a + b < np.inf else (np.float32(0), np.float32(0))
                _add_up(sums, current, warped, at, pitch, size, a, b)
                if sums[0] > _FEWEST_KNOWN * size * size:
                    found = _correction(sums)
            steps[row, col, 0], steps[row, col, 1], correlations[row, col] = found
