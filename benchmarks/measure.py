"""Timing, and the rows in which every benchmark reports."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import blockmatch as bm
from blockmatch.motion.quality import psnr_of_error

Row = dict[str, Any]


def row(job: str, measured: float, unit: str, target: str = "", met: bool | None = None) -> Row:
    return {
        "job": job,
        "measured": float(measured),
        "unit": unit,
        "target": target,
        "met": None if met is None else bool(met),
    }


def at_least(job: str, measured: float, unit: str, target: float) -> Row:
    return row(job, measured, unit, f"≥ {target:g}", measured >= target)


def at_most(job: str, measured: float, unit: str, target: float) -> Row:
    return row(job, measured, unit, f"≤ {target:g}", measured <= target)


def cpu_ms(*jobs: Callable[[], Any], rounds: int = 3) -> list[float]:
    """The least CPU time of each job. They take turns, so that drift hits all alike."""
    times = np.empty((rounds, len(jobs)))
    for turn, number in np.ndindex(times.shape):
        started = time.process_time()
        jobs[number]()
        times[turn, number] = time.process_time() - started
    return (1000 * times.min(axis=0)).tolist()


def estimator(clip: np.ndarray, **settings: Any) -> Callable[[], None]:
    """A compiled job that runs `bm.estimate` on each pair, on one thread, building every index anew."""

    def estimate_all(pairs: int = len(clip) - 1) -> None:
        for index in range(pairs):
            bm.estimate(clip[index + 1], clip[index], threads=1, **settings)

    estimate_all(1)
    return estimate_all


def mean_error(clip: np.ndarray, predicted: Sequence[np.ndarray]) -> float:
    """The mean squared error of predictions of every frame but the first."""
    pairs = zip(clip[1:], predicted, strict=True)
    return float(np.mean([np.mean((real.astype(np.int32) - guess) ** 2) for real, guess in pairs]))


def clip_psnr(clip: np.ndarray, predicted: Sequence[np.ndarray]) -> float:
    """Of 8-bit predictions."""
    return psnr_of_error(mean_error(clip, predicted), 8)


def our_psnr(clip: np.ndarray, **settings: Any) -> float:
    return clip_psnr(clip, [step.predicted for step in bm.predict(clip, **settings)])
