"""Scoring a search against its baseline: a record per frame, and their totals."""

import math
from typing import Any

import numpy as np

from blockmatch.motion.quality import psnr_of_error
from blockmatch.settings import Settings
from blockmatch.stream.step import Step
from blockmatch.stream.tally import Tally

_FIELDS = (
    *("index", "bit_depth", "mse", "still_mse", "seconds", "build_seconds", "comparisons", "blocks"),
    *("vector_bits", "index_bytes", "optimal", "within_c", "with_ratio", "ratio_sum", "worst_ratio"),
)
FRAME_SCORE = np.dtype([(name, "<f8") for name in _FIELDS])
# What turns a ratio of costs into a ratio of distances.
_DISTANCE_POWER = {"ssd": 0.5, "fractional": 2.0}


def score_frame(step: Step, exact_costs: np.ndarray, still_mse: float = math.nan) -> tuple[Any, ...]:
    """One FRAME_SCORE. Where the best distance is 0, any other is a miss that has no ratio."""
    field, settings = step.field, step.field.settings
    costs, best = field.costs.ravel(), exact_costs.ravel()
    ratios = (costs[best > 0] / best[best > 0]) ** _DISTANCE_POWER.get(settings.cost, 1.0)
    ratios = np.append(ratios, np.ones(np.count_nonzero(costs[best == 0] == 0)))
    within_c = np.count_nonzero(ratios <= settings.srs_plan().c) if settings.is_srs else 0
    return (
        *(step.index, step.bit_depth, step.mse, still_mse, step.seconds, field.work.build_seconds),
        *(field.work.comparisons, costs.size, step.vector_bits_per_pixel, field.work.index_bytes),
        *(np.count_nonzero(costs <= best), within_c, ratios.size, ratios.sum(), ratios.max(initial=0)),
    )


def tally_errors(scores: np.ndarray, column: str = "mse") -> Tally:
    tally = Tally(column)
    for error, bit_depth in scores[[column, "bit_depth"]].tolist():
        tally.add_error(error, int(bit_depth))
    return tally


def frame_psnrs(scores: np.ndarray, column: str, most: int) -> list[tuple[float, float]]:
    """Up to `most` pairs of frame number and PSNR. On a longer clip, each stands for a stretch of frames."""
    pairs = []
    for part in np.array_split(scores, min(most, len(scores))):
        peaks = 2 ** part["bit_depth"] - 1
        pairs.append((float(part["index"][0]), psnr_of_error(float((part[column] / peaks**2).mean()), 1)))
    return pairs


def total_scores(scores: np.ndarray, training_seconds: float, settings: Settings) -> dict[str, Any]:
    """The measured columns of a results row. Training counts as building."""
    total = {name: float(scores[name].sum()) for name in _FIELDS}
    frames, blocks, errors = len(scores), total["blocks"], tally_errors(scores).as_dict()
    has_ratio = total["with_ratio"] > 0
    return {name: errors[name] for name in ("psnr", "mean_psnr", "perfect_frames", "mse")} | {
        "optimal_share": total["optimal"] / blocks,
        "mean_ratio": total["ratio_sum"] / total["with_ratio"] if has_ratio else None,
        "worst_ratio": float(scores["worst_ratio"].max()) if has_ratio else None,
        "missed_copy_share": 1 - total["with_ratio"] / blocks,
        "within_c_share": total["within_c"] / blocks if settings.is_srs else None,
        "ms_per_frame": 1000 * (total["seconds"] + training_seconds) / frames,
        "build_ms_per_frame": 1000 * (total["build_seconds"] + training_seconds) / frames,
        "query_ms_per_frame": 1000 * (total["seconds"] - total["build_seconds"]) / frames,
        "comparisons_per_block": total["comparisons"] / blocks,
        "vector_bits_per_pixel": total["vector_bits"] / frames,
        "index_bytes": int(scores["index_bytes"].max()),
    }
