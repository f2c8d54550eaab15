"""Printing. Results go to standard output and everything else to standard error; users' text stays text."""

import contextlib
import functools
import io
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from blockmatch.errors import OutputError
from blockmatch.util.shell import is_safe_to_show


class _Stream(io.TextIOWrapper):
    """A standard stream that fails once at most, and discards whatever follows."""

    def __init__(self, stream: Any, carries_results: bool) -> None:
        encoding, line_buffering = stream.encoding, stream.line_buffering or stream.write_through
        super().__init__(stream.buffer, encoding, "backslashreplace", line_buffering=line_buffering)
        self._carries_results = carries_results

    def write(self, text: str) -> int:
        with self._guarded():
            super().write(text)
        return len(text)

    def flush(self) -> None:
        with self._guarded():
            super().flush()

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except OutputError:  # a write that flushed
            raise
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())  # or Python would fail again as it exits
            if self._carries_results:
                raise OutputError(f"cannot write to standard output ({error.strerror})") from error


def guard_streams() -> None:
    """Results that cannot be printed are an error. Notes that cannot be printed stop nothing."""
    sys.stderr = _Stream(sys.stderr, carries_results=False) if sys.stderr else io.StringIO()
    sys.stdout = sys.stdout and _Stream(sys.stdout, carries_results=True)


def printable(text: str) -> str:
    """Show control characters and undecodable bytes as escapes, so a file name cannot drive the terminal."""
    return "".join(each if is_safe_to_show(each) else ascii(each)[1:-1] for each in text)


def say(text: str) -> None:
    print(printable(text))


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int = 1) -> None:
    """The first `text_columns` align left. Nothing is wrapped or cut, so the output can be piped."""
    lines = [[printable(cell) for cell in line] for line in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (
            cell.ljust(width) if number < text_columns else cell.rjust(width)
            for number, (cell, width) in enumerate(zip(line, widths, strict=True))
        )
        print("  ".join(cells).rstrip())


@functools.cache
def _announce_compilation() -> None:
    note("Compiling kernels for this machine; later runs reuse them.")


@contextlib.contextmanager
def progress_bar(label: str, total: int | None) -> Iterator[Callable[[], None]]:
    """Yield a function that advances the bar by one. The bar shows only on a terminal.

    While a kernel compiles, a second bar counts the functions that are done.
    """
    from blockmatch.kernels.core.clock import watch_compilation

    if not sys.stderr.isatty():
        with watch_compilation(_announce_compilation, lambda: None):
            yield lambda: None
        return
    from rich import console, progress

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    )
    bar = progress.Progress(
        *columns, console=console.Console(stderr=True), transient=True, redirect_stdout=False
    )
    task = bar.add_task(printable(label), total=total)
    compiling, depth = bar.add_task("functions compiled", total=None, visible=False), 0

    def nest(change: int) -> None:
        nonlocal depth
        _announce_compilation()
        depth += change
        bar.update(compiling, visible=depth > 0, advance=int(change < 0))

    with bar, watch_compilation(lambda: nest(1), lambda: nest(-1)):
        yield lambda: bar.advance(task)
