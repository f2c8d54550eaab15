"""`bm.sweep`: a sweep, and the folder of results that it writes."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from blockmatch.errors import InputError, SettingsError
from blockmatch.report.folder import SweepFolder
from blockmatch.report.page import render_page
from blockmatch.stream.cluster import connect
from blockmatch.stream.reading import split_options, warn_of
from blockmatch.sweeping.grid import GridSource, expand_grid
from blockmatch.sweeping.journal import Journal
from blockmatch.sweeping.plan import Progress, Sweep, SweepResult


class ReportedSweep(contextlib.ExitStack):
    """For a `with` block. Construction checks the grid, the clips and the folder."""

    def __init__(
        self, clips: Any, output: str | os.PathLike[str] | None, grid: GridSource, options: Mapping[str, Any],
        overwrite: bool, yuv: bool = False,
    ) -> None:  # fmt: skip
        super().__init__()
        reading, axes = split_options(options)
        threads, trials = axes.pop("threads", None), expand_grid(grid, axes)
        self._folder = None if output is None else SweepFolder(Path(output), overwrite)
        journal = self.enter_context(
            contextlib.closing(self._folder.journal if self._folder else Journal(None))
        )
        self.plan = Sweep(clips, trials, reading, threads, journal, yuv)
        if self._folder:
            self._folder.check(self.plan.paths)

    def run(self, client: Any, progress: Progress | None) -> SweepResult:
        """Do what is left, and write the outputs unless nothing could run."""
        result = self.plan.run(client, progress, looks_closely=self._folder is not None)
        if self._folder and result.rows:
            page = render_page(result.entries, result.clips, result.hardware, result.failures, result.skipped)
            self._folder.write(result.as_dict(), page)
        return result


def sweep(
    clips: Any, output: str | os.PathLike[str] | None = None, *, grid: GridSource = None,
    client: Any = None, scheduler: str | None = None, overwrite: bool = False,
    progress: Progress | None = None, yuv: bool = False, **options: Any,
) -> SweepResult:  # fmt: skip
    """Run every clip with every combination of settings, and score each run against exact search.

    Args:
        clips: A path or a (T, H, W) array, a list of them, or a mapping from names to them.
        output: A folder for results.csv, results.json and report.html. A rerun into it resumes.
        grid: A TOML file, a mapping from settings to their values, or a list of such mappings.
        client: A dask.distributed client to run on. `scheduler` is the address of one instead.
        progress: Called with the runs done so far, and the number in all.
        yuv: Whether to measure `u_psnr` and `v_psnr` too.
        options: As for `predict`. A setting or `preset` takes one value or a list, and overrides `grid`.
            A reading option, such as `frames`, takes one value or a mapping from clips to theirs.

    A clip or a run that fails gives a warning and a line in `failures`, unless nothing ran at all.

    Example:
        >>> result = bm.sweep("samples/sample.mp4", frames="0:3", method=["srs12", "diamond"])
        >>> [row["setting"] for row in result.rows]
        ['srs12', 'diamond']
    """
    if client is not None and scheduler is not None:
        raise SettingsError("give a client or a scheduler's address, not both")
    with (
        ReportedSweep(clips, output, grid, options, overwrite, yuv) as planned,
        contextlib.nullcontext(client) if scheduler is None else connect(scheduler) as connected,
    ):
        result = planned.run(connected, progress)
    if not result.rows:
        raise InputError("; ".join(result.failures))
    warn_of([*result.problems, *result.failures])
    return result
