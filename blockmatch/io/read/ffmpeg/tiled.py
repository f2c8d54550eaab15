"""Reading an AVIF or HEIC image that is stored as a grid of tiles."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av

from blockmatch.errors import InputError
from blockmatch.io.frame import Frame
from blockmatch.io.read.ffmpeg.container import DECODER_LIMIT, HEADERS_ONLY, open_container
from blockmatch.io.read.ffmpeg.framing import Tiling
from blockmatch.io.read.ffmpeg.pixels import FrameMaker, pasted
from blockmatch.io.read.reader import Reader, cause_of
from blockmatch.util.luma import check_frame_size


class TiledReader(Reader):
    frame_count = 1

    def __init__(self, path: Path, tiling: Tiling, bit_depth: int | None) -> None:
        check_frame_size(tiling.height, tiling.width)
        try:
            whole = pasted(_placed_tiles(path, tiling), tiling.width, tiling.height)
        except av.FFmpegError as error:
            raise InputError(f"one of its tiles cannot be decoded ({cause_of(error)})") from error
        maker = FrameMaker(tiling.orientation, Fraction(1), bit_depth, tiling.crop)
        self._frame = maker.make(whole, 0, *self.times(0))

    def frames(self, start: int, stop: int) -> Iterator[Frame]:
        return iter([self._frame][start:stop])


def _placed_tiles(path: Path, tiling: Tiling) -> Iterator[tuple[av.VideoFrame, int, int]]:
    with open_container(path, HEADERS_ONLY) as container:
        packets = {packet.stream.id: packet for packet in container.demux() if packet.size and packet.stream}
        left, top, layouts = 0, 0, set()
        for number in tiling.tiles:
            tile = _decoded(packets.get(number))
            layouts.add((tile.width, tile.height, tile.format.name))
            yield tile, left, top
            left += tile.width
            if left >= tiling.width:
                left, top = 0, top + tile.height
        if left or top < tiling.height or len(layouts) > 1:
            raise InputError("its tiles do not fill its picture")


def _decoded(packet: av.Packet | None) -> av.VideoFrame:
    if packet is not None and isinstance(stream := packet.stream, av.VideoStream) and stream.codec_context:
        # A decoder of its own, which is freed at once: a phone's photograph has dozens of tiles.
        decoder = av.VideoCodecContext.create(stream.codec_context.name, "r")
        decoder.extradata, decoder.thread_count = stream.codec_context.extradata, 1
        decoder.options = dict(DECODER_LIMIT)
        for tile in (*decoder.decode(packet), *decoder.decode(None)):
            if isinstance(tile, av.VideoFrame) and not (tile.is_corrupt or packet.is_corrupt):
                return tile
    raise InputError("one of its tiles is missing or damaged")
