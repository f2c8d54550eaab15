"""The HTML report for a single run, as `predict --report` writes it."""

import dataclasses
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from blockmatch.io.write.safe_write import SafeOutput
from blockmatch.report.page import render_page
from blockmatch.stream.ranges import problems_of
from blockmatch.stream.run import Run
from blockmatch.stream.step import Step
from blockmatch.sweeping.grid import Trial, distinguishing_names, label_of
from blockmatch.sweeping.machine import describe_hardware
from blockmatch.sweeping.measure import Facts, Measured
from blockmatch.sweeping.pictures import picture_set, worth_showing
from blockmatch.sweeping.results import ClipResults, Entry
from blockmatch.sweeping.scores import FRAME_SCORE, score_frame


class RunReport:
    """Takes a run's steps (its method, then any baseline). Construction checks that `path` can be written.

    `inputs` and `reading` are the run's, for the commands that the page offers.
    """

    def __init__(
        self, path: str | os.PathLike[str], run: Run, inputs: Sequence[str], reading: Mapping[str, Any], *,
        overwrite: bool = False,
    ) -> None:  # fmt: skip
        self._output = SafeOutput(path, overwrite=overwrite, inputs=run.clip.paths)
        self._run, self._inputs, self._reading = run, inputs, reading
        self._scores = bytearray()
        self._pictured: Sequence[Step] = ()
        self._best_worth = -math.inf

    def add(self, steps: Sequence[Step]) -> None:
        exact, still_mse = steps[-1], steps[0].still_mse
        self._scores += np.array(
            [score_frame(step, exact.field.costs, still_mse) for step in steps], FRAME_SCORE
        ).tobytes()
        if (worth := worth_showing(exact.mse, still_mse)) > self._best_worth:
            self._pictured, self._best_worth = steps, worth

    def write(self) -> None:
        """Call it after the run, which must have had a step."""
        run = self._run
        trials = [Trial.of(dataclasses.replace(settings, threads=None)) for settings in run.compared]
        baseline, names = trials[1].settings if len(trials) > 1 else None, distinguishing_names(trials)
        scores = np.frombuffer(self._scores, FRAME_SCORE).reshape(-1, len(trials))
        facts = Facts(run.frames_read, run.segments, problems_of(run.clip), True)
        clip = ClipResults(run.clip.name, self._inputs, self._reading, facts)
        # The baseline comes first, and once even if it is also the method.
        numbers = list(
            {trial.settings: number for number, trial in reversed(list(enumerate(trials)))}.values()
        )
        entries = [Entry(trials[n], label_of(trials[n], names), baseline, n == 0) for n in numbers]
        for number, entry in zip(numbers, entries, strict=True):
            clip.add(
                entry, Measured(scores[:, number], run.training_seconds[number], describe_hardware(), {})
            )
        clip.pictures = picture_set([self._pictured[n] for n in numbers], [entry.label for entry in entries])
        with self._output as output:
            output.path.write_bytes(render_page(entries, [clip], [describe_hardware()]))
