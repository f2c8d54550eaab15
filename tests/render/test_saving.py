from fractions import Fraction

import av
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import blockmatch as bm
from blockmatch.io.clip import open_clip
from blockmatch.render.video import Video
from tests.clips import moving_texture, read_clip, texture, write_clip
from tests.render.stages import Keep, Mirror, Twice

GREY = moving_texture(6, 48, 64)
RGB = np.stack([GREY, np.roll(GREY, 9, 2), 255 - GREY], axis=-1)


def sound_of(path):
    with av.open(str(path)) as file:
        packets = file.demux(file.streams.audio) if file.streams.audio else ()
        return [(float(each.pts * each.time_base), bytes(each)) for each in packets if each.size]


@pytest.mark.parametrize("ending", [".mkv", ".mp4", ".mov"])
def test_tags_times_and_rotation_survive(tmp_path, ending):
    planes = [
        tuple(texture(48 // n, 64 // n, seed).astype(np.uint16) * 4 for n in (1, 2, 2)) for seed in range(4)
    ]
    tags = {
        "color_range": 1,
        "colorspace": 9,
        "color_primaries": 9,
        "color_trc": 18,
        "sample_aspect_ratio": Fraction(4, 3),
    }
    source = write_clip(
        tmp_path / "in.mp4",
        planes,
        pixel_format="yuv420p10le",
        times_ms=[0, 40, 100, 130],
        rotation=90,
        tags=tags,
    )
    (path,) = Video(source, Mirror()).save(tmp_path / f"out{ending}")
    for real, made in zip(read_clip(source)[0], read_clip(path)[0], strict=True):
        assert (made.bit_depth, made.sample_aspect, made.time) == (
            10,
            Fraction(3, 4),
            pytest.approx(real.time),
        )
        assert (made.colour.range, made.colour.matrix, made.colour.primaries, made.colour.transfer) == (
            1,
            9,
            9,
            18,
        )
        for before, after in zip(real.planes(), made.planes(), strict=True):
            assert abs(after[:, ::-1] - before.astype(int)).mean() <= (0 if ending == ".mkv" else 16)


@pytest.mark.parametrize("name", ["a.mkv", "a.tif", "a.ome.tif", "a.npy", "folder/"])
@pytest.mark.parametrize("stack", [GREY, RGB, GREY * np.uint16(257), RGB * np.uint16(257)], ids=range(4))
def test_lossless_outputs_give_the_source_back(tmp_path, name, stack):
    Video(stack, Keep()).save(f"{tmp_path}/{name}")
    assert_array_equal(list(Video(tmp_path / name, Keep())), stack, strict=True)


@pytest.mark.parametrize(
    ("stack", "options"),
    [(GREY[:, :47, :63], {}), (RGB[:, :47], {}), (RGB, {"channel": 2}), (RGB / 255, {"bit_depth": 8})],
)
def test_mp4_is_420_and_close(tmp_path, stack, options):
    (path,) = Video(stack, Keep(), **options).save(tmp_path / "a.mp4", quality=95)
    frame = read_clip(path)[0][3]
    assert [each.shape for each in frame.planes()] == [(48, 64), (24, 32), (24, 32)]
    real = np.atleast_3d(stack[3]) * (255 if stack.dtype == float else 1)
    assert abs(frame.rgb()[: len(real), : real.shape[1]].astype(int) - real).mean() < 10


@pytest.mark.parametrize("name", ["a.tif", "a.ome.tif"])
@pytest.mark.parametrize("dtype", ["u2", "i2", "f4", "f8"])
def test_a_stack_keeps_its_type_channels_and_interval(tmp_path, name, dtype):
    stack = np.moveaxis(RGB[..., :2], 3, 1).astype(dtype) * 9 - (0 if dtype == "u2" else 300)
    tifffile.imwrite(tmp_path / "in.ome.tif", stack, metadata={"axes": "TCYX", "TimeIncrement": 7.5})
    (path,) = Video(tmp_path / "in.ome.tif", Mirror(), channel=1).save(tmp_path / name)
    assert_array_equal(tifffile.imread(path), stack[..., ::-1], strict=True)
    assert [each.time for each in read_clip(path, channel=0)[0]] == list(np.arange(6) * 7.5)


@pytest.mark.parametrize("ending", [".mp4", ".mkv"])
def test_sound_is_copied_for_the_frames_that_are_read(tmp_path, ending):
    source = write_clip(tmp_path / "in.mp4", moving_texture(75, 16, 16), audio_seconds=3)
    whole = sound_of(Video(source, Keep()).save(tmp_path / f"whole{ending}")[0])
    assert [data for _, data in whole[-20:]] == [data for _, data in sound_of(source)[-20:]]
    part = sound_of(Video(source, Keep(), frames="25:50").save(tmp_path / f"part{ending}")[0])
    expected = [time - 1 for time, _ in sound_of(source) if 1 <= time < 2]
    assert_allclose([time for time, _ in part if time >= 0], expected, atol=0.002)


def test_slow_motion_drops_the_sound_and_says_so(tmp_path):
    video = Video(Video(write_clip(tmp_path / "in.mp4", GREY, audio_seconds=1), Twice()), Keep())
    (path,) = video.save(tmp_path / "slow.mp4")
    assert sound_of(path) == [] and "sound is dropped" in video.notes[0]
    assert_allclose([each.time for each in read_clip(path)[0]], np.arange(12) / 25)


def test_y4m_goes_to_standard_output(tmp_path, capfdbinary):
    assert Video(GREY, Keep()).save("-") == []
    (tmp_path / "a.y4m").write_bytes(capfdbinary.readouterr().out)
    assert_array_equal([each.luma for each in open_clip(tmp_path / "a.y4m")], GREY)


@pytest.mark.parametrize(
    ("stack", "name", "options", "cause"),
    [
        (GREY * np.uint16(9), "a.mp4", {}, "cannot hold 16-bit"),
        (GREY / 2, "a.mkv", {}, "cannot hold float64"),
        (GREY.astype("i2"), "a.png", {}, "cannot hold int16"),
        (RGB[..., :2], "a.y4m", {}, "cannot hold 2 channels"),
        (GREY, "a.avi", {}, "must end in"),
        (GREY, "a.mkv", {"quality": 50}, "only to .mp4"),
        (GREY, "a.mp4", {"quality": 0}, "from 1 to 100"),
    ],
)
def test_an_unfit_output_is_refused_before_the_work(tmp_path, stack, name, options, cause):
    video = Video(stack, Keep(), channel=0)
    with pytest.raises(bm.SettingsError, match=cause):
        video.save(tmp_path / name, **options)
    assert video.frames_made == 0 and list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["a.mp4", "a.tif", "a.npy", "folder"])
def test_a_failure_leaves_nothing(tmp_path, name):
    with pytest.raises(bm.InputError):
        Video([*GREY, GREY[0].T], Keep()).save(tmp_path / name)
    assert list(tmp_path.iterdir()) == []


def test_an_input_is_never_overwritten(tmp_path):
    source = write_clip(tmp_path / "in.mkv", GREY)
    with pytest.raises(bm.OutputError, match="is an input"):
        Video(Video(source, Keep()), Keep()).save(source, overwrite=True)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ome.tif"])
@pytest.mark.parametrize("depth", [8, 10])
def test_threads_do_not_change_the_bytes(tmp_path, name, depth):
    stack = RGB.astype(np.uint16) << (depth - 8)
    videos = (Video(stack, Mirror(), threads, bit_depth=depth) for threads in (1, 2, 8))
    assert len({each.save(tmp_path / name, overwrite=True)[0].read_bytes() for each in videos}) == 1


def test_the_pixel_size_follows_resizing_through_both_flavours(tmp_path):
    about = {"axes": "TYX", "unit": "micron"}
    tifffile.imwrite(tmp_path / "in.tif", GREY, imagej=True, resolution=(4, 2), metadata=about)
    Video(tmp_path / "in.tif", Mirror(), resize=32).save(tmp_path / "a.ome.tif")
    Video(tmp_path / "a.ome.tif", Mirror()).save(tmp_path / "b.tif")
    with tifffile.TiffFile(tmp_path / "b.tif") as tiff:
        assert (tiff.pages.first.resolution, tiff.imagej_metadata["unit"]) == ((2, 1), "um")
