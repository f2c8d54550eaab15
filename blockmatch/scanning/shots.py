"""The figures and the label of a shot, and of a clip of several. docs/scanning.md gives the rules."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from blockmatch.scanning.pairs import INTERVAL, Motion

_SMOOTHING = 0.25  # seconds: the deviation of the Gaussian that parts intended motion from shake
_STILL_SPEED, _STILL_SHAKE = 0.005, 0.01  # frame widths per second
_HANDHELD = 0.5  # of the camera's speed, in shake
_STRAIGHT = 0.9  # of the path's length, between its ends
_DOMINANT = 0.8
_MOST_OF_CLIP = 0.75
_SCRAP = 0.01  # the weight of what is left of a stride at a shot's end, which a lower frame rate misses
_MOVES = ("pan", "tilt", "zoom", "roll")

FIGURES = ("camera_speed", "subject_motion", "subject_share", "shake", *_MOVES)


class Shot(NamedTuple):
    first_frame: int
    last_frame: int
    frames: int
    start: float
    end: float
    seconds: float  # between its first frame and its last
    measured: float  # the part of those in which the motion is known
    weight: float  # in the figures of its clip
    figures: np.ndarray  # as FIGURES names them
    label: str


def judge(motions: Sequence[Motion], aspect: float) -> tuple[float, float, float, np.ndarray, str]:
    """The last five fields of a `Shot`. `aspect` is the frame's height over its width."""
    table = np.array(motions, np.complex128).reshape(-1, len(Motion._fields))
    all_seconds, is_known = table[:, 0].real, np.isfinite(table).all(axis=1) & (table[:, 0].real > 0)
    whole, measured = float(all_seconds.sum()), float(all_seconds[is_known].sum())
    if not measured:
        return whole, 0, 0, np.zeros(len(FIGURES)), "unknown"
    weights = np.ones((len(table), 1))
    weights[[0, -1], 0] = np.where(all_seconds[[0, -1]] < INTERVAL, _SCRAP, 1)
    seconds, shift, turn, stray, share = (np.where(is_known[:, None], table, 0) * weights).T
    seconds, reach = seconds.real, math.sqrt((1 + aspect**2) / 12)  # of a typical pixel from the centre
    # The camera goes the opposite way to the picture, except that zooming in makes it grow.
    steps = np.stack([-shift.real, shift.imag, turn.real * reach, -turn.imag * reach])
    deviation, weight = _SMOOTHING / float(np.median(all_seconds[is_known])), float(seconds.sum())
    smooth = np.stack([_smoothed(each, deviation) for each in steps])
    smooth *= seconds / np.maximum(_smoothed(seconds, deviation), 1e-300)
    speed, shake = (float(np.linalg.norm(each, axis=0).sum()) / weight for each in (smooth, steps - smooth))
    subject = stray.real.sum() / weight, share.real @ np.where(is_known, all_seconds, 0) / weight
    figures = np.array([speed, *subject, shake, *steps.sum(axis=1) / weight])
    label = _label(speed, shake, steps, smooth) if measured >= whole / 2 else "unknown"
    return whole, measured, weight, figures, label


def _smoothed(values: np.ndarray, deviation: float) -> np.ndarray:
    deviation = max(deviation, 1)  # slow clips have shake too
    radius = min(math.ceil(3 * deviation), len(values) - 1)
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / deviation) ** 2)
    return np.convolve(values, weights)[radius : radius + len(values)]


def _label(speed: float, shake: float, steps: np.ndarray, smooth: np.ndarray) -> str:
    # A move that starts and stops, or whose frames repeat, is uneven too, but it never turns back.
    is_straight = np.linalg.norm(steps.sum(axis=1)) >= _STRAIGHT * np.linalg.norm(steps, axis=0).sum()
    if shake >= max(_STILL_SHAKE, _HANDHELD * speed) and not is_straight:
        return "handheld"
    if speed < _STILL_SPEED:
        return "still"
    moves = np.abs(smooth).sum(axis=1)
    return _MOVES[moves.argmax()] if moves.max() >= _DOMINANT * np.linalg.norm(moves) else "mixed"


def figures_of(shots: Sequence[Shot]) -> dict[str, Any]:
    """The means over the time in which the motion is known, and the label of most of that time."""
    whole, measured = sum(shot.seconds for shot in shots), sum(shot.measured for shot in shots)
    means = [None] * len(FIGURES)
    if measured:
        exact = np.average([shot.figures for shot in shots], 0, [shot.weight for shot in shots])
        means = (np.round(exact, 6) + 0.0).tolist()
    times: defaultdict[str, float] = defaultdict(float)
    for shot in shots:
        times[shot.label] += shot.seconds
    unknown, label = times.pop("unknown", 0), "unknown"
    if times and unknown <= whole / 2:
        label = max(times, key=times.__getitem__)
        label = label if times[label] >= _MOST_OF_CLIP * (whole - unknown) else "mixed"
    share = round(measured / whole, 4) if whole else 0.0
    return {"label": label, **dict(zip(FIGURES, means, strict=True)), "measured": share}
