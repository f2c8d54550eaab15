"""Scanning many clips, here or on a cluster, into a table that a killed scan can finish later."""

import contextlib
import itertools
import json
import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from blockmatch.checks import check_whole
from blockmatch.errors import InputError, SettingsError
from blockmatch.io.clip import Reading, check_reading
from blockmatch.io.read.arrays import is_array
from blockmatch.io.read.files import find_files, walk_clips
from blockmatch.io.view import identity_of, mask_path, read_mask
from blockmatch.io.write.csv_file import CsvFile
from blockmatch.io.write.journal import Entries, code_stamp, files_stamp, key_of
from blockmatch.io.write.output_sets import target_for
from blockmatch.io.write.safe_write import PathLike
from blockmatch.scanning.processes import Processes
from blockmatch.scanning.rows import Row, failure, rows_of
from blockmatch.stream.ranges import executor_for
from blockmatch.stream.threads import Pool
from blockmatch.util.memory import available_bytes, usable_cores
from blockmatch.util.signatures import spelled_out

_TABLES = (".csv", ".jsonl", ".ndjson")
_AHEAD = 64  # clips for each worker, so that a long one keeps no other waiting
_WORTH_A_PROCESS, _PROCESS_BYTES = 32, 2**29  # clips, to repay its start; and the memory that it may need
_MOST_WAITS = 512  # threads that each wait for a cluster's worker


class _Entry(NamedTuple):
    name: str
    source: Any
    key: str | None
    saved: list[Row]


class Scan:
    """Construction checks the options and finds the clips."""

    def __init__(
        self, inputs: Any, shots: bool, threads: int | None, client: Any, reading: Mapping[str, Any]
    ) -> None:
        check_whole("threads", threads, 1)
        check_reading(reading)
        self.clips = list(_clips_in(inputs))
        self.resumed = 0  # clips whose rows an earlier scan had left
        self._shots, self._executor = shots, executor_for(client)
        threads = threads or usable_cores()
        self._workers = (
            min(2 * self._executor.slots, _MOST_WAITS) if client else min(threads, len(self.clips))
        )
        is_many = self._workers > 1 and len(self.clips) >= _WORTH_A_PROCESS * self._workers
        self._has_processes = is_many and _PROCESS_BYTES * self._workers < available_bytes()
        self._mask_file = mask_path(mask := reading.get("mask"))
        self._reading = {**reading, "mask": None if mask is None else read_mask(mask)}
        self._stamp = key_of(shots, identity_of(self._reading))
        self._reading["threads"] = 1 if client else threads // self._workers

    def rows(self, journal: Entries | None = None) -> Iterator[list[Row]]:
        """Each clip's, in order. Those in `journal` are reused, and new ones are added unless they failed."""

        def recalled(name: str, source: Any) -> _Entry:
            key = self._key(name, source) if journal else None
            return _Entry(
                name, source, key, journal.get(key)[0] if journal and key and key in journal else []
            )

        def work(entry: _Entry) -> tuple[_Entry, list[Row]]:
            return entry, entry.saved or self._scan(entry.name, entry.source, processes, pool.cancelled)

        at_once = 1 if self._workers == 1 else _AHEAD * self._workers
        with Pool(self._workers) as pool, Processes() as processes:
            for entry, rows in pool.map(work, itertools.starmap(recalled, self.clips), lambda _: at_once):
                self.resumed += bool(entry.saved)
                if journal and entry.key and not entry.saved and not rows[0]["error"]:
                    journal.put(entry.key, rows)
                yield rows

    def _scan(self, name: str, source: Any, processes: Processes, cancelled: threading.Event) -> list[Row]:
        is_file, is_remote = isinstance(source, str) and source != "-", self._executor.is_remote
        source = os.path.abspath(source) if is_file and is_remote else source  # noqa: PTH100
        call = partial(rows_of, name, source, self._shots, self._reading)
        if is_remote:
            return self._executor.result(self._executor.submit(call))
        if not (is_file and self._has_processes) or processes.is_here:
            return call(cancelled)
        try:
            return processes.run(call)
        except ChildProcessError as error:
            return failure(name, self._shots, str(error))

    def _key(self, name: str, source: Any) -> str | None:
        """None for a clip that cannot be recognised again."""
        with contextlib.suppress(InputError, OSError):
            if isinstance(source, str):
                files = [Path(source)] if Path(source).is_file() else find_files(Path(source))[0]
                return key_of(code_stamp(), self._stamp, name, files_stamp(files))
        return None

    def write(self, output: PathLike, overwrite: bool) -> Generator[list[Row], None, None]:
        """`rows`, on their way into a table, which appears when the last has been taken."""
        inputs = [source for _, source in self.clips if isinstance(source, str) and os.path.isfile(source)]  # noqa: PTH113
        target = target_for(output, overwrite, [*inputs, *filter(None, [self._mask_file])])
        if (suffix := target.path.suffix.lower()) not in _TABLES:
            raise SettingsError(f"{output} must end in .csv, or in .jsonl for JSON Lines")
        table, progress = (
            target.file(),
            target.path.with_name(f".blockmatch-scan-{key_of(target.path.name)[:8]}.sqlite"),
        )
        with (
            contextlib.closing(Entries(progress)) as journal,
            table,
            _row_writer(table.path, suffix) as write,
        ):
            for rows in self.rows(journal):
                for row in rows:
                    write(row)
                yield rows
        progress.unlink()


@contextlib.contextmanager
def _row_writer(path: Path, suffix: str) -> Iterator[Callable[[Row], Any]]:
    if suffix != ".csv":
        with path.open("w", encoding="ascii", newline="\n") as file:
            yield lambda row: file.write(json.dumps(row, allow_nan=False) + "\n")
        return
    with CsvFile(path) as table:
        yield lambda row: table.write(
            {
                key: " ".join(map(str, value)) if isinstance(value, list) else value
                for key, value in row.items()
            }
        )


def _clips_in(inputs: Any) -> Iterator[tuple[str, Any]]:
    is_one = (
        isinstance(inputs, str | bytes | os.PathLike) or is_array(inputs) or not isinstance(inputs, Iterable)
    )
    items = [inputs] if is_one else list(inputs)
    if not items:
        raise SettingsError("there are no inputs to scan")
    paths = [os.fsdecode(each) for each in items if isinstance(each, str | bytes | os.PathLike)]
    if len(paths) == len(items):
        yield from ((name, name) for name in walk_clips(paths))
    elif paths:
        raise SettingsError("give either paths or arrays to scan, not both")
    else:
        yield from ((f"clip {number}", each) for number, each in enumerate(items))


@spelled_out
def scan(
    inputs: Any, output: PathLike | None = None, *, shots: bool = False, overwrite: bool = False,
    threads: int | None = None, client: Any = None, **reading: Unpack[Reading],
) -> list[Row]:  # fmt: skip
    """Measure how each clip's camera and subject move, and return a dict for each clip.

    Args:
        inputs: Files, folders (at any depth) and patterns, or arrays that are each a clip; or just one.
        output: A .csv or .jsonl file for the rows. With it, a scan that was killed goes on where it stopped.
        shots: Give a row for each shot instead.
        client: A dask.distributed client to share the clips among.
        reading: The reading options, for every clip.

    A clip that cannot be read gets a row with its `error`. Speeds are in frame widths per second.

    Example:
        >>> [(row["frames"], row["cuts"]) for row in bm.scan("samples/sample.mp4", frames="0:10")]
        [(10, 0)]
    """
    job = Scan(inputs, shots, threads, client, reading)
    return [row for rows in (job.rows() if output is None else job.write(output, overwrite)) for row in rows]
