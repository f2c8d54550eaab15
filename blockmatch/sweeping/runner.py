"""Getting a sweep done by an executor: a task decodes a range, and one for each search uses its frames."""

import contextlib
import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from blockmatch.errors import InputError, SettingsError
from blockmatch.settings import Settings
from blockmatch.stream.ranges import Executor, Parts
from blockmatch.sweeping.clip_job import ClipJob
from blockmatch.sweeping.measure import Measured, decoded, measure, measure_unsplit


@contextlib.contextmanager
def noting_failure(job: ClipJob, settings: Settings | None = None) -> Iterator[None]:
    """A clip that cannot be read, or a search that does not suit it, must not stop the others."""
    try:
        yield
    except (InputError, SettingsError, MemoryError) as error:
        job.fail(error, settings)


class Decoded(NamedTuple):
    """A range of frames that the executor still holds."""

    owned: range
    part: Any  # a future


class Runner:
    def __init__(
        self, executor: Executor, threads: int | None, on_progress: Callable[[ClipJob], None], yuv: bool
    ) -> None:
        self._executor, self._on_progress, self._yuv = executor, on_progress, yuv
        self._threads = 1 if executor.is_remote else threads
        self._turns, self._expected_ranges = itertools.count(), 0
        # What to do once a future is finished, in order. One with no future waits only for its turn.
        self._pending: deque[tuple[Any, Callable[[], None]]] = deque()

    def search(
        self, jobs: Sequence[ClipJob], when_searched: Callable[[ClipJob, Decoded | None], None]
    ) -> None:
        """`when_searched` gets each job in turn, with its last range, and may `run` more."""
        self._expected_ranges = sum(job.expected_ranges for job in jobs)
        splits = map(self._split, jobs)
        begun = deque(itertools.islice(splits, self._executor.slots - 1))
        for job in jobs:
            begun.extend(itertools.islice(splits, 1))
            self._search_clip(job, begun.popleft(), when_searched)
        self._collect()

    def run(
        self, job: ClipJob, call: Callable[..., Any], use: Callable[[Any], None], part: Any = None,
        settings: Settings | None = None,
    ) -> None:  # fmt: skip
        """`use` what `call` makes of a decoded part, or else of the job's origin, before `search` ends."""
        self._await(self._executor.submit(call, part or self._executor.share(job.origin)), job, settings, use)

    def _collect(self, most_left: float = 0) -> None:
        """Take in what is finished, in order, and wait until no more than `most_left` tasks remain."""
        while self._pending:
            future, take_in = self._pending[0]
            if len(self._pending) <= most_left and future and not future.done():
                return
            self._pending.popleft()
            take_in()

    def _await(
        self, future: Any, job: ClipJob, settings: Settings | None, use: Callable[[Any], None]
    ) -> None:
        def take_in() -> None:
            with noting_failure(job, settings):
                use(self._executor.result(future))
            self._on_progress(job)

        self._pending.append((future, take_in))
        self._collect(math.inf)

    def _split(self, job: ClipJob) -> Parts:
        # Here, always from the start: only a whole pass knows all that damage has cost.
        ranges = job.ranges(only_due=self._executor.is_remote or next(job.ranges(), None) is None)
        decode = partial(decoded, yuv=self._yuv)
        return self._executor.split(job.origin, ranges, job.plan, decode, job.expected_end)

    def _search_clip(
        self, job: ClipJob, parts: Parts, when_searched: Callable[[ClipJob, Decoded | None], None]
    ) -> None:
        last = None
        with noting_failure(job), contextlib.closing(parts):
            for owned, info, part in parts:
                # A range for each worker keeps them all busy, and bounds the frames that they hold.
                self._collect(self._executor.slots * len(job.searches))
                self._executor.spread(part, next(self._turns), self._expected_ranges)
                job.note_info(owned, info)
                for baseline, members in job.to_do(owned).items():
                    self._search_family(job, owned, baseline, members, part)
                last = Decoded(owned, part) if info.has_ended else None
                del part  # or it would stay in memory beside the next
        for baseline, members in job.to_do(None).items():
            compared = [baseline, *members]
            measure_all = partial(measure_unsplit, compared, self._threads, yuv=self._yuv)
            self.run(job, measure_all, partial(_note_unsplit, job, compared), settings=baseline)
        self._pending.append((None, partial(when_searched, job, last)))
        self._collect(math.inf)

    def _search_family(
        self, job: ClipJob, owned: range, baseline: Settings, members: Sequence[Settings], part: Any
    ) -> None:
        def note(settings: Settings, measured: Measured) -> None:
            job.note(settings, owned, measured)
            if settings is [baseline, *members][-1]:
                job.drop_costs(baseline, owned)

        def search(settings: Settings, *exact: Any) -> Any:
            future = self._executor.submit(
                partial(measure, settings, self._threads, yuv=self._yuv), part, *exact, priority=not exact
            )
            self._await(future, job, settings, partial(note, settings))
            return future

        saved = job.saved_baseline(baseline, owned)
        exact = self._executor.share(saved) if saved else search(baseline)
        for settings in members:
            search(settings, exact)


def _note_unsplit(job: ClipJob, compared: Sequence[Settings], results: Sequence[Measured]) -> None:
    for settings, measured in zip(compared, results, strict=True):
        job.note(settings, None, measured)
