"""What every built-in search must do, and the classic ones against their textbook form."""

import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import blockmatch as bm
from blockmatch.methods import METHODS
from tests import naive
from tests.clips import moving_texture, texture
from tests.strategies import frame_sets

BUILT_IN = [name for name, method in METHODS.items() if method.module != "indexed"]
every_method = pytest.mark.parametrize("method", BUILT_IN)

TEXTBOOK = ["diamond", "hexagon", "three-step", "new-three-step", "four-step", "log2d", "arps", "umh"]


@every_method
def test_sign_axes_and_grid(method):
    previous, current = moving_texture(2)
    field = bm.estimate(current, previous, method=method, radius=7)
    assert field.vectors.shape == (5, 7, 2)
    assert field.vectors.dtype == np.float32
    assert (field.costs == 0).sum() >= 10
    assert (field.vectors[field.costs == 0] == (-3, 2)).all()
    assert field.comparisons_per_block >= 1


@every_method
@settings(max_examples=12)
@given(frame_sets(16, count=3, slack=40), st.sampled_from([0, 1, 7, "full"]))
def test_costs_belong_to_vectors_within_the_radius(method, frames, radius):
    field = bm.estimate(frames[0], frames[1:], method=method, radius=radius)
    assert np.array_equal(field.costs, naive.costs_of(frames[0], frames[1:], field))
    assert radius == "full" or abs(field.vectors).max() <= radius


@every_method
@pytest.mark.parametrize("level", [100, 116])
def test_flat_frames_stay_still(method, level):
    field = bm.estimate(
        np.full((40, 40), 100, np.uint8), np.full((40, 40), level, np.uint8), method=method, subpel=4
    )
    assert not field.vectors.any()
    assert not field.confidence.any()


@pytest.mark.parametrize("block", [7, 12, 15, 16])
def test_odd_block_sizes_agree(block):
    previous, current = moving_texture(2)
    assert (
        bm.estimate(current, previous, method="full", block=block, radius=4).vectors[1:3, 1:4] == (-3, 2)
    ).all()


@pytest.mark.parametrize(("method", "radius"), [*((method, 7) for method in TEXTBOOK), ("umh", 13)])
@settings(max_examples=15)
@given(frame_sets(16, slack=40))
def test_patterns_follow_the_textbook(method, radius, frames):
    current, reference = frames

    def block_cost(x, y, dx, dy):
        return naive.cost(current[y : y + 16, x : x + 16], naive.window(reference, x + dx, y + dy, 16, 16))

    field, comparisons = bm.estimate(current, reference, method=method, radius=radius), 0
    found = {}
    for row, col, x, y in naive.blocks(current.shape, 16):
        places = {"left": (row, col - 1), "up": (row - 1, col), "up-right": (row - 1, col + 1)}
        neighbours = {name: found[place] for name, place in places.items() if place in found}
        walk = naive.Walk(functools.partial(block_cost, x, y), radius)
        getattr(naive, method.replace("-", "_"))(walk, neighbours)
        found[row, col] = walk.best
        assert tuple(field.vectors[row, col]) == walk.best
        comparisons += len(walk.seen)
    assert field.work.comparisons == comparisons


@pytest.mark.parametrize(
    ("method", "count"), [("new-three-step", 17), ("diamond", 13), ("hexagon", 11), ("arps", 9)]
)
def test_published_counts_on_a_still_block(method, count):
    picture = texture(16, 16)
    assert bm.estimate(picture + 1, picture, method=method, radius=7).comparisons_per_block == count


@pytest.mark.parametrize("shift", [(37, -22), (-60, 5)])
def test_predictive_search_finds_large_motion(shift):
    previous, current = moving_texture(2, 192, 256, shift)
    field = bm.estimate(current, previous, preset="fast")
    assert (field.vectors[3:-3, 5:-5] == np.negative(shift)).all()


def test_one_pass_follows_slow_motion_with_fewer_comparisons():
    previous, current = moving_texture(2, 192, 256)
    one, two = (bm.estimate(current, previous, preset="fast", passes=each) for each in (1, 2))
    assert (one.vectors[2:-2, 2:-2] == (-3, 2)).all()
    assert np.array_equal(one.costs, naive.costs_of(current, [previous], one))
    assert one.work.comparisons < two.work.comparisons
    assert np.array_equal(two.vectors, bm.estimate(current, previous, preset="fast").vectors)


@pytest.mark.parametrize(
    "options", [{"method": "exact"}, {"preset": "motion"}, {"preset": "fast", "cost": "zncc"}]
)
def test_passes_is_refused_where_it_means_nothing(options):
    with pytest.raises(bm.SettingsError, match="passes does not apply"):
        bm.estimate(*moving_texture(2), passes=1, **options)
