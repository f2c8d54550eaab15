from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import blockmatch as bm
from tests.clips import moving_texture, read_clip, texture, write_clip
from tests.scenes import noisy, scene, two_shots

INNER = np.s_[12:-12, 12:-12]


def times_of(video):
    return [frame.time for frame in video.frames()]


@pytest.mark.parametrize("factor", [2, 3, 4])
def test_dropped_frames_are_remade_and_the_others_pass_untouched(factor):
    frames = scene(2 * factor + 1, pan=(2.3, -1.2))
    made = np.stack(list(bm.interpolate(frames[::factor], factor)))
    assert_array_equal(made[::factor], frames[::factor])
    assert min(bm.psnr(a[INNER], b[INNER]) for a, b in zip(made, frames, strict=True)) > 38


def test_what_enters_or_leaves_comes_from_the_one_frame_that_shows_it():
    frames = [texture(96, 200)[:, start : start + 160] for start in (0, 10, 20)]
    assert bm.psnr(list(bm.interpolate(frames[::2]))[1], frames[1]) > 38


def test_an_object_stays_in_front_of_the_ground_that_it_covers():
    frames = scene(3, pan=(-2, 0), side=64, step=(8, 2))
    errors = abs(list(bm.interpolate(frames[::2]))[1] - frames[1].astype(int))
    assert errors[54:110, 92:148].mean() < 2
    assert np.mean(errors > 20) < 0.025


def test_uncovered_ground_shows_no_ghost_of_what_has_left():
    frames = scene(3, side=64, step=(16, 0), ground=texture(192, 256) // 4)
    behind = np.s_[56:104, 82:90]
    assert abs(list(bm.interpolate(frames[::2]))[1] - frames[1].astype(int))[behind].mean() < 10


def test_a_caption_stays_put_over_a_pan():
    frames = scene(3, pan=(4, 2))
    frames[:, 80:96, 60:200] = (texture(16, 140, seed=3) > 128) * 255
    assert abs(list(bm.interpolate(frames[::2]))[1] - frames[1].astype(int))[82:94, 62:198].mean() < 2


@pytest.mark.parametrize("axis", [0, 1])
def test_what_scrolls_under_bars_stays_whole_and_so_do_they(tmp_path, axis):
    frames = np.stack([texture(260, 202)[top : top + 190] for top in (0, 10, 20)])
    frames[:, :36], frames[:, 160:] = 250, 5
    frames[:, 8:20, 20:90] = texture(12, 70, seed=3)
    frames = frames.swapaxes(1, 1 + axis).copy()
    pictures = [(luma, luma[::2, ::2], luma[::2, ::2] // 2) for luma in frames]
    made = list(bm.interpolate(write_clip(tmp_path / "in.mkv", pictures[::2])).frames())[1]
    for plane, truth in zip(made.planes(), pictures[1], strict=True):
        assert bm.psnr(plane, truth) > 38


def test_slight_changes_in_a_bar_fade_and_others_stay_sharp():
    frames = np.stack([texture(260, 200)[top : top + 190] for top in (0, 20)])
    frames[0, :36], frames[1, :36], frames[1, 10:20, 48:52] = 244, 248, 0
    bars = np.array(list(bm.interpolate(frames, 4)))[:5, :36]
    assert (bars[:, :, 60:] == np.arange(244, 249)[:, None, None]).all()
    assert bars[:, 15, 50].tolist() == [244, 244, 244, 0, 0]


def test_a_plain_sky_is_no_bar():
    view = np.full((260, 400), 220, np.uint8)
    view[70:], view[40:70, 200:204] = texture(190, 400) // 2, 30
    frames = np.stack([view[top : top + 200] for top in (16, 12, 8)])
    assert abs(list(bm.interpolate(frames[::2]))[1] - frames[1].astype(int))[:60].mean() < 0.15


def test_text_that_is_highlighted_in_place_stays_sharp():
    page = np.where(texture(96, 200) > 140, 30, 230)
    marked = page.copy()
    marked[37:52, 40:160] = page[37:52, 40:160] * 0.7
    made = list(bm.interpolate(np.uint8([page, marked])))[1]
    assert abs(made - (page + marked) / 2).max() < 20


def test_thin_lines_that_move_over_a_plain_ground_are_kept():
    frames = np.full((3, 96, 200), 220, np.uint8)
    for index, frame in enumerate(frames):
        for left in (20, 51, 90, 115, 160):
            frame[:, left + 4 * index : left + 4 * index + 3] = 40
    assert abs(list(bm.interpolate(noisy(frames[::2], 2)))[1] - frames[1].astype(int)).max() < 20


def test_nothing_is_blended_across_a_cut():
    frames = two_shots()[4:6]
    video = bm.interpolate(frames, 4)
    assert_array_equal(list(video), frames[[0, 0, 0, 1, 1]])
    assert video.summary == ["Made 0 new frames, and repeated frames at 1 cut"]


@pytest.mark.parametrize(
    ("dtype", "gain", "offset"), [("u2", 3, 900), ("i2", 9, -2000), ("f4", 1e-3, -5), ("u1", 1, 0)]
)
@pytest.mark.parametrize("is_colour", [False, True])
def test_any_type_and_colour_comes_back_as_it_was(dtype, gain, offset, is_colour):
    frames = moving_texture(3, 73, 101).astype(float)
    frames = np.stack([frames, 255 - frames, frames // 2], axis=-1) if is_colour else frames
    frames = (frames * gain + offset).astype(dtype)
    made = np.stack(list(bm.interpolate(frames[::2])))
    assert made.dtype == dtype
    assert_array_equal(made[::2], frames[::2])
    assert abs(made[1] / 1 - frames[1])[INNER].mean() < 1.5 * gain


@pytest.mark.parametrize(
    ("layout", "down", "across"), [("420p", 2, 2), ("422p10le", 1, 2), ("444p", 1, 1), ("411p", 1, 4)]
)
def test_chroma_moves_with_the_luma(tmp_path, layout, down, across):
    lumas = moving_texture(3, 72, 100, step=(4, -2)) * np.uint16(4 if "10" in layout else 1)
    pictures = [(luma, luma[::down, ::across], luma[::down, ::across] // 2) for luma in lumas]
    clip = write_clip(tmp_path / "in.mkv", pictures[::2], pixel_format=f"yuv{layout}")
    for plane, truth in zip(list(bm.interpolate(clip).frames())[1].planes(), pictures[1], strict=True):
        assert plane.shape == truth.shape and plane.max() <= lumas.max()
        assert abs(plane / 1 - truth)[6:-6, 6:-6].mean() < 0.02 * lumas.max()


def test_slow_motion_keeps_the_rate_and_uneven_times(tmp_path):
    clip = write_clip(tmp_path / "in.mkv", moving_texture(4), times_ms=[0, 40, 140, 180])
    assert times_of(bm.interpolate(clip)) == pytest.approx([0, 0.04, 0.08, 0.18, 0.28, 0.32, 0.36])
    assert times_of(bm.interpolate(moving_texture(5), 1.5)) == pytest.approx(np.arange(7) * 0.04)
    assert_array_equal(list(bm.interpolate(moving_texture(5), 0.5)), moving_texture(5)[::2])


def test_a_new_rate_follows_the_clock_of_an_uneven_source(tmp_path):
    frames = scene(7, pan=(2, 0))
    clip = write_clip(tmp_path / "in.mkv", frames[[0, 2, 5, 6]], times_ms=[0, 40, 100, 120])
    video = bm.interpolate(clip, fps=50)
    assert times_of(video)[:7] == pytest.approx(np.arange(7) * 0.02)
    assert min(bm.psnr(a.luma[INNER], b[INNER]) for a, b in zip(video.frames(), frames, strict=False)) > 38


def test_a_pause_is_held_until_things_move(tmp_path):
    frames = moving_texture(4)
    clip = write_clip(tmp_path / "in.mkv", frames, times_ms=[0, 40, 2000, 2040])
    assert all(
        np.array_equal(frame.luma, frames[1]) for frame in list(bm.interpolate(clip, fps=25).frames())[1:25]
    )


@pytest.mark.parametrize("fps", ["60000/1001", 60000 / 1001, Fraction(60000, 1001)])
def test_a_doubled_rate_keeps_frames_length_and_sound_despite_a_coarse_clock(tmp_path, fps):
    frames = moving_texture(12)
    clip = write_clip(tmp_path / "in.mkv", frames, rate=Fraction(30000, 1001), audio_seconds=0.4)
    video = bm.interpolate(clip, fps=fps)
    made, _ = read_clip(video.save(tmp_path / "out.mkv")[0])
    assert (video.rate, len(made), video.notes) == (Fraction(60000, 1001), 24, [])
    assert_array_equal([frame.luma for frame in made[::2]], frames)


@pytest.mark.parametrize("shape", [(1, 1), (2, 40), (15, 17), (33, 16)])
@pytest.mark.parametrize("count", [1, 2])
def test_tiny_clips_work(shape, count):
    frames = np.full((count, *shape), 77, np.uint8)
    assert_array_equal(list(bm.interpolate(list(frames))), frames[[0] * (2 * count - 1)])


def test_threads_give_the_same_bytes():
    frames = scene(5, pan=(2.3, -1.2), side=40, step=(-5, 3))
    assert_array_equal(*(list(bm.interpolate(frames, 3, threads=threads)) for threads in (1, 4)))


def test_masked_pixels_are_those_of_the_nearer_frame():
    frames, mask = moving_texture(2), np.indices((72, 100))[0] >= 20
    made = np.stack(list(bm.interpolate(frames, 3, mask=mask)))
    assert_array_equal(made[:, :20], frames[[0, 0, 1, 1], :20])


@pytest.mark.parametrize(
    "bad",
    [{"factor": each} for each in (0, -2, np.nan, np.inf, "fast", 5000, True)]
    + [{"fps": each} for each in (0, "1/0", "", 1e5)],
    ids=str,
)
def test_an_impossible_factor_or_rate_is_refused_at_once(bad):
    with pytest.raises(bm.SettingsError, match=next(iter(bad))):
        bm.interpolate(moving_texture(2), **bad)
