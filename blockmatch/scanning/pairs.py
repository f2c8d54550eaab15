"""A clip's motion, a pair of frames at a time: on thumbnails of one size, and about 15 times a second.

So neither the frame size nor the frame rate changes what is measured, and it costs less than decoding.
"""

import cmath
import itertools
import math
from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from blockmatch.io.frame import Frame
from blockmatch.kernels.flow.glance import scattered_changes
from blockmatch.motion.aligning.alignment import Move
from blockmatch.motion.camera import camera_fit
from blockmatch.motion.cuts import is_cut
from blockmatch.motion.quality import mean_squared_error
from blockmatch.render.glance import SHORTEST_SIDE, Glance, Thumbnail
from blockmatch.search.prepared import read_only
from blockmatch.util.masks import both

_LONG_SIDE = 192
INTERVAL = 0.064  # seconds: just under two frames at 30 a second, and just over three at 48
_MOST_HELD = 16  # frames in one interval
_BLANK = 2.25  # the variance of 8-bit levels below which there is only a codec's noise
_FLASH, _LEAST_FLASH = 0.1, 50  # of the variance, and in squared levels
_CLEAN, _WHOLESALE = 0.02, 0.1  # of the picture's variance: in its noise, and in its change
_SPECK = 32  # changed pixels, as when only the pointer moves in a screen recording


class Motion(NamedTuple):
    """From one frame to a later one. Lengths are in frame widths, and NaN where they are unknown."""

    seconds: float
    shift: complex = complex(math.nan, math.nan)  # of the picture's centre, right and down
    turn: complex = complex(math.nan, math.nan)  # the logarithm of the zoom, and radians clockwise
    stray: float = math.nan  # the mean length of the motion that the camera does not explain
    stray_share: float = math.nan


class Cut(NamedTuple):
    frame: Frame  # the first of the new shot


class _Thumbnail(Thumbnail):
    def __init__(self, frame: Frame, shape: tuple[int, int]) -> None:
        super().__init__(frame, shape)
        self.frame, self.is_blank = frame, frame.bit_depth == 8 and self.variance < _BLANK


def thumbnail_shape(frame: Frame) -> tuple[int, int]:
    """With square pixels. A strip of a picture keeps some rows or columns."""
    height, width = frame.luma.shape[0], frame.luma.shape[1] * frame.sample_aspect
    scale = min(
        max(_LONG_SIDE / max(height, width), SHORTEST_SIDE / min(height, width)), 4096 / max(height, width)
    )
    return max(round(height * scale), SHORTEST_SIDE), max(round(width * scale), SHORTEST_SIDE)


def motions(frames: Iterator[Frame], shape: tuple[int, int]) -> Iterator[Motion | Cut]:
    """It holds few frames, since each that is held makes the decoder map fresh memory for another."""
    start, held = _Thumbnail(next(frames), shape), list[Frame]()
    for frame in itertools.chain(frames, [None]):
        held += [frame] if frame else []
        if held and (not frame or frame.time - start.frame.time >= INTERVAL or len(held) == _MOST_HELD):
            end = _Thumbnail(held.pop(), shape)
            for is_known, group in itertools.groupby(_across(start, held, end), _is_known):
                parts = list(group)
                yield from [reduce(_joined, parts)] if is_known else parts
            start, held = end, []


def _is_known(event: Motion | Cut) -> bool:
    return isinstance(event, Motion) and not math.isnan(event.stray)


def _joined(first: Any, second: Any) -> Motion:
    """As a lower frame rate would have seen two parts of a stride."""
    share = max(first.stray_share, second.stray_share)
    return Motion(*(a + b for a, b in zip(first, second, strict=True)))._replace(stray_share=share)


def _across(start: _Thumbnail, between: list[Frame], end: _Thumbnail) -> Iterator[Motion | Cut]:
    """In one stride if no cut may lie there, and otherwise in halves."""
    if not any(_interrupts(each, start, end) for each in between):
        if start.frame.bit_depth != end.frame.bit_depth or (start.is_blank and end.is_blank):
            yield Motion(end.frame.time - start.frame.time)
            return
        if start.mask is None and np.count_nonzero(start.luma != end.luma) < _SPECK:
            yield Motion(end.frame.time - start.frame.time, 0j, 0j, 0, 0)
            return
        pair = _Pair(start, end)
        if not between:
            has_cut = (pair.looks_like_cut() or pair.is_lost()) and _holds_cut(start.frame, end.frame)
            yield Cut(end.frame) if has_cut else pair.motion()
            return
        if not (pair.looks_like_cut() or (pair.is_lost() and _holds_cut(start.frame, *between, end.frame))):
            yield pair.motion()
            return
    middle = _Thumbnail(between[half := len(between) // 2], start.luma.shape)
    yield from _across(start, between[:half], middle)
    yield from _across(middle, between[half + 1 :], end)


def _holds_cut(*frames: Frame) -> bool:
    """As `predict` judges it, on the frames themselves."""
    return any(
        earlier.luma.shape != later.luma.shape
        or is_cut(later.luma, earlier.luma, mask=both(earlier.mask, later.mask))
        for earlier, later in itertools.pairwise(frames)
    )


def _interrupts(frame: Frame, before: _Thumbnail, after: _Thumbnail) -> bool:
    """Whether a frame is far from both of two others, as a shot of one frame is."""
    lumas = frame.luma, before.frame.luma, after.frame.luma
    if len({(luma.shape, luma.dtype) for luma in lumas}) > 1:
        return True
    detour, across = scattered_changes(*map(read_only, lumas))
    return detour > 2 * across + _FLASH * before.variance + _LEAST_FLASH


class _Pair(Glance):
    """It leaves doubtful frames to the thorough fit."""

    def __init__(self, earlier: _Thumbnail, later: _Thumbnail) -> None:
        super().__init__(earlier, later)
        self._earlier, self._later = earlier, later

    def _is_wholesale(self) -> bool:
        change = mean_squared_error(self._earlier.luma, self._later.luma, self.mask)
        return change > _WHOLESALE * self._earlier.variance

    def is_lost(self) -> bool:
        """Whether much has changed and no blocks agree. Thumbnails alone miss some such cuts."""
        return self.move is None and self._is_wholesale()

    def _thorough_move(self) -> Move | None:
        """For frames too noisy or plain for blocks, but not those blurred by speed: it fails slowly."""
        earlier, later = self._earlier.detail, self._later.detail
        if not (earlier.bands and later.bands):
            return None
        is_clean = earlier.variance < _CLEAN * self._earlier.variance
        if is_clean and self._is_wholesale() and not self.is_mostly_unchanged():
            return None
        fit = None if earlier.is_only_noise or later.is_only_noise else camera_fit(earlier, later)
        return fit.move if fit else None

    def motion(self) -> Motion:
        seconds, width = self._later.frame.time - self._earlier.frame.time, self._earlier.luma.shape[1]
        if (move := self.background() or self._thorough_move()) is None:
            return Motion(seconds)
        move = Move() if self.is_lone_subject(move) else move
        stray, share = self.stray(move)
        return Motion(seconds, move.shift / width, cmath.log(1 + move.turn), stray / width, share)
