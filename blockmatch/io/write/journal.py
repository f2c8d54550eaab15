"""A memory of finished work, which survives a kill."""

import contextlib
import functools
import hashlib
import json
import sqlite3
import sys
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

from blockmatch.errors import OutputError


def key_of(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@functools.cache
def code_stamp() -> str:
    """Changes with any version, and with any edit to the library, so that old results are never reused."""
    sources = sorted(Path(__file__).parents[2].rglob("*.py"))
    versions = [sys.version_info[:3], *map(metadata.version, ("numpy", "numba", "av"))]
    return key_of(versions, [hashlib.sha256(path.read_bytes()).digest() for path in sources])


def files_stamp(paths: Iterable[Path]) -> list[Any]:
    """The time of the last change catches even an edit that puts the modification time back."""
    statuses = ((path.resolve(), path.stat()) for path in paths)
    return [(str(path), each.st_size, each.st_mtime_ns, each.st_ctime_ns) for path, each in statuses]


class Entries:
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
