"""Sub-pixel refinement and smoothing, which follow any whole-pixel search."""

from collections.abc import Sequence

import numpy as np

from blockmatch.kernels.block.walk import PULL_BITS
from blockmatch.kernels.block.window import DX, DY
from blockmatch.kernels.search.refine import none_settled, refine
from blockmatch.search.job import Job

_SMOOTHING_PASSES = 3
_SSD_SLOPE = 16  # one more level on a typical error of eight, so that smoothness acts alike under SSD and SAD


def _pull_weight(job: Job) -> int:
    """Straying a pixel from all four neighbours costs as much as `smoothness` more levels of error."""
    settings = job.settings
    unit_cost = job.cost.of_level(job.reference.tones().level, settings.block)
    weight = settings.smoothness * unit_cost / (4 * settings.subpel)
    weight *= _SSD_SLOPE if job.cost.power == 2 else 1
    return min(round(weight * 2**PULL_BITS), 2**40)


def refine_matches(
    jobs: Sequence[Job], matches: np.ndarray, chosen: np.ndarray, searched: np.ndarray
) -> None:
    """Refine in place, each searched block within its `chosen` reference. Vectors become sub-pixel steps."""
    subpel, is_smoothed = jobs[0].settings.subpel, jobs[0].settings.smoothness > 0
    matches[..., DX] *= subpel
    matches[..., DY] *= subpel
    settled = none_settled(matches)
    for number in range(_SMOOTHING_PASSES if is_smoothed else 1):
        for reference, job in enumerate(jobs):
            blocks = searched & (chosen == reference)
            if blocks.any():
                weight = _pull_weight(job) if is_smoothed else None
                job.work.comparisons += refine(
                    job.variant(subpel),
                    job.pair(subpel),
                    blocks,
                    settled,
                    matches,
                    weight,
                    1 if number else subpel // 2,
                    number % 2 == 1,
                )
