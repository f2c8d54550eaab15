"""Sub-pixel matches for small overlapping patches, and the dense flow that they vote for.

Each patch tries a few vectors and then takes inverse compositional Gauss-Newton steps, as in Kroeger and
others' "Fast optical flow using dense inverse search". Costs ignore a change of brightness.
"""

from typing import NamedTuple

import numpy as np

from blockmatch.kernels.core.floats import blend, mul_add, over, store_totals
from blockmatch.kernels.core.jit import inlined, lean_kernel
from blockmatch.kernels.core.simd import Code, Memory, Value, stack_array, vector_code
from blockmatch.kernels.flow.pyramid import MARGIN, Shape, address

SIDE = 8
U, V = range(2)  # the last axis of `patches` and `seeds`, which are float32 (rows, cols, 2)
AGREEMENT = 2  # pixels
COMMON_SHARE = 0.25  # of the blocks
_MOST_SAMPLED, _FARTHEST = 500, 2**15
_AREA = SIDE * SIDE
_SLOPES_LENGTH = 2 * _AREA
_PER_PIXEL = np.float32(1 / _AREA)
_NONE = np.float32(np.nan)

# Costs are for pictures that span 0 to 255.
_NEIGHBOUR_SHARE, _SEED_SHARE = np.float32(0.85), np.float32(0.5)  # of the best cost, to replace it
_NEGLIGIBLE_COST = np.float32(20)
_CLOSE_BY, _SETTLED = np.float32(0.4), np.float32(0.1)  # pixels
_GOOD_FIT = np.float32(0.05)  # the cost, for each unit of squared gradient
_STEPS = 3


class Views(NamedTuple):
    """Two pictures at one level of the pyramid, and the flow from the first to the second."""

    shape: Shape
    first: np.ndarray
    second: np.ndarray
    u: np.ndarray
    v: np.ndarray


class _Patch(NamedTuple):
    views: Views
    x: int
    y: int
    slopes: np.ndarray  # scratch: the first picture's gradients across, then down
    sums: np.ndarray  # scratch: what the vector code last added up


class _Fit(NamedTuple):
    u: float
    v: float
    cost: float
    pull_x: float  # the error summed against each gradient
    pull_y: float


def _dot(a: list[Value], b: list[Value]) -> Value:
    halves = [a[0] * b[0], a[1] * b[1]]
    for row in range(2, SIDE):
        halves[row % 2] = mul_add(a[row], b[row], halves[row % 2])
    return halves[0] + halves[1]


def _total(rows: list[Value]) -> Value:
    return rows[0] if len(rows) == 1 else _total(rows[::2]) + _total(rows[1::2])


@vector_code
def _take_slopes(code: Code, slopes: Memory, sums: Memory, first: Memory, at: Value, pitch: Value) -> None:
    """Sums 0 to 4 become those of gx gx, gx gy, gy gy, gx and gy, for gradients two pixels wide."""
    starts = [at + pitch * row for row in range(SIDE)]
    gx = [first.load(start + 1, SIDE) - first.load(start - 1, SIDE) for start in starts]
    gy = [first.load(start + pitch, SIDE) - first.load(start - pitch, SIDE) for start in starts]
    for row, slope in enumerate(gx + gy):
        slopes.store(row * SIDE, slope)
    store_totals(sums, 0, [_dot(gx, gx), _dot(gx, gy), _dot(gy, gy), _total(gx), _total(gy)])


def _errors(
    first: Memory, at: Value, second: Memory, there: Value, pitch: Value, across: Value, down: Value
) -> list[Value]:
    starts = [there + pitch * row for row in range(SIDE + 1)]
    lines = [blend(second.load(start, SIDE), second.load(start + 1, SIDE), across) for start in starts]
    return [
        blend(lines[row], lines[row + 1], down) - first.load(at + pitch * row, SIDE) for row in range(SIDE)
    ]


@vector_code
def _compare(
    code: Code, slopes: Memory, sums: Memory, first: Memory, at: Value,
    second: Memory, there: Value, pitch: Value, across: Value, down: Value,
) -> None:  # fmt: skip
    """Sums 8 to 11 become those of e e, e, e gx and e gy, for the errors e."""
    errors = _errors(first, at, second, there, pitch, across, down)
    gradients = [slopes.load(row * SIDE, SIDE) for row in range(2 * SIDE)]
    parts = [_dot(errors, errors), _total(errors), _dot(errors, gradients), _dot(errors, gradients[SIDE:])]
    store_totals(sums, 8, parts)


@inlined
def patch_start(index: int, stride: int, extent: int) -> int:
    return max(0, min(index * stride, extent - SIDE))


@inlined
def _place(shape: Shape, x: int, y: int, u: float, v: float) -> tuple[int, float, float]:
    """Where a moved patch starts, kept within the margin, and its fractions of a pixel."""
    whole_u, whole_v = np.floor(u), np.floor(v)
    left = max(-MARGIN, min(x + int(whole_u), shape.width))
    top = max(-MARGIN, min(y + int(whole_v), shape.height))
    return address(shape, left, top), u - whole_u, v - whole_v


@inlined
def _fit_at(patch: _Patch, u: float, v: float) -> _Fit:
    (shape, first, second, _, _), x, y, slopes, sums = patch
    there, across, down = _place(shape, x, y, u, v)
    _compare(slopes, sums, first, address(shape, x, y), second, there, shape.pitch, across, down)
    mean = sums[9] * _PER_PIXEL
    return _Fit(u, v, sums[8] - sums[9] * mean, sums[10] - sums[3] * mean, sums[11] - sums[4] * mean)


@inlined
def _try(patch: _Patch, best: _Fit, vectors: np.ndarray, row: int, col: int, share: np.float32) -> _Fit:
    """The fit at a vector, if it costs less than `share` of the best. Descent covers what is close by."""
    u, v = vectors[row, col, U], vectors[row, col, V]
    if not abs(u - best.u) + abs(v - best.v) >= _CLOSE_BY:
        return best
    fit = _fit_at(patch, u, v)
    return fit if fit.cost + _NEGLIGIBLE_COST < share * best.cost else best


@inlined
def _descend(patch: _Patch, best: _Fit) -> tuple[float, float]:
    sums = patch.sums
    damping = _NEGLIGIBLE_COST + best.cost * np.float32(
        0.5
    )  # where noise outweighs texture, the vector stays put
    xx, yy = sums[0] - sums[3] ** 2 * _PER_PIXEL + damping, sums[2] - sums[4] ** 2 * _PER_PIXEL + damping
    xy = sums[1] - sums[3] * sums[4] * _PER_PIXEL
    scale = np.float32(-2) / max(xx * yy - xy * xy, np.float32(1))
    for _ in range(_STEPS):
        du, dv = scale * (yy * best.pull_x - xy * best.pull_y), scale * (xx * best.pull_y - xy * best.pull_x)
        if abs(du) + abs(dv) < _SETTLED:
            return best.u + du, best.v + dv
        fit = _fit_at(patch, best.u + du, best.v + dv)
        if not fit.cost < best.cost:
            break
        best = fit
    return best.u, best.v


@lean_kernel
def agreeing_vectors(vectors: np.ndarray, seeds: np.ndarray) -> None:
    """Copy the vectors that a neighbour in the row and one in the column bear out; make the rest NaN."""
    rows, cols, _ = vectors.shape
    for row in range(rows):
        for col in range(cols):
            u, v, in_row, in_column = vectors[row, col, U], vectors[row, col, V], False, False
            for side in (-1, 1):
                if 0 <= col + side < cols:
                    gap = max(abs(vectors[row, col + side, U] - u), abs(vectors[row, col + side, V] - v))
                    in_row |= gap <= AGREEMENT
                if 0 <= row + side < rows:
                    gap = max(abs(vectors[row + side, col, U] - u), abs(vectors[row + side, col, V] - v))
                    in_column |= gap <= AGREEMENT
            seeds[row, col, U], seeds[row, col, V] = (u, v) if in_row and in_column else (_NONE, _NONE)


@inlined
def _median(values: np.ndarray) -> np.float32:
    """By bisection, to a sixteenth of a pixel."""
    low, step = np.float32(-_FARTHEST), np.float32(_FARTHEST)
    while step >= 1 / 16:
        lower = 0
        for at in range(len(values)):
            lower += values[at] < low + step
        low, step = low + step * np.float32(lower <= len(values) // 2), step * np.float32(0.5)
    return low


@lean_kernel
def common_vector(seeds: np.ndarray) -> tuple[np.float32, np.float32]:
    """The pan that many blocks share, or zero. Pixels that it takes out of the frame have no better guide."""
    us, vs = stack_array(_MOST_SAMPLED, np.float32), stack_array(_MOST_SAMPLED, np.float32)
    (rows, cols, _), known, alike = seeds.shape, 0, 0
    sampled = range(0, rows * cols, rows * cols // _MOST_SAMPLED + 1 | 1)
    for at in sampled:
        us[known], vs[known] = seeds[at // cols, at % cols, U], seeds[at // cols, at % cols, V]
        known += not np.isnan(us[known])
    u, v = _median(us[:known]), _median(vs[:known])
    for at in range(known):
        alike += 16 * ((us[at] - u) ** 2 + (vs[at] - v) ** 2) <= u * u + v * v
    return (u, v) if alike >= COMMON_SHARE * len(sampled) else (np.float32(0), np.float32(0))


@lean_kernel
def match_patches(
    views: Views, stride: int, seeds: np.ndarray, seed_spacing: float, backwards: bool, patches: np.ndarray
) -> None:
    """One pass, in which each patch also tries the vectors of the two neighbours done before it.

    Going forwards, patches start from the flow and try the block vectors `seeds`, which lie `seed_spacing`
    pixels of this level apart and may be NaN. Going backwards, they start from their last match.
    """
    slopes, sums = stack_array(_SLOPES_LENGTH, np.float32), stack_array(16, np.float32)
    shape, (rows, cols, _), way = views.shape, patches.shape, -1 if backwards else 1
    for turn in range(rows):
        row = rows - 1 - turn if backwards else turn
        y = patch_start(row, stride, shape.height)
        middle_y = min(y + SIDE // 2, shape.height - 1)
        seed_row = min(int(middle_y / seed_spacing), seeds.shape[0] - 1)
        for place in range(cols):
            col = cols - 1 - place if backwards else place
            x = patch_start(col, stride, shape.width)
            middle_x = min(x + SIDE // 2, shape.width - 1)
            at = address(shape, middle_x, middle_y)
            u, v = (patches[row, col, U], patches[row, col, V]) if backwards else (views.u[at], views.v[at])
            # A patch that has left the frame has nothing to match, and goes on as it was.
            if -0.5 <= x + u <= shape.width - SIDE + 0.5 and -0.5 <= y + v <= shape.height - SIDE + 0.5:
                patch = _Patch(views, x, y, slopes, sums)
                _take_slopes(slopes, sums, views.first, address(shape, x, y), shape.pitch)
                best = _fit_at(patch, u, v)
                if place:
                    best = _try(patch, best, patches, row, col - way, _NEIGHBOUR_SHARE)
                if turn:
                    best = _try(patch, best, patches, row - way, col, _NEIGHBOUR_SHARE)
                # On a repeating pattern, a far seed could beat a good fit by falling nearer a whole pixel.
                if not backwards and best.cost > _GOOD_FIT * (sums[0] + sums[2]):
                    seed_col = min(int(middle_x / seed_spacing), seeds.shape[1] - 1)
                    best = _try(patch, best, seeds, seed_row, seed_col, _SEED_SHARE)
                u, v = _descend(patch, best)
            patches[row, col, U], patches[row, col, V] = u, v


@vector_code
def _vote(
    code: Code, us: Memory, vs: Memory, weights: Memory, u: Value, v: Value,
    first: Memory, at: Value, second: Memory, there: Value, pitch: Value, across: Value, down: Value,
) -> None:  # fmt: skip
    for row, error in enumerate(_errors(first, at, second, there, pitch, across, down)):
        weight, to = over(1.0, mul_add(error, error, 1.0)), at + pitch * row
        us.store(to, mul_add(weight, u, us.load(to, SIDE)))
        vs.store(to, mul_add(weight, v, vs.load(to, SIDE)))
        weights.store(to, weights.load(to, SIDE) + weight)


@lean_kernel
def spread_patches(views: Views, stride: int, patches: np.ndarray, weights: np.ndarray) -> None:
    """Make each pixel's flow the mean of its patches' vectors, weighted by how well they fit that pixel."""
    shape, first, second, us, vs = views
    for at in range(len(us)):
        us[at] = vs[at] = weights[at] = 0
    for row in range(patches.shape[0]):
        y = patch_start(row, stride, shape.height)
        for start in range(3):  # a load that overlaps the last store would wait for it
            for col in range(start, patches.shape[1], 3):
                x, u, v = patch_start(col, stride, shape.width), patches[row, col, U], patches[row, col, V]
                there, across, down = _place(shape, x, y, u, v)
                _vote(
                    us, vs, weights, u, v,
                    first, address(shape, x, y), second, there, shape.pitch, across, down,
                )  # fmt: skip
    for at in range(len(us)):
        share = np.float32(1) / max(weights[at], np.float32(1e-20))
        us[at] *= share
        vs[at] *= share
