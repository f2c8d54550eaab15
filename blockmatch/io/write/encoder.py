"""Encoding frames to a video file, with their own times and tags."""

import contextlib
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Self

import av
import numpy as np

from blockmatch.errors import InputError
from blockmatch.io.frame import Colour, Frame
from blockmatch.io.read.ffmpeg.pixels import plane_view
from blockmatch.io.read.reader import cause_of
from blockmatch.io.write.sound import Sound

# Fixed, because the encoded bytes depend on it.
_THREADS = 4
_SUBSAMPLING = {(1, 1): "444", (1, 2): "422", (2, 2): "420"}
_DEPTHS = (8, 9, 10, 12, 14, 16)
_LARGEST_TERM = 10**9  # FFmpeg's ratios are of 32-bit integers
_MATROSKA_SCALE = b"\x2a\xd7\xb1\x83"  # the element that gives a tick in nanoseconds, in three bytes


class Stamp(NamedTuple):
    """What a video file must know of a frame besides its pixels."""

    number: int
    time: float
    duration: float
    sample_aspect: Fraction
    colour: Colour
    field_order: int = 0

    @classmethod
    def of(cls, frame: Frame) -> "Stamp":
        return cls(
            frame.index, frame.time, frame.duration, frame.sample_aspect, frame.colour, frame.field_order
        )


class Encoding(NamedTuple):
    container: str
    codec: str
    tick: Fraction | None  # None where the file holds a rate and no times
    options: Mapping[str, str] = {}
    container_options: Mapping[str, str] = {}
    shortest: int = 1  # ticks that a frame lasts at least
    longest: int = 2**40  # and at most


_FINE_TICK = Fraction(1, 360_000)  # divides a millisecond, and a frame at every broadcast and film rate
# Without B-frames the file needs no edit list, which some players ignore.
# With AVX-512, x264's macroblock tree depends on stale memory; its plain code gives the same bytes each time.
_X264 = {"preset": "veryfast", "crf": "18", "bf": "0", "x264-params": "cpu-independent=1"}
MP4 = Encoding("mp4", "libx264", _FINE_TICK, _X264, {"movflags": "+faststart"}, longest=2**31 - 2)
LOSSLESS = {
    # "Unofficial" admits more than 8 bits.
    ".y4m": Encoding("yuv4mpegpipe", "rawvideo", None, container_options={"strict": "unofficial"}),
    ".mkv": Encoding("matroska", "ffv1", Fraction(1, 1000)),
}


def planar_frame(planes: Sequence[np.ndarray], bit_depth: int, colour: Colour) -> av.VideoFrame:
    """Wrap (Y,) or (Y, U, V) without changing a sample. Rare subsamplings are repeated to 4:4:4."""
    (luma, *chroma), layout = planes, "gray"
    if chroma:
        down, across = (round(whole / part) for whole, part in zip(luma.shape, chroma[0].shape, strict=True))
        layout = f"yuv{_SUBSAMPLING.get((down, across), '444')}p"
        if (down, across) not in _SUBSAMPLING:
            rows, cols = (
                np.arange(n) * part // n for n, part in zip(luma.shape, chroma[0].shape, strict=True)
            )
            chroma = [plane[np.ix_(rows, cols)] for plane in chroma]
    return _filled_frame(layout, (luma, *chroma), bit_depth, colour)


def rgb_frame(planes: Sequence[np.ndarray], bit_depth: int, colour: Colour) -> av.VideoFrame:
    """Wrap (R, G, B) in a format that FFV1 takes."""
    red, green, blue = planes
    frame = _filled_frame("gbrp", (green, blue, red), bit_depth, colour)
    return frame if bit_depth > 8 else frame.reformat(format="bgr0", threads=1)


def _filled_frame(layout: str, planes: Sequence[np.ndarray], bit_depth: int, colour: Colour) -> av.VideoFrame:
    if bit_depth not in _DEPTHS:
        raise InputError(
            f"video files cannot hold {bit_depth}-bit samples; use a bit depth of {bit_depth + 1}"
        )
    height, width = planes[0].shape
    frame = av.VideoFrame(width, height, layout + (f"{bit_depth}le" if bit_depth > 8 else ""))
    for plane, samples in zip(frame.planes, planes, strict=True):
        plane_view(plane, samples.dtype)[:] = samples
    tag_colour(frame, colour)
    return frame


def tag_colour(tagged: Any, colour: Colour) -> None:
    """Set the tags of a PyAV frame or encoder."""
    tagged.color_range, tagged.colorspace = colour.range, colour.matrix
    tagged.color_primaries, tagged.color_trc = colour.primaries, colour.transfer


class Encoder:
    """One video stream, which takes its size, format and tags from its first frame, and starts at time 0.

    Only Y4M can go to an open file. `sound` is copied for as long as the frames last.
    """

    def __init__(
        self, path: Path | BinaryIO, encoding: Encoding, rate: Fraction, sound: Sound | None = None
    ) -> None:
        self._path, self._encoding, self._rate = path, encoding, _storable(rate)
        self._tick = self._muxer_tick = _tick_for(encoding, self._rate)
        options = {"fflags": "+bitexact", **encoding.container_options}
        if encoding.container in ("mp4", "mov"):
            options["video_track_timescale"] = str(self._tick.denominator)
        elif encoding.tick and self._tick != encoding.tick:
            # FFmpeg writes Matroska only in milliseconds, so the header is corrected afterwards.
            self._muxer_tick, options["write_crc32"] = encoding.tick, "0"
        self._sound = sound
        self._container = av.open(
            f"file:{path}" if isinstance(path, Path) else path,
            "w",
            encoding.container,
            container_options=options,
        )
        self._stream: Any = None
        self._origin, self._earliest, self._latest, self._end = 0.0, 0, 0, 0
        self._durations: dict[int, int] = {}  # by timestamp, for the frames still inside the encoder

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        try:
            if kind is None and self._stream is not None:
                with _as_os_error():
                    self._encode(None)
                    if self._sound:
                        self._sound.finish(float(self._end * self._tick))
                    self._container.close()
                if self._tick != self._muxer_tick and isinstance(self._path, Path):
                    _set_matroska_tick(self._path, self._tick, self._end)
        finally:
            with contextlib.suppress(av.FFmpegError):  # the first failure is the one to report
                self._container.close()

    def write(self, frame: av.VideoFrame, stamp: Stamp) -> None:
        with _as_os_error():
            if self._stream is None:
                self._start(frame, stamp)
            ticks = self._ticks(stamp.time) if self._encoding.tick else 0
            if ticks > self._latest:  # a longer pause than the file can hold
                self._origin += float((ticks - self._latest) * self._tick)
            pts = min(max(ticks, self._earliest), self._latest)
            self._earliest, self._latest = pts + self._encoding.shortest, pts + self._encoding.longest
            ending = self._ticks(stamp.time + stamp.duration) if self._encoding.tick else 0
            self._end = min(max(ending, self._earliest), self._latest)
            frame.pts, frame.time_base = pts, self._muxer_tick
            self._durations[pts] = self._end - pts
            self._encode(frame)

    def _ticks(self, time: float) -> int:
        if self._tick != self._muxer_tick:  # a tick is a whole frame
            return round((time - self._origin) / self._tick)
        # Rounded up, because FFmpeg's filters pair a frame with the other input's last one that is not later.
        return math.ceil((time - self._origin) / self._tick - 0.01)

    def _start(self, frame: av.VideoFrame, stamp: Stamp) -> None:
        self._origin = stamp.time
        # As options, because PyAV 18 has no attribute for the siting.
        tags = {"chroma_sample_location": str(stamp.colour.siting), "field_order": str(stamp.field_order)}
        self._stream = self._container.add_stream(
            self._encoding.codec, self._rate, {**self._encoding.options, **tags}
        )
        codec = self._stream.codec_context
        codec.width, codec.height, codec.pix_fmt = frame.width, frame.height, frame.format.name
        codec.time_base = self._stream.time_base = self._muxer_tick
        codec.sample_aspect_ratio = _storable(stamp.sample_aspect)
        codec.thread_type, codec.thread_count = "AUTO", _THREADS
        if self._encoding.codec == "libx265":
            codec.codec_tag = "hvc1"  # Apple's players take no other
        tag_colour(codec, stamp.colour)
        if self._sound:
            self._sound.add_to(self._container, stamp.time)

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._durations.pop(packet.pts, 0)
            if self._sound:
                self._sound.copy_until(float(packet.pts * packet.time_base))
            self._container.mux(packet)


def can_hold_sound(encoding: Encoding, rate: Fraction) -> bool:
    """Y4M cannot, and nor can Matroska whose ticks are relabelled."""
    return encoding.tick is not None and (
        encoding.container != "matroska" or _tick_for(encoding, rate) == encoding.tick
    )


def _storable(ratio: Fraction) -> Fraction:
    """The nearest ratio that a video file can state."""
    if ratio > 1:
        return 1 / _storable(1 / ratio)
    return max(ratio.limit_denominator(_LARGEST_TERM), Fraction(1, _LARGEST_TERM))


def _tick_for(encoding: Encoding, rate: Fraction) -> Fraction:
    """The encoding's usual tick, unless frames at this rate are too short or too long for it."""
    tick = encoding.tick or 1 / rate
    is_fast = rate * tick > Fraction(1, 2)
    if encoding.container == "matroska" and is_fast:
        return 1 / rate  # FFmpeg takes so fast a file's tick for its frame rate
    if encoding.container in ("mp4", "mov") and is_fast:
        return Fraction(1, 10**6 if rate <= 10**5 else 10**9)
    if encoding.container in ("mp4", "mov") and rate < Fraction(1, 10):
        return Fraction(1, 1000 if rate > Fraction(1, 10_000) else 1)
    return tick


def _set_matroska_tick(path: Path, tick: Fraction, length: int) -> None:
    """Relabel a file's milliseconds as `tick`, of which it lasts `length`."""
    minutes, seconds = divmod(float(length * tick), 60)
    lasts = f"{int(minutes) // 60:02d}:{int(minutes) % 60:02d}:{seconds:012.9f}".encode()
    with path.open("rb+") as file:
        head = file.read(4096)
        file.seek(head.index(_MATROSKA_SCALE) + len(_MATROSKA_SCALE))
        file.write(round(tick * 10**9).to_bytes(3, "big"))
        if tag := re.search(rb"\d+:\d\d:\d\d\.\d{9}", head):
            file.seek(tag.start())
            file.write(lasts.ljust(len(tag[0]), b"\0"))


@contextlib.contextmanager
def _as_os_error() -> Iterator[None]:
    """The enclosing `SafeOutput` turns an OSError into a line that names the file."""
    try:
        yield
    except av.FFmpegError as error:
        raise OSError(cause_of(error)) from error
