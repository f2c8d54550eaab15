"""A clip's motion, a pair of frames at a time: on thumbnails of one size, and about 15 times a second.

So neither the frame size nor the frame rate changes what is measured, and it costs less than decoding.
"""

import cmath
import itertools
import math
from collections.abc import Iterator
from functools import cached_property, lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np

from blockmatch.io.frame import Frame
from blockmatch.kernels.block.window import COST
from blockmatch.kernels.flow.glance import (
    SIDE,
    bar_edge,
    blocks_at_rest,
    common_move,
    polish_blocks,
    scattered_changes,
    softened,
    stray_motion,
    votes,
)
from blockmatch.kernels.picture.area import area_means
from blockmatch.motion.alignment import Move
from blockmatch.motion.camera import camera_fit
from blockmatch.motion.cuts import is_cut
from blockmatch.motion.detail import Detail
from blockmatch.motion.quality import mean_squared_error
from blockmatch.pictures.stills import resized
from blockmatch.search.job import Context
from blockmatch.search.prepared import PreparedFrame, read_only
from blockmatch.search.stages import search_each
from blockmatch.settings import Settings
from blockmatch.util.masks import both

_LONG_SIDE, _SHORTEST_SIDE = 192, 4 * SIDE
INTERVAL = 0.064  # seconds: just under two frames at 30 a second, and just over three at 48
_MOST_HELD = 16  # frames in one interval
_SEARCH = Settings(method="predictive", block=SIDE, radius=48)
_FAINT = 0.03  # of the picture's deviation: a change that means nothing
_FEWEST_AGREEING, _LEAST_SHARE = 8, 0.3  # of the blocks with a clear match
_FEWEST_WITNESSES = 4
_BLANK = 2.25  # the variance of 8-bit levels below which there is only a codec's noise
_LEAST_FLOOR = 0.5  # squared levels, for rounding
_FLASH, _LEAST_FLASH = 0.1, 50  # of the variance, and in squared levels
_CLEAN, _WHOLESALE = 0.02, 0.1  # of the picture's variance: in its noise, and in its change
_SLOW, _HANDICAP = 0.3, 0.3  # pixels; and the power of its speed by which a move's votes are divided
_UNRIVALLED = 0.25  # of all blocks, agreeing: a caption must not outvote so many
_SPECK = 32  # changed pixels, as when only the pointer moves in a screen recording
_COMPACT = 0.6  # of each side
_SURELY_ONE_SHOT = 0.3  # of all blocks, agreeing


class Motion(NamedTuple):
    """From one frame to a later one. Lengths are in frame widths, and NaN where they are unknown."""

    seconds: float
    shift: complex = complex(math.nan, math.nan)  # of the picture's centre, right and down
    turn: complex = complex(math.nan, math.nan)  # the logarithm of the zoom, and radians clockwise
    stray: float = math.nan  # the mean length of the motion that the camera does not explain
    stray_share: float = math.nan


class Cut(NamedTuple):
    frame: Frame  # the first of the new shot


class _Thumbnail:
    def __init__(self, frame: Frame, shape: tuple[int, int]) -> None:
        self.frame, self.luma = frame, read_only(_at_size(frame.luma, shape))
        # Bilinear matching makes small moves of fine detail look a sixth longer.
        soft, self.variance = softened(self.luma)
        self.prepared = PreparedFrame(soft, frame.bit_depth, SIDE)
        self.mask = None if frame.mask is None else _at_size(frame.mask * np.uint8(255), shape) > 230
        self.is_blank = frame.bit_depth == 8 and self.variance < _BLANK

    @cached_property
    def detail(self) -> Detail:
        return Detail(self.luma, self.mask)


def _at_size(plane: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    (height, width), (rows, cols) = plane.shape, shape
    return (
        area_means(plane, (0, 0, width, height), shape)
        if cols <= width and rows <= height
        else resized(plane, cols, rows)
    )


def thumbnail_shape(frame: Frame) -> tuple[int, int]:
    """With square pixels. A strip of a picture keeps some rows or columns."""
    height, width = frame.luma.shape[0], frame.luma.shape[1] * frame.sample_aspect
    scale = min(
        max(_LONG_SIDE / max(height, width), _SHORTEST_SIDE / min(height, width)), 4096 / max(height, width)
    )
    return max(round(height * scale), _SHORTEST_SIDE), max(round(width * scale), _SHORTEST_SIDE)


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
        may_be_cut = pair.looks_like_cut()
        if not (may_be_cut and between):
            yield Cut(end.frame) if may_be_cut and pair.is_cut() else pair.motion()
            return
    middle = _Thumbnail(between[half := len(between) // 2], start.luma.shape)
    yield from _across(start, between[:half], middle)
    yield from _across(middle, between[half + 1 :], end)


def _interrupts(frame: Frame, before: _Thumbnail, after: _Thumbnail) -> bool:
    """Whether a frame is far from both of two others, as a shot of one frame is."""
    lumas = frame.luma, before.frame.luma, after.frame.luma
    if len({(luma.shape, luma.dtype) for luma in lumas}) > 1:
        return True
    detour, across = scattered_changes(*map(read_only, lumas))
    return detour > 2 * across + _FLASH * before.variance + _LEAST_FLASH


class _Pair:
    """A quick fit to block vectors, which leaves doubtful frames to the thorough one."""

    def __init__(self, earlier: _Thumbnail, later: _Thumbnail) -> None:
        self._earlier, self._later, self._mask = earlier, later, both(earlier.mask, later.mask)
        self._floor = max(_FAINT**2 * earlier.variance, _LEAST_FLOOR)
        first, second = earlier.prepared, later.prepared
        self._frames = first.samples, second.samples, first.width
        vectors = search_each(first, [second], _SEARCH, Context())[0].matches[..., :COST]
        self._vectors = vectors.astype(np.float64).view(np.complex128).ravel()
        self._places, self._points = _blocks(first.height, first.width, *vectors.shape[:2])
        if self._mask is not None:
            counts = _counted(self._mask, self._places)
            self._vectors, self._places, self._points = (
                self._vectors[counts],
                self._places[counts],
                self._points[counts],
            )
        self._errors, self._voters = polish_blocks(*self._frames, self._places, self._vectors, self._floor)
        self._move, self._support, self._is_compact = None, 0.0, False
        fewest = max(_FEWEST_AGREEING, _LEAST_SHARE * np.count_nonzero(self._voters))
        shift, turn, agreeing, span = common_move(self._points, self._vectors, self._voters)
        if agreeing >= fewest:
            self._move, self._support = Move(shift, turn), agreeing / len(self._points)
            self._is_compact = span.real < _COMPACT * first.width and span.imag < _COMPACT * first.height

    @cached_property
    def _inner(self) -> np.ndarray | slice:
        """Which blocks are clear of any bars, whose edges stay put whatever the camera does."""
        luma, tolerance = self._earlier.luma, 3 * math.sqrt(self._floor)
        bars = [bar_edge(each, tolerance) for each in (luma, luma[::-1], luma.T, luma.T[::-1])]
        if not any(bars):
            return slice(None)
        (top, bottom, left, right), (height, width) = bars, luma.shape
        x, y = self._places.real, self._places.imag
        return (top <= y) & (y + SIDE + bottom <= height) & (left <= x) & (x + SIDE + right <= width)

    def _background(self, move: Move) -> Move:
        """Of the largest group's move, the next one's and none. What is far away moves least."""

        def handicap(each: Move) -> float:
            return (abs(each.shift) + abs(each.turn * self._points[0]) / 2 + _SLOW) ** _HANDICAP

        if self._support > _UNRIVALLED:
            return move
        shift, turn, agreeing, _ = common_move(self._points, self._vectors, self._voters)
        places, points, errors = (each[self._inner] for each in (self._places, self._points, self._errors))
        for rival in [Move(shift, turn), Move()] if agreeing >= _FEWEST_AGREEING else [Move()]:
            ayes, noes = votes(*self._frames, places, errors, move.at(points), rival.at(points), self._floor)
            move = rival if noes * handicap(move) > ayes * handicap(rival) else move
        return move

    def _thorough_move(self) -> Move | None:
        """For frames too noisy or plain for blocks, but not those blurred by speed: it fails slowly."""
        earlier, later = self._earlier.detail, self._later.detail
        variance, change = self._earlier.variance, mean_squared_error(earlier.luma, later.luma, self._mask)
        if not (earlier.bands and later.bands):
            return None
        unchanged, _ = blocks_at_rest(*self._frames, self._places, 0 * self._points, self._floor)
        if (
            earlier.variance < _CLEAN * variance
            and change > _WHOLESALE * variance
            and unchanged < len(self._places) / 2
        ):
            return None
        fit = None if earlier.is_only_noise or later.is_only_noise else camera_fit(earlier, later)
        return fit.move if fit else None

    def _is_lone_subject(self, move: Move) -> bool:
        """Whether the move is only that of something which crosses plain ground, and outvotes it."""
        places, common = self._places[self._inner], move.at(self._points[self._inner])
        unchanged, witnesses = blocks_at_rest(*self._frames, places, common, self._floor)
        return unchanged > len(common) / 2 and (self._is_compact or witnesses >= _FEWEST_WITNESSES)

    def looks_like_cut(self) -> bool:
        """What agrees across a cut is a logo or a caption, which is small and does not move."""
        moves = self._move is not None and abs(self._move.shift) > 1
        if self._support >= (_SURELY_ONE_SHOT / 3 if moves else _SURELY_ONE_SHOT):
            return False
        return is_cut(self._later.luma, self._earlier.luma, mask=self._mask)

    def is_cut(self) -> bool:
        """As `predict` judges it, on the frames themselves."""
        earlier, later = self._earlier.frame, self._later.frame
        return earlier.luma.shape != later.luma.shape or is_cut(
            later.luma, earlier.luma, mask=both(earlier.mask, later.mask)
        )

    def motion(self) -> Motion:
        seconds, width = self._later.frame.time - self._earlier.frame.time, self._frames[2]
        if (move := self._background(self._move) if self._move else self._thorough_move()) is None:
            return Motion(seconds)
        move = Move() if self._support < 0.5 and self._is_lone_subject(move) else move
        total, strays, count = stray_motion(
            *self._frames, self._places, self._vectors, self._errors, move.at(self._points), self._floor
        )
        count, (shift, turn) = count or math.nan, move
        return Motion(seconds, shift / width, cmath.log(1 + turn), total / count / width, strays / count)


@lru_cache(16)
def _blocks(height: int, width: int, rows: int, cols: int) -> tuple[np.ndarray, np.ndarray]:
    """Each block's corner, moved a pixel clear of the edges, and its centre counted from the frame's."""
    x, y = (
        (np.arange(count) * SIDE).clip(1, side - SIDE - 1) for count, side in ((cols, width), (rows, height))
    )
    places = (x + 1j * y[:, None]).ravel()
    return places, places + complex(SIDE - width, SIDE - height) / 2


def _counted(mask: np.ndarray, places: np.ndarray) -> np.ndarray:
    windows = np.lib.stride_tricks.sliding_window_view(mask, (SIDE, SIDE))
    return windows[places.imag.astype(int), places.real.astype(int)].all(axis=(1, 2))
