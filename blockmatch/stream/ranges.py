"""A clip in ranges of frames, each with the results that a pass over the whole clip gives there."""

import itertools
import operator
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from functools import partial
from typing import Any, NamedTuple

from blockmatch.io.frame import Frame
from blockmatch.stream import cluster
from blockmatch.stream.matching import Matcher
from blockmatch.stream.reading import ClipInfo, Origin
from blockmatch.stream.references import ReferencePlan
from blockmatch.stream.threads import Finish, Result, Threads


class Part(NamedTuple):
    """The frames that a range owns, between those that it needs on either side."""

    origin: Origin
    owned: range
    frames: Iterable[Frame]

    def match(self, matcher: Matcher, finish: Finish[Result]) -> Iterator[tuple[Frame, Result | None]]:
        tasks = matcher.tasks(self.frames, self.origin)
        with Threads(matcher) as threads:
            yield from threads.map(finish, (task for task in tasks if task.current.frame.index in self.owned))

    def __sizeof__(self) -> int:  # Dask weighs this before it moves a part
        return sum(frame.luma.nbytes for frame in self.frames) if isinstance(self.frames, list) else 0


# What becomes of a part as it is read. It must use up the frames.
Use = Callable[[Part], Any]
Parts = Generator[tuple[range, ClipInfo, Any], None, None]


def read_ranges(
    origin: Origin, ranges: Iterable[range], plan: ReferencePlan, use: Use, **changes: Any
) -> Parts:
    """Ranges that follow one another, in one pass of the decoder, until the clip ends."""
    if (first := next(ranges := iter(ranges), None)) is None:
        return
    recent: deque[Frame] = deque(maxlen=plan.before + max(plan.after, 1))

    def needed(frames: Iterable[Frame], stop: int) -> Iterator[Frame]:
        """At least one frame past the stop, which shows that the clip goes on."""
        after = plan.after
        for frame in frames:
            recent.append(frame)
            yield frame
            if frame.index >= stop and (after := after - 1) <= 0:
                return

    with origin.open_at(first.start, plan.before, **changes) as (clip, frames):
        for owned in itertools.chain([first], ranges):
            info, carried = ClipInfo(), [recent.popleft() for _ in range(len(recent))]
            own = info.counting(needed(itertools.chain(carried, frames), owned.stop), clip, owned)
            yield owned, info, use(Part(origin, owned, own))
            if info.has_ended:
                return


class Here:
    """The executor for this process: `submit` does the work at once."""

    slots, is_remote = 1, False

    def submit(self, call: Callable[..., Any], *futures: Any, priority: int = 0) -> Any:
        """A future of `call` on the results of `futures`."""
        future: Future[Any] = Future()
        try:
            future.set_result(call(*map(self.result, futures)))
        except Exception as error:
            future.set_exception(error)
        return future

    def share(self, value: Any) -> Any:
        return self.submit(lambda: value)

    def spread(self, future: Any, turn: int, turns: int) -> None:
        """There is nowhere to copy it to."""

    def result(self, future: Any) -> Any:
        return future.result()

    def split(
        self, origin: Origin, ranges: Iterable[range], plan: ReferencePlan, use: Use, expected_end: int | None
    ) -> Parts:
        """Each range in order, with what reading it showed and a future of what `use` made of it."""
        yield from read_ranges(origin, ranges, plan, lambda part: self.share(use(part)))


class OnCluster:
    """The same on the workers of a Dask client. Calls and results must pickle, and ranges may leave gaps."""

    is_remote = True

    def __init__(self, client: Any) -> None:
        self.submit, self.share = partial(cluster.submit, client), partial(cluster.share, client)
        self.result, self.spread, self._client = cluster.result_of, partial(cluster.spread, client), client

    @property
    def slots(self) -> int:
        return cluster.task_slots(self._client)

    def split(
        self, origin: Origin, ranges: Iterable[range], plan: ReferencePlan, use: Use, expected_end: int | None
    ) -> Parts:
        """The first range is begun at once, so that several clips can be under way."""
        origin.require_reopening()
        shared, ranges = self.share(origin), iter(ranges)
        pending: deque[tuple[range, Any, Any]] = deque()  # Dask cancels a future that nothing refers to

        def begin(count: int) -> None:
            while len(pending) < count:
                is_enough = pending and expected_end and pending[-1][0].stop >= expected_end
                if is_enough or (owned := next(ranges, None)) is None:
                    break
                read = self.submit(partial(_read_range, owned, plan, use), shared, priority=1)
                info, made = (self.submit(operator.itemgetter(n), read, priority=1) for n in (1, 2))
                pending.append((owned, info, made))

        def parts() -> Parts:
            while pending:
                begin(self.slots + 1)
                owned, info, made = pending.popleft()
                yield owned, (info := self.result(info)), made
                if info.has_ended:
                    return
                begin(1)

        begin(1)
        return parts()


def _read_range(owned: range, plan: ReferencePlan, use: Use, origin: Origin) -> tuple[range, ClipInfo, Any]:
    (read,) = read_ranges(origin, [owned], plan, use, threads=1)
    return read


Executor = Here | OnCluster


def executor_for(client: Any) -> Executor:
    return Here() if client is None else OnCluster(client)
