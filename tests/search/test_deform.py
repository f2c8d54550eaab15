import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import blockmatch as bm
from benchmarks.particles import errors, particle_pair, sinusoid, uniform
from tests.clips import texture

SMALL = (160, 192)


def measured(pair, flow, **settings):
    field = bm.estimate(*pair, preset="measure", **settings)
    return field, errors(field.vectors, field.centres(), flow)


def rms(values):
    return np.sqrt(np.mean(values**2))


@pytest.mark.parametrize("phase", np.arange(10) / 10)
def test_a_uniform_shift_is_right_at_every_phase(phase):
    shift = 3 + phase, -2 - phase
    field, wrong = measured(particle_pair(uniform(*shift), SMALL), uniform(*shift))
    assert rms(wrong) < 0.02
    assert field.vectors.mean(axis=(0, 1)) == pytest.approx(shift, abs=0.008)
    assert not field.outliers.any()
    assert field.confidence.min() > 0.8


@pytest.mark.parametrize(("block", "overlap"), [(16, 8), (32, 16), (21, 4), (24, 0)])
def test_blocks_follow_a_sheared_flow_across_a_change_of_exposure(block, overlap):
    pair = particle_pair(sinusoid(), (203, 250), exposure=0.7)
    assert rms(measured(pair, sinusoid(), block=block, overlap=overlap)[1]) < 0.06


def test_far_motion_is_found_and_what_leaves_the_frame_is_flagged():
    flow = uniform(61.3, -20.7)
    field, wrong = measured(particle_pair(flow, (256, 256), diameter=2), flow)
    assert wrong.max() < 0.15
    assert field.outliers[:, -3:].all()
    assert not field.outliers[2:, :11].any()


def test_a_spoilt_patch_is_flagged_and_filled_from_around_it():
    flow = uniform(2.4, 1.3)
    pair = particle_pair(flow, SMALL)
    pair[0, 48:96, 64:112] = particle_pair(flow, (48, 48), seed=1)[0]
    field, wrong = measured(pair, flow, block=16)
    assert field.outliers[6:11, 8:13].all()
    assert field.outliers.mean() < 0.15
    assert not field.confidence[field.outliers].any()
    assert np.median(wrong[field.outliers]) < 0.5


@pytest.mark.parametrize("block", [16, 32])
def test_frames_that_share_nothing_have_no_trusted_vector(block):
    noise = np.random.default_rng(0).integers(0, 256, (2, *SMALL), np.uint8)
    for pair in (noise, np.zeros_like(noise)):
        field = bm.estimate(*pair, preset="measure", block=block)
        assert field.outliers.mean() > 0.95
        assert field.confidence.max() < 0.25


def test_offset_gain_and_type_change_nothing():
    pair = particle_pair(sinusoid(), SMALL)
    usual = bm.estimate(*pair, preset="measure")
    for other in (pair + np.uint16(60000), pair * np.uint16(200), pair * 1e-3 - 5):
        field = bm.estimate(*other, preset="measure")
        assert field.vectors == pytest.approx(usual.vectors, abs=2e-3)
        assert field.confidence == pytest.approx(usual.confidence, abs=2e-3)


def test_speckle_under_strain():
    speckle = texture(*SMALL).astype(float)
    y, x = np.indices(SMALL)
    stretched = ndimage.map_coordinates(speckle, (y - 0.01 * (y - 80), x + 0.03 * (x - 96)), mode="reflect")
    _, wrong = measured([stretched, speckle], lambda x, y: (0.03 * (x - 96), -0.01 * (y - 80)))
    assert rms(wrong) < 0.02


def test_a_still_bright_wall_under_a_mask_pulls_no_vector():
    flow = uniform(4.4, 0.3)
    pair, mask = particle_pair(flow, SMALL), np.ones(SMALL, bool)
    pair[:, 99:], mask[99:] = texture(61, 192), False
    field, wrong = measured(pair, flow, mask=mask)
    assert field.masked[5:].all()
    assert not field.outliers.any()
    assert wrong[:5].max() < 0.05


@given(
    st.sampled_from([5, 16, 32]),
    st.integers(0, 70),
    st.integers(0, 70),
    st.integers(0, 9),
    st.integers(0, 99),
)
def test_any_size_gives_finite_vectors_within_the_radius(block, taller, wider, radius, seed):
    pair = np.random.default_rng(seed).integers(0, 256, (2, block + taller, block + wider), np.uint8)
    pair[1] = np.roll(pair[0], 6, 1) if seed % 2 else pair[1]
    field = bm.estimate(*pair, preset="measure", block=block, radius=radius)
    assert field.vectors.dtype == np.float32
    assert (abs(field.vectors) <= radius).all()
    assert ((field.costs >= 0) & (field.costs <= 2)).all()


@pytest.mark.parametrize("setting", [{"cost": "sad"}, {"subpel": 1}, {"refs": 2}, {"smoothness": 1}])
def test_what_deform_cannot_honour_is_refused(setting):
    with pytest.raises(bm.SettingsError, match=f"deform.*needs {next(iter(setting))}"):
        bm.estimate(*np.zeros((2, 32, 32), np.uint8), preset="measure", **setting)
