"""Files of plain vectors, memory-mapped: .npy, and the .fvecs, .bvecs and .ivecs of the SIFT data sets."""

import os
from pathlib import Path

import numpy as np

from blockmatch.ann.arrays import chunks
from blockmatch.errors import InputError

# Each vector is a little-endian int32 length, then that many values.
_VALUE_TYPES = {".fvecs": "<f4", ".bvecs": "u1", ".ivecs": "<i4"}


def read_vectors(path: str | os.PathLike[str]) -> np.ndarray:
    """A read-only 2-D view of the file, with a vector in each row."""
    path = Path(path)
    suffix = path.suffix.lower()
    try:
        if not path.is_file():
            raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}")
        if suffix != ".npy" and suffix not in _VALUE_TYPES:
            raise InputError(f"{path} is not a .fvecs, .bvecs, .ivecs or .npy file")
        if path.stat().st_size == 0:
            raise InputError(f"{path} is empty")
        return _read_npy(path) if suffix == ".npy" else _read_vecs(path, np.dtype(_VALUE_TYPES[suffix]))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error


def _read_npy(path: Path) -> np.ndarray:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except OSError:
        raise
    except Exception as error:  # a damaged header fails in many ways, down to the tokenizer
        raise InputError(f"{path} is truncated, or is not a .npy array of numbers") from error
    if array.ndim not in (1, 2) or array.size == 0:
        raise InputError(f"{path} has shape {array.shape}; it must hold one vector in each row")
    return np.atleast_2d(np.asarray(array))


def _read_vecs(path: Path, value_type: np.dtype) -> np.ndarray:
    data = np.asarray(np.memmap(path, np.uint8, mode="r"))
    length = int.from_bytes(data[:4].tobytes(), "little", signed=True)
    record = 4 + length * value_type.itemsize
    if length < 1 or record > len(data):
        raise InputError(
            f"{path} is truncated or not {path.suffix} data: it gives a vector length of {length}"
        )
    count, extra = divmod(len(data), record)
    records = data[: count * record].reshape(count, record)
    lengths = records[:, :4].view("<i4")[:, 0]
    for rows in chunks(count, 1):
        if (wrong := lengths[rows] != length).any():
            row = rows.start + wrong.argmax()
            raise InputError(
                f"{path} is damaged or not {path.suffix} data: "
                f"vector {row} has length {lengths[row]}, but the first has {length}"
            )
    if extra:
        raise InputError(f"{path} is truncated: it ends {extra} bytes into vector {count}, of {record} bytes")
    return records[:, 4:].view(value_type)
