"""One thing on plain ground, such as a cell. However its shape changes, its middle can be followed."""

import math
from typing import NamedTuple

import numpy as np

from blockmatch.kernels.picture.bands import smoothed
from blockmatch.motion.aligning.detail import Detail
from blockmatch.motion.aligning.lighting import lights_under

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
_UNEVEN = 0.15  # of its contrast: the ground's range, above which its curve can bias a middle
_CHANGE_NOISE = 8  # times the median change
_WIDEST_CHANGE = 0.25  # its radius over the frame's shorter side
_OTHER_CHANGE = 0.25  # of its own: more than this elsewhere, and it is not alone
_CHANGE_REACH, _THING_REACH = 1.5, 2.6  # radii, out to where the ground is bare
_AS_GOOD = 1.05  # times the best light's error
_MOST_DOUBT = 0.45  # pixels
_UNCHANGED, _LARGEST_BOX = 0.7, 0.4  # of the frame
_SLIGHT = 0.02  # of the greatest change
_BOX_MARGIN, _FEWEST_BENDS = 6, 24  # pixels


class _View(NamedTuple):
    plane: np.ndarray  # a frame, smoothed and small
    seen: np.ndarray
    noise: float


class _Thing(NamedTuple):
    middle: complex  # in the samples of `picture`
    picture: np.ndarray  # its outline's weights, negative if it is dark
    radius: float  # root mean square


def lone_shift(current: Detail, reference: Detail) -> tuple[complex, float] | None:
    """If each frame shows one thing, much like the other's: its vector, and its share of the frame.

    The vector is NaN if it depends on how the light under the thing is guessed.
    """
    frames = current, reference
    if any(not each.was_lit and each.bands[-2:][0].evenness > _MOST_EVEN for each in frames):
        return None
    planes, scale = [smoothed(each.samples, 1) for each in frames], 1
    while planes[0].size > _MOST_PIXELS and min(planes[0].shape) > 32:
        planes, scale = [smoothed(each, 2) for each in planes], 2 * scale
    views = [
        _View(
            plane,
            np.ones(plane.shape, bool) if frame.mask is None else frame.mask[::scale, ::scale],
            frame.variance**0.5 / scale,
        )
        for plane, frame in zip(planes, frames, strict=True)
    ]
    if not (pairs := _on_uneven_ground(*views)):
        if not ((first := _lone_thing(views[0])) and (second := _lone_thing(views[1]))):
            return None
        pairs = [(first, second)]
    shifts = scale * np.array([second.middle - first.middle for first, second in pairs])
    shift = complex(shifts.real.min() + shifts.real.max(), shifts.imag.min() + shifts.imag.max()) / 2
    area = float(np.abs(pairs[0][0].picture).mean())
    if not _are_alike(*pairs[0]) or (current.was_lit and area > _LIT_AREA and abs(shift) < 1):
        return None
    return (shift if np.abs(shifts - shift).max() < _MOST_DOUBT else complex(math.nan, math.nan)), area


def unchanged_ground(
    current: np.ndarray, reference: np.ndarray, mask: np.ndarray | None
) -> np.ndarray | None:
    """If two lumas are mostly the same and differ in one place: true where they count, outside its box."""
    is_same = current == reference
    if not _UNCHANGED < (is_same if mask is None else is_same[mask]).mean() < 1:
        return None
    change = np.abs(current.astype(np.int32) - reference) * (True if mask is None else mask)
    spans = []
    for peaks in change.max(axis=1), change.max(axis=0):
        first, last = np.flatnonzero(peaks >= _SLIGHT * peaks.max())[[0, -1]]
        spans.append(np.abs(np.arange(len(peaks)) - (first + last) / 2) < (last - first) / 2 + _BOX_MARGIN)
    if (box := np.outer(*spans)).mean() > _LARGEST_BOX:
        return None
    ground = ~box if mask is None else mask & ~box
    return ground if ground.any() else None


def has_detail(luma: np.ndarray, where: np.ndarray) -> bool:
    """Whether a noiseless luma bends more sharply there than lighting and rounding would make it."""
    plane, floor, count = luma.astype(np.int32), max(_SLIGHT / 2 * np.ptp(luma[where]), 2), 0
    for samples, counts in (plane, where), (plane.T, where.T):
        bends = np.abs(samples[:-4] - 2 * samples[2:-2] + samples[4:])
        count += int(np.count_nonzero((bends > floor) & counts[:-4] & counts[2:-2] & counts[4:]))
    return count > _FEWEST_BENDS


def _are_alike(first: _Thing, second: _Thing) -> bool:
    shift = second.middle - first.middle
    moved = np.roll(first.picture, (round(shift.imag), round(shift.real)), (0, 1))
    both = np.square(moved).sum() * np.square(second.picture).sum()
    return bool((moved * second.picture).sum() > _ALIKE * math.sqrt(both))


def _lone_thing(view: _View) -> _Thing | None:
    """None unless there is just one, and all of it is in view."""
    thing = _thing_on(view.plane - _ground(view.plane, 4), view)
    if thing and np.abs(thing.picture).mean() < _SMALL:
        return thing
    return _thing_on(view.plane - _ground(view.plane, 2), view) or thing  # stiffer ground leaves its skirts


def _on_uneven_ground(first: _View, second: _View) -> list[tuple[_Thing, _Thing]]:
    """The thing in both frames, under each light that suits the ground around it.

    Still lighting cancels in the frames' difference, which shows where not to fit it.
    """
    if np.ptp(ground := _ground(first.plane, 2)) < _UNEVEN * np.abs(first.plane - ground).max():
        return []
    few, others = (view.plane[::3, ::3].ravel() for view in (first, second))
    gain, offset = _robust_fit(np.array([others, np.ones(len(others))]), few)
    planes = first.plane, (gain * second.plane + offset).astype(np.float32)
    seen, mean = first.seen & second.seen, (planes[0] + planes[1]) / 2
    change = np.abs(smoothed(smoothed(planes[0] - planes[1], 1), 1)) * seen
    weights = (change - max(_OUTLINE[0] * change.max(), _CHANGE_NOISE * np.median(change[::3, ::3]))).clip(0)
    if not weights.any():
        return []
    places = np.arange(mean.shape[1]) + 1j * np.arange(mean.shape[0])[:, None]
    middle, radius = _spread(places, weights)
    if radius > _WIDEST_CHANGE * min(mean.shape):
        return []
    gaps = np.abs(places - middle) / (_CHANGE_REACH * radius + 4)
    for is_last in (False, True):
        bare = seen & (gaps > 1)
        around = bare & (gaps < 2)
        if around.sum() < 100 or (is_last and change[bare].max() > _OTHER_CHANGE * change.max()):
            return []
        lights = lights_under(mean, bare, around)
        errors = np.array([(mean - light)[around].std() for light in lights])
        errors[1] /= _AS_GOOD**2  # the quadratic is the stiffest, and strays least in the hole
        pairs = []
        for number in np.argsort(errors)[: (errors <= _AS_GOOD * errors.min()).sum() if is_last else 1]:
            light = np.where(gaps < 1.2, lights[number], lights[0])
            # A lens dims the thing too, and stray light does not.
            dimming = np.where(gaps < 1.2, np.maximum(light / (abs(light[around].mean()) + 1e-9), 0.2), 1)
            for gains in (1, dimming) if is_last else (1,):
                one, other = (_thing_on((plane - light) / gains, first) for plane in planes)
                pairs += [(one, other)] if one and other else []
        if not pairs:
            break
        gaps = np.minimum(
            *(np.abs(places - each.middle) / (_THING_REACH * each.radius + 2) for each in pairs[0])
        )
    return pairs


def _spread(places: np.ndarray, weights: np.ndarray) -> tuple[complex, float]:
    middle = np.average(places, weights=weights)
    return complex(middle), math.sqrt(np.average(np.abs(places - middle) ** 2, weights=weights))


def _thing_on(raised: np.ndarray, view: _View) -> _Thing | None:
    contrast = np.abs(raised)
    peak, usual = contrast.max(), np.median(contrast[::3, ::3])
    lowest = max(_OUTLINE[0] * peak, _ABOVE_NOISE * usual)
    if not (lowest < peak / 2 and usual < _PLAIN * peak + _SMOOTHED_NOISE * view.noise):
        return None
    picture = ((contrast - lowest) / ((_OUTLINE[1] - _OUTLINE[0]) * peak)).clip(0, 1)
    ys, xs = np.nonzero(picture)
    middle, radius = _spread(xs + 1j * ys, weights := picture[ys, xs])
    is_inside = (xs > 0) & (ys > 0) & (xs < raised.shape[1] - 1) & (ys < raised.shape[0] - 1)
    is_cut_off = weights[~(is_inside & view.seen[ys, xs])].sum() > weights.sum() / 200
    if is_cut_off or 2 * math.pi * radius**2 > _MOST_SCATTER * len(xs):
        return None
    return _Thing(middle, np.copysign(picture, raised), radius)


def _ground(plane: np.ndarray, degree: int) -> np.ndarray:
    """The polynomial that most of the plane keeps close to."""
    both_powers = np.array([(y, x) for y in range(degree + 1) for x in range(degree + 1 - y)]).T
    down, across = (
        np.vander(np.linspace(-1, 1, side), degree + 1, increasing=True)[:, powers].T
        for side, powers in zip(plane.shape, both_powers, strict=True)
    )
    step = math.isqrt(plane.size // _GROUND_SAMPLES) + 1
    few = (down[:, ::step, None] * across[:, None, ::step]).reshape(len(down), -1)
    amounts = _robust_fit(few, plane[::step, ::step].ravel())
    return np.einsum("iy,ix->yx", amounts[:, None] * down, across)


def _robust_fit(terms: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The amount of each row of `terms` in most of the `values`."""
    errors = values - np.median(values)
    for _ in range(_REWEIGHTINGS):
        weighted = terms / (1 + (errors / (2 * np.median(np.abs(errors)) + 1e-3)) ** 4)
        amounts = np.linalg.lstsq(weighted @ terms.T + 1e-9 * np.eye(len(terms)), weighted @ values)[0]
        errors = values - amounts @ terms
    return amounts
