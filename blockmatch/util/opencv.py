"""Keeping OpenCV's work on the thread that asks for it."""

import contextlib
import threading
from collections.abc import Iterator

_LOCK = threading.Lock()
_found_counts: list[int] = []  # one for each caller inside; the first is the process's own


@contextlib.contextmanager
def serial_opencv() -> Iterator[None]:
    """Its workers spin between short calls, and ignore `threads`. The last caller out restores them."""
    import cv2

    with _LOCK:
        _found_counts.append(cv2.getNumThreads())
        cv2.setNumThreads(0)  # 1 would end the workers, which another thread may be using
    try:
        yield
    finally:
        with _LOCK:
            count = _found_counts.pop()
            if not _found_counts:
                cv2.setNumThreads(count)
