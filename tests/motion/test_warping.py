import numpy as np
import pytest

import blockmatch as bm
from blockmatch.motion.warping import warp_plane
from tests.clips import moving_texture, texture


def cubic_warp(plane, flow, sharpness=0.5):
    def weight(gap):
        near, far = (
            np.polyval([2 - sharpness, sharpness - 3, 0, 1], abs(gap)),
            np.polyval([-1, 5, -8, 4], abs(gap)),
        )
        return np.where(abs(gap) < 1, near, sharpness * far)

    (height, width), (y, x) = plane.shape, np.indices(plane.shape)
    x, y = (x + flow[..., 0]).clip(0, width - 1), (y + flow[..., 1]).clip(0, height - 1)
    total = 0
    for down, across in np.ndindex(4, 4):
        row, col = y.astype(int) + down - 1, x.astype(int) + across - 1
        total += weight(y - row) * weight(x - col) * plane[row.clip(0, height - 1), col.clip(0, width - 1)]
    return total


def flow_of(matrix, shape):
    y, x = np.indices(shape)
    return np.stack([x, y, np.ones(shape)], axis=-1) @ (matrix - np.eye(2, 3)).T


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32, np.int16, np.float64])
@pytest.mark.parametrize("seed", range(6))
def test_warp_matches_the_formula(dtype, seed):
    random = np.random.default_rng(seed)
    shape = [(1, 1), (2, 70), (40, 3)][seed] if seed < 3 else tuple(random.integers(16, 70, 2))
    plane = random.integers(0, 256, shape).astype(dtype)
    for roughness in (0.01, 5, 1e6):
        flow = (random.normal(0, roughness, (*shape, 2)) + random.normal(0, 2, 2)).astype(np.float32)
        expected, warped = cubic_warp(plane, flow), bm.warp(plane, flow)
        if is_whole := np.issubdtype(dtype, np.integer):
            expected = expected.clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
        assert warped.dtype == dtype
        assert abs(warped - expected).max() < 0.001 + 0.5 * is_whole


@pytest.mark.parametrize("offset", [np.uint8(0), np.int16(-900), np.uint32(3e9), np.float64(-1e9)])
def test_whole_moves_copy_every_channel_exactly(offset):
    frame = np.random.default_rng(0).integers(0, 256, (20, 37, 4), np.uint8) + offset
    assert np.array_equal(bm.warp(frame, np.broadcast_to([3, -2], (20, 37, 2)))[2:, :-3], frame[:-2, 3:])


def test_a_flow_and_a_camera_both_bring_the_second_frame_back():
    first, second = moving_texture(2)
    for motion in (bm.flow(first, second), next(bm.predict([first, second])).camera):
        assert bm.psnr(bm.warp(second, motion)[4:, :-4], first[4:, :-4]) > 40


@pytest.mark.parametrize("steps", [(1, 1), (2, 2), (1, 2), (1, 4)])
def test_subsampled_planes_move_with_the_luma(steps):
    shape, (down, across) = (61, 83), steps
    matrix = np.array([[0.99, -0.05, 2.3], [0.05, 0.99, -1.6]])
    y, x = np.indices(shape)[:, ::down, ::across] + (np.reshape(steps, (2, 1, 1)) - 1) / 2
    ramp, (there_x, there_y) = np.float32(x + 2 * y), np.tensordot(matrix, [x, y, np.ones_like(x)], 1)
    for motion, tolerance in ((matrix, 0.001), (flow_of(matrix, shape), 0.2)):
        assert abs(warp_plane(ramp, motion, shape) - there_x - 2 * there_y)[6:-6, 6:-6].max() < tolerance


def test_fill_and_depth_are_kept_to():
    frame = np.tile(np.uint16([0, 0, 1023, 1023]), (8, 10))
    warped = bm.warp(frame, np.full((8, 40, 2), (2.4, 0)), fill=7, bit_depth=10)
    assert warped.max() == 1023
    assert (warped[:, -2:] == 7).all() and (warped[:, :-2] != 7).all()
    assert np.isnan(bm.warp(frame / 1, np.full((8, 40, 2), (0, -1)), fill=np.nan)).sum() == 40


def test_bad_input_names_its_cause():
    for motion, message in [
        (np.zeros((72, 99, 2)), "for 99x72 frames"),
        (np.zeros((72, 100)), r"shape \(H, W, 2\)"),
        (None, "not NoneType"),
        (np.full((72, 100, 2), np.nan), "unknown"),
    ]:
        with pytest.raises(bm.InputError, match=message):
            bm.warp(texture(), motion)
    with pytest.raises(bm.SettingsError, match="fill"):
        bm.warp(texture(), np.zeros((72, 100, 2)), fill=256)
