"""Predictive search, which also gives SRS and exact search their starting vectors."""

import math

import numpy as np

from blockmatch.kernels.block.window import Pair
from blockmatch.kernels.core.variant import Variant
from blockmatch.kernels.search.lines import scan_lines
from blockmatch.kernels.search.nearby import scan_nearby
from blockmatch.kernels.search.predictive import Effort, first_pass, revisit
from blockmatch.search.job import Job
from blockmatch.search.methods import pyramid

Arguments = tuple[Variant, Pair, np.ndarray, np.ndarray, np.ndarray, int]

_USUAL = Effort(revisit=1.0, corners=3.0, jump=3.0)
_POLISH = Effort(revisit=0.25, corners=0.0, jump=3.0)
_PASS_ON = _POLISH._replace(jump=math.inf, near_news=0.05)
_CONFINE = Effort(revisit=math.inf, corners=0.0, jump=1.0)
_MUCH_NEWS = 0.005  # for each block; a pass that brings so much is followed by another
_NO_LEVEL = np.empty(0, np.uint8)
_LINES_ABOVE = 12.0


def search(job: Job) -> np.ndarray:
    if job.start is not None:
        job.work.comparisons += job.start.comparisons
        return job.start.matches.copy()
    if job.cost.is_normalised:
        return pyramid.search(job)
    matches = job.zero_matches()
    if job.settings.passes == 1:
        job.work.comparisons += first_pass(job.variant(), job.pair(), job.bounds, matches, _NO_LEVEL, 0)
        return matches
    arguments = _arguments(job, matches)
    job.work.comparisons += first_pass(*arguments) + _revisit_and_spread(job, arguments, _USUAL)
    return matches


def _revisit_and_spread(job: Job, arguments: Arguments, effort: Effort) -> int:
    comparisons, news = revisit(*arguments, effort, -1)
    for way in (1, -1, 1, -1):
        if news < _MUCH_NEWS * job.bounds.size:
            break
        more, news = revisit(*arguments, effort._replace(revisit=0.0, jump=math.inf), way)
        comparisons += more
    return int(comparisons)


def confine(job: Job, matches: np.ndarray) -> bool:
    """Bring the vectors that lie beyond the job's radius within it, and say whether any did."""
    comparisons, _ = revisit(*_arguments(job, matches), _CONFINE, 1)
    job.work.comparisons += comparisons
    return comparisons > 0


def pass_on(job: Job, matches: np.ndarray) -> None:
    """Let costly blocks descend from their neighbours' vectors."""
    job.work.comparisons += _revisit_and_spread(job, _arguments(job, matches), _PASS_ON)


def polish(job: Job, matches: np.ndarray) -> None:
    """The same both ways, and the costliest blocks look further."""
    arguments = _arguments(job, matches)
    job.work.comparisons += revisit(*arguments, _POLISH, 1)[0] + revisit(*arguments, _POLISH, -1)[0]
    job.work.comparisons += scan_lines(*arguments[:4], _LINES_ABOVE)


def look_further(job: Job, matches: np.ndarray) -> None:
    """Let the costliest blocks scan along lines, and then all around."""
    arguments = job.variant(), job.pair(), job.bounds, matches
    job.work.comparisons += scan_lines(*arguments, _LINES_ABOVE) + scan_nearby(*arguments)


def _arguments(job: Job, matches: np.ndarray) -> Arguments:
    """Those that every pass begins with."""
    job = job.without_pedestal()
    shift = job.extra_bits
    return job.variant(), job.pair(), job.bounds, matches, job.reference.coarse(shift), shift
