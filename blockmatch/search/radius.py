"""Radius auto: one window for a pair of frames, as wide as its motion needs."""

from blockmatch.search.job import Job
from blockmatch.settings import USUAL_RADIUS


def in_shared_window(job: Job) -> Job:
    return job.with_radius(min(USUAL_RADIUS, job.radius))
