import numpy as np
import pytest

import blockmatch as bm
from tests.scenes import SAMPLE, SAMPLE_TRUTH, noisy, scene, shifted, two_shots


def foreground_of(frames, **settings):
    return next(bm.predict(frames, preset="fast", **settings)).foreground


def overlap(mask, left, top, width, height):
    """Intersection over union with a box."""
    box = np.zeros_like(mask)
    box[top : top + height, left : left + width] = True
    return (mask & box).sum() / (mask | box).sum()


@pytest.mark.parametrize("pan", [(0, 0), (2.5, -1)])
@pytest.mark.parametrize("direction", ["previous", "next"])
def test_a_square_is_found_where_it_is_in_this_frame(pan, direction):
    found = foreground_of(noisy(scene(pan=pan, side=60, step=(-4, 3)), 2), direction=direction)
    truth = (76, 51, 60, 60) if direction == "previous" else (80, 48, 60, 60)
    assert found.mask.dtype == bool
    assert overlap(found.mask, *truth) > 0.75
    assert len(found.boxes) == 1
    assert found.boxes[0] == pytest.approx(truth, abs=10)


def test_a_slow_object_is_found_against_a_still_camera():
    frames = scene()
    frames[1, 48:108, 80:140] = shifted(frames[0], 0.4, 0)[48:108, 80:140]
    assert overlap(foreground_of(noisy(frames, 0.5)).mask, 80, 48, 60, 60) > 0.8


def test_plain_ground_is_not_swept_along():
    (box,) = foreground_of(scene(side=60, step=(4, 0), ground=np.full((192, 256), 40))).boxes
    assert box == pytest.approx((84, 48, 60, 60), abs=8)


def test_two_objects_get_two_boxes_largest_first():
    frames = scene(side=60, step=(4, 0))
    frames[0, 140:170, 200:230] = frames[1, 135:165, 200:230] = frames[0, 50:80, 85:115].copy()
    large, small = foreground_of(frames).boxes
    assert (large.left, large.top, small.left, small.top) == pytest.approx((84, 48, 200, 135), abs=8)


@pytest.mark.parametrize("pan", [(0, 0), (0.5, 0.5), (9, -6)])
def test_a_noisy_pan_has_no_foreground(pan):
    found = foreground_of(noisy(scene(pan=pan), 4))
    assert found.boxes == ()
    assert not found.mask.any()


def test_the_samples_disc_is_found_and_its_zoom_is_not():
    for step in bm.predict(SAMPLE, preset="fast", frames=(24, 32)):
        if disc := SAMPLE_TRUTH[step.index]["object"]:
            assert step.foreground.boxes == (pytest.approx(disc["box"], abs=16),)
        elif not step.cut:
            assert step.foreground.boxes == ()


def test_there_is_no_foreground_across_a_cut():
    assert foreground_of(two_shots()[4:]) is None


def test_deep_and_blank_frames_work():
    assert len(foreground_of(scene(side=60, step=(4, 0)) * np.uint16(200)).boxes) == 1
    assert foreground_of(np.zeros((2, 16, 16), np.uint8)).boxes == ()
