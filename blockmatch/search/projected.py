"""The index that SRS and exact search share: a frame's projected positions and their boxes, built on demand."""

import functools
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable

import numpy as np

from blockmatch.kernels.boxes import PAIR_LENGTH, box_groups
from blockmatch.kernels.jit import work_clock
from blockmatch.kernels.projection import TILE, Projection
from blockmatch.kernels.pruned import Rule, mark_groups, scan_pruned
from blockmatch.search.job import Job
from blockmatch.search.prepared import aligned_empty

_GROUPS_PER_PART = 64


def tile_grid(block: int, height: int, width: int) -> tuple[int, int, int]:
    """Rows and columns of tiles over every position that overlaps the frame, and the projection's `lead`."""
    lead = -(-(block - 1) // TILE) * TILE
    return -(-(height + lead) // TILE), -(-(width + lead) // TILE), lead


def sample_range(job: Job) -> tuple[int, int]:
    """A centre and a width that hold both frames' samples, coarse enough to stay the same along a clip."""
    width = 256
    while (low := job.low - job.low % (width // 2)) + width <= job.high:
        width *= 2
    return low + width // 2, width


def padded_weights(weights: np.ndarray) -> np.ndarray:
    """(dims, size, size) weights as `Projection` wants them."""
    return np.pad(weights.astype(np.int16), ((0, 0), (0, 0), (0, -weights.shape[2] % 16))).ravel()


class ProjectedFrame(ABC):
    def __init__(self, projection: Projection) -> None:
        self.projection = projection
        rows, cols = -(-projection.tile_rows // TILE), -(-projection.tile_cols // TILE)
        nodes = rows * cols + -(-rows // TILE) * -(-cols // TILE)
        self.boxes = aligned_empty(nodes * len(projection.pair_offsets) * PAIR_LENGTH, np.int32)
        self.is_built = np.zeros((rows, cols), bool)
        self._lock = threading.Lock()

    @abstractmethod
    def project(self, job: Job, groups: np.ndarray) -> None:
        """Fill in the coordinates of at least these (row, col) groups."""

    def build(self, job: Job, needed: np.ndarray) -> None:
        def build_part(first: int) -> None:
            part = groups[first : first + _GROUPS_PER_PART]
            self.project(job, part)
            box_groups(self.projection, part, self.boxes)

        with self._lock:
            groups = np.ascontiguousarray(np.argwhere(needed & ~self.is_built))
            job.share_out(build_part, range(0, len(groups), _GROUPS_PER_PART))
            self.is_built |= needed


def scan(
    job: Job, matches: np.ndarray, rule: Rule, key: Hashable, create: Callable[[], ProjectedFrame]
) -> None:
    """Improve `matches` in place, through the reference's index for `key`."""
    started, pair = work_clock(), job.pair()
    index = job.reference.derived(key, create)
    needed = np.zeros_like(index.is_built)
    mark_groups(job.settings.block, pair, index.projection.lead, rule, job.ceilings, matches, needed)
    index.build(job, needed)
    job.work.build_seconds += work_clock() - started
    job.work.index_bytes += index.projection.words.nbytes + index.boxes.nbytes
    job.scan_in_parts(
        functools.partial(
            scan_pruned, job.kind(), pair, index.projection, index.boxes, rule, job.ceilings, matches
        ),
        is_pruned=True,
    )
