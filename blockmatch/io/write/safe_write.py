"""Writing outputs so that a failure never leaves half a file, or harms an earlier one."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from blockmatch.errors import BlockmatchError, OutputError

PathLike = str | os.PathLike[str]


class SafeOutput:
    """A file that appears under its name only when it is whole.

        with SafeOutput("vectors.npz", inputs=clip.paths) as output:
            np.savez(output.path, ...)

    Construction checks the target and leaves nothing on disk, so it can be done before the work starts.
    Inside the block, `path` is an empty hidden file beside the target, with the same suffix.
    """

    def __init__(self, path: PathLike, *, overwrite: bool = False, inputs: Iterable[PathLike] = ()) -> None:
        self.target = Path(path)
        self._overwrite = overwrite
        with as_output_error(self.target):
            self._inputs = {_identity(Path(each)) for each in inputs if Path(each).exists()}
            self._destination = Path(os.path.realpath(path))  # write through a link, not over it
            self._check_target()
            self.path = self._temporary_path()
            self._create()
            self._discard()

    def __enter__(self) -> Self:
        with as_output_error(self.target):
            self._create()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            with as_output_error(self.target):
                # A broken pipe comes from printing, never from this file.
                if isinstance(error, OSError) and not isinstance(error, BrokenPipeError):
                    raise error
                if error is None:
                    self._publish()
        finally:
            self._discard()

    def removable(self, paths: Iterable[Path]) -> list[Path]:
        """Return those that are not inputs. Fails if any of them could not be overwritten."""
        others = [path for path in paths if path.exists() and _identity(path) not in self._inputs]
        for path in others:
            self._check_replaceable(path)
        return others

    def _temporary_path(self) -> Path:
        return self._destination.with_name(_hidden_name(self.target.suffix))

    def _create(self) -> None:
        self.path.touch(exist_ok=False)

    def _discard(self) -> None:
        self.path.unlink(missing_ok=True)

    def _check_target(self) -> None:
        self._check_replaceable(self.target)

    def _check_replaceable(self, path: Path) -> None:
        if not path.exists():
            return
        if _identity(path) in self._inputs:
            raise OutputError(f"{path} is an input, and is never overwritten")
        if not path.is_file():
            raise OutputError(f"{path} is {'a folder' if path.is_dir() else 'not a regular file'}")
        if not self._overwrite:
            raise OutputError(f"{path} already exists; use --overwrite to replace it")
        if not os.access(path, os.W_OK):
            raise OutputError(f"{path} is read-only")

    def _publish(self) -> None:
        _flush_to_disk(self.path)
        self._check_target()  # something may have taken the name while we worked
        _move(self.path, self._destination)


class SafeFolder(SafeOutput):
    """A folder of files, which appear only when all of them are whole.

    Write them directly into `path`. A folder that already holds files needs `overwrite`. Files of the
    same names are then replaced, and all others are kept.
    """

    def _temporary_path(self) -> Path:
        # Inside an existing folder, because it may be a mount point or have a read-only parent.
        beside = self._destination if self._destination.exists() else self._destination.parent
        return beside / _hidden_name("")

    def _create(self) -> None:
        self.path.mkdir()

    def _discard(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def _check_target(self) -> None:
        if not self.target.exists():
            return
        if not self.target.is_dir():
            raise OutputError(f"{self.target} is a file, not a folder")
        if not self._overwrite and any(not each.name.startswith(".") for each in self.target.iterdir()):
            raise OutputError(f"{self.target} is not empty; use --overwrite to write into it")

    def _publish(self) -> None:
        files = sorted(self.path.iterdir())
        for file in files:
            _flush_to_disk(file)
            self._check_replaceable(self.target / file.name)
        if not self._destination.exists():
            self.path.rename(self._destination)
            return
        for file in files:
            _move(file, self._destination / file.name)


def _hidden_name(suffix: str) -> str:
    return f".blockmatch-{secrets.token_hex(6)}-partial{suffix}"


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _flush_to_disk(path: Path) -> None:
    # Otherwise a power cut just after the rename could leave an empty file in place of the earlier one.
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def _move(temporary: Path, destination: Path) -> None:
    if destination.exists():
        shutil.copymode(destination, temporary)
    temporary.replace(destination)


@contextmanager
def as_output_error(target: PathLike) -> Iterator[None]:
    try:
        yield
    except BlockmatchError:
        raise
    except OSError as error:
        no_folder = isinstance(error, FileNotFoundError) and not Path(target).parent.is_dir()
        cause = f"there is no folder {Path(target).parent}" if no_folder else error.strerror or error
        raise OutputError(f"cannot write {target}: {cause}") from error
