"""The work of a sweep, here or on a worker: decode a range of frames once, then time each search on it."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from blockmatch.io.frame import ArrayPicture, ConvertedPicture, Frame, Picture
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


def decoded(part: Part, yuv: bool = False) -> Part:
    """With its frames in memory: their luma, and with `yuv` their chroma."""

    def kept(frame: Frame) -> Picture:
        if yuv:  # nothing asks a sweep's frames for RGB
            return ConvertedPicture(np.empty((0, 0, 3), np.uint8), frame.picture.chroma())
        return ArrayPicture(frame.luma, frame.bit_depth)

    return part._replace(frames=[dataclasses.replace(each, picture=kept(each)) for each in part.frames])


def _score(step: Step, exact_costs: np.ndarray, still_mse: float, yuv: bool) -> Score:
    score = Score.of(step, exact_costs, still_mse)
    return score.with_chroma(step.predicted_planes(), step.matched[0]) if yuv else score


def measure(
    settings: Settings, threads: int | None, part: Part, exact: Measured | None = None, yuv: bool = False
) -> Measured:
    """Search a decoded part, and score it against `exact`. Without that, this is the baseline."""

    def score(steps: tuple[Step, ...]) -> tuple[Score, np.ndarray | None]:
        (step,) = steps
        if exact is None:
            return _score(step, step.field.costs, step.still_mse, yuv), step.field.costs
        return _score(step, exact.costs[step.index], math.nan, yuv), None

    search = _on_threads([settings], threads)
    results = [result for _, result in part.match(search, score) if result]
    scores = np.array([record for record, _ in results], SCORE_RECORD)
    costs = {int(record.frame): each for record, each in results if each is not None}
    return Measured(scores, search.training_seconds[0], describe_hardware(), costs)


def measure_unsplit(
    compared: Sequence[Settings], threads: int | None, origin: Origin, yuv: bool = False
) -> list[Measured]:
    """For settings that need the whole history: a baseline and its searches together, in one pass."""

    def score(steps: Sequence[Step]) -> list[Score]:
        return [_score(step, steps[0].field.costs, steps[0].still_mse, yuv) for step in steps]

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
