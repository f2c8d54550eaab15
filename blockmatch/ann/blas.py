"""Keeping matrix products on the thread that asks for them."""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

import threadpoolctl

_LOCK = threading.Lock()
_LIMITS: list[Any] = []  # one for each caller inside; the first remembers the original thread counts


@functools.cache
def _libraries() -> Any:
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


@contextlib.contextmanager
def serial_blas() -> Iterator[None]:
    """For work that is already shared among threads, and timed by each thread's own clock.

    The limit is process-wide, so the last caller to leave lifts it. Callers do not wait for one another.
    """
    with _LOCK:
        _LIMITS.append(_libraries().limit(limits=1))
    try:
        yield
    finally:
        with _LOCK:
            _LIMITS.pop().restore_original_limits()
