"""Hidden records of which files a run wrote, so that a later run can remove those and no others."""

import contextlib
import glob
import hashlib
import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from blockmatch.io.clip import Clip
from blockmatch.io.view import identity_of
from blockmatch.io.write.safe_write import PathLike
from blockmatch.settings import Settings


class RunIdentity(NamedTuple):
    """All that decides a frame's output. Runs that differ only in `frames` or threads are the same run."""

    source: Any
    reading: Mapping[str, Any]
    settings: Sequence[Settings]
    form: object  # the format, or the style and scale

    def digest(self, inputs: Iterable[PathLike]) -> str | None:
        """None if the frames cannot be recognised again, as those from a pipe or a generator."""
        paths = [Path(each).resolve() for each in inputs]
        facts: list[object] = [self.form, [each.as_dict() | {"threads": None} for each in self.settings]]
        facts += identity_of({**self.reading, "frames": None})
        if isinstance(self.source, np.ndarray):
            facts += [self.source.shape, self.source.dtype, *(_hex(each.tobytes()) for each in self.source)]
        elif isinstance(self.source, Clip) or not _names_files(self.source, paths):
            return None
        facts += [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
        return _hex(repr(facts).encode())


def _names_files(source: Any, paths: Sequence[Path]) -> bool:
    first = source[0] if isinstance(source, list | tuple) else source
    is_path = isinstance(first, str | bytes) or hasattr(first, "__fspath__")
    return is_path and first != "-" and all(path.is_file() for path in paths)


class RunRecords:
    """The records in `folder` for the output called `name`, whose files' names match `pattern`.

    Each run adds a record of its own, so ranges that finish at the same moment cannot undo each other's.
    """

    def __init__(self, folder: Path, name: str, pattern: str) -> None:
        self._folder, self._pattern = folder, re.compile(pattern)
        self._prefix = f".blockmatch-{_hex(ascii(name).encode())[:8]}-"

    def describe(self, run: str | None, files: Mapping[str, Path]) -> tuple[str, bytes]:
        """The name and content of a record. `files` gives the present place of each final name."""
        digests = {name: _file_digest(path) for name, path in files.items()}
        content = json.dumps({"run": run, "sha256": digests}).encode()
        return f"{self._prefix}{_hex(content)[:12]}.json", content

    def of_other_runs(self, run: str | None, replaced: Collection[str]) -> tuple[list[Path], list[Path]]:
        """Other runs' files that are still as they were left and are not `replaced`, and their records."""
        files, records = set(), []
        for record in self._folder.glob(f"{glob.escape(self._prefix)}*.json"):
            # A record that cannot be understood proves nothing about any file.
            with contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
                content = json.loads(record.read_bytes())
                if run is None or content["run"] != run:
                    files |= {
                        self._folder / name
                        for name, digest in content["sha256"].items()
                        if name not in replaced and self._is_unchanged(name, digest)
                    }
                    records += [] if record.name in replaced else [record]
        return sorted(files), records

    def _is_unchanged(self, name: str, digest: str) -> bool:
        path = self._folder / name
        is_plain = bool(self._pattern.fullmatch(name)) and path.is_file() and not path.is_symlink()
        return is_plain and _file_digest(path) == digest


def _hex(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
