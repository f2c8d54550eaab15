"""What every way of writing a whole clip's frames shares."""

import contextlib
from abc import ABC, abstractmethod
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple, Self

from blockmatch.errors import SettingsError
from blockmatch.io.frame import Frame
from blockmatch.io.read.reader import PixelSize, Recording

_UNEVEN = 0.3  # of a frame's duration, by which a time may stray from a steady rate


class Saving(NamedTuple):
    """What is known before the work. `first` is the original source's first frame."""

    first: Frame
    rate: Fraction
    frame_count: int | None
    recording: Recording | None
    pixel_size: PixelSize | None
    is_slowed: bool
    has_given_depth: bool
    quality: int | None

    @property
    def is_colour(self) -> bool:
        first = self.first
        return "S" in first.form.axes if first.form else len(first.planes()) == 3

    def refusal(self, container: str, advice: str) -> SettingsError:
        first, form = self.first, self.first.form
        held = f"{form.dtype.name} samples" if form and form.mapping else f"{first.bit_depth}-bit samples"
        if first.extras and not self.is_colour:
            held = f"{len(first.extras) + 1} channels"
        return SettingsError(f"{container} cannot hold {held}; {advice}")


class ClipWriter(contextlib.ExitStack, ABC):
    """Construction checks the output and leaves nothing on disk. `notes` say what it could not keep."""

    keeps_times = keeps_hdr = False

    def __init__(self, saving: Saving, paths: list[Path]) -> None:
        super().__init__()
        self.paths, self.notes, self._saving = paths, list[str](), saving
        self._due: float | None = None

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as opened:
            self._open(opened)
            self.push(opened.pop_all())
        return self

    def write(self, frame: Frame) -> None:
        interval = float(1 / self._saving.rate)
        due = frame.time if self._due is None else self._due
        if abs(frame.time - due) > _UNEVEN * interval and not self.keeps_times:
            self._note("the frames are not evenly spaced, and this output keeps only their order")
        if frame.colour.is_hdr and not self.keeps_hdr:
            self._note("the samples are HDR, and this output has no place for its tags; .mp4 and .mkv do")
        self._due = due + interval
        self._write(frame)

    def _note(self, line: str) -> None:
        if line not in self.notes:
            self.notes.append(line)

    @abstractmethod
    def _open(self, opened: contextlib.ExitStack) -> None: ...

    @abstractmethod
    def _write(self, frame: Frame) -> None: ...
