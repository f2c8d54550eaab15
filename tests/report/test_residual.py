import numpy as np
import pytest
from scipy import fft

import blockmatch as bm
from blockmatch.report.residual import ResidualCoder
from tests.clips import moving_texture


def steps_of(clip, **settings):
    return list(bm.predict(clip, preset="fast", radius=0, **settings))


def test_one_cosine_takes_one_atom_and_its_bits_are_counted():
    coefficients = np.zeros((8, 8))
    coefficients[2, 5] = 5 * 12
    clip = np.full((2, 16, 16), 100, np.uint8)
    clip[1, 8:, :8] = np.rint(100 + fft.idctn(coefficients, norm="ortho"))
    coder = ResidualCoder(3, learn=False)
    coded = coder.add(steps_of(clip)[0])
    assert np.array_equal(coded.picture, clip[1])
    assert coded.bits_per_pixel * 256 == 4 + 1 + 6 + 1 + 5  # stop bits; go bit, atom, sign and size
    assert coder.as_dict()["psnr"] == coded.psnr == np.inf


@pytest.mark.parametrize("scale", [1, 257])
def test_more_atoms_gain_more_and_cost_more(scale):
    steps = steps_of(moving_texture(3, 37, 51).astype(np.uint16 if scale > 1 else np.uint8) * scale)
    totals = []
    for atoms in (1, 2, 8):
        coder = ResidualCoder(atoms)
        frames = [coder.add(step) for step in steps]
        for step, coded in zip(steps, frames, strict=True):
            assert coded.psnr == bm.psnr(step.frame, coded.picture) == pytest.approx(step.psnr + coded.gain)
        totals.append(coder.as_dict())
        assert totals[-1]["bits_per_pixel"] == pytest.approx(
            np.mean([each.bits_per_pixel for each in frames])
        )
    assert 0 < totals[0]["gain"] < totals[1]["gain"] < totals[2]["gain"]
    assert totals[0]["bits_per_pixel"] < totals[1]["bits_per_pixel"] < totals[2]["bits_per_pixel"]


def test_recurring_patterns_are_learnt_from_earlier_frames_only():
    random = np.random.default_rng(0)
    patterns = random.normal(0, 15, (20, 8, 8))
    tiles = patterns[random.integers(20, size=(5, 8, 8))] * random.uniform(0.5, 1.5, (5, 8, 8, 1, 1))
    clip = (128 + tiles.swapaxes(2, 3).reshape(5, 64, 64)).clip(0, 255).astype(np.uint8)
    clip[0] = 128
    steps = steps_of(clip, fixed_frame=0)
    coders = ResidualCoder(2, learn=False), ResidualCoder(2), ResidualCoder(2)
    fixed, learnt, again = ([coder.add(step)[1:] for step in steps] for coder in coders)
    assert learnt == again and learnt[0] == fixed[0]
    assert learnt[-1][0] > fixed[-1][0] + 10 and learnt[-1][2] < fixed[-1][2]
    assert np.allclose(np.linalg.norm(coders[1].dictionary, axis=1), 1, atol=1e-5)


def test_a_perfect_prediction_gains_nothing():
    coder = ResidualCoder()
    assert coder.as_dict()["psnr"] is None
    coder.add(steps_of(np.zeros((2, 16, 16), np.uint8))[0])
    assert coder.as_dict() == {"atoms": 4, "frames": 1, "psnr": np.inf, "gain": 0, "bits_per_pixel": 1 / 64}


@pytest.mark.parametrize(
    "given", [{"atoms": 0}, {"atoms": 33}, {"atoms": 1.5}, {"quantizer": 0}, {"quantizer": np.nan}]
)
def test_impossible_settings_are_refused(given):
    with pytest.raises(bm.SettingsError, match=next(iter(given))):
        ResidualCoder(**given)
