"""From a shaky camera's moves to the corrections that steady it, and the zoom that hides their borders.

Everything is in square pixels from the frame's centre, as complex numbers.
"""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from blockmatch.motion.alignment import Move
from blockmatch.render.stage import neighbourhoods

_QUICK_SHARE = 4  # of the smoothing's reach: the least that a frame gets when the zoom runs out
_SPARE_ZOOM = 0.04  # is kept, since a change of zoom is a motion too
_ZOOM_RETURN = 0.5  # of any more is given back in each reach of frames


class Steadied(NamedTuple):
    source: Move  # takes each point of the steady frame to its place in the shaky one
    zoom: float
    is_held_back: bool  # by the limit on the zoom


class _Wish(NamedTuple):
    """Corrections that follow the camera closely and loosely: each a shift and the logarithm of a gain."""

    quick: np.ndarray
    slow: np.ndarray


def steadied(
    moves: Iterable[Move | None], reach: int, corner: complex, max_zoom: float
) -> Iterator[Steadied]:
    """For one shot. Each move leads from the frame before to its own, and is None if unknown.

    The path is smoothed over `reach` frames each way, and the zoom looks as far ahead again.
    """
    windows = neighbourhoods(moves, reach, reach)
    wishes = (_wish([*reversed(before), move, *after], len(before), reach) for move, before, after in windows)
    needs = ((wish, [_zoom_for(each, corner) for each in wish]) for wish in wishes)
    zoom = restraint = None
    for around in neighbourhoods(needs, after=reach):
        wish, (quick, slow) = (
            around.current[0],
            np.array([each for _, each in (around.current, *around.after)]).T,
        )
        # Where the loose path would need too much zoom, lean towards the close one.
        leans = np.clip((slow - max_zoom) / np.maximum(slow - quick, 1e-9), 0, 1)
        restraint = _ramped(restraint, leans, 1 / reach)
        spare = max((zoom or 1) - slow.max() - _SPARE_ZOOM, 0)
        zoom = _ramped(zoom, np.minimum(slow, max_zoom), _ZOOM_RETURN * spare / reach)
        correction = wish.slow + restraint * (wish.quick - wish.slow)
        if (needed := _zoom_for(correction, corner)) > max_zoom:
            correction = _shortened(correction, corner, max_zoom)
        zoom = max(zoom, min(needed, max_zoom))
        shift, gain = correction[0], np.exp(correction[1])
        yield Steadied(Move(-shift / gain, 1 / (gain * zoom) - 1), zoom, restraint > 0 or needed > max_zoom)


def _wish(moves: Sequence[Move | None], now: int, reach: int) -> _Wish:
    """The weighted mean of the moves from frame `now` to each frame around it."""
    known = [move for move in moves if move is not None]
    if len(known) < len(moves):
        usual = Move(*np.mean(known or [Move()], axis=0))
        known = [move or usual for move in moves]
    numbers = np.array([*itertools.chain(*known)], np.complex128)
    shifts, turns = numbers[::2], numbers[1::2]
    gains = np.cumprod(1 + turns)
    places, logarithms = np.cumsum(shifts / gains), np.cumsum(np.log(1 + turns))
    path = np.stack([(places - places[now]) * gains, logarithms - logarithms[now]], axis=1)
    return _Wish(*(_weights(len(path), now, each) @ path for each in (-(-reach // _QUICK_SHARE), reach)))


@functools.lru_cache(16)
def _weights(length: int, now: int, reach: int) -> np.ndarray:
    """Of each place of a path in its smoothed place at `now`.

    Beyond the ends of a shot the path goes straight on, so that a pan keeps its speed to the last.
    """
    times, window = np.arange(now - reach, now + reach + 1), np.hanning(2 * reach + 3)[1:-1] / (reach + 1)
    weights, count = np.zeros(length), min(reach + 1, length)
    inside, offsets = (times >= 0) & (times < length), np.arange(count) - (count - 1) / 2
    weights[times[inside]] = window[inside]
    for beyond, first in ((times < 0, 0), (times >= length, length - count)):
        lever = window[beyond] @ (times[beyond] - first + offsets[0])
        weights[first : first + count] += window[beyond].sum() / count + lever * offsets / max(
            offsets @ offsets, 0.5
        )
    return weights


def _zoom_for(correction: np.ndarray, corner: complex) -> float:
    """The least that keeps every corner of the corrected frame inside the picture."""
    shift, gain = complex(correction[0]), complex(np.exp(correction[1]))
    middle, zoom = -shift / gain, 1.0
    for arm in (corner / gain, corner.conjugate() / gain):
        for length, offset, side in (
            (arm.real, middle.real, corner.real),
            (arm.imag, middle.imag, corner.imag),
        ):
            zoom = max(zoom, abs(length) / max(side - abs(offset), 1e-3))
    return zoom


def _ramped(level: float | None, needs: np.ndarray, release: float) -> float:
    """The next level of a line that climbs just in time for each of `needs`, and sinks slowly."""
    if level is None:
        return float(needs.max())
    return level + max(float(((needs - level) / np.arange(1, len(needs) + 1)).max()), -release)


def _shortened(correction: np.ndarray, corner: complex, zoom: float) -> np.ndarray:
    share = 0.0
    for step in 0.5 ** np.arange(1, 15):
        share += step * (_zoom_for((share + step) * correction, corner) <= zoom)
    return share * correction
