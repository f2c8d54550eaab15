"""Working on one range of a clip's frames, with the results that a pass over the whole clip gives there."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from blockmatch.errors import SettingsError
from blockmatch.io.clip import Clip, open_clip, parse_frames
from blockmatch.io.frame import Frame
from blockmatch.settings import Settings
from blockmatch.stream.references import Task
from blockmatch.stream.run import Run, Segment
from blockmatch.stream.step import Step

Result = TypeVar("Result")

_SKIPPED: Any = object()


class Margins(NamedTuple):
    """How many frames on either side of a frame its prediction may use."""

    before: int
    after: int

    @classmethod
    def of(cls, compared: Sequence[Settings]) -> "Margins":
        before = max(2 if each.forecast else each.refs for each in compared)
        return cls(before, max(0 if each.direction == "previous" else each.refs for each in compared))


class Origin(NamedTuple):
    """A clip that can be opened again, from any folder and in another process."""

    source: Any
    reading: Mapping[str, Any]

    @classmethod
    def of(cls, source: Any, clip: Clip, reading: Mapping[str, Any]) -> "Origin":
        """`clip` is `source`, opened with `reading`."""
        if isinstance(source, np.ndarray):
            return cls(source, reading)
        if not clip.paths or isinstance(source, Clip) or not all(path.is_file() for path in clip.paths):
            raise SettingsError(
                f"{clip.name}: this job reads its input again, so it needs files or one array"
            )
        if isinstance(source, list | tuple):
            return cls([path.absolute() for path in clip.paths], reading)
        return cls(Path(source).absolute(), reading)

    def open(self, **changes: Any) -> Clip:
        return open_clip(self.source, **{**self.reading, **changes})

    def frame_at(self, index: int) -> Frame:
        with self.open(frames=(index, index + 1)) as clip:
            return next(clip)

    @contextmanager
    def open_at(self, start: int, before: int) -> Iterator[tuple[Clip, Iterator[Frame]]]:
        """The frames from `start` on, led by the `before` frames that precede it, and their clip."""
        first, stop = parse_frames(self.reading.get("frames"))
        reach = before
        while True:
            lowest = max(first, start - reach)
            with self.open(frames=(lowest, stop)) as clip:
                lead: deque[Frame] = deque(maxlen=before)
                while (frame := next(clip, None)) is not None and frame.index < start:
                    lead.append(frame)
                if len(lead) == before or lowest == first:
                    yield clip, itertools.chain(lead, [frame] if frame else [], clip)
                    return
            reach *= 4  # damage has left a gap in the numbers


def up_to(frames: Iterable[Frame], stop: int, after: int) -> Iterator[Frame]:
    """The frames before `stop` and `after` more, or one more, which shows that the clip goes on."""
    for frame in frames:
        yield frame
        if frame.index >= stop and (after := after - 1) <= 0:
            return


def extend_segments(segments: list[Segment], frame: Frame) -> None:
    """Start a new segment if the frame's size or depth calls for one."""
    segment = Segment(frame.index, frame.luma.shape[1], frame.luma.shape[0], frame.bit_depth)
    if not segments or segments[-1][1:] != segment[1:]:
        segments.append(segment)


def problems_of(clip: Clip) -> list[str]:
    """Without the clip's name, which is an absolute path once it has been reopened."""
    return [line.removeprefix(f"{clip.name}: ") for line in clip.problems]


class RangeRun(Run):
    """Predicts only the `owned` frames, which may be none. `frames` also holds their margins.

    `frame_at` supplies a fixed frame, or the first frame to train on.
    """

    def __init__(
        self, frames: Iterable[Frame], compared: Sequence[Settings], owned: range,
        frame_at: Callable[[int], Frame], model: Any = None,
    ) -> None:  # fmt: skip
        super().__init__(frames, compared, model=model)
        self._owned, self._fetch = owned, frame_at

    def map(self, finish: Callable[[tuple[Step, ...]], Result]) -> Iterator[Result]:
        return (result for result in super().map(finish) if result is not _SKIPPED)

    def _work(
        self, finish: Callable[[tuple[Step, ...]], Result]
    ) -> Iterator[tuple[Callable[[], Result], int]]:
        yield lambda: _SKIPPED, 1  # so that a range with nothing to predict is no error
        yield from super()._work(finish)

    def _run(self, task: Task, *rest: Any, **named: Any) -> Any:  # type: ignore[override]
        return super()._run(task, *rest, **named) if task.current.frame.index in self._owned else _SKIPPED

    def _can_reopen(self) -> bool:
        return True

    def _frame_at(self, index: int, first: Frame) -> Frame:
        return first if index == first.index else self._fetch(index)
