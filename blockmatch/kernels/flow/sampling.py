"""Reading a plane between its samples, a span at a time. Beyond the frame, its edge repeats."""

from collections.abc import Callable
from typing import NamedTuple

from blockmatch.kernels.core.floats import (
    LANES,
    as_floats,
    below,
    blend,
    clamped,
    columns,
    floor,
    mul_add,
)
from blockmatch.kernels.core.simd import F32, I32, Code, Memory, Value, Variable, join

Rows = list[list[Value]]


class Places(NamedTuple):
    """Where a span's pixels are moved to."""

    code: Code
    starts: Value  # the address of the sample at or before each
    pitch: Value
    across: Value  # the fractions of a pixel beyond it
    down: Value
    overshoot: Value  # how far outside the frame each would have gone, squared


def moved(
    code: Code, at: Value, x: Value, y: Value, width: Value, height: Value, pitch: Value, u: Value, v: Value
) -> Places:
    """Move the span that starts at (x, y), whose address is `at`, by (u, v)."""
    xs = columns(code, x)
    # Splitting the move, not the sum, keeps fractions as fine far from the origin as near it.
    right, down = (
        clamped(move, place * -1.0, place.like(extent - 1) - place)
        for move, place, extent in ((u, xs, width), (v, xs.like(y), height))
    )
    cols, rows = floor(right), floor(down)
    starts = rows.to(I32) * pitch + cols.to(I32) + list(range(LANES)) + at
    overshoot = (u - right) * (u - right) + (v - down) * (v - down)
    return Places(code, starts, pitch, right - cols, down - rows, overshoot)


def is_inside(places: Places, slack: float) -> Value:
    return below(places.overshoot, slack * slack)


def _transposed(runs: list[Value]) -> list[Value]:
    """Each lane's run of samples, as a span of floats for each place in the run."""
    taps = runs[0].lanes
    if runs[0].element == F32:
        return [join(runs).pick(range(tap, taps * LANES, taps)) for tap in range(taps)]
    # Whole words move between lanes, and shifts then part them, which is far quicker than moving bytes.
    bits, words = runs[0].element.width, join([run.view(I32) for run in runs])
    count = words.lanes // LANES
    parts = [words.pick(range(word, words.lanes, count)) for word in range(count)]
    return [((part >> shift) & (1 << bits) - 1).to(F32) for part in parts for shift in range(0, 32, bits)]


def _filtered(plane: Memory, places: Places, taps: int, combine: Callable[[Rows], Value]) -> Value:
    """Combine the square of `taps` samples a side around each place."""
    code, starts, pitch = places[:3]
    offsets = [pitch * (row + 1 - taps // 2) + (1 - taps // 2) for row in range(taps)]
    addresses = [lane.reduce("add").to(pitch.element) for lane in starts.split(1)]
    origins, result = starts - list(range(LANES)), Variable(places.across)
    # Where motion is smooth, most spans need only plain loads.
    is_in_line = (origins ^ origins.pick([0] * LANES)).reduce("or").at_most(0)
    with code.builder.if_else(is_in_line.raw) as (in_line, scattered):
        with in_line:
            rows = [
                [plane.load(addresses[0] + offset + tap, LANES) for tap in range(taps)] for offset in offsets
            ]
            result.value = combine([list(map(as_floats, row)) for row in rows])
        with scattered:
            runs = [[plane.load(address + offset, taps) for address in addresses] for offset in offsets]
            result.value = combine(list(map(_transposed, runs)))
    return result.value


def bilinear(plane: Memory, places: Places) -> Value:
    def combine(rows: Rows) -> Value:
        upper, lower = (blend(left, right, places.across) for left, right in rows)
        return blend(upper, lower, places.down)

    return _filtered(plane, places, 2, combine)


def cubic_weights(t: Value, sharpness: float = 0.5) -> list[Value]:
    """The default is Catmull-Rom, which adds no shift of its own."""
    rest = t.like(1.0) - t
    bow = t * rest
    before, after, ease = bow * -sharpness * rest, bow * -sharpness * t, bow * (rest - t)
    return [before, rest + ease - after, t - ease - before, after]


def weighted(weights: list[Value], taps: list[Value]) -> Value:
    outer, inner = (mul_add(weights[a], taps[a], weights[b] * taps[b]) for a, b in ((0, 3), (1, 2)))
    return outer + inner


def cubic(plane: Memory, places: Places) -> Value:
    """It reads two samples past the edge."""
    across, down = cubic_weights(places.across), cubic_weights(places.down)
    return _filtered(plane, places, 4, lambda rows: weighted(down, [weighted(across, row) for row in rows]))
