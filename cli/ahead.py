"""Compiling on a second core. A process compiles one kernel at a time, but all share the cache on disk.

A partner process runs the same searches on made-up frames, and whichever first misses a kernel claims it. The
command waits for a kernel that its partner has claimed, while the partner turns to its next job instead.
"""

import contextlib
import functools
import gc
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from blockmatch.errors import BlockmatchError
from blockmatch.methods import OwnMethod
from blockmatch.settings import Settings

_PAUSE = 0.01  # seconds


class _Claims:
    """Empty files, named for their kernels, in a folder that both processes know."""

    def __init__(self, folder: str) -> None:
        self.folder, self.own = Path(folder), set[str]()

    def take(self, kernel: str) -> bool:
        with contextlib.suppress(FileExistsError):
            (self.folder / kernel).touch(exist_ok=False)
            self.own.add(kernel)
        return kernel in self.own

    def release(self, *kernels: str) -> None:
        for kernel in self.own.intersection(kernels):
            self.own.remove(kernel)
            (self.folder / kernel).unlink(missing_ok=True)


class _Partner:
    def __init__(self, stack: contextlib.ExitStack, searches: Sequence[Settings], cuts: bool) -> None:
        self.claims = _Claims(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, self.claims.folder],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},  # for this very package
            bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
        )  # fmt: skip
        stack.callback(stack.enter_context(self._process).kill)
        self._unsent = [([each for each in searches if not isinstance(each.method, OwnMethod)], cuts)]

    def claim(self, kernel: str, arguments: Sequence[Any]) -> None:
        from blockmatch.kernels.core.internals import KernelPendingError
        from blockmatch.kernels.core.variant import VariantType

        # A search's first kernel shows the frames' depth. Until then the partner is busy with its imports.
        if self._unsent and self._process.stdin and isinstance(arguments[0], VariantType):
            pickle.dump((*self._unsent.pop(), arguments[0].constant.bits), self._process.stdin)
        if self._process.poll() is None and not self.claims.take(kernel):
            raise KernelPendingError


@contextlib.contextmanager
def compiling_ahead(searches: Sequence[Settings], threads: int | None, cuts: bool = False) -> Iterator[None]:
    """Once a kernel turns out to be missing, share the compiling of `searches`, and of judging scene `cuts`.

    If the partner cannot start or fails, the command compiles alone.
    """
    from blockmatch.kernels.core.clock import watch_cache
    from blockmatch.util.memory import usable_cores

    partner: _Partner | None = None

    def missed(kernel: str, arguments: Sequence[Any]) -> None:
        nonlocal partner
        if min(usable_cores(), threads or 2) > 1:
            with contextlib.suppress(OSError):
                partner = partner or _Partner(stack, searches, cuts)
                partner.claim(kernel, arguments)
        gc.disable()

    def found(kernel: str) -> None:
        gc.freeze()  # searching the compiler's objects for garbage would add a twentieth to its time
        gc.enable()
        if partner:
            partner.claims.release(kernel)

    with contextlib.ExitStack() as stack, watch_cache(missed, found):
        yield


class _ClaimedError(Exception):
    pass


def _end_with_command() -> None:
    """Even if that is killed, and never releases its claims."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def _work_ahead(claims: _Claims) -> None:
    import numpy as np

    from blockmatch.kernels.core.clock import watch_cache
    from blockmatch.motion.cuts import is_cut
    from blockmatch.stream.run import predict

    def missed(kernel: str, arguments: Sequence[Any]) -> None:
        if not claims.take(kernel):
            raise _ClaimedError

    def search(settings: Settings) -> None:
        for step in predict(frames, preset=settings, bit_depth=bits, threads=1):
            _ = step.psnr, step.vector_bits_per_pixel

    searches, cuts, bits = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_command, daemon=True).start()
    cells = np.random.default_rng(0).integers(0, 2**bits, (3, 24, 32), np.uint8 if bits == 8 else np.uint16)
    frames = cells.repeat(8, axis=1).repeat(8, axis=2)
    jobs: deque[Callable[[], object]] = deque(functools.partial(search, each) for each in reversed(searches))
    jobs += [lambda: is_cut(frames[0], frames[1])] * cuts
    with watch_cache(missed, claims.release):
        while jobs:
            try:
                with contextlib.suppress(BlockmatchError):  # some settings need other frames
                    (job := jobs.popleft())()
            except _ClaimedError:
                jobs.append(job)
                time.sleep(_PAUSE)
            claims.release(*claims.own)


if __name__ == "__main__":
    gc.disable()
    _work_ahead(_Claims(sys.argv[1]))
