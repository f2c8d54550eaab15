"""Exhaustive search, pruned by a lower bound: it returns exactly what `full` does.

Cut a block into 4x4 parts. The differences of the parts' sums bound SAD from below, and their squares,
divided by a part's area, bound SSD.
"""

import functools

import numpy as np

from blockmatch.kernels.projection import SUMS_ACROSS, TILE, Projection, project_sums
from blockmatch.kernels.pruned import Rule
from blockmatch.search import full, predictive
from blockmatch.search.job import Job
from blockmatch.search.prepared import aligned_empty
from blockmatch.search.projected import ProjectedFrame, padded_weights, sample_range, scan, tile_grid
from blockmatch.settings import Settings

_BOUNDED_COSTS = ("ssd", "sad")
_WIDEST_SUM = 2**13  # sixteen squared differences of such sums fit 32 bits


@functools.cache
def _part_weights(block: int) -> np.ndarray:
    side = block // SUMS_ACROSS
    masks = np.arange(block) // side == np.arange(SUMS_ACROSS)[:, None]
    return padded_weights(np.einsum("iy,jx->ijyx", masks, masks).reshape(-1, block, block))


class _Sums(ProjectedFrame):
    def __init__(self, job: Job, centre: int, factor: float) -> None:
        reference, block = job.reference, job.settings.block
        rows, cols, lead = tile_grid(block, reference.height, reference.width)
        side = block // SUMS_ACROSS
        pitch = (cols * TILE + 2 * side + 15) & -16 | 16
        offsets = np.array([(y * pitch + x) * side for y in range(SUMS_ACROSS) for x in (0, 2)])
        words = aligned_empty((rows * TILE + 3 * side) * pitch, np.int32)
        weights = _part_weights(block)
        super().__init__(
            Projection(words, offsets, TILE * pitch, TILE, pitch, rows, cols, lead, weights, centre, factor)
        )
        scratch = np.empty(pitch + 2 * side + 32, np.int32)
        project_sums(
            job.kind(), reference.planes(), reference.stride, reference.origin, self.projection, scratch
        )

    def project(self, job: Job, groups: np.ndarray) -> None:
        """Sums are so cheap that the whole frame has them from the start."""


def index_bytes(settings: Settings, pixels: int) -> int:
    return 5 * pixels


def search(job: Job) -> np.ndarray:
    if job.settings.cost not in _BOUNDED_COSTS:
        return full.search(job)
    centre, width = sample_range(job)
    area = (job.settings.block // SUMS_ACROSS) ** 2
    factor = 0.5 ** max(0, (area * width // _WIDEST_SUM).bit_length())
    gain = area * factor**2 if job.settings.cost == "ssd" else factor
    # Rounding moves each of the 16 differences by at most 1, and the slack also covers float error.
    rule = Rule(1.0, gain, 1e-6 if factor == 1 else 4.1, 0, True, False)
    matches = predictive.search(job)
    scan(job, matches, rule, ("sums", centre, factor), lambda: _Sums(job, centre, factor))
    return matches
