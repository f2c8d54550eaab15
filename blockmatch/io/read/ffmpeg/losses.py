"""Noticing what a truncated or damaged video has lost. FFmpeg often just stops, or skips, in silence."""

import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import cast

import av
from av.container import InputContainer

from blockmatch.io.read.ffmpeg.boxes import Box
from blockmatch.io.read.ffmpeg.container import fraction_of
from blockmatch.io.read.ffmpeg.numbering import Numbered
from blockmatch.io.read.reader import cause_of

_TRANSPORT_PACKET_SIZES = (188, 192, 204)
_DURATION_SLACK = 1.0  # seconds by which a long, intact file may end before its declared duration
_BREAK_REACH = 3  # packets by which the flag for a break in a transport stream may come early
_FRAMING = 256  # bytes that may lie between two packets
_TIGHT_FRAMING = 64  # and that usually do at most
_MOST_DELAYED = 32  # frames between decoding a frame and showing it
_MOST_LISTED = 5
_MATROSKA_SEGMENT = b"\x18\x53\x80\x67"
# What may follow the last frame of a whole file: an end marker, padding, tags or a seek index.
_TRAILERS = {
    "mov": (b"mfra", b"free", b"skip", b"sidx", b"uuid"),
    "apng": (b"IEND",),
    "matroska": (b"\x1c\x53\xbb\x6b", b"\x12\x54\xc3\x67", b"\x11\x4d\x9b\x74"),
}


class _Places:
    """The first few of any number of places in a clip."""

    def __init__(self) -> None:
        self._first: list[str] = []
        self.count = 0

    def add(self, first: int, last: int) -> None:
        self.count += 1
        if self.count <= _MOST_LISTED:
            self._first.append(f"{first}" if first == last else f"{first}-{last}")

    def __str__(self) -> str:
        rest = self.count - len(self._first)
        return ", ".join(self._first) + (f" and {rest} more" if rest else "")


class Losses:
    """Watches a stream's packets and frames go by, and says what is missing."""

    def __init__(self, source: Path, stream: av.VideoStream) -> None:
        self._source = source
        self._stream = stream
        self._container = cast(InputContainer, stream.container)
        self._format = stream.container.format.name.split(",")[0]
        self._read_to = 0  # the byte after the furthest packet of any stream
        self._unread = 0  # the most bytes passed over at once since the last video packet
        self._latest: dict[int, int] = {}  # by stream, the end of its latest packet in ticks
        self._video_packets = 0
        self._last_flagged = -math.inf
        self._next_dts = math.inf
        self._listed = len(stream.index_entries)  # before reading adds to them
        self._entry = 0
        self._position = 0  # of the last video packet that had one
        self._mistimed = 0
        self._shortfall: str | None = None
        self._delay = 0
        self._skipped_bytes = 0
        self._gaps, self._damaged = _Places(), _Places()
        self._lost = 0
        self._last_index = -1
        self._end_time = 0.0
        self._longest_frame = 0.0
        self._last_packet_damaged = False
        self._lead = 0
        self._read_error: str | None = None
        self._ending: str | None = None

    def packets(self, is_cancelled: Callable[[], bool]) -> Iterator[tuple[av.Packet, float]]:
        """Yield the video packets, each with the most that can be missing just before it."""
        wanted = self._stream.index
        try:
            for packet in self._container.demux():
                if is_cancelled():
                    return
                if packet.size:
                    self._add_packet(packet)
                    if packet.stream_index == wanted:
                        self._video_packets += 1
                        yield packet, self._missing_before(packet)
        except av.FFmpegError as error:
            self._read_error = f"cannot be read to the end ({cause_of(error)})"

    def _add_packet(self, packet: av.Packet) -> None:
        position = packet.pos
        if position is not None:
            if self._read_to:
                self._unread = max(self._unread, position - self._read_to)
            if self._format == "matroska":
                position = max(self._read_to, position)  # the packets of one block share its position
                if packet.has_sidedata("matroska_block_additional"):  # alpha or HDR data, stored after it
                    position += packet.get_sidedata("matroska_block_additional").data_size
            self._read_to = max(self._read_to, position + packet.size)
        if packet.pts is not None:
            end, stream = packet.pts + (packet.duration or 0), packet.stream_index
            self._latest[stream] = max(end, self._latest.get(stream, end))
        self._last_packet_damaged = packet.is_corrupt

    def _missing_before(self, packet: av.Packet) -> float:
        """After damage, a demuxer hunts for the next packet that it recognises, and drops all between."""
        unread, self._unread = self._unread, 0
        if self._format == "avi":
            return self._unfound_entries(packet)
        if self._format == "matroska" and unread > _FRAMING:
            self._skipped_bytes += unread
            return math.inf
        if packet.is_discard and self._has_impossible_time(packet):
            self._mistimed += 1
            return 1
        if packet.is_corrupt:
            self._last_flagged = self._video_packets
        if packet.dts is None:
            return 0
        jumped = packet.dts > self._next_dts + (packet.duration or 0) // 2
        self._next_dts = packet.dts + (packet.duration or math.inf)
        previous, self._position = self._position, packet.pos or self._position
        return math.inf if jumped and self._explains_jump(packet, previous, unread) else 0

    def _explains_jump(self, packet: av.Packet, previous: int, unread: int) -> bool:
        """A jump in time proves nothing alone, since the rate may vary. Is there a sign of damage too?"""
        if self._format == "mpegts":
            if self._video_packets - self._last_flagged <= _BREAK_REACH:
                return True
            passed = self._read(previous, self._position)
            # Each transport packet starts with the same byte, after a timecode in those of 192 bytes.
            starts = [passed[at::size] for size in _TRANSPORT_PACKET_SIZES for at in (0, 4)]
            return all(each.strip(b"G") for each in starts)
        if self._format == "mov":
            entries = self._stream.index_entries
            place = entries.search_timestamp(packet.dts or 0, any_frame=True)
            is_fragment_lost = unread > _FRAMING and self._read(previous, self._position).count(b"mdat") > 1
            return (is_fragment_lost and self._is_fragmented()) or (place > 0 and not entries[place - 1].size)
        # Headers may be repeated before a keyframe.
        return self._format in ("flv", "ivf", "nut") and unread > (
            _FRAMING if packet.is_keyframe else _TIGHT_FRAMING
        )

    def _has_impossible_time(self, packet: av.Packet) -> bool:
        """A damaged index can put a frame so far outside the clip that an edit list seems to hide it."""
        entries, slack = self._stream.index_entries, _MOST_DELAYED * (packet.duration or math.inf)
        if packet.pts is None or not len(entries):
            return False
        return not entries[0].timestamp - slack <= packet.pts <= entries[len(entries) - 1].timestamp + slack

    def _unfound_entries(self, packet: av.Packet) -> int:
        """AVI's times only count the packets found, so they are put right from the index."""
        entries, first = self._stream.index_entries, self._entry
        while self._entry < self._listed and entries[self._entry].pos < (packet.pos or 0):
            self._entry += 1
        unfound = max(0, self._entry - first - 1)
        if packet.dts is not None:
            if unfound:
                self._delay = max(self._delay, entries[self._entry - 1].timestamp - packet.dts)
            packet.dts += self._delay
            self._next_dts = packet.dts + 1
            packet.pts = None if packet.pts is None else packet.pts + self._delay
        return unfound

    def _read(self, start: int, end: int) -> bytes:
        if not self._source.is_file():
            return b""
        with self._source.open("rb") as file:
            return Box(file, b"", start, end).read()

    def _is_fragmented(self) -> bool:
        with self._source.open("rb") as file:
            return bool(Box.whole(file).find(b"moov", b"mvex").read(1))

    def add_frame(self, numbered: Numbered, end_time: float) -> None:
        index, lost = numbered.index, numbered.lost
        self._longest_frame = max(self._longest_frame, (end_time - self._end_time) / (lost + 1))
        self._last_index, self._end_time = index, end_time
        if index == 0:
            self._lead = lost
        elif lost:
            self._add_gap(index - lost, lost)
        if numbered.is_damaged:
            self._damaged.add(index, index)

    def _add_gap(self, first: int, count: int) -> None:
        self._lost += count
        self._gaps.add(first, first + count - 1)

    def add_end_of_file(self, undecoded: int) -> None:
        """`undecoded` counts the packets after the last frame that gave no picture."""
        self._ending = self._read_error or self._truncation()
        if self._ending:
            return
        if undecoded:
            self._add_gap(self._last_index + 1, undecoded)
        self._shortfall = self._shortfall_in_frames()

    def describe(self) -> list[str]:
        lines = []
        if self._ending:
            lines.append(
                f"{self._ending}; anything after frame {self._last_index} ({self._end_time:.2f} s) is lost"
            )
        if self._shortfall:
            lines.append(f"is damaged: {self._shortfall}")
        if self._lead:
            lines.append(f"starts without a keyframe: {self._lead} frames before the first are lost")
        if self._lost:
            lines.append(
                f"is damaged: {self._lost} of its frames are missing or could not be decoded ({self._gaps})"
            )
        if self._skipped_bytes:
            lines.append(f"is damaged: {self._skipped_bytes} bytes were skipped, with any frames in them")
        if self._damaged.count:
            lines.append(f"is damaged at frame {self._damaged}: pixels may be wrong until the next keyframe")
        return lines

    def _shortfall_in_frames(self) -> str | None:
        """Compare the packets found with those that the index or the header lists."""
        stream = self._stream
        if self._format == "gif" and self._source.is_file() and not _is_whole_gif(self._source):
            return "its chain of frames is broken, and some may be lost"
        if self._mistimed > self._lost:
            return f"{self._mistimed} frames are lost because its index gives them impossible times"
        missing = self._listed - self._entry if self._format == "avi" and self._listed > 1 else 0
        if self._format in ("avi", "ivf", "mov", "cine", "mxf") and stream.duration:
            # The count alone may include frames that an edit list hides, or mere repeats.
            reached: float = self._latest.get(stream.index, 0) - (stream.start_time or 0)
            reached = self._next_dts if self._format == "avi" else reached  # its other times are guesses
            if self._format == "mxf":  # which counts time in frames
                missing = stream.duration - self._video_packets
            elif reached < stream.duration * (1 - 0.5 / self._video_packets) and not self._ends_in_repeats():
                missing = max(stream.frames, self._listed) - self._video_packets
        return f"{missing} of the frames that it lists cannot be found" if missing > 0 else None

    def _ends_in_repeats(self) -> bool:
        """AVI stores a repeated frame as an empty chunk, which gives no packet."""
        following = self._read(self._read_to, self._read_to + _TIGHT_FRAMING)
        return self._format == "avi" and re.search(rb"\d\dd[bc]\0{4}", following) is not None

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
            if missing:
                return f"is cut short: {missing} of its {len(entries)} frames are missing"
            return "is damaged" if self._is_fragmented() and self._ends_abruptly(source, size) else None
        declared = self._declared_size(source)
        if declared > size:
            return f"is cut short: it has {size} of its {declared} bytes"
        if self._last_packet_damaged or self._ends_abruptly(source, size):
            return "is damaged" if declared else "is cut short"
        seconds = (self._container.duration or 0) / av.time_base
        # At a varying rate, the last frame may be shown for any length of time.
        is_steady = self._longest_frame < 2 * self._end_time / (self._last_index + 1)
        if is_steady and self._ends_early(min(_DURATION_SLACK, 0.1 + seconds / 10), 2):
            return f"is cut short: it should last {seconds:.2f} s"
        return None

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
        if self._format == "flv":
            return size - self._read_to > _TIGHT_FRAMING and self._ends_early(0, 0.5)
        if self._format == "gif":
            return b"\x00;" not in self._read(max(0, min(self._read_to, size) - 12), size)
        if self._format not in _TRAILERS:
            return False
        with path.open("rb") as file:
            file.seek(max(0, min(self._read_to, size) - 12))
            tail = file.read(4096)
        if self._format == "matroska" and self._declared_size(path):
            tail = tail[: 12 + _TIGHT_FRAMING]
            if len(tail) < 12 + _TIGHT_FRAMING or not self._ends_early(0, 0.5):
                return False  # padding or other elements may follow too
        elif self._format != "apng" and len(tail) < _FRAMING:
            return False  # a live recording may simply stop after a packet
        elif self._format == "mov":
            tail = tail[:_TIGHT_FRAMING]
        return not any(trailer in tail for trailer in _TRAILERS[self._format])

    def _ends_early(self, seconds: float, frames: float) -> bool:
        """Whether the packets end before the declared duration, by more than both of these together."""
        if self._format not in ("matroska", "flv", "asf", "mxf") or not self._latest:
            return False
        # Any stream may be the longest: sound often outlasts the picture.
        reached = max(
            ticks * (fraction_of(self._container.streams[number].time_base) or 0)
            for number, ticks in self._latest.items()
        )
        slack = seconds + frames * self._end_time / (self._last_index + 1)
        return reached < (self._container.duration or 0) / av.time_base - slack


def _is_whole_gif(path: Path) -> bool:
    """Whether its blocks lead to the end marker. FFmpeg takes all that follows a bad one for one frame."""
    with path.open("rb") as file:

        def skip_palette(flags: bytes) -> None:
            file.seek(6 << (flags[0] & 7) if flags and flags[0] & 0x80 else 0, 1)

        skip_palette(file.read(13)[10:11])
        # Some writers leave a stray zero between blocks.
        while (kind := file.read(1).strip(b"\0") or file.read(1)) in (b"!", b","):
            if kind == b",":
                skip_palette(file.read(9)[8:])
            file.read(1)
            while length := int.from_bytes(file.read(1)):
                file.seek(length, 1)
        return kind == b";"
