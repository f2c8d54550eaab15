"""Decoding on several threads, with the same pictures for any number of them.

After damage, FFmpeg's threads race to patch up the pictures, and near the end of a file they drop good
ones. So the packets since the last keyframe are kept, and at the first sign of damage a fresh
single-threaded decoder replays them and takes over. It does so even after a single thread, because the
patches also depend on what a decoder's buffers held before.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import chain, dropwhile, islice

import av
from av.video.frame import PictureType

from blockmatch.io.read.ffmpeg.container import DECODER_LIMIT
from blockmatch.util.memory import usable_cores

_MOST_THREADS = 16  # FFmpeg's own ceiling
_MOST_KEPT_BYTES = 32 << 20
_MOST_KEPT_PACKETS = 1000
_MOST_HELD_PICTURES = 8


class _History:
    """The packets that lead to the pictures shown since a keyframe."""

    def __init__(self) -> None:
        self.packets: deque[av.Packet] = deque()
        self.keyframe: int | None = None  # its timestamp; None while the packets go back to the start
        self.shown = 0
        self.complete = True
        self._bytes = 0

    def add_packet(self, packet: av.Packet) -> None:
        self.packets.append(packet)
        self._bytes += packet.size
        # Without timestamps no later keyframe can be recognised, so keeping more would be in vain.
        most = _MOST_KEPT_PACKETS if packet.pts is not None or packet.dts is not None else 0
        while self._bytes > _MOST_KEPT_BYTES or len(self.packets) > most:
            self._bytes -= self.packets.popleft().size
            self.complete = False

    def add_picture(self, picture: av.VideoFrame) -> None:
        self.shown += 1
        if not picture.key_frame or picture.pts is None or picture.pict_type != PictureType.I:
            return
        for place, packet in enumerate(self.packets):
            if packet.is_keyframe and packet.pts == picture.pts:
                self._bytes -= sum(self.packets.popleft().size for _ in range(place))
                self.keyframe, self.shown, self.complete = picture.pts, 1, True
                return


class Decoder:
    """Turns a stream's packets into pictures, carrying on past those that it cannot decode.

    `reopen` returns the same stream afresh, where that is possible. `on_rejected` hears of each bad packet,
    or gets None if the decoder cannot tell which it was.
    """

    def __init__(
        self,
        stream: av.VideoStream,
        threads: int | None,
        reopen: Callable[[], av.VideoStream] | None,
        on_rejected: Callable[[av.Packet | None], None],
    ) -> None:
        self._context = _configured(stream, threads)
        if (
            reopen and self._context.name == "mpeg4"
        ):  # its threads patch up damage without marking the picture
            self._context.options["err_detect"] = "explode"
        self._reopen = reopen
        self._on_rejected = on_rejected

    def reset(self) -> None:
        """Forget all pictures, in order to start again at a keyframe."""
        self._context.flush_buffers()

    def pictures(self, packets: Iterator[av.Packet]) -> Iterator[av.VideoFrame]:
        if self._reopen is None:
            yield from self._decode(packets)
            return
        history = _History()
        if (yield from self._decode_until_damage(packets, history)):
            self.reset()
            self._context, self._reopen = _configured(self._reopen(), 1), None
            again = self._decode(chain(history.packets, packets))
            if history.keyframe is not None:
                again = dropwhile(lambda picture: picture.pts != history.keyframe, again)
            yield from islice(again, history.shown, None)

    def _decode(self, packets: Iterable[av.Packet]) -> Iterator[av.VideoFrame]:
        for packet in chain(packets, [None]):  # None drains the decoder
            try:
                pictures = self._context.decode(packet)
            except av.FFmpegError:
                self._reject(packet)
            else:
                yield from pictures

    def _reject(self, packet: av.Packet | None) -> None:
        # Threads complain several packets late.
        self._on_rejected(packet if self._context.thread_count == 1 else None)

    def _decode_until_damage(
        self, packets: Iterator[av.Packet], history: _History
    ) -> Generator[av.VideoFrame, None, bool]:
        """Yield pictures, and return whether they stopped at damage that `history` can replay."""
        held: list[av.VideoFrame] = []
        last_sent = last_decoded = float("-inf")
        doubtful_from = float("inf")  # the earliest timestamp since a damaged packet
        for packet in chain(packets, [None]):
            if packet is not None:
                history.add_packet(packet)
                if packet.pts is not None and (packet.is_corrupt or doubtful_from < float("inf")):
                    doubtful_from = min(doubtful_from, packet.pts)
                if packet.pts is not None and not packet.is_discard:
                    last_sent = max(last_sent, packet.pts)
            try:
                pictures = self._context.decode(packet)
            except av.FFmpegError:
                if history.complete:
                    return True
                self._reject(packet)
                pictures = []
            for picture in pictures:
                if (picture.is_corrupt or (picture.pts or 0) >= doubtful_from) and history.complete:
                    return True
                if picture.pts is not None:
                    last_decoded = max(last_decoded, picture.pts)
                # B-pictures wait for the later picture that they are predicted from to prove intact.
                held.append(picture)
                if picture.pict_type != PictureType.B or len(held) > _MOST_HELD_PICTURES:
                    while held:
                        history.add_picture(held[0])
                        yield held.pop(0)
        if last_decoded < last_sent and history.complete:  # an error while draining goes unreported
            return True
        yield from held
        return False


def _configured(stream: av.VideoStream, threads: int | None) -> av.VideoCodecContext:
    context = stream.codec_context
    context.options = dict(DECODER_LIMIT)
    if context.name == "apng":
        # Otherwise the rows that a damaged frame lacks show whatever the buffer held before.
        context.options["err_detect"], threads = "crccheck+explode", 1
    context.thread_type = "AUTO"
    context.thread_count = min(threads or usable_cores() + 1, _MOST_THREADS)  # as FFmpeg would
    return context
