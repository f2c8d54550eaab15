"""The kernels of camera motion and cuts against NumPy and SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import ndimage

from blockmatch.kernels.flow import align
from blockmatch.kernels.picture import thumbnail
from blockmatch.search.prepared import read_only_flat
from tests.clips import texture
from tests.scenes import noisy, shifted

sides, seeds = st.integers(1, 90), st.integers(0, 999)


def aligned(current, reference, centre, vector):
    vectors, doubts = np.array([vector], float), np.empty(1)
    frames = read_only_flat(current), read_only_flat(reference)
    align.align_patches(*frames, current.shape[1], np.array([centre], float), vectors, doubts)
    return vectors[0], doubts[0]


@given(seeds, st.floats(-1, 1), st.floats(-1, 1))
def test_alignment_equals_repeated_least_squares(seed, dx, dy):
    current = texture(40, 48, seed)
    reference, vector = noisy(shifted(current, dx, dy) + 9.0, 2, seed), np.zeros(2)
    ys, xs = np.mgrid[12:28, 16:32]
    gy, gx = (slope[ys, xs].ravel() for slope in np.gradient(current.astype(float)))
    for _ in range(8):
        moved = ndimage.map_coordinates(reference.astype(float), [ys + vector[1], xs + vector[0]], order=1)
        step, left, *_ = np.linalg.lstsq(np.c_[gx, gy, np.ones(256)], (moved - current[ys, xs]).ravel())
        vector -= step[:2]
    found, doubt = aligned(current, reference, (23.5, 19.5), (0, 0))
    assert_allclose(found, vector, atol=0.01)
    assert doubt == pytest.approx(np.sqrt(left[0] / np.linalg.eigvalsh(np.cov(gx, gy) * 255)[0]), rel=0.05)


def test_alignment_gives_up_on_flat_patches_and_outside_the_frame():
    flat, picture = np.zeros((40, 48), np.uint8), texture(40, 48)
    assert aligned(flat, flat, (23.5, 19.5), (0, 0))[1] == np.inf
    assert aligned(picture, picture, (23.5, 19.5), (17, 0))[1] == np.inf
    assert aligned(picture, picture, (7.5, 7.5), (-1.5, 0))[1] == np.inf


def random_frame(height, width, seed):
    frame = np.random.default_rng(seed).integers(0, 65536, (height, width), np.uint16)
    frame.flags.writeable = False
    return frame


@given(sides, sides, st.integers(1, 12), st.integers(1, 12), seeds)
def test_cell_means(height, width, rows, cols, seed):
    def cell(index, count, extent):
        return slice(index * extent // count, max(index * extent // count + 1, (index + 1) * extent // count))

    frame = random_frame(height, width, seed)
    expected = [
        frame[cell(row, rows, height), cell(col, cols, width)].mean() for row, col in np.ndindex(rows, cols)
    ]
    assert_allclose(thumbnail.cell_means(frame, rows, cols).ravel(), expected, rtol=1e-6)


@given(sides, sides, seeds)
def test_least_variance(height, width, seed):
    frames = random_frame(height, width, seed), random_frame(height, width, seed + 1)
    middle = tuple(slice(side // 5, side - side // 5, side // 32 | 1) for side in (height, width))
    assert thumbnail.least_variance(*frames) == pytest.approx(min(frame[middle].var() for frame in frames))


@given(st.integers(6, 30), st.integers(6, 30), seeds)
def test_detail(height, width, seed):
    means = random_frame(height, width, seed).astype(np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(means, (6, 6))
    detail = windows[..., 2:4, 2:4].mean(axis=(2, 3)) - windows.mean(axis=(2, 3))
    levelled, contrast = thumbnail.detail_of(means)
    assert contrast == pytest.approx(np.abs(detail).mean(), rel=1e-3)
    assert_allclose(levelled, 128 + 100 * detail / (np.abs(detail) + contrast), atol=0.51)


@pytest.mark.parametrize(("bar", "other_bar", "depth"), [(0, 0, 0), (3, 0, 0), (3, 5, 4), (9, 9, 9)])
def test_bar_depth(bar, other_bar, depth):
    first, second = (random_frame(9, 9, seed).astype(np.float32) for seed in (0, 1))
    first[:bar], second[:other_bar] = 16, 17
    assert thumbnail.bar_depth(first, second, 2.0) == depth
