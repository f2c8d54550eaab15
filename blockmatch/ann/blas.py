"""Keeping matrix products on the thread that asks for them."""

import contextlib
import functools
import sys
import threading
from collections.abc import Iterator
from typing import Any

from threadpoolctl import OpenBLASController, ThreadpoolController

_LOCK = threading.Lock()
_ORIGINAL_COUNTS: dict[str, tuple[Any, int]] = {}  # of the process-wide libraries, by file
_callers = 0


@functools.lru_cache(maxsize=1)
def _libraries(modules_imported: int) -> list[Any]:
    """The search is slow, and only an import can change its result."""
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _counts_per_thread(library: Any) -> bool:
    return library.internal_api == "mkl" or getattr(library, "threading_layer", None) == "openmp"


def _set_count(library: Any, count: int) -> None:
    # threadpoolctl ignores every thread but the first that set OpenBLAS's count, until it is told to forget.
    OpenBLASController.clear_controlling_thread(force=True)
    library.set_num_threads(count)
    OpenBLASController.clear_controlling_thread(force=True)


@contextlib.contextmanager
def serial_blas() -> Iterator[None]:
    """BLAS rounds differently on each number of threads, and a thread's own clock misses its helpers.

    Every thread that multiplies must enter, since some libraries keep a count for each. The others keep one
    for the process, which the last caller to leave restores. Callers do not wait for one another.
    """
    global _callers
    own_counts: dict[str, tuple[Any, int]] = {}
    with _LOCK:
        for library in _libraries(len(sys.modules)):
            if (count := library.num_threads) != 1:
                counts = own_counts if _counts_per_thread(library) else _ORIGINAL_COUNTS
                counts.setdefault(library.filepath, (library, count))
                _set_count(library, 1)
        _callers += 1
    try:
        yield
    finally:
        with _LOCK:
            _callers -= 1
            while own_counts or (_ORIGINAL_COUNTS and not _callers):
                _set_count(*(own_counts or _ORIGINAL_COUNTS).popitem()[1])
