"""A sweep's memory of finished work, which survives a kill."""

import contextlib
import functools
import hashlib
import io
import json
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from blockmatch.errors import OutputError
from blockmatch.stream.totals import SCORE_RECORD
from blockmatch.sweeping.machine import describe_versions
from blockmatch.sweeping.measure import Costs, Measured

JOURNAL_NAME = ".blockmatch-sweep.sqlite"


def key_of(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@functools.cache
def code_stamp() -> str:
    """Changes with any version, and with any edit to the library, so that old results are never reused."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return key_of(describe_versions(), [hashlib.sha256(path.read_bytes()).digest() for path in sources])


class Journal:
    """Entries of JSON and bytes by key. With no path, it lasts until it is closed."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        with self._as_output_error():
            self._database = sqlite3.connect(path.absolute() if path else "", isolation_level=None)
        # Waiting for the disk would guard only against a power cut, at a cost to every short run.
        self._execute("PRAGMA synchronous = OFF")
        self._execute("PRAGMA auto_vacuum = FULL")
        self._execute("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, notes TEXT, data BLOB)")

    def close(self) -> None:
        self._database.close()

    def __contains__(self, key: str) -> bool:
        return self._execute("SELECT 1 FROM entries WHERE key = ?", key) is not None

    def put(self, key: str, notes: Any = None, data: bytes = b"") -> None:
        self._execute("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", key, json.dumps(notes), data)

    def get(self, key: str) -> tuple[Any, bytes]:
        notes, data = self._execute("SELECT notes, data FROM entries WHERE key = ?", key)
        return json.loads(notes), data

    def drop(self, key: str) -> None:
        self._execute("DELETE FROM entries WHERE key = ?", key)

    def put_measured(self, key: str, measured: Measured) -> None:
        self.put(key, [measured.training_seconds, measured.hardware], measured.scores.tobytes())

    def get_measured(self, key: str) -> Measured:
        (training_seconds, hardware), data = self.get(key)
        return Measured(np.frombuffer(data, SCORE_RECORD), training_seconds, hardware, {})

    def put_costs(self, key: str, costs: Costs) -> None:
        np.savez(buffer := io.BytesIO(), *costs.values())
        self.put(key, list(costs), buffer.getvalue())

    def get_costs(self, key: str) -> Costs:
        numbers, data = self.get(key)
        return dict(zip(numbers, np.load(io.BytesIO(data)).values(), strict=True))

    def _execute(self, statement: str, *values: Any) -> Any:
        with self._as_output_error():
            return self._database.execute(statement, values).fetchone()

    @contextlib.contextmanager
    def _as_output_error(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise OutputError(
                f"cannot keep progress in {self._path or 'a temporary file'}: {error}"
            ) from error
        except sqlite3.DatabaseError as error:
            raise OutputError(f"{self._path} is damaged ({error}); delete it to start afresh") from error
