import pickle

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import blockmatch as bm
from blockmatch.errors import InputError, SettingsError
from blockmatch.io.clip import open_clip
from blockmatch.kernels.picture.area import area_means
from tests.clips import write_clip
from tests.clusters import noisy_frames, two_workers

SAMPLE = "samples/sample.mp4"
STACK = np.random.default_rng(0).integers(0, 256, (12, 48, 64), np.uint8)


def overlaps(start, length, cells, pixels):
    edges, at = start + np.arange(cells + 1)[:, None] * length / cells, np.arange(pixels)
    return (np.minimum(edges[1:], at + 1) - np.maximum(edges[:-1], at)).clip(0) * cells / length


@given(st.data(), st.sampled_from([np.uint8, np.uint16]))
def test_area_means_match_the_definition(data, dtype):
    height, width = data.draw(st.integers(1, 70)), data.draw(st.integers(1, 70))
    plane = np.random.default_rng(width).integers(0, np.iinfo(dtype).max + 1, (height, width), dtype)
    x, y = (data.draw(st.integers(0, 2 * side - 1)) / 2 for side in (width, height))
    wide, high = (data.draw(st.integers(1, int(2 * room))) / 2 for room in (width - x, height - y))
    rows, cols = (data.draw(st.integers(1, max(1, int(side)))) for side in (high, wide))
    expected = overlaps(y, high, rows, height) @ plane @ overlaps(x, wide, cols, width).T
    found = area_means(plane, (x, y, wide, high), (rows, cols))
    assert_allclose(found, expected, atol=0.5 + np.iinfo(dtype).max / 4000)


def test_crop_resize_and_every_apply_in_order():
    with open_clip(STACK, crop="8,4,40,20", resize=20, every=5, frames="1:") as clip:
        assert (clip.rate, clip.frame_count) == (5, 2)
        frames = list(clip)
    assert [(each.index, each.time, each.duration) for each in frames] == [(5, 0.2, 0.2), (10, 0.4, 0.2)]
    assert_allclose(frames[0].luma, STACK[5, 4:24, 8:48].reshape(10, 2, 20, 2).mean((1, 3)), atol=0.5)
    assert "20x10 picture, resized from 40x20, cropped at 8,4 out of 64x48" in clip.notes[0]
    assert_array_equal(next(open_clip(STACK, resize=500)).luma, STACK[0])


def test_colour_follows():
    whole, part, odd = (
        next(open_clip(SAMPLE, **options))
        for options in ({}, {"crop": (10, 20, 101, 51)}, {"crop": (11, 21, 629, 339), "resize": 99})
    )
    assert_array_equal(part.rgb(), whole.rgb()[20:71, 10:111])
    assert_array_equal(part.planes()[1], whole.planes()[1][10:36, 5:56])
    assert [each.shape for each in pickle.loads(pickle.dumps(odd)).planes()] == [(53, 99), (27, 50), (27, 50)]


@pytest.mark.parametrize("name", ["mask.png", "mask.tif", "mask.npy", "mask.jpg", None])
def test_a_mask_follows_crop_and_resize(name, tmp_path):
    mask = np.zeros((48, 64), bool)
    mask[8:24, 16:48] = True
    given = mask if name is None else tmp_path / name
    if name in ("mask.png", "mask.jpg"):
        cv2.imwrite(str(given), mask * np.uint8(1 if name == "mask.png" else 255))
    elif name:
        (tifffile.imwrite if name == "mask.tif" else np.save)(given, mask)
    for each in (given, mask[4:44, 8:48]):
        frame = next(open_clip(STACK, crop="8,4,40,40", resize=20, mask=each))
        assert_array_equal(frame.mask, mask[4:44:2, 8:48:2])


def test_nan_is_masked_and_filled():
    stack = STACK.astype(np.float32) + 1000
    stack[1, 3:9, 5:20] = stack[2] = np.nan
    clean, holed, blank = open_clip(stack, frames=":3")
    assert clean.mask is None
    assert_array_equal(holed.mask, ~np.isnan(stack[1]))
    assert abs(holed.luma[3:9, 5:20].mean() / holed.luma.mean() - 1) < 0.2
    assert not blank.mask.any()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"crop": "0,0,65,10"}, "outside the 64x48"),
        ({"crop": "1,2,3"}, "X,Y,W,H"),
        ({"crop": (0, 0, 0, 4)}, "X,Y,W,H"),
        ({"resize": 0}, "resize"),
        ({"every": 1.5}, "every"),
        ({"every": 20, "frames": "1:"}, "multiple of 20"),
        ({"mask": np.ones((4, 5))}, "the mask is 5x4, but the frames are 64x48"),
        ({"mask": np.zeros((48, 64))}, "empty"),
        ({"mask": np.eye(48, 64), "crop": "50,0,10,10"}, "nothing is left"),
        ({"mask": "absent.png"}, "no such file"),
        ({"mask": SAMPLE}, "one picture"),
    ],
)
def test_impossible_options(options, cause):
    with pytest.raises((SettingsError, InputError), match=cause):
        open_clip(STACK, **options)


@pytest.mark.parametrize("search", [{}, {"forecast": True}, {"fixed_frame": 1}])
def test_skipped_frames_are_not_lost_and_saved_vectors_replay(search, tmp_path):
    options = {"frames": ":13", "crop": "9,7,400,300", "resize": 160, "every": 3, "preset": "fast", **search}
    options["mask"] = np.arange(360 * 640).reshape(360, 640) % 640 < 300
    steps = list(bm.predict(SAMPLE, **options))
    assert steps[-1].index == 12
    assert not any(step.spans_loss for step in steps)
    saved = bm.load(bm.export(SAMPLE, tmp_path / "motion.npz", **options)[0])
    assert (saved.reading["crop"], saved.reading["resize"]) == ([9, 7, 400, 300], 160)
    for step, replayed in zip(steps, saved.steps(SAMPLE), strict=True):
        assert_array_equal(step.predicted, replayed.predicted)
        assert_array_equal(step.source.mask, replayed.source.mask)


def test_workers_and_sweeps_read_the_same_view(tmp_path):
    clip = write_clip(tmp_path / "a.mkv", noisy_frames(70))
    cv2.imwrite(str(tmp_path / "mask.png"), np.tri(48, 64, 30, np.uint8))
    reading = {
        "frames": "2:",
        "crop": (2, 2, 60, 44),
        "resize": 48,
        "every": 3,
        "mask": tmp_path / "mask.png",
    }
    with two_workers() as client:
        (shared,) = bm.export(clip, tmp_path / "shared.npz", client=client, preset="fast", **reading)
    (alone,) = bm.export(clip, tmp_path / "alone.npz", preset="fast", **reading)
    assert shared.read_bytes() == alone.read_bytes()
    row = bm.sweep(clip, method="predictive", **reading).rows[-1]
    assert row["predicted_frames"] == len(bm.load(alone)) == 22
    assert "--crop 2,2,60,44 --resize 48 --every 3 --mask" in row["command"]
