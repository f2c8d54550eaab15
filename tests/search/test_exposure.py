import numpy as np
import pytest

import blockmatch as bm
from benchmarks.particles import particle_pair, uniform
from tests import naive
from tests.clips import texture
from tests.scenes import as_bytes, noisy, scene, shifted

GROUND = texture(192, 256)
CHANGES = {
    "dimmer": lambda frame: frame * 0.4,
    "brighter, and clipped": lambda frame: frame * 1.4,
    "offset": lambda frame: frame + 25.0,
    "gamma": lambda frame: 255 * (frame / 255) ** 0.6,
}


def share_right(field, vector):
    return (abs(field.vectors[2:-2, 3:-3] - vector) <= 0.25).all(axis=-1).mean()


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize("shift", [(2.5, -1.25), (37, 20)])
def test_the_motion_preset_sees_past_a_change_of_exposure(change, shift):
    current, reference = noisy([change(shifted(GROUND, *shift)), GROUND], 1)
    field = bm.estimate(current, reference, preset="motion")
    assert share_right(field, np.negative(shift)) > 0.97
    assert np.median(field.confidence) > 0.5
    assert field.settings == bm.PRESETS["motion"]
    assert np.array_equal(field.costs, naive.costs_of(current, [reference], field))


def test_particles_of_which_half_are_lost_between_unequal_exposures():
    kept, lost = (
        particle_pair(uniform(7, 1), (256, 256), density=0.02, exposure=0.5, seed=n) for n in (0, 1)
    )
    pair = as_bytes(kept / 2 + np.stack([lost[0], lost[1, ::-1]]) / 2)
    assert share_right(bm.estimate(*pair, preset="motion", block=32), (7, 1)) == 1


def test_what_comes_into_view_is_no_change_of_exposure():
    frames = scene(pan=(5, 2))
    frames[1, :, :60] = 240
    watched, plain = (bm.estimate(*frames, preset="motion", any_exposure=on) for on in (True, False))
    assert np.array_equal(watched.vectors, plain.vectors)


def test_only_the_predictive_method_watches_exposure():
    assert not bm.estimate(GROUND, GROUND, preset="motion", method="diamond").settings.any_exposure
    with pytest.raises(bm.SettingsError, match="any_exposure does not apply"):
        bm.estimate(GROUND, GROUND, method="exact", any_exposure=True)


@pytest.mark.parametrize("method", ["predictive", "exact", "diamond", "umh", "patchmatch", "flat", "pca"])
def test_zncc_sees_past_uneven_light(method):
    ground = GROUND[:128, :160]
    current = as_bytes(np.roll(ground, (1, -2), (0, 1)) * np.linspace(0.3, 0.9, 160) + 20)
    field = bm.estimate(current, ground, method=method, cost="zncc", radius=6)
    assert share_right(field, (2, -1)) == 1
    assert np.array_equal(field.costs * 2**20, naive.costs_of(current, [ground], field))


@pytest.mark.parametrize("settings", [{"preset": "motion"}, {"preset": "fast", "skip_still": True}])
def test_offset_gain_and_depth_change_no_verdict(settings):
    dim = noisy(scene(side=64, step=(21, -13)) / 4, 1)[::-1]
    usual = bm.estimate(*dim, **settings)
    assert (usual.confidence >= 0.25).mean() > 0.8
    for other in (dim * 3 + 9, dim + np.uint16(10000), dim * np.uint16(257), dim * np.uint16(16) + 40000):
        field = bm.estimate(*other, **settings)
        assert (field.vectors == usual.vectors).all(axis=-1).mean() > 0.9
        assert np.median(abs(field.confidence - usual.confidence)) < 0.01
