"""Predictive search under a normalised cost.

A peak of correlation may be two pixels wide, with no slope that leads to it, and the usual coarse level is
misled by a change of exposure. So ever smaller frames are searched by correlation, and each guides the next.
"""

import numpy as np

from blockmatch.kernels.core.variant import NARROW_BITS
from blockmatch.kernels.search.guided import GUIDE_BLOCK, LEVEL_PEAK, halved, search_guided
from blockmatch.kernels.search.refine import none_settled, refine
from blockmatch.search.grid import Grid
from blockmatch.search.job import Context, Job, Work
from blockmatch.search.prepared import PreparedFrame, read_only
from blockmatch.settings import Settings

_GUIDING = Settings(method="predictive", block=GUIDE_BLOCK, cost="zncc")
REACH = 8  # of the exhaustive part, in a level's own pixels
_SHORTEST_SIDE = 2 * GUIDE_BLOCK  # of a level
_NO_GUIDES = np.zeros((1, 1, 3), np.int64)


def search(job: Job, reach: int = 0) -> np.ndarray:
    """Each block also tries every vector within `reach`."""
    matches, guides = job.zero_matches(), _NO_GUIDES
    if job.radius > max(reach, REACH // 2) and (above := level_above(job)):
        guides = search(above, REACH)
    else:
        reach = GUIDE_BLOCK if reach else _SHORTEST_SIDE
    variant, pair = job.variant(), job.pair()
    job.work.comparisons += search_guided(variant, pair, job.bounds, matches, guides, reach)
    job.work.comparisons += refine(
        variant, pair, job.bounds >= 0, none_settled(matches), matches, None, 1, True
    )
    return matches


def level_above(job: Job) -> Job | None:
    """The search of the job's frames at half their size, unless that is too small."""
    if min(job.grid.frame_shape) < 2 * _SHORTEST_SIDE:
        return None
    above = level_job(_half_of(job.current), _half_of(job.reference), job.context, job.work)
    return above.with_radius((job.radius + 1) // 2)


def level_job(current: PreparedFrame, reference: PreparedFrame, context: Context, work: Work) -> Job:
    return Job(current, reference, _GUIDING, Grid.of(_GUIDING, current.luma.shape), context, work)


def _half_of(frame: PreparedFrame) -> PreparedFrame:
    def build() -> PreparedFrame:
        mask = None if frame.mask is None else frame.mask[1::2, 1::2]
        return PreparedFrame(
            halved(read_only(frame.luma), *level_scale(frame)), NARROW_BITS, GUIDE_BLOCK, mask
        )

    return frame.derived("half", build)


def level_scale(frame: PreparedFrame) -> tuple[float, float]:
    """The offset and gain of the level above: the usual samples fill half its range."""
    darkest, span = frame.tones().usual_range
    return darkest - span / 2, LEVEL_PEAK / (2 * span)
