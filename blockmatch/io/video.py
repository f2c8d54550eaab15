"""Reading anything that FFmpeg decodes: video files, still images, GIF, APNG and raw YUV."""

from collections.abc import Iterator
from contextlib import ExitStack
from fractions import Fraction
from functools import partial
from itertools import dropwhile
from pathlib import Path
from typing import cast

import av
from av.container import InputContainer

from blockmatch.errors import InputError, SettingsError
from blockmatch.io.container import (
    DECODER_LIMIT,
    HEADERS_ONLY,
    check_image_size,
    choose_stream,
    fraction_of,
    open_container,
    rate_of,
)
from blockmatch.io.decoder import Decoder
from blockmatch.io.frame import Frame
from blockmatch.io.losses import Losses
from blockmatch.io.pixels import FrameMaker, orientation_of
from blockmatch.io.reader import Reader, cause_of
from blockmatch.io.timeline import Clock, Numbering, find_entry_point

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
        self._numbering = Numbering(stream)
        self._clock = Clock(stream, self.rate)
        self._losses = Losses(source, stream)
        reopen = partial(self._open_stream, self._file, DECODER_LIMIT) if self._file else None
        self._decoder = Decoder(stream, threads, reopen, self._losses.add_rejected_packet)
        self._latest_keyframe = float("-inf")
        self._packets = self._demux()
        self._pictures = self._decoder.pictures(self._packets)

        first = next(self._pictures, None)
        if first is None:
            raise self._why_no_frames()
        sample_aspect = fraction_of(stream.sample_aspect_ratio) or Fraction(1)
        self._maker = FrameMaker(orientation_of(first), sample_aspect, bit_depth)
        self._first = [self._maker.make(first, *self._place(first))]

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
        for decoded in self._skip_towards(start):
            index, time, duration = self._place(decoded)
            if start <= index < stop:
                yield self._maker.make(decoded, index, time, duration)
            if index + 1 >= stop:
                return
        if not self.cancelled:
            self._losses.add_end_of_file()

    def _place(self, decoded: av.VideoFrame) -> tuple[int, float, float]:
        index = self._numbering.number(decoded)
        time, duration = self._clock.times(decoded)
        self._losses.add_frame(index, time + duration, decoded.is_corrupt)
        return index, time, duration

    def _skip_towards(self, start: int) -> Iterator[av.VideoFrame]:
        """Return the pictures from the last keyframe before `start` if that is safe, or else all of them."""
        if start < _SHORTEST_SKIP or not self._file or not self._numbering.counts_packets:
            return self._pictures
        scout = self._open_stream(self._file, DECODER_LIMIT)
        try:
            entry = find_entry_point(scout, start + self._numbering.undecodable_lead)
        except av.FFmpegError:
            return self._pictures  # plain decoding will meet the same damage, and report it
        if entry is None or entry <= self._latest_keyframe:
            return self._pictures
        self._decoder.reset()
        packets = dropwhile(lambda packet: not (packet.is_keyframe and packet.pts == entry), self._packets)
        return dropwhile(lambda decoded: decoded.pts != entry, self._decoder.pictures(packets))

    def _demux(self) -> Iterator[av.Packet]:
        wanted = self._stream.index
        try:
            for packet in self._container.demux():
                if self.cancelled:
                    return
                if not packet.size:
                    continue
                self._losses.add_packet(packet)
                if packet.stream_index == wanted:
                    self._numbering.add_packet(packet)
                    if packet.is_keyframe and packet.pts is not None:
                        self._latest_keyframe = packet.pts
                    yield packet
        except av.FFmpegError as error:
            self._losses.add_read_error(cause_of(error))

    def problems(self) -> list[str]:
        return self._losses.describe()

    def close(self) -> None:
        self._containers.close()
        # The decoder's threads end only when nothing refers to it, and the generators refer back to us.
        vars(self).clear()
