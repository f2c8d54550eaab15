import json
from pathlib import Path

import numpy as np
import pytest
from blockmatch_cli.main import main
from skimage import data

import blockmatch as bm
from tests.scenes import as_bytes, two_shots

PHOTO, OTHER = data.camera(), data.astronaut()[..., 1]


def pan(picture, count, speed=0.0):
    return np.stack([picture[100:244, round(speed * index) :][:, :256] for index in range(count)]).astype(
        float
    )


def mixed(first, second, start, length):
    shares = ((np.arange(len(first)) - start + 1) / (length + 1)).clip(0, 1)[:, None, None]
    return as_bytes(first * (1 - shares) + second * shares)


@pytest.mark.parametrize("length", [1, 6, 30])
@pytest.mark.parametrize("speed", [0, 0.5])
def test_a_dissolve_is_found(length, speed):
    (found,) = bm.dissolves(mixed(pan(PHOTO, 60, speed), pan(OTHER, 60, speed), 12, length))
    assert found == pytest.approx((12, 11 + length), abs=length / 8)


def test_one_between_fast_pans_is_found():
    ((first, last),) = bm.dissolves(mixed(pan(PHOTO, 50, 5), pan(OTHER, 50, 5), 12, 25))
    assert (first, last) == pytest.approx((12, 36), abs=5)


def test_a_fade_to_black_in_16_bits():
    assert bm.dissolves(mixed(pan(PHOTO, 30), 0, 10, 10) * np.uint16(200)) == [(10, 19)]


def test_one_that_straddles_two_batches_is_found_once():
    assert bm.dissolves(mixed(pan(PHOTO, 420)[..., ::2, ::2], pan(OTHER, 1)[..., ::2, ::2], 378, 12)) == [
        (378, 389)
    ]


def test_cuts_pans_wipes_and_exposure_are_not_dissolves():
    wipe = np.where(np.arange(256) < 13 * np.arange(24)[:, None, None], pan(OTHER, 24), pan(PHOTO, 24))
    dimming = pan(PHOTO, 24) * np.linspace(1, 0.3, 24)[:, None, None]
    for frames in (two_shots(), pan(PHOTO, 24, 11), wipe, dimming, np.zeros((5, 4, 4))):
        assert bm.dissolves(as_bytes(frames)) == []


def test_a_cut_between_shots_of_unlike_contrast_is_no_dissolve():
    assert bm.dissolves(Path(__file__).parents[2] / "samples" / "sample.mp4") == []


def test_predict_lists_them(tmp_path, capsys):
    np.save(clip := tmp_path / "clip.npy", mixed(pan(PHOTO, 12), pan(OTHER, 12), 1, 5))
    arguments = ["predict", str(clip), "--preset", "fast", "--baseline", "none"]
    assert main([*arguments, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["dissolves"] == [[1, 5]]
    assert main(arguments) == 0
    assert "Dissolves over frames: 1-5" in capsys.readouterr().out


def test_a_real_one_is_found_and_fast_motion_is_not(corpus):
    assert bm.dissolves(corpus / "formats" / "multi_video_streams.mp4") == [(150, 178)]
    assert bm.dissolves(corpus / "clips" / "cockatoo_720p.mp4") == []
