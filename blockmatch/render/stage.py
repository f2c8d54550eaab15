"""How a stage plugs into the path from frames in to frames out.

A stage is a generator from frames to frames, which hands its heavy work to `job.map`:

    class Blend(Stage):
        def run(self, frames, job):
            def blend(around):
                planes = zip(*map(channels_of, (*around.before, around.current)))
                means = [np.mean(each, axis=0).astype(each[0].dtype) for each in planes]
                return with_channels(around.current, means)

            yield from job.map(blend, neighbourhoods(frames, before=2))
            job.summary.append("Blended each frame with the two before it")

    Video(source, Blend(), threads=4, frames="0:100").save("out.mp4")
"""

import contextlib
import itertools
import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from typing import Generic, NamedTuple, TypeVar

from blockmatch.errors import InputError
from blockmatch.io.frame import Frame
from blockmatch.render.source import Feed
from blockmatch.stream.threads import Item, Pool, Result
from blockmatch.util.memory import check_memory, usable_cores

Neighbour = TypeVar("Neighbour")

_BYTES_IN_FLIGHT = 300_000_000  # however many cores there are


class Stage(ABC):
    """It checks its settings when it is made. A video may be read again, so `run` keeps its own state."""

    slowdown = Fraction(1)  # how many times as long as its input the output lasts; sound is kept only at 1
    bytes_per_pixel = 40  # what an item takes while `job.map` works on it, which limits how many run at once

    def rate(self, source_rate: Fraction) -> Fraction:
        """The output's frames per second. It is asked before the work, and may refuse the source's rate."""
        return source_rate

    @abstractmethod
    def run(self, frames: Iterator[Frame], job: "Job") -> Iterator[Frame]:
        """Yield frames with rising times, holding only a bounded number.

        There is at least one input frame, and all have the same size, depth and channels. Lost frames leave
        gaps in `index` beyond `every`. If the rate or the length changes, the output is numbered afresh.
        """


class Job(contextlib.ExitStack):
    """One pass of a stage over its input."""

    def __init__(self, feed: Feed, stage: Stage, threads: int | None) -> None:
        super().__init__()
        self.rate, self.frame_count = feed.rate, feed.frame_count  # the input's; the count is an estimate
        self.can_read_again = feed.can_reopen
        self.summary: list[str] = []  # lines for the user, to which the stage adds
        self._frames = self.enter_context(contextlib.closing(feed.frames()))
        self._feed, self._ahead = feed, deque[Frame]()
        self._first = self.opening(1)[0]
        fitting = max(1, _BYTES_IN_FLIGHT // (stage.bytes_per_pixel * self._first.luma.size))
        self._at_once = min(threads or usable_cores(), fitting)
        self._pool = self.enter_context(Pool(self._at_once))

    def frames(self) -> Iterator[Frame]:
        while self.opening(1):
            yield self._ahead.popleft()

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """`work(item)` in order, on threads. Items are drawn lazily on the caller's, so calls can chain."""
        return self._pool.map(work, items, lambda _: self._at_once)

    def opening(self, count: int) -> list[Frame]:
        """A look at the next frames, which stay in memory until `run` takes them. Any input allows it."""
        self._ahead.extend(itertools.islice(self._frames, max(0, count - len(self._ahead))))
        return list(self._ahead)[:count]

    def frame_at(self, index: int) -> Frame:
        """A frame by its number in the whole clip. Ask before taking frames, as a pipe cannot go back."""
        if index == (first := self._first).index:
            return first
        if self.can_read_again:
            with contextlib.closing(self._feed.frames(frames=(index, index + 1), every=None)) as frames:
                return next(frames)
        count = math.ceil((index - first.index) / first.every) + 1
        check_memory(count * 4 * first.luma.nbytes, f"holding this input up to frame {index}", "give a file")
        for frame in self.opening(max(count, 1)):
            if frame.index == index:
                return frame
        raise InputError(
            f"{self._feed.name} can be read only once, and frame {index} is not among those read"
        )

    def again(self) -> Iterator[Frame]:
        """A separate pass over the same frames, such as for a mean. It needs `can_read_again`."""
        return self._feed.frames()


class Neighbourhood(NamedTuple, Generic[Neighbour]):
    """Both sides are nearest first, and shorter at the ends of the clip."""

    current: Neighbour
    before: tuple[Neighbour, ...]
    after: tuple[Neighbour, ...]


def neighbourhoods(
    items: Iterable[Neighbour], before: int = 0, after: int = 0
) -> Iterator[Neighbourhood[Neighbour]]:
    """Each item, be it a frame or what a `job.map` made of one, with those around it."""
    items, past = iter(items), deque[Neighbour](maxlen=before)
    ahead = deque(itertools.islice(items, after))
    while True:
        ahead.extend(itertools.islice(items, 1))
        if not ahead:
            return
        current = ahead.popleft()
        yield Neighbourhood(current, tuple(past), tuple(ahead))
        past.appendleft(current)
