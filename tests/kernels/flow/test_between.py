"""The kernels of in-between pictures against NumPy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import ndimage

from blockmatch.kernels.flow import between, windows
from blockmatch.search.prepared import PreparedFrame
from tests.clips import texture
from tests.kernels.flow.test_flow import plane_of, random_pair, sampled, seeds, sides, views_of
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


def placed(pair, flow, phase):
    views = views_of(*pair, flow)
    guesses = np.zeros((*pair[0][::2, ::2].shape, 2, windows.FIELDS), np.float32)
    between.measure_errors(views, errors := plane_of(views, 0))
    between.place_windows(views, errors, phase, guesses)
    return guesses[..., : windows.TOLERANCE].transpose(2, 0, 1, 3)


@given(sides, sides, phases, st.sampled_from([0.05, 1]), seeds)
def test_a_window_takes_the_best_match_that_reaches_it(height, width, phase, speed, seed):
    pair, flow = random_pair(height, width, seed), random_flow((height, width), seed) * speed
    (moving, still), costs, claims = placed(pair, flow, phase), around(errors_of(*pair, flow)), {}
    moves, shape = moving[..., :2], moving.shape[:2]
    for place in np.argwhere(np.indices(costs.shape).sum(0) % 2 == 0):
        window = ((place + phase * flow[::-1, *place] + 0.75) // 2).clip(0, np.subtract(shape, 1))
        claims.setdefault(tuple(window), []).append(tuple(place))
    for window in np.ndindex(shape):
        place = 2 * np.array(window)
        behind = (
            np.floor(place - phase * flow[::-1, *place] + 0.5).astype(int).clip(0, (height - 1, width - 1))
        )
        rivals = claims.get(window, [tuple(behind)])
        best = [each for each in rivals if costs[each] <= min(costs[rival] for rival in rivals) + 0.1]
        assert (moves[window] / 4).tolist() in [flow[:, *each].tolist() for each in best]

    is_inner = np.pad(np.ones(shape, bool)[1:-1, 1:-1], 1)[: shape[0], : shape[1]]
    is_bare = is_inner & np.reshape([window not in claims for window in np.ndindex(shape)], shape)
    gaps = [abs(np.roll(moves, step, axis) - moves).sum(2) for step in (-1, 1) for axis in (0, 1)]
    is_used = ~(is_inner & (np.max(gaps, 0) < between.SAME_MOVE) & (np.indices(shape).sum(0) % 2 == 1))
    trust = (
        np.where(is_bare, between.BARE_TRUST, 1) * (abs(moves).sum(2) >= between.NEGLIGIBLE_MOVE) * is_used
    )
    assert_allclose(moving[..., 2:], np.dstack([np.where(is_bare, 1, phase), trust]))
    assert_allclose(still, np.dstack([0 * moves, np.full(shape, phase), is_used]))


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
    taper = np.outer((ys * (16 - ys)).clip(0), (xs * (16 - xs)).clip(0)) ** 2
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
