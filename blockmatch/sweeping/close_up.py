"""A few searches on one clip, frame by frame: their curves, and the frames that are worth a look."""

import heapq
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from blockmatch.motion.quality import psnr_of_error
from blockmatch.settings import Settings
from blockmatch.stream.totals import gap_in_db

Curve = list[tuple[int, float]]  # frame numbers and PSNRs

LOWEST, FURTHEST, TELLING = "lowest PSNR", "furthest below the baseline", "where motion helps most"

_MOST_STRETCHES = 400
_RANKED_FRAMES = 5


class FrameErrors(NamedTuple):
    frame: int
    bit_depth: int
    mse: float
    baseline_mse: float
    still_mse: float

    @property
    def psnr(self) -> float:
        return psnr_of_error(self.mse, self.bit_depth)

    @property
    def baseline_psnr(self) -> float:
        return psnr_of_error(self.baseline_mse, self.bit_depth)

    @property
    def still_psnr(self) -> float:
        return psnr_of_error(self.still_mse, self.bit_depth)

    @property
    def gap(self) -> float:
        return gap_in_db(self.psnr, self.baseline_psnr)


# How much a frame deserves a look, for each reason. At minus infinity it does not.
REASONS: dict[str, Callable[[FrameErrors], float]] = {
    LOWEST: lambda each: -each.psnr,
    FURTHEST: lambda each: each.gap if each.gap > 0 else -math.inf,
    TELLING: lambda each: (each.still_mse + 1) / (each.baseline_mse + 1),  # so not a cut or a still scene
}


class Ranking(NamedTuple):
    settings: Settings
    frames: list[FrameErrors]  # the most deserving first


class CloseUp:
    """`baselines` has each search's baseline. A ranking is of the first search with frames to show for it."""

    def __init__(
        self, baselines: Mapping[Settings, Settings], scores_of: Callable[[Settings], np.ndarray]
    ) -> None:
        self.curves: dict[Settings, Curve] = {}
        found: dict[str, Ranking] = {}
        for settings, baseline in baselines.items():
            own, exact = scores_of(settings), scores_of(baseline)
            numbers = own["frame"].astype(int), own["bit_depth"].astype(int)
            columns = *numbers, own["mse"], exact["mse"], exact["still_mse"]
            frames = list(map(FrameErrors, *(column.tolist() for column in columns)))
            if not self.curves:
                self.still_curve = _thinned([(each.frame, each.still_psnr) for each in frames])
                self.stretch = _stretch(frames)
            self.curves[settings] = _thinned([(each.frame, each.psnr) for each in frames])
            for reason, worth in REASONS.items():
                ranked = heapq.nlargest(_RANKED_FRAMES, frames, worth)
                if ranked := [each for each in ranked if worth(each) > -math.inf]:
                    found.setdefault(reason, Ranking(settings, ranked))
        self.rankings = {reason: found[reason] for reason in REASONS if reason in found}


def _stretch(frames: Sequence[object]) -> int:
    return -(-len(frames) // _MOST_STRETCHES)


def _thinned(curve: Curve) -> Curve:
    """The worst and the best frame of each stretch, so that no dip is lost."""
    length = _stretch(curve)
    stretches = (curve[start : start + length] for start in range(0, len(curve), length))
    return sorted({pick(each, key=lambda pair: pair[1]) for each in stretches for pick in (min, max)})
