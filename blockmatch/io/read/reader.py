"""What every kind of input provides to `Clip`."""

import sys
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

from blockmatch.io.frame import Frame, StoredFrame

DEFAULT_RATE = Fraction(25)  # for inputs that carry no times
NO_END = sys.maxsize


class PixelSize(NamedTuple):
    """Of a calibrated stack."""

    across: float
    down: float
    unit: str


class Recording(NamedTuple):
    """What a video file holds besides its frames."""

    path: Path
    start: float  # the file's own time for frame 0, to which its sound is tied
    mastering_display: bytes = b""  # HDR's static metadata, as FFmpeg's structures
    light_level: bytes = b""


class Reader(ABC):
    """A source of frames. Its errors and problems leave out the input's name, which `Clip` adds."""

    rate = DEFAULT_RATE
    frame_count: int | None = None  # of the whole clip; from headers, so it may be an estimate
    takes_selection = False  # whether it picks the channel, series and plane itself
    other_files: tuple[Path, ...] = ()  # those that the opened file leads to
    recording: Recording | None = None
    pixel_size: PixelSize | None = None
    can_jump = False  # whether opening it again at a later frame is quicker than reading on
    # Only frames that are multiples of `every`, and among any `chosen`, are wanted. Others may be left out.
    every = 1
    chosen: list[int] | None = None
    may_lend = False  # whether a luma may be the decoder's own buffer, since nothing will write to it
    cancelled = False  # set from another thread, to end a long search for the next frame

    @abstractmethod
    def frames(self, start: int, stop: int) -> Iterator[Frame | StoredFrame]:
        """Yield the frames numbered from `start` to `stop - 1`. Called once.

        Lost frames leave a gap in the numbers.
        """

    def problems(self) -> list[str]:
        """Say what has been lost so far, one line for each kind of loss."""
        return []

    def notes(self) -> list[str]:
        """Say what else a user must know to read the results rightly, such as how samples were mapped."""
        return []

    def close(self) -> None:  # noqa: B027 (most readers hold nothing)
        """Release files and threads."""

    def wanted(self, start: int, stop: int) -> Sequence[int]:
        if self.chosen is None:
            return range(start + -start % self.every, stop, self.every)
        inside = self.chosen[bisect_left(self.chosen, start) : bisect_left(self.chosen, stop)]
        return [index for index in inside if index % self.every == 0]

    def wants(self, index: int) -> bool:
        return bool(self.wanted(index, index + 1))

    def times(self, index: int) -> tuple[float, float]:
        """Return the time and duration of a frame at a steady rate."""
        frames, seconds = self.rate.as_integer_ratio()  # far quicker than dividing by a Fraction
        return index * seconds / frames, seconds / frames


def cause_of(error: Exception) -> str:
    """Return a library's complaint as one line, without error numbers or file names."""
    return " ".join(str(getattr(error, "strerror", None) or error).split()) or type(error).__name__


def list_some(items: list[str], most: int = 5) -> str:
    """Join the first few items, and count the rest."""
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest
