from fractions import Fraction

import av
import imageio.v3 as iio
import numpy as np
import pytest
from PIL import Image

import blockmatch as bm
from blockmatch.drawing.clips import overlay
from blockmatch.pictures.arrows import PALETTE
from blockmatch.pictures.colour_wheel import motion_colours
from tests.clips import moving_texture, read_clip, texture, truncate, write_clip


def frames_of(path):
    frames, problems = read_clip(path)
    assert problems == []
    return frames


def pictures_of(paths):
    return np.stack([np.asarray(Image.open(path)) for path in paths])


@pytest.mark.parametrize("style", ["arrows", "color", "residual", "compare"])
def test_an_odd_size_plays_with_every_frame_and_is_not_rescaled(tmp_path, style):
    (path,) = overlay(moving_texture(5, 73, 101), tmp_path / "a: 100%d é.mp4", style=style)
    with av.open(f"file:{path}") as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")
    assert [frame.luma.shape for frame in frames_of(path)] == [
        (146, 202) if style == "compare" else (74, 102)
    ] * 5


def test_padding_moves_no_pixel(tmp_path):
    picture = texture(73, 101)
    (path,) = overlay([picture, picture], tmp_path / "out.mp4")
    assert bm.psnr(frames_of(path)[1].rgb()[:73, :101, 0], picture) > 36


@pytest.mark.parametrize("extension", [".mp4", ".mov", ".mkv", ".gif"])
def test_a_variable_rate_is_kept(tmp_path, extension):
    clip = write_clip(tmp_path / "in.mkv", moving_texture(5), times_ms=[0, 40, 80, 200, 240])
    frames = frames_of(overlay(clip, tmp_path / f"out{extension}")[0])
    assert [frame.time for frame in frames] == pytest.approx([0, 0.04, 0.08, 0.2, 0.24])
    assert frames[-1].duration == pytest.approx(0.04)


def test_a_range_starts_at_time_zero_and_keeps_a_film_rate(tmp_path):
    clip = write_clip(tmp_path / "in.mp4", moving_texture(8), rate=Fraction(24000, 1001))
    frames = frames_of(overlay(clip, tmp_path / "out.mp4", frames="3:7")[0])
    assert [frame.time for frame in frames] == pytest.approx(np.arange(4) * 1001 / 24000, abs=1e-9)


def test_a_fast_gif_keeps_every_frame_at_a_pace_that_browsers_honour(tmp_path):
    clip = write_clip(tmp_path / "in.mp4", moving_texture(6), rate=240)
    frames = frames_of(overlay(clip, tmp_path / "out.gif")[0])
    assert [frame.duration for frame in frames] == pytest.approx([0.02] * 6)


@pytest.mark.parametrize(
    "settings", [{"direction": "next"}, {"direction": "both"}, {"fixed_frame": 2}, {"forecast": True}]
)
def test_frames_without_vectors_are_shown_in_their_place(tmp_path, settings):
    levels = np.arange(5, dtype=np.uint8) * 50
    (path,) = overlay(np.tile(levels[:, None, None], (1, 32, 32)), tmp_path / "out.mp4", **settings)
    assert [frame.rgb().mean() for frame in frames_of(path)] == pytest.approx(levels, abs=2)


@pytest.mark.parametrize(
    "tags", [{}, {"color_range": 2}, {"colorspace": 1, "color_primaries": 1, "color_trc": 1}]
)
@pytest.mark.parametrize("extension", [".mp4", ".gif"])
def test_brightness_and_colour_are_the_sources(tmp_path, tags, extension):
    planes = (
        np.full((32, 32), 100, np.uint8),
        np.full((16, 16), 90, np.uint8),
        np.full((16, 16), 170, np.uint8),
    )
    clip = write_clip(tmp_path / "in.mp4", [planes] * 2, tags=tags)
    source, shown = frames_of(clip)[1], frames_of(overlay(clip, tmp_path / f"out{extension}")[0])[1]
    assert abs(shown.rgb().astype(int) - source.rgb()).max() <= 2
    if extension == ".mp4":
        assert (shown.colour.matrix, shown.colour.primaries) == (
            source.colour.matrix,
            source.colour.primaries,
        )


def test_non_square_pixels_keep_their_shape(tmp_path):
    clip = write_clip(tmp_path / "in.mp4", moving_texture(2), tags={"sample_aspect_ratio": Fraction(2)})
    video, gif, png = (
        frames_of(overlay(clip, tmp_path / f"out.{extension}")[0])[0] for extension in ("mp4", "gif", "png")
    )
    assert (video.luma.shape, video.sample_aspect) == ((72, 100), 2)
    assert gif.luma.shape == png.luma.shape == (72, 200)


def test_a_turned_clip_is_upright_once_and_its_motion_reads_downward(tmp_path):
    clip = write_clip(tmp_path / "in.mp4", moving_texture(3, step=(3, 0)), rotation=-90)
    picture = frames_of(overlay(clip, tmp_path / "out.mp4", style="color", scale=4)[0])[1].rgb()
    assert picture.shape == (100, 72, 3)
    assert picture[40, 24] == pytest.approx(motion_colours(np.array([0.0, 3.0]), 4), abs=6)


def test_a_faster_object_does_not_change_the_colour_of_the_first(tmp_path):
    frames = moving_texture(6, 96, 192, step=(2, 0))
    frames[3:, :, 96:] = moving_texture(3, 96, 96, step=(0, 12), seed=1)
    pictures = pictures_of(
        overlay(frames, tmp_path / "out", style="color", radius=16)
    )  # the frames wrap around
    assert len(np.unique(pictures[:, 40, 40], axis=0)) == 1
    assert pictures[0, 40, 40, 1] < 240
    assert (pictures[:, -15:, -40:] == pictures[0, -15:, -40:]).all()  # the legend


def test_a_change_of_size_is_fitted_into_one_video(tmp_path):
    frames = [*moving_texture(3), *moving_texture(2, 144, 100)]
    shown = frames_of(overlay(frames, tmp_path / "out.mp4")[0])
    assert [frame.luma.shape for frame in shown] == [(72, 100)] * 5
    assert shown[3].rgb()[:, :20].max() < 8


def test_png_names(tmp_path):
    def names(count, output):
        paths = overlay(moving_texture(count), tmp_path / output)
        assert all(path.is_file() for path in paths)
        return [path.relative_to(tmp_path).as_posix() for path in paths]

    assert names(2, "pair.png") == ["pair.png"]
    assert names(3, "clip.png") == ["clip_000001.png", "clip_000002.png"]
    assert names(3, "folder") == ["folder/000001.png", "folder/000002.png"]
    with pytest.raises(bm.OutputError, match=r"clip_000001\.png already exists"):
        names(3, "clip.png")


@pytest.mark.parametrize("style", ["arrows", "color", "residual"])
def test_saved_vectors_draw_the_same_without_a_search(tmp_path, monkeypatch, style):
    clip, chosen = moving_texture(6), {"preset": "motion", "refs": 2, "frames": "1:5"}
    (saved,) = bm.export(clip, tmp_path / "motion.npz", **chosen)
    (searched,) = overlay(clip, tmp_path / "searched.mp4", style=style, **chosen)
    monkeypatch.delattr("blockmatch.stream.matching.find_field")
    (replayed,) = overlay(clip, tmp_path / "replayed.mp4", style=style, vectors=saved)
    assert replayed.read_bytes() == searched.read_bytes()


def test_saved_vectors_take_no_search_settings(tmp_path):
    with pytest.raises(bm.SettingsError, match="block does not apply to saved vectors"):
        overlay(moving_texture(2), tmp_path / "out.mp4", vectors="motion.npz", block=8)


def test_threads_do_not_change_the_file(tmp_path):
    files = {overlay(moving_texture(6), tmp_path / f"{n}.mkv", threads=n)[0].read_bytes() for n in (1, 2, 8)}
    assert len(files) == 1


def test_a_damaged_clip_gives_what_decodes(tmp_path):
    clip = truncate(write_clip(tmp_path / "in.mkv", moving_texture(10)))
    with pytest.warns(bm.DamageWarning):
        (path,) = overlay(clip, tmp_path / "out.mp4")
    assert len(frames_of(path)) == len(read_clip(clip)[0])


def test_a_frame_too_long_for_video_is_refused(tmp_path):
    with pytest.raises(bm.LimitError, match="write PNGs"):
        overlay(np.zeros((2, 16, 16400), np.uint8), tmp_path / "out.mp4")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("layout", "options"),
    [
        ("yuv420p", {}),
        ("yuv420p", {"rotation": -90, "tags": {"color_range": 2}}),
        ("yuv420p10le", {"tags": {"colorspace": 9}}),
        ("yuv444p", {"tags": {"colorspace": 1}}),
    ],
)
def test_arrows_on_the_planes_look_like_those_on_rgb(tmp_path, monkeypatch, layout, options):
    rgb = moving_texture(3, 360, 640)[..., None] // np.array([1, 2, 3], np.uint8)
    clip = write_clip(tmp_path / "in.mp4", rgb, pixel_format=layout, **options)
    direct = frames_of(overlay(clip, tmp_path / "planes.mp4")[0])[2]
    monkeypatch.setattr("blockmatch.drawing.clips.is_plain_video", lambda _: False)
    by_rgb = frames_of(overlay(clip, tmp_path / "rgb.mp4")[0])[2]
    assert direct.colour == by_rgb.colour
    assert 35 < bm.psnr(direct.luma, by_rgb.luma) < np.inf
    meant = bm.draw(list(bm.predict(clip, preset="motion"))[1])
    is_arrow = (meant[..., None, :] == np.array(PALETTE[:-1], np.uint8)).all(axis=-1).any(axis=-1)
    errors, others = (abs(each.rgb().astype(int) - meant).max(axis=-1) for each in (direct, by_rgb))
    assert is_arrow.sum() > 1000
    for pixels in (is_arrow, ~is_arrow):
        assert np.median(errors[pixels]) <= np.median(others[pixels]) + 1


def test_a_stack_that_brightens_late_is_not_drawn_white(tmp_path):
    stack = moving_texture(104, 32, 48, (0, 0)).astype(np.uint16) + 100
    stack[102:] *= 30
    last = bm.overlay(stack, tmp_path / "frames")[-1]
    picture = iio.imread(last)
    assert picture.std() > 10
    assert (picture == 255).mean() < 0.01
