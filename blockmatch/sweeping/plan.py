"""`bm.sweep`: clips against a grid of settings, with PSNR and time for each."""

import contextlib
import functools
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from blockmatch.errors import DamageWarning, InputError, SettingsError
from blockmatch.io.clip import parse_frames, reading_options
from blockmatch.report.folder import SweepFolder
from blockmatch.report.page import render_page, showcase
from blockmatch.settings import Settings, resolve_settings
from blockmatch.stream import cluster
from blockmatch.sweeping.clip_job import ClipJob
from blockmatch.sweeping.findings import Advice, advise, combine
from blockmatch.sweeping.grid import GridSource, Trial, distinguishing_names, expand_grid, label_of
from blockmatch.sweeping.journal import Journal, key_of
from blockmatch.sweeping.machine import describe_versions
from blockmatch.sweeping.pictures import take_pictures, worth_showing
from blockmatch.sweeping.results import ClipResults, Entry, Row
from blockmatch.sweeping.runners import ClusterRunner, LocalRunner, noting_failure

Progress = Callable[[int, int], None]


@dataclass(repr=False)
class SweepResult:
    entries: Sequence[Entry]
    clips: Sequence[ClipResults]
    failures: list[str]  # one line for each clip, or search on a clip, that could not run
    skipped: list[str]  # why some combinations of the grid were left out
    hardware: list[dict[str, Any]]  # each kind of machine that a time was measured on

    @property
    def rows(self) -> list[Row]:
        """The rows of results.csv: one for each clip and setting."""
        return self._rows(is_asked_for=True)

    def _rows(self, is_asked_for: bool) -> list[Row]:
        wanted = [entry.settings for entry in self.entries if entry.is_asked_for == is_asked_for]
        return [clip.rows[settings] for clip in self.clips for settings in wanted if settings in clip.rows]

    @property
    def advice(self) -> list[Advice]:
        return advise(self.entries, combine(self.clips))

    @property
    def recommendations(self) -> list[Row]:
        """For each baseline and tolerance, the fastest setting that is within it on every clip."""
        return [
            {
                "within_db": tolerance,
                "baseline": advice.baseline.label,
                "setting": pick.entry.label,
                "options": pick.entry.trial.chosen,
                **{name: pick.row[name] for name in ("psnr", "worst_gap", "ms_per_frame")},
                "speedup": pick.speedup,
                "command": self.clips[0].command(pick.entry.trial),
            }
            for advice in self.advice
            for pick in advice.picks
            for tolerance in pick.tolerances
        ]

    @property
    def problems(self) -> list[str]:
        """What damage has cost the clips that were read."""
        return [f"{clip.name}: {problem}" for clip in self.clips for problem in clip.facts.problems]

    def as_dict(self) -> dict[str, Any]:
        """What results.json holds."""
        return {
            "versions": describe_versions(),
            "hardware": self.hardware,
            "clips": [clip.as_dict() for clip in self.clips],
            "results": self.rows,
            "other_baselines": self._rows(is_asked_for=False),
            "recommendations": self.recommendations,
            "failures": self.failures,
            "skipped": self.skipped,
        }

    def __repr__(self) -> str:
        return (
            f"<SweepResult: {len(self.rows)} runs on {len(self.clips)} clips, {len(self.failures)} failures>"
        )


class Sweep:
    """A planned sweep, for a `with` block. Planning checks the grid, the clips and the folder."""

    def __init__(
        self, clips: Any, output: str | os.PathLike[str] | None, grid: GridSource, axes: Mapping[str, Any],
        reading: Mapping[str, Any], *, threads: int | None = None, overwrite: bool = False,
    ) -> None:  # fmt: skip
        trials, self.skipped = expand_grid(grid, axes)
        self.entries, self._threads = _entries_of(trials), resolve_settings(threads=threads).threads
        self._sources = _named_clips(clips)
        readings = _reading_by_clip(list(self._sources), {**reading, "threads": threads})
        self._folder = None if output is None else SweepFolder(Path(output), overwrite)
        self._journal = self._folder.journal if self._folder else Journal(None)
        families: dict[Settings, list[Settings]] = {}
        for entry in self.entries:
            members = families.setdefault(_baseline_of(entry.settings), [])
            members += [] if entry.settings == entry.baseline else [entry.settings]
        self._jobs: list[ClipJob] = []
        self._hardware: dict[str, dict[str, Any]] = {}
        self._unreadable: list[str] = []
        errors = []
        for name, source in self._sources.items():
            try:
                self._jobs.append(ClipJob(name, source, readings[name], families, self._journal))
            except (InputError, SettingsError) as error:
                errors.append(error)
                self._unreadable.append(f"{name}: {str(error).removeprefix(f'{name}: ')}")
        if not self._jobs and all(isinstance(error, SettingsError) for error in errors):
            raise SettingsError(self._unreadable[0])  # the options are at fault, not the clips
        self.clip_count, self.run_count = len(self._jobs), len(self._jobs) * len(self.entries)
        self.finished_count = sum(job.is_finished(each) for job in self._jobs for each in job.searches)
        if self._folder:
            self._folder.check([path for job in self._jobs for path in job.paths])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._journal.close()

    def run(self, client: Any = None, progress: Progress | None = None) -> SweepResult:
        """Do what is left, and write the outputs unless nothing could run."""
        if client is not None and self._threads not in (None, 1):
            raise SettingsError("threads does not apply on a cluster; give the workers more with --nthreads")
        shares = {job: job.share_done for job in self._jobs}
        total_share = sum(shares.values())

        def on_progress(job: ClipJob, share: float = 0.0) -> None:
            nonlocal total_share
            gain = max(0.0, share - shares[job], job.share_done - shares[job])
            shares[job], total_share = shares[job] + gain, total_share + gain
            if progress:
                progress(int(total_share * len(self.entries) + 1e-6), self.run_count)

        runner = (
            LocalRunner(self._threads, on_progress) if client is None else ClusterRunner(client, on_progress)
        )
        clips: dict[ClipJob, ClipResults] = {}
        pictures = {}
        for job in runner.finish(self._jobs):
            on_progress(job, 1.0)
            clips[job] = self._results_of(job)
            if self._folder and clips[job].rows:
                pictures[job] = self._order_pictures(job, clips[job], runner)
        for job, key in pictures.items():
            clips[job].pictures = self._journal.get(key)[0] if key in self._journal else None
        result = SweepResult(
            self.entries,
            [clips[job] for job in self._jobs if clips[job].rows],
            [*self._unreadable, *(line for job in self._jobs for line in self._failures_of(job))],
            self.skipped,
            list(self._hardware.values()),
        )
        if self._folder and result.rows:
            page = render_page(result.entries, result.clips, result.hardware, result.failures, result.skipped)
            self._folder.write(result.as_dict(), page)
        return result

    def _results_of(self, job: ClipJob) -> ClipResults:
        clip = ClipResults(job.name, _as_typed(self._sources[job.name]), job.origin.reading, job.facts)
        for entry in sorted(self.entries, key=lambda entry: entry.settings != entry.baseline):
            if not job.error and entry.settings not in job.failed:
                with noting_failure(job, entry.settings):
                    measured, machines = job.measured(entry.settings)
                    clip.add(entry, measured)
                    self._hardware |= {repr(each): each for each in machines}
        return clip

    def _failures_of(self, job: ClipJob) -> list[str]:
        if job.error:
            return [f"{job.name}: {job.error}"]
        lines = []
        for cause in dict.fromkeys(job.failed.values()):
            hit = [entry.label for entry in self.entries if job.failed.get(entry.settings) == cause]
            which = f" (with {hit[0]}" + (f" and {len(hit) - 1} more)" if len(hit) > 1 else ")")
            lines.append(f"{job.name}: {cause}{'' if len(hit) == len(self.entries) else which}")
        return lines

    def _order_pictures(self, job: ClipJob, clip: ClipResults, runner: LocalRunner | ClusterRunner) -> str:
        """Returns the key that the pictures have in the journal once the runner is through."""
        labels = {entry.settings: entry.label for entry in showcase(self.entries, clip)}
        if (key := key_of(job.stamp, "pictures", labels)) not in self._journal:
            scores = job.measured(next(iter(labels)))[0].scores
            index = int(scores["index"][worth_showing(scores["mse"], scores["still_mse"]).argmax()])
            take = functools.partial(take_pictures, labels, index)
            runner.follow_up(job, take, functools.partial(self._journal.put, key))
        return key


def _baseline_of(settings: Settings) -> Settings:
    """Runs with different seeds share one, unless the seed helps to choose their references."""
    return settings.baseline() if settings.long_term else replace(settings.baseline(), seed=0)


def _entries_of(trials: Sequence[Trial]) -> list[Entry]:
    """The trials, and then the baselines that are not among them."""
    asked = {trial.settings for trial in trials}
    baselines = dict.fromkeys(_baseline_of(trial.settings) for trial in trials)
    others = [Trial.of(settings) for settings in baselines if settings not in asked]
    names, baseline_names = (
        distinguishing_names(trials),
        distinguishing_names([Trial.of(each) for each in baselines]),
    )
    return [Entry(trial, label_of(trial, names), _baseline_of(trial.settings)) for trial in trials] + [
        Entry(
            trial,
            label_of(trial._replace(chosen=trial.settings.as_dict()), baseline_names),
            trial.settings,
            False,
        )
        for trial in others
    ]


def _named_clips(clips: Any) -> dict[str, Any]:
    if isinstance(clips, Mapping):
        named = {str(name): source for name, source in clips.items()}
    else:
        is_one = isinstance(clips, str | os.PathLike | np.ndarray) or not hasattr(clips, "__iter__")
        named = {
            os.fspath(source) if isinstance(source, str | os.PathLike) else f"clip {number}": source
            for number, source in enumerate([clips] if is_one else clips, 1)
        }
    if not named:
        raise InputError("there are no clips to sweep")
    return named


def _as_typed(source: Any) -> list[str]:
    if isinstance(source, np.ndarray):
        return ["INPUT"]
    return [os.fsdecode(each) for each in (source if isinstance(source, list | tuple) else [source])]


def _reading_by_clip(names: Sequence[str], reading: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Any reading option may be a mapping from clips to their own values."""
    by_clip: dict[str, dict[str, Any]] = {name: {} for name in names}
    for option, given in reading.items():
        for name, value in (given if isinstance(given, Mapping) else dict.fromkeys(names, given)).items():
            if str(name) not in by_clip:
                raise SettingsError(f"{option} is given for {str(name)!r}, which is not one of the clips")
            if value is not None:
                by_clip[str(name)][option] = parse_frames(value) if option == "frames" else value
    return by_clip


def sweep(
    clips: Any, output: str | os.PathLike[str] | None = None, *, grid: GridSource = None,
    client: Any = None, scheduler: str | None = None, threads: int | None = None, overwrite: bool = False,
    progress: Progress | None = None, frames: Any = None, stream: Any = None, size: Any = None,
    pixel_format: Any = None, bit_depth: Any = None, **axes: Any,
) -> SweepResult:  # fmt: skip
    """Run every clip with every combination of settings, and score each run against exact search.

    Args:
        clips: A path or a (T, H, W) array, a list of them, or a mapping from names to them.
        output: A folder for results.csv, results.json and report.html. A rerun into it resumes.
        grid: A TOML file, a mapping from settings to their values, or a list of such mappings.
        client: A dask.distributed client to run on. `scheduler` is the address of one instead.
        progress: Called with the runs done so far, and the number in all.
        frames: The range to read, or a mapping from clips to theirs. The other reading options work alike.
        axes: Any setting, or `preset`, with one value or a list. These override `grid`.

    A clip or a run that fails gives a warning and a line in `failures`, unless nothing ran at all.
    """
    if client is not None and scheduler is not None:
        raise SettingsError("give a client or a scheduler's address, not both")
    reading = reading_options(frames, stream, size, pixel_format, bit_depth)
    with (
        Sweep(clips, output, grid, axes, reading, threads=threads, overwrite=overwrite) as planned,
        contextlib.nullcontext(client) if scheduler is None else cluster.connect(scheduler) as connected,
    ):
        result = planned.run(connected, progress)
    if not result.rows:
        raise InputError("; ".join(result.failures))
    for line in (*result.problems, *result.failures):
        warnings.warn(line, DamageWarning, stacklevel=2)
    return result
