import cv2
import numpy as np
import pytest
from pytest import approx

import blockmatch as bm
from blockmatch.render.glance import Glance
from blockmatch.scanning import pairs
from tests.scanning.scenes import filmed

REACH = np.sqrt((1 + (180 / 320) ** 2) / 12)


def row_of(clip, **options):
    (row,) = bm.scan(clip, **options)
    assert row["error"] is None
    return row


@pytest.mark.parametrize(
    ("motion", "label"),
    [
        ({}, "still"),
        ({"pan": 0.003}, "still"),
        ({"pan": 0.01}, "pan"),
        ({"pan": -1.2}, "pan"),
        ({"tilt": 0.1}, "tilt"),
        ({"zoom": 0.2}, "zoom"),
        ({"zoom": -0.05}, "zoom"),
        ({"roll": 0.3}, "roll"),
        ({"pan": 0.1, "tilt": 0.1}, "mixed"),
        ({"roll": 0.2, "zoom": 0.2}, "mixed"),
    ],
)
def test_a_camera_over_a_still_picture(motion, label):
    row = row_of(filmed(**motion))
    moves = {
        name: motion.get(name, 0) * (REACH if name in ("zoom", "roll") else 1)
        for name in ("pan", "tilt", "zoom", "roll")
    }
    assert (row["label"], row["cuts"], row["frames"], row["duration"], row["measured"]) == (
        label,
        0,
        40,
        1.6,
        1,
    )
    assert {name: row[name] for name in moves} == approx(moves, rel=0.1, abs=0.001)
    assert row["camera_speed"] == approx(np.linalg.norm(list(moves.values())), rel=0.1, abs=0.001)
    assert row["subject_motion"] < 0.0005 and row["shake"] < 0.005


def test_shake_is_handheld_unless_a_move_outweighs_it():
    assert row_of(filmed(shake=1))["label"] == "handheld"
    assert row_of(filmed(shake=2, pan=0.05))["label"] == "handheld"
    assert row_of(filmed(shake=0.3, pan=0.4))["label"] == "pan"


def test_a_pan_that_starts_and_stops_is_a_pan():
    assert row_of(filmed(pan=0.4)[[0] * 10 + list(range(6)) + [5] * 10])["label"] == "pan"


@pytest.mark.parametrize("scene", [{}, {"plain": True}, {"pan": 0.1}])
def test_a_subject(scene):
    row, speed = row_of(filmed(subject=0.25, **scene)), 0.25 + scene.get("pan", 0)
    assert row["label"] == ("pan" if "pan" in scene else "still")
    assert row["subject_motion"] == approx(speed * 64**2 / (320 * 180), rel=0.7)  # whole blocks count


@pytest.mark.parametrize("options", [{"resize": 160}, {"every": 2}])
def test_size_and_rate_change_little(options):
    clip = filmed(pan=0.1, subject=0.2, shake=1.5, count=41)
    whole, less = row_of(clip), row_of(clip, **options)
    for name in ("camera_speed", "subject_motion", "shake"):
        assert less[name] == approx(whole[name], rel=0.15)
    assert less["label"] == whole["label"]


def test_what_crosses_in_front_is_not_the_camera():
    """The ground has only edges, and the things that cross it have all the corners."""
    clip, (ys, xs) = filmed(pan=0.3, count=15), np.mgrid[:180, :320]
    ground = cv2.GaussianBlur((xs + np.where(xs < 160, ys, -ys)) // 24 % 2 * 120.0 + 60, (0, 0), 1)
    is_ground = (abs(xs - 160) > 100) | (abs(ys - 90) > 28)
    row = row_of(np.where(is_ground, ground.astype(np.uint8), clip))
    assert row["label"] == "still"


@pytest.mark.parametrize("sky", [0, 95])
def test_a_letterbox_does_not_hold_the_camera_still(sky):
    clip = filmed(tilt=0.2, count=15)
    clip[:] = 128 + (clip - 128.0) * np.clip((np.arange(180)[:, None] - sky) / 20, 0.04, 0.6)
    clip[:, :23] = clip[:, -23:] = 16
    assert row_of(clip)["tilt"] == approx(0.2, rel=0.05)


@pytest.mark.parametrize("bars", [0, 23])
def test_a_caption_does_not_hold_a_plain_picture_still(bars):
    clip = filmed(pan=0.2, count=15)
    clip[:] = 128 + (clip - 128.0) * np.clip((np.arange(180)[:, None] - 95) / 20, 0.04, 0.6)
    clip[:, :bars] = clip[:, 180 - bars :] = 16
    for frame in clip:
        cv2.putText(frame, "a caption here", (80, 60), 0, 0.6, 255, 2)
    assert row_of(clip)["pan"] == approx(0.2, rel=0.05)


@pytest.mark.parametrize("pan", [0, 0.05])
def test_a_subject_that_fills_most_of_the_picture_is_not_the_camera(pan):
    clip = filmed(pan=pan, count=15)
    clip[:, 30:, 45:275] = filmed(tilt=0.15, count=15, seed=1)[:, 30:, 45:275]
    row = row_of(clip)
    assert (row["pan"], row["tilt"]) == approx((pan, 0), abs=0.005)
    assert row["subject_share"] == approx(0.6, abs=0.1)


def test_short_shots_read_alike_at_half_the_rate():
    shots = [filmed(pan=0.1, shake=1, seed=seed, count=5) for seed in range(4)]
    clip = np.concatenate([*shots, filmed(pan=1.5, seed=9, count=2)])
    whole, half = row_of(clip), row_of(clip, every=2)
    for name in ("camera_speed", "shake"):
        assert half[name] == approx(whole[name], rel=0.05)


def test_a_dim_noisy_stack_is_measured():
    counts = np.random.default_rng(0).poisson(filmed(pan=0.1) / 16).astype(np.uint16) + 100
    row = row_of(counts)
    assert (row["label"], row["cuts"], row["pan"]) == ("pan", 0, approx(0.1, rel=0.15))
    assert row["subject_motion"] < 0.002


@pytest.mark.parametrize(
    "clip",
    [
        np.random.default_rng(0).integers(0, 256, (9, 90, 160), np.uint8),
        np.zeros((9, 90, 160), np.uint8),
        filmed(count=1),
    ],
    ids=["noise", "blank", "one frame"],
)
def test_what_cannot_be_measured_is_unknown(clip):
    row = row_of(clip)
    assert (row["label"], row["camera_speed"], row["subject_motion"], row["shake"]) == (
        "unknown",
        None,
        None,
        None,
    )


def test_a_mask_hides_a_subject():
    mask = np.ones((180, 320), bool)
    mask[50:134] = False
    assert row_of(filmed(subject=0.25), mask=mask)["subject_motion"] == 0


def test_a_cut_that_thumbnails_miss_is_found_on_the_frames(monkeypatch):
    monkeypatch.setattr(Glance, "looks_like_cut", lambda _: False)
    monkeypatch.setattr(pairs, "_interrupts", lambda *_: False)
    assert row_of(np.concatenate([filmed(count=5), filmed(seed=1, count=6)]))["cut_frames"] == [5]


def test_shots():
    parts = (
        filmed(pan=0.2, count=15),
        filmed(seed=1, count=1),
        filmed(seed=2, count=13),
        filmed(tilt=0.2, seed=3, count=20),
    )
    clip = np.concatenate(parts)
    shots = bm.scan(clip, shots=True)
    columns = "shot", "first_frame", "last_frame", "frames", "label"
    assert [tuple(map(row.get, columns)) for row in shots] == [
        (0, 0, 14, 15, "pan"), (1, 15, 15, 1, "unknown"), (2, 16, 28, 13, "still"), (3, 29, 48, 20, "tilt"),
    ]  # fmt: skip
    assert (shots[2]["start"], shots[2]["end"], shots[2]["duration"]) == (0.64, 1.16, 0.52)
    row = row_of(clip)
    assert (row["cuts"], row["cut_frames"], row["label"]) == (3, [15, 16, 29], "mixed")
    assert row_of(np.concatenate([parts[0][:1], parts[1], parts[0][2:]]))["cut_frames"] == [1, 2]
