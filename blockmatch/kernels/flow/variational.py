"""Variational refinement of a dense flow: keep brightness and its gradient, and stay smooth but for edges.

The energy is that of Brox and others, "High accuracy optical flow estimation based on a theory for
warping", with each constraint normalised by its gradient. One call linearises it about the given flow
and takes red-black over-relaxation sweeps. All stages follow each other down the picture a few rows
apart, so what they pass on lives in a ring of rows that stays in cache.
"""

import numpy as np

from blockmatch.kernels.core.floats import LANES, below, blend, columns, mul_add, only, over, root
from blockmatch.kernels.core.jit import inlined, lean_kernel
from blockmatch.kernels.core.simd import Code, Memory, Value, vector_code
from blockmatch.kernels.flow.patches import Views
from blockmatch.kernels.flow.pyramid import MARGIN, address
from blockmatch.kernels.flow.sampling import bilinear, cubic, is_inside, moved

FLOW_FLOOR, MISS_FLOOR = 0.002, 0.01  # added to the squares of the flow's slope and of a constraint's miss
EDGE, WEAKEST_LINK = 6.0, 0.05  # when guided, a step of EDGE levels halves the link between two pixels
INERTIA = 1e-4  # holds a pixel that has neither data nor neighbours
OVERSHOOT = 1.85

RING_ROWS = 16  # at least twice the sweeps, plus 3
# What a row of the ring holds, one line each. UU to V0 solve a pixel's two equations given its neighbours.
# Lines from RIGHT on hold the even pixels and then the odd, so that a sweep of one colour wastes no lanes.
_MEAN, _CHANGE, _SEEN, _ACROSS, _ALONG, _RIGHT, _DOWN, _UU, _UV, _VV, _U0, _V0, _U, _V, RING_LINES = range(15)


def _square(value: Value) -> Value:
    return value * value


@vector_code
def _warp_span(
    code: Code, ring: Memory, to: Value, first: Memory, second: Memory, us: Memory, vs: Memory,
    trust: Memory, is_guided: Value, at: Value, x: Value, y: Value, width: Value, height: Value, pitch: Value,
    smoothness: Value,
) -> None:  # fmt: skip
    """Compare with the second picture where the flow points, and weigh the links to the right and below."""
    u, v, own, xs = us.load(at, LANES), vs.load(at, LANES), first.load(at, LANES), columns(code, x)
    ys = xs.like(y)
    has_right, has_below = below(xs, width - 1), below(ys, height - 1) & below(xs, width)
    is_inner = has_right & has_below & below(xs.like(0.0), xs * ys)

    def steepness(offset: Value | int) -> Value:
        return _square(us.load(at + offset, LANES) - u) + _square(vs.load(at + offset, LANES) - v)

    link = over(
        smoothness, root(only(has_right, steepness(1)) + only(has_below, steepness(pitch)) + FLOW_FLOOR)
    )

    end = moved(code, at, x, y, width, height, pitch, u, v)

    def store(later: Value, seen: Value, right: Value, down: Value) -> None:
        ring.store(to + pitch * _MEAN, (later + own) * 0.5)
        ring.store(to + pitch * _CHANGE, later - own)
        ring.store(to + pitch * _SEEN, only(is_inner & is_inside(end, 0.1), seen))
        ring.store(to + pitch * _ACROSS, only(has_right, right))
        ring.store(to + pitch * _ALONG, only(has_below, down))

    with code.builder.if_else(is_guided.at_most(0).raw) as (plain, guided):
        with plain:
            store(bilinear(second, end), u.like(1.0), link, link)
        with guided:
            contrasts = (_square(first.load(at + offset, LANES) - own) for offset in (1, pitch))
            right, down = (
                link * (over(1.0, mul_add(each, EDGE**-2, 1.0)) + WEAKEST_LINK) for each in contrasts
            )
            store(cubic(second, end), trust.load(at, LANES), right, down)


@vector_code
def _equations_span(
    code: Code, ring: Memory, above: Value, here: Value, beneath: Value,
    split: Value, us: Memory, vs: Memory, at: Value, pitch: Value, brightness: Value, slope_floor: Value,
) -> None:  # fmt: skip
    def sample(line: int, dx: int, dy: int) -> Value:
        return ring.load((above, here, beneath)[dy + 1] + pitch * line + dx, LANES)

    def slopes(line: int) -> tuple[Value, Value]:
        return (sample(line, 1, 0) - sample(line, -1, 0)) * 0.5, (
            sample(line, 0, 1) - sample(line, 0, -1)
        ) * 0.5

    (ix, iy), (ixt, iyt), it = slopes(_MEAN), slopes(_CHANGE), sample(_CHANGE, 0, 0)
    twice = sample(_MEAN, 0, 0) * 2.0
    ixx, iyy = (
        sample(_MEAN, 1, 0) + sample(_MEAN, -1, 0) - twice,
        sample(_MEAN, 0, 1) + sample(_MEAN, 0, -1) - twice,
    )
    ixy = (sample(_MEAN, 1, 1) + sample(_MEAN, -1, -1) - sample(_MEAN, 1, -1) - sample(_MEAN, -1, 1)) * 0.25
    seen = sample(_SEEN, -1, 0) * sample(_SEEN, 1, 0) * sample(_SEEN, 0, -1) * sample(_SEEN, 0, 1)

    # Each constraint reads a du + b dv + c = 0. Those on the gradient share one robust weight.
    constraints = (ix, iy, it), (ixx, ixy, ixt), (ixy, iyy, iyt)
    norms = [over(1.0, mul_add(a, a, mul_add(b, b, slope_floor))) for a, b, _ in constraints]
    misses = [norm * c * c for norm, (_, _, c) in zip(norms, constraints, strict=True)]
    of_gradient = over(seen, root(misses[1] + misses[2] + MISS_FLOOR))
    weights = over(seen * brightness, root(misses[0] + MISS_FLOOR)), of_gradient, of_gradient
    uu = vv = it.like(INERTIA)
    uv = ut = vt = it.like(0.0)
    for weight, norm, (a, b, c) in zip(weights, norms, constraints, strict=True):
        wa, wb = weight * norm * a, weight * norm * b
        uu, uv, vv, ut, vt = (
            mul_add(wa, a, uu),
            mul_add(wa, b, uv),
            mul_add(wb, b, vv),
            mul_add(wa, c, ut),
            mul_add(wb, c, vt),
        )

    u, v = us.load(at, LANES), vs.load(at, LANES)
    u0, v0 = uu * u + uv * v - ut, uv * u + vv * v - vt
    right, down = sample(_ACROSS, 0, 0), sample(_ALONG, 0, 0)
    linked = sample(_ACROSS, -1, 0) + right + sample(_ALONG, 0, -1) + down
    uu, vv = uu + linked, vv + linked
    inverse = over(1.0, uu * vv - uv * uv)
    solved = right, down, vv * inverse, uv * inverse * -1.0, uu * inverse, u0, v0, u, v
    for line, value in enumerate(solved, _RIGHT):
        for odd in (0, 1):
            ring.store(split + pitch * line + (pitch >> 1) * odd, value.pick(range(odd, LANES, 2)))


@vector_code
def _relax_span(
    code: Code, ring: Memory, above: Value, here: Value, beneath: Value, left: Value, pitch: Value
) -> None:
    """Update pixels of one colour. `left` is where their neighbours to the left are."""

    def load(start: Value, line: int) -> Value:
        return ring.load(start + pitch * line, LANES)

    links, pulls = (load(left, _RIGHT), load(here, _RIGHT), load(above, _DOWN), load(here, _DOWN)), []
    for line, fixed in ((_U, _U0), (_V, _V0)):
        pull = load(here, fixed)
        for link, neighbour in zip(links, (left, left + 1, above, beneath), strict=True):
            pull = mul_add(link, load(neighbour, line), pull)
        pulls.append(pull)
    for line, (of_u, of_v) in ((_U, (_UU, _UV)), (_V, (_UV, _VV))):
        solution = mul_add(load(here, of_u), pulls[0], load(here, of_v) * pulls[1])
        ring.store(here + pitch * line, blend(load(here, line), solution, OVERSHOOT))


@vector_code
def _finish_span(
    code: Code, ring: Memory, split: Value, us: Memory, vs: Memory, at: Value, pitch: Value
) -> None:
    for plane, line in ((us, _U), (vs, _V)):
        even, odd = (ring.load(split + pitch * line + (pitch >> 1) * half, LANES // 2) for half in (0, 1))
        plane.store(at, even.pick((lane // 2 + lane % 2 * LANES // 2 for lane in range(LANES)), odd))


@inlined
def _in_ring(y: int, pitch: int) -> int:
    return (y & (RING_ROWS - 1)) * RING_LINES * pitch + MARGIN


@lean_kernel
def refine_flow(
    views: Views,
    smoothness: float,
    brightness: float,
    slope_floor: float,
    sweeps: int,
    trust: np.ndarray,
    ring: np.ndarray,
) -> None:
    """`ring` is scratch for RING_ROWS x RING_LINES lines of the views' pitch, and MARGIN more.

    Keeping the picture's gradient has weight 1, beside `smoothness` and `brightness`. A squared slope below
    `slope_floor` is taken for noise. Unless the plane `trust` is empty, it weighs each pixel's data, the
    second picture is sampled finely, and the flow may break at the first one's edges.
    """
    shape, first, second, us, vs = views
    width, height, pitch = shape
    for at in range(RING_ROWS * RING_LINES * pitch + MARGIN):
        ring[at] = 0
    for front in range(height + 2 * sweeps + 1):
        if front < height:
            at, here = address(shape, 0, front), _in_ring(front, pitch)
            for x in range(0, width, LANES):
                _warp_span(
                    ring, here + x, first, second, us, vs, trust, len(trust), at + x, x, front,
                    width, height, pitch, smoothness,
                )  # fmt: skip
        for lag in range(max(1, front - height + 1), min(2 * sweeps + 1, front) + 1):
            y = front - lag
            at, here = address(shape, 0, y), _in_ring(y, pitch)
            above, beneath = _in_ring(y - 1, pitch), _in_ring(y + 1, pitch)
            if lag == 1:
                for x in range(0, width, LANES):
                    _equations_span(
                        ring, above + x, here + x, beneath + x, here + x // 2, us, vs, at + x, pitch,
                        brightness, slope_floor,
                    )  # fmt: skip
                continue
            own, left = (0, pitch // 2 - 1) if (y + lag) & 1 else (pitch // 2, 0)
            for x in range(0, (width + 1) // 2, LANES):
                _relax_span(ring, above + own + x, here + own + x, beneath + own + x, here + left + x, pitch)
            if lag == 2 * sweeps + 1:
                for x in range(0, width, LANES):
                    _finish_span(ring, here + x // 2, us, vs, at + x, pitch)
