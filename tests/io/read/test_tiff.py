import itertools
import json
import struct

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

from blockmatch.errors import InputError, SettingsError
from blockmatch.io.clip import open_clip
from tests.clips import moving_texture, read_clip, read_lumas, truncate

PICTURES = moving_texture(6)
DEEP = PICTURES.astype(np.uint16) * 16 + 3
TZC = np.random.default_rng(0).integers(0, 4096, (5, 3, 2, 16, 24), np.uint16)
FLAVOURS = {"shaped": {}, "ome": {"ome": True}, "imagej": {"imagej": True}}
BLUE = np.array([[0], [0], [257]], np.uint16) * np.arange(256, dtype=np.uint16)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


def write(path, array, axes=None, metadata=(), **options):
    metadata = dict(metadata) | ({"axes": axes} if axes else {})
    tifffile.imwrite(path, array, **{"photometric": "minisblack", "metadata": metadata} | options)
    return path


def times_of(source, **options):
    return [frame.time for frame in read_clip(source, **options)[0]]


@pytest.mark.parametrize("compression", [None, "zstd"])
@pytest.mark.parametrize(
    ("flavour", "order"),
    [("imagej", "TZC"), *itertools.product(("shaped", "ome"), map("".join, itertools.permutations("TZC")))],
)
def test_hyperstacks_in_any_order(path, flavour, order, compression):
    stack = TZC.transpose(*map("TZC".index, order), 3, 4)
    write(path, stack, order + "YX", compression=compression, **FLAVOURS[flavour])
    assert_array_equal(read_lumas(path, channel=1, plane=2), TZC[:, 2, 1])
    assert_array_equal(read_lumas(path, channel=0, plane=1, frames="3:"), TZC[3:, 1, 0])
    with pytest.raises(InputError, match=r"5 frames with 3 z planes; choose with --plane \(0 to 2\)"):
        open_clip(path, channel=0)
    with pytest.raises(InputError, match="--channel"):
        open_clip(path)
    with pytest.raises(SettingsError, match="no channel 2; it has 2"):
        open_clip(path, channel=2, plane=0)


@pytest.mark.parametrize("axes", [None, "TYXC"])
@pytest.mark.parametrize("options", [{}, {"planarconfig": "contig"}])
def test_channels_last(path, axes, options):
    write(path, np.moveaxis(TZC[:, 0], 1, -1), axes, **options)
    assert_array_equal(read_lumas(path, channel=1), TZC[:, 0, 1])
    with pytest.raises(InputError, match="--channel"):
        open_clip(path)


def test_an_unnamed_second_axis_takes_either_option(path):
    write(path, TZC[:, 0])
    for option in ("channel", "plane"):
        assert_array_equal(read_lumas(path, **{option: 1}), TZC[:, 0, 1])
    with pytest.raises(InputError, match="--channel"):
        open_clip(path)


@pytest.mark.parametrize("flavour", FLAVOURS)
def test_stacks_without_time(path, flavour):
    assert_array_equal(read_lumas(write(path, DEEP, "ZYX", **FLAVOURS[flavour])), DEEP)
    assert_array_equal(read_lumas(write(path, DEEP, **FLAVOURS[flavour])), DEEP)
    with pytest.raises(InputError, match="3 channels and no time axis"):
        open_clip(write(path, DEEP[:3], "CYX", **FLAVOURS[flavour]))


def test_many_named_channels_are_not_frames(path):
    write(path, DEEP, "CYX", {"Channel": {"Name": list("abcdef")}}, ome=True)
    with pytest.raises(InputError, match="6 channels and no time axis"):
        open_clip(path)


def test_a_volume_in_one_page(path):
    assert_array_equal(read_lumas(write(path, DEEP, volumetric=True, tile=(2, 16, 16))), DEEP)


@pytest.mark.parametrize("options", [{"ome": True}, {}])
def test_series(path, options):
    with tifffile.TiffWriter(path, **options) as tiff:
        for seconds, stack in ((2, DEEP), (3, DEEP[::-1])):
            tiff.write(stack, metadata={"axes": "TYX", "TimeIncrement": seconds})
        tiff.write(PICTURES[0, ::4, ::4])
    with pytest.raises(InputError, match=r"has 2 series .*--series \(0 to 1\)"):
        open_clip(path)
    assert_array_equal(read_lumas(path, series=1), DEEP[::-1])
    assert times_of(path, series="1")[1] == 3
    assert_array_equal(read_lumas(path, series="all"), [*DEEP, *DEEP[::-1]])
    with pytest.raises(SettingsError, match="no series 2"):
        open_clip(path, series=2)


@pytest.mark.parametrize("metadata", [{}, None])
def test_pages_written_one_by_one_are_one_clip(path, metadata):
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(PICTURES[0, ::4, ::4], metadata=metadata)
        for picture, compression in zip(DEEP, itertools.cycle([None, "lzw"])):
            tiff.write(picture, compression=compression, metadata=metadata)
    assert_array_equal(read_lumas(path), DEEP)


@pytest.mark.parametrize("axes", ["CYX", None])
def test_time_points_written_one_by_one(path, axes):
    for picture in TZC[:, 0]:
        write(path, picture, axes, append=True)
    if axes:
        assert_array_equal(read_lumas(path, channel=1), TZC[:, 0, 1])
    with pytest.raises(InputError, match="--channel" if axes else "--series"):
        open_clip(path)


@pytest.mark.parametrize("options", [{"ome": True}, {}])
def test_a_pyramid_is_read_at_full_size(path, options):
    with tifffile.TiffWriter(path, **options) as tiff:
        tiff.write(DEEP, subifds=1, metadata={"axes": "TYX"})
        tiff.write(DEEP[:, ::2, ::2], subfiletype=1)
    assert_array_equal(read_lumas(path), DEEP)


@pytest.mark.parametrize(
    "options",
    [
        {"truncate": True},
        {"truncate": True, "byteorder": ">"},
        {"compression": "zstd", "predictor": True},
        {"compression": "packbits"},
        {"compression": "jpeg2000", "compressionargs": {"reversible": True}},
        {"compression": "lzma", "tile": (16, 16)},
    ],
)
def test_storage(path, options):
    assert_array_equal(read_lumas(write(path, DEEP, **options)), DEEP)


@pytest.mark.parametrize("options", [{"planarconfig": "separate"}, {"compression": "jpeg"}, {}])
def test_a_channel_of_rgb(path, options):
    rgb = np.stack([PICTURES, PICTURES // 2, PICTURES // 4], -1)
    tifffile.imwrite(
        path, np.moveaxis(rgb, 3, 1) if "planarconfig" in options else rgb, photometric="rgb", **options
    )
    assert np.abs(np.subtract(read_lumas(path, channel=1), rgb[..., 1], dtype=int)).mean() < 3


@pytest.mark.parametrize(
    "options",
    [
        {"metadata": {"SignificantBits": 12, "axes": "TYX"}, "ome": True},
        {"extratags": [(281, "H", 1, 4095, False)]},
        {"bitspersample": 12},
    ],
)
def test_a_stated_depth_sets_the_peak(path, options):
    write(path, DEEP, **options)
    frames, _ = read_clip(path)
    assert {frame.bit_depth for frame in frames} == {12}
    assert_array_equal([frame.luma for frame in frames], DEEP)
    assert read_clip(path, bit_depth=16)[0][0].bit_depth == 16


def test_a_stated_depth_that_the_samples_belie(path):
    write(path, DEEP << 4, "TYX", {"SignificantBits": 12}, ome=True)
    assert read_clip(path)[0][0].bit_depth == 16
    write(path, np.concatenate([DEEP, DEEP << 4]), "TYX", {"SignificantBits": 12}, ome=True)
    with pytest.raises(InputError, match=r"frame 6 .* --bit-depth 16"):
        read_clip(path)


@pytest.mark.parametrize("flavour", FLAVOURS)
def test_a_display_table_changes_no_sample(path, flavour):
    write(path, PICTURES, "TYX", colormap=BLUE, photometric="palette", **FLAVOURS[flavour])
    assert_array_equal(read_lumas(path), PICTURES)


@pytest.mark.parametrize(
    ("flavour", "metadata", "seconds"),
    [
        ("imagej", {"finterval": 5, "tunit": "min"}, 300),
        ("imagej", {"finterval": 20, "tunit": "msec"}, 0.02),
        ("imagej", {"finterval": 2, "tunit": "hours"}, 7200),
        ("imagej", {"finterval": 50, "tunit": "\\u00B5s"}, 50e-6),
        ("imagej", {"finterval": 0.0333333}, 1 / 30),
        ("imagej", {"fps": 8}, 0.125),
        ("imagej", {"finterval": "soon"}, 0.04),
        ("ome", {"TimeIncrement": 5}, 5),
        ("ome", {"TimeIncrement": 250, "TimeIncrementUnit": "ms"}, 0.25),
    ],
)
def test_intervals(path, flavour, metadata, seconds):
    write(path, DEEP, "TYX", metadata, **FLAVOURS[flavour])
    assert times_of(path) == pytest.approx(np.arange(6) * seconds, rel=1e-12)


def test_each_plane_keeps_its_own_time(path):
    delays = [100, 110, 200, 230, 400, 450, 500, 570, 600, 690]
    write(path, TZC[:, 0], "TCYX", {"Plane": {"DeltaT": delays, "DeltaTUnit": ["ms"] * 10}}, ome=True)
    assert times_of(path, channel=1, frames="1:") == pytest.approx([0.12, 0.34, 0.46, 0.58])


@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}, {"truncate": True}])
@pytest.mark.parametrize("flavour", ["shaped", "imagej"])
def test_a_truncated_hyperstack_keeps_its_axes(path, flavour, options):
    truncate(write(path, TZC, "TZCYX", **FLAVOURS[flavour], **options), 0.7)
    frames, problems = read_clip(path, channel=1, plane=1)
    assert_array_equal([frame.luma for frame in frames], TZC[: len(frames), 1, 1])
    assert len(frames) in (3, 4) and problems


def test_a_lost_description_is_reported(path):
    truncate(write(path, TZC, "TZCYX", ome=True, compression="zlib"), 0.7)
    assert "lost its description" in open_clip(path).problems[0]


def test_a_truncated_file_keeps_its_series_apart(path):
    for stack in (DEEP, DEEP[::-1]):
        write(path, stack, "TYX", append=True, compression="zlib")
    frames, problems = read_clip(truncate(path, 0.8), series=1)
    assert_array_equal([frame.luma for frame in frames], DEEP[:2:-1])
    assert problems


def test_a_damaged_page_leaves_a_gap_and_is_reported_at_once(path):
    with tifffile.TiffFile(write(path, DEEP, compression="zlib")) as tiff:
        offset = tiff.pages[2].dataoffsets[0]
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(50))
    with open_clip(path) as clip:
        assert [(frame.index, len(clip.problems)) for frame in clip] == [
            (0, 0),
            (1, 0),
            (3, 1),
            (4, 1),
            (5, 1),
        ]


def test_images_that_inherit_a_stack_s_description(tmp_path):
    for number, picture in enumerate(DEEP):
        tifffile.imwrite(
            tmp_path / f"{number}.tif",
            picture,
            description="ImageJ=1.53\nimages=6\nslices=6\n",
            metadata=None,
        )
    frames, problems = read_clip(tmp_path)
    assert [frame.index for frame in frames] == list(range(6)) and not problems


def write_ome_set(folder, companion):
    """One file for each time point and channel."""
    places = list(itertools.product(range(5), range(2)))
    planes = "".join(
        f'<TiffData FirstT="{t}" FirstC="{c}" IFD="0" PlaneCount="1">'
        f'<UUID FileName="t{t}c{c}.ome.tif">urn:uuid:{t}{c}</UUID></TiffData>'
        for t, c in places
    )
    image = (
        '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" Type="uint16" '
        f'SizeX="24" SizeY="16" SizeC="2" SizeZ="1" SizeT="5" TimeIncrement="2">{planes}</Pixels></Image>'
    )
    schema = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
    xml = f'<?xml version="1.0"?><OME xmlns="{schema}" UUID="urn:uuid:{{}}">{{}}</OME>'
    if companion:
        (folder / "set.companion.ome").write_text(xml.format("set", image))
        image = '<BinaryOnly MetadataFile="set.companion.ome" UUID="urn:uuid:set"/>'
    for t, c in places:
        tifffile.imwrite(
            folder / f"t{t}c{c}.ome.tif",
            TZC[t, 0, c],
            description=xml.format(f"{t}{c}", image),
            metadata=None,
        )


@pytest.mark.parametrize("companion", [False, True])
def test_an_ome_set_is_read_once(tmp_path, companion):
    write_ome_set(tmp_path, companion)
    for source in (tmp_path, tmp_path / "t1c0.ome.tif"):
        assert_array_equal(read_lumas(source, channel=1), TZC[:, 0, 1])
        assert times_of(source, channel=1) == [0, 2, 4, 6, 8]
        with open_clip(source, channel=1) as clip:
            assert len(clip.paths) == 10
    (tmp_path / "t2c1.ome.tif").unlink()
    frames, (problem,) = read_clip(tmp_path, channel=1)
    assert [frame.index for frame in frames] == [0, 1, 3, 4] and "frame 2" in problem


def write_by_hand(path, header, pages, text_tag, text, big):
    """Pages with 13 tags each after a vendor's header. Returns where each page starts."""
    word, count = ("Q", "Q") if big else ("I", "H")
    tags_size = struct.calcsize(f"<{count}{word}") + 13 * struct.calcsize(f"<HH{word}{word}")
    first = (16 if big else 8) + len(header)
    data = (
        struct.pack("<2sHHHQ", b"II", 43, 8, 0, first) if big else struct.pack("<2sHI", b"II", 42, first)
    ) + header
    starts = []
    for number, page in enumerate(pages):
        starts.append(len(data))
        pixels = len(data) + tags_size
        end = pixels + page.nbytes + len(text)
        values = {
            254: 0,
            256: 24,
            257: 16,
            258: 16,
            259: 1,
            262: 1,
            273: pixels,
            277: 1,
            278: 16,
            279: page.nbytes,
            284: 1,
            339: 1,
        }
        tags = [(code, 4, 1, value) for code, value in values.items()] + [
            (text_tag, 2, len(text), end - len(text))
        ]
        data += struct.pack(f"<{count}", 13) + b"".join(
            struct.pack(f"<HH{word}{word}", *tag) for tag in sorted(tags)
        )
        data += struct.pack(f"<{word}", end if number + 1 < len(pages) else 0) + page.tobytes() + text
    path.write_bytes(data)
    return starts


@pytest.mark.parametrize("planes", [1, 3])
def test_scanimage(path, planes):
    settings = (
        "SI.hChannels.channelSave = [1;2]\nSI.hStackManager.framesPerSlice = 1\n"
        f"SI.hStackManager.actualNumSlices = {planes}\nSI.hFastZ.enable = {str(planes > 1).lower()}\n"
        "SI.hRoiManager.scanFrameRate = 30\nSI.hRoiManager.scanVolumeRate = 10\n\0"
    ).encode()
    header = struct.pack("<4I", 117637889, 3, len(settings), 0) + settings
    write_by_hand(path, header, TZC[:, :planes].reshape(-1, 16, 24), 305, settings, big=True)
    assert_array_equal(read_lumas(path, channel=1, plane=planes - 1), TZC[:, planes - 1, 1])
    assert times_of(path, channel=1, plane=0)[1] == planes / 30


def test_micromanager(path):
    summary = {"MicroManagerVersion": "2.0", "Frames": 5, "Positions": 3, "Channels": 2, "Slices": 1}
    summary = json.dumps(summary | {"Interval_ms": 500, "BitDepth": 12}).encode()

    def write_stack(index_at):
        header = struct.pack("<8I", 54773648, index_at, 483765892, 0, 99384722, 0, 2355492, len(summary))
        return write_by_hand(
            path, header + summary, TZC.reshape(-1, 16, 24), 51123, b'{"Camera": "a"}\0', big=False
        )

    write_stack(0)
    starts = write_stack(path.stat().st_size)
    rows = [(c, 0, t, r, start) for (t, r, c), start in zip(np.ndindex(5, 3, 2), starts, strict=True)]
    path.write_bytes(path.read_bytes() + struct.pack("<2I", 3453623, 30) + np.array(rows, "<u4").tobytes())
    frames, _ = read_clip(path, series=2, channel=1)
    assert_array_equal([frame.luma for frame in frames], TZC[:, 2, 1])
    assert (frames[1].time, frames[1].bit_depth) == (0.5, 12)
    with pytest.raises(InputError, match=r"3 series and 2 channels"):
        open_clip(path)
