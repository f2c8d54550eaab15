import base64
import io
from fractions import Fraction

import numpy as np
import pytest
from PIL import Image

import blockmatch as bm
from blockmatch.io.clip import open_clip
from blockmatch.io.frame import HLG, LIMITED_RANGE, PQ, Colour
from blockmatch.io.write.encoder import LOSSLESS, Encoder, Stamp, planar_frame
from blockmatch.io.write.predicted_video import PredictedVideo
from blockmatch.sweeping.pictures import picture_set
from tests.clips import moving_texture, read_clip, write_clip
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


def hdr_clip(path, transfer, rgb):
    """Of one colour, given as BT.2020 signals from 0 to 1."""
    luma = np.dot(rgb, (0.2627, 0.678, 0.0593))
    levels = 64 + 876 * luma, 512 + 896 * (rgb[2] - luma) / 1.8814, 512 + 896 * (rgb[0] - luma) / 1.4746
    planes = [np.full((32, 48), round(level), np.uint16) for level in levels]
    with Encoder(path, LOSSLESS[".mkv"], Fraction(25)) as encoder:
        colour = Colour(LIMITED_RANGE, 9, 9, transfer)
        for number in range(2):
            encoder.write(
                planar_frame(planes, 10, colour), Stamp(number, number / 25, 0.04, Fraction(1), colour)
            )
    return path


# BT.2408's signals for a grey card; and BT.709's red at 100 cd/m², which is 62.7, 6.9 and 1.6 in BT.2020.
@pytest.mark.parametrize(
    ("transfer", "signal", "shown"),
    [(PQ, [0.38] * 3, [118] * 3), (HLG, [0.38] * 3, [118] * 3), (PQ, [0.4618, 0.2720, 0.1770], [180, 0, 0]),
     (PQ, [1, 1, 1], [254] * 3), (HLG, [0, 0, 0], [0] * 3)],
)  # fmt: skip
def test_hdr_is_tone_mapped_wherever_its_tags_are_lost(tmp_path, transfer, signal, shown):
    clip = hdr_clip(tmp_path / "hdr.mkv", transfer, signal)
    step = next(bm.predict(clip, preset="fast"))
    (png,), (gif,), (video,) = (bm.overlay(clip, tmp_path / f"a.{each}") for each in ("png", "gif", "mp4"))
    with open_clip(clip) as frames, PredictedVideo(tmp_path / "b.png", frames) as predicted:
        predicted.write(step.source, step.predicted_planes())
    for picture in bm.draw(step), *(Image.open(each).convert("RGB") for each in (png, gif, *predicted.paths)):
        assert abs(np.asarray(picture, int) - shown).max() <= 5
    kept = read_clip(video)[0][1]
    assert kept.colour.transfer == transfer
    assert abs(kept.rgb() - 255 * np.array(signal)).max() <= 4


def test_a_report_shows_a_dim_deep_stack_like_a_bright_one():
    def greys(frames):
        pictures = picture_set([next(bm.predict(frames, method="full", radius=1))], ["full"])
        urls = pictures["real"], *(pictures["predictions"][0][each] for each in ("predicted", "error"))
        return np.array([Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))) for url in urls], int)

    dim, bright = greys(DIM + np.uint16(100)), greys(DIM * np.uint16(900))
    assert (dim.max(axis=(1, 2)) > 100).all()
    assert abs(dim - bright).mean() < 1
