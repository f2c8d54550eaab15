import dataclasses

import numpy as np
import pytest

import blockmatch as bm
from blockmatch.motion.forecast import carry_on
from tests.clips import moving_texture, texture
from tests.scenes import SAMPLE, scene


@pytest.mark.parametrize("settings", [{}, {"method": "srs12", "cost": "ssd"}, {"skip_still": True}], ids=str)
def test_the_real_frame_cannot_affect_its_forecast(settings):
    frames = scene(5, pan=(1.5, 0), side=60, step=(-4, 3))
    altered = frames.copy()
    altered[3:] = texture(192, 256, seed=5)
    real, other = (list(bm.predict(clip, forecast=True, **settings))[1] for clip in (frames, altered))
    assert real.index == other.index == 3
    assert np.array_equal(real.predicted, other.predicted)
    assert np.array_equal(real.field.vectors, other.field.vectors)
    assert np.array_equal(real.field.confidence, other.field.confidence)
    assert real.psnr > other.psnr + 5


def test_steady_motion_is_forecast_exactly_from_the_third_frame():
    frames = moving_texture(4)
    steps = list(bm.predict(frames, forecast=True))
    assert [step.index for step in steps] == [2, 3]
    for step in steps:
        assert np.array_equal(step.predicted[16:48, 16:80], step.frame[16:48, 16:80])
        assert np.array_equal(step.predicted, bm.compensate(frames[step.index - 1], step.field))


def test_vectors_travel_with_the_picture():
    still = texture(64, 160)
    vectors = np.full((4, 10, 2), (-32, 0), np.float32)  # a pan of two blocks to the right
    vectors[:, 3, 1] = 1  # in which one column also rises
    field = dataclasses.replace(bm.estimate(still, still, preset="fast"), vectors=vectors)
    assert np.array_equal(carry_on(field).vectors, np.roll(vectors, 2, axis=1))


def test_the_frame_after_a_cut_is_forecast_to_stay_still():
    (step,) = bm.predict(SAMPLE, forecast=True, frames=(27, 30))
    assert step.mse == step.still_mse


@pytest.mark.parametrize(("name", "first"), [("foreman_cif.264", 170), ("mobile_cif.264", 0)])
def test_real_forecasts_beat_repeating_the_last_frame_by_3_db(corpus, name, first):
    steps = list(bm.predict(corpus / "clips" / name, forecast=True, frames=(first, first + 30)))
    assert sum(step.still_mse for step in steps) > 2 * sum(step.mse for step in steps)
