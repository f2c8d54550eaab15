"""A run for writing video, which must show the frames that have no prediction as well."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from blockmatch.io.frame import Frame
from blockmatch.settings import Settings
from blockmatch.stream.run import Result, Run
from blockmatch.stream.step import Step


class WholeRun(Run):
    def __init__(self, source: Any, compared: Sequence[Settings], **options: Any) -> None:
        super().__init__(source, compared, **options)
        self._waiting: deque[Frame] = deque()

    def every_frame(
        self, finish: Callable[[tuple[Step, ...]], Result]
    ) -> Iterator[tuple[Frame, Result | None]]:
        """Like `map`, but yield each frame that was read, with `finish(steps)` or else None."""
        for index, result in self.map(lambda steps: (steps[0].index, finish(steps))):
            while (frame := self._waiting.popleft()).index != index:
                yield frame, None
            yield frame, result
        while self._waiting:
            yield self._waiting.popleft(), None

    def _counted_frames(self) -> Iterator[Frame]:
        for frame in super()._counted_frames():
            self._waiting.append(frame)
            yield frame
