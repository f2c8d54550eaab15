import dataclasses
import io

import cv2
import numpy as np
import pytest
from PIL import Image

import blockmatch as bm
from blockmatch.drawing.moving import motion_on_screen, with_plain_motion
from blockmatch.pictures.colour_wheel import HUES, motion_colours
from tests.clips import moving_texture, texture
from tests.scenes import noisy

BLACK = np.zeros((72, 100), np.uint8)


def field_of(vectors, shape=(72, 100), confidence=1.0, **settings):
    settings = bm.Settings(**settings)
    grid = (geometry := bm.Grid.of(settings, shape)).shape
    return bm.MotionField(
        np.broadcast_to(np.float32(vectors), (*grid, 2)).copy(), np.zeros(grid, np.int64),
        np.zeros(grid, np.int32), settings, geometry, 8, np.broadcast_to(np.float32(confidence), grid),
    )  # fmt: skip


@pytest.fixture(scope="module")
def step():
    return next(bm.predict(moving_texture(2), method="exact"))


def test_the_wheel_has_middleburys_hues():
    assert len(HUES) == 55
    right, down, left, up, still, half, beyond = motion_colours(
        np.array([(4, 0), (0, 4), (-4, 0), (0, -4), (0, 0), (2, -0.0), (8, 0)], float), 4
    ).tolist()
    assert (right, down, left, up) == ([255, 0, 0], [255, 230, 0], [0, 209, 255], [88, 0, 255])
    assert (still, half, beyond) == ([255, 255, 255], [255, 128, 128], [191, 0, 0])


@pytest.mark.parametrize(("direction", "sign"), [("previous", -1), ("next", 1)])
@pytest.mark.parametrize("way", [(1, 0), (-1, 0), (0, 1), (0, -1), (0.6, -0.8)])
def test_an_arrow_points_the_way_the_content_moves_in_that_ways_colour(way, direction, sign):
    field = field_of(np.multiply(way, 9 * sign), (64, 64), block=64, direction=direction)
    picture = bm.draw(field, np.zeros((64, 64), np.uint8), scale=9)
    ink = np.argwhere(picture.max(axis=-1) > 100)[:, ::-1] - 31.5
    along, across = ink @ way, abs(ink @ (-way[1], way[0]))
    assert along[across > 4].min() > 10  # only the head is wide
    assert along.min() < -28
    expected = 76.5 + 0.7 * motion_colours(np.array(way, float), 1.001)
    assert picture[32, 32] == pytest.approx(expected, abs=10)
    assert len(np.unique(picture.max(axis=-1))) > 4  # anti-aliased


def test_still_and_untrusted_blocks_get_no_arrow():
    assert bm.draw(field_of((-3, 2)), BLACK).any()
    assert not bm.draw(field_of((0, 0)), BLACK).any()
    assert not bm.draw(field_of((-3, 2), confidence=0.1), BLACK).any()


def test_flat_ground_gets_no_arrow():
    frames = np.full((2, 128, 128), 90, np.uint8)
    frames[0, 48:80, 45:77] = frames[1, 48:80, 48:80] = texture(32, 32)
    step = next(bm.predict(frames, method="exact"))
    changed = np.argwhere((bm.draw(step) != step.source.rgb()).any(axis=-1))
    assert changed.min() >= 40 and changed.max() < 88


def test_blurred_motion_gets_arrows_but_a_fade_or_noise_does_not():
    blurred = cv2.GaussianBlur(texture(400, 560) * 1.0, (0, 0), 14)
    blurred = (blurred - blurred.mean()) / blurred.std() * 20 + 128
    step = next(bm.predict(noisy([blurred[:, 40:], blurred[:, :-40]], 3), preset="motion"))
    moving = with_plain_motion(motion_on_screen(step), step)
    assert np.mean(step.field.confidence >= 0.25) < 0.2 and moving.trusted.mean() > 0.7
    assert np.median(moving.motion[moving.trusted], axis=0) == pytest.approx((40, 0), abs=1)
    assert (bm.draw(step) != step.source.rgb()).mean() > 0.03
    for gain in (1, 0.6):
        step = next(bm.predict(noisy([blurred, blurred * gain], 3), preset="motion"))
        moving = motion_on_screen(step)
        assert np.array_equal(with_plain_motion(moving, step).trusted, moving.trusted)


def test_a_flow_draws_like_a_field_and_leaves_out_what_is_unknown():
    flow = np.full((72, 100, 2), (3.0, -2.0))
    flow[:, :20], flow[:, 20:40] = np.nan, 1e10
    colours, arrows = bm.draw(flow, style="color"), bm.draw(flow, BLACK)
    assert (colours[:, :40] == 128).all() and not arrows[:, :30].any()
    assert (colours[:30, 40:] == motion_colours(flow[0, -1], 4)).all()
    assert arrows.reshape(-1, 3).max(axis=0) == pytest.approx(
        bm.draw(field_of((-3, 2)), BLACK).max((0, 1)), abs=9
    )


@pytest.mark.parametrize(
    ("shape", "block"), [((144, 176), 16), ((288, 352), 4), ((1080, 1920), 16), ((2160, 3840), 8)]
)
def test_arrows_are_thinned_and_apart_at_every_size(shape, block):
    picture = bm.draw(field_of((-1, 0), shape, block=block), np.zeros(shape, np.uint8))
    assert 80 < cv2.connectedComponents(np.uint8(picture[..., 0] > 100))[0] < 700


def test_colour_shows_motion_per_frame_whatever_the_reference():
    first, _, third = frames = moving_texture(3)
    frames[1] = texture(seed=5)
    far = list(bm.predict(frames, method="exact", refs=2))[1]
    expected = motion_colours(np.array([3.0, -2.0]), 5)
    assert (bm.draw(far, style="color", scale=5)[24, 40] == expected).all()
    assert (
        bm.draw(bm.estimate(third, [frames[1], first], method="exact"), style="color", scale=5)[24, 40]
        == expected
    ).all()


def test_the_legend_shows_the_scale():
    still = field_of((0, 0), (144, 176))
    four, five = (bm.draw(still, style="color", scale=scale) for scale in (4, 5))
    changed = np.argwhere((four != five).any(axis=-1))
    assert (changed.min(axis=0) > (120, 100)).all()
    assert (four[:90] == 255).all()


@pytest.mark.parametrize(("dtype", "unit"), [(np.uint8, 1), (np.uint16, 256)])
def test_the_residual_is_signed_about_mid_grey(dtype, unit):
    luma = np.full((72, 100), 100 * unit, dtype)
    step = next(bm.predict([luma, luma], preset="fast"))
    predicted = luma.copy()
    predicted[:, :30], predicted[:, 30:60] = 92 * unit, 200 * unit
    picture = bm.draw(dataclasses.replace(step, prediction=predicted), style="residual")
    assert picture[-1, [0, 40, 90], 0].tolist() == [160, 0, 128]


def test_compare_shows_real_predicted_baseline_and_error(step):
    still = next(bm.predict(moving_texture(2), method="exact", radius=0))
    grid = bm.draw(step, style="compare", baseline=still)[..., 0]
    below_captions = grid.reshape(2, 72, 2, 100)[:, 20:]
    assert (below_captions[0, :, 0] == step.frame[20:]).all()
    assert (below_captions[0, :, 1] == step.predicted[20:]).all()
    assert (below_captions[1, :, 0] == still.predicted[20:]).all()
    assert (below_captions[1, :, 1] == bm.draw(step, style="residual")[20:, :, 0]).all()


@pytest.mark.parametrize("style", ["arrows", "color", "residual", "compare"])
def test_tiny_frames_draw(style):
    step = next(bm.predict(moving_texture(2, 16, 16), method="exact"))
    picture = bm.draw(step, style=style)
    assert (picture.shape, picture.dtype) == ((32, 32, 3) if style == "compare" else (16, 16, 3), np.uint8)


def test_drawing_leaves_the_frame_alone(step):
    frame = np.zeros((72, 100, 3), np.uint8)
    assert bm.draw(step.field, frame).any()
    assert not frame.any()


def test_a_field_shows_in_a_notebook(step):
    picture = np.asarray(Image.open(io.BytesIO(step.field._repr_png_())))
    assert picture.shape == (461, 640, 3)
    assert (picture == motion_colours(np.array([3.0, -2.0]), 4)).all(axis=-1).mean() > 0.4


def test_masked_blocks_get_no_arrow_or_colour(step):
    masked = np.indices(step.field.grid.shape)[1] < 3
    step = dataclasses.replace(step, field=dataclasses.replace(step.field, masked=masked))
    assert (bm.draw(step, style="color")[:, :48] == 128).all()
    assert np.unique(np.nonzero(bm.draw(step, BLACK))[1]).min() > 40


def test_misuse_is_named(step):
    for call, cause in [
        (lambda: bm.draw(BLACK, step.field), "a Step or a MotionField first"),
        (lambda: bm.draw(step, style="dots"), "style must be"),
        (lambda: bm.draw(step, scale=float("nan")), "scale must be"),
        (lambda: bm.draw(step.field, style="residual"), "needs a step"),
        (lambda: bm.draw(step.field, BLACK[:50]), "not 100x50"),
        (lambda: bm.draw(step, BLACK, style="color"), "only arrows"),
        (lambda: bm.draw(step, style="compare", baseline=step.field), "same frame"),
        (lambda: bm.draw(field_of((np.nan, 0))), "finite"),
    ]:
        with pytest.raises(bm.BlockmatchError, match=cause):
            call()
