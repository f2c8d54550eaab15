"""Predictive search, which also gives SRS and exact search their starting vectors."""

import numpy as np

from blockmatch.kernels.predictive import Effort, first_pass, revisit
from blockmatch.search.job import Job

EFFORT = Effort(descend=0.5, revisit=1.0, jump=3.0)
_POLISH = Effort(descend=0.0, revisit=0.25, jump=np.inf)


def search(job: Job) -> np.ndarray:
    matches = job.zero_matches()
    arguments = (job.kind(), job.pair(), job.ceilings, matches, *_coarse_level(job), EFFORT)
    job.work.comparisons += first_pass(*arguments) + revisit(*arguments, -1)
    return matches


def polish(job: Job, matches: np.ndarray) -> None:
    """Let costly blocks try their neighbours' vectors, and descend from any that is better."""
    arguments = (job.kind(), job.pair(), job.ceilings, matches, *_coarse_level(job), _POLISH)
    job.work.comparisons += revisit(*arguments, 1) + revisit(*arguments, -1)


def _coarse_level(job: Job) -> tuple[np.ndarray, int]:
    shift = max(0, job.high.bit_length() - 8)
    return job.reference.coarse(shift), shift
