"""Aligning two bands of detail tile by tile, whatever the gain and offset of each tile.

Points and vectors are complex, in the band's pixels. Pixels that are NaN in either band are left out.
"""

import numpy as np

from blockmatch.kernels.core.floats import LANES, below, blend, only, store_totals
from blockmatch.kernels.core.jit import helper, inlined, kernel
from blockmatch.kernels.core.simd import F32, Code, Memory, Value, Variable, stack_array, vector_code
from blockmatch.kernels.picture.bands import MARGIN

SIDE = LANES
# What `compare_tiles` says of each. The sums are over the tile, scaled so that each side's energy is 1.
COUNT, ENERGY, OTHER_ENERGY, CORRELATION = range(4)
PULL_X, PULL_Y = 4, 5  # slope times error
SHARED_XX, SHARED_XY, SHARED_YY = 6, 7, 8  # one side's slope times the other's, which noise does not swell
XX, XY, YY = 9, 10, 11  # the squares of the mean slope
_FIGURES = 12

_PITCH = 2 * SIDE
_PATCH = _PITCH * (SIDE + 2)
_FEWEST_PIXELS = 48
_BEST_MISMATCH = 0.04  # a tile that matches better than this counts for no more
_EDGE_WORTH = 0.03
_LONGEST_STEP = 1.5  # pixels; slopes say nothing of what lies further off
_TOLERANCE = 0.3  # pixels
_LUCK_AREA = 8  # pixels for each independent sample of a correlation
LAG = 0.11  # a sixth of a band's usual squared frequency
NOISE_AREA = 12  # pixels over which a band's noise is alike


def _around(plane: Memory, at: Value, pitch: Value | int) -> tuple[Value, Value, Value]:
    """A line of samples, and twice their slopes across and down."""
    across, down = (plane.load(at + step, SIDE) - plane.load(at - step, SIDE) for step in (1, pitch))
    return plane.load(at, SIDE), across, down


def _both_there(a: tuple[Value, ...], b: tuple[Value, ...]) -> Value:
    return below(a[0] + a[1] + a[2] + (b[0] + b[1] + b[2]), np.inf)


@vector_code
def _fetch(
    code: Code, patch: Memory, band: Memory, at: Value, pitch: Value, across: Value, down: Value
) -> None:
    """Interpolate a tile, with a pixel more on each side."""
    for left in (0, 2):

        def line(start: Value) -> Value:
            return blend(band.load(start, SIDE), band.load(start + 1, SIDE), across)

        upper = Variable(line(at + left))
        with code.loop(SIDE + 2, unroll=1) as row:
            lower = line(at + left + pitch * (row + 1))
            patch.store(row * _PITCH + left, blend(upper.value, lower, down))
            upper.value = lower


@vector_code
def _add_moments(code: Code, sums: Memory, band: Memory, at: Value, pitch: Value, patch: Memory) -> None:
    totals = [Variable(code.zeros(F32, SIDE)) for _ in range(6)]
    with code.loop(SIDE, unroll=1) as row:
        here, there = _around(band, at + pitch * row, pitch), _around(patch, (row + 1) * _PITCH + 1, _PITCH)
        one, a, b = (only(_both_there(here, there), each) for each in (here[0].like(1.0), here[0], there[0]))
        for total, term in zip(totals, (one, a, b, a * a, b * b, a * b), strict=True):
            total.value += term
    store_totals(sums, 0, [total.value for total in totals])


@vector_code
def _add_slopes(
    code: Code, sums: Memory, band: Memory, at: Value, pitch: Value, patch: Memory, gain: Value, offset: Value
) -> None:
    totals = [Variable(code.zeros(F32, SIDE)) for _ in range(8)]
    with code.loop(SIDE, unroll=1) as row:
        here, there = _around(band, at + pitch * row, pitch), _around(patch, (row + 1) * _PITCH + 1, _PITCH)
        terms = there[0] * gain + offset - here[0], here[1], here[2], there[1] * gain, there[2] * gain
        error, ax, ay, bx, by = (only(_both_there(here, there), each) for each in terms)
        gx, gy = ax + bx, ay + by
        products = gx * error, gy * error, ax * bx, ax * by + ay * bx, ay * by, gx * gx, gx * gy, gy * gy
        for total, term in zip(totals, products, strict=True):
            total.value += term
    store_totals(sums, 0, [total.value for total in totals])


@inlined
def _blend_for(fraction: float) -> float:
    """Blending two samples moves fine detail too near the nearer one. This makes up for it in most bands."""
    return fraction + LAG * fraction * (1 - fraction) * (1 - 2 * fraction)


@helper
def _compare(band: np.ndarray, other: np.ndarray, centre: complex, vector: complex, tile: np.ndarray) -> None:
    patch, sums = stack_array(_PATCH, np.float32), stack_array(8, np.float32)
    height, pitch = band.shape
    x, y = int(centre.real + 1 + MARGIN) - SIDE // 2, int(centre.imag + 1 + MARGIN) - SIDE // 2
    far_x, far_y = x + vector.real, y + vector.imag
    for figure in range(_FIGURES):
        tile[figure] = 0
    if not (1 <= far_x < pitch - SIDE - 2 and 1 <= far_y < height - SIDE - 2):
        return
    left, top = int(far_x), int(far_y)
    _fetch(
        patch, other, (top - 1) * pitch + left - 1, pitch, _blend_for(far_x - left), _blend_for(far_y - top)
    )
    _add_moments(sums, band, y * pitch + x, pitch, patch)
    count, a, b = np.float64(sums[0]), np.float64(sums[1]), np.float64(sums[2])
    if count < _FEWEST_PIXELS:
        return
    aa, bb, ab = sums[3] - a * a / count, sums[4] - b * b / count, sums[5] - a * b / count
    tile[COUNT], tile[ENERGY], tile[OTHER_ENERGY] = count, max(aa, 0) / count, max(bb, 0) / count
    if min(aa, bb) < 1e-4:
        return
    gain = np.sqrt(aa / bb)
    tile[CORRELATION] = min(ab / np.sqrt(aa * bb), 1)
    _add_slopes(sums, band, y * pitch + x, pitch, patch, gain, (a - gain * b) / count)
    for number, divisor in enumerate((4, 4, 4, 8, 4, 16, 16, 16)):
        tile[PULL_X + number] = sums[number] / (divisor * aa)


@kernel
def compare_tiles(
    band: np.ndarray, other: np.ndarray, centres: np.ndarray, vectors: np.ndarray
) -> np.ndarray:
    """(n, 12): the tile of `band` around each centre, which must lie inside it, against its match."""
    tiles = np.empty((len(centres), _FIGURES))
    for number in range(len(centres)):
        _compare(band, other, centres[number], vectors[number], tiles[number])
    return tiles


@inlined
def correction(tile: np.ndarray) -> complex:
    """What a tile would add to its vector. Along a straight edge that is nothing."""
    damping = 0.02 * (tile[XX] + tile[YY]) + 1e-9
    xx, xy, yy, x, y = tile[XX] + damping, tile[XY], tile[YY] + damping, tile[PULL_X], tile[PULL_Y]
    return complex(xy * y - yy * x, xy * x - xx * y) / (xx * yy - xy * xy)


@inlined
def _clarity(tile: np.ndarray, floor: float) -> float:
    """Near 1 for a tile whose squared slope stands well above `floor`."""
    slope = np.sqrt(tile[ENERGY] * tile[OTHER_ENERGY]) * (tile[XX] + tile[YY])
    return slope / (slope + floor)


@inlined
def _roundness(tile: np.ndarray) -> float:
    """Near 1 with slopes both ways. Near 0 on an edge, which matches in many places, or is a lens's rim."""
    xx, xy, yy = tile[SHARED_XX], tile[SHARED_XY], tile[SHARED_YY]
    doubt = 0.1 * (tile[XX] + tile[YY] - xx - yy)  # in noise, any tile may be round
    xx, yy = xx + doubt, yy + doubt
    evenness = 2 * np.sqrt(max(xx * yy - xy * xy, 0)) / (abs(xx + yy) + 1e-12)
    return min(max(2.5 * evenness - 1, _EDGE_WORTH), 1)


@inlined
def _weight(tile: np.ndarray, floor: float) -> float:
    """The tile's signal over its noise, cut down if it would match much better somewhere else."""
    step, mismatch = correction(tile), 1 - tile[CORRELATION]
    curable = -(step.real * tile[PULL_X] + step.imag * tile[PULL_Y])
    allowed = _TOLERANCE**2 * (tile[XX] + tile[YY]) / 2 + 2 * max(mismatch - curable / 2, 0) + 1e-9
    likeness = max(tile[CORRELATION], 0) * _clarity(tile, floor)
    return _roundness(tile) * likeness / (1 + _BEST_MISMATCH - likeness) / (1 + curable / allowed) ** 2


@inlined
def _add_tensor(matrix: np.ndarray, weight: float, xx: float, xy: float, yy: float, arm: complex) -> None:
    """Add a tile's tensor to that of the shift's x and y and the turn's real and imaginary parts."""
    moves = (1 + 0j, 1j, arm, 1j * arm)
    for row in range(4):
        a = weight * moves[row]
        x, y = a.real * xx + a.imag * xy, a.real * xy + a.imag * yy
        for col in range(4):
            matrix[row, col] += x * moves[col].real + y * moves[col].imag


@helper
def _solve(
    equations: np.ndarray, size: int, pull: np.ndarray, step: np.ndarray, variances: np.ndarray
) -> bool:
    """Find the first `size` parts of `step`, given the rest, and their variances. False if nothing pins them.

    `equations` holds the curvature, the pull's covariance, and two matrices of scratch.
    """
    curvature, scatter, matrix, inverse = equations[0], equations[1], equations[2], equations[3]
    for row in range(4):
        for col in range(4):
            matrix[row, col], inverse[row, col] = curvature[row, col], row == col
    for pivot in range(size):
        lead = matrix[pivot, pivot]
        if not lead > 1e-9:
            return False
        for row in range(size):
            factor = matrix[row, pivot] / lead * (row != pivot)
            for col in range(size):
                matrix[row, col] -= factor * matrix[pivot, col]
                inverse[row, col] -= factor * inverse[pivot, col]
    for each in range(size):
        step[each] = variances[each] = 0
        for row in range(size):
            weight, left = inverse[each, row] / matrix[each, each], pull[row]
            for col in range(size, 4):
                left -= curvature[row, col] * step[col]
            step[each] += weight * left
            for col in range(size):
                variances[each] += weight * scatter[row, col] * inverse[each, col] / matrix[each, each]
    return True


@kernel
def settle(
    band: np.ndarray, other: np.ndarray, centres: np.ndarray, middle: complex, shift: complex, turn: complex,
    sure: float, floor: float, is_one_thing: bool, rounds: int, enough: float,
) -> tuple[complex, complex, float, np.ndarray]:  # fmt: skip
    """Improve the vectors `shift + turn * (centre - middle)` until they change by under `enough` pixels.

    A turn of under `sure` standard errors is dropped, since fitting it makes the shift less exact. Tiles that
    disagree count for little, unless the picture `is_one_thing` that may change its shape. Also gives the
    shift's standard error, and the tiles as they were last compared.
    """
    tiles, reach = np.empty((len(centres), _FIGURES)), abs(middle) + 1
    work = np.empty((5, 4, 4))
    pull, step, variances = work[4, 0], work[4, 1], work[4, 2]
    for _ in range(rounds):
        work[:] = 0
        likeness, luck = 1e-12, 0.0
        for number, centre in enumerate(centres):
            tile, arm = tiles[number], (centre - middle) / reach
            _compare(band, other, centre, shift + turn * (centre - middle), tile)
            if tile[CORRELATION] <= 0:
                continue
            weight = np.sqrt(tile[ENERGY] * tile[OTHER_ENERGY]) if is_one_thing else _weight(tile, floor)
            weight, force = weight * tile[COUNT], complex(tile[PULL_X], tile[PULL_Y])
            noise = 2 * (1.002 - tile[CORRELATION]) * NOISE_AREA / tile[COUNT]
            _add_tensor(work[0], weight, tile[SHARED_XX], tile[SHARED_XY], tile[SHARED_YY], arm)
            _add_tensor(work[1], weight**2 * noise, tile[XX], tile[XY], tile[YY], arm)
            # Tiles that match by luck get weight, and make the fit look surer than it is.
            likeness += weight * tile[CORRELATION]
            luck += (
                weight * (1 - tile[CORRELATION] ** 2) ** 2 * _LUCK_AREA / (tile[COUNT] * tile[CORRELATION])
            )
            torque = force * arm.conjugate()
            for row, part in enumerate((force.real, force.imag, torque.real, torque.imag)):
                pull[row] -= weight * part
        for row in range(4):
            for col in range(4):
                work[1, row, col] /= max(1 - luck / likeness, 0.05) ** 2
        turns = _solve(work, 4, pull, step, variances)
        if not (
            turns
            and abs(turn * reach + complex(step[2], step[3])) > sure * np.sqrt(variances[2] + variances[3])
        ):
            step[2], step[3] = -turn.real * reach, -turn.imag * reach
            if not _solve(work, 2, pull, step, variances):
                return shift, turn, np.inf, tiles
            step[2] = step[3] = 0
            turn = 0j
        moved, turned = complex(step[0], step[1]), complex(step[2], step[3])
        length = abs(moved) + abs(turned)
        brake = _LONGEST_STEP / max(length, _LONGEST_STEP)
        shift, turn = shift + brake * moved, turn + brake * turned / reach
        if length < max(enough, np.sqrt(variances[0] + variances[1]) / 4):
            break
    return shift, turn, np.sqrt(variances[0] + variances[1]), tiles


@kernel
def agreement(
    tiles: np.ndarray, centres: np.ndarray, floor: float, noise: float, other_noise: float, usual: float
) -> tuple[float, float, float, float, float]:
    """How well tiles match, those of much more than the `usual` energy counting no more than the rest.

    Gives the share of them that match clearly; their correlation; the same without each side's noise;
    how many deviations that stands above chance; and the matching tiles' distance from their middle.
    """
    matching, moment, squares = 1e-12, 0j, 0.0
    shared = first = second = weights = chance = 0.0
    for number, centre in enumerate(centres):
        tile = tiles[number]
        count, a, b = tile[COUNT], tile[ENERGY], tile[OTHER_ENERGY]
        evidence = count * _clarity(tile, floor) * _roundness(tile) * max(tile[CORRELATION], 0) ** 3
        matching, moment, squares = (
            matching + evidence,
            moment + evidence * centre,
            squares + evidence * abs(centre) ** 2,
        )
        weight = count / (max(a, b) + usual)
        product = weight * np.sqrt(a * b)
        shared, first, second, weights = (
            shared + product * tile[CORRELATION],
            first + weight * a,
            second + weight * b,
            weights + weight,
        )
        # Twice the mean slope's square less the shared part is each side's own.
        xx, xy, yy = (
            2 * tile[XX] - tile[SHARED_XX],
            2 * tile[XY] - tile[SHARED_XY],
            2 * tile[YY] - tile[SHARED_YY],
        )
        chance += product**2 / (1 + count * np.sqrt(max(xx * yy - xy * xy, 0)) / np.pi)
    if not shared > 0:
        return 0.0, 0.0, 0.0, 0.0, 0.0
    signal = max(first - noise * weights, first / 8) * max(second - other_noise * weights, second / 8)
    radius = np.sqrt(max(squares / matching - abs(moment / matching) ** 2, 0))
    correlation, share = shared / np.sqrt(first * second), min(shared / np.sqrt(signal), 1)
    return matching / (len(tiles) * SIDE**2), correlation, share, shared / np.sqrt(chance), radius


@kernel
def corrections(tiles: np.ndarray) -> np.ndarray:
    steps = np.empty(len(tiles), np.complex128)
    for number in range(len(tiles)):
        steps[number] = correction(tiles[number])
    return steps


@kernel
def highest_peaks(surface: np.ndarray, most: int, share: float) -> list[tuple[float, complex]]:
    """Heights and places of peaks above `share` of the highest, on a surface that wraps round. Spoils it."""
    rows, cols = surface.shape
    peaks = [(0.0, 0j)][:0]
    while len(peaks) < most:
        y, x = divmod(surface.argmax(), cols)
        height = np.float64(surface[y, x])
        if not height > (share * peaks[0][0] if peaks else 0):
            break
        across = _vertex(surface[y, x - 1], height, surface[y, (x + 1) % cols])
        down = _vertex(surface[y - 1, x], height, surface[(y + 1) % rows, x])
        place = complex((x + cols // 2) % cols - cols // 2, (y + rows // 2) % rows - rows // 2)
        peaks.append((height, place + complex(across, down)))
        for row in range(y - 2, y + 3):
            for col in range(x - 2, x + 3):
                surface[row % rows, col % cols] = 0
    return peaks


@inlined
def _vertex(before: float, top: float, after: float) -> float:
    return (after - before) / (2 * (2 * top - before - after) + 1e-20)
