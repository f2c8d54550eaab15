"""The plain exhaustive search."""

import functools

import numpy as np

from blockmatch.kernels.full import scan_plainly
from blockmatch.search.job import Job


def search(job: Job) -> np.ndarray:
    matches = job.zero_matches()
    job.scan_in_parts(functools.partial(scan_plainly, job.kind(), job.pair(), job.ceilings >= 0, matches))
    return matches
