import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import metrics

from blockmatch.errors import InputError
from blockmatch.motion.ssim import structural_similarity
from tests.clips import texture
from tests.strategies import frame_sets


def window_scores(a, b, bits):
    options = {"gaussian_weights": True, "use_sample_covariance": False, "full": True}
    return metrics.structural_similarity(a, b, data_range=2**bits - 1, **options)[1][5:-5, 5:-5]


@pytest.mark.parametrize("bits", [8, 10, 12, 16])
@given(data=st.data())
def test_equals_scikit_image(bits, data):
    a, b = (frame.clip(0, 2**bits - 1) for frame in data.draw(frame_sets(11, bits, slack=120)))
    assert structural_similarity(a, b, bits) == pytest.approx(window_scores(a, b, bits).mean(), abs=1e-4)
    assert structural_similarity(a, a, bits) == 1


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("level", [0, 0.5, 0.93])
def test_faint_noise_on_a_flat_field_is_not_lost_to_rounding(bits, level):
    noise = np.random.default_rng(0).uniform(0, 0.07, (2, 11, 11))
    a, b = ((level + noise) * (2**bits - 1)).astype(f"u{bits // 8}")
    assert structural_similarity(a, b, bits) == pytest.approx(window_scores(a, b, bits).mean(), abs=5e-5)


@pytest.mark.parametrize("shape", [(14, 13), (130, 45)])
def test_a_mask_chooses_windows_by_their_centre(shape):
    a, b = texture(*shape), texture(*shape, seed=5)
    mask = np.random.default_rng(0).random(shape) < 0.4
    wanted = window_scores(a, b, 8)[mask[5:-5, 5:-5]].mean()
    assert structural_similarity(a, b, 8, mask) == pytest.approx(wanted, abs=1e-5)
    mask[5:-5, 5:-5] = False
    assert math.isnan(structural_similarity(a, b, 8, mask))


def test_sizes_are_checked():
    a = texture(20, 30)
    for arguments in [(a[:10], a[:10], 8), (a, a[1:], 8), (a, a, 8, a.T > 0)]:
        with pytest.raises(InputError, match="SSIM needs"):
            structural_similarity(*arguments)
