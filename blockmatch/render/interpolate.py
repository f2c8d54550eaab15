"""Slow motion and other frame rates."""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple, Unpack

import numpy as np

from blockmatch.checks import check_number
from blockmatch.errors import SettingsError
from blockmatch.io.clip import Reading, Source
from blockmatch.io.frame import Frame
from blockmatch.motion.cuts import is_cut
from blockmatch.motion.tweening.following import KeyFrame, match_blocks
from blockmatch.motion.tweening.layers import Tweening, tweening
from blockmatch.motion.warping import subsampling
from blockmatch.render.channels import channels_of, with_channels
from blockmatch.render.stage import Job, Stage, neighbourhoods
from blockmatch.render.video import Video
from blockmatch.util.signatures import spelled_out

Number = float | Fraction | str

_MOST_GROWTH = 1000  # new frames for each of the source's
_FINEST = 10**6  # the largest denominator of a factor or a rate
_CLOCK_TICK = 0.001  # seconds; some containers round times to this
_PAUSE, _PAUSE_FRAMES = 0.25, 4  # a frame that outlasts these seconds and usual frames is held, not morphed


class _Moment(NamedTuple):
    phase: float  # 0 at a source frame, and 1 at the next
    time: float
    duration: float


class _Gap(NamedTuple):
    """A source frame, the next one, and the output's frames from the one up to the other."""

    earlier: Frame
    later: Frame
    moments: list[_Moment]
    tweens: Tweening | None = None
    is_cut: bool = False


class Interpolate(Stage):
    bytes_per_pixel = 24

    def __init__(self, factor: Number | None, fps: Number | None) -> None:
        self._fps = None if fps is None else _fraction("fps", fps, 1 / _FINEST, _FINEST)
        if factor is not None or fps is None:
            self.slowdown = _fraction(
                "factor", 2 if factor is None else factor, 1 / _MOST_GROWTH, _MOST_GROWTH
            )

    def rate(self, source_rate: Fraction) -> Fraction:
        rate = self._fps or source_rate
        if (growth := rate * self.slowdown / source_rate) > _MOST_GROWTH:
            raise SettingsError(
                f"an fps of {float(rate):g} would make {float(growth):,.0f} frames of each in the source, "
                f"which has {float(source_rate):g} a second; the most is {_MOST_GROWTH:,}"
            )
        return rate

    def run(self, frames: Iterator[Frame], job: Job) -> Iterator[Frame]:
        made = cuts = 0

        def tasks() -> Iterator[tuple[_Gap, _Moment]]:
            nonlocal made, cuts
            for gap in job.map(_with_motion, self._gaps(job.map(_with_key, frames), job.rate)):
                cuts += gap.is_cut
                made += sum(0 < moment.phase < 1 for moment in gap.moments) if gap.tweens else 0
                yield from ((gap, moment) for moment in gap.moments)

        yield from job.map(_frame_at, tasks())
        held = f", and repeated frames at {cuts} cut{'s' * (cuts > 1)}" if cuts else ""
        job.summary.append(f"Made {made} new frame{'s' * (made != 1)}{held}")

    def _gaps(
        self, keyed: Iterator[tuple[Frame, KeyFrame]], rate: Fraction
    ) -> Iterator[tuple[_Gap, KeyFrame, KeyFrame]]:
        first, done = None, 0
        for around in neighbourhoods(keyed, after=1):
            (earlier, key), (later, later_key) = around.current, (*around.after, around.current)[0]
            first = first or earlier
            moments = (
                self._on_the_clock(first, earlier, later, done, rate)
                if self._fps
                else self._in_step(first, earlier, later, done)
            )
            yield (gap := _Gap(earlier, later, list(moments))), key, later_key
            done += len(gap.moments)

    def _in_step(self, first: Frame, earlier: Frame, later: Frame, done: int) -> Iterator[_Moment]:
        """Evenly between the source's frames, however uneven their times."""
        (made, taken), every = self.slowdown.as_integer_ratio(), first.every
        start, frames = (earlier.index - first.index) // every, max(1, (later.index - earlier.index) // every)
        length = earlier.duration if later is earlier else later.time - earlier.time
        for number in itertools.count(done):
            phase = (number * taken - start * made) / (frames * made)
            if phase >= 1 or (phase and later is earlier):
                return
            time = first.time + (earlier.time - first.time + phase * length) * made / taken
            yield _Moment(phase, time, length / frames)

    def _on_the_clock(
        self, first: Frame, earlier: Frame, later: Frame, done: int, source_rate: Fraction
    ) -> Iterator[_Moment]:
        """At a steady rate, until the source's last frame ends."""
        period, usual = 1 / float(self.rate(source_rate)), 1 / float(source_rate)
        step = period / float(self.slowdown)
        end = later.time if later is not earlier else earlier.time + (earlier.duration or usual)
        length = end - earlier.time
        moving = usual if length > max(_PAUSE, _PAUSE_FRAMES * usual) else length
        slack = min(_CLOCK_TICK, step / 4, length / 8)
        for number in itertools.count(done):
            left = end - first.time - number * step
            if left <= slack and number:
                return
            phase = 1 - left / moving if left < moving - slack and later is not earlier else 0
            yield _Moment(phase, first.time + number * period, period)


def _fraction(name: str, value: Number, lowest: float, highest: float) -> Fraction:
    number: Any = value
    if isinstance(value, str):
        top, slash, bottom = value.partition("/")
        with contextlib.suppress(ValueError, ZeroDivisionError):
            number = float(top) / float(bottom if slash else 1)
    check_number(name, number, lowest, highest)
    return Fraction(float(number)).limit_denominator(_FINEST)


def _with_key(frame: Frame) -> tuple[Frame, KeyFrame]:
    return frame, KeyFrame(frame.luma, channels_of(frame), frame.bit_depth)


def _with_motion(task: tuple[_Gap, KeyFrame, KeyFrame]) -> _Gap:
    gap, first, second = task
    if not any(moment.phase for moment in gap.moments):
        return gap
    (seeds, is_one_scene), mask = match_blocks(first, second), gap.later.mask
    is_doubtful = mask is not None or not is_one_scene  # the test for a cut is slow
    if is_doubtful and is_cut(gap.later.luma, gap.earlier.luma, mask=mask):
        return gap._replace(is_cut=True)
    return gap._replace(tweens=tweening(first, second, seeds))


def _frame_at(task: tuple[_Gap, _Moment]) -> Frame:
    gap, (phase, time, duration) = task
    frame = gap.later if phase > 0.5 else gap.earlier
    if phase and gap.tweens:
        planes = gap.tweens(phase)
        if frame.mask is not None:
            for plane, own in zip(planes, channels_of(frame), strict=True):
                down, across = subsampling(plane.shape, frame.luma.shape)
                np.copyto(plane, own, where=~frame.mask[::down, ::across])
        frame = with_channels(frame, planes)
    return replace(frame, time=time, duration=duration)


@spelled_out
def interpolate(
    source: Source | Video, factor: Number | None = None, *, fps: Number | None = None,
    threads: int | None = None, **reading: Unpack[Reading],
) -> Video:  # fmt: skip
    """Make slow motion, or another frame rate. Frame 0 is the source's.

    Args:
        factor: How many times as long the clip lasts, at its own frame rate. It is 2 unless `fps` is given.
        fps: The output's steady frame rate, such as 60 or "60000/1001".

    Example:
        >>> len(list(bm.interpolate("samples/sample.mp4", factor=4, frames="0:3")))
        9
    """
    return Video(source, Interpolate(factor, fps), threads, **reading)
