"""The kernels behind `scan`, against plain numpy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from blockmatch.kernels.flow import glance
from blockmatch.kernels.flow.glance import SIDE
from blockmatch.search.prepared import read_only, read_only_flat

seeds, types = st.integers(0, 2**16), st.sampled_from([np.uint8, np.uint16])
WIDTH, FLOOR = 48, 0.5
PLACES = np.array([x + 1j * y for y in (1, 12, 23, 31) for x in (1, 14, 27, 39)])


def scene(seed, dtype):
    """Two frames, of which the left half moves by a pixel, and vectors to start from."""
    rng = np.random.default_rng(seed)
    first = ndimage.gaussian_filter(rng.random((40, WIDTH)), 1.5)
    first = ((first - first.min()) / np.ptp(first) * np.iinfo(dtype).max).astype(dtype)
    second = first.copy()
    second[:, :24] = np.roll(first, 1, axis=1)[:, :24]
    vectors = rng.integers(-2, 3, (len(PLACES), 2)) @ np.array([1, 1j])
    return first, second, (read_only_flat(first), read_only_flat(second), WIDTH, PLACES), vectors


def settle(first, second, place, vector, rounds=0):
    """The vector after Gauss-Newton steps, and the variance of its last difference."""
    ys, xs = np.mgrid[:SIDE, :SIDE] + np.array([place.imag, place.real], int)[:, None, None]
    slopes = np.stack([each[ys, xs].ravel() for each in np.gradient(first.astype(float))[::-1]])
    slopes -= slopes.mean(axis=1, keepdims=True)
    normal = slopes @ slopes.T
    normal += np.eye(2) * (0.02 * normal.trace() + 1e-6)
    for left in reversed(range(rounds + 1)):
        far = place + vector
        if not (0 <= far.real < WIDTH - SIDE and 0 <= far.imag < len(first) - SIDE):
            return vector, np.inf
        moved = ndimage.map_coordinates(second, [ys + vector.imag, xs + vector.real], float, order=1)
        change = (moved - first[ys, xs]).ravel()
        step = complex(*-np.linalg.solve(normal, slopes @ change))
        vector += step / max(abs(step), 1) * (left > 0)
        if abs(step) < 0.03:
            break
    return vector, change.var()


@given(seeds, types, st.integers(2, 20), st.integers(2, 70))
def test_softened(seed, dtype, height, width):
    luma = np.random.default_rng(seed).integers(0, np.iinfo(dtype).max, (height, width), dtype, endpoint=True)
    soft, variance = glance.softened(read_only(luma))
    sums = ndimage.correlate(luma.astype(int), np.outer([1, 2, 1], [1, 2, 1]), mode="mirror")
    assert_array_equal(soft, (sums + 8) // 16)
    assert variance == pytest.approx(luma.var())


@given(seeds, st.integers(1, 90), st.integers(1, 90))
def test_scattered_changes(seed, height, width):
    frames = np.random.default_rng(seed).integers(0, 256, (3, height, width), np.uint8)
    frame, before, after = frames[:, height // 24 :: height // 12 | 1, width // 24 :: width // 12 | 1] * 1.0
    expected = np.mean((frame - before) ** 2), np.mean((after - before) ** 2)
    assert_allclose(glance.scattered_changes(*map(read_only, frames)), expected)


@given(seeds, types)
def test_polish_blocks(seed, dtype):
    first, second, frames, vectors = scene(seed, dtype)
    expected = np.array([settle(first, second, *each, 3) for each in zip(PLACES, vectors, strict=True)])
    errors, _ = glance.polish_blocks(*frames, vectors, FLOOR)
    assert_allclose(vectors, expected[:, 0], atol=0.01)
    assert_allclose(errors, expected[:, 1].real, rtol=0.01, atol=1e-5 * first.var())


@given(seeds)
def test_stray_motion_is_that_of_the_moving_half(seed):
    _, _, frames, _ = scene(seed, np.uint8)
    vectors = (PLACES.real < 24) + 0j
    errors, _ = glance.polish_blocks(*frames, vectors, FLOOR)
    assert glance.stray_motion(*frames, vectors, errors, 0 * vectors, FLOOR) == (pytest.approx(8), 8, 16)
    assert glance.stray_motion(*frames, vectors, errors, vectors, FLOOR) == (0, 0, 16)


@given(seeds)
def test_common_move_is_the_least_squares_fit_without_the_strays(seed):
    rng = np.random.default_rng(seed)
    points, noise, strays = rng.uniform(-1, 1, (3, 100, 2)) @ np.array([1, 1j])
    points, is_stray = 90 * points, rng.permutation(100) < 25
    vectors = 3 * strays[0] + 0.01 * strays[1] * points + 0.01 * noise + is_stray * (20 + 5 * strays)
    terms = np.stack([np.ones(100), points], axis=1)[~is_stray]
    shift, turn, agreeing, _ = glance.common_move(
        points, vectors, is_voter := np.ones(100, bool), bool(seed % 2)
    )
    assert_allclose((shift, turn), np.linalg.lstsq(terms, vectors[~is_stray])[0], atol=1e-4)
    assert agreeing == 75
    assert_array_equal(is_voter, is_stray)


@given(seeds, types)
def test_votes(seed, dtype):
    first, second, frames, one = scene(seed, dtype)
    other, best = 0 * one, np.random.default_rng(seed).random(len(PLACES)) * first.var() / 10
    errors = np.array(
        [
            [settle(first, second, *each)[1] for each in zip(PLACES, moves, strict=True)]
            for moves in (one, other)
        ]
    )
    blocks = [np.s_[int(at.imag) : int(at.imag) + SIDE, int(at.real) : int(at.real) + SIDE] for at in PLACES]
    slopes = np.mean([[each[block].var() for block in blocks] for each in np.gradient(first * 1.0)], axis=0)
    allowed = FLOOR + 0.6**2 * slopes
    likes = (np.minimum(best, errors.min(axis=0)) + allowed) / (errors + allowed)
    leads = np.where(np.isfinite(errors).all(axis=0), likes[0] - likes[1], 0)
    assert_allclose(glance.votes(*frames, best, one, other, FLOOR), leads, atol=0.002)
    assert_allclose(glance.block_errors(*frames, one), errors[0], rtol=0.01, atol=1e-5 * first.var())


@given(seeds)
def test_breadth(seed):
    weights = np.random.default_rng(seed).normal(0.5, 1, len(PLACES))
    spread = np.cov(PLACES.real, PLACES.imag, aweights=weights.clip(0), bias=True) + np.eye(2) * SIDE**2 / 12
    assert_allclose(glance.breadth(PLACES, weights), weights.clip(0).sum() * np.linalg.det(spread))


@given(seeds, types, st.integers(0, 12), st.integers(1, WIDTH))
def test_bar_edge(seed, dtype, depth, width):
    luma = np.full((45, WIDTH), 16, dtype)
    luma[depth:, -width:] = np.random.default_rng(seed).integers(30, 256, (45 - depth, width))
    assert glance.bar_edge(luma, 2.0) == (depth + 2 if depth and width > WIDTH / 2 else 0)
