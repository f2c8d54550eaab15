"""Timing kernels apart from their compilation, and noticing when that starts."""

import contextlib
import ctypes
import gc
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy.ma  # noqa: F401  (numba imports it on its first call, which would count as search time)

from blockmatch.kernels.core.internals import COMPILING, COMPILING_OR_LOADING, FILLING_CACHE, listen

_THIS_THREAD = ctypes.c_void_p(-2)  # Windows' handle for whichever thread is calling
_CALIBRATIONS, _CALIBRATION_SECONDS = 8, 0.0005


def _cycle_clock(kernel32: Any) -> Callable[[], float]:
    """This thread's CPU time on Windows, which counts cycles exactly but seconds in ticks of 15.6 ms."""

    def cycles() -> int:
        count = ctypes.c_uint64()
        kernel32.QueryThreadCycleTime(_THIS_THREAD, ctypes.pointer(count))
        return count.value

    def cycles_per_second() -> float:
        started, first = time.perf_counter(), cycles()
        while time.perf_counter() - started < _CALIBRATION_SECONDS:
            pass
        return (cycles() - first) / (time.perf_counter() - started)

    rate = max(cycles_per_second() for _ in range(_CALIBRATIONS))  # an interruption can only lower it
    return lambda: cycles() / rate


if sys.platform == "win32":
    _thread_time = _cycle_clock(ctypes.windll.kernel32)
else:
    _thread_time = time.thread_time


class _Overheads(threading.local):
    """Totals the CPU time that each thread spends compiling or loading kernels, or collecting garbage."""

    depth, started, spent = 0, 0.0, 0.0

    def start(self, *_: Any) -> None:
        self.depth += 1
        if self.depth == 1:
            self.started = _thread_time()

    def end(self, *_: Any) -> None:
        self.depth -= 1
        if self.depth == 0:
            self.spent += _thread_time() - self.started

    def on_collection(self, phase: str, details: dict[str, int]) -> None:
        if details["generation"] == 2:  # a full collection takes as long as a hundred fast searches
            (self.start if phase == "start" else self.end)()


_OVERHEADS = _Overheads()
listen(COMPILING_OR_LOADING, _OVERHEADS.start, _OVERHEADS.end)
gc.callbacks.append(_OVERHEADS.on_collection)


def work_clock() -> float:
    """Seconds of CPU time used by this thread, without compilation.

    Other threads and programs don't skew it.
    """
    return _thread_time() - _OVERHEADS.spent


@contextlib.contextmanager
def watch_compilation(started: Callable[[], None], ended: Callable[[], None]) -> Iterator[None]:
    """Call these around the compiling of each function. A kernel's helpers are nested within it."""
    with contextlib.ExitStack() as stack:
        stack.callback(listen(COMPILING, lambda _: started(), lambda _: ended()))
        yield


@contextlib.contextmanager
def watch_cache(missed: Callable[[str, Sequence[Any]], None], found: Callable[[str], None]) -> Iterator[None]:
    """Call `missed` with the name and argument types of a kernel that is not cached, and `found` once it is.

    `missed` may raise `KernelPendingError`, to be called again unless the kernel has appeared.
    """
    with contextlib.ExitStack() as stack:
        stack.callback(listen(FILLING_CACHE, lambda kernel: missed(*kernel), lambda kernel: found(kernel[0])))
        yield
