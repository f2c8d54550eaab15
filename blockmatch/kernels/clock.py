"""Timing kernels apart from their compilation, and noticing when that starts."""

import functools
import gc
import threading
import time
from collections.abc import Callable
from typing import Any

import numpy.ma  # noqa: F401  (numba imports it on its first call, which would count as search time)
from numba.core import event


class _Overheads(event.Listener):
    """Totals the CPU time that each thread spends compiling or loading kernels, or collecting garbage."""

    def __init__(self) -> None:
        self.local = threading.local()

    def on_start(self, _: Any) -> None:
        self.local.depth = getattr(self.local, "depth", 0) + 1
        if self.local.depth == 1:
            self.local.started = time.thread_time()

    def on_end(self, _: Any) -> None:
        self.local.depth -= 1
        if self.local.depth == 0:
            self.local.spent = getattr(self.local, "spent", 0.0) + time.thread_time() - self.local.started

    def on_collection(self, phase: str, details: dict[str, int]) -> None:
        if details["generation"] == 2:  # a full collection takes as long as a hundred fast searches
            (self.on_start if phase == "start" else self.on_end)(None)


_OVERHEADS = _Overheads()
event.register("numba:compiler_lock", _OVERHEADS)
gc.callbacks.append(_OVERHEADS.on_collection)


def work_clock() -> float:
    """Seconds of CPU time used by this thread, without compilation.

    Other threads and programs don't skew it.
    """
    return time.thread_time() - getattr(_OVERHEADS.local, "spent", 0.0)


class _FirstCompilation(event.Listener):
    def __init__(self, announce: Callable[[], None]) -> None:
        self.announce = functools.cache(announce)

    def on_start(self, _: Any) -> None:
        self.announce()

    def on_end(self, _: Any) -> None:
        pass


def on_first_compilation(announce: Callable[[], None]) -> None:
    """Call `announce` once, if and when a kernel is missing from the cache."""
    event.register("numba:compile", _FirstCompilation(announce))
