"""The one move that most block vectors agree on. Points and vectors are complex."""

import numpy as np

from blockmatch.motion.aligning.alignment import Move

MOST_VOTERS = 600
FEWEST_FOR_TURN = 6
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_REWEIGHTINGS = 4


def as_complex(pairs: np.ndarray) -> np.ndarray:
    return pairs.astype(np.float64).view(np.complex128).ravel()


def as_pairs(numbers: np.ndarray) -> np.ndarray:
    return numbers.view(np.float64).reshape(-1, 2)


def scattered(eligible: np.ndarray) -> np.ndarray:
    """The numbers of the eligible blocks among an even scatter of all."""
    count = len(eligible)
    if count <= MOST_VOTERS:
        return np.flatnonzero(eligible)
    # One from each run of blocks, at an offset that never falls into step with the rows.
    runs = np.arange(MOST_VOTERS)
    scatter = ((runs + runs**2 * _GOLDEN_RATIO % 1) * count / MOST_VOTERS).astype(int)
    return scatter[eligible[scatter]]


def consensus(points: np.ndarray, vectors: np.ndarray, tolerance: float) -> Move | None:
    """The shift and turn of the largest group that moves as one, to within `tolerance` pixels."""
    import cv2

    if len(points) < FEWEST_FOR_TURN:
        return Move(complex(*np.median(as_pairs(vectors), axis=0))) if len(points) else None
    matrix, _ = cv2.estimateAffinePartial2D(
        as_pairs(points), as_pairs(points + vectors), ransacReprojThreshold=tolerance, confidence=0.9999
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
