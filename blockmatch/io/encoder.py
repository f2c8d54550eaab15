"""Encoding frames to a video file, with their own times and tags."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple, Self

import av
import numpy as np

from blockmatch.errors import InputError
from blockmatch.io.frame import Colour, Frame
from blockmatch.io.pixels import plane_view
from blockmatch.io.reader import cause_of

# Fixed, because the encoded bytes depend on it.
_THREADS = 4
_SUBSAMPLING = {(1, 1): "444", (1, 2): "422", (2, 2): "420"}
_DEPTHS = (8, 9, 10, 12, 14, 16)


class Stamp(NamedTuple):
    """What a video file must know of a frame besides its pixels."""

    number: int
    time: float
    duration: float
    sample_aspect: Fraction
    colour: Colour

    @classmethod
    def of(cls, frame: Frame) -> "Stamp":
        return cls(frame.index, frame.time, frame.duration, frame.sample_aspect, frame.colour)


class Encoding(NamedTuple):
    container: str
    codec: str
    tick: Fraction | None  # None where the file holds a rate and no times
    options: Mapping[str, str] = {}
    container_options: Mapping[str, str] = {}
    shortest: int = 1  # ticks that a frame lasts at least


def planar_frame(planes: Sequence[np.ndarray], bit_depth: int, colour: Colour) -> av.VideoFrame:
    """Wrap (Y,) or (Y, U, V) without changing a sample. Rare subsamplings are repeated to 4:4:4."""
    if bit_depth not in _DEPTHS:
        raise InputError(
            f"video files cannot hold {bit_depth}-bit samples; use a bit depth of {bit_depth + 1}"
        )
    luma, *chroma = planes
    (height, width), layout = luma.shape, "gray"
    if chroma:
        down, across = (round(whole / part) for whole, part in zip(luma.shape, chroma[0].shape, strict=True))
        layout = f"yuv{_SUBSAMPLING.get((down, across), '444')}p"
        if (down, across) not in _SUBSAMPLING:
            rows, cols = (
                np.arange(n) * part // n for n, part in zip(luma.shape, chroma[0].shape, strict=True)
            )
            chroma = [plane[np.ix_(rows, cols)] for plane in chroma]
    frame = av.VideoFrame(width, height, layout + (f"{bit_depth}le" if bit_depth > 8 else ""))
    for plane, samples in zip(frame.planes, (luma, *chroma), strict=True):
        plane_view(plane, samples.dtype)[:] = samples
    tag_colour(frame, colour)
    return frame


def tag_colour(tagged: Any, colour: Colour) -> None:
    """Set the tags of a PyAV frame or encoder."""
    tagged.color_range, tagged.colorspace = colour.range, colour.matrix
    tagged.color_primaries, tagged.color_trc = colour.primaries, colour.transfer


class Encoder:
    """One video stream, which takes its size, format and tags from its first frame, and starts at time 0."""

    def __init__(self, path: Path, encoding: Encoding, rate: Fraction) -> None:
        self._encoding, self._rate, self._tick = encoding, rate, encoding.tick or 1 / rate
        options = {"fflags": "+bitexact", **encoding.container_options}
        self._container = av.open(f"file:{path}", "w", encoding.container, container_options=options)
        self._stream: Any = None
        self._origin, self._earliest = 0.0, 0
        self._durations: dict[int, int] = {}  # by timestamp, for the frames still inside the encoder

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        try:
            if kind is None and self._stream is not None:
                with _as_os_error():
                    self._encode(None)
                    self._container.close()
        finally:
            with contextlib.suppress(av.FFmpegError):  # the first failure is the one to report
                self._container.close()

    def write(self, frame: av.VideoFrame, stamp: Stamp) -> None:
        with _as_os_error():
            if self._stream is None:
                self._start(frame, stamp)
            ticks = self._ticks(stamp.time) if self._encoding.tick else 0
            frame.pts, frame.time_base = max(ticks, self._earliest), self._tick
            self._earliest = frame.pts + self._encoding.shortest
            ending = self._ticks(stamp.time + stamp.duration) if self._encoding.tick else 0
            self._durations[frame.pts] = max(ending, self._earliest) - frame.pts
            self._encode(frame)

    def _ticks(self, time: float) -> int:
        # Rounded up, because FFmpeg's filters pair a frame with the other input's last one that is not later.
        return math.ceil((time - self._origin) / self._tick - 0.01)

    def _start(self, frame: av.VideoFrame, stamp: Stamp) -> None:
        self._origin = stamp.time
        self._stream = self._container.add_stream(
            self._encoding.codec, self._rate, dict(self._encoding.options)
        )
        codec = self._stream.codec_context
        codec.width, codec.height, codec.pix_fmt = frame.width, frame.height, frame.format.name
        codec.time_base = self._stream.time_base = self._tick
        codec.sample_aspect_ratio = stamp.sample_aspect
        codec.thread_type, codec.thread_count = "AUTO", _THREADS
        tag_colour(codec, stamp.colour)

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._durations.pop(packet.pts, 0)
            self._container.mux(packet)


@contextlib.contextmanager
def _as_os_error() -> Iterator[None]:
    """The enclosing `SafeOutput` turns an OSError into a line that names the file."""
    try:
        yield
    except av.FFmpegError as error:
        raise OSError(cause_of(error)) from error
