"""The plain exhaustive search."""

import functools

import numpy as np

from blockmatch.kernels.search.full import scan_plainly
from blockmatch.search.job import Job


def search(job: Job) -> np.ndarray:
    matches = job.zero_matches()
    job.scan_in_parts(functools.partial(scan_plainly, job.variant(), job.pair(), job.bounds >= 0, matches))
    return matches
