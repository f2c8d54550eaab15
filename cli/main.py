"""The command's entry point: its sub-commands, and what each kind of failure exits with."""

import gc
import os
import sys
from typing import Annotated

import typer

from blockmatch.errors import BlockmatchError, SettingsError
from blockmatch.version import __version__

from .ann import ann
from .export import export
from .overlay import overlay
from .predict import predict
from .sweep import sweep
from .terminal import note

UNUSABLE, WRONG_USAGE, INTERRUPTED = 1, 2, 130

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
for command in (predict, overlay, export, sweep, ann):
    app.command()(command)


@app.callback(invoke_without_command=True)
def _main(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Video block matching: find motion, predict frames, and score the prediction."""
    if version:
        print(f"blockmatch {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())
        raise typer.Exit(WRONG_USAGE)


def main(arguments: list[str]) -> int:
    """Run a command line and return its exit status. Every expected failure is one line."""
    try:
        return app(arguments, "blockmatch", standalone_mode=False) or 0
    except typer.TyperException as error:
        note(f"error: {' '.join(error.format_message().split())}")
        return WRONG_USAGE
    except (BlockmatchError, OSError) as error:
        note(f"error: {error}")
        return WRONG_USAGE if isinstance(error, SettingsError) else UNUSABLE
    except MemoryError as error:
        note(f"error: out of memory. {error}")
        return UNUSABLE


def run() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    gc.set_threshold(10_000)  # the default spends a fifth of the start-up searching fresh imports for garbage
    status = main(sys.argv[1:])
    gc.freeze()  # spares the interpreter from collecting them on its way out
    if status == INTERRUPTED:
        note("Interrupted.")
        sys.stdout.flush()
        os._exit(status)  # outputs are already cleaned up; don't wait for a worker that is still compiling
    sys.exit(status)
