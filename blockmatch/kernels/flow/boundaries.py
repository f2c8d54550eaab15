"""Sharp motion boundaries: replace the flow that cannot be trusted from pixels that look alike."""

import itertools

import numpy as np

from blockmatch.kernels.core.floats import LANES, below, clamped, columns, magnitude, mul_add, only, over
from blockmatch.kernels.core.jit import lean_kernel
from blockmatch.kernels.core.simd import Code, Memory, Value, vector_code
from blockmatch.kernels.flow.patches import Views
from blockmatch.kernels.flow.pyramid import address
from blockmatch.kernels.flow.sampling import bilinear, is_inside, moved

LEAST_TRUST = 1e-3  # tells a pixel of the frame from the margin, which has none
CONTRAST = 7.0  # levels; a pixel that differs by this much counts half
OWN_SHARE = 0.5  # of its trust, with which a pixel votes for its own vector
STEEPEST = 0.3  # a trusted vector stays if a slope of this many pixels per pixel explains its gap
PASSED_ON = 0.75  # the share of its weight that a vector takes along to a new pixel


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


@vector_code
def _median_span(
    code: Code, new_us: Memory, new_vs: Memory, new_trust: Memory,
    first: Memory, us: Memory, vs: Memory, trust: Memory, at: Value, across: Value, down: Value,
) -> None:  # fmt: skip
    taps = [at + across * dx + down * dy for dy, dx in itertools.product((0, -1, 1), repeat=2)]
    u, v, samples, trusts = ([plane.load(tap, LANES) for tap in taps] for plane in (us, vs, first, trust))
    own, none = trusts[0], trusts[0].like(0.0)
    weights = [own * OWN_SHARE] + [
        over(weight, mul_add((sample - samples[0]) * (sample - samples[0]), CONTRAST**-2, 1.0))
        for weight, sample in zip(trusts[1:], samples[1:], strict=True)
    ]
    costs = [none] * len(taps)
    for a, b in itertools.combinations(range(len(taps)), 2):
        distance = magnitude(u[a] - u[b]) + magnitude(v[a] - v[b])
        costs[a], costs[b] = mul_add(distance, weights[b], costs[a]), mul_add(distance, weights[a], costs[b])
    best, *others = map(list, zip(costs, u, v, weights, strict=True))
    for other in others:
        best = list(map((below(other[0], best[0]) & below(none, other[3])).select, other, best))
    stays = below(magnitude(best[1] - u[0]) + magnitude(best[2] - v[0]), own * across * STEEPEST)
    new_us.store(at, stays.select(u[0], best[1]))
    new_vs.store(at, stays.select(v[0], best[2]))
    new_trust.store(at, only(below(none, own), clamped(best[3] * PASSED_ON, own, 2.0)))


@lean_kernel
def median_flow(views: Views, trust: np.ndarray, step: int, new: Views, new_trust: np.ndarray) -> None:
    """Give each pixel the weighted median of the nine vectors that lie `step` apart around it."""
    shape, first, _, us, vs = views
    for y in range(shape.height):
        for x in range(0, shape.width, LANES):
            at = address(shape, x, y)
            _median_span(new.u, new.v, new_trust, first, us, vs, trust, at, step, step * shape.pitch)
