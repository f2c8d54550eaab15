"""Running tasks on threads. The caller's thread decodes and each worker takes a whole frame."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self, TypeVar

from blockmatch.io.frame import Frame
from blockmatch.stream.matching import Matcher
from blockmatch.stream.references import Task
from blockmatch.stream.step import Step
from blockmatch.util.memory import usable_cores

Result = TypeVar("Result")
Finish = Callable[[tuple[Step, ...]], Result]


class Threads:
    """For a `with` block, at whose end no thread is left."""

    def __init__(self, matcher: Matcher) -> None:
        self._matcher, self._cancelled = matcher, threading.Event()
        self._pool = ThreadPoolExecutor(
            matcher.compared[0].threads or usable_cores(), "blockmatch"
        )  # starts none yet

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self._cancelled.set()
        self._pool.shutdown(wait=kind is not KeyboardInterrupt, cancel_futures=True)

    def map(self, finish: Finish[Result], tasks: Iterable[Task]) -> Iterator[tuple[Frame, Result | None]]:
        """Each task's frame in order, with `finish(steps)`, or None if it has no references."""

        def work(task: Task) -> tuple[Frame, Result | None]:
            steps = self._matcher.steps(task, self._cancelled) if task.references else None
            return task.current.frame, finish(steps) if steps else None

        pending: deque[Future[tuple[Frame, Result | None]]] = deque()
        for task in tasks:
            if not pending and (task.at_once == 1 or not task.references):
                yield work(task)
                continue
            pending.append(self._pool.submit(work, task))
            while pending and (len(pending) > task.at_once or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
