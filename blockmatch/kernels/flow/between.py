"""A flow, carried to a moment between its two pictures: a `phase` from 0 (the first) to 1 (the second).

There, the pixel p shows the first at p - phase * flow, and the second at p + (1 - phase) * flow.
"""

import numpy as np

from blockmatch.kernels.core.floats import LANES, clamped
from blockmatch.kernels.core.jit import inlined, lean_kernel
from blockmatch.kernels.core.simd import Code, Memory, Value, stack_array, vector_code
from blockmatch.kernels.flow.patches import Views
from blockmatch.kernels.flow.pyramid import Shape, address, repeat_edges
from blockmatch.kernels.flow.sampling import bilinear, is_inside, moved

UNSEEN = 200.0  # the most squared error that is held against a flow that leaves the frame
FEW_HOLES = 0.35  # the share of places that rounding or a zoom may leave unreached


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


def _mean_around(plane: Memory, at: Value, pitch: Value) -> Value:
    first, *others = (
        plane.load(at + pitch * down + across, LANES) for down in (-1, 0, 1) for across in (-1, 0, 1)
    )
    return sum(others, first) * (1 / 9)


@vector_code
def _mean_span(code: Code, means: Memory, errors: Memory, at: Value, pitch: Value) -> None:
    means.store(0, _mean_around(errors, at, pitch))


@vector_code
def _bare_span(code: Code, bare: Memory, holes: Memory, at: Value, pitch: Value) -> None:
    bare.store(at, clamped(_mean_around(holes, at, pitch) * (1 / FEW_HOLES) - 1.0, 0.0, 1.0))


@inlined
def _nearest(shape: Shape, x: float, y: float) -> int:
    return address(
        shape, max(0, min(int(x + 0.5), shape.width - 1)), max(0, min(int(y + 0.5), shape.height - 1))
    )


@lean_kernel
def carry_flow(
    views: Views, phase: float, errors: np.ndarray, carried: Views, least: np.ndarray, bare: np.ndarray
) -> None:
    """Move the first picture's flow along itself to `phase`. `errors` are its own; `least` is scratch.

    Where two vectors meet, the one that matches better is in front, since the other is about to be hidden.
    A place that none reaches is being uncovered. It takes the vector of what the mover has left behind.
    `bare` says from 0 to 1 how surely that is so.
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
            _bare_span(bare, holes, address(shape, x, y), shape.pitch)
