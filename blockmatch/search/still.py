"""Which blocks are worth searching.

A quick search of a few blocks shows what staying still costs where nothing moves: that is the noise.
Judging it from the costs of the zero vector alone would take a pan for noise.
"""

import dataclasses
import math

import numpy as np

from blockmatch.kernels.block.window import COST, NO_COST
from blockmatch.search.job import Job
from blockmatch.search.methods import full, predictive
from blockmatch.search.refine import refine_matches

_PROBES = 64
_SCANNED_RADIUS = 12
_CHANCE_GAIN = 1.5  # searching pure noise lowers the cost by less than this
_NOISE_QUANTILE = 0.75
_ABOVE_NOISE = 2.0
_MOST_MISSED = 0.04  # of the probes may move and yet pass for still; this catches slow pans


def _probe(job: Job) -> Job:
    """The job's search, on blocks spread thinly over the frame."""
    grid = job.grid._replace(spacing=max(job.grid.spacing, math.isqrt(job.current.luma.size // _PROBES)))
    settings = dataclasses.replace(job.settings, smoothness=0) if job.settings.smoothness else job.settings
    return Job(job.current, job.reference, settings, grid, job.context, job.work)


def moving_blocks(job: Job) -> np.ndarray:
    """(rows, cols) bool: the blocks that differ from the reference by more than its noise."""
    costs = job.still_matches()[..., COST]
    job.work.comparisons += costs.size
    return costs > _highest_still_cost(_probe(job))


def _matches_of(probe: Job) -> np.ndarray:
    """In fine grain no slope leads to the match, so a few blocks try every short vector for the rest."""
    matches, bounds = predictive.search(probe), np.full(probe.bounds.shape, -1)
    bounds[len(bounds) // 2, 1::3] = NO_COST
    scanned = full.search(probe.with_radius(min(probe.radius, _SCANNED_RADIUS)).with_bounds(bounds))
    if (wins := 2 * scanned[..., COST] < matches[..., COST]).any():
        matches[wins] = scanned[wins]
        predictive.pass_on(probe, matches)
    return matches


def _highest_still_cost(probe: Job) -> float:
    costs, matches = probe.still_matches()[..., COST], _matches_of(probe)
    if probe.settings.subpel > 1 and matches[..., COST].any():
        refine_matches([probe], matches, np.zeros(costs.shape, np.int32), np.ones(costs.shape, bool))
    is_moving = costs > _CHANCE_GAIN * matches[..., COST]
    quiet, moving = np.sort(costs[~is_moving]), np.sort(costs[is_moving])
    if len(quiet) <= len(moving):  # the camera is moving
        return 0
    highest = _ABOVE_NOISE * quiet[int(_NOISE_QUANTILE * len(quiet))]
    missed = int(_MOST_MISSED * costs.size)
    return min(highest, moving[missed] - 1) if missed < len(moving) else highest
