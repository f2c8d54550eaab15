import numpy as np
import pytest

import blockmatch as bm
from benchmarks.families import share_found
from tests.clips import texture


@pytest.mark.parametrize("damage", ["20% impulse noise", "6 of 16 columns occluded"])
@pytest.mark.parametrize("cost", ["fractional", "median"])
def test_robust_costs_find_the_true_vector_where_ssd_fails(damage, cost):
    picture = texture(96, 128) // 3 + 20
    assert share_found(picture, damage, method="full") < 0.5
    assert share_found(picture, damage, method="full", cost=cost) > 0.9
    assert share_found(picture, damage, method="pmtree", cost=cost, assist=False) > 0.9


@pytest.mark.parametrize(("cost", "least_share"), [("fractional", 1), ("median", 0.9), ("dtw", 0.9)])
def test_a_tree_nearly_always_reaches_the_least_robust_cost(cost, least_share):
    current, reference = texture(48, 64, seed=1), texture(48, 64, seed=2)
    full = bm.estimate(current, reference, method="full", cost=cost, radius=9).costs
    tree = bm.estimate(current, reference, method="mtree", cost=cost, radius=9, assist=False).costs
    assert (tree >= full).all() and np.mean(tree == full) >= least_share
