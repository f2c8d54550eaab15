"""Noticing what a truncated or damaged video has lost. FFmpeg often just stops, or skips, in silence."""

import math
from pathlib import Path

import av

from blockmatch.io.container import fraction_of
from blockmatch.io.reader import list_some

_TRANSPORT_PACKET_SIZES = (188, 192, 204)
_DURATION_SLACK = 1.0  # seconds by which an intact file may end before its declared duration
_BREAK_REACH = 3  # packets by which the flag for a break in a transport stream may come early
_MATROSKA_OVERHEAD = 256  # bytes of framing that may lie between two blocks
_MATROSKA_SEGMENT = b"\x18\x53\x80\x67"
# What may follow the last frame of a whole file: an end marker, or Matroska's cues, tags or seek index.
_TRAILERS = {
    "gif": (b"\x00;",),
    "apng": (b"IEND",),
    "matroska": (b"\x1c\x53\xbb\x6b", b"\x12\x54\xc3\x67", b"\x11\x4d\x9b\x74"),
}


class Losses:
    """Watches a stream's packets and frames go by, and says what is missing."""

    def __init__(self, source: Path, stream: av.VideoStream) -> None:
        self._source = source
        self._stream = stream
        self._format = stream.container.format.name.split(",")[0]
        self._read_to = 0  # the byte after the furthest packet of any stream
        self._latest: dict[int, int] = {}  # by stream, the end of its latest packet in ticks
        self._video_index = stream.index
        self._video_packets = 0
        self._last_break = -math.inf
        self._next_dts = math.inf
        self._holes = 0
        self._skipped_bytes = 0
        self._rejected_packets = 0
        self._unfound_packets = 0
        self._damaged: list[int] = []
        self._last_index = -1
        self._end_time = 0.0
        self._last_packet_damaged = False
        self._lead = 0
        self._seen_keyframe = False
        self._ending: str | None = None

    def add_packet(self, packet: av.Packet) -> None:
        """Note a packet of any stream."""
        position = packet.pos
        if position is not None:
            if self._format == "matroska":
                self._check_continuity(packet, position)
            self._read_to = max(self._read_to, position) + packet.size
        if packet.pts is not None:
            end, stream = packet.pts + (packet.duration or 0), packet.stream_index
            self._latest[stream] = max(end, self._latest.get(stream, end))
        self._last_packet_damaged = packet.is_corrupt
        if packet.stream_index == self._video_index:
            self._add_video_packet(packet)

    def _add_video_packet(self, packet: av.Packet) -> None:
        self._video_packets += 1
        if not self._seen_keyframe:
            self._seen_keyframe = packet.is_keyframe
            self._lead += not packet.is_keyframe
        if self._format == "mpegts" and packet.dts is not None:
            # A break in the packet counters alone proves nothing: files joined end to end have one too.
            if packet.is_corrupt:
                self._last_break = self._video_packets
            jumped = packet.dts > self._next_dts + (packet.duration or 0) // 2
            self._holes += jumped and self._video_packets - self._last_break <= _BREAK_REACH
            self._next_dts = packet.dts + (packet.duration or math.inf)

    def _check_continuity(self, packet: av.Packet, position: int) -> None:
        # After damage, the demuxer hunts for the next cluster and drops all that lies between.
        if self._read_to and position - self._read_to > _MATROSKA_OVERHEAD:
            self._skipped_bytes += position - self._read_to
        if packet.has_sidedata("matroska_block_additional"):  # alpha or HDR data, stored after the packet
            extra = packet.get_sidedata("matroska_block_additional").data_size
            self._read_to = max(self._read_to, position) + extra

    def add_rejected_packet(self) -> None:
        """Note that the decoder refused a packet."""
        if self._last_index >= 0 or not self._lead:  # those before the first keyframe are told of already
            self._rejected_packets += 1

    def add_frame(self, index: int, end_time: float, damaged: bool) -> None:
        self._last_index, self._end_time = index, end_time
        if damaged:
            self._damaged.append(index)

    def add_read_error(self, cause: str) -> None:
        self._ending = f"cannot be read to the end ({cause})"

    def add_end_of_file(self) -> None:
        self._ending = self._ending or self._truncation()
        if self._format == "avi" and not self._ending:
            self._unfound_packets = max(0, len(self._stream.index_entries) - self._video_packets)

    def describe(self) -> list[str]:
        lines = []
        if self._ending:
            lines.append(
                f"{self._ending}; anything after frame {self._last_index} ({self._end_time:.2f} s) is lost"
            )
        if self._lead and self._seen_keyframe:
            lines.append(f"starts without a keyframe: up to {self._lead} frames before the first are lost")
        if lost := self._rejected_packets + self._unfound_packets:
            lines.append(f"is damaged: {lost} of its frames could not be decoded")
        if self._holes:
            lines.append(f"is damaged: frames are missing at {self._holes} of its breaks in transmission")
        if self._skipped_bytes:
            lines.append(f"is damaged: {self._skipped_bytes} bytes were skipped, with any frames in them")
        if self._damaged:
            numbers = list_some([str(index) for index in self._damaged])
            lines.append(f"is damaged at frame {numbers}: pixels may be wrong until the next keyframe")
        return lines

    def _truncation(self) -> str | None:
        source = self._source
        if not source.is_file():
            return None
        size = source.stat().st_size
        if self._format == "rawvideo" and self._last_packet_damaged:
            return "ends partway through a frame, so it is cut short or its size or pixel format is wrong"
        if self._format == "mov":
            entries = self._stream.index_entries
            missing = sum(entry.pos + entry.size > size for entry in entries)
            return f"is cut short: {missing} of its {len(entries)} frames are missing" if missing else None
        declared = self._declared_size(source)
        if declared > size:
            return f"is cut short: it has {size} of its {declared} bytes"
        if self._last_packet_damaged or self._ends_abruptly(source, size):
            return "is cut short"
        return self._shortfall_in_time()

    def _declared_size(self, path: Path) -> int:
        with path.open("rb") as file:
            head = file.read(128)
        if head.startswith(b"RIFF"):
            length = int.from_bytes(head[4:8], "little")
            return 0 if length == 0xFFFFFFFF else 8 + length
        if self._format == "matroska" and _MATROSKA_SEGMENT in head[:-12]:
            # The leading zeros of the length give its width. All ones mean a live recording of no set length.
            start = head.index(_MATROSKA_SEGMENT) + 4
            width = 9 - head[start].bit_length()
            unknown = (1 << 7 * width) - 1
            length = int.from_bytes(head[start : start + width], "big") & unknown
            return 0 if length == unknown else start + width + length
        return 0

    def _ends_abruptly(self, path: Path, size: int) -> bool:
        if self._format == "mpegts":
            return all(size % packet_size for packet_size in _TRANSPORT_PACKET_SIZES)
        if self._format == "yuv4mpegpipe":
            return size > self._read_to
        if self._format not in _TRAILERS:
            return False
        with path.open("rb") as file:
            file.seek(max(0, min(self._read_to, size) - 12))
            tail = file.read(4096)
        if self._format == "matroska" and (len(tail) < _MATROSKA_OVERHEAD or self._declared_size(path)):
            return False  # a live recording may simply stop after a block
        return not any(trailer in tail for trailer in _TRAILERS[self._format])

    def _shortfall_in_time(self) -> str | None:
        container = self._stream.container
        declared = (container.duration or 0) / av.time_base  # type: ignore[attr-defined]
        if self._format not in ("matroska", "flv", "asf", "mxf") or not self._latest:
            return None
        # Any stream may be the longest: sound often outlasts the picture.
        reached = max(
            ticks * (fraction_of(container.streams[number].time_base) or 0)
            for number, ticks in self._latest.items()
        )
        if reached < declared - _DURATION_SLACK - 2 * self._end_time / (self._last_index + 1):
            return f"is cut short: it should last {declared:.2f} s"
        return None
