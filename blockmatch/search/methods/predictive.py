"""Predictive search, which also gives SRS and exact search their starting vectors."""

import numpy as np

from blockmatch.kernels.search.lines import scan_lines
from blockmatch.kernels.search.predictive import Effort, first_pass, revisit
from blockmatch.search.job import Job
from blockmatch.search.methods import pyramid

EFFORT = Effort(descend=0.5, revisit=1.0, jump=3.0)
_POLISH = Effort(descend=0.0, revisit=0.25, jump=3.0)
_LINES_ABOVE = 12.0


def search(job: Job) -> np.ndarray:
    if job.start is not None:
        return job.start.copy()
    if job.cost.is_normalised:
        return pyramid.search(job)
    job = job.without_pedestal()
    matches = job.zero_matches()
    arguments = (job.variant(), job.pair(), job.bounds, matches, *_coarse_level(job), EFFORT)
    job.work.comparisons += first_pass(*arguments) + revisit(*arguments, -1)
    return matches


def polish(job: Job, matches: np.ndarray) -> None:
    """Let costly blocks descend from their neighbours' vectors, and the costliest look further."""
    job = job.without_pedestal()
    arguments = (job.variant(), job.pair(), job.bounds, matches, *_coarse_level(job), _POLISH)
    job.work.comparisons += revisit(*arguments, 1) + revisit(*arguments, -1)
    job.work.comparisons += scan_lines(*arguments[:4], _LINES_ABOVE)


def _coarse_level(job: Job) -> tuple[np.ndarray, int]:
    return job.reference.coarse(job.extra_bits), job.extra_bits
