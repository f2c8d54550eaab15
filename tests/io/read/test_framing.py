"""Crops, tiles, row order and field tags: what the container says about a decoded picture."""

import io
import struct
import sys
from fractions import Fraction

import av
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from blockmatch.errors import InputError
from blockmatch.io.clip import open_clip
from blockmatch.io.frame import Orientation
from blockmatch.io.read.ffmpeg.pixels import FrameMaker
from blockmatch.io.write.predicted_video import PredictedVideo
from tests.clips import moving_texture, read_clip, read_lumas, texture, truncate, video_frame, write_clip

PICTURES = moving_texture(3, 72, 100)
PLANES = [(luma, luma[::2, ::2], luma[1::2, 1::2]) for luma in PICTURES]


def box(kind, *parts):
    return struct.pack(">I4s", 8 + sum(map(len, parts)), kind) + b"".join(parts)


def clean_aperture(width, height, across, down):
    return box(b"clap", struct.pack(">8i", width, 1, height, 1, int(2 * across), 2, int(2 * down), 2))


def insert_box(path, parents, added):
    """Append to the last of some nested boxes in an index that ends the file."""
    data, starts = bytearray(path.read_bytes()), []
    for kind in parents:
        starts.append((data.index(kind, starts[-1]) if starts else data.rindex(kind)) - 4)
    end = starts[-1] + struct.unpack_from(">I", data, starts[-1])[0]
    for start in starts:
        struct.pack_into(">I", data, start, struct.unpack_from(">I", data, start)[0] + len(added))
    path.write_bytes(data[:end] + added + data[end:])


TO_ENTRY = (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1")


@pytest.mark.parametrize(
    ("left", "top", "width", "height"), [(10, 4, 60, 48), (3, 5, 61, 47), (0, 0, 100, 70)]
)
@pytest.mark.parametrize("turns", [0, 1])
def test_an_mp4_is_cropped_before_it_is_turned(tmp_path, left, top, width, height, turns):
    path = write_clip(tmp_path / "a.mp4", PLANES, rotation=90 * turns)
    insert_box(path, TO_ENTRY, clean_aperture(width, height, left + width / 2 - 50, top + height / 2 - 36))
    frame = read_clip(path)[0][1]
    luma, blue, _ = frame.planes()
    assert_array_equal(luma, np.rot90(PICTURES[1, top : top + height, left : left + width], turns))
    expected = PLANES[1][1][top // 2 :, left // 2 :][: (height + 1) // 2, : (width + 1) // 2]
    assert_array_equal(blue, np.rot90(expected, turns))
    assert frame.rgb().shape == (*luma.shape, 3)


@pytest.mark.parametrize("aperture", [(200, 72, 0, 0), (0, 0, 0, 0), (50, 50, 40, 0)])
def test_an_impossible_crop_is_ignored(tmp_path, aperture):
    path = write_clip(tmp_path / "a.mp4", PICTURES)
    insert_box(path, TO_ENTRY, clean_aperture(*aperture))
    assert_array_equal(read_lumas(path), PICTURES)


def test_quicktimes_overscan_is_kept(tmp_path):
    path = write_clip(tmp_path / "a.mov", PICTURES)
    insert_box(path, TO_ENTRY, clean_aperture(98, 70, 0, 0))
    insert_box(path, TO_ENTRY[:2], box(b"tapt", box(b"clef", bytes(12))))
    assert_array_equal(read_lumas(path), PICTURES)


def test_matroska_is_cropped(tmp_path):
    tags = {"color_range": 1, "colorspace": 1, "color_primaries": 1, "color_trc": 1}
    path = write_clip(tmp_path / "a.mkv", PICTURES, tags=tags, container_options={"write_crc32": "0"})
    data = bytearray(path.read_bytes())
    start = data.index(b"\x55\xb0")  # the colour tags make way for the crop
    length = 3 + data[start + 2] - 0x80
    crop = b"\x54\xcc\x81\x08\x54\xbb\x81\x02\x54\xaa\x81\x06"
    padding = length - len(crop) - 2
    data[start : start + length] = crop + bytes([0xEC, 0x80 + padding]) + bytes(padding)
    path.write_bytes(data)
    assert_array_equal(read_lumas(path), PICTURES[:, 2:-6, 8:])


def write_tiled(path, picture, rows, columns, size, *properties):
    """A HEIC file whose lossless tiles make up `picture`, of which `size` is shown."""
    tiles = [tile for row in np.split(picture, rows) for tile in np.split(row, columns, axis=1)]
    options = {"preset": "ultrafast", "x265-params": "lossless=1:keyint=1:log-level=none:pools=none"}
    with av.open(write_clip(path.with_suffix(".mp4"), tiles, codec="libx265", options=options)) as clip:
        configuration = clip.streams.video[0].codec_context.extradata
        items = [struct.pack(">2x2B2H", rows - 1, columns - 1, *size)]
        items += [bytes(packet) for packet in clip.demux() if packet.size]
    ids, zero = range(1, len(items) + 1), bytes(4)
    sizes = [box(b"ispe", zero, struct.pack(">2I", *each)) for each in (tiles[0].shape[::-1], size)]
    links = [struct.pack(">HB", 1, 1 + len(properties)) + bytes(range(3, 4 + len(properties)))]
    links += [struct.pack(">H3B", item, 2, 0x81, 2) for item in ids[1:]]
    kinds = [b"grid", *[b"hvc1"] * len(tiles)]

    def head(offset):
        starts = offset + np.cumsum([0, *map(len, items)])
        places = [struct.pack(">3H2I", n, 0, 1, starts[n - 1], len(items[n - 1])) for n in ids]
        entries = [box(b"infe", struct.pack(">B3x2H4sx", 2, n, 0, kinds[n - 1])) for n in ids]
        return box(b"ftyp", b"heic", zero, b"mif1heic") + box(
            b"meta", zero, box(b"hdlr", zero, zero, b"pict", bytes(13)), box(b"pitm", zero, b"\0\1"),
            box(b"iloc", zero, struct.pack(">BxH", 0x44, len(ids)), *places),
            box(b"iinf", zero, struct.pack(">H", len(ids)), *entries),
            box(b"iref", zero, box(b"dimg", struct.pack(f">{len(ids) + 1}H", 1, len(tiles), *ids[1:]))),
            box(
                b"iprp", box(b"ipco", box(b"hvcC", configuration), *sizes, *properties),
                box(b"ipma", zero, struct.pack(">I", len(ids)), *links),
            ),
        )  # fmt: skip

    path.write_bytes(head(len(head(0)) + 8) + box(b"mdat", *items))
    return path


@pytest.mark.parametrize(
    ("properties", "shown"),
    [
        ((), lambda picture: picture),
        ((box(b"irot", b"\1"),), np.rot90),
        ((box(b"irot", b"\3"), box(b"imir", b"\1")), lambda picture: np.rot90(picture, 3)[:, ::-1]),
        ((box(b"imir", b"\0"),), np.flipud),
        ((clean_aperture(100, 80, 0, 0),), lambda picture: picture[20:100, 40:140]),
    ],
)
def test_tiles_make_one_picture(tmp_path, properties, shown):
    picture = texture(128, 192)
    path = write_tiled(tmp_path / "a.heic", picture, 2, 3, (180, 120), *properties)
    assert_array_equal(read_lumas(path), [shown(picture[:120, :180])])


def test_a_tiled_picture_that_lacks_tiles_is_refused(tmp_path):
    with pytest.raises(InputError, match="tiles"):
        open_clip(truncate(write_tiled(tmp_path / "a.heic", texture(128, 128), 2, 2, (128, 128))))


@pytest.mark.parametrize("pixel_format", ["gray", "gray16le", "yuv420p", "gbrp", "bgr24"])
def test_rows_stored_bottom_up(pixel_format):
    stored = video_frame(PICTURES.transpose(1, 2, 0).copy(), pixel_format)
    graph = av.filter.Graph()
    source = graph.add_buffer(width=100, height=72, format=pixel_format, time_base=Fraction(1))
    graph.link_nodes(source, graph.add("vflip"), graph.add("buffersink")).configure()
    graph.push(stored)
    flipped = graph.pull()
    assert flipped.planes[0].line_size < 0
    maker = FrameMaker(Orientation(), Fraction(1), None)
    for found, plane in zip(*(maker.make(each, 0, 0, 1).planes() for each in (flipped, stored)), strict=True):
        assert_array_equal(found, plane[::-1])


def y4m_sources(path, tags, monkeypatch, bytes_per_sample=1):
    data = f"YUV4MPEG2 W16 H16 F25:1 {tags}\n".encode() + (b"FRAME\n" + b"\1" * 384 * bytes_per_sample) * 3
    path.write_bytes(data)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    return path, "-"


def test_depth_may_be_in_the_older_y4m_tag(tmp_path, monkeypatch):
    for source in y4m_sources(tmp_path / "a.y4m", "XYSCSS=420P10", monkeypatch, 2):
        frames, problems = read_clip(source)
        assert [frame.bit_depth for frame in frames] == [10] * 3 and problems == []


@pytest.mark.parametrize("tags", ["It C420mpeg2", "Ib C420paldv", "Ip C420jpeg"])
def test_field_order_and_siting_are_kept_and_interlacing_is_noted(tmp_path, monkeypatch, tags):
    for source in y4m_sources(tmp_path / "a.y4m", tags, monkeypatch):
        with open_clip(source) as clip, PredictedVideo(tmp_path / "b.y4m", clip, overwrite=True) as video:
            for frame in clip:
                video.write(frame)
        assert set(tags.encode().split()) <= set((tmp_path / "b.y4m").read_bytes()[:80].split())
        assert ["interlaced" in note for note in clip.notes] == ([] if "Ip" in tags else [True])
