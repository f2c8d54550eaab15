"""One thing on plain ground, such as a cell. However its shape changes, its middle can be followed."""

import math
from typing import NamedTuple

import numpy as np

from blockmatch.kernels.picture.bands import smoothed
from blockmatch.motion.detail import Detail

_MOST_PIXELS, _GROUND_SAMPLES = 20_000, 1000
_SMALL = 0.03  # of the frame
_MOST_EVEN = 0.6  # of a coarse band
_REWEIGHTINGS = 6
_OUTLINE = 0.15, 0.55  # of its contrast: where a pixel starts to count, and where it counts in full
_ABOVE_NOISE = 6  # times the ground's median error
_PLAIN, _SMOOTHED_NOISE = 0.015, 0.25  # that error, as shares of the contrast and of the noise
_MOST_SCATTER = 1.8  # its moment of inertia over that of a disc
_ALIKE = 0.65  # the correlation of two outlines
_LIT_AREA = 0.1  # of the frame; a larger bright patch that stays put is the lighting


class _Thing(NamedTuple):
    middle: complex  # in the samples of `picture`
    picture: np.ndarray  # its outline's weights, negative if it is dark
    scale: int


def lone_shift(current: Detail, reference: Detail) -> tuple[complex, float] | None:
    """If each frame shows one thing, much like the other's: its vector, and its share of the frame."""
    if not ((first := _lone_thing(current)) and (second := _lone_thing(reference))):
        return None
    shift, area = second.middle - first.middle, float(np.abs(first.picture).mean())
    moved = np.roll(first.picture, (round(shift.imag), round(shift.real)), (0, 1))
    is_alike = (moved * second.picture).sum() > _ALIKE * math.sqrt(
        np.square(moved).sum() * np.square(second.picture).sum()
    )
    is_field_of_view = current.was_lit and area > _LIT_AREA and abs(shift) * first.scale < 1
    return (shift * first.scale, area) if is_alike and not is_field_of_view else None


def _lone_thing(frame: Detail) -> _Thing | None:
    """None unless there is just one, and all of it is in view."""
    if not frame.was_lit and frame.bands[max(len(frame.bands) - 2, 0)].evenness > _MOST_EVEN:
        return None
    plane, scale = smoothed(frame.samples, 1), 1
    while plane.size > _MOST_PIXELS and min(plane.shape) > 32:
        plane, scale = smoothed(plane, 2), 2 * scale
    thing = _thing_on(plane - _ground(plane, 4), frame, scale)
    if thing and np.abs(thing.picture).mean() < _SMALL:
        return thing
    return _thing_on(plane - _ground(plane, 2), frame, scale) or thing  # stiffer ground leaves it its skirts


def _thing_on(raised: np.ndarray, frame: Detail, scale: int) -> _Thing | None:
    contrast = np.abs(raised)
    peak, usual = contrast.max(), np.median(contrast[::3, ::3])
    lowest = max(_OUTLINE[0] * peak, _ABOVE_NOISE * usual)
    if not (lowest < peak / 2 and usual < _PLAIN * peak + _SMOOTHED_NOISE * frame.variance**0.5 / scale):
        return None
    picture = ((contrast - lowest) / ((_OUTLINE[1] - _OUTLINE[0]) * peak)).clip(0, 1)
    ys, xs = np.nonzero(picture)
    places, weights = xs + 1j * ys, picture[ys, xs]
    middle, area = np.average(places, weights=weights), weights.sum()
    inertia = np.average(np.abs(places - middle) ** 2, weights=weights)
    is_inside = (xs > 0) & (ys > 0) & (xs < raised.shape[1] - 1) & (ys < raised.shape[0] - 1)
    if frame.mask is not None:
        is_inside &= frame.mask[scale * ys, scale * xs]
    if 2 * math.pi * inertia > _MOST_SCATTER * len(places) or weights[~is_inside].sum() > area / 200:
        return None
    return _Thing(complex(middle), np.copysign(picture, raised), scale)


def _ground(plane: np.ndarray, degree: int) -> np.ndarray:
    """The polynomial that most of the plane keeps close to."""
    both_powers = np.array([(y, x) for y in range(degree + 1) for x in range(degree + 1 - y)]).T
    down, across = (
        np.vander(np.linspace(-1, 1, side), degree + 1, increasing=True)[:, powers].T
        for side, powers in zip(plane.shape, both_powers, strict=True)
    )
    step = math.isqrt(plane.size // _GROUND_SAMPLES) + 1
    few = (down[:, ::step, None] * across[:, None, ::step]).reshape(len(down), -1)
    values = plane[::step, ::step].ravel()
    errors = values - np.median(values)
    for _ in range(_REWEIGHTINGS):
        weighted = few / (1 + (errors / (2 * np.median(np.abs(errors)) + 1e-3)) ** 4)
        amounts = np.linalg.solve(weighted @ few.T + 1e-9 * np.eye(len(few)), weighted @ values)
        errors = values - amounts @ few
    return np.einsum("iy,ix->yx", amounts[:, None] * down, across)
