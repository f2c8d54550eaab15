"""The lazy video that `stabilize`, `register`, `interpolate` and `denoise` return."""

import contextlib
import itertools
import math
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from blockmatch.checks import check_whole
from blockmatch.errors import InputError, SettingsError
from blockmatch.io.clip import Reading, Source, check_reading, parse_frames
from blockmatch.io.frame import Frame
from blockmatch.io.read.reader import PixelSize
from blockmatch.io.view import VIEWING, Viewer, mask_path
from blockmatch.io.write.clip_files import writer_for
from blockmatch.io.write.clip_writer import Saving
from blockmatch.io.write.frame_arrays import array_of
from blockmatch.io.write.safe_write import PathLike
from blockmatch.render.source import ClipFeed, Feed
from blockmatch.render.stage import Job, Stage
from blockmatch.stream.reading import warn_of
from blockmatch.util.memory import usable_cores

_MOST_DECODERS = 4  # more would only wait for the stage, each holding frames


class Video:
    """Frames that are made as they are asked for, by iterating or by `save`.

    Making one checks the source and the settings, and does no other work. It can be the source of another,
    and it can be read again unless its own source is a pipe or an iterator.
    """

    def __init__(
        self, source: "Source | Video", stage: Stage, threads: int | None = None, **reading: Unpack[Reading]
    ) -> None:
        check_whole("threads", threads, 1)
        check_reading(reading)
        self._stage, self._threads = stage, threads
        self._before = source if isinstance(source, Video) else None
        self._feed: Feed
        if self._before:
            self._root: ClipFeed = self._before._root
            self._feed = _VideoFeed(self._before, reading)
        else:
            decoders = min(threads or usable_cores(), _MOST_DECODERS)
            self._root = self._feed = ClipFeed(source, {**reading, "threads": decoders})
        feed, mask = self._feed, mask_path(reading.get("mask"))
        self.name: str = feed.name
        self.paths: tuple[Path, ...] = (self._before or self._root.clip).paths + ((mask,) if mask else ())
        self.rate: Fraction = stage.rate(feed.rate)  # frames per second
        self._growth = stage.slowdown * self.rate / feed.rate
        self.frame_count: int | None = feed.frame_count and math.ceil(feed.frame_count * self._growth)
        self._slowdown: Fraction = stage.slowdown * (self._before._slowdown if self._before else 1)
        # A later stage's resizing is not known until its frames are.
        size = self._before._pixel_size if self._before else _calibration(self._root)
        self._pixel_size: PixelSize | None = None if self._before and reading.get("resize") else size
        self.frames_made = 0  # by the last pass
        self._summary: list[str] = []
        self._saving_notes: list[str] = []

    @property
    def summary(self) -> list[str]:
        """What each stage reported of the last pass."""
        return (self._before.summary if self._before else []) + self._summary

    @property
    def problems(self) -> list[str]:
        """What damage to the source has cost."""
        return self._root.clip.problems

    @property
    def notes(self) -> list[str]:
        """What else bears on the result, such as sound that the last `save` left out."""
        return self._root.notes + self._saving_notes

    def frames(self) -> Generator[Frame, None, None]:
        """Each frame with its number, its time and its stored planes."""
        with Job(self._feed, self._stage, self._threads) as job:
            self._summary = job.summary
            made = self._stage.run(job.frames(), job)
            if self._growth != 1:
                made = (replace(frame, index=index, every=1) for index, frame in enumerate(made))
            for count, frame in enumerate(made, 1):
                self.frames_made = count
                yield frame
        if not self._before:
            warn_of(self.problems)

    def __iter__(self) -> Iterator[np.ndarray]:
        """Arrays of the source's own type and shape. A colour video file gives RGB, of 8 or else 16 bits."""
        with contextlib.closing(self.frames()) as frames:
            yield from map(array_of, frames)

    def save(
        self, path: PathLike, *, quality: int | None = None, overwrite: bool = False,
        advance: Callable[[], None] = lambda: None,
    ) -> list[Path]:  # fmt: skip
        """Write the video, and return the files written.

        Args:
            path: A .mp4 or .mov; a lossless .mkv, .y4m, .tif or .npy; a folder; or "-" for Y4M on standard
                output.
            quality: For .mp4 and .mov, from 1 to 100. The default is 70.
            overwrite: Whether an existing file may be replaced. An input never is.
            advance: Called after each frame.
        """
        root = self._root
        saving = Saving(
            root.first, self.rate, self.frame_count, root.clip.recording, self._pixel_size,
            self._slowdown != 1, bool(root.reading.get("bit_depth")), quality,
        )  # fmt: skip
        writer = writer_for(path, saving, overwrite, self.paths)
        self._saving_notes = writer.notes
        with writer, contextlib.closing(self.frames()) as frames:
            for frame in frames:
                writer.write(frame)
                advance()
        return writer.paths

    def __repr__(self) -> str:
        return f"<Video: {type(self._stage).__name__} of {self._before or self.name}>"


def _calibration(feed: ClipFeed) -> PixelSize | None:
    size, (across, down) = feed.clip.pixel_size, feed.first.view.pixel_size if feed.first.view else (1, 1)
    return size and PixelSize(size.across * across, size.down * down, size.unit)


class _VideoFeed:
    """The frames that another stage makes. None of that work is done until they are asked for."""

    def __init__(self, video: Video, reading: Mapping[str, Any]) -> None:
        for name, value in reading.items():
            if value is not None and name not in ("frames", *VIEWING):
                raise SettingsError(
                    f"{name} applies to the original source, so give it to the first function"
                )
        self._video, self._reading = video, dict(reading)
        every, (start, stop) = Viewer(*map(reading.get, VIEWING)).every, parse_frames(reading.get("frames"))
        self.name, self.rate, self.can_reopen = video.name, video.rate / every, video._root.can_reopen
        self.frame_count = video.frame_count and len(range(0, min(stop - start, video.frame_count), every))

    def frames(self, **changes: Any) -> Generator[Frame, None, None]:
        reading = self._reading | changes
        viewer, (start, stop) = Viewer(*map(reading.get, VIEWING)), parse_frames(reading.get("frames"))
        frame = None
        with contextlib.closing(self._video.frames()) as frames:
            for each in itertools.takewhile(lambda each: each.index < stop, frames):
                if each.index >= start and each.index % viewer.every == 0:
                    yield (frame := viewer.apply(each))
        if frame is None:
            raise InputError(f"{self.name}: has no frame in this range, from {start} on")
