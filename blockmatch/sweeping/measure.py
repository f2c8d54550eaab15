"""The work of a sweep, here or on a worker: decode a range of frames once, then time each search on it."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from blockmatch.io.clip import Clip
from blockmatch.io.frame import ArrayPicture, Frame
from blockmatch.kernels.core.clock import work_clock
from blockmatch.search.prepared import PreparedFrame
from blockmatch.search.stages import check_shape, is_trained, train_model
from blockmatch.settings import Settings
from blockmatch.stream.ranges import Margins, Origin, RangeRun, extend_segments, problems_of, up_to
from blockmatch.stream.run import Run, Segment
from blockmatch.stream.step import Step
from blockmatch.sweeping.machine import describe_hardware
from blockmatch.sweeping.scores import FRAME_SCORE, score_frame

Costs = Mapping[int, np.ndarray]  # a baseline's block costs, by frame number

_REHEARSAL_SHAPE = (3, 64, 64)


class Facts(NamedTuple):
    """What reading a range showed. `segments` starts with the one that its first frame is in."""

    frames_read: int
    segments: list[Segment]
    problems: list[str]
    is_last: bool


@dataclass(eq=False)
class Stretch:
    """A decoded range with its margins, luma only."""

    owned: range
    frames: list[Frame]
    facts: Facts
    anchors: dict[int, Frame]  # frames from elsewhere in the clip, to match against or to train on

    def frame_at(self, origin: Origin, index: int) -> Frame:
        if index not in self.anchors:
            held = (frame for frame in self.frames if frame.index == index)
            self.anchors[index] = next(held, None) or _luma_only(origin.frame_at(index))
        return self.anchors[index]

    def __sizeof__(self) -> int:  # Dask weighs this before it moves a stretch
        return sum(frame.luma.nbytes for frame in self.frames)


class Measured(NamedTuple):
    scores: np.ndarray  # of FRAME_SCORE
    training_seconds: float
    hardware: dict[str, Any]
    costs: Costs  # empty unless this is a baseline


def _luma_only(frame: Frame) -> Frame:
    return dataclasses.replace(frame, picture=ArrayPicture(frame.luma, frame.bit_depth))


def read_stretches(origin: Origin, owned: range, margins: Margins) -> Generator[Stretch, None, None]:
    """The range `owned`, then those of the same length that follow, in one pass of the decoder."""
    anchors: dict[int, Frame] = {}
    with origin.open_at(owned.start, margins.before) as (clip, frames):
        carried: list[Frame] = []
        while True:
            source = itertools.chain(carried, map(_luma_only, frames))
            carried = list(up_to(source, owned.stop, margins.after))
            facts = _facts_of(clip, carried, owned)
            yield Stretch(owned, carried, facts, anchors)
            if facts.is_last:
                return
            owned = range(owned.stop, owned.stop + len(owned))
            carried = carried[max(0, sum(frame.index < owned.start for frame in carried) - margins.before) :]


def read_stretch(owned: range, margins: Margins, origin: Origin) -> Stretch:
    with origin.open_at(owned.start, margins.before) as (clip, frames):
        needed = list(map(_luma_only, up_to(frames, owned.stop, margins.after)))
    return Stretch(owned, needed, _facts_of(clip, needed, owned), {})


def _facts_of(clip: Clip, frames: Sequence[Frame], owned: range) -> Facts:
    own = [frame for frame in frames if frame.index in owned]
    segments: list[Segment] = []
    for frame in own:
        extend_segments(segments, frame)
    return Facts(len(own), segments, problems_of(clip), not frames or frames[-1].index < owned.stop)


def measure(
    settings: Settings, threads: int | None, origin: Origin, stretch: Stretch, exact: Measured | None = None
) -> Measured:
    """Search a stretch, and score it against `exact`. Without that, this is the baseline."""
    if stretch.frames:
        _rehearse_for(settings, stretch.frames[0])
    frame_at = functools.partial(stretch.frame_at, origin)
    model, training_seconds = _train(settings, frame_at)

    def score(steps: tuple[Step, ...]) -> tuple[tuple[float, ...], np.ndarray | None]:
        (step,) = steps
        if exact is None:
            return score_frame(step, step.field.costs, step.still_mse), step.field.costs
        return score_frame(step, exact.costs[step.index]), None

    threaded = dataclasses.replace(settings, threads=threads)
    with RangeRun(stretch.frames, [threaded], stretch.owned, frame_at, model) as run:
        results = list(run.map(score))
    scores = np.array([record for record, _ in results], FRAME_SCORE)
    costs = {int(record[0]): each for record, each in results if each is not None}
    return Measured(scores, training_seconds, describe_hardware(), costs)


def measure_unsplit(compared: Sequence[Settings], threads: int | None, origin: Origin) -> list[Measured]:
    """For settings that need the whole history: a baseline and its searches together, in one pass."""

    def score(steps: Sequence[Step]) -> np.ndarray:
        exact = steps[0]
        return np.array(
            [score_frame(step, exact.field.costs, exact.still_mse) for step in steps], FRAME_SCORE
        )

    first = origin.frame_at(0)
    for settings in compared:
        _rehearse_for(settings, first)
    threaded = [dataclasses.replace(settings, threads=threads) for settings in compared]
    reading = {name: value for name, value in origin.reading.items() if name != "threads"}
    with Run(origin.source, threaded, **reading) as run:
        scores = np.stack(list(run.map(score)), axis=1)
    return [
        Measured(each, seconds, describe_hardware(), {})
        for each, seconds in zip(scores, run.training_seconds, strict=True)
    ]


def _train(settings: Settings, frame_at: Callable[[int], Frame]) -> tuple[Any, float]:
    if not is_trained(settings):
        return None, 0.0
    teacher = frame_at(0)
    check_shape(settings, *teacher.luma.shape)
    started = work_clock()
    model = train_model(PreparedFrame(teacher.luma, teacher.bit_depth, settings.block), settings)
    return model, work_clock() - started


def _rehearse_for(settings: Settings, frame: Frame) -> None:
    check_shape(settings, *frame.luma.shape)  # before anything is compiled in vain
    _rehearse(settings, frame.bit_depth)


@functools.lru_cache(maxsize=256)
def _rehearse(settings: Settings, bit_depth: int) -> None:
    """Search a tiny clip, so that imports and tables made on first use are not charged to a timed frame."""
    dtype = np.uint8 if bit_depth == 8 else np.uint16
    noise = np.random.default_rng(0).integers(0, 1 << bit_depth, _REHEARSAL_SHAPE).astype(dtype)
    with Run(noise, [dataclasses.replace(settings, fixed_frame=None, threads=1)], bit_depth=bit_depth) as run:
        list(run)
