import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import blockmatch as bm
from blockmatch.motion.quality import bits_per_pixel
from tests import naive
from tests.clips import moving_texture, texture
from tests.strategies import frame_sets


@pytest.mark.parametrize(("bits", "subpel"), [(8, 2), (8, 4), (16, 4)])
@given(data=st.data())
def test_refined_costs_are_true_and_never_worse(bits, subpel, data):
    current, *references = data.draw(frame_sets(16, bits, 3))
    whole, fine = (
        bm.estimate(current, references, method="exact", radius=5, subpel=each) for each in (1, subpel)
    )
    assert np.array_equal(fine.costs, naive.costs_of(current, references, fine, 2**bits - 1))
    assert (fine.costs <= whole.costs).all()
    assert abs(fine.vectors).max() <= 5


@pytest.mark.parametrize("shift", [0.25, -0.25, 0.5, -0.5, 1.5, -1.5])
def test_sub_pixel_shifts_are_unbiased(shift):
    picture = texture(96, 96)
    moved = np.fft.ifft2(ndimage.fourier_shift(np.fft.fft2(picture), (-shift, shift))).real
    field = bm.estimate(moved.round().clip(0, 255).astype(np.uint8), picture, subpel=4)
    assert np.median(field.vectors, axis=(0, 1)) == pytest.approx((-shift, shift), abs=0.125)


def test_smoothness_buys_cheaper_vectors_and_reports_plain_costs():
    frames = moving_texture(2, 96, 128) // 24 + np.random.default_rng(0).integers(
        0, 12, (2, 96, 128), np.uint8
    )
    plain, smooth = (
        bm.estimate(frames[1], frames[0], method="exact", subpel=4, smoothness=each) for each in (0, 40)
    )
    assert bits_per_pixel(smooth) < 0.75 * bits_per_pixel(plain)
    assert np.array_equal(smooth.costs, naive.costs_of(frames[1], frames[:1], smooth))
