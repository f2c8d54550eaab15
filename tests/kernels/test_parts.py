"""The smaller kernels, each against a line or two of NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blockmatch.kernels.core.jit import kernel
from blockmatch.kernels.pruned.keys import keep_smallest, sort_keys
from blockmatch.kernels.search.bits import vector_bits
from blockmatch.motion.quality import mean_squared_error
from blockmatch.search.prepared import PreparedFrame
from tests import naive
from tests.strategies import frame_sets


@pytest.mark.parametrize("bits", [8, 10, 16])
@given(data=st.data())
def test_padding_and_the_coarse_level(bits, data):
    (luma,) = data.draw(frame_sets(4, bits, 1, slack=70))
    frame = PreparedFrame(luma, bits, 16)
    padded = naive.window(luma, -frame.margin, -frame.margin, frame.stride, frame.rows)
    assert np.array_equal(frame.planes()[: padded.size], padded.ravel())
    cells = (padded[: frame.rows // 4 * 4] >> bits - 8).reshape(frame.rows // 4, 4, -1, 4).sum(
        axis=(1, 3)
    ) // 16
    assert np.array_equal(frame.coarse(bits - 8)[: cells.size], cells.ravel())


@pytest.mark.parametrize("bits", [8, 16])
@given(data=st.data())
def test_squared_error(bits, data):
    a, b = data.draw(frame_sets(1, bits, slack=90))
    assert mean_squared_error(a, b) == naive.cost(a, b) / a.size


@given(st.integers(1, 5), st.integers(1, 5), st.integers(0, 99))
def test_vector_bits(rows, cols, seed):
    steps = np.random.default_rng(seed).integers(-70, 70, (rows, cols, 2))
    assert vector_bits((steps / 4).astype(np.float32), 4) == naive.vector_bits(steps)


@kernel
def _smallest_in_order(keys, kept):
    keep_smallest(keys, len(keys), kept)
    largest = keys[kept - 1]
    sort_keys(keys, kept)
    return largest


@given(st.lists(st.integers(0, 2**60), min_size=1, max_size=200, unique=True), st.data())
def test_selection_and_sorting(values, data):
    keys, kept = np.array(values), data.draw(st.integers(1, len(values)))
    assert _smallest_in_order(keys, kept) == sorted(values)[kept - 1]
    assert keys[:kept].tolist() == sorted(values)[:kept]
