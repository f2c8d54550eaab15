"""Numbering decoded pictures so that each lost frame leaves a gap.

Decoders drop frames in silence, so every packet is expected back as a picture with the same timestamp.
Packets that the demuxer never found are estimated from the timestamps around the break.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import av

from blockmatch.io.read.ffmpeg.container import fraction_of
from blockmatch.io.read.ffmpeg.timeline import has_packet_per_frame

_REACH = 16  # the most places by which codecs reorder a frame
# In other codecs a packet may rightly give nothing: a hidden frame (VP8, VP9) or a mere repeat (MPEG-4).
_PICTURE_PER_PACKET = ("h264", "hevc", "av1", "mpeg1video", "mpeg2video", "ffv1", "png", "apng")


class Numbered(NamedTuple):
    picture: av.VideoFrame
    index: int  # type: ignore[assignment]
    lost: int  # frames missing just before this one
    is_damaged: bool


@dataclass(eq=False, slots=True)
class _Sent:
    """A packet that went to the decoder."""

    place: int
    pts: int | None
    is_rejected: bool = False


@dataclass(slots=True)
class _Break:
    """Damage at the packet in `place`, or just before it."""

    place: int
    most: float  # lost packets that it may still account for
    is_uncounted_loss: bool = False


class Numbering:
    """Numbers frames in display order, from the first that decodes."""

    def __init__(self, stream: av.VideoStream, rate: Fraction) -> None:
        codec = stream.codec_context.codec
        self._expects_all = codec.intra_only or codec.canonical_name in _PICTURE_PER_PACKET
        self._may_split_fields = codec.canonical_name in ("h264", "hevc")
        # Elsewhere a parser may join what is left of several frames into one damaged packet.
        self._is_counted = has_packet_per_frame(stream)
        self._period = float(1 / rate / (fraction_of(stream.time_base) or 1 / rate))  # in ticks
        self.lead = 0  # packets before the first frame that decodes
        self._packets = 0
        self._waiting: list[_Sent] = []  # for their pictures, in the order sent
        self._held: deque[tuple[av.VideoFrame, _Sent]] = deque()  # pictures that wait for their numbers
        self._given_up: deque[_Sent] = deque(maxlen=4 * _REACH)
        self._breaks: list[_Break] = []
        self._untraced = 0  # rejections that could not be tied to a packet
        self._next = 0
        self._furthest = 0  # the last packet among those of the numbered pictures
        self._reorders = bool(stream.codec_context.has_b_frames)
        self._latest: int | None = None  # the timestamp that the numbered pictures have reached
        self._interval = self._period
        self._was_interlaced = False
        self._splits_fields = False
        self._is_resuming = False

    def add_packet(self, packet: av.Packet, missing: float) -> None:
        """At most `missing` packets were lost just before this one; infinity if they cannot be counted."""
        if missing:
            self._breaks.append(_Break(self._packets, missing, missing == math.inf))
        if not packet.is_discard:  # hidden by an edit list
            self._waiting.append(_Sent(self._packets, packet.pts))
            self._packets += 1

    def add_rejected(self, packet: av.Packet | None) -> None:
        if packet is None:
            self._untraced += not self._expects_all
        elif sent := _find(self._waiting, packet.pts):
            sent.is_rejected = True
            self._breaks.append(_Break(sent.place, 0))

    def pass_over(self) -> None:
        """Count the packets so far as frames. The next picture must be a later keyframe."""
        self._waiting.clear()
        self._held.clear()
        self._next, self._is_resuming = self._packets - self.lead, True

    def number(self, pictures: Iterator[av.VideoFrame]) -> Iterator[Numbered]:
        held = self._held
        while held or any(map(self._hold, pictures)):
            # Timestamps may be out of order, so a packet counts as lost only when it is well overdue.
            while self._undecoded(held[0][0], self._overtaken(*held[0])) and not self._is_resuming:
                if len(held) > _REACH or not any(map(self._hold, pictures)):
                    break
            yield self._numbered(*held.popleft())

    def lost_at_end(self) -> int:
        missing = [each for each in self._waiting if self._expects_all or each.is_rejected]
        if self._was_interlaced and missing:
            beyond = max(each.pts or 0 for each in missing) - (self._latest or 0)
            return max(0, min(len(missing) - self._splits_fields, int(beyond / self._period + 0.25)))
        return len(missing) + self._untraced

    def _hold(self, picture: av.VideoFrame) -> bool:
        """Trace a picture to its packet. Return False if damage has made it too late to show."""
        sent = _find(self._waiting, picture.pts)
        if sent is None and (sent := _find(self._given_up, picture.pts)):
            if any(sent.place < each.place for each in self._breaks):
                return False
        elif sent := sent or next(iter(self._waiting), None):
            self._waiting.remove(sent)
        sent = sent or _Sent(self._packets, picture.pts)
        if picture.is_corrupt and not self._is_counted:
            self._breaks.append(_Break(sent.place, math.inf))
        later = (place for place, (_, other) in enumerate(self._held) if self._was_stranded(sent, other))
        self._held.insert(next(later, len(self._held)), (picture, sent))
        return True

    def _was_stranded(self, sent: _Sent, other: _Sent) -> bool:
        """When a keyframe is lost, decoders keep back the pictures before it until the next one."""
        is_across = any(sent.place < each.place <= other.place for each in self._breaks)
        return is_across and (sent.pts or 0) < (other.pts or 0)

    def _overtaken(self, picture: av.VideoFrame, sent: _Sent) -> list[_Sent]:
        """The packets whose pictures should have come before this one."""
        oldest = sent.place - (0 if picture.key_frame or picture.pts is None else 2 * _REACH)
        return [
            each
            for each in self._waiting
            if each.place < oldest or (each.place <= sent.place + _REACH and self._is_due(each, picture))
        ]

    def _is_due(self, sent: _Sent, picture: av.VideoFrame) -> bool:
        """Whether a packet's time lies between the last picture numbered and this one."""
        if sent.pts is None or picture.pts is None:
            return False
        return sent.pts < picture.pts and (
            self._latest is None or self._is_resuming or sent.pts > self._latest
        )

    def _undecoded(self, picture: av.VideoFrame, overtaken: list[_Sent]) -> int:
        count = sum(self._expects_all or each.is_rejected for each in overtaken)
        if count and self._was_interlaced:  # a second field may have a packet, and gives no picture
            return max(0, min(count - self._splits_fields, self._room_before(picture)))
        return count

    def _room_before(self, picture: av.VideoFrame, least: int = 0) -> int:
        """How many frames would fit since the last picture numbered, besides those that are held."""
        if picture.pts is None or self._latest is None:
            return 0
        room = max(least, round((picture.pts - self._latest) / self._period) - 1)
        return room - sum(self._is_due(sent, picture) for _, sent in self._held)

    def _unfound(self, picture: av.VideoFrame, sent: _Sent, interval: float) -> int:
        """Estimate how many frames before this picture never reached the decoder."""
        self._breaks = [each for each in self._breaks if each.place >= sent.place - 4 * _REACH]
        # Only breaks that one thread has met by now, however far several have read ahead.
        reached = self._furthest + self._reorders
        near = [each for each in self._breaks if sent.place - _REACH <= each.place <= reached]
        # At a varying rate, a loss may be shorter than the usual frame.
        follows_loss = any(each.is_uncounted_loss and each.place == sent.place for each in near)
        room = self._room_before(picture, follows_loss and interval > 1.25 * self._interval)
        room = left = max(0, room - sum(self._is_due(each, picture) for each in self._waiting))
        for each in near:
            taken = int(min(left, each.most))
            left, each.most = left - taken, each.most - taken
        return room - left

    def _numbered(self, picture: av.VideoFrame, sent: _Sent) -> Numbered:
        overtaken = self._overtaken(picture, sent)
        interval = 0 if picture.pts is None or self._latest is None else picture.pts - self._latest
        lost = self._undecoded(picture, overtaken) + self._untraced
        self._furthest = max(self._furthest, sent.place)
        if self._breaks:
            lost += self._unfound(picture, sent, interval)
        if overtaken:
            gone = set(overtaken)
            self._waiting = [each for each in self._waiting if each not in gone]
            self._given_up.extend(overtaken)
            self._splits_fields |= self._was_interlaced and not lost
        if self._next == 0:
            self.lead = lost
        index = self._next + lost if self._next else 0
        if self._is_resuming:
            lost, self._is_resuming = 0, False
        self._next, self._untraced, self._interval = index + 1, 0, interval if interval > 0 else self._period
        if interval >= 0 or picture.key_frame:  # timestamps start afresh only at a keyframe
            self._latest = picture.pts
        self._was_interlaced = self._may_split_fields and bool(picture.interlaced_frame)
        return Numbered(picture, index, lost, picture.is_corrupt or sent.is_rejected)


def _find(packets: Iterable[_Sent], pts: int | None) -> _Sent | None:
    return next((each for each in packets if each.pts == pts), None)
