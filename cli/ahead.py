"""Compiling on a second core. A process compiles one kernel at a time, but all share the cache on disk."""

import contextlib
import functools
import gc
import os
import subprocess
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def compiling_cuts_ahead(threads: int | None) -> Iterator[None]:
    """Once a kernel turns out to be missing, have another process compile those that judge scene cuts.

    They take as long as a search's. Nothing waits for that process, or depends on it.
    """
    from blockmatch.kernels.core.clock import watch_compilation
    from blockmatch.util.memory import usable_cores

    @functools.cache
    def start() -> None:
        if min(usable_cores(), threads or 2) > 1:
            command, nowhere = [sys.executable, "-P", "-m", __name__], subprocess.DEVNULL
            environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}  # for this very package
            with contextlib.suppress(OSError):
                child = subprocess.Popen(
                    command, env=environment, stdin=nowhere, stdout=nowhere, stderr=nowhere
                )
                stack.callback(stack.enter_context(child).kill)

    with contextlib.ExitStack() as stack, watch_compilation(start, lambda: None):
        yield


def compile_cuts() -> None:
    """Judge a made-up cut. Only a doubtful one needs the fit."""
    import numpy as np

    from blockmatch.motion.alignment import Pair
    from blockmatch.motion.cuts import is_cut
    from blockmatch.motion.detail import Detail

    cells = np.random.default_rng(0).integers(0, 256, (2, 30, 40), np.uint8)
    first, second = cells.repeat(8, axis=1).repeat(8, axis=2)
    detail = Detail(first, most_pixels=first.size // 2)
    Pair(detail, detail.turned(1j)).fits()
    is_cut(first, second, np.inf)


if __name__ == "__main__":
    gc.disable()
    compile_cuts()
