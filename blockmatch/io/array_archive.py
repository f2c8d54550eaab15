"""`.npz` archives too large for memory: written a row at a time, and read without trusting them."""

import contextlib
import math
import shutil
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from blockmatch.errors import LimitError

_CHUNK = 1 << 18
_MAPPED_FROM = 1 << 25  # bytes; smaller arrays are simply read


class ArchiveWriter(contextlib.ExitStack):
    """Each array in a zip must be in one piece, so rows wait in nameless files beside it until the end."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path, self._count = path, 0
        self._spools: dict[str, tuple[IO[bytes], np.ndarray]] = {}

    def append(self, row: Mapping[str, np.ndarray]) -> None:
        """Add a row to each array. Names, shapes and types must be those of the first call."""
        for name, array in row.items():
            if name not in self._spools:
                spool = tempfile.SpooledTemporaryFile(_CHUNK, dir=str(self._path.parent))  # noqa: SIM115
                self._spools[name] = self.enter_context(spool), array
            self._spools[name][0].write(np.ascontiguousarray(array).data)
        self._count += 1

    def finish(self, whole: Mapping[str, Any]) -> None:
        """Write the file: the arrays in `whole`, then the stacked rows."""
        with zipfile.ZipFile(self._path, "w") as archive:
            for name, value in whole.items():
                with _new_member(archive, name) as member:
                    npy.write_array(member, np.asarray(value), allow_pickle=False)
            for name, (spool, first) in self._spools.items():
                header = {
                    "descr": first.dtype.str,
                    "fortran_order": False,
                    "shape": (self._count, *first.shape),
                }
                with spool, _new_member(archive, name) as member:
                    npy.write_array_header_1_0(member, header)
                    spool.seek(0)
                    shutil.copyfileobj(spool, member, _CHUNK)


def _new_member(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    # A bare ZipInfo has a fixed date, so equal motion gives equal files.
    return archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True)


def read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    """One array, once its size and checksum agree with its header.

    A large one is mapped from a nameless copy. Mapping the archive itself would crash whoever rewrites it.
    """
    entry = archive.getinfo(f"{name}.npy")
    with archive.open(entry) as member:
        read_header = (
            npy.read_array_header_1_0 if npy.read_magic(member) == (1, 0) else npy.read_array_header_2_0
        )
        shape, is_fortran, dtype = read_header(member)
        if dtype.hasobject:
            raise ValueError(f"{name} holds pickled objects, which are never loaded")
        if member.tell() + math.prod(shape) * dtype.itemsize != entry.file_size:
            raise ValueError(f"{name} does not have the size that its header states")
        if entry.file_size < _MAPPED_FROM:
            member.seek(0)
            return npy.read_array(member, allow_pickle=False)
        if entry.file_size > shutil.disk_usage(folder := tempfile.gettempdir()).free:
            raise LimitError(f"{name} takes {entry.file_size / 1e9:.1f} GB, more than is free in {folder}")
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(member, copy, _CHUNK)  # reaching the end tests the checksum
            copy.flush()
            return np.memmap(copy, dtype, "r", 0, shape, "F" if is_fortran else "C")
