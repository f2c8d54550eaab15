"""Small things that leap clear of themselves between two frames, as a ball does.

No flow follows them, so each leaves two lone spots of error. A pair of spots that show the same thing is cut
out of both frames, and laid on each new picture. Places and shapes are (rows, columns), in whole pixels.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from blockmatch.kernels.flow.spots import Spot
from blockmatch.motion.warping import subsampling

_SCALE = 4  # pixels in one of the flow's
_MOST_SPOTS = 6
_FARTHEST, _VIEW = 128, 24  # pixels: of a leap; and around a spot, which may be only part of its thing
_PAD, _SLACK = 4, 4  # pixels around a thing, and by which its match may be off
_OUTLINE = 0.35  # of a spot's highest change
_QUIET, _ALIKE = 0.1, 0.15  # of its squared change: around it, and between its two ends
_BLENDS_IN = 0.4  # of the pixels around a thing may look like it

Planes = Sequence[np.ndarray]


class Leap(NamedTuple):
    outline: np.ndarray  # uint8: 1 within the thing, over its box
    places: np.ndarray  # (2, 2): the box's corner in each frame
    grounds: np.ndarray  # (2, 2): where the other frame shows what the thing hides in each


class _Thing(NamedTuple):
    frame: int  # that shows it
    place: np.ndarray
    to_ground: np.ndarray  # from there to the same ground in the other frame
    outline: np.ndarray
    change: float  # the mean square of its difference from that ground

    @property
    def middle(self) -> np.ndarray:
        return self.place + np.array(self.outline.shape) // 2


def find_leaps(lumas: Planes, ground: np.ndarray, spots: list[Spot]) -> list[Leap]:
    """From the ground's flow at a quarter of the size, and the spots that it leaves."""
    spots = sorted(spots, reverse=True)[:_MOST_SPOTS]
    near = [spot[1:] for spot in spots if any(_may_pair(spot, each) for each in spots if each is not spot)]
    things = {(each.frame, *each.middle // 8): each for box in near if (each := _thing(lumas, box, ground))}
    starts, ends = ([each for each in things.values() if each.frame == frame] for frame in (0, 1))
    leaps: list[Leap] = []
    for start, end in sorted(itertools.product(starts, ends), key=lambda pair: _distance(*pair)):
        leap = _leap(lumas, start, end)
        if leap and not any(_share_an_end(leap, each) for each in leaps):
            leaps.append(leap)
    return leaps


def _share_an_end(leap: Leap, other: Leap) -> bool:
    return bool((abs(leap.places - other.places) < other.outline.shape).all(axis=1).any())


def _may_pair(spot: Spot, other: Spot) -> bool:
    """A quick test, since looking at the pixels takes a tenth of a millisecond."""
    (_, left, top, right, bottom), (_, x, y, far_x, far_y) = spot, other
    sides = (right - left, far_x - x), (bottom - top, far_y - y)
    is_like = all(max(each) <= 1.3 * min(each) + 1 for each in sides)
    return is_like and _SCALE * max(abs(left - x), abs(top - y)) < _FARTHEST


def _distance(start: _Thing, end: _Thing) -> int:
    return int(abs(start.middle - end.middle).max())


def _thing(lumas: Planes, box: tuple[int, ...], ground: np.ndarray) -> _Thing | None:
    """What stands out at a spot in one frame, and is gone in the other."""
    (left, top, right, bottom), whole = box, np.array(lumas[0].shape)
    shift = np.rint(_SCALE * ground[::-1, (top + bottom) // 2, (left + right) // 2]).astype(int)
    corner, far_corner = _SCALE * np.array([(top, left), (bottom, right)])
    start = np.maximum(corner - _VIEW, np.maximum(-shift, 0))
    end = np.minimum(far_corner + _VIEW, whole - np.maximum(shift, 0))
    if (start > corner).any() or (end < far_corner).any():
        return None
    first, second = _cut(lumas[0], start, end - start), _cut(lumas[1], start + shift, end - start)
    gaps = cv2.blur(cv2.absdiff(first, second), (3, 3))
    _, highest, _, peak = cv2.minMaxLoc(_cut(gaps, corner - start, far_corner - corner))
    changed = (gaps > _OUTLINE * highest).view(np.uint8)
    _, _, _, (x, y, width, height) = cv2.floodFill(changed, None, (corner - start)[::-1] + peak, 2, flags=8)
    place, shape = np.array([y, x]) - _PAD, np.array([height, width]) + 2 * _PAD
    if not _is_inside(gaps, place, shape):
        return None
    first, second, gaps, changed = (_cut(each, place, shape) for each in (first, second, gaps, changed))
    hull = cv2.convexHull(cv2.findNonZero((changed == 2).view(np.uint8)))
    outline = cv2.fillConvexPoly(np.zeros(shape, np.uint8), hull, 1)
    inside, around = outline.view(bool), _grown(outline, 2) > outline
    change, rim = (float(np.square(gaps[each], dtype=float).mean()) for each in (inside, around))
    if rim >= _QUIET * change:
        return None
    tones = first[inside].mean(), second[inside].mean()
    likeness = [
        np.mean(abs(patch[around] - own) < abs(patch[around] - other))
        for patch, (own, other) in ((first, tones), (second, tones[::-1]))
    ]
    if likeness[frame := int(np.argmin(likeness))] > _BLENDS_IN:
        return None
    return _Thing(frame, start + place + frame * shift, -shift if frame else shift, outline, change)


def _leap(lumas: Planes, start: _Thing, end: _Thing) -> Leap | None:
    """If both are one thing. The larger outline is the truer, since ground of like tone hides a part."""
    other, own = sorted((start, end), key=lambda each: cv2.countNonZero(each.outline))
    core, shape = cv2.erode(own.outline, np.ones((3, 3), np.uint8)).view(bool), np.array(own.outline.shape)
    origin = other.middle - shape // 2 - _SLACK
    is_like_in_size = cv2.countNonZero(own.outline) <= 2 * cv2.countNonZero(other.outline)
    is_seen = all(_is_inside(lumas[0], origin + shift, shape + 2 * _SLACK) for shift in (0, other.to_ground))
    if not (is_like_in_size and is_seen and core.any() and _distance(start, end) <= _FARTHEST):
        return None
    windows = sliding_window_view(_cut(lumas[other.frame], origin, shape + 2 * _SLACK), core.shape)
    gaps = windows[..., core] - _cut(lumas[own.frame], own.place, shape)[core].astype(np.float32)
    costs = np.square(gaps).mean(axis=-1) / min(start.change, end.change)
    costs += 0.002 * np.hypot(*(np.indices(costs.shape) - _SLACK))  # a plain thing fits in several places
    if costs.min() > _ALIKE:
        return None
    corners = np.array([own.place, origin + np.unravel_index(costs.argmin(), costs.shape)])
    corners = corners[::-1] if own.frame else corners
    return Leap(own.outline, corners, corners + np.array([start.to_ground, end.to_ground]))


def without_leaps(leaps: Sequence[Leap], frames: Sequence[Planes], frame: int) -> list[np.ndarray]:
    """Copies of the planes of frame 0 or 1, with the ground that the things hid. The first is full size."""
    planes = [plane.copy() for plane in frames[frame]]
    for leap in leaps:
        _lay(planes, leap.places[frame], frames[1 - frame], leap.grounds[frame], _grown(leap.outline, 3))
    return planes


def lay_leaps(leaps: Sequence[Leap], frames: Sequence[Planes], phase: float, planes: Planes) -> None:
    for leap in leaps:
        start, end = leap.places
        place = np.rint(start + phase * (end - start)).astype(int)
        _lay(planes, place, frames[0], start, leap.outline)
        _lay(planes, place, frames[1], end, leap.outline, phase)


def _lay(
    targets: Planes, place: np.ndarray, sources: Planes, origin: np.ndarray, outline: np.ndarray,
    opacity: float = 1,
) -> None:  # fmt: skip
    soft = cv2.blur(outline * np.uint8(9), (3, 3)) * (opacity / 9)
    for target, source in zip(targets, sources, strict=True):
        down, across = step = subsampling(target.shape, targets[0].shape)
        cover = soft[::down, ::across]
        under, over = _cut(target, place // step, cover.shape), _cut(source, origin // step, cover.shape)
        under[:] = under * (1 - cover) + over * cover + 0.5


def _grown(outline: np.ndarray, pixels: int) -> np.ndarray:
    return cv2.dilate(outline, np.ones((2 * pixels + 1,) * 2, np.uint8))


def _cut(plane: np.ndarray, place: np.ndarray, shape: np.ndarray | tuple[int, ...]) -> np.ndarray:
    return plane[place[0] : place[0] + shape[0], place[1] : place[1] + shape[1]]


def _is_inside(plane: np.ndarray, place: np.ndarray, shape: np.ndarray) -> bool:
    return bool((place >= 0).all() and (place + shape <= plane.shape).all())
