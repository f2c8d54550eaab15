"""The HTML report for a single run, as `predict --report` writes it."""

import dataclasses
import math
import os
from collections.abc import Sequence

import numpy as np

from blockmatch.io.write.safe_write import SafeOutput
from blockmatch.report.page import render_page
from blockmatch.report.summary import Scored
from blockmatch.stream.matching import Search
from blockmatch.stream.run import Run
from blockmatch.stream.step import Step
from blockmatch.stream.totals import SCORE_RECORD
from blockmatch.sweeping.close_up import REASONS, CloseUp, FrameErrors
from blockmatch.sweeping.grid import Trial, distinguishing_names, label_of
from blockmatch.sweeping.machine import describe_hardware
from blockmatch.sweeping.measure import Measured
from blockmatch.sweeping.pictures import picture_set
from blockmatch.sweeping.results import ClipResults, Entry


class RunReport:
    """Takes a run's steps (its method, then any baseline). Construction checks that `path` can be written.

    `inputs` are the run's as they were typed, for the commands that the page offers.
    """

    def __init__(
        self, path: str | os.PathLike[str], run: Run, search: Search, inputs: Sequence[str], *,
        overwrite: bool = False,
    ) -> None:  # fmt: skip
        self._output = SafeOutput(path, overwrite=overwrite, inputs=run.clip.paths)
        self._run, self._search, self._inputs = run, search, inputs
        self._scores = bytearray()
        self._worths = dict.fromkeys(REASONS, -math.inf)
        self._pictured: dict[str, Sequence[Step]] = {}

    def add(self, scored: Scored) -> None:
        self._scores += np.array(scored.scores[:-1], SCORE_RECORD).tobytes()
        steps, step = scored.steps, scored.steps[0]
        errors = FrameErrors(step.index, step.bit_depth, step.mse, steps[-1].mse, step.still_mse)
        for reason, worth_of in REASONS.items():
            if (worth := worth_of(errors)) > self._worths[reason]:
                self._pictured[reason], self._worths[reason] = steps, worth

    def write(self) -> None:
        """Call it after the run, which must have had a step."""
        run, search = self._run, self._search
        trials = [Trial.of(dataclasses.replace(settings, threads=None)) for settings in search.compared]
        baseline, names = trials[1].settings if len(trials) > 1 else None, distinguishing_names(trials)
        scores = np.frombuffer(self._scores, SCORE_RECORD).reshape(-1, len(trials))
        clip = ClipResults(run.clip.name, self._inputs, run.origin.reading, run.info)
        # The method may be its own baseline.
        numbers = {trial.settings: trials.index(trial) for trial in trials}
        entries = [Entry(trials[n], label_of(trials[n], names), baseline, n == 0) for n in numbers.values()]
        for entry in reversed(entries):
            number, hardware = numbers[entry.settings], describe_hardware()
            clip.add(entry, Measured(scores[:, number], search.training_seconds[number], hardware, {}))
        clip.close_up = CloseUp(
            dict.fromkeys(numbers, trials[-1].settings), lambda each: scores[:, numbers[each]]
        )
        reasons: dict[int, list[str]] = {}
        for reason in filter(self._pictured.__contains__, REASONS):
            reasons.setdefault(self._pictured[reason][0].index, []).append(reason)
        clip.pictures = [
            picture_set(self._pictured[each[0]][: len(entries)], [entry.label for entry in entries])
            | {"reasons": each}
            for each in reasons.values()
        ]
        with self._output as output:
            output.path.write_bytes(render_page(entries, [clip], [describe_hardware()], is_sweep=False))
