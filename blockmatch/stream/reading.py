"""The first stage: opening a clip, perhaps again, and noting what its frames show."""

import itertools
import os
import warnings
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from blockmatch.errors import DamageWarning, SettingsError
from blockmatch.io.clip import Clip, Reading, chosen_frames, open_clip, parse_frames
from blockmatch.io.frame import Frame
from blockmatch.settings import SearchOptions


class Options(SearchOptions, Reading, total=False):
    """The keywords of every function that reads a clip and searches it."""


def split_options(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options for reading, and those for the search."""
    search = dict(options)
    return {name: search.pop(name) for name in Reading.__annotations__ if name in search}, search


def warn_of(lines: Iterable[str]) -> None:
    for line in lines:
        warnings.warn(line, DamageWarning, stacklevel=3)


class Segment(NamedTuple):
    """Frames in a row with one size and depth."""

    first_frame: int
    width: int
    height: int
    bit_depth: int


@dataclass
class ClipInfo:
    """What reading has shown so far. Its lines leave out the clip's name, which varies with the path."""

    frames_read: int = 0
    segments: list[Segment] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    largest_sample: int | None = None
    has_ended: bool = False

    def counting(self, frames: Iterable[Frame], clip: Clip, owned: range | None = None) -> Iterator[Frame]:
        """Pass on `frames`, which come from `clip`, and count those that are `owned`."""
        goes_on = False
        for frame in frames:
            if owned is None or frame.index in owned:
                self.frames_read += 1
                height, width = frame.luma.shape
                self._add_segment(Segment(frame.index, width, height, frame.bit_depth))
            goes_on = owned is not None and frame.index >= owned.stop
            self._copy_lines(clip)
            yield frame
        self._copy_lines(clip)
        self.has_ended = not goes_on

    def extend(self, later: "ClipInfo") -> None:
        """Add what the next range of frames showed."""
        self.frames_read += later.frames_read
        for segment in later.segments:
            self._add_segment(segment)
        self.problems = list(dict.fromkeys(self.problems + later.problems))
        self.has_ended = later.has_ended
        if (later.largest_sample or 0) >= (self.largest_sample or 0):  # a note may quote it
            self.notes, self.largest_sample = later.notes, later.largest_sample

    def _add_segment(self, segment: Segment) -> None:
        if not self.segments or self.segments[-1][1:] != segment[1:]:
            self.segments.append(segment)

    def _copy_lines(self, clip: Clip) -> None:
        self.problems = [line.removeprefix(f"{clip.name}: ") for line in clip.problems]
        self.notes = [line.removeprefix(f"{clip.name}: ") for line in clip.notes]
        self.largest_sample = clip.largest_sample


class Origin:
    """How to open a clip again, from any folder and in another process. Pipes and iterators cannot be."""

    def __init__(self, source: Any, clip: Clip, reading: Mapping[str, Any]) -> None:
        """`clip` is `source`, opened with `reading`."""
        self.name, self.reading = clip.name, dict(reading)
        self.every = clip.every
        self._opening: dict[str, Any] = self.reading | {"mask": clip.mask}  # workers need not find its file
        self._fetched: dict[int, Frame] = {}
        self.source, self.can_reopen = source, clip.can_reopen
        if clip.paths and self.can_reopen:
            is_list = isinstance(source, list | tuple)
            self.source = [Path(os.fsdecode(each)).absolute() for each in (source if is_list else [source])]

    def require_reopening(self) -> None:
        if not self.can_reopen:
            raise SettingsError(
                f"{self.name}: this job reads its input again, so it needs files or one array"
            )

    def open(self, **changes: Any) -> Clip:
        return open_clip(self.source, **self._opening | changes)

    def frame_at(self, index: int, at_hand: Frame | None = None) -> Frame:
        """A frame to match against or to train on, which may lie outside the range being read."""
        if at_hand and at_hand.index == index:
            return at_hand
        if not self.can_reopen:
            raise SettingsError(
                f"this input can be read only once, so its fixed frame {index} is out of reach"
            )
        if index not in self._fetched:
            with self.open(frames=(index, index + 1), every=None) as clip:
                self._fetched[index] = next(clip)
        return self._fetched[index]

    @contextmanager
    def open_at(self, start: int, before: int, **changes: Any) -> Iterator[tuple[Clip, Iterator[Frame]]]:
        """The frames from `start` on, led by the `before` frames that precede it, and their clip."""
        frames = self.reading.get("frames")
        first, stop = parse_frames(None if chosen_frames(frames) else frames)
        reach = before * self.every
        while True:
            lowest = max(first, start - reach)
            with self.open(frames=(lowest, stop), **changes) as clip:
                lead: deque[Frame] = deque(maxlen=before)
                while (frame := next(clip, None)) is not None and frame.index < start:
                    lead.append(frame)
                if len(lead) == before or lowest == first:
                    yield clip, itertools.chain(lead, [frame] if frame else [], clip)
                    return
            reach *= 4  # damage has left a gap in the numbers
