"""Predictive search, which also gives SRS and exact search their starting vectors."""

import math

import numpy as np

from blockmatch.kernels.search.lines import scan_lines
from blockmatch.kernels.search.predictive import Effort, first_pass, revisit
from blockmatch.search.job import Job
from blockmatch.search.methods import pyramid

EFFORT = Effort(descend=0.5, revisit=1.0, jump=3.0)
_POLISH = Effort(descend=0.0, revisit=0.25, jump=3.0)
_PASS_ON = _POLISH._replace(jump=math.inf)
_CONFINE = Effort(descend=0.0, revisit=math.inf, jump=1.0)
_SPREAD = Effort(descend=0.0, revisit=0.0, jump=math.inf)
_FAR_SHARE = 0.005  # of the blocks; while far motion reaches so many in a pass, it gets another
_LINES_ABOVE = 12.0


def search(job: Job) -> np.ndarray:
    if job.start is not None:
        return job.start.copy()
    if job.cost.is_normalised:
        return pyramid.search(job)
    job = job.without_pedestal()
    matches = job.zero_matches()
    arguments = (job.variant(), job.pair(), job.bounds, matches, *_coarse_level(job), EFFORT)
    comparisons, (more, reached) = first_pass(*arguments), revisit(*arguments, -1)
    job.work.comparisons += comparisons + more
    for way in (1, -1, 1, -1):
        if reached < _FAR_SHARE * job.bounds.size:
            break
        more, reached = revisit(*arguments[:-1], _SPREAD, way)
        job.work.comparisons += more
    return matches


def confine(job: Job, matches: np.ndarray) -> int:
    """Bring vectors that lie beyond the job's radius within it. Returns the comparisons: 0 if none does."""
    return revisit(job.variant(), job.pair(), job.bounds, matches, *_coarse_level(job), _CONFINE, 1)[0]


def pass_on(job: Job, matches: np.ndarray) -> None:
    """Let costly blocks descend from their neighbours' vectors."""
    job.work.comparisons += revisit(
        job.variant(), job.pair(), job.bounds, matches, *_coarse_level(job), _PASS_ON, -1
    )[0]


def polish(job: Job, matches: np.ndarray) -> None:
    """The same both ways, and the costliest blocks look further."""
    job = job.without_pedestal()
    arguments = (job.variant(), job.pair(), job.bounds, matches, *_coarse_level(job), _POLISH)
    job.work.comparisons += revisit(*arguments, 1)[0] + revisit(*arguments, -1)[0]
    job.work.comparisons += scan_lines(*arguments[:4], _LINES_ABOVE)


def _coarse_level(job: Job) -> tuple[np.ndarray, int]:
    return job.reference.coarse(job.extra_bits), job.extra_bits
