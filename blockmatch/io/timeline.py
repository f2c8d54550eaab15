"""Numbers and times for decoded frames, which come out the same wherever decoding starts."""

from collections import deque
from fractions import Fraction
from typing import Any

import av
from av.video.frame import PictureType

from blockmatch.io.container import fraction_of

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


class Numbering:
    """Numbers frames in display order.

    Where packets can be counted, a keyframe takes its number from that count. Frames lost to damage
    then leave a gap instead of shifting all later numbers, and no decoding is needed to find a frame.
    """

    def __init__(self, stream: av.VideoStream) -> None:
        self.counts_packets = has_packet_per_frame(stream)
        self.packets = 0
        self.undecodable_lead = 0  # packets before the first frame that decodes
        # [timestamp, packets shown before it] for each keyframe that the decoder may still be holding
        self.keyframes: deque[list[int]] = deque(maxlen=4 * _MOST_REORDERED)
        self._next = 0

    def add_packet(self, packet: av.Packet) -> None:
        if packet.is_discard:  # hidden by an edit list
            return
        if self.counts_packets and packet.pts is not None:
            if packet.is_keyframe:
                self.keyframes.append([packet.pts, self.packets])
            elif self.keyframes and packet.pts < self.keyframes[-1][0]:
                self.keyframes[-1][1] += 1
        self.packets += 1

    def number(self, decoded: av.VideoFrame) -> int:
        index = self._next
        if decoded.key_frame and any(pts == decoded.pts for pts, _ in self.keyframes):
            while (keyframe := self.keyframes.popleft())[0] != decoded.pts:
                pass
            if index == 0:
                self.undecodable_lead = keyframe[1]
            index = max(index, keyframe[1] - self.undecodable_lead)
        self._next = index + 1
        return index


def find_entry_point(stream: av.VideoStream, position: int) -> int | None:
    """Return the timestamp of the last keyframe with at most `position` packets shown before it.

    Reads through a freshly opened stream, decoding only that keyframe. Returns None if decoding could
    not start there and give the same pictures as it does from the beginning.
    """
    numbering = Numbering(stream)
    candidates: deque[tuple[av.Packet, list[int]]] = deque(maxlen=2)
    for packet in stream.container.demux(stream):  # type: ignore[attr-defined]
        if not packet.size or numbering.packets > position + _MOST_REORDERED:
            break
        if packet.pts is None or packet.has_sidedata("new_extradata"):
            break
        if packet.is_keyframe and numbering.packets > position:
            break
        numbering.add_packet(packet)
        if packet.is_keyframe and not packet.is_discard:
            if candidates and packet.pts <= candidates[-1][1][0]:
                break
            candidates.append((packet, numbering.keyframes[-1]))
    for packet, (pts, shown_before) in reversed(candidates):
        if shown_before <= position:
            return pts if _decodes_alone(stream, packet) else None
    return None


def _decodes_alone(stream: av.VideoStream, packet: av.Packet) -> bool:
    # Files with gradual refresh mark keyframes that are not whole pictures.
    stream.codec_context.thread_count = 1
    pictures = stream.decode(packet) + stream.decode(None)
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
        self._origin: float | None = None
        self._previous = -1.0
        self._expected = 0.0

    def times(self, decoded: av.VideoFrame) -> tuple[float, float]:
        """Return the time and duration of the next frame, in seconds."""
        stamp = decoded.best_effort_timestamp
        ticks = self._expected
        if stamp is not None:
            if self._origin is None or (self._may_restart and stamp - self._origin <= self._previous):
                self._origin = stamp - ticks
            if stamp - self._origin > self._previous:
                ticks = stamp - self._origin
        duration = decoded.duration if decoded.duration > 0 else self._usual_duration
        self._previous, self._expected = ticks, ticks + duration
        return ticks * self._numerator / self._denominator, duration * self._numerator / self._denominator
