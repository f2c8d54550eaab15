"""`blockmatch sweep`."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .options import READING, SEARCH, Overwrite, method_from, with_options
from .outputs import report_reading
from .terminal import note, print_table, progress_bar, say

if TYPE_CHECKING:
    from blockmatch.sweeping.plan import Sweep, SweepResult

_AXES = {
    name: option
    if name == "threads"
    else option._replace(
        kind=str, metavar="on,off" if option.kind is bool else f"{option.metavar or 'N'},..."
    )
    for name, option in SEARCH.items()
}
_COLUMNS = {
    "psnr": ("PSNR dB", ".2f"),
    "gap": ("gap dB", ".2f"),
    "optimal_share": ("optimal", ".1%"),
    "mean_ratio": ("ratio", ".3f"),
    "ms_per_frame": ("ms/frame", ".2f"),
    "comparisons_per_block": ("comparisons/block", ",.1f"),
}
_MOST_BASELINES = 4
_PROGRESS_LINES = 10


@with_options(axes=_AXES, reading=READING)
def sweep(
    inputs: Annotated[
        list[str], typer.Argument(metavar="INPUT...", help="Clips: videos, image stacks, folders or globs.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="Folder for the results. A rerun resumes.")
    ],
    axes: dict[str, Any],
    reading: dict[str, Any],
    grid: Annotated[Path | None, typer.Option(help="A TOML file of settings and their values.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on the Dask cluster with this scheduler.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Try a grid of settings on clips, and report PSNR and time for each.

    Every setting takes a comma-separated list. With none, SRS-12 is studied beside the other searches.
    """
    from blockmatch.report.sweep import ReportedSweep
    from blockmatch.stream.cluster import connect

    if "method" in axes:
        axes["method"] = [method_from(name.strip()) for name in axes["method"].split(",")]
    with (
        ReportedSweep(inputs, output, grid, axes | reading, overwrite) as planned,
        contextlib.nullcontext() if scheduler is None else connect(scheduler) as client,
    ):
        _announce(planned.plan)
        try:
            with _progress(planned.plan.run_count) as progress:
                result = planned.run(client, progress)
        except KeyboardInterrupt:
            note("Finished work is saved; run the same command again to resume.")
            raise
    report_reading(result.problems, result.notes)
    if result.rows:
        _print_results(result)
        say("")
        say(f"Wrote results.csv, results.json and report.html in {output}")
    for failure in result.failures:
        note(f"error: {failure}")
    if result.failures:
        raise typer.Exit(1)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _announce(planned: "Sweep") -> None:
    for cause in planned.skipped:
        note(f"Leaving out some combinations: {cause}")
    if not planned.run_count:
        return
    asked = sum(entry.is_asked_for for entry in planned.entries)
    added = len(planned.entries) - asked
    note(
        f"{_counted(planned.run_count, 'run')}: {_counted(asked, 'setting')}"
        + (f" and {_counted(added, 'baseline')}" if added else "")
        + f" on {_counted(planned.clip_count, 'clip')}"
        + (f"; {planned.finished_count} already finished" if planned.finished_count else "")
    )


@contextlib.contextmanager
def _progress(total: int) -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal, and a few lines in a log."""
    shown = 0

    def show(done: int, _: int) -> None:
        nonlocal shown
        is_due = done > shown and done * _PROGRESS_LINES // total > shown * _PROGRESS_LINES // total
        if is_due and not sys.stderr.isatty():
            note(f"{done}/{total} runs done")
        for _ in range(done - shown):
            advance()
        shown = done

    with progress_bar("runs", total) as advance:
        yield show


def _print_results(result: "SweepResult") -> None:
    from blockmatch.sweeping.findings import combine

    # Means hide a run that failed on some clip, so then each clip gets its own table.
    is_complete = all(clip.rows.keys() == result.clips[0].rows.keys() for clip in result.clips)
    for clips in [result.clips] if is_complete else [[clip] for clip in result.clips]:
        rows = combine(clips)
        say(clips[0].name if len(clips) == 1 else f"Means over {len(clips)} clips")
        ranked = sorted(
            (entry for entry in result.entries if entry.settings in rows),
            key=lambda entry: (-rows[entry.settings]["psnr"], rows[entry.settings]["ms_per_frame"]),
        )
        print_table(
            ["setting", *(title for title, _ in _COLUMNS.values())],
            [[entry.label, *_cells(rows[entry.settings])] for entry in ranked],
        )
    where = " on every clip" if len(result.clips) > 1 else ""
    for advice in result.advice[:_MOST_BASELINES]:
        say("")
        for pick in advice.picks:
            limits = ", ".join(f"{each:g}" for each in pick.tolerances)
            speed = f"{pick.speedup:.1f}x its speed"
            say(f"Fastest within {limits} dB of {advice.baseline.label}{where} ({speed}):")
            say(f"  {result.clips[0].command(pick.entry.trial)}")


def _cells(row: dict[str, Any]) -> list[str]:
    return ["" if row[key] is None else format(row[key], form) for key, (_, form) in _COLUMNS.items()]
