import numpy as np
import pytest
import tifffile
from blockmatch_cli.main import main
from scipy import ndimage

import blockmatch as bm
from tests.clips import moving_texture, texture, write_clip

CLEAN = moving_texture(9, 96, 128)


def noisy(clean, sigma, seed=0, peak=255):
    return np.random.default_rng(seed).normal(clean, sigma).round().clip(0, peak).astype(clean.dtype)


def denoised(source, *arguments, **options):
    return np.stack(list(bm.denoise(source, *arguments, **options)))


def error(made, clean):
    return np.sqrt(np.mean((made.astype(float) - clean) ** 2))


def estimated(source, **options):
    list(video := bm.denoise(source, **options))
    (line,) = video.summary
    return float(line.split()[3])


@pytest.mark.parametrize("sigma", [3, 10, 25])
def test_noise_is_measured_and_removed(sigma):
    source = noisy(CLEAN, sigma)
    assert estimated(source) == pytest.approx(sigma, rel=0.08)
    assert error(denoised(source), CLEAN) < 0.4 * sigma


def test_fine_detail_that_moves_is_not_noise():
    sand = np.random.default_rng(0).integers(30, 220, (64, 96), np.uint8)
    for step in (0, 2):
        clean = np.stack([np.roll(sand, step * index, 1) for index in range(5)])
        assert np.array_equal(denoised(clean), clean)


def test_a_clean_clip_barely_changes():
    picture = texture(96, 128).astype(float)
    clean = np.stack([ndimage.shift(picture, (0.3 * t, 0.7 * t), mode="grid-wrap") for t in range(6)])
    clean = clean.round().astype(np.uint8)
    assert error(denoised(clean), clean) < 0.5


@pytest.mark.parametrize("sigma", [None, 10])
def test_nothing_crosses_a_cut(sigma):
    shots = [noisy(moving_texture(4, 96, 128, seed=seed), 10, seed) for seed in (1, 2)]
    apart = np.concatenate([denoised(shot, sigma) for shot in shots])
    assert np.array_equal(denoised(np.concatenate(shots), sigma), apart)


def test_a_passing_object_leaves_no_ghost():
    clean = np.repeat(CLEAN[:1] // 2, 9, axis=0)
    clean[4, 40:52, 60:72] += 40
    bias = (denoised(noisy(clean, 10)) - clean.astype(float))[:, 40:52, 60:72].mean(axis=(1, 2))
    assert np.abs(bias).max() < 2


def test_a_fade_keeps_each_frames_brightness():
    clean = (CLEAN * np.linspace(0.9, 0.7, 9)[:, None, None]).round().astype(np.uint8) + 30
    assert np.abs((denoised(noisy(clean, 15)) - clean.astype(float)).mean(axis=(1, 2))).max() < 0.4


def test_repeated_frames_are_not_taken_for_fresh_samples():
    doubled = np.repeat(CLEAN, 2, axis=0)
    assert error(denoised(np.repeat(noisy(CLEAN, 10), 2, axis=0)), doubled) < 4


def test_photon_noise_follows_the_brightness():
    light = np.where(CLEAN > 125, 900.0, 9.0)
    light = ndimage.gaussian_filter(np.kron(light[:1, :24, :32], np.ones((9, 8, 8))), (0, 2, 2))
    made = denoised(np.random.default_rng(0).poisson(light).astype(np.uint16) + 100) - 100.0
    for part in (light < 10, light > 890):
        assert error(made[part], light[part]) < 0.4 * np.sqrt(light[part].mean())


def test_blotchy_noise():
    blotches = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 20, CLEAN.shape), (0, 0.8, 0.8))
    assert (
        error(denoised((CLEAN + blotches).round().clip(0, 255).astype(np.uint8)), CLEAN)
        < 0.6 * blotches.std()
    )


@pytest.mark.parametrize(
    ("pixel_format", "down", "across"),
    [("yuv420p", 2, 2), ("yuv422p10le", 1, 2), ("yuv411p", 1, 4), ("yuv444p16le", 1, 1)],
)
def test_colour_at_any_depth(tmp_path, pixel_format, down, across):
    scale = {"10le": 4, "16le": 256}.get(pixel_format[-4:], 1)
    luma = moving_texture(6, 75, 101, (4, -2)).astype(np.uint8 if scale == 1 else np.uint16) * scale
    clean = luma, luma[:, ::down, ::across], 255 * scale - luma[:, ::down, ::across]
    planes = [noisy(plane, 8 * scale, seed, 256 * scale - 1) for seed, plane in enumerate(clean)]
    path = write_clip(tmp_path / "a.nut", list(zip(*planes, strict=True)), pixel_format=pixel_format)
    made = zip(*(frame.planes() for frame in bm.denoise(path).frames()), strict=True)
    for result, plane in zip(made, clean, strict=True):
        assert error(np.stack(result), plane) < 4.5 * scale


def test_rgb_is_denoised_and_alpha_is_not():
    clean = np.stack([CLEAN, 255 - CLEAN, CLEAN // 2 + 60, CLEAN], axis=-1)
    made = denoised(source := noisy(clean, 10), 10)
    assert error(made[..., :3], clean[..., :3]) < 3.5
    assert np.array_equal(made[..., 3], source[..., 3])


def test_grey_stored_as_rgb():
    assert error(denoised(np.stack([noisy(CLEAN, 10)] * 3, axis=-1), 10), CLEAN[..., None]) < 3.5


def test_each_channel_of_a_stack_has_its_own_noise(tmp_path):
    clean = CLEAN.astype(np.uint16) * 10 + 1000
    stack = np.stack([clean, noisy(clean, 200, peak=9999)], axis=1)
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": "TCYX"})
    made = denoised(tmp_path / "a.tif", channel=0)
    assert error(made[:, 0], clean) < 2
    assert error(made[:, 1], clean) < 70


def test_sigma_is_in_the_sources_own_units():
    clean = CLEAN * np.float32(0.02) - 1
    source = np.random.default_rng(0).normal(clean, 0.2).astype(np.float32)
    assert estimated(source) == pytest.approx(0.2, rel=0.08)
    assert error(denoised(source, 0.2), clean) < 0.07
    assert error(denoised(source, 0), source) < 1e-3


def test_a_mask_says_where_to_measure():
    mask = np.indices(CLEAN.shape[1:])[1] >= 64
    source = np.where(mask, noisy(CLEAN, 12), noisy(CLEAN, 3))
    assert estimated(source, mask=mask) == pytest.approx(12, rel=0.1)


@pytest.mark.parametrize("shape", [(1, 40, 50), (2, 40, 50), (3, 1, 1), (3, 5, 70), (3, 70, 5), (4, 17, 59)])
def test_short_and_tiny_clips(shape):
    clean = np.full(shape, 100, np.uint8)
    assert np.array_equal(denoised(list(clean)), clean)
    source = noisy(clean, 10)
    assert error(denoised(list(source)), 100) <= error(source, 100) * (0.5 if shape[1] > 8 < shape[2] else 1)


def test_threads_change_nothing():
    source = noisy(moving_texture(14), 10)
    assert np.array_equal(denoised(source, threads=1), denoised(source, threads=5))


@pytest.mark.parametrize("sigma", [-1, float("nan"), float("inf"), 256, "10", True])
def test_an_impossible_sigma_is_refused(sigma, tmp_path):
    with pytest.raises(bm.SettingsError, match="sigma must be"):
        bm.denoise(CLEAN, sigma).save(tmp_path / "a.mkv")
    assert not list(tmp_path.iterdir())


def test_the_command(tmp_path, capsys):
    np.save(source := tmp_path / "in.npy", noisy(CLEAN, 10))
    for sigma, options in ((None, []), (7, ["--sigma", "7", "--overwrite"])):
        assert main(["denoise", str(source), "-o", str(tmp_path / "out.npy"), *options]) == 0
        assert ("Estimated noise: sigma" in capsys.readouterr().out) == (sigma is None)
        assert np.array_equal(np.load(tmp_path / "out.npy"), denoised(source, sigma))


def test_a_lone_page_of_print_is_not_noise():
    page = np.full((128, 160), 240, np.uint8)
    page[16:64, 16:144] = np.kron(np.random.default_rng(0).integers(0, 2, (24, 64)) * 240, np.ones((2, 2)))
    assert error(denoised([page]), page) < 1
