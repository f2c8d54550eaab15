"""The work of a sweep, here or on a worker: decode a range of frames once, then time each search on it."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from blockmatch.io.frame import ArrayPicture
from blockmatch.io.read.reader import NO_END
from blockmatch.settings import Settings
from blockmatch.stream.matching import Search
from blockmatch.stream.ranges import Part
from blockmatch.stream.reading import Origin
from blockmatch.stream.step import Step
from blockmatch.stream.totals import SCORE_RECORD, Score
from blockmatch.sweeping.machine import describe_hardware

Costs = Mapping[int, np.ndarray]  # a baseline's block costs, by frame number


class Measured(NamedTuple):
    scores: np.ndarray  # of SCORE_RECORD
    training_seconds: float
    hardware: dict[str, Any]
    costs: Costs  # empty unless this is a baseline


def decoded(part: Part) -> Part:
    """With its frames in memory, luma only."""
    frames = [
        dataclasses.replace(each, picture=ArrayPicture(each.luma, each.bit_depth)) for each in part.frames
    ]
    return part._replace(frames=frames)


def measure(settings: Settings, threads: int | None, part: Part, exact: Measured | None = None) -> Measured:
    """Search a decoded part, and score it against `exact`. Without that, this is the baseline."""

    def score(steps: tuple[Step, ...]) -> tuple[Score, np.ndarray | None]:
        (step,) = steps
        if exact is None:
            return Score.of(step, step.field.costs, step.still_mse), step.field.costs
        return Score.of(step, exact.costs[step.index]), None

    search = _on_threads([settings], threads)
    results = [result for _, result in part.match(search, score) if result]
    scores = np.array([record for record, _ in results], SCORE_RECORD)
    costs = {int(record.frame): each for record, each in results if each is not None}
    return Measured(scores, search.training_seconds[0], describe_hardware(), costs)


def measure_unsplit(compared: Sequence[Settings], threads: int | None, origin: Origin) -> list[Measured]:
    """For settings that need the whole history: a baseline and its searches together, in one pass."""

    def score(steps: Sequence[Step]) -> list[Score]:
        return [Score.of(step, steps[0].field.costs, steps[0].still_mse) for step in steps]

    search = _on_threads(compared, threads)
    with origin.open() as clip:
        rows = [row for _, row in Part(origin, range(NO_END), clip).match(search, score) if row]
    scores = np.array(rows, SCORE_RECORD).reshape(-1, len(compared)).T
    return [
        Measured(each, seconds, describe_hardware(), {})
        for each, seconds in zip(scores, search.training_seconds, strict=True)
    ]


def _on_threads(compared: Sequence[Settings], threads: int | None) -> Search:
    return Search(*(dataclasses.replace(settings, threads=threads) for settings in compared))
