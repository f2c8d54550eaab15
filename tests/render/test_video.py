import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import blockmatch as bm
from blockmatch.render.stage import Stage, neighbourhoods
from blockmatch.render.video import Video
from tests.clips import moving_texture, truncate, write_clip
from tests.render.stages import Keep, Mirror, Twice


def noise(shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, 120, shape).astype(dtype)


@pytest.mark.parametrize("dtype", ["u1", "u2", "i1", "i2", "i4", "u4", "f4", "f8"])
@pytest.mark.parametrize(
    ("shape", "x_axis", "channel"),
    [
        ((3, 20, 24), 2, None), ((3, 20, 24, 1), 2, None), ((3, 1, 20, 24), 3, None),
        ((3, 20, 24, 3), 2, None), ((3, 20, 24, 4), 2, None), ((3, 20, 24, 3), 2, 1),
        ((3, 20, 24, 2), 2, 1), ((3, 5, 20, 24), 3, 2),
    ],
)  # fmt: skip
def test_frames_come_back_in_the_form_of_the_source(dtype, shape, x_axis, channel):
    stack = noise(shape, dtype) - (50 if dtype[0] != "u" else 0)
    for source in (stack, list(stack)) if shape[-1] in (1, 3, 4) else (stack,):
        made = np.stack(list(Video(source, Mirror(), channel=channel)))
        assert made.dtype == stack.dtype
        assert_array_equal(made, np.flip(stack, x_axis))


def test_floats_keep_their_units_and_their_nan():
    stack = np.random.default_rng(0).normal(size=(3, 2, 20, 24)) * [[[1e-3]], [[1e4]]]
    stack[1, 0, 4, 5] = stack[2, 1, 7, 3] = np.nan
    assert_array_equal(list(Video(stack, Keep(), channel=0)), stack)
    mirrored = np.stack(list(Video(stack, Mirror(), channel=0)))[..., ::-1]
    assert_allclose(mirrored[:, 0], stack[:, 0], atol=1e-7)
    assert_allclose(mirrored[:, 1], stack[:, 1], atol=1)


def test_videos_chain_lazily_with_reading_options():
    stack, taken = noise((9, 20, 24, 3)), []
    frames = (taken.append(each) or each for each in stack)
    video = Video(Video(Video(frames, Mirror()), Twice()), Mirror(), frames="4:", every=2, crop="0,0,24,10")
    assert len(taken) == 1
    assert_array_equal(list(video), stack[2:, :10])
    assert (video.summary, video.rate) == (["Mirrored", "Mirrored"], 12.5)
    with pytest.raises(bm.SettingsError, match="reads its input again"):
        list(video)


@pytest.mark.parametrize("threads", [1, 3])
def test_few_frames_are_held_and_no_thread_is_left(threads):
    taken, before = [], threading.active_count()
    frames = iter(Video((taken.append(each) or each for each in noise((50, 20, 24))), Mirror(), threads))
    for count in range(1, 20):
        next(frames)
        assert len(taken) <= count + threads + 1
    frames.close()
    assert threading.active_count() == before


@pytest.mark.parametrize("once", [False, True])
def test_a_stage_can_look_first(once):
    class Looking(Stage):
        def run(self, frames, job):
            assert [each.index for each in job.opening(2)] == [1, 2]
            assert job.frame_at(4).index == 4
            if job.can_read_again:
                assert (job.frame_at(0).index, len(list(job.again()))) == (0, 5)
            return frames

    stack = noise((6, 20, 24))
    assert_array_equal(list(Video(iter(stack) if once else stack, Looking(), frames="1:")), stack[1:])


def test_neighbourhoods():
    assert list(neighbourhoods("abc", 2, 1)) == [
        ("a", (), ("b",)),
        ("b", ("a",), ("c",)),
        ("c", ("b", "a"), ()),
    ]


def test_a_change_of_size_is_scaled_back_unless_the_shape_differs():
    video = Video([noise((20, 24)), noise((40, 48))], Keep())
    assert [each.shape for each in video] == [(20, 24)] * 2
    assert "scaled to 24x20" in video.notes[0]
    with pytest.raises(bm.InputError, match="frame 1 differs"):
        list(Video([noise((20, 24)), noise((24, 20))], Keep()))


def test_damage_is_reported(tmp_path):
    video = Video(truncate(write_clip(tmp_path / "in.mkv", moving_texture(10))), Keep())
    with pytest.warns(bm.DamageWarning):
        assert 0 < len(list(video)) < 10
    assert video.problems


def test_deep_subsampled_video_gives_its_own_colours(tmp_path):
    picture = np.broadcast_to(np.uint8([40, 60, 90]), (32, 48, 3)).copy()
    video = Video(write_clip(tmp_path / "in.mkv", [picture] * 2, pixel_format="yuv420p10le"), Keep())
    assert_allclose(next(iter(video)) / 257, picture, atol=3)
