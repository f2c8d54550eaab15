import numpy as np
import pytest

import blockmatch as bm
from tests.scenes import noisy, scene


def both_ways(frames, **settings):
    settings = {"preset": "fast"} | settings
    return (bm.estimate(frames[1], frames[0], skip_still=skip, **settings) for skip in (False, True))


@pytest.mark.parametrize("sigma", [0, 2, 8])
@pytest.mark.parametrize("ground", [None, np.full((192, 256), 90)], ids=["textured", "plain"])
def test_noise_is_skipped_and_the_subject_is_not(sigma, ground):
    frames = noisy(scene(side=64, step=(5, -3), ground=ground), sigma)
    _, skipping = both_ways(frames, method="full", radius=8)
    assert (skipping.vectors[3:6, 6:9] == (-5, 3)).all()
    assert not skipping.vectors[8:].any()
    assert skipping.comparisons_per_block < 0.25 * 17**2
    still = (frames[1, -16:, :16].astype(int) - frames[0, -16:, :16]) ** 2
    assert skipping.costs[-1, 0] == still.sum()


@pytest.mark.parametrize(("pan", "subpel"), [((1, 0), 1), ((3, -2), 1), ((37, 20), 1), ((0.25, 0), 4)])
@pytest.mark.parametrize("contrast", [1, 0.15])
def test_a_pan_is_not_taken_for_noise(pan, subpel, contrast):
    frames = noisy(scene(pan=pan) * contrast, contrast)
    searched, skipping = both_ways(frames, method="exact", subpel=subpel)
    assert skipping.costs.sum() <= 1.03 * searched.costs.sum()


def test_a_pan_over_fine_grain_is_not_taken_for_noise():
    grain = noisy(np.full((192, 256), 90), 6)
    _, skipping = both_ways([grain, np.roll(grain, (-2, 3), (0, 1))], method="exact")
    assert (skipping.vectors[1:-1, 1:-1] == (-3, 2)).all()


def test_a_step_equals_the_estimate_on_its_pair():
    frames = noisy(scene(3, side=64, step=(5, -3)), 3)
    *_, step = bm.predict(frames, preset="fast", skip_still=True)
    _, alone = both_ways(frames[1:])
    assert np.array_equal(step.field.vectors, alone.vectors)


def test_surveillance_video_loses_little_and_skips_much(corpus):
    plain, skipping = (
        list(bm.predict(corpus / "clips" / "vtest.avi", method="umh", frames=(100, 106), skip_still=skip))
        for skip in (False, True)
    )
    for a, b in zip(plain, skipping, strict=True):
        assert b.psnr > a.psnr - 0.05
        assert b.field.comparisons_per_block < a.field.comparisons_per_block / 3
