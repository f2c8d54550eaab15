"""Writing CSV a row at a time."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class CsvFile:
    """The first row's keys are the header.

    Text that a spreadsheet would run as a formula gets an apostrophe. NaN is left empty.
    """

    def __init__(self, path: Path) -> None:
        self._file = path.open("w", newline="", encoding="utf-8", errors="backslashreplace")
        self._writer: csv.DictWriter[str] | None = None

    def write(self, row: Mapping[str, Any]) -> None:
        if self._writer is None:
            self._writer = csv.DictWriter(self._file, list(row))
            self._writer.writeheader()
        self._writer.writerow({key: _inert(value) for key, value in row.items()})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()


def _inert(value: Any) -> Any:
    if value != value:  # NaN
        return None
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
