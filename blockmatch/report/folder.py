"""A sweep's output folder. A sweep replaces only the files that a sweep wrote, as it left them."""

import hashlib
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from blockmatch.errors import OutputError
from blockmatch.io.write.csv_file import CsvFile
from blockmatch.io.write.safe_write import SafeOutput
from blockmatch.stream.totals import without_infinities
from blockmatch.sweeping.journal import JOURNAL_NAME, Journal

OUTPUT_NAMES = ("results.csv", "results.json", "report.html")


class SweepFolder:
    def __init__(self, path: Path, overwrite: bool) -> None:
        self._path, self._overwrite = path, overwrite
        self._inputs: Sequence[Path] = ()
        try:
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            cause = "it is a file, not a folder" if isinstance(error, FileExistsError) else error.strerror
            raise OutputError(f"cannot write into {path}: {cause}") from error
        self.journal = Journal(path / JOURNAL_NAME)

    def check(self, inputs: Sequence[Path]) -> None:
        """Fail now if an output could not be written later."""
        self._inputs = inputs
        for name in OUTPUT_NAMES:
            self._output(name)

    def write(self, results: dict[str, Any], page: bytes) -> None:
        def write_csv(path: Path) -> None:
            with CsvFile(path) as file:
                for row in results["results"]:
                    file.write(row)

        text = json.dumps(without_infinities(results), allow_nan=False, indent=1)
        self._publish("results.csv", write_csv)
        self._publish("results.json", lambda path: path.write_text(text + "\n"))
        self._publish("report.html", lambda path: path.write_bytes(page))

    def _output(self, name: str) -> SafeOutput:
        path = self._path / name
        is_ours = path.is_file() and _digest(path) in self.journal
        return SafeOutput(path, overwrite=self._overwrite or is_ours, inputs=self._inputs)

    def _publish(self, name: str, write: Callable[[Path], Any]) -> None:
        with self._output(name) as output:
            write(output.path)
            self.journal.put(_digest(output.path))  # before it appears, in case of a kill between the two


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
