"""From a shaky camera's moves to the corrections that steady it, and the zoom that hides their borders.

Everything is in square pixels from the frame's centre, as complex numbers.
"""

import cmath
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from blockmatch.kernels.render.path import corrections, ramps, zoom_for
from blockmatch.motion.aligning.alignment import Move
from blockmatch.render.stage import neighbourhoods

_QUICK_SHARE = 4  # of the smoothing's reach: the least that a frame gets when the zoom runs out
_SPARE_ZOOM = 0.04  # is kept, since a change of zoom is a motion too
_ZOOM_RETURN = 0.5  # of any more is given back in each reach of frames


class Steadied(NamedTuple):
    source: Move  # takes each point of the steady frame to its place in the shaky one
    zoom: float
    is_held_back: bool  # by the limit on the zoom


def steadied(
    moves: Iterable[Move | None], reach: int, corner: complex, max_zoom: float
) -> Iterator[Steadied]:
    """For one shot. Each move leads from the frame before to its own, and is None if unknown.

    The path is smoothed over `reach` frames each way, and the zoom looks as far ahead again.
    """
    restraint = zoom = 0.0
    for number, ((wish, needs), _, after) in enumerate(
        neighbourhoods(_wishes(moves, reach, corner), 0, reach)
    ):
        ahead = np.frombuffer(b"".join([needs, *(each for _, each in after)]))
        most_lean, lean_step, most_zoom, zoom_step = ramps(ahead, max_zoom, restraint, zoom)
        if number:  # each climbs just in time, and sinks slowly
            restraint += max(lean_step, -1 / reach)
            zoom += max(zoom_step, -_ZOOM_RETURN * max(zoom - most_zoom - _SPARE_ZOOM, 0) / reach)
        else:
            restraint, zoom = most_lean, min(most_zoom, max_zoom)
        shift, logarithm = (slow + restraint * (quick - slow) for quick, slow in (wish[::2], wish[1::2]))
        if (needed := zoom_for(shift, logarithm, corner)) > max_zoom:
            shift, logarithm = _shortened(shift, logarithm, corner, max_zoom)
        zoom, gain = max(zoom, min(needed, max_zoom)), cmath.exp(logarithm)
        yield Steadied(Move(-shift / gain, 1 / (gain * zoom) - 1), zoom, restraint > 0 or needed > max_zoom)


def _wishes(
    moves: Iterable[Move | None], reach: int, corner: complex
) -> Iterator[tuple[tuple[complex, ...], bytes]]:
    """Each frame's corrections that follow the camera closely and loosely, and the zooms that they need.

    Numbers wait as bytes, which are far quicker to join into an array than tuples are.
    """
    packed = (np.array(move or (math.nan, math.nan), complex).tobytes() for move in moves)
    for move, before, after in neighbourhoods(packed, reach, reach):
        window = np.frombuffer(b"".join([*reversed(before), move, *after]), complex)
        wish = corrections(window, len(before), -(-reach // _QUICK_SHARE), reach)
        yield wish, np.array([zoom_for(wish[at], wish[at + 1], corner) for at in (0, 2)]).tobytes()


def _shortened(shift: complex, logarithm: complex, corner: complex, zoom: float) -> tuple[complex, complex]:
    share = 0.0
    for step in 0.5 ** np.arange(1, 15):
        share += step * (zoom_for((share + step) * shift, (share + step) * logarithm, corner) <= zoom)
    return share * shift, share * logarithm
