"""Outputs of several files, which appear together and only when all are whole.

They then take the place of another run's files, so that a set never mixes two runs.
"""

import contextlib
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from blockmatch.errors import OutputError, SettingsError
from blockmatch.io.write.run_record import RunIdentity, RunRecords
from blockmatch.io.write.safe_write import PathLike, SafeFolder, SafeOutput, as_output_error


class Target(NamedTuple):
    """Where the user wants an output, and what it may not replace."""

    path: Path
    overwrite: bool
    inputs: Sequence[PathLike]
    is_folder: bool
    run: RunIdentity | None = None  # without it, no earlier files count as this run's

    def file(self) -> SafeOutput:
        if self.is_folder:
            raise OutputError(f"{self.path} names a folder, and a file is needed")
        return SafeOutput(self.path, overwrite=self.overwrite, inputs=self.inputs)


def target_for(path: PathLike, overwrite: bool, inputs: Sequence[PathLike]) -> Target:
    if not isinstance(path, str | os.PathLike) or os.fspath(path) in ("", "-"):
        raise SettingsError(f"the output must be the path of a file or a folder, not {path!r}")
    return Target(Path(path), overwrite, inputs, names_folder(path))


def names_folder(path: PathLike) -> bool:
    """Whether a path is a folder already, or ends in a slash."""
    return os.fspath(path).endswith(("/", os.sep)) or os.path.isdir(path)  # noqa: PTH112


class SegmentFiles(contextlib.ExitStack):
    """`clip.npz`, then `clip.segment1.npz` and so on for each change of frame size or depth."""

    def __init__(self, target: Target) -> None:
        super().__init__()
        self._target, self._first = target, target.file()
        path = target.path
        pattern = rf"{re.escape(path.stem)}\.segment\d+{re.escape(path.suffix)}"
        self._records = RunRecords(path.parent, path.name, pattern)
        self._later: dict[str, Path] = {}  # the temporary path of each file after the first
        self.paths: list[Path] = []
        self._first.removable(self._records.of_other_runs(None, ())[0])

    def add(self) -> Path:
        """Return the temporary path of the next file."""
        path, output = self._target.path, self._first
        if self.paths:
            path = path.with_stem(f"{path.stem}.segment{len(self.paths)}")
            output = self._target._replace(path=path).file()
            self._later[path.name] = output.path
        self.paths.append(path)
        return self.enter_context(output).path

    def __exit__(self, *failure: Any) -> bool:
        if failure[0] or not self.paths:
            return bool(super().__exit__(*failure))
        with as_output_error(self._target.path):
            with contextlib.ExitStack() as outputs:
                outputs.push(super().__exit__)
                name, content = self._records.describe(None, self._later)
                # Segments are numbered afresh each time, so even another range's are out of date.
                files, records = self._records.of_other_runs(None, {name, *self._later})
                outdated = self._first.removable(files) + records
                if self._later:
                    record = SafeOutput(self._target.path.with_name(name), overwrite=True)
                    outputs.enter_context(record).path.write_bytes(content)
            _remove(outdated)
        return False


class FrameFiles(SafeFolder):
    """A file per frame: `out/000007.png` for the target `out`, and `out_000007.png` for `out.png`.

    If `out.png` gets only one frame, that file is `out.png` itself.
    """

    def __init__(self, target: Target, suffix: str) -> None:
        path = target.path
        is_folder = target.is_folder or path.suffix.lower() != suffix
        self._named = None if is_folder else target.file().target
        self._prefix, self._suffix = ("", suffix) if is_folder else (f"{path.stem}_", path.suffix)
        self.paths: list[Path] = []
        super().__init__(path if is_folder else path.parent, overwrite=target.overwrite, inputs=target.inputs)
        self._numbered = rf"{re.escape(self._prefix)}\d{{6,}}{re.escape(self._suffix)}"
        if is_folder:
            self._records = RunRecords(path, "", r"\d{6,}\.\w+")
        else:
            self._records = RunRecords(path.parent, path.name, f"{self._numbered}|{re.escape(path.name)}")
        self._run = target.run.digest(target.inputs) if target.run else None

    def __enter__(self) -> Self:
        self._check_numbered()
        return super().__enter__()

    def write(self, index: int, data: bytes) -> None:
        name = f"{self._prefix}{index:06d}{self._suffix}"
        try:
            (self.path / name).write_bytes(data)
        except OSError as error:
            raise OutputError(f"cannot write {self.target / name}: {error.strerror}") from error
        self.paths.append(self.target / name)

    def _check_numbered(self) -> None:
        for path in sorted(self.target.iterdir()) if self.target.exists() else ():
            if re.fullmatch(self._numbered, path.name):
                self._check_replaceable(path)

    def _check_target(self) -> None:
        if self._named is None:
            super()._check_target()

    def _publish(self) -> None:
        if self._named and len(self.paths) == 1:
            (self.path / self.paths[0].name).rename(self.path / self._named.name)
            self.paths[0] = self._named
        written = {path.name: self.path / path.name for path in self.paths}
        name, content = self._records.describe(self._run, written)
        files, records = self._records.of_other_runs(self._run, {name, *written})
        outdated = self.removable(files) + records
        if not (self.target / name).exists():  # the name stands for the content
            (self.path / name).write_bytes(content)
        super()._publish()
        _remove(outdated)


def _remove(paths: Sequence[Path]) -> None:
    for path in paths:
        path.unlink(missing_ok=True)


def make_folder(path: Path) -> None:
    try:
        path.mkdir(exist_ok=True)
    except OSError as error:
        raise OutputError(f"cannot make the folder {path}: {error.strerror}") from error
