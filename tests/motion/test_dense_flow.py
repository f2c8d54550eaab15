from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from skimage import data

import blockmatch as bm
from blockmatch.motion import flow as growing
from tests.clips import moving_texture, texture
from tests.scenes import noisy, scene, shifted

every_quality = pytest.mark.parametrize("quality", ["fast", "high"])


def errors(flow, truth):
    return np.linalg.norm(flow - truth, axis=-1)


@pytest.mark.parametrize("shape", [(72, 100), (73, 101), (240, 320), (20, 700), (16, 16)])
@every_quality
def test_flow_says_where_pixels_go(shape, quality):
    flow = bm.flow(*moving_texture(2, *shape), quality=quality)
    assert (flow.shape, flow.dtype) == ((*shape, 2), np.float32)
    assert errors(flow, (3, -2)).mean() < 0.05


@pytest.mark.parametrize("shift", [0.25, -0.25, 0.5, -0.5, 1.5, -1.5])
def test_fractions_of_a_pixel_have_no_bias(shift):
    first = texture(150, 200)
    assert np.median(bm.flow(first, shifted(first, shift, -shift)), (0, 1)) == pytest.approx(
        (shift, -shift), abs=0.03
    )


def test_still_and_blank_frames_have_no_flow():
    assert np.abs(bm.flow(texture(), texture())).max() < 1e-3
    assert not bm.flow(np.full((40, 40), 100, np.uint8), np.full((40, 40), 116, np.uint8)).any()


@every_quality
def test_a_long_pan_is_followed_even_out_of_the_frame(quality):
    photo = data.astronaut()
    assert (
        errors(bm.flow(photo[100:400, 110:510], photo[140:440, 20:420], quality=quality), (90, -40)).mean()
        < 0.5
    )


@every_quality
def test_a_small_fast_object_keeps_its_own_flow(quality):
    flow = bm.flow(*scene(pan=(-2, 0), side=48, step=(55, 30)), quality=quality)
    assert errors(flow[56:88, 88:120], (55, 30)).mean() < 0.5
    assert np.median(errors(flow, (-2, 0))) < 0.1


def test_depth_range_and_hot_pixels_hardly_matter():
    frames = noisy(scene(pan=(1.5, -2), side=60, step=(-4, 3)), 2)
    usual, deep = bm.flow(*frames), frames + np.uint16(1000)
    assert errors(bm.flow(*frames * np.uint16(257)), usual).mean() < 0.02
    assert errors(bm.flow(*frames / 255), usual).mean() < 0.02
    assert errors(bm.flow(*frames * np.uint16(4), bit_depth=10), usual).mean() < 0.02
    deep[:, 20, 30] = 65535
    assert np.median(errors(bm.flow(*deep), usual)) < 0.1


@pytest.mark.parametrize(
    "shape", [(1, 1), (1, 40), (40, 1), (2, 3), (10, 10), (15, 33), (25, 24), (130, 131)]
)
@every_quality
def test_any_size_and_content_gives_finite_flow(shape, quality):
    flow = bm.flow(
        *np.random.default_rng(0).integers(0, 2, (2, *shape), np.uint8) * np.uint8(255), quality=quality
    )
    assert flow.shape == (*shape, 2)
    assert np.isfinite(flow).all()


@every_quality
def test_views_and_threads_give_the_same_bytes(quality):
    frames = scene(pan=(1.5, -2), side=60, step=(-4, 3))[:, ::-1, ::-1]
    frames.flags.writeable = False
    expected = bm.flow(*frames.copy(), quality=quality).tobytes()
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(lambda _: bm.flow(*frames, quality=quality).tobytes(), range(6))) == {expected}


def test_high_quality_keeps_to_the_outline_of_an_object():
    frames = noisy(scene(pan=(-2, 1), side=48, step=(7, 5), ground=texture(192, 256) // 4), 1)
    fast, high = (bm.flow(*frames, quality=quality) for quality in ("fast", "high"))
    truth = np.full_like(fast, (-2, 1))
    truth[48:96, 80:128] = 7, 5
    assert errors(high, truth).mean() < 0.6 * errors(fast, truth).mean()


def test_occlusions_are_what_an_object_covers_and_what_leaves_the_frame():
    hidden = bm.occlusions(*noisy(scene(pan=(-4, 0), side=48, step=(8, 0), ground=texture(192, 256) // 4), 1))
    truth = np.zeros_like(hidden)
    truth[:, :4] = truth[48:96, 128:140] = True
    assert (hidden & truth).sum() > 0.8 * (hidden | truth).sum()
    assert not bm.occlusions(*noisy([texture()] * 2, 4)).any()
    assert not bm.occlusions(*np.zeros((2, 1, 1), np.uint8)).any()


def test_masked_and_nan_pixels_have_unknown_flow():
    frames, mask = moving_texture(2).astype(np.float32), np.indices((72, 100))[1] >= 10
    frames[0, 30, 50] = frames[1, 50, 30] = np.nan
    flow = bm.flow(*frames, mask=mask)
    unknown = ~mask | np.isnan(frames[0])
    assert np.array_equal(np.isnan(flow).all(axis=-1), unknown)
    assert errors(flow, (3, -2))[~unknown].mean() < 0.05
    assert not bm.occlusions(*frames, mask=mask)[unknown].any()
    assert (bm.warp(frames[1], flow, fill=-1)[unknown] == -1).all()
    assert bm.draw(flow, frames[0]).shape == (72, 100, 3)


def test_the_radius_limits_the_flow():
    assert np.abs(bm.flow(*moving_texture(2, step=(6, 0)), radius=4)).max() == 4


def test_flow_from_a_field_points_the_same_way_as_its_vectors():
    previous, current = moving_texture(2)
    field = bm.estimate(current, previous, method="exact")
    assert errors(growing.flow_from_field(field, current, previous), (-3, 2)).mean() < 0.05


def test_bad_input_names_its_cause(monkeypatch):
    with pytest.raises(bm.InputError, match="differ in size"):
        bm.flow(texture(), texture(72, 99))
    with pytest.raises(bm.SettingsError, match="direction does not apply"):
        bm.flow(texture(), texture(), direction="next")
    with pytest.raises(bm.SettingsError, match="quality must be one of fast, high"):
        bm.flow(texture(), texture(), quality="best")
    with pytest.raises(bm.LimitError, match="too long"):
        bm.flow(*np.zeros((2, 1, 70_000), np.uint8))
    monkeypatch.setattr("blockmatch.util.memory.available_bytes", lambda: 10**7)
    with pytest.raises(bm.LimitError, match="memory"):
        bm.flow(*np.zeros((2, 2160, 3840), np.uint8))


@pytest.mark.parametrize(("quality", "most"), [("fast", 0.301), ("high", 0.55 * 0.393)])
def test_middlebury_error(corpus, quality, most):
    means = []
    for folder in sorted((corpus / "flow").iterdir()):
        frames = (cv2.imread(str(folder / f"frame{number}.png"))[..., ::-1] for number in (10, 11))
        truth = cv2.readOpticalFlow(str(folder / "flow10.flo"))
        means.append(
            errors(bm.flow(*frames, quality=quality), truth)[np.abs(truth).max(axis=-1) < 1e9].mean()
        )
    assert np.mean(means) < most


@pytest.mark.parametrize(("period", "move"), [(16, (-6.1, -0.5)), (23, (2.9, -7.3)), (11, (-2.9, -2.3))])
@every_quality
def test_a_grid_that_fills_the_frame_is_not_followed_a_period_out(period, move, quality):
    ys, xs = np.indices((240, 320))
    frames = [
        128 + 40 * (np.cos(2 * np.pi * (xs - u) / period) + np.cos(2 * np.pi * (ys - v) / period))
        for u, v in ((0, 0), move)
    ]
    assert errors(bm.flow(*noisy(frames, 1.5), quality=quality), move)[30:-30, 30:-30].max() < 0.5
