"""What the readers of stacks share: frames in any order, their times, and a count of those lost."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cached_property

import numpy as np

from blockmatch.errors import BlockmatchError
from blockmatch.io.frame import StoredFrame
from blockmatch.io.read.axes import Layout
from blockmatch.io.read.reader import Reader, cause_of, list_some


class Stack(Reader):
    """A file whose frames can each be read alone."""

    takes_selection = True
    frame_count: int  # those that are there; `stated_count` is more if the end is missing
    stated_count: int
    layout: Layout
    stated_depth: int | None = None
    ends_early = False  # by a number of frames that no header gives
    frame_times: Sequence[float] = ()  # if each frame has its own

    def __init__(self) -> None:
        self._lost: list[str] = []
        self._endings: list[str] = []
        self._notes: list[str] = []

    @abstractmethod
    def read(self, index: int, channel: int | None = None) -> np.ndarray:
        """Return an upright (H, W) or (H, W, C) picture. Any foreign exception means that it is lost."""

    def frames(self, start: int, stop: int) -> Iterator[StoredFrame]:
        for index in self.wanted(start, min(stop, self.frame_count)):
            if self.cancelled:
                return
            try:
                samples, *extras = (self.read(index, each) for each in (None, *self.layout.extras))
            except BlockmatchError:
                raise
            except Exception as error:  # each codec has its own exceptions
                self._lost.append(f"{index} ({cause_of(error)})")
                continue
            yield StoredFrame(
                index, *self.times(index), samples, self._credible_depth, tuple(extras), self.frame_axes
            )
        if self.frame_count < min(stop, total := self.stated_count):
            self._endings.append(
                f"is cut short: {total - self.frame_count} of its {total} frames are missing"
            )
        elif self.ends_early and stop > self.frame_count:
            self._endings.append(f"is cut short; anything after frame {self.frame_count - 1} is lost")

    @property
    def frame_axes(self) -> str:
        """Only the place of the channels, since a file's colour and axes of length one are its format's."""
        return self.layout.frame_axes.replace("1", "") if self.layout.extras else ""

    @cached_property
    def _credible_depth(self) -> int | None:
        """The stated depth, unless the first frame belies it, as when 12 bits are stored at the top of 16."""
        if not self.stated_depth or self.stated_depth >= 16:
            return None
        depth = max(8, self.stated_depth)
        try:
            first = self.read(0)
        except Exception:  # reported where that frame is wanted
            return depth
        if first.dtype.kind not in "ui" or first.itemsize == 1:
            return None
        if first.max() < 1 << depth:
            return depth
        self._notes.append(f"the header says {self.stated_depth} bits, but the samples are larger")
        return None

    def set_timing(self, interval: float | None, times: Sequence[float] = ()) -> None:
        """Take the seconds between frames and the times of the first frames, where they make sense."""
        steps = np.diff(times)
        if len(steps) and np.isfinite(steps).all() and (steps > 0).all():
            self.frame_times = [time - times[0] for time in times]
            interval = float(np.median(steps))
        if interval and 1e-12 < interval < 1e12:
            # Headers round: 0.0333333 means 30 frames a second.
            ratio = Fraction(max(interval, 1 / interval)).limit_denominator(1001)
            self.rate = ratio if interval < 1 else 1 / ratio

    def times(self, index: int) -> tuple[float, float]:
        if not (known := self.frame_times):
            return super().times(index)
        if index + 1 < len(known):
            return known[index], known[index + 1] - known[index]
        since_last, duration = super().times(index + 1 - len(known))
        return known[-1] + since_last, duration

    def problems(self) -> list[str]:
        lost = [f"is damaged: cannot read frame {list_some(self._lost, 2)}"] if self._lost else []
        return lost + self._endings

    def notes(self) -> list[str]:
        return self._notes


def is_display_table(colours: np.ndarray) -> bool:
    """Whether an (N, 3) table is a smooth ramp that tints intensities, rather than a list of colours."""
    steps = np.abs(np.diff(colours.astype(np.int64), axis=0))
    return len(colours) > 256 or bool(steps.max(initial=0) * 12 <= colours.max())


def look_up(indexes: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """Return 8-bit RGB. Tables have 16-bit entries, which some writers fill only up to 255."""
    return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)[indexes.astype(np.intp)]
