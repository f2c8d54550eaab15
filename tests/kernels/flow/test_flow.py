"""The kernels of dense flow against NumPy and SciPy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from blockmatch.kernels.flow import boundaries, patches, pyramid, variational
from blockmatch.kernels.flow.pyramid import MARGIN
from blockmatch.motion.flow import NO_SEEDS, empty_views
from blockmatch.search.prepared import PreparedFrame, read_only_flat
from tests.clips import texture
from tests.motion.test_warping import cubic_warp

sides, seeds = st.integers(1, 40), st.integers(0, 999)


def inside(views, plane):
    return plane.reshape(-1, views.shape.pitch)[MARGIN:-MARGIN, MARGIN : MARGIN + views.shape.width]


def views_of(first, second, flow=(0, 0)):
    views = empty_views(*first.shape)
    for picture, plane in ((first, views.first), (second, views.second)):
        pyramid.fill_picture(views.shape, read_only_flat(picture.copy()), 0.0, 1.0, plane)
    views.u[:] = views.v[:] = 0
    inside(views, views.u)[:], inside(views, views.v)[:] = flow
    return views


def random_pair(height, width, seed):
    return np.random.default_rng(seed).integers(0, 256, (2, height, width), np.uint8)


def sampled(picture, ys, xs):
    return ndimage.map_coordinates(picture.astype(float), [ys, xs], order=1, mode="nearest")


def patch_errors(first, second, x, y, u, v):
    ys, xs = np.mgrid[y : y + 8, x : x + 8]
    return sampled(second, ys + v, xs + u) - first[ys, xs]


@given(sides, sides, seeds)
def test_pictures_repeat_their_edges_and_halve(height, width, seed):
    picture, _ = random_pair(height, width, seed)
    views, half = views_of(picture, picture), empty_views((height + 1) // 2, (width + 1) // 2)
    padded = np.pad(picture, ((MARGIN, MARGIN), (MARGIN, views.shape.pitch - width - MARGIN)), "edge")
    assert_array_equal(views.first, padded.ravel())
    pyramid.halve_picture(views.shape, views.first, half.shape, half.first)
    taps = np.outer([1, 3, 3, 1], [1, 3, 3, 1]) / 64
    expected = ndimage.correlate(picture.astype(float), taps, mode="nearest", origin=-1)[::2, ::2]
    assert_allclose(inside(half, half.first), expected, atol=1e-3)


@given(sides, sides, st.sampled_from([8, 16]), seeds)
def test_a_padded_frame_is_quartered_and_stretched(height, width, depth, seed):
    picture = np.random.default_rng(seed).integers(0, 2**depth, (height, width), f"u{depth // 8}")
    quarter, taps = empty_views(-(-height // 4), -(-width // 4)), np.array([1, 2, 4, 5, 5, 4, 2, 1]) / 24
    pyramid.quarter_picture(
        PreparedFrame(picture, depth, 16).source(), 7.0, 0.5, quarter.shape, quarter.first
    )
    expected = ndimage.correlate(picture / 1, np.outer(taps, taps), mode="nearest", origin=-2)[::4, ::4]
    assert_allclose(inside(quarter, quarter.first), (expected - 7) / 2, atol=0.02)


@given(sides, st.integers(1, 12), st.floats(0, 1), seeds)
def test_the_common_vector_is_a_median_that_many_blocks_share(rows, cols, share, seed):
    random = np.random.default_rng(seed)
    vectors = random.integers(-3, 4, (rows * cols, 2)) / 4 + random.integers(-40, 40, 2)
    is_known = random.random(rows * cols) < share
    middle = np.sort(vectors[is_known], axis=0)[is_known.sum() // 2] if is_known.any() else np.zeros(2)
    alike = 16 * ((vectors[is_known] - middle) ** 2).sum(1) <= (middle**2).sum()
    found = patches.common_vector(
        np.float32(np.where(is_known[:, None], vectors, np.nan)).reshape(rows, cols, 2)
    )
    assert_array_equal(found, middle * (alike.sum() >= patches.COMMON_SHARE * rows * cols))


@given(sides, sides, seeds)
def test_flow_doubles_and_interleaves(height, width, seed):
    views, half = empty_views(height, width), empty_views((height + 1) // 2, (width + 1) // 2)
    coarse = np.random.default_rng(seed).normal(size=inside(half, half.u).shape)
    inside(half, half.u)[:] = coarse
    views.u[:] = 0
    pyramid.double_flow(half.shape, half.u, views.shape, views.v)
    flow = np.empty((height, width, 2), np.float32)
    pyramid.interleave(views.shape, views.u, views.v, 2.0, flow.reshape(-1))
    expected = 2 * sampled(coarse, *(np.indices((height, width)) / 2 - 0.25))
    assert_allclose(flow, np.dstack([0 * expected, expected.clip(-2, 2)]), atol=1e-5)


@given(st.integers(1, 6), st.integers(1, 6), seeds)
def test_seeds_need_a_like_neighbour_each_way(rows, cols, seed):
    vectors = np.random.default_rng(seed).integers(0, 6, (rows, cols, 2)).astype(np.float32)
    kept, padded = np.empty_like(vectors), np.pad(vectors, ((1, 1), (1, 1), (0, 0)), constant_values=99)
    patches.agreeing_vectors(vectors, kept)
    left, right, up, down = (
        np.abs(padded[y : y + rows, x : x + cols] - vectors).max(axis=-1) <= patches.AGREEMENT
        for y, x in ((1, 0), (1, 2), (0, 1), (2, 1))
    )
    assert_array_equal(kept, np.where(((left | right) & (up | down))[..., None], vectors, np.nan))


@given(seeds, st.floats(-0.8, 0.8), st.floats(-0.8, 0.8))
def test_patches_settle_where_a_fine_scan_finds_the_least_cost(seed, u, v):
    second = texture(24, 24, seed)
    first = np.rint(sampled(second, *(np.indices((24, 24)) + np.reshape([v, u], (2, 1, 1))))).astype(np.uint8)
    found = np.empty((3, 3, 2), np.float32)
    for backwards in (False, True):
        patches.match_patches(views_of(first, second), 8, NO_SEEDS.vectors, 1.0, backwards, found)
    scan = [(u + du, v + dv) for du in (-0.1, 0, 0.1) for dv in (-0.1, 0, 0.1)]
    assert_allclose(
        found[1, 1], min(scan, key=lambda at: patch_errors(first, second, 8, 8, *at).var()), atol=0.1
    )


def test_a_patch_takes_a_seed_that_descent_cannot_reach():
    first = texture(48, 48)
    views, found = views_of(first, np.roll(first, 13, 1)), np.empty((6, 6, 2), np.float32)
    patches.match_patches(views, 8, np.float32([[[13, 0]]]), 48.0, False, found)
    assert_allclose(found[:, :4], np.broadcast_to((13, 0), (6, 4, 2)), atol=0.1)


@given(st.integers(8, 30), st.integers(8, 30), st.sampled_from([3, 4]), seeds)
def test_patches_vote_by_how_well_they_fit(height, width, stride, seed):
    first, second = random_pair(height, width, seed)
    ys, xs = ([min(start, side - 8) for start in range(0, side - 8 + stride, stride)] for side in first.shape)
    vectors = np.random.default_rng(seed).normal(0, 9, (len(ys), len(xs), 2)).astype(np.float32)
    sums = np.zeros((height, width, 3))
    for row, col in np.ndindex(vectors.shape[:2]):
        x, y, (u, v) = xs[col], ys[row], vectors[row, col]
        sums[y : y + 8, x : x + 8] += (u, v, 1) / (
            1 + patch_errors(first, second, x, y, u, v)[..., None] ** 2
        )
    views = views_of(first, second)
    patches.spread_patches(views, stride, vectors, np.empty_like(views.u))
    assert_allclose(
        np.dstack([inside(views, views.u), inside(views, views.v)]), sums[..., :2] / sums[..., 2:], atol=0.01
    )


def refined_plainly(first, second, flow, smoothness, sweeps, trust):
    """Whole planes, one stage after another."""

    def at(plane, dx, dy):
        return np.pad(plane, 1)[1 + dy :, 1 + dx :][:height, :width]

    def slopes(plane):
        return (at(plane, 1, 0) - at(plane, -1, 0)) / 2, (at(plane, 0, 1) - at(plane, 0, -1)) / 2

    (height, width), (ys, xs), (u, v) = first.shape, np.indices(first.shape), flow
    y, x = ys + v, xs + u
    later = sampled(second, y, x) if trust is None else cubic_warp(second, np.dstack(flow))
    mean, change = (later + first) / 2, later - first
    outside = np.hypot(x - x.clip(0, width - 1), y - y.clip(0, height - 1))
    seen = (outside < 0.1) & (xs > 0) & (ys > 0) & (xs < width - 1) & (ys < height - 1)
    seen = seen * (1 if trust is None else trust)
    seen = at(seen, 1, 0) * at(seen, -1, 0) * at(seen, 0, 1) * at(seen, 0, -1)
    (ix, iy), (ixt, iyt) = slopes(mean), slopes(change)
    ixx, iyy = (at(mean, *way) + at(mean, -way[0], -way[1]) - 2 * mean for way in ((1, 0), (0, 1)))
    ixy = (at(mean, 1, 1) + at(mean, -1, -1) - at(mean, 1, -1) - at(mean, -1, 1)) / 4
    rules = np.array([(ix, iy, change), (ixx, ixy, ixt), (ixy, iyy, iyt)])
    rules /= np.sqrt(rules[:, :1] ** 2 + rules[:, 1:2] ** 2 + 3)
    misses = rules[:, 2] ** 2
    weights = seen / np.sqrt(np.array([misses[0], *[misses[1] + misses[2]] * 2]) + variational.MISS_FLOOR)
    weights[0] *= 0.2
    tensor = np.einsum("kyx,kiyx,kjyx->yxij", weights, rules[:, :2], rules)
    data = tensor[..., :2] + variational.INERTIA * np.eye(2)
    fixed = np.einsum("yxij,jyx->yxi", data, flow) - tensor[..., 2]

    steepness = sum((np.diff(flow, axis=axis, append=flow.take([-1], axis)) ** 2).sum(0) for axis in (1, 2))
    link = smoothness / np.sqrt(steepness + variational.FLOW_FLOOR)
    right, down = link * (xs < width - 1), link * (ys < height - 1)
    if trust is not None:
        for links, way in ((right, (1, 0)), (down, (0, 1))):
            contrast = (at(first * 1.0, *way) - first) / variational.EDGE
            links *= 1 / (1 + contrast**2) + variational.WEAKEST_LINK
    links = {(1, 0): right, (-1, 0): at(right, -1, 0), (0, 1): down, (0, -1): at(down, 0, -1)}
    matrix = data + sum(links.values())[..., None, None] * np.eye(2)
    for half_sweep in range(2 * sweeps):
        pulls = np.dstack([sum(each * at(plane, *way) for way, each in links.items()) for plane in flow])
        solved = np.linalg.solve(matrix, (fixed + pulls)[..., None])[..., 0].transpose(2, 0, 1)
        flow = flow + variational.OVERSHOOT * (solved - flow) * ((xs + ys + half_sweep) % 2)
    return flow


def plane_of(views, values):
    plane = np.zeros_like(views.u)
    inside(views, plane)[:] = values
    return plane


@given(sides, sides, st.integers(1, 6), st.booleans(), seeds)
def test_refinement_equals_the_plain_solver(height, width, sweeps, is_guided, seed):
    (first, second), random = random_pair(height, width, seed), np.random.default_rng(seed)
    flow = random.normal(0, 2, (2, height, width)).astype(np.float32)
    views, trust = views_of(first, second, flow), random.random(first.shape) if is_guided else None
    length = variational.RING_ROWS * variational.RING_LINES * views.shape.pitch + MARGIN
    plane = plane_of(views, trust) if is_guided else views.u[:0]
    variational.refine_flow(views, 0.7, 0.2, 3.0, sweeps, plane, np.full(length, np.nan, np.float32))
    expected = refined_plainly(first, second, flow.astype(float), 0.7, sweeps, trust)
    assert_allclose([inside(views, views.u), inside(views, views.v)], expected, atol=0.02)


@given(sides, sides, seeds)
def test_trust_falls_as_the_round_trip_misses(height, width, seed):
    pair, (ys, xs) = random_pair(height, width, seed), np.indices((height, width))
    (u, v), back = np.random.default_rng(seed).normal(0, 2, (2, 2, height, width)).astype(np.float32)
    views = views_of(*pair, (u, v))
    boundaries.weigh_trust(views, views_of(*pair, back), 1.5, trust := plane_of(views, 0))
    gap = np.hypot(u + sampled(back[0], ys + v, xs + u), v + sampled(back[1], ys + v, xs + u))
    stays = np.hypot(xs + u - (xs + u).clip(0, width - 1), ys + v - (ys + v).clip(0, height - 1)) < 0.5
    expected = stays / (1 + (gap / 1.5) ** 2) ** 2 + boundaries.LEAST_TRUST
    assert_allclose(trust, plane_of(views, expected), atol=1e-4)


@given(st.integers(1, 12), sides, st.sampled_from([1, 2, 8, 32]), seeds)
def test_the_median_is_the_vector_nearest_to_all_others(height, width, step, seed):
    (first, second), random = random_pair(height, width, seed) // 16, np.random.default_rng(seed)
    flow, trust = random.normal(0, 2, (2, height, width)), random.uniform(0.01, 1, first.shape)
    views, new = views_of(first, second, flow), views_of(first, second)
    boundaries.median_flow(views, plane_of(views, trust), step, new, new_trust := plane_of(views, 0))
    for y, x in np.ndindex(first.shape):
        ys, xs = np.mgrid[y - step : y + step + 1 : step, x - step : x + step + 1 : step].reshape(2, -1)
        ys, xs = (each[(ys >= 0) & (xs >= 0) & (ys < height) & (xs < width)] for each in (ys, xs))
        weights = trust[ys, xs] / (1 + ((first[ys, xs] - float(first[y, x])) / boundaries.CONTRAST) ** 2)
        weights[(ys == y) & (xs == x)] *= boundaries.OWN_SHARE
        vectors, own = flow[:, ys, xs].T, flow[:, y, x]
        best = np.argmin(abs(vectors[:, None] - vectors).sum(axis=-1) @ weights)
        stays = trust[y, x] * step > min(
            abs(vectors[best] - own).sum() / boundaries.STEEPEST, boundaries.SAFE
        )
        expected = (*own, trust[y, x]) if stays else (*vectors[best], max(trust[y, x], weights[best]))
        assert_allclose(
            [inside(views, each)[y, x] for each in (new.u, new.v, new_trust)], expected, atol=1e-4
        )
