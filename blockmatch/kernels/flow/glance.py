"""Camera and subject motion between two thumbnails, from block vectors, in a few dozen microseconds.

Frames are flat. Points and vectors are complex; a block's place is its top left corner.
"""

import numpy as np

from blockmatch.kernels.core.floats import as_floats, blend, store_totals
from blockmatch.kernels.core.jit import helper, inlined, kernel, lean_kernel
from blockmatch.kernels.core.simd import Code, Memory, Value, join, stack_array, vector_code

SIDE = 8
_AREA = SIDE * SIDE
_ROUNDS = 3
_SETTLED, _LONGEST_STEP = 0.03, 1.0  # pixels
_MOST_DOUBT = 1.1  # pixels; the best match in pure noise gives 1.5
_TOLERANCE = 0.35  # pixels, within which a block moves with the camera
_SLACK, _WIDEST_TOLERANCE = 0.2, 2.5
_GUESSES, _REWEIGHTINGS = 24, 4
_NARROWING, _NARROWEST = 2.2, 0.1  # times the misfit, and pixels
_LEAST_STRAY = 0.15  # pixels
_FORGIVEN = 0.6  # pixels: the misfit that costs a block half of its vote
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def _row_pairs(frame: Memory, start: Value, width: Value) -> list[Value]:
    """A block's samples, two rows to a vector."""
    rows = [frame.load(start + width * row, SIDE) for row in range(SIDE)]
    return [as_floats(join(rows[row : row + 2])) for row in range(0, SIDE, 2)]


@vector_code
def _add_up(
    code: Code, sums: Memory, first: Memory, at: Value, second: Memory, there: Value,
    width: Value, across: Value, down: Value,
) -> None:  # fmt: skip
    """The sums of e and e e, then of gx, gy, gx gx, gx gy, gy gy, gx e and gy e, for errors and gradients."""
    near = [_row_pairs(first, at + step, width) for step in (0, 1, -1, width, width * -1)]
    far = [_row_pairs(second, there + step, width) for step in (0, 1, width, width + 1)]
    terms = []
    for here, right, left, below, above, a, b, c, d in zip(*near, *far, strict=True):
        gx, gy = (right - left) * 0.5, (below - above) * 0.5
        e = blend(blend(a, b, across), blend(c, d, across), down) - here
        terms.append((e, e * e, gx, gy, gx * gx, gx * gy, gy * gy, gx * e, gy * e))
    totals = [sum(others, total) for total, *others in zip(*terms, strict=True)]
    # Apart, so that the compiler can drop the gradients where only the error is used.
    store_totals(sums, 0, totals[:2])
    store_totals(sums, 4, totals[2:])


@inlined
def _moments(
    first: np.ndarray, second: np.ndarray, width: int, place: complex, vector: complex
) -> tuple[float, float, float, float, float, float]:
    """The covariances xx, xy, yy, xe, ye and ee of a block's slopes and errors, so brightness has no say.

    The last is infinite if the match leaves the frame.
    """
    sums, x, y = stack_array(12, np.float32), int(place.real), int(place.imag)
    far_x, far_y = x + vector.real, y + vector.imag
    if not (0 <= far_x < width - SIDE and far_y >= 0 and (int(far_y) + SIDE + 1) * width <= len(first)):
        return 0.0, 0.0, 0.0, 0.0, 0.0, np.inf
    left, top = int(far_x), int(far_y)
    _add_up(sums, first, y * width + x, second, top * width + left, width, far_x - left, far_y - top)
    se, sx, sy = sums[0] / _AREA, sums[4] / _AREA, sums[5] / _AREA
    xx, xy, yy = sums[6] / _AREA - sx * sx, sums[7] / _AREA - sx * sy, sums[8] / _AREA - sy * sy
    xe, ye, ee = sums[9] / _AREA - sx * se, sums[10] / _AREA - sy * se, sums[1] / _AREA - se * se
    return xx, xy, yy, xe, ye, max(ee, 0.0)


@helper
def _settle(
    first: np.ndarray, second: np.ndarray, width: int, place: complex, vector: complex
) -> tuple[complex, float, float]:
    """Gauss-Newton steps, damped so as not to slide along an edge.

    Returns the vector, its mean squared error, and the mean squared slope in the block's weakest direction.
    """
    for done in range(_ROUNDS + 1):
        xx, xy, yy, xe, ye, error = _moments(first, second, width, place, vector)
        if done == _ROUNDS or error == np.inf:
            break
        damping = 0.02 * (xx + yy) + 1e-8
        a, b = xx + damping, yy + damping
        step = complex(xy * ye - b * xe, xy * xe - a * ye) * (1 / (a * b - xy * xy))
        length = np.sqrt(_squared(step))
        vector += step * min(1, _LONGEST_STEP / (length + 1e-9))
        if length < _SETTLED:
            break
    weakest = (xx + yy) / 2 - np.sqrt((xx - yy) ** 2 / 4 + xy * xy)
    return vector, error, weakest * (weakest > 0.015 * (xx + yy))


@inlined
def _error(first: np.ndarray, second: np.ndarray, width: int, place: complex, vector: complex) -> float:
    return _moments(first, second, width, place, vector)[5]


@inlined
def _squared(number: complex) -> float:
    return number.real * number.real + number.imag * number.imag


@kernel
def polish_blocks(
    first: np.ndarray, second: np.ndarray, width: int, places: np.ndarray, vectors: np.ndarray, floor: float
) -> tuple[np.ndarray, np.ndarray]:
    """Polish `vectors` in place, and return their errors and which of them are clear.

    Places must lie a pixel inside the frame. `floor` is a mean squared error that means nothing.
    """
    errors, is_clear = np.empty(len(places)), np.empty(len(places), np.bool_)
    for at in range(len(places)):
        vectors[at], errors[at], weakest = _settle(first, second, width, places[at], vectors[at])
        is_clear[at] = errors[at] + floor / 8 < _MOST_DOUBT**2 * weakest
    return errors, is_clear


@kernel
def common_move(
    points: np.ndarray, vectors: np.ndarray, is_voter: np.ndarray, is_fine: bool
) -> tuple[complex, complex, int, complex]:
    """The shift and turn that give most voters their vectors, as `shift + turn * point`.

    Also returns how many agree, and the width and height that those span. They are then voters no longer.
    A fit that `is_fine` closes in on one rigid thing, where the other blends things that move much alike.
    """
    voters = np.flatnonzero(is_voter)
    if len(voters) < 2:
        return 0j, 0j, 0, 0j
    points, vectors = points[voters], vectors[voters]
    # Depth and blur part fast vectors more than slow ones.
    usual = np.sqrt(np.sort(vectors.real**2 + vectors.imag**2)[len(vectors) // 2])
    tolerance = min(_TOLERANCE + _SLACK * usual, _WIDEST_TOLERANCE)
    count, shift, turn, least = len(points), 0j, 0j, np.inf
    for guess in range(_GUESSES):
        a, b = int(guess * _GOLDEN_RATIO % 1 * count), int((0.5 + guess * 2**0.5) % 1 * count)
        apart = points[a] - points[b]  # two blocks at the frame's edge may lie in one place
        tried = (vectors[a] - vectors[b]) / apart if guess % 2 and apart != 0 else 0j
        offset, loss = (vectors[a] - tried * points[a] if guess else 0j), 0.0
        for at in range(count):
            loss += min(_squared(vectors[at] - offset - tried * points[at]), tolerance**2)
        if loss < least and _squared(tried) < 0.1:
            shift, turn, least = offset, tried, loss
    limit = 1.5 * tolerance
    for _ in range(_REWEIGHTINGS * (1 + is_fine)):
        total, spread, misfit, middle, mean, moment = 1e-9, 0.0, 0.0, 0j, 0j, 0j
        for at in range(count):
            point, vector = points[at], vectors[at]
            gap = _squared(vector - shift - turn * point)
            weight = max(1 - gap * (1 / limit**2), 0) ** 2
            total, spread, misfit = total + weight, spread + weight * _squared(point), misfit + weight * gap
            middle, mean = middle + weight * point, mean + weight * vector
            moment += weight * point.conjugate() * vector
        middle, mean = middle / total, mean / total
        turn = (moment / total - middle.conjugate() * mean) / max(spread / total - _squared(middle), SIDE**2)
        shift = mean - turn * middle
        if is_fine:
            limit = min(max(_NARROWING * np.sqrt(misfit / total), _NARROWEST), limit)
    agreeing, left, top, right, bottom = 0, np.inf, np.inf, -np.inf, -np.inf
    for at in range(count):
        if _squared(vectors[at] - shift - turn * points[at]) < tolerance**2:
            x, y, is_voter[voters[at]] = points[at].real, points[at].imag, False
            agreeing, left, top = agreeing + 1, min(left, x), min(top, y)
            right, bottom = max(right, x), max(bottom, y)
    return shift, turn, agreeing, complex(right - left, bottom - top) if agreeing else 0j


@kernel
def votes(
    first: np.ndarray, second: np.ndarray, width: int, places: np.ndarray, errors: np.ndarray,
    one: np.ndarray, other: np.ndarray, floor: float,
) -> np.ndarray:  # fmt: skip
    """How far each block prefers `one` vector, up to 1, or the `other`, down to -1. Edges have a say too.

    A whole vote takes a match as good as `errors` says there is, against one that is plainly worse.
    """
    leads = np.zeros(len(places))
    for at in range(len(places)):
        xx, _, yy, _, _, error = _moments(first, second, width, places[at], one[at])
        rival = _error(first, second, width, places[at], other[at])
        if error + rival < np.inf:
            least = min(errors[at], error, rival)
            allowed = floor + _FORGIVEN**2 * (xx + yy) / 2
            leads[at] = (least + allowed) * (1 / (error + allowed) - 1 / (rival + allowed))
    return leads


@lean_kernel
def breadth(points: np.ndarray, weights: np.ndarray) -> float:
    """The sum of the positive weights, times the determinant of the covariance of their blocks' pixels."""
    total, middle, spread, slant = 1e-9, 0j, 0.0, 0j
    for at in range(len(points)):
        weight, point = max(weights[at], 0), points[at]
        total, middle = total + weight, middle + weight * point
        spread, slant = spread + weight * _squared(point), slant + weight * point * point
    middle /= total
    spread, slant = spread / total - _squared(middle) + _AREA / 6, slant / total - middle * middle
    return total * (spread * spread - _squared(slant)) / 4


@kernel
def stray_motion(
    first: np.ndarray, second: np.ndarray, width: int, places: np.ndarray, vectors: np.ndarray,
    errors: np.ndarray, common: np.ndarray, floor: float,
) -> tuple[float, int, int]:  # fmt: skip
    """The summed length of the motion that `common` does not explain, in how many blocks, out of how many.

    A block strays if its own motion halves its error, and by more than `floor` and the usual error.
    """
    usual, total, strays, count = np.inf, 0.0, 0, 0
    if len(errors):
        usual = np.sort(errors)[len(errors) // 2]
    for at in range(len(places)):
        error = _error(first, second, width, places[at], common[at])
        count += error < np.inf
        if not floor + 2 * usual < error < np.inf:
            continue
        # Along an edge or on plain ground, the search's vector is one of many; the nearest is believed.
        vector, own, _ = _settle(first, second, width, places[at], common[at])
        if errors[at] < own / 2:
            vector, own = vectors[at], errors[at]
        gap = np.sqrt(_squared(vector - common[at]))
        if own < error / 2 and error - own > floor + usual and gap > _LEAST_STRAY:
            total, strays = total + gap, strays + 1
    return total, strays, count


@kernel
def block_errors(
    first: np.ndarray, second: np.ndarray, width: int, places: np.ndarray, vectors: np.ndarray
) -> np.ndarray:
    """Mean squared errors, which are infinite where a match leaves the frame."""
    errors = np.empty(len(places))
    for at in range(len(places)):
        errors[at] = _error(first, second, width, places[at], vectors[at])
    return errors


@kernel
def scattered_changes(frame: np.ndarray, before: np.ndarray, after: np.ndarray) -> tuple[float, float]:
    """The mean squared change from `before` to `frame` and to `after`, in a few pixels of 2-D frames."""
    (height, width), detour, across, count = frame.shape, 0.0, 0.0, 0
    for y in range(height // 24, height, height // 12 | 1):
        for x in range(width // 24, width, width // 12 | 1):
            start = np.float64(before[y, x])
            detour, across, count = (
                detour + (frame[y, x] - start) ** 2,
                across + (after[y, x] - start) ** 2,
                count + 1,
            )
    return detour / count, across / count


@kernel
def softened(luma: np.ndarray) -> tuple[np.ndarray, float]:
    """A 2-D frame filtered by 1, 2, 1 each way and mirrored at its edges, and its variance before that.

    OpenCV's blur would wake its threads, which then spin for longer than this takes.
    """
    (height, width), total, squares = luma.shape, np.int64(0), np.int64(0)
    result, line = np.empty_like(luma), np.empty(width + 2, np.int32)
    for y in range(height):
        above, middle, below = luma[abs(y - 1)], luma[y], luma[height - 1 - abs(height - 2 - y)]
        for x in range(width):
            sample = np.int64(middle[x])
            line[x + 1] = np.int32(above[x]) + 2 * sample + np.int32(below[x])
            total, squares = total + sample, squares + sample * sample
        line[0], line[width + 1], out = line[2], line[width - 1], result[y]
        for x in range(width):
            out[x] = (line[x] + 2 * line[x + 1] + line[x + 2] + 8) >> 4
    return result, max(float(squares / luma.size - (total / luma.size) ** 2), 0.0)


@lean_kernel
def bar_edge(luma: np.ndarray, tolerance: float) -> int:
    """The first row clear of a letterbox's top bar, which is plain and ends right across the frame; or 0."""
    (height, width), shade = luma.shape, np.float64(luma[0, 0])
    depth = height
    for y in range(height // 3):
        changed = 0
        for x in range(width):
            changed += abs(luma[y, x] - shade) > tolerance
        depth = min(depth, y) if changed else depth
        if depth == 0 or y > depth:
            return y + 1 if depth and 2 * changed > width else 0
    return 0
