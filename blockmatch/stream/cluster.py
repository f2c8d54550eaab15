"""Running on a dask.distributed cluster: connecting to one, and splitting a clip among its workers."""

import dataclasses
import functools
import logging
import pickle
import uuid
import warnings
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from blockmatch.errors import BlockmatchError, ClusterError, InputError, SettingsError
from blockmatch.io.clip import parse_frames
from blockmatch.io.frame import Frame
from blockmatch.io.read.reader import cause_of
from blockmatch.settings import Settings
from blockmatch.stream.ranges import Margins, Origin, RangeRun, extend_segments, problems_of, up_to
from blockmatch.stream.run import Run, Segment
from blockmatch.stream.step import Step
from blockmatch.util.extras import import_extra
from blockmatch.version import __version__

Result = TypeVar("Result")

_CONNECT_SECONDS = 5
_FIRST_WORKER_SECONDS = 30
_CHECK_SECONDS = 2  # how often a wait looks for workers that have joined since
_SHORTEST_RANGE = 8  # frames, for each reference: those in the margins are decoded twice
_RANGE_BYTES = 2**26  # of results
_CHECKED_WORKERS: weakref.WeakKeyDictionary[Any, set[str]] = weakref.WeakKeyDictionary()  # of each client


@contextmanager
def connect(address: str) -> Iterator[Any]:
    """A client of the scheduler at `address`, such as tcp://127.0.0.1:8786, once it has a worker."""
    distributed = import_extra("distributed", "cluster")
    try:
        distributed.comm.get_address_host_port(address, strict=False)
    except (ValueError, TypeError, NotImplementedError) as error:
        raise SettingsError(f"a scheduler's address looks like tcp://HOST:8786, not {address!r}") from error
    try:
        with warnings.catch_warnings(action="ignore", category=distributed.versions.VersionMismatchWarning):
            client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise ClusterError(f"no Dask scheduler answers at {address} ({cause_of(error)})") from error
    # Dask logs pages of tracebacks when a scheduler goes; the error raised here says it in a line.
    with distributed.utils.silence_logging_cmgr(logging.CRITICAL), client:
        with _cluster_errors(client):
            try:
                client.wait_for_workers(1, timeout=_FIRST_WORKER_SECONDS)
            except TimeoutError as error:
                command = f"dask worker {address} --no-dashboard --dashboard-address 127.0.0.1:0"
                raise ClusterError(f"the scheduler has no workers; start one with: {command}") from error
        task_slots(client)  # to refuse other versions before any work
        yield client


def task_slots(client: Any) -> int:
    """How many tasks the cluster runs at once just now. Any new worker's versions are checked."""
    with _cluster_errors(client):
        threads = client.nthreads()
        if client not in _CHECKED_WORKERS or threads.keys() - _CHECKED_WORKERS[client]:
            _check_versions(client.get_versions())
            _CHECKED_WORKERS[client] = set(threads)
    return max(1, sum(threads.values()))


def _check_versions(found: dict[str, Any]) -> None:
    """Under another Python or Dask a task may never be unpacked, and the wait for it would never end."""

    def versions(machine: dict[str, Any]) -> dict[str, str]:
        packages = machine["packages"]
        python = ".".join(packages["python"].split(".")[:2])
        return {"Python": python, "dask": packages["dask"], "distributed": packages["distributed"]}

    own = versions(found["client"])
    workers = {f"the worker at {address}": machine for address, machine in found["workers"].items()}
    for who, machine in ({"the scheduler": found["scheduler"]} | workers).items():
        for name, version in versions(machine).items():
            if version != own[name]:
                raise ClusterError(f"{who} has {name} {version}, and this is {own[name]}; they must match")


def submit(client: Any, name: str, call: Callable[..., Any], *futures: Any, priority: int = 0) -> Any:
    """Run `call` on the results of `futures`. Bind its other arguments, to keep Dask out of them."""
    key = f"blockmatch_{name}-{uuid.uuid4().hex}"
    if client not in _CHECKED_WORKERS:
        task_slots(client)
    with _cluster_errors(client):
        checked = functools.partial(_on_worker, __version__, call)
        return client.submit(checked, *futures, key=key, priority=priority)


def share(client: Any, value: Any) -> Any:
    """A future of `value`. Unlike scattered data, it outlives the worker that holds it."""
    import dask

    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
        return submit(client, "share", functools.partial(_same, value))


def result_of(future: Any) -> Any:
    with _cluster_errors(future.client):
        while not future.done():
            try:
                future.exception(timeout=_CHECK_SECONDS)  # waits, without fetching the result
            except TimeoutError:
                task_slots(future.client)
        return future.result()


def _same(value: Result) -> Result:
    return value


def _on_worker(version: str, call: Callable[..., Result], *arguments: Any) -> Result:
    if version != __version__:
        raise ClusterError(f"a worker has blockmatch {__version__}, and this is {version}")
    return call(*arguments)


@contextmanager
def _cluster_errors(client: Any) -> Iterator[None]:
    from distributed import KilledWorker
    from distributed.comm import CommClosedError

    try:
        yield
    except InputError as error:
        if "no such file" in str(error):
            raise InputError(f"{error} on a worker; workers need the clip at the same path") from error
        raise
    except BlockmatchError:
        raise
    except KilledWorker as error:
        raise ClusterError("several workers died on the same task, perhaps for lack of memory") from error
    except ImportError as error:
        raise ClusterError(f"the scheduler and workers need the same packages ({cause_of(error)})") from error
    except Exception as error:
        # A client that has lost its scheduler fails in many ways, depending on the moment.
        if isinstance(error, CancelledError | CommClosedError) or client.status != "running":
            raise ClusterError("the scheduler has gone, or has cancelled the job") from error
        if isinstance(error, OSError):
            raise ClusterError(f"the cluster has failed ({cause_of(error)})") from error
        raise


def open_run(source: Any, compared: Sequence[Settings], client: Any = None, **reading: Any) -> Run:
    """A `Run`, split among the workers of `client` if there is one.

    Long-term references need every earlier frame, so such a run stays in this process.
    """
    if client is None or compared[0].long_term:
        return Run(source, compared, **reading)
    return SplitRun(client, source, compared, **reading)


class _Done(NamedTuple):
    results: list[bytes]
    segments: list[Segment]
    frames_read: int
    training_seconds: list[float]
    problems: list[str]
    is_last: bool


class SplitRun(Run):
    """A `Run` whose frame ranges go to Dask workers. `finish` and its results must pickle; steps do not."""

    def __init__(self, client: Any, source: Any, compared: Sequence[Settings], **reading: Any) -> None:
        super().__init__(source, compared, **reading)
        self._client = client
        self._pending: deque[tuple[range, Any]] = deque()
        self._result_bytes = 0
        with self.clip:
            self._origin = Origin.of(source, self.clip, reading | {"threads": 1})
            extend_segments(self.segments, next(self.clip))
        self.clip.problems.clear()  # the workers meet them again
        self._first, self._stop = parse_frames(reading.get("frames"))

    def __exit__(self, kind: object, *rest: object) -> None:
        self._pending.clear()  # Dask cancels a future that nothing refers to
        super().__exit__(kind, *rest)

    def map(self, finish: Callable[[tuple[Step, ...]], Result]) -> Iterator[Result]:
        origin, start, is_empty = share(self._client, self._origin), self._first, True
        while True:
            slots = task_slots(self._client)
            while len(self._pending) < 2 * slots and start < self._stop:
                if len(self._pending) and start - self._first >= (self.clip.frame_count or self._stop):
                    break  # probably past the end
                owned = range(start, start := start + self._length(start - self._first, slots))
                call = functools.partial(_run_range, self.compared, finish, owned, list(self.segments))
                self._pending.append((owned, submit(self._client, "range", call, origin)))
            owned, future = self._pending.popleft()
            done: _Done = result_of(future)
            if done.is_last or done.segments != self.segments:
                # The later ranges are past the end, or have numbered their segments wrongly.
                self._pending.clear()
                start = owned.stop
            self._note(done)
            is_empty &= not done.results
            yield from map(pickle.loads, done.results)
            if done.is_last:
                break
        if is_empty:
            raise InputError(self._why_empty())

    def _length(self, position: int, slots: int) -> int:
        """Ranges grow along the clip, since reaching one may take decoding all that precedes it."""
        length = min(position, self.clip.frame_count or position) // (2 * slots)
        length = min(length, _RANGE_BYTES // self._result_bytes) if self._result_bytes else 0
        return max(length, _SHORTEST_RANGE * self.compared[0].refs)

    def _note(self, done: _Done) -> None:
        self.segments[:] = done.segments
        self.frames_read += done.frames_read
        self.training_seconds = [
            max(pair) for pair in zip(self.training_seconds, done.training_seconds, strict=True)
        ]
        self._result_bytes = max([self._result_bytes, *map(len, done.results)])
        lines = (f"{self.clip.name}: {problem}" for problem in done.problems)
        self.clip.problems[:] = dict.fromkeys([*self.clip.problems, *lines])


def _run_range(
    compared: Sequence[Settings], finish: Callable[[tuple[Step, ...]], Any], owned: range,
    earlier: Sequence[Segment], origin: Origin,
) -> _Done:  # fmt: skip
    import cloudpickle

    segments, margins = list(earlier), Margins.of(compared)
    frames_read, is_last = 0, True

    def watched(frames: Iterable[Frame]) -> Iterator[Frame]:
        nonlocal frames_read, is_last
        for frame in frames:
            is_last = frame.index < owned.stop
            if frame.index in owned:
                frames_read += 1
                extend_segments(segments, frame)
            yield frame

    def finish_as_if_whole(steps: tuple[Step, ...]) -> bytes:
        for step, settings in zip(steps, compared, strict=True):
            step.segment = sum(segment.first_frame <= step.index for segment in segments) - 1
            step.field.settings = settings
        return cloudpickle.dumps(finish(steps))  # at once, so that no result keeps its frames alive

    on_one_thread = [dataclasses.replace(settings, threads=1) for settings in compared]
    with origin.open_at(owned.start, margins.before) as (clip, frames):
        needed = watched(up_to(frames, owned.stop, margins.after))
        with RangeRun(needed, on_one_thread, owned, origin.frame_at) as run:
            results = list(run.map(finish_as_if_whole))
    return _Done(results, segments, frames_read, run.training_seconds, problems_of(clip), is_last)
