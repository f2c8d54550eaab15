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

Item = TypeVar("Item")
Result = TypeVar("Result")
Finish = Callable[[tuple[Step, ...]], Result]


class Pool:
    """For a `with` block, at whose end no thread is left."""

    def __init__(self, threads: int | None) -> None:
        self.cancelled = threading.Event()
        self._pool = ThreadPoolExecutor(threads or usable_cores(), "blockmatch")  # starts none yet

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self.cancelled.set()
        self._pool.shutdown(wait=kind is not KeyboardInterrupt, cancel_futures=True)

    def map(
        self, work: Callable[[Item], Result], items: Iterable[Item], at_once: Callable[[Item], int]
    ) -> Iterator[Result]:
        """`work(item)` in order. `at_once` says how many items like one may run together."""
        pending: deque[Future[Result]] = deque()
        for item in items:
            if not pending and at_once(item) == 1:
                yield work(item)
                continue
            pending.append(self._pool.submit(work, item))
            while pending and (len(pending) > at_once(item) or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


class Threads:
    """A `Pool` for the tasks of a matcher."""

    def __init__(self, matcher: Matcher) -> None:
        self._matcher, self._pool = matcher, Pool(matcher.compared[0].threads)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._pool.__exit__(*failure)

    def map(self, finish: Finish[Result], tasks: Iterable[Task]) -> Iterator[tuple[Frame, Result | None]]:
        """Each task's frame in order, with `finish(steps)`, or None if it has no references."""

        def work(task: Task) -> tuple[Frame, Result | None]:
            steps = self._matcher.steps(task, self._pool.cancelled) if task.references else None
            return task.current.frame, finish(steps) if steps else None

        return self._pool.map(work, tasks, lambda task: task.at_once if task.references else 1)
