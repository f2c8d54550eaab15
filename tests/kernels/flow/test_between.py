"""The kernels of in-between pictures against NumPy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import ndimage

from blockmatch.kernels.flow import between, windows
from blockmatch.search.prepared import PreparedFrame
from tests.clips import texture
from tests.kernels.flow.test_flow import inside, plane_of, random_pair, sampled, seeds, sides, views_of
from tests.motion.test_warping import cubic_warp

phases = st.sampled_from([0.25, 0.5, 0.75])
steps = st.sampled_from([1, 1, 2, 4])


def errors_of(first, second, flow):
    ends = np.indices(first.shape) + flow[::-1]
    beyond = np.hypot(*(each - each.clip(0, side - 1) for each, side in zip(ends, first.shape, strict=True)))
    return ((sampled(second, *ends) - first) ** 2).clip(0, np.where(beyond < 0.5, np.inf, between.UNSEEN))


def around(plane):
    return ndimage.uniform_filter(plane, 3, mode="nearest")


def random_flow(shape, seed):
    return np.random.default_rng(seed).normal(0, 2, (2, *shape)).astype(np.float32)


@given(st.integers(3, 20), st.integers(3, 20), phases, seeds)
def test_the_best_match_that_reaches_a_place_takes_it(height, width, phase, seed):
    def nearest(place, share):
        return tuple(
            np.floor(place + share * flow[::-1, *place] + 0.5).astype(int).clip(0, (height - 1, width - 1))
        )

    pair, flow = random_pair(height, width, seed), random_flow((height, width), seed)
    views, carried, costs = views_of(*pair, flow), views_of(*pair), around(errors_of(*pair, flow))
    between.measure_errors(views, errors := plane_of(views, 0))
    between.carry_flow(views, phase, errors, carried, plane_of(views, 0), bare := plane_of(views, 0))
    claims = {}
    for place in np.ndindex(costs.shape):
        claims.setdefault(nearest(place, phase), []).append(place)
    for place in np.ndindex(costs.shape):
        rivals = claims.get(place, [nearest(place, -phase)])
        best = [each for each in rivals if costs[each] <= min(costs[rival] for rival in rivals) + 0.1]
        found = [inside(views, plane)[place] for plane in (carried.u, carried.v)]
        assert found in [flow[:, *each].tolist() for each in best]
    holes = np.reshape([place not in claims for place in np.ndindex(costs.shape)], costs.shape)
    assert_allclose(inside(views, bare), (around(holes * 1.0) / between.FEW_HOLES - 1).clip(0, 1), atol=1e-5)


@given(sides, sides, phases, seeds)
def test_windows_take_every_other_vector_and_thin_out_where_it_is_even(height, width, phase, seed):
    flow, bare = random_flow((height, width), seed) / 20, np.random.default_rng(seed).random((height, width))
    views, moves, bare_there = views_of(bare, bare, flow), 4 * np.dstack(flow)[::2, ::2], bare[::2, ::2]
    guesses = np.zeros((*bare_there.shape, 2, windows.FIELDS), np.float32)
    windows.place_windows(views, plane_of(views, bare), phase, guesses)
    gaps = [abs(np.roll(moves, step, axis) - moves).sum(2) for step in (-1, 1) for axis in (0, 1)]
    is_spare = (np.max(gaps, 0) < windows.SAME_MOVE) & (np.indices(bare_there.shape).sum(0) % 2 == 1)
    is_spare[[0, -1]] = is_spare[:, [0, -1]] = False
    trust = (1 + windows.BARE_TRUST * bare_there) * (abs(moves).sum(2) >= windows.NEGLIGIBLE_MOVE)
    moving = np.dstack([moves, phase + (1 - phase) * bare_there, trust * ~is_spare])
    still = np.dstack([0 * moves, np.full(trust.shape, phase), ~is_spare])
    assert_allclose(guesses[..., : windows.TOLERANCE], np.stack([moving, still], 2), atol=1e-5)


def window_of(plane, x, y, u, v):
    """Its samples, and whether its rows and its columns lie in the plane."""
    (left, across), (top, down) = divmod(x + u, 1), divmod(y + v, 1)
    ys, xs = (np.arange(-1, 18) + int(start) for start in (top, left))
    patch = plane[np.ix_(ys.clip(0, plane.shape[0] - 1), xs.clip(0, plane.shape[1] - 1))]
    samples = cubic_warp(patch, np.array([across, down]), windows.SHARPNESS)[1:17, 1:17]
    places = ys[1:17, None] + down, xs[1:17] + across
    return samples, *(
        abs(at + 0.5 - side / 2) < side / 2 for at, side in zip(places, plane.shape, strict=True)
    )


def judged(earlier, later, is_seen):
    """A guess's share of its trust, and its tolerance."""

    def energy(window):
        across, down = np.diff(window, append=window[:, -1:])[4:12], np.diff(window, axis=0)[4:12]
        return np.mean((across**2 + down**2) * is_seen)

    mismatch, detail = energy(later - earlier), energy(earlier) + energy(later)
    agreement = (detail + windows.FAINT) / (mismatch + detail * windows.BEST_MISMATCH + windows.FAINT)
    tolerance = windows.NOISE + windows.LENIENCE * mismatch
    return agreement**2 / tolerance, tolerance


def blended_plainly(first, second, across, down, guesses, judges, phase):
    sums, (height, width) = np.zeros((2, first.shape[0] + 32, first.shape[1] + 32)), first.shape
    ys, xs = ((np.arange(16) + 0.5) * step for step in (down, across))
    taper = np.outer((ys * (16 - ys)).clip(0), (xs * (16 - xs)).clip(0))
    for row, col, kind in np.ndindex(guesses.shape[:3]):
        guess, x, y = guesses[row, col, kind], (8 * col - 6) // across, (8 * row - 6) // down
        (earlier, start_rows, start_cols), (later, end_rows, end_cols) = (
            window_of(plane, x, y, *(guess[:2] * share / [across, down]))
            for plane, share in ((first, -phase), (second, 1 - phase))
        )
        if judges:
            share, guess[windows.TOLERANCE] = judged(earlier, later, start_cols & end_cols)
            guess[windows.TRUST] *= share
        _, _, lean, trust, tolerance = guess
        if trust >= windows.HOPELESS * guesses[row, col, windows.MOVING, windows.TRUST]:
            has_start, has_end = start_rows & start_cols, end_rows & end_cols
            error = ndimage.uniform_filter1d((later - earlier) ** 2, 3, mode="nearest")
            weight = taper * trust / (1 + np.where(has_start & has_end, error, windows.UNSEEN) / tolerance)
            samples = earlier + (later - earlier) * np.where(has_start == has_end, lean, has_end)
            sums[:, y + 8 : y + 24, x + 8 : x + 24] += weight * samples, weight
    return np.divide(*sums[:, 8 : 8 + height, 8 : 8 + width]).clip(0, 255)


@given(sides, sides, steps, steps, phases, st.sampled_from([1, 20]), seeds)
def test_blending_is_a_weighted_mean_of_the_guesses(height, width, across, down, phase, speed, seed):
    random, judges = np.random.default_rng(seed), across == down == 1
    guesses = random.uniform(0.1, 1, (-(-height // 8), -(-width // 8), 2, windows.FIELDS)).astype(np.float32)
    guesses[..., :2] = random.normal(0, 2 * speed, guesses[..., :2].shape)
    guesses[..., windows.TOLERANCE] *= 500
    layout = windows.Layout(-(-width // across), -(-height // down), across, down)
    pair = [texture(48, 48, seed)[n : n + layout.height, : layout.width].copy() for n in (0, 1)]
    expected = blended_plainly(*pair, across, down, guesses.copy(), judges, phase)
    first, second = (PreparedFrame(plane, 8, 16).source() for plane in pair)
    ring, out = np.zeros(2 * windows.SIDE * first.stride, np.float32), np.empty(expected.size + 16, np.uint8)
    windows.blend_windows(first, second, layout, guesses, judges, phase, 1.0, 255.0, ring, out)
    assert_allclose(out[:-16].reshape(expected.shape), expected, atol=0.51)
