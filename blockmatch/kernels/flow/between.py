"""A picture between two others, at a `phase` from 0 (the first) to 1 (the second).

Its flow is anchored in that picture: the pixel p shows the first at p - phase * flow, and the second at
p + (1 - phase) * flow.
"""

import numpy as np

from blockmatch.kernels.core.floats import LANES, as_floats, below, blend, clamped, magnitude, only, over
from blockmatch.kernels.core.jit import inlined, lean_kernel
from blockmatch.kernels.core.simd import Code, Memory, Value, Variable, stack_array, vector_code
from blockmatch.kernels.flow.patches import Views
from blockmatch.kernels.flow.pyramid import Shape, address, doubled, repeat_edges
from blockmatch.kernels.flow.sampling import bilinear, cubic, is_inside, lined_up, moved
from blockmatch.kernels.flow.warp import moved_in_padded, store_samples

NEGLIGIBLE_MOVE = 0.1  # pixels between the two frames
NOISE = 10.0  # squared levels; a smaller error is no reason to stay put
FORGIVEN = 0.95  # the share of a squared change of brightness that is not held against staying put
UNSEEN = 200.0  # the most squared error that is held against a flow that leaves the frame
GHOST = 1500.0  # a squared error of staying put counts double here, since it would show as a ghost
FEW_HOLES = 0.35  # the share of places that rounding or a zoom may leave unreached
SHARPNESS = 0.75  # above Catmull-Rom's 0.5, since the mean of two pictures is softer than either


@vector_code
def _errors_span(
    code: Code, errors: Memory, first: Memory, second: Memory, us: Memory, vs: Memory,
    at: Value, x: Value, y: Value, width: Value, height: Value, pitch: Value, phase: Value,
) -> None:  # fmt: skip
    u, v = us.load(at, LANES), vs.load(at, LANES)
    start, end = (
        moved(code, at, x, y, width, height, pitch, u * share, v * share)
        for share in (phase * -1.0, phase.like(1.0) - phase)
    )
    change = bilinear(second, end) - bilinear(first, start)
    error, is_seen = change * change, is_inside(start, 0.5) & is_inside(end, 0.5)
    errors.store(at, is_seen.select(error, clamped(error, 0.0, UNSEEN)))


@lean_kernel
def measure_errors(views: Views, phase: float, errors: np.ndarray) -> None:
    """The squared difference between the two ends of each pixel's flow."""
    shape, first, second, us, vs = views
    width, height, pitch = shape
    for y in range(height):
        for x in range(0, width, LANES):
            _errors_span(
                errors, first, second, us, vs, address(shape, x, y), x, y, width, height, pitch, phase
            )
    repeat_edges(shape, errors, 1)


def _around(plane: Memory, at: Value, pitch: Value) -> list[Value]:
    return [plane.load(at + pitch * down + across, LANES) for down in (-1, 0, 1) for across in (-1, 0, 1)]


def _mean(values: list[Value]) -> Value:
    return sum(values[1:], values[0]) * (1 / len(values))


@vector_code
def _mean_span(code: Code, means: Memory, errors: Memory, at: Value, pitch: Value) -> None:
    means.store(0, _mean(_around(errors, at, pitch)))


@vector_code
def _lean_span(code: Code, leans: Memory, holes: Memory, at: Value, pitch: Value, phase: Value) -> None:
    bare = clamped((_mean(_around(holes, at, pitch)) - FEW_HOLES) * (1 / FEW_HOLES), 0.0, 1.0)
    leans.store(at, blend(bare.like(phase), bare.like(1.0), bare) * 0.5)


@inlined
def _nearest(shape: Shape, x: float, y: float) -> int:
    return address(
        shape, max(0, min(int(x + 0.5), shape.width - 1)), max(0, min(int(y + 0.5), shape.height - 1))
    )


@lean_kernel
def carry_flow(
    views: Views, phase: float, errors: np.ndarray, carried: Views, least: np.ndarray, leans: np.ndarray
) -> None:
    """Move the first picture's flow along itself to `phase`. `errors` are its own; `least` is scratch.

    Where two vectors meet, the one that matches better is in front, since the other is about to be hidden.
    A place that none reaches is being uncovered. It takes the vector of what the mover has left behind, and
    comes from the second picture alone. `leans` gets that picture's share, halved for `double_flow`.
    """
    shape, _, _, us, vs = views
    holes = least  # once a place has been looked at
    costs, share = stack_array(LANES, np.float32), np.float32(phase)
    for at in range(len(least)):
        least[at] = np.inf
    for y in range(shape.height):
        for x in range(shape.width):
            at = address(shape, x, y)
            if x % LANES == 0:
                _mean_span(costs, errors, at, shape.pitch)
            to, cost = _nearest(shape, x + share * us[at], y + share * vs[at]), costs[x % LANES]
            if cost < least[to]:
                least[to], carried.u[to], carried.v[to] = cost, us[at], vs[at]
    for y in range(shape.height):
        for x in range(shape.width):
            at = address(shape, x, y)
            holes[at] = least[at] == np.inf
            if holes[at]:
                behind = _nearest(shape, x - share * us[at], y - share * vs[at])
                carried.u[at], carried.v[at] = us[behind], vs[behind]
    repeat_edges(shape, holes, 1)
    for y in range(shape.height):
        for x in range(0, shape.width, LANES):
            _lean_span(leans, holes, address(shape, x, y), shape.pitch, phase)


@vector_code
def _stillness_span(
    code: Code, stills: Memory, errors: Memory, first: Memory, second: Memory, at: Value, pitch: Value
) -> None:
    changes = [b - a for a, b in zip(_around(first, at, pitch), _around(second, at, pitch), strict=True)]
    still = _mean([change * change for change in changes]) - _mean(changes) * _mean(changes) * FORGIVEN
    moving = _mean(_around(errors, at, pitch))
    stills.store(at, over(moving, moving + still + still * still * (1 / GHOST) + NOISE))


@lean_kernel
def weigh_stillness(views: Views, errors: np.ndarray, stills: np.ndarray) -> None:
    """From 0 to 1: how much better staying put fits than the flow, as it does on logos and borders."""
    shape, first, second, us, vs = views
    for y in range(shape.height):
        for x in range(0, shape.width, LANES):
            _stillness_span(stills, errors, first, second, address(shape, x, y), shape.pitch)
    for plane in (us, vs, stills):
        repeat_edges(shape, plane, 1)


@vector_code
def _blend_span(
    code: Code, out: Memory, first: Memory, second: Memory, width: Value, height: Value, x: Value, y: Value,
    us: Memory, vs: Memory, stills: Memory, leans: Memory, near: Value, far: Value,
    across: Value, down: Value, phase: Value, peak: Value,
) -> None:  # fmt: skip
    def guide(plane: Memory) -> Value:
        alike = blend(plane.load(near, LANES), plane.load(far, LANES), 0.25)
        return across.at_most(1).select(doubled(plane, near, far), alike)

    u, v = (guide(plane) * (step.like(3) - step) for plane, step in ((us, across), (vs, down)))
    start, end = (
        moved_in_padded(code, width, height, x, y, u * share, v * share)
        for share in (phase * -1.0, phase.like(1.0) - phase)
    )
    earlier, later = (as_floats(plane.load(start.home, LANES)) for plane in (first, second))
    lean = guide(leans)
    result = Variable(blend(earlier, later, lean))
    moves = below(u.like(NEGLIGIBLE_MOVE), magnitude(u) + magnitude(v)).reduce("or")
    with code.builder.if_then(moves.raw):
        # What one frame has lost over its edge comes from the other alone.
        has_start, has_end = is_inside(start, 0.5), is_inside(end, 0.5)
        lean = (has_start ^ has_end).select(only(has_end, u.like(1.0)), lean)
        earlier, later = cubic(first, lined_up(start), SHARPNESS), cubic(second, lined_up(end), SHARPNESS)
        result.value = blend(blend(earlier, later, lean), result.value, guide(stills))
    store_samples(out, y * width + x, result.value, peak)


@lean_kernel
def blend_between(
    first: np.ndarray, second: np.ndarray, width: int, height: int, across: int, down: int,
    half: Views, stills: np.ndarray, leans: np.ndarray, phase: float, peak: float, out: np.ndarray,
) -> None:  # fmt: skip
    """Blend two padded planes, whose samples cover 1 or 2 pixels `across` and `down`.

    The flow, `stills` and `leans`, the second plane's share, are at half the frame's size.
    `out` has LANES to spare.
    """
    shape, _, _, us, vs = half
    for y in range(height):
        near = address(shape, 0, y * down // 2)
        far = near + (2 * (y % 2) - 1) * shape.pitch * (down == 1)
        for x in range(0, width, LANES):
            _blend_span(
                out, first, second, width, height, x, y, us, vs, stills, leans,
                near + x * across // 2, far + x * across // 2, across, down, phase, peak,
            )  # fmt: skip
