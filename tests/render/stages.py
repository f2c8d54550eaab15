"""Stages that do next to nothing, for testing the path around them."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from blockmatch.render.channels import channels_of, with_channels
from blockmatch.render.stage import Stage


class Mirror(Stage):
    def run(self, frames, job):
        def mirror(frame):
            return with_channels(frame, list(map(np.fliplr, channels_of(frame))), np.fliplr)

        yield from job.map(mirror, frames)
        job.summary.append("Mirrored")


class Keep(Stage):
    def run(self, frames, job):
        return frames


class Twice(Stage):
    slowdown = Fraction(2)

    def run(self, frames, job):
        for frame in frames:
            for offset in (0, frame.duration):
                yield replace(frame, time=2 * frame.time + offset)
