"""The kernels behind `stabilize`, against plain numpy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from blockmatch.kernels.render import path
from blockmatch.kernels.render.affine import STEEPEST, warp_gently
from blockmatch.search.prepared import read_only_flat

seeds, slopes = st.integers(0, 2**16), st.floats(-STEEPEST, STEEPEST)
shifts = st.floats(-3, 3) | st.floats(-200, 200)


def along_rows(plane, places):
    """Catmull-Rom, with the edge repeated."""
    taps = np.floor(places).astype(int) + np.arange(-1, 3)[:, None, None]
    gap = abs(taps - places)
    weights = np.where(gap < 1, (1.5 * gap - 2.5) * gap**2 + 1, ((2.5 - 0.5 * gap) * gap - 4) * gap + 2)
    return (weights * plane[np.arange(len(plane))[:, None], taps.clip(0, plane.shape[1] - 1)]).sum(axis=0)


@given(
    seeds,
    st.sampled_from([8, 10, 16]),
    st.integers(1, 20),
    st.integers(16, 50),
    slopes,
    slopes,
    shifts,
    shifts,
)
def test_warp_gently(seed, depth, height, width, stretch, tilt, c, f):
    peak = 2**depth - 1
    plane = np.random.default_rng(seed).integers(0, peak + 1, (height, width), "u1" if depth == 8 else "u2")
    (a, d), (ys, xs) = (1 + stretch, tilt * (1 + stretch)), np.mgrid[:height, :width]
    between = along_rows(plane.T, (d * (xs + d * ys - c) / a + a * ys + f).T).T
    expected = along_rows(between, a * xs - d * ys + c).clip(0, peak)
    found = warp_gently(read_only_flat(plane), width, a, -d, c, d, a, f, float(peak))
    assert_allclose(found.reshape(plane.shape), expected, atol=0.51 + peak / 1e5)


def smoothed(places, now, reach):
    def line(times, wanted):
        if len(times) == 1:
            return np.full(len(wanted), places[times[0]])
        mean, arms = places[times].mean(), times - times.mean()
        slope = arms @ places[times] / (arms @ arms)
        scatter = np.sum(abs(places[times] - mean - slope * arms) ** 2) / max(len(times) - 2, 1)
        kept = max(1 - (4 * scatter / (arms @ arms) / (abs(slope) ** 2 + 1e-30)) ** 2, 0)
        return mean + kept * slope * (wanted - times.mean())

    times, beyond = np.arange(len(places)), np.arange(reach)
    before, after = line(times[: reach + 1], beyond - reach), line(times[-reach - 1 :], beyond + len(places))
    window = np.r_[before, places, after][now : now + 2 * reach + 1]
    return np.average(window, weights=np.hanning(2 * reach + 3)[1:-1])


@given(seeds, st.integers(1, 20), st.integers(1, 8))
def test_corrections(seed, count, reach):
    rng = np.random.default_rng(seed)
    moves, now = rng.normal(0.5, 1, (count, 2, 2)) @ [1, 1j] * [3, 0.01], int(rng.integers(count))
    is_known = rng.random(count) > 0.2
    filled = np.where(is_known[:, None], moves, moves[is_known].mean(axis=0) if is_known.any() else 0)
    moves[~is_known] = np.nan
    matrices = [np.eye(2)]
    for shift, turn in filled:
        matrices.append(np.array([[1 + turn, shift], [0, 1]]) @ matrices[-1])
    gains, places = (np.array(matrices[1:]) @ np.linalg.inv(matrices[now + 1]))[:, 0].T
    expected = [smoothed(each, now, side) for side in (1, reach) for each in (places, np.log(gains))]
    assert_allclose(path.corrections(moves.ravel(), now, 1, reach), expected, atol=1e-8)


@given(seeds)
def test_zoom_for_brings_one_corner_to_the_edge(seed):
    shift, logarithm = np.random.default_rng(seed).normal(size=(2, 2)) @ [1, 1j] * [5, 0.02]
    zoom = path.zoom_for(shift, logarithm, 80 + 45j)
    corners = (np.array([80 + 45j, 80 - 45j, -80 + 45j, -80 - 45j]) / zoom - shift) / np.exp(logarithm)
    farthest = max(abs(corners.real).max() / 80, abs(corners.imag).max() / 45)
    assert farthest < 1 + 1e-9 and (zoom == 1 or farthest > 1 - 1e-9)


@given(seeds, st.integers(1, 20))
def test_ramps(seed, count):
    quick, slow = (needs := np.sort(np.random.default_rng(seed).uniform(1, 1.4, (count, 2)))).T
    leans, frames = ((slow - 1.2) / (slow - quick)).clip(0, 1), np.arange(1, count + 1)
    expected = (
        leans.max(),
        ((leans - 0.3) / frames).max(),
        slow.max(),
        ((slow.clip(0, 1.2) - 1.1) / frames).max(),
    )
    assert_allclose(path.ramps(needs.ravel(), 1.2, 0.3, 1.1), expected)
