"""Reading anything that FFmpeg decodes: video files, still images, GIF, APNG and raw YUV."""

from collections.abc import Iterator
from contextlib import ExitStack
from fractions import Fraction
from functools import partial
from itertools import chain, dropwhile, takewhile
from pathlib import Path
from typing import cast

import av
from av.container import InputContainer

from blockmatch.errors import InputError, SettingsError
from blockmatch.io.frame import Frame
from blockmatch.io.read.ffmpeg.container import (
    DECODER_LIMIT,
    HEADERS_ONLY,
    check_image_size,
    choose_stream,
    fraction_of,
    open_container,
    rate_of,
)
from blockmatch.io.read.ffmpeg.decoder import Decoder
from blockmatch.io.read.ffmpeg.framing import Crop, crop_of, tiling_of
from blockmatch.io.read.ffmpeg.losses import Losses
from blockmatch.io.read.ffmpeg.numbering import Numbered, Numbering
from blockmatch.io.read.ffmpeg.piped import y4m_siting
from blockmatch.io.read.ffmpeg.pixels import INTERLACED_NOTE, INTERLACED_ORDERS, FrameMaker, orientation_of
from blockmatch.io.read.ffmpeg.tiled import TiledReader
from blockmatch.io.read.ffmpeg.timeline import Clock, find_entry_point, has_packet_per_frame
from blockmatch.io.read.reader import Reader, Recording

_HDR_DATA = ("MASTERING_DISPLAY_METADATA", "CONTENT_LIGHT_LEVEL")
_SHORTEST_SKIP = 16  # frames; decoding fewer is quicker than looking for a keyframe


def raw_options(size: tuple[int, int], pixel_format: str) -> dict[str, str]:
    """Return the demuxer's options for headerless video of this width and height."""
    try:
        av.VideoFormat(pixel_format)
    except (TypeError, ValueError) as error:
        raise SettingsError(
            f"unknown pixel format {pixel_format!r}; use FFmpeg's names, such as yuv420p, yuv420p10le or gray"
        ) from error
    return {"video_size": "{}x{}".format(*size), "pixel_format": pixel_format}


def open_video(
    path: Path, *, stream: int | None, bit_depth: int | None, threads: int | None, still: bool
) -> Reader:
    if not stream and path.is_file() and (tiling := tiling_of(path)):
        return TiledReader(path, tiling, bit_depth)
    return VideoReader(path, stream=stream, bit_depth=bit_depth, threads=threads, still=still)


class VideoReader(Reader):
    """Decodes one video stream. The first frame is decoded at once, so that a useless file fails early."""

    def __init__(
        self,
        source: Path,
        *,
        stream: int | None = None,
        raw: dict[str, str] | None = None,
        bit_depth: int | None = None,
        threads: int | None = None,
        still: bool = False,
    ) -> None:
        self._file = source if source.is_file() else None  # can be read twice
        self._raw = raw
        self._stream_number = stream
        self._containers = ExitStack()
        try:
            # Probing decodes the first picture, which would double the cost of a still image.
            self._stream = self._open_stream(source, HEADERS_ONLY if still else DECODER_LIMIT)
            self._start(source, bit_depth, threads)
        except BaseException:
            self.close()
            raise

    def _open_stream(self, source: Path, probing: dict[str, str]) -> av.VideoStream:
        container = self._containers.enter_context(open_container(source, probing, self._raw))
        return choose_stream(container, self._stream_number)

    def _start(self, source: Path, bit_depth: int | None, threads: int | None) -> None:
        stream = self._stream
        self._container = cast(InputContainer, stream.container)
        self.rate = rate_of(stream)
        self.frame_count = self._estimate_count()
        self.can_jump = bool(self._file) and has_packet_per_frame(stream)
        self._clock = Clock(stream, self.rate)
        self._losses = Losses(source, stream)
        self._numbering = Numbering(stream, self.rate)
        reopen = partial(self._open_stream, self._file, DECODER_LIMIT) if self._file else None
        self._decoder = Decoder(stream, threads, reopen, self._numbering.add_rejected)
        self._latest_keyframe = float("-inf")
        self._packets = self._demux()
        self._pictures = self._numbering.number(self._decoder.pictures(self._packets))

        first = next(self._pictures, None)
        if first is None:
            raise self._why_no_frames()
        field_order = stream.codec_context.field_order
        self._is_interlaced = field_order in INTERLACED_ORDERS
        self._maker = FrameMaker(
            orientation_of(first.picture), fraction_of(stream.sample_aspect_ratio) or Fraction(1), bit_depth,
            crop_of(self._file, stream) if self._file else Crop(), self._siting(first.picture), field_order,
        )  # fmt: skip
        self._first = [self._maker.make(first.picture, first.index, *self._place(first))]
        if self._file and not self._raw:
            light = (first.picture.side_data.get(each) for each in _HDR_DATA)
            self.recording = Recording(
                self._file.absolute(), self._clock.start, *(bytes(each or b"") for each in light)
            )

    def _siting(self, picture: av.VideoFrame) -> int:
        if self._file and self._container.format.name == "yuv4mpegpipe":
            with self._file.open("rb") as file:
                return y4m_siting(file.read(1024))
        return getattr(picture, "chroma_location", 0)  # PyAV 18 does not tell

    def _estimate_count(self) -> int | None:
        stream = self._stream
        if self._container.format.name.startswith("mov") and len(stream.index_entries):
            return sum(not entry.is_discard for entry in stream.index_entries)
        if stream.duration and stream.time_base:
            seconds = float(stream.duration * stream.time_base)
        else:
            seconds = (self._container.duration or 0) / av.time_base
        return stream.frames or round(seconds * self.rate) or None

    def _why_no_frames(self) -> InputError:
        if self._raw:
            return InputError("is smaller than one frame; check the size and the pixel format")
        if self._file:
            # A decoder that refuses a picture for its size forgets that size, but the headers still have it.
            self._open_stream(self._file, HEADERS_ONLY)
            check_image_size(self._file)
        return InputError(f"no frame of its {self._stream.codec_context.name} video can be decoded")

    def frames(self, start: int, stop: int) -> Iterator[Frame]:
        if start == 0:
            yield self._first.pop()
        self._first.clear()
        if stop == 1:
            return
        for numbered in self._skip_towards(start):
            times = self._place(numbered)
            if start <= numbered.index < stop and self.wants(numbered.index):
                yield self._maker.make(numbered.picture, numbered.index, *times, self.may_lend)
            if numbered.index + 1 >= stop:
                return
        if not self.cancelled:
            self._losses.add_end_of_file(self._numbering.lost_at_end())

    def _place(self, numbered: Numbered) -> tuple[float, float]:
        time, duration = self._clock.times(numbered.picture, numbered.lost if numbered.index else 0)
        self._losses.add_frame(numbered, time + duration)
        self._is_interlaced |= bool(numbered.picture.interlaced_frame)
        return time, duration

    def _skip_towards(self, start: int) -> Iterator[Numbered]:
        """Return the pictures from the last keyframe before `start` if that is safe, or else all of them."""
        if start < _SHORTEST_SKIP or not self._file or not self.can_jump:
            return self._pictures
        scout = self._open_stream(self._file, DECODER_LIMIT)
        # Past a break, packets no longer count frames.
        unbroken = takewhile(
            lambda each: not each[1], Losses(self._file, scout).packets(lambda: self.cancelled)
        )
        packets, position = (packet for packet, _ in unbroken), start + self._numbering.lead
        if (entry := find_entry_point(scout, packets, position, self._latest_keyframe)) is None:
            return self._pictures
        self._decoder.reset()
        self._numbering.pass_over()
        for packet in self._packets:
            if packet.is_keyframe and packet.pts == entry:
                pictures = self._decoder.pictures(chain([packet], self._packets))
                return self._numbering.number(dropwhile(lambda picture: picture.pts != entry, pictures))
            self._numbering.pass_over()
        return iter(())

    def _demux(self) -> Iterator[av.Packet]:
        for count, (packet, missing) in enumerate(self._losses.packets(lambda: self.cancelled)):
            if count == 0 and packet.pts is None and packet.dts is None:
                self._clock.has_timestamps = False
            if not self._clock.has_timestamps:
                packet.pts = count  # so that each picture can be traced to its packet
            if missing:
                packet.is_corrupt = True  # what it is predicted from may be gone
            self._numbering.add_packet(packet, missing)
            if packet.is_keyframe and packet.pts is not None:
                self._latest_keyframe = packet.pts
            yield packet

    def problems(self) -> list[str]:
        return self._losses.describe()

    def notes(self) -> list[str]:
        return [INTERLACED_NOTE] if self._is_interlaced else []

    def close(self) -> None:
        self._containers.close()
        # The decoder's threads end only when nothing refers to it, and the generators refer back to us.
        vars(self).clear()
