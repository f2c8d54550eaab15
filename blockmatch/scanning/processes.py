"""Worker processes for many short clips, whose time goes largely to Python, which threads cannot share.

They are not `multiprocessing`'s, which would fork a threaded program or run the user's script again.
"""

import contextlib
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any, Self

# A worker ends when its input does, so it never outlives a killed scan for long. Ctrl-C passes it by.
_START = f"import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); import {__name__} as m; m.serve()"


class Processes:
    """Each thread that calls `run` gets a process of its own, except the first, which works in this one."""

    def __init__(self) -> None:
        self._first = threading.Lock()
        self._own = threading.local()
        self._started: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._started:
            with contextlib.suppress(OSError), process:
                process.kill()

    @property
    def is_here(self) -> bool:
        """Whether the calling thread is the first."""
        if not hasattr(self._own, "is_first"):
            self._own.is_first = self._first.acquire(blocking=False)
        return self._own.is_first

    def run(self, call: Callable[[], Any]) -> Any:
        """In the calling thread's process. If that dies, this raises ChildProcessError, once."""
        message, process = pickle.dumps(call), getattr(self._own, "process", None)
        if process is None:
            command, message = [sys.executable, "-P", "-c", _START], pickle.dumps(sys.path) + message
            process = self._own.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
            )
            self._started.append(process)
        try:
            process.stdin.write(message)  # type: ignore[union-attr]
            process.stdin.flush()  # type: ignore[union-attr]
            return pickle.load(process.stdout)  # type: ignore[arg-type]
        except (OSError, EOFError, ValueError, pickle.UnpicklingError) as error:
            self._own.process = None
            raise ChildProcessError("the process that was reading it died") from error


def serve() -> None:
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            pickle.dump(pickle.load(sys.stdin.buffer)(), sys.stdout.buffer)
            sys.stdout.buffer.flush()
