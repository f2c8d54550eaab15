"""Copying a recording's sound into a video that is being written."""

import contextlib
import math
import re
from collections.abc import Generator
from typing import Any

import av

from blockmatch.io.read.ffmpeg.container import DECODER_LIMIT, open_container
from blockmatch.io.read.reader import Recording, cause_of

_LEAD = 0.1  # seconds from before the first frame, which a decoder needs in order to start cleanly
_LAG = 1.0  # seconds by which the tracks of one file may be out of order
_PLAYABLE = {
    "mp4": "aac|mp[23]|e?ac3|alac|flac|opus",
    "mov": "aac|mp[23]|e?ac3|alac|pcm_.*",
    "matroska": ".*",
}
_AAC_RATES = (8000, 11025, 16000, 22050, 24000, 32000, 44100, 48000, 96000)


class Sound(contextlib.ExitStack):
    """Every audio track, untouched where the output can hold its codec. Times are the output's."""

    def __init__(self, recording: Recording, notes: list[str]) -> None:
        super().__init__()
        self._source = self.enter_context(open_container(recording.path, DECODER_LIMIT))
        self.tracks = [
            each
            for each in self._source.streams.audio
            if each.codec_context and each.codec_context.sample_rate
        ]
        self.notes = notes  # to which it adds what it could not keep
        self._start, self._copies = recording.start, dict[int, Any]()
        self._earliest: dict[int, float] = {}
        self._converted: set[int] = set()
        self._waiting: tuple[float, av.Packet] | None = None

    def add_to(self, container: Any, first_frame_time: float) -> None:
        self._container, self._start = container, self._start + first_frame_time
        is_matroska = container.format.name == "matroska"
        for track in self.tracks:
            codec = track.codec_context.codec.canonical_name
            # MP4 hides any lead, and Matroska only the codec's own, which PyAV 18 does not tell.
            priming = getattr(track.codec_context, "initial_padding", 0) / track.codec_context.sample_rate
            self._earliest[track.index] = -priming - 0.0005 if is_matroska else -_LEAD
            if codec in container.supported_codecs and re.fullmatch(_PLAYABLE[container.format.name], codec):
                copy = container.add_stream_from_template(track, opaque=True)
            else:
                name, channels = "flac" if is_matroska else "aac", track.codec_context.channels
                rate = (
                    track.codec_context.sample_rate
                    if track.codec_context.sample_rate in _AAC_RATES or is_matroska
                    else 48000
                )
                copy = container.add_stream(name, rate, {"b": str(96000 * channels)}, layout=f"{channels}c")
                self._converted.add(track.index)
                self.notes.append(f"the sound is converted from {codec} to {name.upper()}")
            copy.metadata.update({key: value for key, value in track.metadata.items() if key == "language"})
            self._copies[track.index] = copy
        self._packets = self.enter_context(contextlib.closing(self._timed_packets()))

    def copy_until(self, time: float, end: float = math.inf) -> None:
        """Copy what starts before `time`, leaving out what starts after `end`."""
        while (timed := self._waiting or next(self._packets, None)) is not None:
            self._waiting = timed if timed[0] >= time else None
            if self._waiting:
                return
            if self._earliest[timed[1].stream_index] <= timed[0] < end:
                self._copy(timed[1])

    def finish(self, end: float) -> None:
        self.copy_until(end + _LAG, end)
        for index in sorted(self._converted):
            self._container.mux(self._copies[index].encode(None))

    def _timed_packets(self) -> Generator[tuple[float, av.Packet], None, None]:
        """With the output's timestamps, which rise even where the recording's start again."""
        shifts = {each.index: -round(self._start / each.time_base) for each in self.tracks}
        latest: dict[int, tuple[int, int]] = {}
        try:
            for packet in self._source.demux(*self.tracks):
                if not packet.size:
                    continue
                index, tick = packet.stream_index, packet.time_base
                last, following = latest.get(index, (None, 0))
                pts = following if packet.pts is None else packet.pts + shifts[index]
                if last is not None and pts <= last:
                    shifts[index] += (following - pts) * ((last - pts) * tick > _LAG)
                    pts = following
                packet.pts = packet.dts = pts
                latest[index] = pts, pts + max(packet.duration or 0, 1)
                yield float(pts * tick), packet
        except av.FFmpegError as error:
            self.notes.append(f"the sound ends early ({cause_of(error)})")

    def _copy(self, packet: av.Packet) -> None:
        copy = self._copies[packet.stream_index]
        if packet.stream_index not in self._converted:
            packet.stream = copy
            self._container.mux(packet)
            return
        try:
            decoded = packet.decode()
        except av.FFmpegError:  # a damaged packet is a short silence
            return
        for samples in decoded:
            self._container.mux(copy.encode(samples))
