import numpy as np
import pytest

import blockmatch as bm
from tests.clips import moving_texture, write_clip
from tests.drawing.test_clips import pictures_of

DIM = moving_texture(4) // np.uint16(8)


@pytest.mark.parametrize("style", ["arrows", "residual", "compare"])
def test_offset_gain_and_depth_do_not_change_the_picture(style):
    stacks = DIM.astype(np.uint8), DIM, DIM + np.uint16(30000), DIM * np.uint16(900), DIM * 0.37 - 5
    first, *others = (
        bm.draw(next(bm.predict(each, radius=1, method="full")), style=style)[15:] for each in stacks
    )
    assert first.min() < 20 and first.max() > 235
    for other in others:
        assert np.mean(abs(other.astype(int) - first) > 2) < 0.03  # a caption's PSNR depends on the peak


def test_a_hot_pixel_or_a_masked_glare_does_not_dim_the_rest():
    frames, mask = DIM.copy(), np.ones(DIM.shape[1:], bool)
    frames[:, 40, 50] = 65535
    assert bm.draw(next(bm.predict(frames, preset="fast"))).mean() > 70
    frames[:, :16], mask[:16] = 50000, False
    assert bm.draw(next(bm.predict(frames, preset="fast", mask=mask)))[16:].mean() > 70


def test_dim_colour_keeps_its_hue():
    tinted = DIM[0][..., None] * np.uint16([6, 3, 1])
    picture = bm.draw(np.zeros((*DIM.shape[1:], 2)), tinted)
    assert abs(picture - tinted * (255 / tinted.max())).mean() < 3


def test_dark_colour_footage_stays_dark(tmp_path):
    step = next(bm.predict(write_clip(tmp_path / "night.mp4", [DIM[0].astype(np.uint8)] * 2), preset="fast"))
    assert np.array_equal(bm.draw(step), step.source.rgb())


def test_one_contrast_holds_along_a_clip_on_any_number_of_threads(tmp_path, monkeypatch):
    monkeypatch.setattr("blockmatch.drawing.clips._OPENING_FRAMES", 3)
    gains = np.array([0, 40, 40, 36, 32, 28, 24, 20, 16, 12], np.uint16)
    fading = DIM[0] * gains[:, None, None] + np.uint16(100)
    one, many = (pictures_of(bm.overlay(fading, tmp_path / str(n), radius=0, threads=n)) for n in (1, 4))
    assert np.array_equal(one, many)
    assert one.max(axis=(1, 2, 3)) == pytest.approx(gains[1:] * 255 / 40, abs=1)
