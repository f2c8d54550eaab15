"""The arithmetic of a steady camera path. A correction is a shift and the logarithm of a gain."""

import cmath
import math

import numpy as np

from blockmatch.kernels.core.jit import helper, kernel, lean_kernel

_SIGNIFICANT = 2.0  # standard errors of a slope


@helper
def _trend(places: np.ndarray) -> tuple[complex, complex]:
    """The middle and the slope of a line through them, less any slope that shake alone could give."""
    count, mean, slope, scatter = len(places), 0j, 0j, 0.0
    leverage = max(count * (count**2 - 1) / 12, 0.5)
    for at in range(count):
        mean, slope = mean + places[at] / count, slope + places[at] * ((at - (count - 1) / 2) / leverage)
    for at in range(count):
        gap = places[at] - mean - slope * (at - (count - 1) / 2)
        scatter += (gap.real**2 + gap.imag**2) / max(count - 2, 1)
    chance = _SIGNIFICANT**2 * scatter / leverage
    return mean, slope * max(1 - (chance / (abs(slope) ** 2 + 1e-30)) ** 2, 0)


@helper
def _smoothed(path: np.ndarray, now: int, reach: int) -> complex:
    """The mean around `now`, under a Hann window.

    Beyond the ends of a shot the path goes straight on, so that a pan keeps its speed to the last.
    """
    count, total = min(reach + 1, len(path)), 0j
    middle = (count - 1) / 2
    (head, head_slope), (tail, tail_slope) = _trend(path[:count]), _trend(path[len(path) - count :])
    for at in range(now - reach, now + reach + 1):
        if at < 0:
            place = head + head_slope * (at - middle)
        elif at >= len(path):
            place = tail + tail_slope * (at - len(path) + 1 + middle)
        else:
            place = path[at]
        total += place * (0.5 + 0.5 * math.cos(math.pi * (at - now) / (reach + 1)))
    return total / (reach + 1)


@kernel
def corrections(
    moves: np.ndarray, now: int, quick: int, slow: int
) -> tuple[complex, complex, complex, complex]:
    """The weighted mean of the moves from frame `now` to each around it, for each of two reaches.

    `moves` holds each frame's shift and then its turn. Those that are NaN go on as the others do.
    """
    count, known, usual_shift, usual_turn = len(moves) // 2, 0, 0j, 0j
    for at in range(count):
        if moves[2 * at] == moves[2 * at]:
            known, usual_shift, usual_turn = (
                known + 1,
                usual_shift + moves[2 * at],
                usual_turn + moves[2 * at + 1],
            )
    gains, places, logarithms = np.empty((3, count), np.complex128)
    gain, place, logarithm = 1 + 0j, 0j, 0j
    for at in range(count):
        shift, turn = moves[2 * at], moves[2 * at + 1]
        if shift != shift:
            shift, turn = usual_shift / max(known, 1), usual_turn / max(known, 1)
        gain *= 1 + turn
        place, logarithm = place + shift / gain, logarithm + cmath.log(1 + turn)
        gains[at], places[at], logarithms[at] = gain, place, logarithm
    place, logarithm = places[now], logarithms[now]
    for at in range(count):
        places[at], logarithms[at] = (places[at] - place) * gains[at], logarithms[at] - logarithm
    return (
        _smoothed(places, now, quick), _smoothed(logarithms, now, quick),
        _smoothed(places, now, slow), _smoothed(logarithms, now, slow),
    )  # fmt: skip


@lean_kernel
def zoom_for(shift: complex, logarithm: complex, corner: complex) -> float:
    """The least that keeps every corner of the corrected frame inside the picture."""
    gain, zoom = cmath.exp(logarithm), 1.0
    middle = shift / gain
    across, down = max(corner.real - abs(middle.real), 1e-3), max(corner.imag - abs(middle.imag), 1e-3)
    for arm in (corner / gain, corner.conjugate() / gain):
        zoom = max(zoom, abs(arm.real) / across, abs(arm.imag) / down)
    return zoom


@lean_kernel
def ramps(
    needs: np.ndarray, max_zoom: float, restraint: float, zoom: float
) -> tuple[float, float, float, float]:
    """For the restraint and for the zoom: the most that frames ahead need, and the step that is just in time.

    `needs` holds each frame's zooms for the close path and the loose one.
    """
    most_lean = most_zoom = lean_step = zoom_step = -np.inf
    for at in range(len(needs) // 2):
        quick, slow = needs[2 * at], needs[2 * at + 1]
        # Where the loose path would need too much zoom, lean towards the close one.
        lean = min(max((slow - max_zoom) / max(slow - quick, 1e-9), 0.0), 1.0)
        most_lean, lean_step = max(most_lean, lean), max(lean_step, (lean - restraint) / (at + 1))
        most_zoom, zoom_step = max(most_zoom, slow), max(zoom_step, (min(slow, max_zoom) - zoom) / (at + 1))
    return most_lean, lean_step, most_zoom, zoom_step
