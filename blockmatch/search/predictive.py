"""Predictive search, which also gives SRS and exact search their starting vectors."""

import numpy as np

from blockmatch.kernels.predictive import first_pass, revisit
from blockmatch.search.job import Job

# Shares of the frame's mean cost, above which a block earns each further effort.
DESCEND_ABOVE = 0.25
REVISIT_ABOVE = 0.7
COARSE_ABOVE = 2.0


def search(job: Job, coarse_above: float | None = None) -> np.ndarray:
    matches = job.zero_matches()
    job.work.comparisons += first_pass(job.kind(), job.pair(), job.ceilings, matches, DESCEND_ABOVE)
    polish(job, matches, True, coarse_above or COARSE_ABOVE)
    return matches


def polish(job: Job, matches: np.ndarray, backwards: bool = False, coarse_above: float = np.inf) -> None:
    """Let costly blocks try their neighbours' vectors and descend from there."""
    shift = max(0, job.high.bit_length() - 8)
    job.work.comparisons += revisit(
        job.kind(), job.pair(), job.ceilings, matches, job.reference.coarse(shift), shift,
        backwards, REVISIT_ABOVE, coarse_above,
    )  # fmt: skip
