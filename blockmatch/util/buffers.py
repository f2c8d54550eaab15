"""Aligned arrays for kernels. Large ones are recycled: fresh pages cost about as much as filling them."""

import contextlib
import ctypes
import weakref
from collections import deque
from typing import Any

import numpy as np

_LINE = 64
_LARGE = 2**21
_MOST_IDLE_BYTES = 2**28

_idle: deque[np.ndarray] = deque(maxlen=8)  # used without a lock, which a fork or a finaliser could find held


def aligned_empty(length: int, dtype: Any) -> np.ndarray:
    """A flat, uninitialised array that starts on a cache line."""
    size = length * np.dtype(dtype).itemsize
    raw = _take(size + _LINE) if size >= _LARGE else np.empty(size + _LINE, np.uint8)
    array = np.frombuffer(
        raw.data, dtype, length, -ctypes.addressof(ctypes.c_char.from_buffer(raw.data)) % _LINE
    )
    if size >= _LARGE:
        weakref.finalize(array, _give_back, raw).atexit = False  # views of the array keep it alive
    return array


def _take(size: int) -> np.ndarray:
    with contextlib.suppress(IndexError):  # another thread took the last one
        for _ in range(len(_idle)):
            if (raw := _idle.popleft()).size == size:
                return raw
            _idle.append(raw)
    return np.empty(size, np.uint8)


def _give_back(raw: np.ndarray) -> None:
    _idle.append(raw)
    with contextlib.suppress(IndexError):
        while sum(each.size for each in _idle.copy()) > _MOST_IDLE_BYTES:
            _idle.popleft()
