"""The camera's shift, rotation and zoom, from two frames or from a field alone."""

import cmath
import dataclasses
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from blockmatch.kernels.flow import align
from blockmatch.motion.aligning.alignment import Fit, Move, Pair
from blockmatch.motion.aligning.background import background_fit
from blockmatch.motion.aligning.consensus import (
    FEWEST_FOR_TURN,
    MOST_VOTERS,
    as_complex,
    as_pairs,
    consensus,
    scattered,
)
from blockmatch.motion.aligning.detail import Band, Detail, centre_of, matrix_of
from blockmatch.motion.aligning.marks import past_marks
from blockmatch.search.confidence import TRUSTED
from blockmatch.search.field import MotionField, checked_field
from blockmatch.search.job import Context
from blockmatch.search.prepared import PreparedFrame
from blockmatch.search.stages import find_field
from blockmatch.settings import Settings

_FINEST_TOLERANCE = 0.3  # pixels
_LEAST_SUPPORT = 0.03
_QUICK_SEARCH = Settings(method="predictive")


@dataclass(frozen=True)
class Camera:
    """How the background moves on screen from the earlier of two frames to the later.

    Where that could not be measured, `is_known` is false and the numbers are NaN.
    """

    dx: float  # pixels to the right, at the frame's centre
    dy: float  # pixels down
    rotation: float  # degrees clockwise
    zoom: float  # above 1 when things grow
    residual: float  # the mean length in pixels of the motion that the camera does not explain
    support: float  # the share of the frame that has clear matches and moves with the camera
    frame_shape: tuple[int, int]

    @classmethod
    def unknown(cls, frame_shape: tuple[int, int]) -> "Camera":
        return cls(math.nan, math.nan, math.nan, math.nan, math.nan, math.nan, frame_shape)

    @classmethod
    def of(cls, move: Move, residual: float, support: float, frame_shape: tuple[int, int]) -> "Camera":
        """`move` leads from the earlier frame to the later."""
        shift, gain = move.shift, 1 + move.turn
        numbers = shift.real, shift.imag, math.degrees(cmath.phase(gain)), abs(gain), residual, support
        dx, dy, rotation, zoom, residual, support = (round(float(number), 6) + 0.0 for number in numbers)
        return cls(dx, dy, rotation, zoom, residual, support, frame_shape)

    @property
    def is_known(self) -> bool:
        return not math.isnan(self.dx)

    @property
    def matrix(self) -> np.ndarray:
        """(2, 3) float64: takes (x, y, 1) in the earlier frame to its place in the later one."""
        gain = cmath.rect(self.zoom, math.radians(self.rotation))
        return matrix_of(complex(self.dx, self.dy), gain, centre_of(self.frame_shape))

    def as_dict(self) -> dict[str, float | None]:
        """The six numbers, with None for those unknown."""
        return {name: getattr(self, name) if self.is_known else None for name in CAMERA_COLUMNS}


CAMERA_COLUMNS = tuple(each.name for each in dataclasses.fields(Camera) if each.name != "frame_shape")


def measure_camera(
    current: np.ndarray | Detail, reference: np.ndarray | Detail, field: MotionField | None = None,
    mask: np.ndarray | None = None,
) -> Camera:  # fmt: skip
    """The camera's motion from the luma `reference` to the luma `current`. It does not look for cuts.

    `field` leads from `current` into `reference` alone, and saves a quick search; if its direction is `next`,
    the motion runs the other way. `mask` is true where pixels count. Pass a frame as a `Detail`, with its
    mask, to prepare it only once.
    """
    first, second = (
        each if isinstance(each, Detail) else Detail(each, mask) for each in (current, reference)
    )
    (height, width), settings = first.luma.shape, field.settings if field else _QUICK_SEARCH
    fit = (blocks := _Blocks.of(first, second, field)) and blocks.camera_fit(settings.fixed_frame is not None)
    if not (blocks and fit):
        return Camera.unknown((height, width))
    move = fit.move if settings.direction == "next" else fit.move.inverse()
    return Camera.of(move, blocks.residual(fit), fit.support, (height, width))


def camera_fit(current: Detail, reference: Detail, is_drift: bool = False) -> Fit | None:
    """The move from `current` into `reference` alone, which is quicker.

    A drift follows a lone subject. Otherwise blank ground is taken to rest, lest steadying should shake it.
    """
    blocks = _Blocks.of(current, reference)
    return blocks.camera_fit(is_drift, rests_if_blank=True) if blocks else None


def unknown_note(count: int, total: int) -> str:
    return f"the camera's motion could not be measured on {count} of {total} frames"


def quick_field(
    current: np.ndarray, reference: np.ndarray, settings: Settings = _QUICK_SEARCH
) -> MotionField:
    frame, other = (PreparedFrame(luma, 8 * luma.itemsize, settings.block) for luma in (current, reference))
    return find_field(frame, [other], settings, Context())


class _Matches(NamedTuple):
    points: np.ndarray  # from the frame's centre
    vectors: np.ndarray
    tiles: np.ndarray


class _Blocks:
    """Two frames and a sample of their block matches, which are found only if they are needed."""

    def __init__(self, current: Detail, reference: Detail, field: MotionField | None) -> None:
        self._pair, self._field = Pair(current, reference), field
        self._found: list[_Matches] = []

    @classmethod
    def of(cls, current: Detail, reference: Detail, field: MotionField | None = None) -> "_Blocks | None":
        is_searchable = field or min(current.luma.shape) >= _QUICK_SEARCH.block
        return cls(current, reference, field) if is_searchable and current.bands and reference.bands else None

    def _matches(self) -> _Matches:
        if not self._found:
            pair = self._pair
            field = self._field or quick_field(pair.current.luma, pair.reference.luma)
            blocks = scattered(
                np.ones(field.costs.size, bool) if field.masked is None else ~field.masked.ravel()
            )
            points = as_complex(field.centres())[blocks] - pair.current.centre
            tiles = pair.compare(pair.finest, points, vectors := as_complex(field.vectors)[blocks])
            scale = pair.bands[pair.finest][0].scale
            self._found.append(_Matches(points, vectors + scale * align.corrections(tiles), tiles))
        return self._found[0]

    def camera_fit(self, is_drift: bool, rests_if_blank: bool = False) -> Fit | None:
        fit = self._pair.best_fit(self._groups)
        details = self._pair.current, self._pair.reference
        if fit is None and all(each.had_spikes for each in details):  # if they move, they are the picture
            spiky = Pair(*(Detail(each.luma, each.mask, spike_rounds=0) for each in details))
            if (moved := spiky.best_fit()) and not moved.matches[0].is_still:
                self._pair, self._found = spiky, []
                return moved
        if unmarked := past_marks(self._pair, fit):
            (self._pair, fit), self._found = unmarked, []
            return fit
        fit = background_fit(self._pair, fit, is_drift, rests_if_blank)
        return None if fit is None or cmath.isnan(fit.move.shift) else fit

    def _groups(self) -> list[Move]:
        """The move of the largest group of blocks, and of the next if it is worth comparing."""
        (points, vectors, tiles), band = self._matches(), self._pair.bands[self._pair.finest][0]
        clear, tolerance = _is_clear(tiles, band) & _is_corner(tiles), _FINEST_TOLERANCE * band.scale
        if (first := consensus(points[clear], vectors[clear], tolerance)) is None:
            return []
        rest = clear & (np.abs(vectors - first.at(points)) > 3 * tolerance)
        is_large = rest.sum() > max(clear.sum() / 5, FEWEST_FOR_TURN)
        return (
            [first, second]
            if is_large and (second := consensus(points[rest], vectors[rest], tolerance))
            else [first]
        )

    def residual(self, fit: Fit) -> float:
        """A block's own motion counts if it matches much better than the camera's."""
        pair, (points, vectors, tiles) = self._pair, self._matches()
        common = fit.move.at(points)
        gaps, is_subject = np.abs(vectors - common), np.zeros(len(points), bool)
        # What moves fast is blurred, and leaves only coarser detail to match.
        for level in range(pair.finest, (pair.finest if fit.matches[0].is_good else pair.coarsest) + 1):
            band = pair.bands[level][0]
            own = tiles if level == pair.finest else pair.compare(level, points, vectors)
            strays = np.flatnonzero((gaps > 0.5 * band.scale) & _is_clear(own, band) & ~is_subject)
            own, other = own[strays], pair.compare(level, points[strays], common[strays])
            is_better = 1 - own[:, align.CORRELATION] < 0.5 * (1 - other[:, align.CORRELATION]) - 0.01
            is_subject[strays] = is_better & (other[:, align.COUNT] >= own[:, align.COUNT] / 2)
        return float(gaps[is_subject].sum() / max(len(points), 1))


def _is_clear(tiles: np.ndarray, band: Band) -> np.ndarray:
    floor = min(3 * band.noise, band.energy / 2) + band.energy / 200
    return (tiles[:, align.CORRELATION] > 0.7) & (tiles[:, align.ENERGY] > floor)


def _is_corner(tiles: np.ndarray) -> np.ndarray:
    """Whether each tile has slopes both ways, unlike a straight edge."""
    xx, xy, yy = tiles[:, align.XX], tiles[:, align.XY], tiles[:, align.YY]
    return xx * yy - xy**2 > 0.05 * (xx + yy) ** 2


def camera_motion(field: MotionField) -> Camera:
    """The camera's motion between a frame and its nearest reference, from the field alone.

    It is only as fine as the vectors, so search with `subpel=4`, or use `Step.camera`.

    Example:
        >>> before = np.random.default_rng(0).integers(0, 256, (96, 128), np.uint8)
        >>> round(bm.camera_motion(bm.estimate(np.roll(before, 3, axis=1), before)).dx, 1)
        3.0
    """
    field = checked_field(field)[0]
    settings, centre = field.settings, centre_of(field.frame_shape)
    points = as_complex(field.centres()) - centre
    distances = field.references.ravel() + 1  # in frames; motion is taken as steady over them
    vectors = as_complex(field.vectors) / distances
    known = distances <= settings.refs  # a long-term reference may be any distance away
    trusted = known & (field.confidence.ravel() >= TRUSTED)
    tolerance = max(0.75 / settings.subpel, _FINEST_TOLERANCE)

    voters = scattered(_from_nearest(trusted, distances))
    if (move := consensus(points[voters], vectors[voters], tolerance)) is None:
        return Camera.unknown(field.frame_shape)
    agreeing = np.abs(vectors - move.at(points))[voters] <= 2 * tolerance
    sampled = min(len(points), MOST_VOTERS)
    if agreeing.sum() < max(min(3, sampled), len(voters) / 5, _LEAST_SUPPORT * sampled):
        return Camera.unknown(field.frame_shape)
    if _is_lone_subject(points[voters][agreeing], vectors, centre):
        return Camera.unknown(field.frame_shape)

    # A gap that rounding to the search's step could cause is no motion.
    gaps = np.abs(as_pairs(vectors - move.at(points)))
    residual = np.hypot(*np.where(gaps > tolerance + 0.125, gaps, 0).T)[trusted].sum() / len(points)
    support = agreeing.sum() / sampled
    return Camera.of(
        move if settings.direction == "next" else move.inverse(), residual, support, field.frame_shape
    )


def _from_nearest(trusted: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """The trusted blocks of the nearest references that hold a fifth of them."""
    counts = np.cumsum(np.bincount(distances[trusted], minlength=1))
    return trusted & (distances <= np.searchsorted(counts, counts[-1] / 5))


def _is_lone_subject(agreeing: np.ndarray, vectors: np.ndarray, centre: complex) -> bool:
    """Whether the only evidence is one compact thing, moving over ground too plain to vote."""
    if (vectors == 0).mean() <= 0.5:
        return False
    return bool(np.ptp(agreeing.real) < centre.real and np.ptp(agreeing.imag) < centre.imag)
