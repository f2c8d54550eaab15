"""Getting a sweep's jobs done, in this process or on a Dask cluster."""

import contextlib
import functools
import operator
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from blockmatch.errors import InputError, SettingsError
from blockmatch.settings import Settings
from blockmatch.stream import cluster
from blockmatch.sweeping.clip_job import ClipJob
from blockmatch.sweeping.measure import (
    Measured,
    Stretch,
    measure,
    measure_unsplit,
    read_stretch,
    read_stretches,
)


@contextlib.contextmanager
def noting_failure(job: ClipJob, settings: Settings | None = None) -> Iterator[None]:
    """A clip that cannot be read, or a search that does not suit it, must not stop the others."""
    try:
        yield
    except (InputError, SettingsError, MemoryError) as error:
        job.fail(error, settings)


class LocalRunner:
    """One search at a time, with its frames spread over the threads."""

    def __init__(self, threads: int | None, on_progress: Callable[[ClipJob], None]) -> None:
        self._threads, self._on_progress = threads, on_progress
        self._stretch: Stretch | None = None

    def finish(self, jobs: Sequence[ClipJob]) -> Iterator[ClipJob]:
        """Yield each job once its searches are done."""
        for job in jobs:
            if job.next_to_read() is not None:
                self._search_ranges(job)
            for baseline, members in job.to_do(None).items():
                with noting_failure(job, baseline):
                    compared = [baseline, *members]
                    _note_unsplit(job, compared, measure_unsplit(compared, self._threads, job.origin))
                self._on_progress(job)
            yield job
            self._stretch = None

    def follow_up(self, job: ClipJob, call: Callable[..., Any], use: Callable[[Any], None]) -> None:
        """`use` what `call` makes of the origin of the job just yielded, and of any frames still at hand."""
        use(call(job.origin, self._stretch))

    def _search_ranges(self, job: ClipJob) -> None:
        # Always from the start: only a whole pass knows all that damage has cost.
        stretches = read_stretches(job.origin, job.range_at(0), job.margins)
        with noting_failure(job), contextlib.closing(stretches):
            for stretch in stretches:
                job.note_facts(stretch.owned, stretch.facts)
                for baseline, members in job.to_do(stretch.owned).items():
                    self._search_family(job, stretch, baseline, members)
                self._stretch = stretch if stretch.facts.is_last else None
                del stretch  # or it would stay in memory beside the next

    def _search_family(
        self, job: ClipJob, stretch: Stretch, baseline: Settings, members: Sequence[Settings]
    ) -> None:
        def search(settings: Settings, exact: Measured | None) -> Measured | None:
            measured = None
            with noting_failure(job, settings):
                measured = measure(settings, self._threads, job.origin, stretch, exact)
                job.note(settings, stretch.owned, measured)
            self._on_progress(job)
            return measured

        if exact := job.saved_baseline(baseline, stretch.owned) or search(baseline, None):
            for settings in members:
                search(settings, exact)
            job.drop_costs(baseline, stretch.owned)


def _note_unsplit(job: ClipJob, compared: Sequence[Settings], results: Sequence[Measured]) -> None:
    for settings, measured in zip(compared, results, strict=True):
        job.note(settings, None, measured)


class ClusterRunner:
    """A task decodes a range, and one task for each search then uses its frames.

    Ranges are opened only as the workers run short of tasks, which bounds the frames that they hold.
    """

    def __init__(self, client: Any, on_progress: Callable[[ClipJob], None]) -> None:
        from distributed import as_completed

        self._client, self._on_progress = client, on_progress
        self._completed = as_completed(loop=client.loop)
        self._waiting: dict[str, tuple[ClipJob, Settings | None, Callable[[Any], None]]] = {}
        self._to_start: deque[tuple[ClipJob, Callable[[], None]]] = deque()
        self._unfinished: Counter[ClipJob] = Counter()  # each job's entries in those two

    def finish(self, jobs: Sequence[ClipJob]) -> Iterator[ClipJob]:
        """Yield each job once its searches are done."""
        for job in reversed(jobs):
            self._start_next(job, functools.partial(self._start_clip, job))
        yielded = set()
        try:
            while self._to_start or self._waiting:
                if self._to_start and len(self._waiting) < 2 * cluster.task_slots(self._client):
                    job, start = self._to_start.popleft()
                    start()
                else:
                    job = self._collect(next(self._completed))
                self._unfinished[job] -= 1
                if not self._unfinished[job] and job not in yielded:
                    yielded.add(job)
                    yield job
        finally:  # Dask cancels a future that nothing refers to
            self._completed.clear()
            self._waiting.clear()
            self._to_start.clear()

    def follow_up(self, job: ClipJob, call: Callable[..., Any], use: Callable[[Any], None]) -> None:
        """`use` what `call` makes of the job's origin, before `finish` ends."""
        self._await(cluster.submit(self._client, "follow_up", call, self._origin_of(job)), job, None, use)

    def _origin_of(self, job: ClipJob) -> Any:
        return cluster.share(self._client, job.origin._replace(reading={**job.origin.reading, "threads": 1}))

    def _start_next(self, job: ClipJob, start: Callable[[], None]) -> None:
        self._to_start.appendleft((job, start))
        self._unfinished[job] += 1

    def _await(
        self, future: Any, job: ClipJob, settings: Settings | None, use: Callable[[Any], None]
    ) -> None:
        self._waiting[future.key] = job, settings, use
        self._unfinished[job] += 1
        self._completed.add(future)

    def _collect(self, future: Any) -> ClipJob:
        job, settings, use = self._waiting.pop(future.key)
        with noting_failure(job, settings):
            use(cluster.result_of(future))
        self._on_progress(job)
        return job

    def _start_clip(self, job: ClipJob) -> None:
        origin = self._origin_of(job)
        for baseline, members in job.to_do(None).items():
            compared = [baseline, *members]
            future = cluster.submit(
                self._client, "unsplit", functools.partial(measure_unsplit, compared, 1), origin
            )
            self._await(future, job, baseline, functools.partial(_note_unsplit, job, compared))
        self._start_range(job, origin, None)

    def _start_range(self, job: ClipJob, origin: Any, after: range | None) -> None:
        if (owned := job.next_to_read(after)) is None:
            return
        read = functools.partial(read_stretch, owned, job.margins)
        stretch = cluster.submit(self._client, "read", read, origin, priority=1)

        def start_searches(facts: Any) -> None:
            job.note_facts(owned, facts)
            for baseline, members in job.to_do(owned).items():
                self._start_family(job, owned, baseline, members, origin, stretch)
            self._start_next(job, functools.partial(self._start_range, job, origin, owned))

        facts = cluster.submit(self._client, "facts", operator.attrgetter("facts"), stretch, priority=1)
        self._await(facts, job, None, start_searches)

    def _start_family(
        self, job: ClipJob, owned: range, baseline: Settings, members: Sequence[Settings], *inputs: Any
    ) -> None:
        left = set(members) | {baseline}

        def note(settings: Settings, measured: Measured) -> None:
            job.note(settings, owned, measured)
            left.discard(settings)
            if not left:
                job.drop_costs(baseline, owned)

        def search(settings: Settings, *exact: Any) -> Any:
            call = functools.partial(measure, settings, 1)
            future = cluster.submit(self._client, "search", call, *inputs, *exact, priority=not exact)
            self._await(future, job, settings, functools.partial(note, settings))
            return future

        if saved := job.saved_baseline(baseline, owned):
            exact = cluster.share(self._client, saved)
            left.discard(baseline)
        else:
            exact = search(baseline)
        for settings in members:
            search(settings, exact)
