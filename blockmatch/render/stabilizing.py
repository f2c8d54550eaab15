"""Removing shake: measure the camera, smooth its path, and move each frame onto the smooth one."""

import itertools
import math
from collections import Counter, deque
from collections.abc import Iterator
from typing import NamedTuple, Unpack

import numpy as np

from blockmatch.checks import check_number
from blockmatch.io.clip import Reading, Source
from blockmatch.io.frame import Frame
from blockmatch.motion.aligning.alignment import Move
from blockmatch.motion.aligning.detail import matrix_of
from blockmatch.motion.camera import camera_fit, unknown_note
from blockmatch.motion.cuts import is_cut
from blockmatch.render.channels import channels_of
from blockmatch.render.glance import SHORTEST_SIDE, Glance, Thumbnail
from blockmatch.render.moving import moved_frame
from blockmatch.render.stage import Job, Neighbourhood, Stage, neighbourhoods
from blockmatch.render.steady_path import Steadied, steadied
from blockmatch.render.video import Video
from blockmatch.util.masks import both
from blockmatch.util.signatures import spelled_out

_SECONDS, _FEWEST_FRAMES = 1.0, 40  # of smoothing each way, by default
_MOST_FRAMES = 3000
_ENOUGH_PIXELS, _MOST_PIXELS = 50_000, 150_000  # to measure on
_GENTLE_FACTOR = 3  # frames shrink by more only to come within the most pixels
_SURE = 0.1  # of all blocks, agreeing: with fewer, the thorough fit is asked
_HELD_BYTES = 300_000_000  # of frames that wait for the path ahead to be known
_UNSEEN = 0.02  # pixels


class _Link(NamedTuple):
    """How a frame follows from the one before."""

    is_cut: bool
    move: Move | None


class Stabilize(Stage):
    bytes_per_pixel = 12

    def __init__(self, smoothing: float | None, max_zoom: float) -> None:
        check_number("smoothing", smoothing, 0.001, math.inf)
        check_number("max_zoom", max_zoom, 1.001, 2)
        self._smoothing, self._max_zoom = smoothing, max_zoom

    def run(self, frames: Iterator[Frame], job: Job) -> Iterator[Frame]:
        (first,), rate = job.opening(1), float(job.rate)
        wanted = self._smoothing * rate if self._smoothing else max(_SECONDS * rate, _FEWEST_FRAMES)
        reach = round(min(max(wanted, 1), _MOST_FRAMES))
        size = first.luma.nbytes + sum(plane.nbytes for plane in channels_of(first))  # as it is decoded
        fitting = max(1, _HELD_BYTES // (2 * size))
        if reach > fitting and job.can_read_again:  # decoding twice costs less than holding them
            ahead = job.again()
        else:
            reach, (ahead, frames) = min(reach, fitting), _twice(frames)
        lens, counts = _Lens(first), Counter[str]()
        links = job.map(lens.link, neighbourhoods(job.map(lens.thumbnail, ahead), before=1))
        zoom = 1.0

        def corrections() -> Iterator[Steadied]:
            nonlocal zoom
            for _, shot in itertools.groupby(links, lambda link: _count(link, counts)):
                for each in steadied((link.move for link in shot), reach, lens.corner, self._max_zoom):
                    zoom = max(zoom, each.zoom)
                    counts["held"] += each.is_held_back
                    yield each

        yield from job.map(lambda pair: lens.moved(*pair), zip(corrections(), frames, strict=False))
        shots = f"{counts['cuts'] + 1} shots" if counts["cuts"] else "one shot"
        held = f", which held back {counts['held']} frames" if counts["held"] else ""
        job.summary.append(
            f"Smoothed the camera over {reach / rate:.3g} s each way, in {shots}; "
            f"zoomed by up to {zoom:.3f} of the limit {self._max_zoom:g}{held}"
        )
        if counts["unknown"]:
            note = unknown_note(counts["unknown"], counts["frames"]).capitalize()
            job.summary.append(f"{note}, which go on as those around them do")


def _count(link: _Link, counts: Counter[str]) -> int:
    """The number of the link's shot."""
    counts.update(frames=1, cuts=link.is_cut, unknown=link.move is None)
    return counts["cuts"]


def _twice(frames: Iterator[Frame]) -> tuple[Iterator[Frame], Iterator[Frame]]:
    """The second must not overtake the first. `itertools.tee` would free frames only by the dozens."""
    waiting = deque[Frame]()

    def ahead() -> Iterator[Frame]:
        for frame in frames:
            waiting.append(frame)
            yield frame

    return ahead(), iter(waiting.popleft, None)


class _Lens:
    """Between a clip's frames and the small ones, with square pixels, on which motion is measured."""

    def __init__(self, first: Frame) -> None:
        (height, width), aspect = first.luma.shape, float(first.sample_aspect)
        cols, rows = width * min(aspect, 1), height / max(aspect, 1)
        enough, least = (math.ceil(math.sqrt(cols * rows / each)) for each in (_ENOUGH_PIXELS, _MOST_PIXELS))
        factor = max(min(enough, _GENTLE_FACTOR), least)
        cols, rows = cols / factor, rows / factor
        self._shape = max(round(rows), 2), max(round(cols), 2)
        self._size = np.array([width / self._shape[1], height / self._shape[0]])  # of a small pixel
        self._centre = np.array([width - 1, height - 1]) / 2
        self.corner = complex(*np.maximum(self._centre, 0.5) / self._size)

    def thumbnail(self, frame: Frame) -> Thumbnail:
        return Thumbnail(frame, self._shape)

    def link(self, around: Neighbourhood[Thumbnail]) -> _Link:
        if not around.before:
            return _Link(is_cut=False, move=Move())
        current, previous = around.current, around.before[0]
        if min(self._shape) >= SHORTEST_SIDE:
            glance = Glance(previous, current, is_fine=True)
            move = glance.background() if glance.support >= _SURE else None
            if move and not (glance.is_lone_subject(move) or glance.looks_like_cut()):
                return _Link(is_cut=False, move=move)
        fit, mask = camera_fit(previous.detail, current.detail), both(current.mask, previous.mask)
        lumas = current.luma, previous.luma
        if not (fit and fit.is_decisive) and is_cut(*lumas, mask=mask):
            return _Link(is_cut=True, move=Move())
        return _Link(is_cut=False, move=fit.move if fit else None)

    def moved(self, correction: Steadied, frame: Frame) -> Frame:
        shift, turn = correction.source
        if (abs(shift) + abs(turn * self.corner)) * self._size.max() < _UNSEEN:
            return frame
        matrix = matrix_of(shift, 1 + turn, 0j) * self._size[:, None]
        matrix[:, :2] /= self._size
        matrix[:, 2] += self._centre - matrix[:, :2] @ self._centre
        return moved_frame(frame, matrix)


@spelled_out
def stabilize(
    source: Source | Video, *, smoothing: float | None = None, max_zoom: float = 1.2,
    threads: int | None = None, **reading: Unpack[Reading],
) -> Video:  # fmt: skip
    """Remove a clip's shake and keep its pans. The frames are made as they are asked for.

    Args:
        source: Anything that `predict` reads, or another `Video`.
        smoothing: The seconds each way over which the camera's path is smoothed. The default is 1, or 40
            frames if that is longer.
        max_zoom: The most that frames are enlarged to hide their borders. Where that is too little, the
            camera is followed more closely.
        threads: By default, all usable cores.

    Example:
        >>> [frame.shape for frame in bm.stabilize("samples/sample.mp4", frames="0:2")]
        [(360, 640, 3), (360, 640, 3)]
    """
    return Video(source, Stabilize(smoothing, max_zoom), threads, **reading)
