"""A picture between two others, as the weighted mean of overlapping windows that each move as one.

A window makes two guesses: that it follows the flow, and that it stays put, as a logo does. A guess counts by
how well the detail at its two ends agrees, and at each pixel by how alike the two samples are.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from blockmatch.kernels.core.floats import (
    LANES,
    as_floats,
    below,
    blend,
    columns,
    magnitude,
    mul_add,
    only,
    over,
    store_totals,
)
from blockmatch.kernels.core.jit import inlined, lean_kernel
from blockmatch.kernels.core.simd import F32, Code, Memory, Value, Variable, stack_array, vector_code
from blockmatch.kernels.flow.sampling import cubic_weights, weighted
from blockmatch.kernels.flow.warp import store_samples
from blockmatch.kernels.picture.planes import Source

SIDE, SPACING = LANES, LANES // 2
START = 2 - SPACING  # centres the windows on every other pixel of a flow at a quarter of the size
# `guesses` are float32 (rows, cols, 2, FIELDS). LEAN is the second picture's share. A pixel's weight halves
# where its squared error is TOLERANCE.
MOVING, STILL = range(2)
U, V, LEAN, TRUST, TOLERANCE, FIELDS = range(6)

SHARPNESS = 0.75  # above Catmull-Rom's 0.5, since the mean of two pictures is softer than either
# Errors are squared levels, for pictures that span 0 to 255.
FAINT = 10.0  # detail that proves nothing
BEST_MISMATCH = 0.01  # the share of the detail that counts as a perfect fit
NOISE, LENIENCE = 40.0, 3.0  # a pixel's tolerance, and what each unit of its window's mismatch adds
UNSEEN = 600.0  # the error of a pixel with one end outside the frame
HOPELESS = 0.02  # of the trust in moving, below which staying put is left out
_AREA, _BOTH_SIDES = SIDE * SIDE, 2 * SIDE
_BEYOND = SIDE + 2  # a window this far outside the frame reads only its repeated edge
_JUDGED_ROWS = range(SIDE // 4, SIDE * 3 // 4 + 1)


class Layout(NamedTuple):
    width: int
    height: int
    across: int  # the frame's pixels in one of the plane's
    down: int


@vector_code
def _sample(
    code: Code, out: Memory, plane: Memory, at: Value, stride: Value, rows: Value, across: Value, down: Value
) -> None:
    def filtered_across(row: Value | int) -> Value:
        taps = [as_floats(plane.load(at + stride * row + tap, LANES)) for tap in range(-1, 3)]
        return weighted(across_weights, taps)

    with code.builder.if_else(below(across.like(0.0), across + down).raw) as (between, whole):
        with between:
            across_weights, down_weights = (cubic_weights(t.splat(LANES), SHARPNESS) for t in (across, down))
            above = [Variable(filtered_across(row)) for row in (-1, 0, 1)]
            with code.loop(rows) as row:
                lines = [*(line.value for line in above), filtered_across(row + 2)]
                out.store(row * LANES, weighted(down_weights, lines))
                for variable, line in zip(above, lines[1:], strict=True):
                    variable.value = line
        with whole, code.loop(rows) as row:
            out.store(row * LANES, as_floats(plane.load(at + stride * row, LANES)))


@inlined
def _take(
    out: np.ndarray, source: Source, layout: Layout, x: int, y: int, guess: np.ndarray, share: np.float32
) -> tuple[float, float]:
    """Sample the window at (x, y), moved by a share of its vector, and return where that is."""
    u, v = share * guess[U] / np.float32(layout.across), share * guess[V] / np.float32(layout.down)
    left = max(-_BEYOND, min(x + int(np.floor(u)), layout.width))
    top = max(-_BEYOND, min(y + int(np.floor(v)), layout.height))
    at = source.origin + top * source.stride + left
    _sample(out, source.planes, at, source.stride, SIDE // layout.down, u - np.floor(u), v - np.floor(v))
    return np.float32(x) + u, np.float32(y) + v


def _is_within(places: Value, extent: Value) -> Value:
    half = extent.to(F32) * 0.5
    return below(magnitude(places + 0.5 - half), half)


def _beside(line: Value, step: int) -> Value:
    return line.pick(max(0, min(lane + step, LANES - 1)) for lane in range(LANES))


@vector_code
def _compare_detail(
    code: Code, sums: Memory, earlier: Memory, later: Memory, start_x: Value, end_x: Value, width: Value
) -> None:
    """Sums 0 and 1 become the squared slopes of the ends' difference and of their sum."""
    is_seen = _is_within(columns(code, start_x), width) & _is_within(columns(code, end_x), width)
    pairs = [(earlier.load(row * LANES, LANES), later.load(row * LANES, LANES)) for row in _JUDGED_ROWS]
    totals = []
    for lines in ([b - a for a, b in pairs], [b + a for a, b in pairs]):
        slopes = [(_beside(line, 1) - line, beneath - line) for line, beneath in pairwise(lines)]
        first, *others = (mul_add(across, across, down * down) for across, down in slopes)
        totals.append(only(is_seen, sum(others, first)))
    store_totals(sums, 0, totals)


@inlined
def _judge(guess: np.ndarray, sums: np.ndarray, squared_gain: np.float32) -> None:
    scale = squared_gain / np.float32(_AREA / 2)
    mismatch, detail = sums[0] * scale, (sums[0] + sums[1]) * scale * np.float32(0.5)
    agreement = (detail + np.float32(FAINT)) / (
        mismatch + detail * np.float32(BEST_MISMATCH) + np.float32(FAINT)
    )
    guess[TOLERANCE] = np.float32(NOISE) + np.float32(LENIENCE) * mismatch
    guess[TRUST] *= agreement * agreement / guess[TOLERANCE]


@vector_code
def _vote(
    code: Code, ring: Memory, pitch: Value, x: Value, y: Value, earlier: Memory, later: Memory,
    start_x: Value, start_y: Value, end_x: Value, end_y: Value,
    width: Value, height: Value, rows: Value, tapers: Memory,
    lean: Value, trust: Value, strictness: Value, unseen: Value,
) -> None:  # fmt: skip
    starts_within, ends_within = (_is_within(columns(code, each), width) for each in (start_x, end_x))
    weights = tapers.load(0, LANES) * trust

    def add_rows(is_at_edge: bool) -> None:
        with code.loop(rows) as row:
            first, second = earlier.load(row * LANES, LANES), later.load(row * LANES, LANES)
            squares, share, place = (second - first) * (second - first), first.like(lean), first.like(row)
            error = (_beside(squares, -1) + squares + _beside(squares, 1)) * (strictness * (1 / 3))
            if is_at_edge:  # what one frame has lost over its edge comes from the other alone
                has_start = starts_within & _is_within(place + start_y, height)
                has_end = ends_within & _is_within(place + end_y, height)
                share = (has_start ^ has_end).select(only(has_end, first.like(1.0)), share)
                error = (has_start & has_end).select(error, first.like(unseen))
            weight = over(weights * tapers.load(SIDE + row, 1).pick([0] * LANES), error + 1.0)
            at = ((y + row) & SIDE - 1) * pitch * 2 + x
            ring.store(at, mul_add(weight, blend(first, second, share), ring.load(at, LANES)))
            ring.store(at + pitch, ring.load(at + pitch, LANES) + weight)

    rows_within = _is_within(columns(code, start_y), height) & _is_within(columns(code, end_y), height)
    with code.builder.if_else((starts_within & ends_within & rows_within).reduce("and").raw) as (
        inside,
        edge,
    ):
        with inside:
            add_rows(False)
        with edge:
            add_rows(True)


@vector_code
def _finish_span(
    code: Code, out: Memory, to: Value, ring: Memory, at: Value, pitch: Value, peak: Value
) -> None:
    store_samples(out, to, over(ring.load(at, LANES), ring.load(at + pitch, LANES)), peak)


@lean_kernel
def blend_windows(
    first: Source, second: Source, layout: Layout, guesses: np.ndarray, judges: bool,
    phase: float, gain: float, peak: float, ring: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    """Blend two padded planes, which `gain` would stretch to span 255.

    The luma goes first, and `judges` the guesses for all planes. `ring` is zeros for a line of sums and one
    of weights for each row of a window, with the planes' stride. The flat `out` has LANES to spare.
    """
    earlier, later = stack_array(_AREA, np.float32), stack_array(_AREA, np.float32)
    sums, squared_gain = stack_array(4, np.float32), np.float32(gain * gain)
    (width, height, across, down), (rows, cols), pitch = layout, guesses.shape[:2], first.stride
    tapers = stack_array(_BOTH_SIDES, np.float32)  # across, and then down
    for at in range(_BOTH_SIDES):
        inward = (at % SIDE + 0.5) * (across if at < SIDE else down)
        tapers[at] = max(0, inward * (SIDE - inward)) ** 2
    for row in range(rows):
        y = (START + row * SPACING) // down
        for col in range(cols):
            x, pair = (START + col * SPACING) // across, guesses[row, col]
            for kind in range(2):
                guess = pair[kind]
                if not guess[TRUST]:
                    continue
                start_x, start_y = _take(earlier, first, layout, x, y, guess, np.float32(-phase))
                end_x, end_y = _take(later, second, layout, x, y, guess, np.float32(1 - phase))
                if judges:
                    _compare_detail(sums, earlier, later, start_x, end_x, width)
                    _judge(guess, sums, squared_gain)
                if guess[TRUST] < HOPELESS * pair[MOVING, TRUST]:
                    continue
                _vote(
                    ring, pitch, x + LANES, y, earlier, later, start_x, start_y, end_x, end_y,
                    width, height, SIDE // down, tapers,
                    guess[LEAN], guess[TRUST], squared_gain / guess[TOLERANCE], UNSEEN / guess[TOLERANCE],
                )  # fmt: skip
        for done in range(y, y + SPACING // down if row < rows - 1 else height):
            lines = ring[(done & SIDE - 1) * 2 * pitch :]
            for x in range(0, width if done >= 0 else 0, LANES):
                _finish_span(out, done * width + x, lines, x + LANES, pitch, peak)
            for x in range(2 * pitch):
                lines[x] = 0
