"""Rate-distortion search, which follows any whole-pixel search of the smallest blocks."""

from collections.abc import Sequence

import numpy as np

from blockmatch.kernels.core.variant import variant_for
from blockmatch.kernels.search.priced import PRICE_BITS
from blockmatch.kernels.search.quadtree import Cells, Rules, partition
from blockmatch.search.job import Job
from blockmatch.search.methods import predictive
from blockmatch.settings import MAX_REFS, Settings

_WIDEST_TILE = 16


def partitioned(
    jobs: Sequence[Job], settings: Settings, matches: np.ndarray, chosen: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From each cell's best match and reference: the cheapest ones, in sub-pixel steps, and the sizes."""
    if settings.is_split and settings.method == "predictive":  # most of the error is left in a few cells
        for number, each in enumerate(jobs):
            predictive.look_further(each.with_bounds(np.where(chosen == number, 0, -1)), matches)
    job, subpel = max(jobs, key=lambda each: each.high), settings.subpel
    cell = job.variant(subpel)
    side = cell.size
    while 2 * side <= min(_WIDEST_TILE, settings.block):
        side *= 2
    tile = variant_for(side, cell.cost, cell.bits, subpel)
    pair = job.pair(subpel)._replace(radius=job.work.radius)
    planes = [each.reference.planes(subpel) for each in jobs]
    if len(planes) > 1:  # a kernel is compiled for each length of tuple
        planes += planes[:1] * (MAX_REFS + 1 - len(planes))
    seeds, found = Cells(matches, chosen), Cells(np.zeros_like(matches), np.zeros_like(chosen))
    rules, sizes = _rules(job, settings, len(jobs)), np.empty(chosen.shape, np.int32)
    job.work.comparisons += partition(cell, tile, pair, tuple(planes), rules, seeds, found, sizes)
    return *found, sizes


def _rules(job: Job, settings: Settings, references: int) -> Rules:
    level = (max(job.current.peak(), job.reference.peak()) + 1) / 256
    # Even at rate 0 bits break ties, so a block that gains nothing by splitting stays whole.
    weight = max(1, round(settings.rate * level**job.cost.power * 2**PRICE_BITS))
    is_exhaustive = settings.method in ("exact", "full") and settings.rate > 0
    naming = round(weight * settings.reference_bits)
    return Rules(settings.block // settings.finest, weight, naming, references * is_exhaustive)
