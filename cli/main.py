"""The command's entry point: its sub-commands, and what each kind of failure exits with."""

import copy
import gc
import os
import sys
import warnings
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from blockmatch.errors import BlockmatchError, DamageWarning, OutputError, SettingsError
from blockmatch.version import __version__

from .ann import ann
from .denoise import denoise
from .export import export
from .interpolate import interpolate
from .overlay import overlay
from .predict import predict
from .register import register
from .scan import scan
from .stabilize import stabilize
from .sweep import spell_out_switches, sweep
from .terminal import guard_streams, note
from .wildcards import expand_wildcards

UNUSABLE, WRONG_USAGE, INTERRUPTED = 1, 2, 130


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        """Typer's help would show <bool> beside a flag, as if it took a value."""
        parameters = super().get_params(ctx)
        for parameter in parameters:
            if getattr(parameter, "is_flag", False):
                parameter.metavar = ""
        return parameters


class _Group(TyperGroup, _Command):
    pass


app = typer.Typer(cls=_Group, add_completion=False, pretty_exceptions_enable=False)
for command in (predict, overlay, export, stabilize, register, interpolate, denoise, scan, sweep, ann):
    app.command(cls=_Command)(command)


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
    if sys.platform == "win32":
        arguments = [each for argument in arguments for each in expand_wildcards(argument)]
    if arguments[:1] == ["sweep"]:
        arguments = spell_out_switches(arguments)
    chosen = copy.copy(app)  # Typer builds every command's options, which takes as long as a short job
    named = [
        each for each in app.registered_commands if [getattr(each.callback, "__name__", "")] == arguments[:1]
    ]
    chosen.registered_commands = named or app.registered_commands
    try:
        if sys.stdout is None:
            raise OutputError("standard output is closed")
        try:
            with warnings.catch_warnings(
                action="ignore", category=DamageWarning
            ):  # each command sums them up
                return chosen(arguments, "blockmatch", standalone_mode=False) or 0
        finally:
            sys.stdout.flush()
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
    guard_streams()
    gc.set_threshold(10_000, 50)  # the defaults spend a fifth of the start-up searching imports for garbage
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")  # or its idle threads spin for 2**28 cycles
    status = main(sys.argv[1:])
    gc.freeze()  # spares the interpreter from collecting them on its way out
    if status == INTERRUPTED:
        note("Interrupted.")
        os._exit(status)  # outputs are already cleaned up; don't wait for a worker that is still compiling
    sys.exit(status)
