"""The camera's move at a glance: a quick fit to the block vectors of two thumbnails, or else none."""

import math
from functools import lru_cache

import cv2
import numpy as np

from blockmatch.io.frame import Frame
from blockmatch.kernels.block.window import COST
from blockmatch.kernels.flow.glance import (
    SIDE,
    bar_edge,
    block_errors,
    breadth,
    common_move,
    polish_blocks,
    softened,
    stray_motion,
    votes,
)
from blockmatch.kernels.picture.area import area_means
from blockmatch.motion.aligning.alignment import Move
from blockmatch.motion.aligning.consensus import as_complex
from blockmatch.motion.aligning.detail import Detail
from blockmatch.motion.cuts import is_cut
from blockmatch.search.job import Context
from blockmatch.search.prepared import PreparedFrame, read_only
from blockmatch.search.stages import search_each
from blockmatch.settings import Settings
from blockmatch.util.cached import cached_property
from blockmatch.util.masks import both

SHORTEST_SIDE = 4 * SIDE

_SEARCH = Settings(method="predictive", block=SIDE, radius=48)
_FAINT = 0.03  # of the picture's deviation: a change that means nothing
_LEAST_FLOOR = 0.5  # squared levels, for rounding
_FEWEST_AGREEING, _LEAST_SHARE = 8, 0.3  # of the blocks with a clear match
_FEWEST_WITNESSES = 4
_SLOW, _HANDICAP = 0.3, 0.3  # pixels; and the power of its speed by which a move's votes are divided
_UNRIVALLED, _WIDER = 0.25, 1.15  # of all blocks, agreeing, which only a group that spans more can outvote
_NO_BETTER = 0.65  # of the error at rest; interpolating noise alone takes it nearly so far
_CAPTION = 2 * SIDE  # pixels high: so thin a strip that stays put says nothing of the ground
_SURELY_ONE_SHOT = 0.3
_COMPACT = 0.6  # of each side


class Thumbnail:
    def __init__(self, frame: Frame, shape: tuple[int, int]) -> None:
        self.luma = read_only(_at_size(frame.luma, shape))
        self.mask = None if frame.mask is None else _at_size(frame.mask * np.uint8(255), shape) > 230
        # Bilinear matching makes small moves of fine detail look a sixth longer.
        soft, self.variance = softened(self.luma)
        self.prepared = PreparedFrame(soft, frame.bit_depth, SIDE)

    @property
    def detail(self) -> Detail:
        """For the thorough fit."""
        return self.prepared.derived("detail", lambda: Detail(self.luma, self.mask))


def _at_size(plane: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    (height, width), (rows, cols) = plane.shape, shape
    return (
        area_means(plane, (0, 0, width, height), shape)
        if cols <= width and rows <= height
        else cv2.resize(plane, (cols, rows), interpolation=cv2.INTER_LINEAR_EXACT)  # alike on every CPU
    )


class Glance:
    """`move` is that of the largest group of blocks, and `support` its share of all of them.

    The thumbnails have one shape and depth, and sides of `SHORTEST_SIDE` or more. `is_fine` is as for
    `common_move`.
    """

    def __init__(self, earlier: Thumbnail, later: Thumbnail, is_fine: bool = False) -> None:
        self._lumas, self.mask = (later.luma, earlier.luma), both(earlier.mask, later.mask)
        self._is_fine = is_fine
        self._floor = max(_FAINT**2 * earlier.variance, _LEAST_FLOOR)
        first, second = earlier.prepared, later.prepared
        self._frames = first.samples, second.samples, first.width
        vectors = search_each(first, [second], _SEARCH, Context())[0].matches[..., :COST]
        self._vectors = as_complex(vectors)
        self._places, self._points = _blocks(first.height, first.width, *vectors.shape[:2])
        if self.mask is not None:
            counts = _counted(self.mask, self._places)
            self._vectors, self._places, self._points = (
                each[counts] for each in (self._vectors, self._places, self._points)
            )
        self._errors, self._voters = polish_blocks(*self._frames, self._places, self._vectors, self._floor)
        self.move, self.support, self._span = None, 0.0, complex(first.width, first.height)
        fewest = max(_FEWEST_AGREEING, _LEAST_SHARE * np.count_nonzero(self._voters))
        shift, turn, agreeing, span = common_move(self._points, self._vectors, self._voters, is_fine)
        if agreeing >= fewest:
            self.move, self.support, self._span = Move(shift, turn), agreeing / len(self._points), span

    @cached_property
    def _bars(self) -> list[int]:
        luma, tolerance = self._lumas[1], 3 * math.sqrt(self._floor)
        return [bar_edge(each, tolerance) for each in (luma, luma[::-1], luma.T, luma.T[::-1])]

    def _inner(self, *moves: Move) -> np.ndarray | slice:
        """Which blocks stay clear of any bars, whose edges stay put whatever the camera does."""
        if not any(self._bars):
            return slice(None)
        (top, bottom, left, right), (height, width) = self._bars, self._lumas[1].shape
        places = self._places + np.array([each.at(self._points) for each in (Move(), *moves)])
        x, y = places.real, places.imag
        is_clear = (top <= y) & (y + SIDE + bottom <= height) & (left <= x) & (x + SIDE + right <= width)
        return is_clear.all(axis=0)

    def background(self) -> Move | None:
        """Of the largest group's move, the next one's and none. Ground is wide, and moves least."""

        def handicap(each: Move) -> float:
            return (abs(each.shift) + abs(each.turn * self._points[0]) / 2 + _SLOW) ** _HANDICAP

        if (move := self.move) is None:
            return move
        shift, turn, agreeing, span = common_move(
            self._points, self._vectors, self._voters.copy(), self._is_fine
        )
        rivals = [Move(shift, turn), Move()] if agreeing >= _FEWEST_AGREEING else [Move()]
        is_wider = span.real * span.imag > _WIDER * self._span.real * self._span.imag
        if self.support > _UNRIVALLED and not (rivals[1:] and is_wider):
            return move
        inner = self._inner(move, rivals[0])
        places, points, errors = self._places[inner], self._points[inner], self._errors[inner]
        for rival in rivals:
            leads = votes(*self._frames, places, errors, move.at(points), rival.at(points), self._floor)
            if breadth(points, -leads) * handicap(move) > breadth(points, leads) * handicap(rival):
                move = rival
        return move

    def looks_like_cut(self) -> bool:
        """What agrees across a cut is a logo or a caption, which is small and does not move."""
        moves = self.move is not None and abs(self.move.shift) > 1
        if self.support >= (_SURELY_ONE_SHOT / 3 if moves else _SURELY_ONE_SHOT):
            return False
        return is_cut(*self._lumas, mask=self.mask)

    def is_mostly_unchanged(self) -> bool:
        still = block_errors(*self._frames, self._places, 0 * self._points)
        return bool(np.count_nonzero(still < 2 * self._floor) >= len(still) / 2)

    def is_lone_subject(self, move: Move) -> bool:
        """Whether the move is only that of something which crosses plain ground, and outvotes it."""
        if self.support >= 0.5:
            return False
        places, points = self._places[inner := self._inner(move)], self._points[inner]
        still, moved = (block_errors(*self._frames, places, each) for each in (0 * points, move.at(points)))
        is_unchanged = (still < 2 * self._floor) & (moved >= _NO_BETTER * still)
        if np.count_nonzero(is_unchanged) <= len(places) / 2:
            return False
        height, width = self._lumas[0].shape
        if self._span.real < _COMPACT * width and self._span.imag < _COMPACT * height:
            return True
        witnesses = points[is_unchanged & np.isfinite(moved) & (moved > 4 * still + self._floor)]
        return len(witnesses) >= _FEWEST_WITNESSES and np.ptp(witnesses.imag) > _CAPTION

    def stray(self, move: Move) -> tuple[float, float]:
        """The mean length of the motion that `move` does not explain, and the share of blocks with any."""
        total, strays, count = stray_motion(
            *self._frames, self._places, self._vectors, self._errors, move.at(self._points), self._floor
        )
        return (total / count, strays / count) if count else (math.nan, math.nan)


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
