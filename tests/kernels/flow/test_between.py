"""The kernels of in-between pictures against NumPy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import ndimage

from blockmatch.kernels.flow import between
from blockmatch.motion.warping import padded
from tests.clips import texture
from tests.kernels.flow.test_flow import inside, plane_of, random_pair, sampled, seeds, sides, views_of
from tests.motion.test_warping import cubic_warp

phases = st.sampled_from([0.25, 0.5, 0.75])


def lands(places, shape):
    return np.hypot(*(each - each.clip(0, side - 1) for each, side in zip(places, shape, strict=True))) < 0.5


def errors_at(first, second, flow, phase):
    start, end = (np.indices(first.shape) + share * flow[::-1] for share in (-phase, 1 - phase))
    errors = (sampled(second, *end) - sampled(first, *start)) ** 2
    errors = np.where(
        lands(start, first.shape) & lands(end, first.shape), errors, errors.clip(0, between.UNSEEN)
    )
    return errors


def around(plane):
    return ndimage.uniform_filter(plane, 3, mode="nearest")


def measured(views, phase):
    between.measure_errors(views, phase, errors := plane_of(views, 0))
    return errors


def random_flow(shape, seed):
    return np.random.default_rng(seed).normal(0, 2, (2, *shape)).astype(np.float32)


@given(st.integers(3, 20), st.integers(3, 20), phases, seeds)
def test_the_best_match_that_reaches_a_place_takes_it(height, width, phase, seed):
    def nearest(place, share):
        return tuple(
            np.floor(place + share * flow[::-1, *place] + 0.5).astype(int).clip(0, (height - 1, width - 1))
        )

    pair, flow = random_pair(height, width, seed), random_flow((height, width), seed)
    views, carried, costs = views_of(*pair, flow), views_of(*pair), around(errors_at(*pair, flow, 0))
    between.carry_flow(
        views, phase, measured(views, 0.0), carried, plane_of(views, 0), leans := plane_of(views, 0)
    )
    claims = {}
    for place in np.ndindex(costs.shape):
        claims.setdefault(nearest(place, phase), []).append(place)
    for place in np.ndindex(costs.shape):
        rivals = claims.get(place, [nearest(place, -phase)])
        best = [each for each in rivals if costs[each] <= min(costs[rival] for rival in rivals) + 0.1]
        found = [inside(views, plane)[place] for plane in (carried.u, carried.v)]
        assert found in [flow[:, *each].tolist() for each in best]
    holes = np.reshape([place not in claims for place in np.ndindex(costs.shape)], costs.shape)
    bare = (around(holes * 1.0) / between.FEW_HOLES - 1).clip(0, 1)
    assert_allclose(2 * inside(views, leans), phase + (1 - phase) * bare, atol=1e-5)


@given(sides, sides, phases, seeds)
def test_stillness_compares_the_two_errors(height, width, phase, seed):
    pair, flow = random_pair(height, width, seed), random_flow((height, width), seed)
    views = views_of(*pair, flow)
    between.weigh_stillness(views, measured(views, phase), stills := plane_of(views, 0))
    errors, change = errors_at(*pair, flow, phase), pair[1] - pair[0].astype(float)
    moving, still = around(errors), around(change**2) - between.FORGIVEN * around(change) ** 2
    expected = moving / (moving + still + still**2 / between.GHOST + between.NOISE)
    assert_allclose(inside(views, stills), expected, atol=1e-3)


@given(sides, sides, st.sampled_from([1, 2]), st.sampled_from([1, 2]), phases, seeds)
def test_blending_follows_the_formula(height, width, across, down, phase, seed):
    half = (height * down + 1) // 2, (width * across + 1) // 2
    flow, still = random_flow(half, seed) / 4 + 2, np.random.default_rng(seed).random(half)
    views = views_of(*random_pair(*half, seed), flow)
    between.weigh_stillness(views, plane_of(views, 0), plane_of(views, 0))  # repeats the flow's edges
    stills = views_of(still.astype(np.float32), still.astype(np.float32)).first
    first, second = (texture(40, 40, seed + number)[:height, :width] for number in (0, 1))
    out = np.empty(first.size + 16, np.uint8)
    between.blend_between(
        padded(first), padded(second), width, height, across, down, views, stills, stills, phase, 255.0, out
    )

    ys, xs = np.indices(first.shape)
    u, v, still = (
        sampled(each, (ys + 0.5) * down / 2 - 0.5, (xs + 0.5) * across / 2 - 0.5) for each in (*flow, still)
    )
    u, v, ends, weights = u * 2 / across, v * 2 / down, [], []
    for picture, share in ((first, -phase), (second, 1 - phase)):
        ends.append(cubic_warp(picture, share * np.dstack([u, v]), between.SHARPNESS))
        weights.append(lands((ys + share * v, xs + share * u), first.shape))
    lean = np.where(weights[0] == weights[1], still, weights[1])
    moving, fading = ends[0] * (1 - lean) + ends[1] * lean, first * (1 - still) + second * still
    # Lining lanes up stretches the cubic a little.
    assert_allclose(out[:-16].reshape(first.shape), (moving + still * (fading - moving)).clip(0, 255), atol=4)
