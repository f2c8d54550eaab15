"""The camera's shift, rotation and zoom, fitted to the blocks that move together.

Points and vectors are complex numbers here, with points counted from the frame's centre. A camera then
gives the point p the vector `shift + turn * p`.
"""

import cmath
import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from blockmatch.kernels.flow.align import align_patches
from blockmatch.search.confidence import TRUSTED
from blockmatch.search.field import MotionField, checked_field
from blockmatch.search.prepared import read_only_flat

_MOST_VOTERS = 600
_FEWEST_FOR_TURN = 6
_FINEST_TOLERANCE = 0.3  # pixels
_MOST_DOUBT = 1.2  # pixels; pure noise gives 2
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_REWEIGHTINGS = 4


@dataclass(frozen=True)
class Camera:
    """How the background moves on screen from the earlier of two frames to the later."""

    dx: float  # pixels to the right, at the frame's centre
    dy: float  # pixels down
    rotation: float  # degrees clockwise
    zoom: float  # above 1 when things grow
    residual: float  # the mean length in pixels of the motion that the camera does not explain
    support: float  # the share of the frame that has clear matches and moves with the camera
    frame_shape: tuple[int, int]

    @property
    def matrix(self) -> np.ndarray:
        """(2, 3) float64: takes (x, y, 1) in the earlier frame to its place in the later one."""
        gain, centre = cmath.rect(self.zoom, math.radians(self.rotation)), _centre(self.frame_shape)
        offset = centre * (1 - gain) + complex(self.dx, self.dy)
        return np.array([[gain.real, -gain.imag, offset.real], [gain.imag, gain.real, offset.imag]]) + 0.0

    def as_dict(self) -> dict[str, float]:
        return {name: value for name, value in dataclasses.asdict(self).items() if name != "frame_shape"}


def camera_motion(field: MotionField) -> Camera:
    """The camera's motion between a frame and its nearest reference, from the field alone.

    It is only as fine as the vectors, so search with `subpel=4`, or use `Step.camera`.

    Example:
        >>> before = np.random.default_rng(0).integers(0, 256, (96, 128), np.uint8)
        >>> round(bm.camera_motion(bm.estimate(np.roll(before, 3, axis=1), before)).dx, 1)
        3.0
    """
    return fit_camera(checked_field(field)[0])


def fit_camera(field: MotionField, lumas: tuple[np.ndarray, np.ndarray] | None = None) -> Camera:
    """With `lumas`, the frame and the field's only reference, the fit is finer than the vectors."""
    settings, centre = field.settings, _centre(field.frame_shape)
    points = _as_complex(field.centres()) - centre
    distances = field.references.ravel() + 1  # in frames; motion is taken as steady over them
    vectors = _as_complex(field.vectors) / distances
    known = distances <= settings.refs  # a long-term reference may be any distance away
    trusted = known & (field.confidence.ravel() >= TRUSTED)
    rounding = max(0.75 / settings.subpel, _FINEST_TOLERANCE)

    voters = _spread(_from_nearest(trusted, distances))
    votes, tolerance = vectors[voters], rounding
    if lumas and len((polished := _polished_votes(lumas, points + centre, vectors))[0]) >= _FEWEST_FOR_TURN:
        (voters, votes), tolerance = polished, _FINEST_TOLERANCE
    shift, turn = _fit(points[voters], votes, tolerance)
    agreeing = np.abs(votes - shift - turn * points[voters]) <= 2 * tolerance
    if _is_lone_subject(points[voters][agreeing], vectors, centre):
        shift, turn, agreeing = 0j, 0j, np.abs(votes) <= 2 * tolerance

    # A gap that rounding to the search's step could cause is no motion.
    gaps = np.abs(_as_pairs(vectors - shift - turn * points))
    residual = np.hypot(*np.where(gaps > rounding + 0.125, gaps, 0).T)[trusted].sum() / len(points)
    support = agreeing.sum() / min(len(points), _MOST_VOTERS)
    gain = 1 + turn
    if settings.direction != "next":  # the vectors point back in time
        shift, gain = -shift / gain, 1 / gain
    numbers = shift.real, shift.imag, math.degrees(cmath.phase(gain)), abs(gain), residual, support
    dx, dy, rotation, zoom, residual, support = (round(float(number), 6) + 0.0 for number in numbers)
    return Camera(dx, dy, rotation, zoom, residual, support, field.frame_shape)


def _centre(shape: tuple[int, int]) -> complex:
    return complex(shape[1] - 1, shape[0] - 1) / 2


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


def _polished_votes(
    lumas: tuple[np.ndarray, np.ndarray], centres: np.ndarray, vectors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The blocks that settle on a clear match, and those matches.

    Each starts from its own vector and from zero, since a change of exposure sends the search astray.
    """
    blocks = _spread(np.ones(len(vectors), bool))
    twice = np.tile(centres[blocks], 2)
    polished, doubts = np.append(vectors[blocks], np.zeros(len(blocks))), np.empty(len(twice))
    current, reference = map(read_only_flat, lumas)
    align_patches(current, reference, lumas[0].shape[1], _as_pairs(twice), _as_pairs(polished), doubts)
    own, zero = np.split(doubts, 2)
    is_clear = np.minimum(own, zero) <= _MOST_DOUBT
    return blocks[is_clear], np.where(own <= zero, *np.split(polished, 2))[is_clear]


def _fit(points: np.ndarray, vectors: np.ndarray, tolerance: float) -> tuple[complex, complex]:
    """The shift and turn of the largest group that moves as one, to within `tolerance` pixels."""
    import cv2

    if len(points) < _FEWEST_FOR_TURN:
        return complex(*np.median(_as_pairs(vectors), axis=0)) if len(points) else 0j, 0j
    matrix, _ = cv2.estimateAffinePartial2D(
        _as_pairs(points), _as_pairs(points + vectors), ransacReprojThreshold=tolerance, confidence=0.9999
    )
    if matrix is None or not 0.5 < np.hypot(*matrix[:, 0]) < 2:  # the matches have nothing in common
        return 0j, 0j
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
    return shift, turn


def _is_lone_subject(agreeing: np.ndarray, vectors: np.ndarray, centre: complex) -> bool:
    """Whether the only evidence is one compact thing, moving over ground too plain to vote."""
    if len(agreeing) == 0 or (vectors == 0).mean() <= 0.5:
        return False
    return bool(np.ptp(agreeing.real) < centre.real and np.ptp(agreeing.imag) < centre.imag)
