"""Variational refinement of a dense flow: keep brightness and its gradient, and stay smooth but for edges.

The energy is that of Brox and others, "High accuracy optical flow estimation based on a theory for
warping", with each constraint normalised by its gradient. One call linearises it about the given flow
and takes red-black over-relaxation sweeps. All stages follow each other down the picture a few rows
apart, so what they pass on lives in a ring of rows that stays in cache.
"""

import numpy as np

from blockmatch.kernels.core.floats import LANES, below, blend, clamped, columns, mul_add, only, over, root
from blockmatch.kernels.core.jit import inlined, lean_kernel
from blockmatch.kernels.core.simd import F32, I32, Code, Memory, Value, join, vector_code
from blockmatch.kernels.flow.patches import Views
from blockmatch.kernels.flow.pyramid import MARGIN, address

BRIGHTNESS_WEIGHT = 0.2  # against 1 for its gradient
# Added to squares: of the picture's slope (levels per pixel), the flow's slope, and a constraint's miss.
SLOPE_FLOOR, FLOW_FLOOR, MISS_FLOOR = 3.0, 0.002, 0.01
INERTIA = 1e-4  # holds a pixel that has neither data nor neighbours
OVERSHOOT = 1.85

RING_ROWS = 16  # at least twice the sweeps, plus 3
# What a row of the ring holds, one line each. UU to V0 solve a pixel's two equations given its neighbours.
_MEAN, _CHANGE, _SEEN, _RIGHT, _DOWN, _UU, _UV, _VV, _U0, _V0, RING_LINES = range(11)


@vector_code
def _warp_span(
    code: Code, ring: Memory, to: Value, first: Memory, second: Memory, us: Memory, vs: Memory,
    at: Value, x: Value, y: Value, width: Value, height: Value, pitch: Value, smoothness: Value,
) -> None:  # fmt: skip
    """Compare with the second picture where the flow points, and weigh the links to the right and below."""
    u, v, xs = us.load(at, LANES), vs.load(at, LANES), columns(code, x)
    ys = xs.like(y)
    wanted_x, wanted_y = xs + u, ys + v
    at_x, at_y = clamped(wanted_x, 0.0, width - 1), clamped(wanted_y, 0.0, height - 1)
    left, top = at_x.to(I32), at_y.to(I32)
    starts = [lane.reduce("add").to(at.element) for lane in ((top + MARGIN) * pitch + left + MARGIN).split(1)]
    lines = []
    for down in (0, 1):
        pairs = join([second.load(start + pitch * down, 2) for start in starts])
        even, odd = (pairs.pick(range(parity, 2 * LANES, 2)) for parity in (0, 1))
        lines.append(blend(even, odd, at_x - left.to(F32)))
    warped, own = blend(lines[0], lines[1], at_y - top.to(F32)), first.load(at, LANES)
    ring.store(to + pitch * _MEAN, (warped + own) * 0.5)
    ring.store(to + pitch * _CHANGE, warped - own)

    has_right, has_below = below(xs, width - 1), below(ys, height - 1) & below(xs, width)
    stays = below(_square(wanted_x - at_x) + _square(wanted_y - at_y), 0.01)
    is_inner = has_right & has_below & below(xs.like(0.0), xs * ys)
    ring.store(to + pitch * _SEEN, only(stays & is_inner, u.like(1.0)))

    def steepness(offset: Value | int) -> Value:
        return _square(us.load(at + offset, LANES) - u) + _square(vs.load(at + offset, LANES) - v)

    steepest = only(has_right, steepness(1)) + only(has_below, steepness(pitch))
    link = over(smoothness, root(steepest + FLOW_FLOOR))
    ring.store(to + pitch * _RIGHT, only(has_right, link))
    ring.store(to + pitch * _DOWN, only(has_below, link))


def _square(value: Value) -> Value:
    return value * value


def _links(ring: Memory, above: Value, here: Value, pitch: Value) -> list[Value]:
    """To the left, right, above and below."""
    starts = here + pitch * _RIGHT - 1, here + pitch * _RIGHT, above + pitch * _DOWN, here + pitch * _DOWN
    return [ring.load(start, LANES) for start in starts]


@vector_code
def _equations_span(
    code: Code, ring: Memory, above: Value, here: Value, beneath: Value,
    us: Memory, vs: Memory, at: Value, pitch: Value,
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
    norms = [over(1.0, mul_add(a, a, mul_add(b, b, SLOPE_FLOOR))) for a, b, _ in constraints]
    misses = [norm * c * c for norm, (_, _, c) in zip(norms, constraints, strict=True)]
    of_gradient = over(seen, root(misses[1] + misses[2] + MISS_FLOOR))
    weights = over(seen * BRIGHTNESS_WEIGHT, root(misses[0] + MISS_FLOOR)), of_gradient, of_gradient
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
    left, right, up, down = _links(ring, above, here, pitch)
    linked = left + right + up + down
    uu, vv = uu + linked, vv + linked
    inverse = over(1.0, uu * vv - uv * uv)
    solved = {_UU: vv * inverse, _UV: uv * inverse * -1.0, _VV: uu * inverse, _U0: u0, _V0: v0}
    for line, value in solved.items():
        ring.store(here + pitch * line, value)


@vector_code
def _relax_span(
    code: Code, ring: Memory, above: Value, here: Value,
    us: Memory, vs: Memory, at: Value, pitch: Value, colour: Value,
) -> None:  # fmt: skip
    links, pulls = _links(ring, above, here, pitch), []
    for plane, line in ((us, _U0), (vs, _V0)):
        pull = ring.load(here + pitch * line, LANES)
        for link, neighbour in zip(links, (at - 1, at + 1, at - pitch, at + pitch), strict=True):
            pull = mul_add(link, plane.load(neighbour, LANES), pull)
        pulls.append(pull)
    uu, uv, vv = (ring.load(here + pitch * line, LANES) for line in (_UU, _UV, _VV))
    parities = code.zeros(I32, LANES).like([lane % 2 for lane in range(LANES)])
    reach = (parities ^ colour).to(F32) * OVERSHOOT
    us.store(at, blend(us.load(at, LANES), mul_add(uu, pulls[0], uv * pulls[1]), reach))
    vs.store(at, blend(vs.load(at, LANES), mul_add(uv, pulls[0], vv * pulls[1]), reach))


@inlined
def _in_ring(y: int, pitch: int) -> int:
    return (y & (RING_ROWS - 1)) * RING_LINES * pitch + MARGIN


@lean_kernel
def refine_flow(views: Views, smoothness: float, sweeps: int, ring: np.ndarray) -> None:
    """`ring` is scratch for RING_ROWS x RING_LINES lines of the views' pitch."""
    shape, first, second, us, vs = views
    width, height, pitch = shape
    for at in range(RING_ROWS * RING_LINES * pitch):
        ring[at] = 0
    for front in range(height + 2 * sweeps + 1):
        if front < height:
            at, here = address(shape, 0, front), _in_ring(front, pitch)
            for x in range(0, width, LANES):
                _warp_span(
                    ring, here + x, first, second, us, vs, at + x, x, front, width, height, pitch, smoothness
                )  # fmt: skip
        for lag in range(max(1, front - height + 1), min(2 * sweeps + 1, front) + 1):
            y = front - lag
            at, above, here = address(shape, 0, y), _in_ring(y - 1, pitch), _in_ring(y, pitch)
            if lag == 1:
                beneath = _in_ring(y + 1, pitch)
                for x in range(0, width, LANES):
                    _equations_span(ring, above + x, here + x, beneath + x, us, vs, at + x, pitch)
                continue
            for start in (0, LANES):  # a load that overlaps the last store would wait for it
                for x in range(start, width, 2 * LANES):
                    _relax_span(ring, above + x, here + x, us, vs, at + x, pitch, (y + lag) & 1)
