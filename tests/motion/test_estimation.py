import math
import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import blockmatch as bm
from tests.clips import moving_texture

PREVIOUS, CURRENT = moving_texture(2)


def test_psnr_is_not_capped():
    picture = np.zeros((64, 64), np.uint8)
    other = picture.copy()
    assert bm.psnr(picture, other) == math.inf
    other[5, 5] = 1
    assert bm.psnr(picture, other) == pytest.approx(84.25, abs=0.005)


def test_psnr_peaks_and_wide_sums():
    assert bm.psnr(*np.full((2, 9, 9), [[[512]], [[513]]], np.uint16), bit_depth=10) == pytest.approx(
        60.20, abs=0.005
    )
    assert bm.psnr(np.zeros((2160, 3840), np.uint8), np.full((2160, 3840), 255, np.uint8)) == 0


def test_unlabelled_10_bit_frames_give_a_10_bit_prediction():
    previous, current = (np.stack([PREVIOUS, np.roll(PREVIOUS, 1, 1) // 2 + PREVIOUS // 2]) > 128).astype(
        np.uint16
    ) * 1023
    field = bm.estimate(current, previous, subpel=4)
    assert (field.vectors % 1).any()
    assert bm.compensate(previous, field).max() == 1023


def test_ssim():
    assert bm.ssim(CURRENT, CURRENT) == pytest.approx(1)
    assert bm.ssim(CURRENT, PREVIOUS) < 0.7


def test_views_give_what_copies_give_and_are_left_alone():
    frames = moving_texture(2, 144, 200)
    views = frames[:, ::-2, ::2]
    views.flags.writeable = False
    before = frames.copy()
    assert np.array_equal(bm.estimate(*views).vectors, bm.estimate(*views.copy()).vectors)
    assert np.array_equal(frames, before)
    bm.estimate(*frames)
    assert frames.flags.writeable


def test_confidence_survives_a_reused_buffer_and_pickling():
    buffer = PREVIOUS.copy()
    field = bm.estimate(CURRENT, buffer)
    buffer[:] = 0
    assert np.array_equal(
        pickle.loads(pickle.dumps(field)).confidence, bm.estimate(CURRENT, PREVIOUS).confidence
    )


@pytest.mark.parametrize(
    ("current", "reference", "message"),
    [
        (CURRENT, PREVIOUS[:-1], "differ in size"),
        (CURRENT, PREVIOUS.astype(np.uint16), "differ in depth"),
        (CURRENT[:10, :10], PREVIOUS[:10, :10], "too small"),
        (CURRENT[:1, :1], PREVIOUS[:1, :1], "too small"),
        (CURRENT, [], "empty"),
        (CURRENT, None, "array"),
        (CURRENT[0], PREVIOUS[0], "shape"),
    ],
)
def test_unusable_frames_are_named(current, reference, message):
    with pytest.raises(bm.InputError, match=message):
        bm.estimate(current, reference)


@pytest.mark.parametrize(
    ("references", "settings"),
    [(17, {}), (3, {"refs": 2}), (1, {"forecast": True}), (1, {"model": object()})],
)
def test_settings_that_a_pair_cannot_honour(references, settings):
    with pytest.raises(bm.SettingsError):
        bm.estimate(CURRENT, [PREVIOUS] * references, **settings)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("vectors", np.full((5, 7, 2), np.nan)),
        ("vectors", np.zeros((4, 7, 2))),
        ("references", np.ones((5, 7))),
    ],
)
def test_an_edited_field_never_reaches_a_kernel_unchecked(name, value):
    field = bm.estimate(CURRENT, PREVIOUS)
    setattr(field, name, value)
    with pytest.raises(bm.InputError):
        bm.compensate(PREVIOUS, field)


def test_huge_vectors_read_the_edge():
    field = bm.estimate(CURRENT, PREVIOUS)
    field.vectors[:] = 1e30
    assert (bm.compensate(PREVIOUS, field) == PREVIOUS[-1, -1]).all()


def _vectors(threads):
    frames = np.random.default_rng(0).integers(0, 256, (2, 300, 1100), np.uint8)
    return bm.estimate(*frames, threads=threads).vectors.tobytes()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_threads_and_forks_agree():
    expected = _vectors(2)
    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(_vectors, [1, 2, 8, 2])) == {expected}
    with multiprocessing.get_context("fork").Pool(2) as processes:
        assert set(processes.map_async(_vectors, [1, 2]).get(120)) == {expected}


def test_estimating_loads_no_heavy_library():
    code = (
        "import sys, numpy as np, blockmatch as bm; bm.estimate(*np.zeros((2, 16, 16), 'uint8'));"
        "print({'av', 'cv2', 'faiss', 'sklearn', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
