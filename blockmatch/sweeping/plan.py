"""A sweep from its plan to its result: clips against a grid of settings, with PSNR and time for each."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from blockmatch.errors import InputError, SettingsError
from blockmatch.io.clip import parse_frames
from blockmatch.io.read.files import find_clips
from blockmatch.io.write.journal import key_of
from blockmatch.settings import Settings, resolve_settings
from blockmatch.stream.ranges import executor_for
from blockmatch.sweeping.clip_job import ClipJob
from blockmatch.sweeping.close_up import TELLING, CloseUp
from blockmatch.sweeping.findings import Findings, Outcome
from blockmatch.sweeping.grid import Trial, Trials, distinguishing_names, label_of
from blockmatch.sweeping.journal import Journal
from blockmatch.sweeping.machine import describe_versions
from blockmatch.sweeping.pictures import take_pictures
from blockmatch.sweeping.rate_curves import bjontegaard_rows
from blockmatch.sweeping.results import ClipResults, Entry, Row
from blockmatch.sweeping.runner import Decoded, Runner, noting_failure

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

    @functools.cached_property
    def findings(self) -> Findings:
        return Findings(self.entries, self.clips)

    @property
    def recommendations(self) -> list[Row]:
        """For each tolerance, tightest first: the fastest setting within it of the best, on every clip."""
        return [
            {"within_db": tolerance} | self._recommendation(pick.outcome)
            for pick in self.findings.picks
            for tolerance in pick.tolerances
        ]

    @property
    def best_srs12(self) -> Row | None:
        """The first recommendation, had only SRS-12 run."""
        picks = (pick for pick in self.findings.picks if pick.is_best_srs12)
        return next((self._recommendation(pick.outcome) for pick in picks), None)

    @property
    def bjontegaard(self) -> list[Row]:
        """In a sweep over `rate`: each curve of PSNR against bits, measured against the first."""
        return bjontegaard_rows(self.findings)

    def _recommendation(self, outcome: Outcome) -> Row:
        (entry, row), best = outcome, self.findings.outcomes[0]
        return {
            "baseline": None if outcome is best else best.entry.label,
            "setting": entry.label,
            "options": entry.trial.chosen,
            "psnr": row["psnr"],
            "worst_gap": row["loss"],
            "ms_per_frame": row["ms_per_frame"],
            "speedup": self.findings.speedup(outcome),
            "command": self.clips[0].command(entry.trial),
        }

    @property
    def problems(self) -> list[str]:
        """What damage has cost the clips that were read."""
        return [f"{clip.name}: {problem}" for clip in self.clips for problem in clip.info.problems]

    @property
    def notes(self) -> list[str]:
        return [f"{clip.name}: {note}" for clip in self.clips for note in clip.info.notes]

    def as_dict(self) -> dict[str, Any]:
        """What results.json holds."""
        return {
            "versions": describe_versions(),
            "hardware": self.hardware,
            "clips": [clip.as_dict() for clip in self.clips],
            "results": self.rows,
            "other_baselines": self._rows(is_asked_for=False),
            "recommendations": self.recommendations,
            "best_srs12": self.best_srs12,
            "bjontegaard": self.bjontegaard,
            "failures": self.failures,
            "skipped": self.skipped,
        }

    def __repr__(self) -> str:
        return (
            f"<SweepResult: {len(self.rows)} runs on {len(self.clips)} clips, {len(self.failures)} failures>"
        )


class Sweep:
    """A planned sweep, whose finished work goes to `journal`. Planning checks the clips."""

    def __init__(
        self, clips: Any, grid: Trials, reading: Mapping[str, Any], threads: int | None, journal: Journal,
        yuv: bool = False,
    ) -> None:  # fmt: skip
        self.entries, self.skipped, self._yuv = _entries_of(grid.trials), grid.skipped, yuv
        self._threads, self._journal = resolve_settings(threads=threads).threads, journal
        self._sources = _named_clips(clips)
        readings = _reading_by_clip(list(self._sources), {**reading, "threads": threads})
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
                self._jobs.append(ClipJob(name, source, readings[name], families, self._journal, yuv))
            except (InputError, SettingsError) as error:
                errors.append(error)
                self._unreadable.append(f"{name}: {str(error).removeprefix(f'{name}: ')}")
        if not self._jobs and all(isinstance(error, SettingsError) for error in errors):
            raise SettingsError(self._unreadable[0])  # the options are at fault, not the clips
        self.clip_count, self.run_count = len(self._jobs), len(self._jobs) * len(self.entries)
        self.finished_count = sum(job.is_finished(each) for job in self._jobs for each in job.searches)
        self.paths = [path for job in self._jobs for path in job.paths]

    def run(self, client: Any, progress: Progress | None, looks_closely: bool) -> SweepResult:
        """Do what is left. Only a page needs the close look, with its curves and pictures."""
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

        runner = Runner(executor_for(client), self._threads, on_progress, self._yuv)
        clips: dict[ClipJob, ClipResults] = {}
        pictures: list[tuple[ClipResults, str, list[str]]] = []

        def when_searched(job: ClipJob, last: Decoded | None) -> None:
            clips[job] = clip = self._results_of(job)
            on_progress(job, 1.0)
            if looks_closely and clip.rows:
                pictures.extend(
                    (clip, *order) for order in self._look_closely(job, clip, runner, last).items()
                )

        runner.search(self._jobs, when_searched)
        for clip, key, reasons in pictures:
            if key in self._journal and (taken := self._journal.get(key)[0]):
                clip.pictures.append(taken | {"reasons": reasons})
        return SweepResult(
            self.entries,
            [clips[job] for job in self._jobs if clips[job].rows],
            [*self._unreadable, *(line for job in self._jobs for line in self._failures_of(job))],
            self.skipped,
            list(self._hardware.values()),
        )

    def _results_of(self, job: ClipJob) -> ClipResults:
        clip = ClipResults(job.name, _as_typed(self._sources[job.name]), job.origin.reading, job.info)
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

    def _look_closely(
        self, job: ClipJob, clip: ClipResults, runner: Runner, last: Decoded | None
    ) -> dict[str, list[str]]:
        """Returns the journal keys of the pictures that the runner will take, with the reasons for each."""
        shown = {
            entry.settings: _baseline_of(entry.settings)
            for entry in Findings(self.entries, [clip]).showcase()
        }
        clip.close_up = CloseUp(shown, lambda settings: job.measured(settings)[0].scores)
        wanted: dict[tuple[int, Settings], dict[str, list[Settings]]] = {}
        for reason, (settings, frames) in clip.close_up.rankings.items():
            family = [each for each in shown if shown[each] == shown[settings]]
            pictured = family if reason == TELLING else [settings, shown[settings]]
            wanted.setdefault((frames[0].frame, shown[settings]), {})[reason] = pictured
        keys = {}
        for (frame, baseline), reasons in wanted.items():
            labels = {each: clip.rows[each]["setting"] for pictured in reasons.values() for each in pictured}
            if (key := key_of(job.stamp, "pictures", frame, labels)) not in self._journal:
                take = functools.partial(take_pictures, labels, frame)
                part = last.part if last and frame in last.owned and not baseline.long_term else None
                runner.run(job, take, functools.partial(self._journal.put, key), part)
            keys[key] = list(reasons)
        return keys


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
    entries = [Entry(trial, label_of(trial, names), _baseline_of(trial.settings)) for trial in trials]
    taken = {entry.label for entry in entries}
    for trial in others:
        label = label_of(trial._replace(chosen=trial.settings.as_dict()), baseline_names)
        entries.append(Entry(trial, label + " (baseline)" * (label in taken), trial.settings, False))
    return entries


def _named_clips(clips: Any) -> dict[str, Any]:
    if isinstance(clips, Mapping):
        named = {str(name): source for name, source in clips.items()}
    else:
        is_one = (
            isinstance(clips, str | os.PathLike) or hasattr(clips, "shape") or not hasattr(clips, "__iter__")
        )
        named = {}
        for number, source in enumerate([clips] if is_one else clips, 1):
            if isinstance(source, str | os.PathLike):  # a folder of videos is several clips
                named |= {str(each): each for each in find_clips([os.fspath(source)])}
            else:
                named[f"clip {number}"] = source
    if not named:
        raise InputError("there are no clips to sweep")
    return named


def _as_typed(source: Any) -> list[str]:
    paths = source if isinstance(source, list | tuple) else [source]
    return [os.fsdecode(each) for each in paths] if isinstance(paths[0], str | os.PathLike) else ["INPUT"]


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
