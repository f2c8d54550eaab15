"""Scoring a search against its baseline: a record for each frame, and their running totals."""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from blockmatch.costs import COSTS
from blockmatch.io.frame import Frame
from blockmatch.motion.quality import mean_squared_error, psnr_of_error
from blockmatch.stream.step import Step


def gap_in_db(psnr: float, baseline_psnr: float) -> float:
    """How far below the baseline; two perfect predictions are level."""
    return 0.0 if psnr == baseline_psnr else baseline_psnr - psnr


def without_infinities(value: Any) -> Any:
    """JSON has no infinity, so a perfect prediction's PSNR becomes null."""
    if isinstance(value, dict):
        return {key: without_infinities(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [without_infinities(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


class Score(NamedTuple):
    frame: float
    bit_depth: float
    mse: float
    still_mse: float = math.nan
    seconds: float = 0
    build_seconds: float = 0
    comparisons: float = 0
    blocks: float = 0
    vector_bits: float = 0
    index_bytes: float = 0
    radius: float = 0
    out_of_budget: float = 0
    # Blocks, judged against the baseline's. Where its distance is 0, any other is a miss that has no ratio.
    judged: float = 0
    optimal: float = 0
    within_c: float = 0
    with_ratio: float = 0
    ratio_sum: float = 0
    worst_ratio: float = 0
    ssim: float = 0
    u_mse: float = math.nan
    v_mse: float = math.nan

    @classmethod
    def of(cls, step: Step, exact_costs: np.ndarray | None, still_mse: float = math.nan) -> "Score":
        costs, settings, work = step.field.costs.ravel(), step.field.settings, step.field.work
        own = step.index, step.bit_depth, step.mse, still_mse, step.seconds, work.build_seconds
        searched = work.index_bytes, work.radius, work.out_of_budget
        effort = work.comparisons, costs.size, step.vector_bits_per_pixel, *searched
        if exact_costs is None:
            return cls(*own, *effort)
        # Most blocks tie, and so have the ratio 1.
        differs = np.flatnonzero(costs != exact_costs.ravel())
        found, best, ties = costs[differs], exact_costs.ravel()[differs], costs.size - differs.size
        ratios = (found[best > 0] / best[best > 0]) ** (1 / COSTS[settings.cost].power)
        within_c = ties + np.count_nonzero(ratios <= settings.srs_plan().c) if settings.is_srs else math.nan
        counts = costs.size, ties + np.count_nonzero(found < best), within_c, ties + ratios.size
        return cls(
            *own, *effort, *map(float, (*counts, ties + ratios.sum(), ratios.max(initial=min(ties, 1))))
        )

    def with_chroma(self, predicted: Sequence[np.ndarray], real: Frame) -> "Score":
        """With the errors of planes that are laid out like the frame's own. Grey has none."""
        errors = {}
        for name, guess, plane in zip(("u_mse", "v_mse"), predicted[1:], real.planes()[1:], strict=False):
            down, across = (
                round(whole / part) for whole, part in zip(real.luma.shape, plane.shape, strict=True)
            )
            mask = None if real.mask is None else real.mask[::down, ::across]
            if guess.shape == plane.shape:  # a stream may change its subsampling
                errors[name] = mean_squared_error(guess, plane, mask)
        return self._replace(**errors)

    def chroma_psnrs(self, bit_depth: int) -> dict[str, float | None]:
        errors = {"u_psnr": self.u_mse, "v_psnr": self.v_mse}
        return {
            name: None if math.isnan(mse) else psnr_of_error(mse, bit_depth) for name, mse in errors.items()
        }

    def without_motion(self) -> "Score":
        return Score(self.frame, self.bit_depth, self.still_mse)


SCORE_RECORD = np.dtype([(name, "<f8") for name in Score._fields])


class Totals:
    """One search's totals. The clip's PSNR is that of the mean squared error, as in FFmpeg."""

    def __init__(self, scores: Iterable[Score] = ()) -> None:
        self.frames = self._perfect_frames = 0
        self._bit_depth = 0  # of the first frame; errors at other depths are scaled to it
        self._finite_psnr, self._least_radius = 0.0, math.inf
        self._widest_radius = self._worst_ratio = self._index_bytes = 0.0
        self._sums = [0.0] * len(Score._fields)
        for score in scores:
            self.add(score)

    def add(self, score: Score) -> None:
        if math.isnan(score.mse):  # every pixel was masked
            return
        depth = int(score.bit_depth)
        self._bit_depth = self._bit_depth or depth
        self.frames += 1
        self._least_radius = min(self._least_radius, score.radius)
        self._widest_radius = max(self._widest_radius, score.radius)
        self._worst_ratio = max(self._worst_ratio, score.worst_ratio)
        self._index_bytes = max(self._index_bytes, score.index_bytes)
        self._perfect_frames += score.mse == 0
        self._finite_psnr += psnr_of_error(score.mse, depth) if score.mse else 0
        if depth != self._bit_depth:
            gain = ((2**self._bit_depth - 1) / (2**depth - 1)) ** 2
            score = score._replace(mse=score.mse * gain, u_mse=score.u_mse * gain, v_mse=score.v_mse * gain)
        self._sums = list(map(operator.add, self._sums, score))

    @property
    def means(self) -> Score:
        return Score(*(each / self.frames for each in self._sums))

    @property
    def psnr(self) -> float:
        return psnr_of_error(self.means.mse, self._bit_depth)

    def chroma_psnrs(self) -> dict[str, float | None]:
        """None unless every frame has colour."""
        return self.means.chroma_psnrs(self._bit_depth)

    def as_dict(self, training_seconds: float = 0.0) -> dict[str, Any]:
        """Needs at least one frame. Training counts as building. What was not measured is None."""
        mean, imperfect = self.means, self.frames - self._perfect_frames
        training = training_seconds / self.frames

        def share(part: float, whole: float) -> float | None:
            return part / whole if whole and not math.isnan(part) else None

        return {
            "psnr": self.psnr,
            "mean_psnr": self._finite_psnr / imperfect if imperfect else math.inf,
            "perfect_frames": self._perfect_frames,
            "mse": mean.mse,
            "optimal_share": share(mean.optimal, mean.judged),
            "mean_ratio": share(mean.ratio_sum, mean.with_ratio),
            "worst_ratio": self._worst_ratio if mean.with_ratio else None,
            "missed_copy_share": share(mean.judged - mean.with_ratio, mean.judged),
            "within_c_share": share(mean.within_c, mean.judged),
            "ms_per_frame": 1000 * (mean.seconds + training),
            "build_ms_per_frame": 1000 * (mean.build_seconds + training),
            "query_ms_per_frame": 1000 * (mean.seconds - mean.build_seconds),
            "comparisons_per_block": mean.comparisons / (mean.blocks or 1),
            "vector_bits_per_pixel": mean.vector_bits,
            "index_bytes": int(self._index_bytes),
            "narrowest_radius": int(self._least_radius) if mean.blocks else None,
            "widest_radius": int(self._widest_radius) if mean.blocks else None,
        }
