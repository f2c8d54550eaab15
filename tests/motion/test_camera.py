import json

import cv2
import numpy as np
import pytest

import blockmatch as bm
from tests.clips import moving_texture, texture
from tests.scenes import SAMPLE, SAMPLE_TRUTH, as_bytes, noisy, scene, two_shots


def camera_of(frames, **settings):
    return next(bm.predict(frames, preset="fast", **settings)).camera


def shift_of(camera):
    return camera.dx, camera.dy


@pytest.mark.parametrize("preset", [None, "fast", "motion"])
def test_the_sample_is_met_within_a_tenth_of_a_pixel_at_every_corner(preset):
    corners = np.array([[0, 639, 0, 639], [0, 0, 359, 359], [1, 1, 1, 1]])
    for step in bm.predict(SAMPLE, preset=preset):
        to_previous = SAMPLE_TRUTH[step.index]["camera"]
        if to_previous is None:
            assert step.camera is None
        else:
            came_from = np.vstack([to_previous @ corners, corners[2]])
            assert np.hypot(*(step.camera.matrix @ came_from - corners[:2])).max() < 0.1


def test_a_large_subject_does_not_sway_the_camera():
    frames = scene(pan=(2, 0), side=122, step=(-5, 3))
    for camera in (camera_of(frames), bm.camera_motion(bm.estimate(frames[1], frames[0]))):
        assert shift_of(camera) == pytest.approx((2, 0), abs=0.1)
        assert camera.residual == pytest.approx(0.3 * np.hypot(7, 3), rel=0.3)
        assert 0.45 < camera.support < 0.75


@pytest.mark.parametrize("pan", [(4, -1), (2.5, 0.5), (-0.25, 0.25), (-1.5, 1.5)])
def test_a_pan_is_camera_motion_only(pan):
    camera = camera_of(scene(pan=pan))
    assert shift_of(camera) == pytest.approx(pan, abs=0.03)
    assert (camera.rotation, camera.zoom) == pytest.approx((0, 1), abs=0.01)
    assert camera.residual < 0.05


def test_a_moving_square_is_subject_motion_only():
    camera = camera_of(scene(side=64, step=(6, 0)))
    assert shift_of(camera) == pytest.approx((0, 0), abs=0.03)
    assert camera.residual > 0.3


def test_a_lone_square_is_followed_and_yet_is_foreground():
    frames = scene(side=64, step=(6, 0), ground=np.full((192, 256), 90))
    step = next(bm.predict(frames, preset="fast"))
    assert shift_of(step.camera) == pytest.approx((6, 0), abs=0.03)
    assert len(step.foreground.boxes) == 1
    assert not bm.camera_motion(step.field).is_known
    assert np.array_equal(list(bm.stabilize(frames)), frames)


def test_a_small_picture_in_a_wide_border_is_followed():
    frames = np.pad(scene(6, pan=(2, -1)), ((0, 0), (90, 90), (130, 130)))
    assert shift_of(camera_of(frames)) == pytest.approx((2, -1), abs=0.1)


def test_rotation_is_clockwise_and_zoom_above_one_enlarges():
    first = texture(192, 256)
    matrix = cv2.getRotationMatrix2D((127.5, 95.5), -1.5, 1.02)  # OpenCV's angle is anticlockwise
    matrix[:, 2] += (3, -1)
    second = cv2.warpAffine(first, matrix, (256, 192), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    for camera in (camera_of([first, second]), bm.camera_motion(bm.estimate(second, first, subpel=4))):
        assert (camera.dx, camera.dy, camera.rotation) == pytest.approx((3, -1, 1.5), abs=0.05)
        assert camera.zoom == pytest.approx(1.02, abs=0.001)
        assert camera.matrix == pytest.approx(matrix, abs=0.15)


@pytest.mark.parametrize(
    "settings",
    [
        {"direction": "next"},
        {"direction": "both"},
        {"refs": 3},
        {"refs": 2, "direction": "next"},
        {"forecast": True},
    ],
    ids=str,
)
def test_the_camera_runs_forwards_in_time_whatever_the_references(settings):
    for step in bm.predict(scene(5, pan=(2.5, -1)), preset="fast", **settings):
        assert shift_of(step.camera) == pytest.approx((2.5, -1), abs=0.05)
        assert shift_of(bm.camera_motion(step.field)) == pytest.approx((2.5, -1), abs=0.5)


def test_against_a_fixed_frame_the_camera_is_the_drift_from_it():
    for step in bm.predict(scene(5, pan=(1.25, 0)), preset="fast", fixed_frame=2):
        assert shift_of(step.camera) == pytest.approx((1.25 * (step.index - 2), 0), abs=0.05)


def test_a_frame_that_returns_is_still_compared_with_the_one_before():
    first, second = scene(pan=(3, 0))
    *_, last = bm.predict([first, second, first], preset="fast", refs=2)
    assert shift_of(last.camera) == pytest.approx((-3, 0), abs=0.05)


def test_noise_exposure_and_depth_change_nothing():
    first, second = scene(pan=(1.5, -2))
    for frames in (noisy([first, second], 5), [first, as_bytes(second * 0.9 + 25)]):
        assert shift_of(camera_of(frames)) == pytest.approx((1.5, -2), abs=0.1)
    assert shift_of(camera_of(np.uint16([first, second]) * 4 + 20_000)) == pytest.approx((1.5, -2), abs=0.05)


def test_there_is_no_camera_across_a_cut():
    assert [step.index for step in bm.predict(two_shots(), preset="fast") if step.camera is None] == [5]


@pytest.mark.parametrize("shape", [(16, 16), (16, 300), (72, 100)])
def test_blank_frames_give_an_unknown_camera(shape):
    frames = np.full((2, *shape), 7, np.uint8)
    for camera in (camera_of(frames), bm.camera_motion(bm.estimate(*frames))):
        assert not camera.is_known
        assert np.isnan([camera.dx, camera.zoom, camera.residual, *camera.matrix.ravel()]).all()
        assert set(json.loads(json.dumps(camera.as_dict())).values()) == {None}


@pytest.mark.parametrize("shape", [(32, 32), (40, 300), (72, 100)])
def test_small_frames_are_enough(shape):
    assert shift_of(camera_of(moving_texture(2, *shape))) == pytest.approx((3, -2), abs=0.1)


def test_only_a_field_is_accepted():
    with pytest.raises(bm.InputError, match="MotionField"):
        bm.camera_motion(np.zeros((4, 4, 2)))


def test_a_fixed_camera_stays_still_while_a_bright_car_changes_the_exposure(corpus):
    steps = bm.predict(corpus / "clips" / "car_detection.mp4", preset="fast", frames=(75, 90))
    assert max(np.hypot(*shift_of(step.camera)) for step in steps) < 0.5
