"""A stage's input: a clip with all of its channels, at one frame size."""

from collections.abc import Generator, Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any, Protocol

import numpy as np

from blockmatch.errors import InputError
from blockmatch.io.clip import open_clip
from blockmatch.io.frame import ArrayPicture, Frame
from blockmatch.pictures.stills import resized
from blockmatch.render.channels import channels_of, with_channels
from blockmatch.stream.reading import Origin

_MOST_STRETCH = 1.05  # between two sizes of one picture


class Feed(Protocol):
    name: str
    rate: Fraction
    frame_count: int | None
    can_reopen: bool

    def frames(self, **changes: Any) -> Generator[Frame, None, None]:
        """One pass, with any changes to the reading options."""


class ClipFeed:
    """Construction checks the source and the options. `clip` is the one that has been read furthest."""

    def __init__(self, source: Any, reading: Mapping[str, Any]) -> None:
        self.reading = {**reading, "keeps_all": True}
        self.clip = clip = open_clip(source, **self.reading)
        self.name, self.rate, self.frame_count = clip.name, clip.rate, clip.frame_count
        self.can_reopen, self._origin = clip.can_reopen, Origin(source, clip, self.reading)
        self.first = _unpacked(next(clip))
        self._layout = _layout_of(self.first)
        self._is_unread, self._notes = not clip.can_reopen, list[str]()
        if clip.can_reopen:
            clip.close()

    @property
    def notes(self) -> list[str]:
        return self.clip.notes + self._notes

    def frames(self, **changes: Any) -> Generator[Frame, None, None]:
        if self._is_unread:
            self._is_unread, clip = False, self.clip
            yield self.first
        else:
            self._origin.require_reopening()
            clip = self._origin.open(**changes)
            clip.name = self.name  # not the absolute path that it was opened by
        try:
            yield from map(self._conformed, clip)
        finally:
            clip.close()
            if not changes and len(clip.problems) >= len(self.clip.problems):
                self.clip = clip

    def _conformed(self, frame: Frame) -> Frame:
        """One output has one layout, so the frames of a stream that changes its size are scaled back."""
        first, wanted, frame = self.first, self._layout, _unpacked(frame)
        if (layout := _layout_of(frame)) == wanted:
            return frame
        (height, width), (rows, cols) = first.luma.shape, frame.luma.shape
        stretch = (width * first.sample_aspect / height) / (cols * frame.sample_aspect / rows)
        if layout[:-1] != wanted[:-1] or max(stretch, 1 / stretch) > _MOST_STRETCH:
            raise InputError(
                f"{self.name}: frame {frame.index} differs from frame {first.index} in its shape, depth or "
                "colour; take one part at a time with --frames"
            )
        if (rows, cols) != (height, width):
            self._notes = [f"{self.name}: frames of other sizes are scaled to {width}x{height}"]
        planes = [
            resized(plane, *shape[::-1]).clip(0, (1 << frame.bit_depth) - 1)
            for plane, shape in zip(channels_of(frame), wanted[-1], strict=True)
        ]
        frame = with_channels(frame, planes, lambda mask: resized(mask.view(np.uint8), width, height) > 0)
        return replace(frame, sample_aspect=first.sample_aspect)


def _unpacked(frame: Frame) -> Frame:
    """With its chroma copied out once, which also gives the decoder its picture back."""
    return frame if isinstance(frame.picture, ArrayPicture) else with_channels(frame, channels_of(frame))


def _layout_of(frame: Frame) -> tuple[int, bool, int, list[tuple[int, ...]]]:
    own = [frame.luma] * 3 if frame.is_rgb else frame.planes()
    shapes = [plane.shape for plane in (*own, *(extra.luma for extra in frame.extras))]
    return frame.bit_depth, frame.is_rgb, len(shapes), shapes
