"""One thing on plain ground, such as a cell. However its shape changes, its middle can be followed."""

import math
from typing import NamedTuple

import numpy as np

from blockmatch.kernels.picture.bands import smoothed
from blockmatch.motion.detail import Detail

_MOST_PIXELS, _GROUND_SAMPLES = 20_000, 1000
_MOST_EVEN = 0.6
_REWEIGHTINGS = 6
_OUTLINE = 0.15, 0.55  # of its contrast: where a pixel starts to count, and where it counts in full
_ABOVE_NOISE = 6  # times the ground's median error
_PLAIN, _SMOOTHED_NOISE = 0.015, 0.25  # that error, as shares of the contrast and of the noise
_MOST_SCATTER = 1.8  # its moment of inertia over that of a disc


class Thing(NamedTuple):
    middle: complex
    area: float  # as a share of the frame


def lone_thing(frame: Detail) -> Thing | None:
    """None unless there is just one, and all of it is in view."""
    if not frame.was_lit and frame.bands[max(len(frame.bands) - 2, 0)].evenness > _MOST_EVEN:
        return None
    plane, scale = smoothed(frame.samples, 1), 1
    while plane.size > _MOST_PIXELS and min(plane.shape) > 32:
        plane, scale = smoothed(plane, 2), 2 * scale
    contrast = np.abs(plane - _ground(plane))
    peak, usual = contrast.max(), np.median(contrast[::3, ::3])
    lowest = max(_OUTLINE[0] * peak, _ABOVE_NOISE * usual)
    if not (lowest < peak / 2 and usual < _PLAIN * peak + _SMOOTHED_NOISE * frame.variance**0.5 / scale):
        return None
    weights = ((contrast - lowest) / ((_OUTLINE[1] - _OUTLINE[0]) * peak)).clip(0, 1)
    ys, xs = np.nonzero(weights)
    places, weights = xs + 1j * ys, weights[ys, xs]
    middle, area = np.average(places, weights=weights), weights.sum()
    inertia = np.average(np.abs(places - middle) ** 2, weights=weights)
    is_inside = (xs > 0) & (ys > 0) & (xs < plane.shape[1] - 1) & (ys < plane.shape[0] - 1)
    if frame.mask is not None:
        is_inside &= frame.mask[scale * ys, scale * xs]
    if 2 * math.pi * inertia > _MOST_SCATTER * len(places) or weights[~is_inside].sum() > area / 200:
        return None
    return Thing(scale * complex(middle), area / plane.size)


def _ground(plane: np.ndarray) -> np.ndarray:
    """The quadratic that most of the plane keeps close to."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in plane.shape), indexing="ij")
    terms, step = (
        np.array([1 + 0 * x, x, y, x * x, x * y, y * y]),
        math.isqrt(plane.size // _GROUND_SAMPLES) + 1,
    )
    few, values = terms[:, ::step, ::step].reshape(6, -1), plane[::step, ::step].ravel()
    errors = values - np.median(values)
    for _ in range(_REWEIGHTINGS):
        weighted = few / (1 + (errors / (2 * np.median(np.abs(errors)) + 1e-3)) ** 4)
        amounts = np.linalg.lstsq(weighted @ few.T, weighted @ values)[0]
        errors = values - amounts @ few
    return np.einsum("i,ijk", amounts, terms)
