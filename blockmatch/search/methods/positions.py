"""The positions of a reference as an index's points: rectangles of them, and each block's share."""

from typing import NamedTuple

import numpy as np

from blockmatch.kernels.block.window import COST
from blockmatch.kernels.search.rerank import find_windows, rerank_positions
from blockmatch.search.job import Job


class Area(NamedTuple):
    """A rectangle of blocks' top left corners, whose ids count row by row. Right and bottom are exclusive."""

    left: int
    right: int
    top: int
    bottom: int

    @property
    def width(self) -> int:
        return self.right - self.left


def whole_area(job: Job) -> Area:
    """Every position that overlaps the frame."""
    lead = job.settings.block - 1
    return Area(-lead, job.reference.width, -lead, job.reference.height)


class Queries(NamedTuple):
    """Blocks to search for, by their number in the grid."""

    blocks: np.ndarray
    x: np.ndarray
    y: np.ndarray
    left: np.ndarray  # each block's candidates, as an `Area`
    right: np.ndarray
    top: np.ndarray
    bottom: np.ndarray

    @classmethod
    def unsettled(cls, job: Job, matches: np.ndarray) -> "Queries":
        """The blocks that are to be searched and have no perfect match yet."""
        return cls.of(job, np.flatnonzero((job.bounds >= 0) & (matches[..., COST] > 0)))

    @classmethod
    def of(cls, job: Job, blocks: np.ndarray) -> "Queries":
        windows = np.empty((len(blocks), 6), np.int64)
        find_windows(job.settings.block, job.pair(), job.grid.shape[1], blocks, windows)
        return cls(blocks, *windows.T)

    def some(self, which: slice | np.ndarray) -> "Queries":
        return Queries(*(column[which] for column in self))

    def reaching(self, area: Area) -> "Queries":
        across = (self.left < area.right) & (self.right > area.left)
        return self.some(across & (self.top < area.bottom) & (self.bottom > area.top))

    def allowed(self, area: Area) -> np.ndarray:
        """Each block's candidates within `area`, as a [start, stop) range of ids for each of its rows."""
        rows = np.arange(area.top, area.bottom)
        starts = (rows - area.top) * area.width + (self.left.clip(area.left, area.right) - area.left)[:, None]
        lengths = self.right.clip(area.left, area.right) - self.left.clip(area.left, area.right)
        is_reached = (rows >= self.top[:, None]) & (rows < self.bottom[:, None])
        return np.stack([starts, starts + lengths[:, None] * is_reached], axis=-1)

    def rerank(self, job: Job, area: Area, ids: np.ndarray, matches: np.ndarray) -> int:
        """Improve `matches` from each block's row of ids in `area`. Returns the comparisons."""
        return rerank_positions(
            job.variant(), job.pair(), self.blocks, ids, area.left, area.top, area.width, matches
        )
