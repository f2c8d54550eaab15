"""Catmull-Rom sampling of a plane at moved places. It keeps ramps, so it adds no shift of its own."""

import numpy as np

from blockmatch.kernels.core.floats import LANES, below, clamped, columns, floor, mul_add
from blockmatch.kernels.core.jit import lean_kernel
from blockmatch.kernels.core.simd import F32, I32, Code, Memory, Value, Variable, join, vector_code

BORDER = 2  # repeated samples around a padded plane, which has LANES more to its right
_TAPS = 4


def _weights(t: Value) -> list[Value]:
    rest = t.like(1.0) - t
    bow = t * rest * -0.5
    before, after = bow * rest, bow * t
    lean = before - after
    return [before, rest - before - lean, t - after + lean, after]


def _weighted(weights: list[Value], taps: list[Value]) -> Value:
    return mul_add(weights[0], taps[0], weights[1] * taps[1]) + mul_add(
        weights[2], taps[2], weights[3] * taps[3]
    )


def _as_floats(samples: Value) -> Value:
    return samples if samples.element == F32 else samples.to(I32).to(F32)


def gathered(plane: Memory, starts: Value, offsets: list[Value], count: int) -> list[list[Value]]:
    """For each offset, the `count` samples from each lane's start on, as floats."""
    places = [lane.reduce("add").to(offsets[0].element) for lane in starts.split(1)]
    rows = []
    for offset in offsets:
        runs = join([plane.load(place + offset, count) for place in places])
        rows.append([_as_floats(runs.pick(range(tap, runs.lanes, count))) for tap in range(count)])
    return rows


def are_consecutive(starts: Value) -> Value:
    """Whether plain loads will do, as they mostly will where motion is smooth."""
    origins = starts - list(range(LANES))
    return (origins ^ origins.pick([0] * LANES)).reduce("or").at_most(0)


def sample_cubic(
    code: Code, padded: Memory, width: Value, height: Value, x: Value, y: Value, u: Value, v: Value
) -> Value:
    """The samples at (x + u, y + v) for the span that starts at x. Beyond the frame, its edge repeats."""
    pitch, xs = width + (2 * BORDER + LANES), columns(code, x)
    corners, weights = [], []
    for place, move, extent in ((xs, u, width), (xs.like(y), v, height)):
        # Splitting the move, not the sum, keeps fractions as fine far from the origin as near it.
        move = clamped(move, place * -1.0, place.like(extent - 1) - place)
        whole = floor(move)
        corners.append((place + whole).to(I32) + (BORDER - 1))
        weights.append(_weights(move - whole))
    starts, offsets = corners[1] * pitch + corners[0], [pitch * row for row in range(_TAPS)]

    def filtered(rows: list[list[Value]]) -> Value:
        return _weighted(weights[1], [_weighted(weights[0], row) for row in rows])

    result = Variable(u)
    with code.builder.if_else(are_consecutive(starts).raw) as (consecutive, scattered):
        with consecutive:
            first = starts.pick([0]).reduce("add").to(pitch.element)
            result.value = filtered(
                [
                    [_as_floats(padded.load(first + down + tap, LANES)) for tap in range(_TAPS)]
                    for down in offsets
                ]
            )
        with scattered:
            result.value = filtered(gathered(padded, starts, offsets, _TAPS))
    return result.value


def store_samples(out: Memory, at: Value, samples: Value, peak: Value) -> None:
    """Round to levels from 0 to `peak`, unless `out` holds floats."""
    if out.element != F32:
        samples = clamped(samples + 0.5, 0.0, peak).to(I32).to(out.element)
    out.store(at, samples)


def is_inside(code: Code, width: Value, height: Value, x: Value, y: Value, u: Value, v: Value) -> Value:
    """Whether each place of a span lands on a pixel of the frame. Not-a-number does not."""
    across, down = columns(code, x) + u + 0.5, v + y + 0.5
    return (
        below(u.like(-1e-3), across) & below(across, width) & below(u.like(-1e-3), down) & below(down, height)
    )


@vector_code
def _warp_span(
    code: Code, out: Memory, padded: Memory, width: Value, height: Value, x: Value, y: Value,
    us: Memory, vs: Memory, peak: Value, fills: Value, fill: Value,
) -> None:  # fmt: skip
    place = width, height, x, y, us.load(x, LANES), vs.load(x, LANES)
    samples = sample_cubic(code, padded, *place)
    samples = fills.at_most(0).select(samples, is_inside(code, *place).select(samples, samples.like(fill)))
    store_samples(out, y * width + x, samples, peak)


@lean_kernel
def warp_padded(
    padded: np.ndarray, width: int, height: int, moves: np.ndarray, flow: np.ndarray,
    peak: float, fills: bool, fill: float, us: np.ndarray, vs: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    """Each pixel comes from as far away as the flat `flow` says, or if that is empty, `moves @ (x, y, 1)`.

    `us` and `vs` are scratch for a row. They and the flat `out` have LANES to spare.
    """
    for y in range(height):
        if len(flow):
            line = flow[2 * y * width :]
            for x in range(width):
                us[x], vs[x] = line[2 * x], line[2 * x + 1]
        else:
            u, du = np.float32(moves[0, 1] * y + moves[0, 2]), np.float32(moves[0, 0])
            v, dv = np.float32(moves[1, 1] * y + moves[1, 2]), np.float32(moves[1, 0])
            for x in range(width):
                us[x], vs[x] = u + du * np.float32(np.int32(x)), v + dv * np.float32(np.int32(x))
        for x in range(0, width, LANES):
            _warp_span(out, padded, width, height, x, y, us, vs, peak, np.int64(fills), fill)
