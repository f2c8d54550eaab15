import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blockmatch.kernels.block import robust
from tests.ann import naive


@numba.njit
def all_three(a, b, height, width, scratch):
    windows = (a.ravel(), a.shape[1] + 2, a.shape[1], b.ravel(), 1, b.shape[1], height, width, scratch)
    return (
        robust.fractional_distance(*windows),
        robust.median_distance(*windows),
        robust.dtw_distance(*windows),
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@given(st.integers(1, 19), st.integers(1, 19), st.sampled_from([1, 3, 255]), st.integers(0, 99))
def test_windows_match_the_oracle(dtype, height, width, peak, seed):
    random = np.random.default_rng(seed)
    a = random.uniform(0, peak + 1, (height + 1, width + 3)).astype(dtype)
    b = random.uniform(0, peak + 1, (height, width + 1)).astype(dtype)
    scratch = np.full(robust.scratch_size(height, width) + 4, -7.0)
    found = all_three(a, b, height, width, scratch)
    wanted = [naive.distance(name, a[1:, 2:-1], b[:, 1:]) for name in ("fractional", "median", "dtw")]
    assert found == pytest.approx(wanted, rel=1e-12)
    assert (scratch[-4:] == -7).all()
