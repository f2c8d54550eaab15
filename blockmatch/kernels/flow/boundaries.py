"""Sharp motion boundaries: replace the flow that cannot be trusted from pixels that look alike."""

import functools
import itertools
import operator

import numpy as np

from blockmatch.kernels.core.floats import LANES, below, clamped, columns, magnitude, mul_add, only, over
from blockmatch.kernels.core.jit import lean_kernel
from blockmatch.kernels.core.simd import Code, Memory, Value, vector_code
from blockmatch.kernels.flow.patches import Views
from blockmatch.kernels.flow.pyramid import MARGIN, address
from blockmatch.kernels.flow.sampling import bilinear, is_inside, moved

LEAST_TRUST = 1e-3  # tells a pixel of the frame from the margin, which has none
CONTRAST = 4.0  # levels; a pixel that differs by this much counts half
OWN_SHARE = 0.5  # of its trust, with which a pixel votes for its own vector
STEEPEST = 0.3  # a trusted vector stays if a slope of this many pixels per pixel explains its gap
SAFE = 6.0  # it also stays if its trust times the step is more, or far votes would wipe out small objects


@vector_code
def _trust_span(
    code: Code, trust: Memory, us: Memory, vs: Memory, back_us: Memory, back_vs: Memory,
    at: Value, x: Value, y: Value, width: Value, height: Value, pitch: Value, strictness: Value,
) -> None:  # fmt: skip
    u, v = us.load(at, LANES), vs.load(at, LANES)
    places = moved(code, at, x, y, width, height, pitch, u, v)
    across, down = u + bilinear(back_us, places), v + bilinear(back_vs, places)
    share = over(1.0, mul_add(mul_add(across, across, down * down), strictness, 1.0))
    weight = only(is_inside(places, 0.5), share * share) + LEAST_TRUST
    trust.store(at, only(below(columns(code, x), width), weight))


@lean_kernel
def weigh_trust(views: Views, back: Views, tolerance: float, trust: np.ndarray) -> None:
    """From 0 to 1: whether the flow `back` returns to each pixel. Missing by `tolerance` gives a quarter."""
    width, height, pitch = views.shape
    for y in range(height):
        for x in range(0, width, LANES):
            at = address(views.shape, x, y)
            _trust_span(
                trust, views.u, views.v, back.u, back.v, at, x, y, width, height, pitch, 1 / tolerance**2
            )


def _median(u: list[Value], v: list[Value], weights: list[Value]) -> list[Value]:
    """The vector nearest to all the others, and its weight."""
    none = weights[0].like(0.0)
    costs = [none] * len(weights)
    for a, b in itertools.combinations(range(len(weights)), 2):
        distance = magnitude(u[a] - u[b]) + magnitude(v[a] - v[b])
        costs[a], costs[b] = mul_add(distance, weights[b], costs[a]), mul_add(distance, weights[a], costs[b])
    best, *others = map(list, zip(costs, u, v, weights, strict=True))
    for other in others:
        best = list(map((below(other[0], best[0]) & below(none, other[3])).select, other, best))
    return best[1:]


@vector_code
def _median_span(
    code: Code, new_us: Memory, new_vs: Memory, new_trust: Memory,
    first: Memory, us: Memory, vs: Memory, trust: Memory,
    at: Value, step: Value, left: Value, right: Value, up: Value, down: Value,
) -> None:  # fmt: skip
    taps = [at + dy + dx for dy in (0, up, down) for dx in (0, left, right)]
    u, v = ([plane.load(tap, LANES) for tap in taps] for plane in (us, vs))
    own = trust.load(at, LANES)
    hold, planes, kept = own * step, (new_us, new_vs, new_trust), (u[0], v[0], own)

    def yields_to(other_u: Value, other_v: Value) -> Value:
        gap = magnitude(other_u - u[0]) + magnitude(other_v - v[0])
        return below(hold * STEEPEST, gap) & below(hold, SAFE) & below(own.like(0.0), own)

    for plane, value in zip(planes, kept, strict=True):
        plane.store(at, value)
    with code.builder.if_then(functools.reduce(operator.or_, map(yields_to, u[1:], v[1:])).reduce("or").raw):
        contrasts = [first.load(tap, LANES) - first.load(at, LANES) for tap in taps]
        weights = [
            over(trust.load(tap, LANES), mul_add(contrast * contrast, CONTRAST**-2, 1.0))
            for tap, contrast in zip(taps[1:], contrasts[1:], strict=True)
        ]
        best_u, best_v, weight = _median(u, v, [own * OWN_SHARE, *weights])
        for plane, new, old in zip(planes, (best_u, best_v, clamped(weight, own, 2.0)), kept, strict=True):
            plane.store(at, yields_to(best_u, best_v).select(new, old))


@lean_kernel
def median_flow(views: Views, trust: np.ndarray, step: int, new: Views, new_trust: np.ndarray) -> None:
    """Give each pixel the weighted median of the nine vectors that lie `step` apart around it."""
    shape, first, _, us, vs = views
    for y in range(shape.height):
        # A step that would leave the plane stops in its margin.
        up, down = -min(step, y + 1) * shape.pitch, min(step, shape.height - y) * shape.pitch
        for x in range(0, shape.width, LANES):
            left, right = -min(step, x + MARGIN), min(step, shape.pitch - 2 * MARGIN - x)
            _median_span(
                new.u,
                new.v,
                new_trust,
                first,
                us,
                vs,
                trust,
                address(shape, x, y),
                step,
                left,
                right,
                up,
                down,
            )
