"""The camera's shift, rotation and zoom, from two frames or from a field alone."""

import cmath
import dataclasses
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from blockmatch.kernels.flow import align
from blockmatch.motion.alignment import Fit, Match, Move, Pair
from blockmatch.motion.detail import Band, Detail, centre_of, matrix_of
from blockmatch.motion.lone import has_detail, lone_shift, unchanged_ground
from blockmatch.search.confidence import TRUSTED
from blockmatch.search.field import MotionField, checked_field
from blockmatch.search.job import Context
from blockmatch.search.prepared import PreparedFrame
from blockmatch.search.stages import find_field
from blockmatch.settings import Settings

_MOST_VOTERS = 600
_FEWEST_FOR_TURN = 6
_FINEST_TOLERANCE = 0.3  # pixels
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_REWEIGHTINGS = 4
_LEAST_SUPPORT = 0.03
_NARROW, _WIDER = 0.21, 1.15  # the radius of a subject, as a share of the diagonal; a whole frame's is 0.29
_LITTLE_SUPPORT, _WIDE_SUPPORT = 0.1, 0.55
_GROUND_SHARE, _PICTURE_SHARE = 0.7, 0.9
_SAME_SHIFT = 0.5  # pixels
_EXACT, _FAIR = 0.04, 0.12  # standard errors, in pixels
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
            blocks = _spread(
                np.ones(field.costs.size, bool) if field.masked is None else ~field.masked.ravel()
            )
            points = _as_complex(field.centres())[blocks] - pair.current.centre
            tiles = pair.compare(pair.finest, points, vectors := _as_complex(field.vectors)[blocks])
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
        fit = _background_fit(self._pair, fit, is_drift, rests_if_blank)
        return None if fit is None or cmath.isnan(fit.move.shift) else fit

    def _groups(self) -> list[Move]:
        """The move of the largest group of blocks, and of the next if it is worth comparing."""
        (points, vectors, tiles), band = self._matches(), self._pair.bands[self._pair.finest][0]
        clear, tolerance = _is_clear(tiles, band) & _is_corner(tiles), _FINEST_TOLERANCE * band.scale
        if (first := _fit(points[clear], vectors[clear], tolerance)) is None:
            return []
        rest = clear & (np.abs(vectors - first.at(points)) > 3 * tolerance)
        is_large = rest.sum() > max(clear.sum() / 5, _FEWEST_FOR_TURN)
        return (
            [first, second]
            if is_large and (second := _fit(points[rest], vectors[rest], tolerance))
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


def _background_fit(pair: Pair, fit: Fit | None, is_drift: bool, rests_if_blank: bool) -> Fit | None:
    """`fit`, unless it follows a subject over its ground, or a lone thing's middle is a better guide."""
    current, reference = pair.current, pair.reference
    if fit and fit.support > _WIDE_SUPPORT and fit.matches[0].radius > _NARROW and fit.error < _FAIR:
        return fit
    # A picture inside a wide border is no lone thing.
    is_picture = (
        fit
        and fit.error < _EXACT
        and not fit.is_compact
        and fit.support > _LITTLE_SUPPORT
        and fit.matches[0].share > _PICTURE_SHARE
    )
    unchanged = None if is_picture else unchanged_ground(current.luma, reference.luma, current.mask)
    if unchanged is not None:
        is_blank = not has_detail(current.luma, unchanged)
        if is_blank and (is_drift or not rests_if_blank):  # `fit` may be held back by the lighting
            lone = _lone_fit(current, reference, None)
            return fit if not lone or (fit and fit.error < _EXACT and _agree(fit, lone)) else lone
        if is_drift:
            return _lone_fit(current, reference, fit) or fit
        return fit if fit and abs(fit.move.shift) < _FAIR else _sure_fit(0j, 0)
    ground = fit and _ground_fit(pair, fit, is_drift)
    exact = ground if ground and ground.error < _FAIR else None
    if exact and not exact.matches[0].is_still:
        return exact
    return _lone_fit(current, reference, fit) or (exact if ground else fit)


def _ground_fit(pair: Pair, fit: Fit, is_drift: bool) -> Fit | None:
    """Of wide ground, which may be faint or all edges, around the narrow thing that `fit` follows."""
    radius = fit.matches[0].radius
    is_narrow = radius < _NARROW and fit.support < _WIDE_SUPPORT and not pair.current.was_lit
    is_settled = fit.is_decisive and fit.matches[0].is_still
    if is_settled or not (is_narrow and (ground := pair.fit_without(fit.move))):
        return None
    match = ground.matches[0]
    is_wide = match.radius > _NARROW and match.support > _LITTLE_SUPPORT
    # The thing itself spills into the coarse bands.
    is_halo = not is_wide and (ground.level > fit.level or ground.error >= _FAIR)
    is_real = match.share > _GROUND_SHARE and not is_halo and not (is_drift and match.is_still)
    is_wider = match.radius > _WIDER * radius or ground.score > fit.score
    return ground if is_real and is_wider and not _agree(ground, fit) else None


def _lone_fit(current: Detail, reference: Detail, fit: Fit | None) -> Fit | None:
    """The move of a lone thing's middle, unless it is rigid and `fit` has it more exactly."""
    if fit and fit.error < _EXACT and fit.matches[0].is_good:
        return None
    # What is left of the lighting, or of a large smooth thing that was taken for it, fits widely but ill.
    if fit and fit.error < _FAIR and fit.matches[0].radius > _NARROW and fit.support > _LITTLE_SUPPORT:
        return None
    return _sure_fit(*lone) if (lone := lone_shift(current, reference)) else None


def _agree(fit: Fit, other: Fit) -> bool:
    return abs(fit.move.shift - other.move.shift) <= _SAME_SHIFT


def _sure_fit(shift: complex, area: float) -> Fit:
    """Of a shift that was not found by matching tiles."""
    return Fit(Move(shift), math.nan, 0, [Match(area, 1, 1, math.inf, 0, False)], is_compact=True)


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
    points = _as_complex(field.centres()) - centre
    distances = field.references.ravel() + 1  # in frames; motion is taken as steady over them
    vectors = _as_complex(field.vectors) / distances
    known = distances <= settings.refs  # a long-term reference may be any distance away
    trusted = known & (field.confidence.ravel() >= TRUSTED)
    tolerance = max(0.75 / settings.subpel, _FINEST_TOLERANCE)

    voters = _spread(_from_nearest(trusted, distances))
    if (move := _fit(points[voters], vectors[voters], tolerance)) is None:
        return Camera.unknown(field.frame_shape)
    agreeing = np.abs(vectors - move.at(points))[voters] <= 2 * tolerance
    sampled = min(len(points), _MOST_VOTERS)
    if agreeing.sum() < max(min(3, sampled), len(voters) / 5, _LEAST_SUPPORT * sampled):
        return Camera.unknown(field.frame_shape)
    if _is_lone_subject(points[voters][agreeing], vectors, centre):
        return Camera.unknown(field.frame_shape)

    # A gap that rounding to the search's step could cause is no motion.
    gaps = np.abs(_as_pairs(vectors - move.at(points)))
    residual = np.hypot(*np.where(gaps > tolerance + 0.125, gaps, 0).T)[trusted].sum() / len(points)
    support = agreeing.sum() / sampled
    return Camera.of(
        move if settings.direction == "next" else move.inverse(), residual, support, field.frame_shape
    )


def _as_complex(pairs: np.ndarray) -> np.ndarray:
    return pairs.astype(np.float64).view(np.complex128).ravel()


def _as_pairs(numbers: np.ndarray) -> np.ndarray:
    return numbers.view(np.float64).reshape(-1, 2)


def _spread(eligible: np.ndarray) -> np.ndarray:
    """The numbers of the eligible blocks among an even scatter of all."""
    count = len(eligible)
    if count <= _MOST_VOTERS:
        return np.flatnonzero(eligible)
    # One from each run of blocks, at an offset that never falls into step with the rows.
    runs = np.arange(_MOST_VOTERS)
    scatter = ((runs + runs**2 * _GOLDEN_RATIO % 1) * count / _MOST_VOTERS).astype(int)
    return scatter[eligible[scatter]]


def _from_nearest(trusted: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """The trusted blocks of the nearest references that hold a fifth of them."""
    counts = np.cumsum(np.bincount(distances[trusted], minlength=1))
    return trusted & (distances <= np.searchsorted(counts, counts[-1] / 5))


def _fit(points: np.ndarray, vectors: np.ndarray, tolerance: float) -> Move | None:
    """The shift and turn of the largest group that moves as one, to within `tolerance` pixels."""
    import cv2

    if len(points) < _FEWEST_FOR_TURN:
        return Move(complex(*np.median(_as_pairs(vectors), axis=0))) if len(points) else None
    matrix, _ = cv2.estimateAffinePartial2D(
        _as_pairs(points), _as_pairs(points + vectors), ransacReprojThreshold=tolerance, confidence=0.9999
    )
    if matrix is None or not 0.5 < np.hypot(*matrix[:, 0]) < 2:  # the matches have nothing in common
        return None
    shift, turn = complex(*matrix[:, 2]), complex(*matrix[:, 0]) - 1
    for _ in range(_REWEIGHTINGS):
        # Tukey's weights, widened where depth or blur keeps even the best third from agreeing closely.
        gaps = np.abs(vectors - shift - turn * points)
        limit = max(2 * tolerance, 3 * np.partition(gaps, len(gaps) // 3)[len(gaps) // 3])
        weights = np.maximum(1 - (gaps / limit) ** 2, 0) ** 2
        weights /= weights.sum()
        middle, mean = weights @ points, weights @ vectors
        arms = points - middle
        turn = (weights * arms.conj()) @ (vectors - mean) / max(weights @ np.abs(arms) ** 2, 1)
        shift = mean - turn * middle
    return Move(complex(shift), complex(turn))


def _is_lone_subject(agreeing: np.ndarray, vectors: np.ndarray, centre: complex) -> bool:
    """Whether the only evidence is one compact thing, moving over ground too plain to vote."""
    if (vectors == 0).mean() <= 0.5:
        return False
    return bool(np.ptp(agreeing.real) < centre.real and np.ptp(agreeing.imag) < centre.imag)
