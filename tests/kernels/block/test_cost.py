import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import blockmatch as bm
from blockmatch.costs import COSTS
from tests import naive
from tests.strategies import frame_sets

VARIANTS = [
    *((size, "ssd", 8) for size in (4, 7, 8, 12, 16, 33, 64)),
    *((size, "sad", 8) for size in (4, 5, 6, 8, 16, 24, 64)),
    (4, "satd", 8), (16, "satd", 8), (20, "satd", 8), (8, "satd", 16),
    (16, "ssd", 12), (64, "ssd", 12), (5, "ssd", 16), (64, "ssd", 16), (15, "sad", 12), (64, "sad", 16),
    (5, "zncc", 8), (16, "zncc", 8), (64, "zncc", 8), (33, "zncc", 12), (64, "zncc", 16),
]  # fmt: skip


@pytest.mark.parametrize(("size", "cost", "bits"), VARIANTS)
@settings(max_examples=8)
@given(data=st.data())
def test_full_search_equals_the_oracle(size, cost, bits, data):
    current, reference = data.draw(frame_sets(size, bits, slack=9))
    field = bm.estimate(current, reference, method="full", block=size, cost=cost, radius=1, bit_depth=bits)
    vectors, costs, _ = naive.full_search(current, [reference], size, 1, cost)
    assert (field.costs * COSTS[cost].unit).ravel().tolist() == costs
    assert field.vectors.reshape(-1, 2).tolist() == vectors


@pytest.mark.parametrize("order", [1, -1])
def test_bytes_do_not_wrap(order):
    frames = [np.full((16, 16), level, np.uint8) for level in (100, 116)][::order]
    assert bm.estimate(*frames, method="full", cost="sad").costs.item() == 4096
    assert bm.psnr(*frames) == pytest.approx(24.05, abs=0.005)


@pytest.mark.parametrize(("bits", "expected"), [(16, 17591649177600), (12, 64 * 64 * 4095**2)])
def test_the_largest_sum_fits(bits, expected):
    black, white = np.zeros((64, 64), np.uint16), np.full((64, 64), 2**bits - 1, np.uint16)
    assert (
        bm.estimate(black, white, method="full", block=64, radius=0, bit_depth=bits).costs.item() == expected
    )
