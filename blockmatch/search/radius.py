"""Radius auto: one window for a pair of frames, as wide as its motion needs."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from blockmatch.kernels.block.window import COST, DX, DY
from blockmatch.search.job import Job, Start, Work, unbounded
from blockmatch.search.methods import predictive
from blockmatch.settings import USUAL_RADIUS

_NEGLIGIBLE = 0.1  # of the frame's cost, or 0.4 dB: what the motion beyond the window may be worth
_MARGIN, _ROUNDING = 8, 32  # pixels
_SAMPLED_BLOCKS = 256
_UNEXPLAINED, _COHERENT = 0.85, 0.25


def in_shared_window(job: Job) -> Job:
    """The job with its radius chosen, and with predictive matches within it to start from.

    The radius depends on the pair alone, so a method and its baseline get the same.
    """
    scout = job.but(bounds=unbounded(job.grid), work=Work())
    unlimited = predictive.search(scout)
    scout, start = scout.with_radius(min(USUAL_RADIUS, job.radius)), unlimited.copy()
    if predictive.confine(scout, start):
        losses, total = start[..., COST] - unlimited[..., COST], unlimited[..., COST].sum()
        if losses.sum() > _NEGLIGIBLE * total and not _is_chance(job, unlimited):
            scout = scout.with_radius(min(_radius_needed(unlimited, losses, _NEGLIGIBLE * total), job.radius))
            predictive.confine(scout, start := unlimited)
    return scout.but(bounds=job.bounds, work=job.work, start=Start(start, scout.work.comparisons))


def _radius_needed(matches: np.ndarray, losses: np.ndarray, allowed: float) -> int:
    far = matches[losses > 0]
    radii = -(-(np.maximum(abs(far[:, DX]), abs(far[:, DY])) + _MARGIN) // _ROUNDING)
    lost_below = np.bincount(radii, losses[losses > 0])[::-1].cumsum()[::-1]
    return int(np.flatnonzero(lost_below > allowed)[-1]) * _ROUNDING


def _is_chance(job: Job, matches: np.ndarray) -> bool:
    """Across a cut, matches go their own ways, and are hardly better than each block's own mean."""
    gaps = (abs(np.diff(matches[..., :COST], axis=axis)).sum(axis=-1) <= 4 for axis in (0, 1))
    if (next(gaps)[:, 1:] & next(gaps)[1:]).sum() > _COHERENT * job.bounds.size:
        return False
    some, block = slice(None, None, job.bounds.size // _SAMPLED_BLOCKS | 1), job.grid.block
    x, y = job.grid.corners().reshape(-1, 2)[some].T
    contrasts = sliding_window_view(job.current.luma, (block, block))[y, x, ::2, ::2].std(axis=(1, 2))
    contrasts = np.ones_like(contrasts) if job.cost.is_normalised else contrasts
    return matches[..., COST].ravel()[some].sum() > np.sum(job.cost.of_error(_UNEXPLAINED * contrasts, block))
