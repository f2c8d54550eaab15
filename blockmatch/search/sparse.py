"""Predicting each block as a sparse mix of its best matches."""

from collections.abc import Sequence

import numpy as np

from blockmatch.ann.arrays import chunks, squared_norms
from blockmatch.kernels.block.window import COST, NO_COST
from blockmatch.kernels.search.pool import REFERENCE, fill_pools
from blockmatch.kernels.vectors.pursuit import Budget, pursue
from blockmatch.search.field import Mix, MotionField
from blockmatch.search.job import Job
from blockmatch.search.methods import predictive
from blockmatch.search.refine import refine_matches

POOL = 32  # the matches that a block chooses from
# 256 levels, from -0.75 to just under 1.25: the 8 bits that a weight is counted as.
WEIGHTS = Budget(quantum=1 / 128, lowest=-96, highest=159, least_gain=0.0, keeps_first=True)


def add_mix(field: MotionField, jobs: Sequence[Job]) -> None:
    """Set `field.mix`, given the job of each reference. A block that no mix improves keeps its one match."""
    settings, grid = field.settings, field.costs.shape
    own = np.zeros((*grid, 4), np.int64)
    own[..., :COST], own[..., REFERENCE] = field.vectors * settings.subpel, field.references
    starts = [_starts(own, number, job, jobs[0].bounds) for number, job in enumerate(jobs)]
    own = own.reshape(-1, 4)
    entries = own[:, None].repeat(settings.mix, axis=1)
    weights = np.zeros(entries.shape[:2], np.float32)
    weights[:, 0] = 1

    def mix_blocks(blocks: np.ndarray) -> int:
        pools = np.full((len(blocks), POOL, 4), (0, 0, NO_COST, -1))
        pools[:, 0] = own[blocks]
        atoms = np.zeros((len(blocks), POOL, settings.block**2), np.float32)
        targets = np.zeros((len(blocks), settings.block**2), np.float32)
        comparisons = sum(
            fill_pools(
                job.variant(settings.subpel),
                job.pair(settings.subpel),
                number,
                start,
                blocks,
                pools,
                atoms,
                targets,
            )
            for number, (job, start) in enumerate(zip(jobs, starts, strict=True))
        )
        picks, shares, gains = _best_mixes(
            atoms, targets, settings.mix, max(job.reference.peak() for job in jobs)
        )
        entries[blocks[gains]] = np.take_along_axis(pools, picks[..., None], axis=1)[gains]
        weights[blocks[gains]] = shares[gains]
        return comparisons

    wanted = np.flatnonzero(jobs[0].bounds >= 0)
    parts = [wanted[rows] for rows in chunks(len(wanted), POOL * settings.block**2, 2**19)]
    field.work.comparisons += sum(jobs[0].share_out(mix_blocks, parts))
    further = entries[:, 1:].swapaxes(0, 1).reshape(-1, *grid, 4)
    field.mix = Mix(
        (further[..., :COST] / settings.subpel).astype(np.float32, order="C"),
        further[..., REFERENCE].astype(np.int32, order="C"),
        np.ascontiguousarray(weights.T).reshape(-1, *grid),
    )


def _starts(own: np.ndarray, number: int, job: Job, bounds: np.ndarray) -> np.ndarray:
    """Each block's match in one reference: its own, or a quick search's where another reference won."""
    starts, elsewhere = own[..., :REFERENCE].copy(), own[..., REFERENCE] != number
    if elsewhere.any():
        settings, unbounded = job.settings, job.with_bounds(bounds)
        found, chosen = predictive.search(unbounded), np.zeros(bounds.shape, np.int32)
        if settings.subpel > 1:
            refine_matches([unbounded], found, chosen, elsewhere & (bounds >= 0))
        starts[elsewhere] = found[elsewhere]
    return starts


def _best_mixes(
    atoms: np.ndarray, targets: np.ndarray, most: int, peak: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each target's picks and weights, and whether they beat its first atom alone."""
    picks, levels = np.zeros((2, len(targets), most), np.int64)
    pursue(atoms, targets, WEIGHTS, picks, levels)
    picks[levels == 0] = 0
    weights = (levels * WEIGHTS.quantum).astype(np.float32)
    # Sum and round just as compensation will, so that the verdict holds for the real prediction.
    mixed, rows = np.zeros_like(targets), np.arange(len(targets))
    for pick, weight in zip(picks.T, weights.T, strict=True):
        mixed += atoms[rows, pick] * weight[:, None]
    mixed = np.floor(mixed + np.float32(0.5)).clip(0, peak)
    return picks, weights, squared_errors(mixed, targets) < squared_errors(atoms[:, 0], targets)


def squared_errors(rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return squared_norms(np.subtract(rows, targets, dtype=np.float64))
