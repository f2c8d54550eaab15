"""Talking to a dask.distributed cluster, with every way that it fails as a one-line error."""

import functools
import logging
import uuid
import warnings
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any, TypeVar

from blockmatch.errors import BlockmatchError, ClusterError, InputError, SettingsError
from blockmatch.io.read.reader import cause_of
from blockmatch.util.extras import import_extra
from blockmatch.version import __version__

Result = TypeVar("Result")

_CONNECT_SECONDS = 5
_FIRST_WORKER_SECONDS = 30
_CHECK_SECONDS = 2  # how often a wait looks for workers that have joined since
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


def submit(client: Any, call: Callable[..., Any], *futures: Any, priority: int = 0) -> Any:
    """Run `call` on the results of `futures`. Bind its other arguments, to keep Dask out of them."""
    # Dask learns how long tasks take by their names, and moves only long ones to an idle worker.
    key = f"blockmatch_{getattr(getattr(call, 'func', call), '__name__', 'item')}-{uuid.uuid4().hex}"
    if client not in _CHECKED_WORKERS:
        task_slots(client)
    with _cluster_errors(client):
        checked = functools.partial(_on_worker, __version__, call)
        return client.submit(checked, *futures, key=key, priority=priority)


def share(client: Any, value: Any) -> Any:
    """A future of `value`. Unlike scattered data, it outlives the worker that holds it."""
    import dask

    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
        return submit(client, functools.partial(_same, value))


def spread(client: Any, future: Any, turn: int, turns: int) -> None:
    """Where workers outnumber the `turns`, copy a result to this turn's share of them.

    Dask gives a task to a worker that holds its input, and is slow to move it to an idle one.
    """
    from distributed import fire_and_forget

    with _cluster_errors(client):
        workers = sorted(client.nthreads())
        for worker in workers[turn::turns] if turn < turns < len(workers) else ():
            fire_and_forget(
                client.submit(id, future, workers=[worker], allow_other_workers=True, pure=False, priority=2)
            )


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
