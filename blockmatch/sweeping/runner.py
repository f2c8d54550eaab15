"""Getting a sweep done by an executor: a task decodes a range, and one for each search uses its frames."""

import contextlib
import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from blockmatch.errors import InputError, SettingsError
from blockmatch.settings import Settings
from blockmatch.stream.ranges import Executor
from blockmatch.sweeping.clip_job import ClipJob
from blockmatch.sweeping.measure import Measured, decoded, measure, measure_unsplit


@contextlib.contextmanager
def noting_failure(job: ClipJob, settings: Settings | None = None) -> Iterator[None]:
    """A clip that cannot be read, or a search that does not suit it, must not stop the others."""
    try:
        yield
    except (InputError, SettingsError, MemoryError) as error:
        job.fail(error, settings)


class Runner:
    def __init__(
        self, executor: Executor, threads: int | None, on_progress: Callable[[ClipJob], None], yuv: bool
    ) -> None:
        self._executor, self._on_progress, self._yuv = executor, on_progress, yuv
        self._threads = 1 if executor.is_remote else threads
        self._pending: deque[tuple[Any, ClipJob, Settings | None, Callable[[Any], None]]] = deque()

    def search(self, jobs: Sequence[ClipJob]) -> None:
        for job in jobs:
            self._search_ranges(job)
            for baseline, members in job.to_do(None).items():
                compared = [baseline, *members]
                self.run_on_origin(
                    job,
                    partial(measure_unsplit, compared, self._threads, yuv=self._yuv),
                    partial(_note_unsplit, job, compared),
                    baseline,
                )
        self.collect()

    def run_on_origin(
        self,
        job: ClipJob,
        call: Callable[..., Any],
        use: Callable[[Any], None],
        settings: Settings | None = None,
    ) -> None:
        """`use` what `call` makes of the job's origin, by the end of `collect`."""
        self._await(self._executor.submit(call, self._executor.share(job.origin)), job, settings, use)

    def collect(self, most_left: float = 0) -> None:
        """Take in what is finished, in order, and wait until no more than `most_left` tasks remain."""
        while self._pending and (len(self._pending) > most_left or self._pending[0][0].done()):
            future, job, settings, use = self._pending.popleft()
            with noting_failure(job, settings):
                use(self._executor.result(future))
            self._on_progress(job)

    def _await(
        self, future: Any, job: ClipJob, settings: Settings | None, use: Callable[[Any], None]
    ) -> None:
        self._pending.append((future, job, settings, use))
        self.collect(math.inf)

    def _search_ranges(self, job: ClipJob) -> None:
        if next(job.ranges(), None) is None:
            return
        # Here, always from the start: only a whole pass knows all that damage has cost.
        ranges = job.ranges(only_due=self._executor.is_remote)
        parts = self._executor.split(
            job.origin, ranges, job.plan, partial(decoded, yuv=self._yuv), job.expected_end
        )
        with noting_failure(job), contextlib.closing(parts):
            for owned, info, part in parts:
                job.note_info(owned, info)
                for baseline, members in job.to_do(owned).items():
                    self._search_family(job, owned, baseline, members, part)
                del part  # or it would stay in memory beside the next
                self.collect(2 * self._executor.slots)  # this bounds the frames that workers hold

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
