import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

from blockmatch.errors import InputError, LimitError, SettingsError
from blockmatch.util.luma import as_luma, check_frame_size
from tests.clips import texture


def test_plain_luma_comes_back_as_it_is():
    picture = texture()
    luma, depth = as_luma(picture)
    assert luma is picture and depth == 8


@given(st.sampled_from(["u1", "<u2", ">u2"]).flatmap(lambda dtype: arrays(dtype, (5, 7, 4))))
def test_colour_becomes_bt601_luma(rgba):
    luma, depth = as_luma(rgba)
    assert depth == 8 * rgba.itemsize and luma.dtype.isnative
    assert np.abs(luma - rgba[..., :3] @ [0.299, 0.587, 0.114]).max() <= 0.5 + 2**depth / 2**16


def test_grey_stored_as_colour_keeps_every_level():
    grey = np.arange(2 * 65536).astype(np.uint16).reshape(256, 512)
    assert_array_equal(as_luma(np.dstack([grey] * 3))[0], grey)
    assert_array_equal(as_luma(grey[..., None])[0], grey)


@pytest.mark.parametrize("dtype", ["u1", "<u2", ">u2"])
@pytest.mark.parametrize("view", [np.s_[::-1, ::-1], np.s_[::2, 1::3], np.s_[:]])
def test_views_read_like_copies_and_stay_unchanged(dtype, view):
    original = texture().astype(dtype)
    original.flags.writeable = False
    for picture in (original[view], original[view].T):
        luma, _ = as_luma(picture)
        assert luma.flags.c_contiguous and luma.dtype.isnative
        assert_array_equal(luma, picture)
    assert_array_equal(original, texture())


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(
    ("depth", "levels"), [(None, [0, 16384, 65535]), (10, [0, 256, 1023]), (8, [0, 64, 255])]
)
def test_floats_span_the_depth(dtype, depth, levels):
    luma, found = as_luma(np.array([[0, 0.25, 1]], dtype), depth)
    assert luma.tolist() == [levels] and found == (depth or 16)
    assert luma.dtype == (np.uint8 if depth == 8 else np.uint16)


def test_other_integers_work_once_their_depth_is_given():
    assert as_luma([[0, 1023]], 10)[0].tolist() == [[0, 1023]]


@pytest.mark.parametrize(
    ("array", "depth", "cause"),
    [
        (np.full((2, 2), 1024, np.uint16), 10, "0..1023, but one is 1024"),
        (np.full((2, 2), -1, np.int16), 16, "one is -1"),
        (np.full((2, 2), 255.0), None, "0..1, but one is 255"),
        (np.full((2, 2), np.inf), None, "inf"),
        (np.array([[0.5, np.nan]]), None, "NaN"),
        (np.zeros((2, 2), np.int64), None, "give the bit depth"),
        (np.zeros((2, 2), complex), None, "real numbers"),
        (np.zeros((0, 4), np.uint8), None, "empty"),
        (np.zeros((3, 8, 8), np.uint8), None, "shape"),
        ([[1, 2], [3]], None, "array of numbers"),
        (None, None, "NoneType"),
    ],
)
def test_bad_arrays_are_refused_by_cause(array, depth, cause):
    with pytest.raises(InputError, match=cause):
        as_luma(array, depth)


@pytest.mark.parametrize(("dtype", "depth"), [("u1", 10), ("u2", 17), ("u2", 0), ("u2", 9.5)])
def test_impossible_depths_are_refused(dtype, depth):
    with pytest.raises(SettingsError):
        as_luma(np.zeros((2, 2), dtype), depth)


def test_the_size_limit_passes_8k_and_gives_the_figure():
    check_frame_size(4320, 8192)
    with pytest.raises(LimitError, match=r"10000\.0 megapixels; the limit is 64"):
        as_luma(np.broadcast_to(np.float32(0), (100_000, 100_000)))


def test_arrays_need_no_video_library():
    script = (
        "import sys, numpy as np; from blockmatch.io.clip import open_clip;"
        "list(open_clip(np.zeros((2, 8, 8, 3), 'u1'))); assert not {'av', 'cv2', 'PIL'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
