"""PatchMatch: neighbours' vectors and random jumps that shrink, in alternating directions."""

import numpy as np

from blockmatch.kernels.search.patchmatch import patchmatch
from blockmatch.search.job import Job

ROUNDS = 5


def search(job: Job) -> np.ndarray:
    matches = job.zero_matches()
    job.work.comparisons += patchmatch(
        job.variant(), job.pair(), job.bounds, matches, ROUNDS, job.settings.seed
    )
    return matches
