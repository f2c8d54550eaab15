"""Continuous vectors, from blocks that are deformed by the field itself.

Each round fits a smooth field through the good vectors, warps the whole reference by it, and moves each
vector towards the peak of the correlation that is left.
"""

import numpy as np

from blockmatch.kernels.block.window import COST
from blockmatch.kernels.core.floats import LANES
from blockmatch.kernels.flow.deform import MARGIN, correct_blocks, smooth, warp
from blockmatch.kernels.flow.lattice import fit_lattice, median_test, sample_lattice
from blockmatch.search.job import Job
from blockmatch.search.prepared import PreparedFrame
from blockmatch.util.buffers import aligned_empty

_MOST_ROUNDS, _SETTLED = 5, 0.03  # the mean change, in pixels, at which rounds end
_RELAXATION = 0.85  # differences over two pixels understate slopes, so Newton's step is too long
_LEAST_CORRELATION, _SHARE_OF_USUAL = 0.3, 0.5  # a good block's is above both
_NOISE, _ROUNDING = 0.15, 0.25  # pixels, in measured and in whole-pixel vectors
_USUAL_SLOPE, _STEEPEST = 0.05, 0.4  # of a field, in pixels per pixel


class _Blocks:
    """The grid's distinct blocks: several may lie flush with an edge, and they are one measurement."""

    def __init__(self, job: Job) -> None:
        self.grid = job.grid
        (self.xs, cols), (self.ys, rows) = (
            np.unique(each, return_inverse=True) for each in job.grid.starts()
        )
        self.distinct, self.every = np.s_[: len(self.ys), : len(self.xs)], np.ix_(rows, cols)
        self.wanted = np.ascontiguousarray(job.bounds[self.distinct] >= 0)
        self._across, self._down = self.xs / job.grid.spacing, self.ys / job.grid.spacing

    def correlated(self, correlations: np.ndarray) -> np.ndarray:
        ordered = np.sort(correlations[self.wanted])
        usual = ordered[3 * len(ordered) // 4] if len(ordered) else 0
        return self.wanted & (correlations > max(_LEAST_CORRELATION, _SHARE_OF_USUAL * usual))

    def agreeing(self, vectors: np.ndarray, usable: np.ndarray, noise: float) -> np.ndarray:
        agrees = np.empty_like(usable)
        median_test(vectors, self.wanted, usable, noise, _STEEPEST * self.grid.spacing, agrees)
        return agrees

    def smooth_field(self, vectors: np.ndarray, is_good: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Its lattice, and its vectors at the blocks."""
        lattice = fit_lattice(vectors, is_good, self._across, self._down)
        return lattice, sample_lattice(lattice, self._across + 1, self._down + 1).swapaxes(1, 2).copy()


class _Frames:
    """The two frames as planes."""

    def __init__(self, job: Job) -> None:
        (height, width), grid = job.grid.frame_shape, job.grid
        pitch = (width + 2 * MARGIN + LANES - 1) & -LANES
        self._shape, self._pitch = (width, height, pitch), pitch
        self._columns, self._rows = (
            (np.arange(side) - (grid.block - 1) / 2) / grid.spacing + 1 for side in (pitch, height)
        )
        self._warped, self._reference = _plane_of(job.current, pitch), _plane_of(job.reference, pitch)
        self._current = _unknown_plane(height, pitch).ravel()
        smooth(self._warped, *self._shape, self._current)

    def corrections(self, lattice: np.ndarray, blocks: _Blocks) -> tuple[np.ndarray, np.ndarray]:
        """Each block's step from the smooth field, and its correlation when deformed by that field."""
        shifts = sample_lattice(_sharpened(lattice), self._columns, np.arange(len(lattice), dtype=float))
        warp(self._reference, *self._shape, shifts.ravel(), self._rows, self._warped)
        steps, correlations = (np.empty((*blocks.wanted.shape, *axis), np.float32) for axis in ((2,), ()))
        correct_blocks(
            self._current, self._warped, self._pitch, blocks.xs, blocks.ys, blocks.grid.block, blocks.wanted,
            steps, correlations,
        )  # fmt: skip
        return steps, correlations.clip(-1, 1)


def deform(job: Job, matches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The vectors that whole-pixel `matches` lead to, and which are outliers, filled in from those nearby.

    `matches` gets them too, to the nearest sub-pixel step, with the deformed blocks' costs.
    """
    blocks, frames = _Blocks(job), _Frames(job)
    start, wanted = matches[blocks.distinct], blocks.wanted
    vectors, is_good = (
        start[..., :COST].astype(np.float32),
        blocks.correlated(1 - start[..., COST] / job.cost.unit),
    )
    is_good = blocks.agreeing(vectors, is_good, _ROUNDING + _USUAL_SLOPE * job.grid.spacing)
    for number in range(_MOST_ROUNDS):
        lattice, expected = blocks.smooth_field(vectors, is_good)
        steps, correlations = frames.corrections(lattice, blocks)
        before, vectors, is_good = vectors, expected + _RELAXATION * steps, blocks.correlated(correlations)
        job.work.comparisons += int(wanted.sum())
        if number and abs(vectors - before).sum(where=is_good[..., None]) <= _SETTLED * 2 * is_good.sum():
            break
    # Steps are free of the field's own slope, which would set blocks at its edges against their neighbours.
    is_good = blocks.agreeing(steps, is_good, _NOISE) & (abs(vectors) <= job.radius + 0.5).all(axis=-1)
    vectors = np.where(is_good[..., None], vectors, blocks.smooth_field(vectors, is_good)[1])
    vectors = np.where(wanted[..., None], vectors.clip(-job.radius, job.radius), 0)[blocks.every]
    matches[..., :COST] = np.rint(vectors * job.settings.subpel)
    matches[..., COST] = np.rint((1 - correlations) * wanted * job.cost.unit)[blocks.every]
    return vectors, (wanted & ~is_good)[blocks.every]


def _unknown_plane(height: int, pitch: int) -> np.ndarray:
    plane = aligned_empty((height + 2 * MARGIN) * pitch, np.float32).reshape(-1, pitch)
    plane.fill(np.nan)
    return plane


def _plane_of(frame: PreparedFrame, pitch: int) -> np.ndarray:
    plane = _unknown_plane(frame.height, pitch)
    inside = plane[MARGIN : MARGIN + frame.height, MARGIN : MARGIN + frame.width]
    np.subtract(frame.luma, np.float32(frame.tones().usual_range[0]), out=inside)
    if frame.mask is not None:
        inside[~frame.mask] = np.nan
    return plane.ravel()


def _sharpened(lattice: np.ndarray) -> np.ndarray:
    """Straight lines between nodes cut a curve's bends short; this makes up for that on average."""
    sharp = lattice.copy()
    sharp[1:-1] -= np.diff(lattice, 2, axis=0) / 12
    sharp[:, 1:-1] -= np.diff(lattice, 2, axis=1) / 12
    return sharp
