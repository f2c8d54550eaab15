"""Where decoding can start, and times for frames that come out the same wherever it does."""

from collections import deque
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import av
from av.video.frame import PictureType

from blockmatch.io.read.ffmpeg.container import fraction_of

_MOST_REORDERED = 32  # frames that may follow a keyframe in the file and yet be shown before it
_PROGRESSIVE = (0, 1)  # FFmpeg's field orders "unknown" and "progressive"


def has_packet_per_frame(stream: av.VideoStream) -> bool:
    """Whether frames can be counted by counting packets.

    Not so where a packet may be a single field, a hidden frame (VP8, VP9) or a mere repeat (MPEG-4).
    """
    decoder = stream.codec_context
    container = stream.container.format.name.split(",")[0]
    if decoder.codec.intra_only or decoder.name in ("ffv1", "png"):
        return container in ("mov", "matroska", "avi", "yuv4mpegpipe", "rawvideo")
    return (
        container in ("mov", "matroska")
        and decoder.codec.canonical_name in ("h264", "hevc", "av1")
        and decoder.field_order in _PROGRESSIVE
    )


def find_entry_point(
    stream: av.VideoStream, packets: Iterable[av.Packet], position: int, reached: float
) -> int | None:
    """Return the timestamp of the last keyframe with at most `position` packets shown before it.

    Reads through the packets of a freshly opened stream, decoding only that keyframe. Returns None if
    that is no later than the timestamp `reached`, or if decoding could not start there and give the same
    pictures as it does from the beginning.
    """
    count = 0
    candidates: deque[tuple[av.Packet, list[int]]] = deque(maxlen=2)  # with [timestamp, packets shown before]
    for packet in packets:
        if count > position + (0 if packet.is_keyframe else _MOST_REORDERED):
            break
        if packet.pts is None or packet.has_sidedata("new_extradata"):
            break
        if packet.is_discard:
            continue
        is_earlier = bool(candidates) and packet.pts <= candidates[-1][1][0]
        if packet.is_keyframe:
            if is_earlier:
                break
            candidates.append((packet, [packet.pts, count]))
        elif is_earlier:
            candidates[-1][1][1] += 1
        count += 1
    for packet, (pts, shown_before) in reversed(candidates):
        if shown_before <= position:
            return pts if pts > reached and _decodes_alone(stream, packet) else None
    return None


def _decodes_alone(stream: av.VideoStream, packet: av.Packet) -> bool:
    # Files with gradual refresh mark keyframes that are not whole pictures.
    stream.codec_context.thread_count = 1
    try:
        pictures = stream.decode(packet) + stream.decode(None)
    except av.FFmpegError:
        return False  # plain decoding will meet the same damage, and report it
    if len(pictures) != 1 or pictures[0].is_corrupt or not pictures[0].key_frame:
        return False
    return pictures[0].pict_type in (PictureType.I, PictureType.NONE)


class Clock:
    """Gives frames rising times from 0, even if their timestamps are missing or jump back."""

    def __init__(self, stream: av.VideoStream, rate: Fraction) -> None:
        tick = fraction_of(stream.time_base) or 1 / rate
        self._numerator, self._denominator = tick.numerator, tick.denominator
        self._usual_duration = float(1 / rate / tick)
        # Transport streams that were joined end to end restart their timestamps.
        discontinuous: Any = av.format.Flags.ts_discont.value  # PyAV 18's stubs mistype it
        self._may_restart = bool(stream.container.format.flags & discontinuous)
        self.has_timestamps = True
        self._origin: float | None = None
        self._previous = -1.0
        self._expected = 0.0

    @property
    def start(self) -> float:
        """The stream's own time, in seconds, for the time 0 given here."""
        return (self._origin or 0) * self._numerator / self._denominator

    def times(self, decoded: av.VideoFrame, lost: int) -> tuple[float, float]:
        """Return the time and duration of the next frame, in seconds. It follows `lost` missing ones."""
        stamp = decoded.best_effort_timestamp if self.has_timestamps else None
        ticks = self._expected + lost * self._usual_duration
        if stamp is not None:
            if self._origin is None or (self._may_restart and stamp - self._origin <= self._previous):
                self._origin = stamp - ticks
            if stamp - self._origin > self._previous:
                ticks = stamp - self._origin
        # For a bare stream that states no rate, FFmpeg gives up guessing after 50 packets and says one tick.
        shortest = 0 if self.has_timestamps else self._usual_duration / 4
        duration = decoded.duration if decoded.duration > shortest else self._usual_duration
        self._previous, self._expected = ticks, ticks + duration
        return ticks * self._numerator / self._denominator, duration * self._numerator / self._denominator
