import numpy as np
import pytest
from skimage import data

import blockmatch as bm
from tests.clips import texture
from tests.scenes import SAMPLE, as_bytes, cells, noisy, photons, two_shots, view

PHOTO, OTHER = data.camera(), data.astronaut()[..., 1]


def cuts(source, **settings):
    return [step.index for step in bm.predict(source, **{"preset": "fast"} | settings) if step.cut]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"method": "exact", "radius": "full"},
        {"radius": 0},
        {"refs": 3},
        {"direction": "both"},
        {"forecast": True},
    ],
    ids=str,
)
def test_the_first_frame_of_a_new_shot_is_flagged(settings):
    assert cuts(two_shots(), **settings) == [5]


def test_a_cut_lies_between_a_frame_and_its_nearest_reference():
    assert cuts(two_shots(), direction="next") == [4]
    assert cuts(two_shots(), fixed_frame=0) == [5, 6, 7, 8, 9]
    assert cuts([PHOTO, OTHER, PHOTO], refs=2) == [1, 2]


@pytest.mark.parametrize("shape", [(48, 64), (240, 320), (20, 600)])
@pytest.mark.parametrize("depth", [8, 16])
def test_size_and_depth_do_not_matter(shape, depth):
    frames = two_shots(*shape)
    assert cuts(frames if depth == 8 else frames * np.uint16(257)) == [5]


def test_the_sample_has_one_cut():
    assert cuts(SAMPLE) == [28]


@pytest.mark.parametrize(
    "picture", [PHOTO, data.gravel(), texture(512, 512)], ids=["photo", "gravel", "texture"]
)
def test_a_pan_far_past_the_radius_is_no_cut(picture):
    assert (
        cuts([picture[y : y + 200, x : x + 300] for x, y in ((0, 100), (70, 110), (145, 90))], radius=4) == []
    )


def test_exposure_noise_and_blank_frames_are_no_cuts():
    assert cuts([PHOTO, as_bytes(PHOTO * 0.4), as_bytes(PHOTO * 0.7 + 70)]) == []
    assert cuts(noisy(np.full((4, 72, 100), 90), 8)) == []
    assert cuts([np.full((32, 32), level, np.uint8) for level in (100, 116, 116)]) == []


def test_cuts_to_and_from_black_count():
    assert cuts([PHOTO, np.zeros_like(PHOTO), PHOTO]) == [1, 2]


@pytest.mark.parametrize("bars", [((90, 90), (0, 0)), ((0, 0), (200, 200))])
def test_bars_do_not_hide_a_cut(bars):
    assert cuts([np.pad(picture // 3 + 120, bars, constant_values=16) for picture in (PHOTO, OTHER)]) == [1]


@pytest.mark.parametrize("shape", [(48, 64), (128, 256), (500, 500)])
def test_strong_noise_is_no_cut(shape):
    assert cuts(np.random.default_rng(0).integers(0, 256, (3, *shape), np.uint8)) == []


def test_a_photon_or_so_a_pixel_is_no_cut_until_the_specimen_changes():
    pictures = [0.5 + 2 * cells(shift, seed=seed) for shift, seed in ((0, 0), (1, 0), (2, 0), (2, 1))]
    assert cuts(photons(pictures) * np.uint16(300)) == [3]


@pytest.mark.parametrize(("shift", "degrees"), [(120, 0), (-120j, 0), (5, 25)])
def test_a_long_shift_or_a_turn_is_no_cut(shift, degrees):
    assert cuts([as_bytes(view(PHOTO, -shift / 2)), as_bytes(view(PHOTO, shift / 2, degrees))]) == []


def test_a_caption_does_not_hide_a_cut():
    frames = np.stack([PHOTO, OTHER])
    frames[:, 420:] = 30
    frames[:, 450:480, 40:470] = 255 * (texture(30, 430) > 140)
    assert cuts(frames) == [1]


def test_only_what_is_under_the_mask_can_cut():
    frames, left = np.stack([PHOTO, PHOTO]), np.indices(PHOTO.shape)[1] < 130
    frames[1][left] = OTHER[left]
    assert (cuts(frames, mask=left), cuts(frames, mask=~left)) == ([1], [])
    frames[1] = np.where(left, PHOTO, OTHER)
    assert (cuts(frames, mask=left), cuts(frames, mask=~left)) == ([], [1])


@pytest.mark.parametrize("name", ["logo_444.y4m", "vfr_3026x1386.mp4"])
def test_a_real_glint_or_scroll_is_no_cut(corpus, name):
    assert cuts(corpus / "formats" / name, frames=(0, 12)) == []


def test_a_blurred_lunge_at_half_rate_is_no_cut(corpus):
    assert cuts(corpus / "clips" / "cockatoo_720p.mp4", frames=(150, 165), every=2, resize=640) == []


def test_real_cuts_are_found(corpus):
    found = cuts(corpus / "clips" / "classic_mix_qcif.264", frames=(0, 60))
    assert found == [1, 2, 4, 6, 9, 12, 16, 20, 25, 30, 36, 42, 49, 56]


@pytest.mark.parametrize(
    ("name", "frames"),
    [("foreman_cif.264", (170, 230)), ("cockatoo_720p.mp4", (150, 165)), ("car_detection.mp4", (55, 115))],
)
def test_real_fast_motion_is_no_cut(corpus, name, frames):
    assert cuts(corpus / "clips" / name, frames=frames) == []
