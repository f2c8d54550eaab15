"""`blockmatch sweep`."""

import contextlib
import itertools
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .ahead import compiling_ahead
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
_SWITCHES = {"--" + name.replace("_", "-") for name, option in SEARCH.items() if option.kind is bool}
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
    yuv: Annotated[bool, typer.Option("--yuv", help="Report the PSNR of U and V beside that of Y.")] = False,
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
        ReportedSweep(inputs, output, grid, axes | reading, overwrite, yuv) as planned,
        contextlib.nullcontext() if scheduler is None else connect(scheduler) as client,
    ):
        _announce(planned.plan)
        try:
            searches = [entry.settings for entry in planned.plan.entries]
            with (
                compiling_ahead(searches, 1 if client else axes.get("threads")),
                _progress(planned.plan.run_count) as progress,
            ):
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


def spell_out_switches(arguments: list[str]) -> list[str]:
    """A switch takes a list here, but may also stand alone as for `predict`. Typer cannot allow both."""
    spelt = []
    for word, following in itertools.pairwise([*arguments, ""]):
        has_value = re.fullmatch(r"[\w, ]+", following) and not Path(following).exists()
        is_alone = word in _SWITCHES and not has_value
        spelt.append("--assist=off" if word == "--no-assist" else f"{word}=on" if is_alone else word)
    return spelt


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
    from blockmatch.report.table import Table
    from blockmatch.report.wording import advice_of, shown
    from blockmatch.sweeping.findings import Findings

    # Means hide a run that failed on some clip, so then each clip gets its own table.
    is_complete = all(clip.rows.keys() == result.clips[0].rows.keys() for clip in result.clips)
    for findings in (
        [result.findings] if is_complete else [Findings(result.entries, [c]) for c in result.clips]
    ):
        table = Table(findings)
        say(table.caption)
        columns = sorted(table.brief_columns, key=lambda column: bool(column.form))  # text goes on the left
        print_table(
            ["setting", *(column.brief_title for column in columns)],
            [[each.entry.label, *(column.cell(each.row) for column in columns)] for each in table.outcomes],
            1 + sum(not column.form for column in columns),
        )
    if rows := result.bjontegaard:
        say("")
        say(f"Bjontegaard differences from {rows[0]['anchor']}, where the curves overlap:")
        print_table(
            ["setting", "dB at the same bits", "bits at the same PSNR"],
            [[row["setting"], shown(row["bd_psnr"], ".2f"), shown(row["bd_rate"], ".1%")] for row in rows],
        )
    for advice in advice_of(result.findings):
        say("")
        say(f"{advice.heading}: {advice.outcome.entry.label}")
        say(f"  {advice.verdict}")
        say(f"  {advice.what_ran}")
        say(f"  {advice.command}")
