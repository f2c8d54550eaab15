"""How a container says that decoded pictures become the one shown: its crop, and a still image's tiles."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import av

from blockmatch.errors import InputError
from blockmatch.io.frame import Orientation
from blockmatch.io.read.ffmpeg.boxes import Box

_SEGMENT, _TRACKS, _TRACK = b"\x18\x53\x80\x67", b"\x16\x54\xae\x6b", b"\xae"
_TRACK_TYPE, _VIDEO = b"\x83", b"\xe0"
_PIXEL_CROPS = (b"\x54\xcc", b"\x54\xbb", b"\x54\xdd", b"\x54\xaa")  # left, top, right, bottom
_VISUAL_ENTRY = 78  # bytes of an MP4 sample entry before its children
_OVERSCAN = 0.03
_TURNS = (
    Orientation(),
    Orientation(transpose=True, flip_y=True),
    Orientation(flip_x=True, flip_y=True),
    Orientation(transpose=True, flip_x=True),
)


class Crop(NamedTuple):
    """Pixels to drop from each edge."""

    left: int = 0
    top: int = 0
    right: int = 0
    bottom: int = 0

    def size_of(self, width: int, height: int) -> tuple[int, int]:
        return width - self.left - self.right, height - self.top - self.bottom


class Tiling(NamedTuple):
    """An AVIF or HEIC image whose tiles FFmpeg offers as separate streams."""

    tiles: list[int]  # the streams' ids, row by row
    width: int
    height: int
    crop: Crop
    orientation: Orientation


def crop_of(path: Path, stream: av.VideoStream) -> Crop:
    """The container's crop. Decoders apply only the one that is in the video stream itself."""
    container = stream.container.format.name.split(",")[0]
    size = stream.codec_context.width, stream.codec_context.height
    with path.open("rb") as file:
        if container == "matroska":
            tracks = Box.whole(file, is_matroska=True).find(_SEGMENT, _TRACKS).all(_TRACK)
            videos = [track.find(_VIDEO) for track in tracks if track.find(_TRACK_TYPE).number() == 1]
            for video, each in zip(videos, stream.container.streams.video, strict=False):
                if each.index == stream.index:
                    return Crop(*(video.find(edge).number() for edge in _PIXEL_CROPS))
        elif container == "mov":
            whole = Box.whole(file)
            for track in whole.find(b"moov").all(b"trak"):
                header = track.find(b"tkhd")
                if header.number(20 if header.number(0, 1) else 12, 4) == stream.id:
                    return _track_crop(track, *size)
            return _clean_aperture(_properties(whole.find(b"meta").after(4), stream.id).get(b"clap"), *size)
    return Crop()


def _track_crop(track: Box, width: int, height: int) -> Crop:
    entry = next(track.find(b"mdia", b"minf", b"stbl", b"stsd").after(8).children(), None)
    crop = _clean_aperture(entry and entry.after(_VISUAL_ENTRY).find(b"clap").read(), width, height)
    # QuickTime's broadcast formats mark the thin rim that a television hides. It is real picture.
    kept_width, kept_height = crop.size_of(width, height)
    is_rim = kept_width > width * (1 - _OVERSCAN) and kept_height > height * (1 - _OVERSCAN)
    return Crop() if is_rim and track.find(b"tapt").read() else crop


def _clean_aperture(fields: bytes | None, width: int, height: int) -> Crop:
    """From four ratios: the width and height to keep, and how far their centre is from the picture's."""
    terms = struct.unpack(">8i", fields[:32]) if fields and len(fields) >= 32 else (0, 0)
    if not all(terms[1::2]):
        return Crop()
    wide, high, across, down = (over / under for over, under in zip(terms[::2], terms[1::2], strict=True))
    left, top = int((width - wide) / 2 + across), int((height - high) / 2 + down)
    return Crop(left, top, width - left - round(wide), height - top - round(high))


def tiling_of(path: Path) -> Tiling | None:
    with path.open("rb") as file:
        if file.read(8)[4:] != b"ftyp" or (whole := Box.whole(file)).find(b"moov").read(1):
            return None
        meta = whole.find(b"meta").after(4)
        primary = meta.find(b"pitm").number(4)
        references = meta.find(b"iref")
        size = 4 if references.number(0, 1) else 2
        for reference in references.after(4).all(b"dimg"):
            if reference.number(0, size) != primary:
                continue
            properties = _properties(meta, primary)
            if _item_type(meta, primary) != b"grid" or len(properties.get(b"ispe", b"")) != 12:
                raise InputError("its picture is put together from others in a way that is not supported")
            tiles = [reference.number(2 + size * n, size) for n in range(1, reference.number(size, 2) + 1)]
            width, height = struct.unpack(">4xII", properties[b"ispe"])
            crop = _clean_aperture(properties.get(b"clap"), width, height)
            return Tiling(tiles, width, height, crop, _orientation(properties))
    return None


def _item_type(meta: Box, item: int) -> bytes | None:
    items = meta.find(b"iinf")
    for entry in items.after(8 if items.number(0, 1) else 6).all(b"infe"):
        size = 4 if entry.number(0, 1) > 2 else 2
        if entry.number(4, size) == item:
            return entry.after(6 + size).read(4)
    return None


def _properties(meta: Box, item: int) -> dict[bytes, bytes]:
    listed = dict(enumerate(meta.find(b"iprp", b"ipco").children(), 1))
    places = _associations(meta.find(b"iprp", b"ipma"), item)
    return {listed[place].kind: listed[place].read() for place in places if place in listed}


def _associations(table: Box, item: int) -> Iterator[int]:
    id_size, place_size = 4 if table.number(0, 1) else 2, 1 + (table.number(3, 1) & 1)
    row = table.after(8)
    while row.start < row.end:
        count = row.number(id_size, 1)
        if row.number(0, id_size) == item:
            for n in range(count):  # the top bit only says whether the property is essential
                yield row.number(id_size + 1 + n * place_size, place_size) % (1 << 8 * place_size - 1)
        row = row.after(id_size + 1 + count * place_size)


def _orientation(properties: dict[bytes, bytes]) -> Orientation:
    """Quarter turns anticlockwise, then a mirror: 0 swaps top and bottom, 1 left and right."""
    turned = _TURNS[int.from_bytes(properties.get(b"irot", b""), "big") & 3]
    mirror = properties.get(b"imir")
    return Orientation(
        turned.transpose, turned.flip_x != (mirror == b"\1"), turned.flip_y != (mirror == b"\0")
    )
