"""The kernels of camera motion and cuts against NumPy and SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import interpolate, ndimage

from blockmatch.kernels.flow import align
from blockmatch.kernels.picture import bands, placing, rings, thumbnail
from tests.clips import texture
from tests.scenes import view

sides, seeds = st.integers(1, 90), st.integers(0, 999)


def band(picture):
    return np.pad(picture.astype(np.float32), bands.MARGIN, constant_values=np.nan)


@given(seeds, st.floats(-30, 30), st.floats(-30, 30), st.integers(0, 47), st.integers(0, 39))
def test_a_tile_equals_its_definition(seed, dx, dy, x, y):
    first, second = (band(texture(40, 48, seed + each) - 128.0) for each in (0, 1))
    first[np.random.default_rng(seed).random(first.shape) < 0.02] = np.nan
    (tile,) = align.compare_tiles(
        first, second, np.array([x + 0.5 + (y + 0.5) * 1j]), np.array([dx + dy * 1j])
    )
    ys, xs = np.mgrid[y - 8 : y + 10, x - 8 : x + 10] + bands.MARGIN
    wide = np.pad(second, 64, constant_values=np.nan).astype(float)
    (top, down), (left, across) = divmod(ys[0, 0] + dy, 1), divmod(xs[0, 0] + dx, 1)
    down, across = (each + align.LAG * each * (1 - each) * (1 - 2 * each) for each in (down, across))
    patch = wide[int(top) + 64 :, int(left) + 64 :][:19, :19]
    patch = patch[:, :-1] * (1 - across) + patch[:, 1:] * across
    sides = first[ys, xs].astype(float), patch[:-1] * (1 - down) + patch[1:] * down
    parts = np.array([[each, *np.gradient(each)[::-1]] for each in sides])[..., 1:-1, 1:-1]
    parts = parts[..., ~np.isnan(parts).any(axis=(0, 1))]
    if (count := parts.shape[-1]) < 48:
        assert not tile.any()
        return
    parts[:, 0] -= parts[:, 0].mean(axis=1, keepdims=True)
    norms = np.linalg.norm(parts[:, 0], axis=1)
    (a, ax, ay), (b, bx, by) = parts / norms[:, None, None]
    gx, gy = (ax + bx) / 2, (ay + by) / 2
    shared = ax @ bx, (ax @ by + ay @ bx) / 2, ay @ by
    expected = count, *norms**2 / count, a @ b, gx @ (b - a), gy @ (b - a), *shared, gx @ gx, gx @ gy, gy @ gy
    assert_allclose(tile, expected, rtol=1e-3, atol=1e-3)


@given(seeds, st.floats(-1, 1), st.floats(-1, 1), st.sampled_from([0, -0.6, 0.6]))
def test_settling_finds_a_known_move(seed, dx, dy, degrees):
    picture = ndimage.gaussian_filter(texture(128, 128, seed).astype(float), 1) - 128
    first, second = view(picture, side=96), 0.5 * view(picture, complex(dx, dy), degrees, side=96) + 9
    centres = (np.arange(7.5, 96, 16) + 1j * np.arange(7.5, 96, 16)[:, None]).ravel()
    shift, turn, error, _ = align.settle(
        band(first), band(second), centres, 47.5 + 47.5j, 0j, 0j, 4.0, 1e-3, False, 12, 0.001
    )
    assert shift == pytest.approx(complex(dx, dy), abs=0.02)
    assert turn == pytest.approx(np.exp(1j * np.radians(degrees)) - 1, abs=5e-4)
    assert 0 < error < 0.05


@given(seeds)
def test_the_agreement_and_corrections_of_tiles(seed):
    first = texture(64, 64, seed) - 128.0
    second = ndimage.shift(first, (0.2, -0.3)) + np.random.default_rng(seed).normal(0, 5, first.shape)
    centres = (np.arange(7.5, 64, 16) + 1j * np.arange(7.5, 64, 16)[:, None]).ravel()
    tiles = align.compare_tiles(band(first), band(second), centres, 0 * centres)
    counts, a, b, correlations = tiles.T[:4]
    weights = counts / (np.maximum(a, b) + 50)
    shared = weights @ (np.sqrt(a * b) * correlations)
    support, correlation, share, deviations, _ = align.agreement(tiles, centres, 0.0, 1.0, 2.0, 50.0)
    assert correlation == pytest.approx(shared / np.sqrt(weights @ a * (weights @ b)))
    assert share == pytest.approx(min(1, shared / np.sqrt(weights @ (a - 1) * (weights @ (b - 2)))))
    assert 0.5 < support <= counts @ correlations**3 / 64**2 + 1e-9 < deviations
    for tile, step in zip(tiles, align.corrections(tiles), strict=True):
        xx, xy, yy = tile[align.XX :]
        matrix = [[xx, xy], [xy, yy]] + 0.02 * (xx + yy) * np.eye(2)
        assert_allclose([step.real, step.imag], -np.linalg.solve(matrix, tile[4:6]), atol=1e-6)


def test_peaks_come_highest_first_with_their_signs():
    ys, xs = np.indices((20, 30))
    peaks = (2.0, 4.3 - 3j), (1.5, -9 + 5.4j), (0.5, 0j)
    surface = sum(
        height * np.exp(-(abs(xs - 15 + 1j * (ys - 10) - place) ** 2) / 3) for height, place in peaks
    )
    found = align.highest_peaks(np.fft.ifftshift(surface).astype(np.float32), 4, 0.6)
    assert_allclose(found, peaks[:2], atol=0.1)


@given(st.integers(2, 60), st.integers(2, 60), st.integers(1, 2), seeds)
def test_smoothing(height, width, step, seed):
    frame, taps = random_frame(height, width, seed), np.array([1, 4, 6, 4, 1]) / 16
    expected = ndimage.convolve1d(ndimage.convolve1d(frame.astype(float), taps, axis=0), taps, axis=1)
    assert_allclose(bands.smoothed(frame, step), expected[::step, ::step], rtol=1e-5)


@given(st.integers(5, 40), st.integers(5, 40), seeds)
def test_a_band_and_its_energies(height, width, seed):
    fine = random_frame(height, width, seed).astype(np.float32)
    coarse = fine[::4, ::4].copy()
    lines = interpolate.RegularGridInterpolator(
        (np.arange(0, height, 4), np.arange(0, width, 4)),
        coarse.astype(float),
        bounds_error=False,
        fill_value=None,
    )
    inner = (fine - lines(tuple(np.indices(fine.shape))))[1:-1, 1:-1]
    found = bands.band_of(fine, coarse)
    assert_allclose(found, np.pad(inner, bands.MARGIN + 1, constant_values=np.nan), atol=0.1)
    slopes = np.square(np.gradient(inner)).sum(axis=0)[1:-1, 1:-1]
    assert_allclose(
        bands.band_energies(found), [np.square(inner[1:-1, 1:-1]).mean(), slopes.mean()], rtol=1e-3
    )


@given(st.integers(3, 40), st.integers(3, 40), seeds)
def test_white_noise(height, width, seed):
    frames = random_frame(height, width, seed), random_frame(height, width, seed + 1)
    first, second = (np.diff(np.diff(frame.astype(float), 2, axis=0), 2, axis=1) for frame in frames)
    assert bands.white_noise(*frames) == pytest.approx((first * second).mean() / 36, rel=1e-3, abs=1e4)


def test_only_hot_pixels_are_replaced():
    frame = texture(40, 48).astype(np.uint16)
    assert bands.without_spikes(frame, 100.0) is None
    hot = frame.copy()
    hot[7, 9] = 4000
    frame[7, 9] = max(frame[6, 9], frame[8, 9], frame[7, 8], frame[7, 10])
    assert (bands.without_spikes(hot, 100.0) == frame).all()


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_only_stripes_are_levelled(axis):
    picture = texture(120, 160).astype(np.float32)
    if axis is not None:
        picture += np.expand_dims(np.random.default_rng(0).normal(0, 30, picture.shape[1 - axis]), axis)
    level = bands.without_stripes(picture)
    if axis is None:
        assert level is None
    else:
        assert_allclose(level, picture - picture.mean(axis, keepdims=True), atol=0.1)


def random_frame(height, width, seed):
    frame = np.random.default_rng(seed).integers(0, 65536, (height, width), np.uint16)
    frame.flags.writeable = False
    return frame


@given(sides, sides, st.integers(1, 12), st.integers(1, 12), seeds)
def test_cell_means(height, width, rows, cols, seed):
    def cell(index, count, extent):
        return slice(index * extent // count, max(index * extent // count + 1, (index + 1) * extent // count))

    frame = random_frame(height, width, seed)
    expected = [
        frame[cell(row, rows, height), cell(col, cols, width)].mean() for row, col in np.ndindex(rows, cols)
    ]
    assert_allclose(thumbnail.cell_means(frame, rows, cols).ravel(), expected, rtol=1e-6)


@given(sides, sides, seeds)
def test_least_variance(height, width, seed):
    frames = random_frame(height, width, seed), random_frame(height, width, seed + 1)
    middle = tuple(slice(side // 5, side - side // 5, side // 32 | 1) for side in (height, width))
    assert thumbnail.least_variance(*frames) == pytest.approx(min(frame[middle].var() for frame in frames))


@given(st.integers(6, 30), st.integers(6, 30), seeds)
def test_detail(height, width, seed):
    means = random_frame(height, width, seed).astype(np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(means, (6, 6))
    detail = windows[..., 2:4, 2:4].mean(axis=(2, 3)) - windows.mean(axis=(2, 3))
    levelled, contrast = thumbnail.detail_of(means)
    assert contrast == pytest.approx(np.abs(detail).mean(), rel=1e-3)
    assert_allclose(levelled, 128 + 100 * detail / (np.abs(detail) + contrast), atol=0.51)


@pytest.mark.parametrize(("bar", "other_bar", "depth"), [(0, 0, 0), (3, 0, 0), (3, 5, 4), (9, 9, 9)])
def test_bar_depth(bar, other_bar, depth):
    first, second = (random_frame(9, 9, seed).astype(np.float32) for seed in (0, 1))
    first[:bar], second[:other_bar] = 16, 17
    assert thumbnail.bar_depth(first, second, 2.0) == depth


@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 2), st.sampled_from([16, 32]), seeds)
def test_best_places(height, width, step, across, seed):
    rng = np.random.default_rng(seed)
    picture, patches = (rng.integers(0, 256, shape, np.uint8) for shape in ((height, width), (3, 5, 16)))
    corners, (ys, xs) = rng.integers(0, 30, (3, 2)), step * np.indices((5, 16))
    found = placing.best_places(patches, corners, picture, step, across, 2)
    for patch, (x, y), place in zip(patches.astype(int), corners, found, strict=True):
        cost, dy, dx = min(
            (np.abs(patch - picture[(ys + y + dy) % height, (xs + x + dx) % width]).mean(), dy, dx)
            for dy in range(-2, 3)
            for dx in range(-across, across)
        )
        assert_allclose(place, (dx, dy, cost))


@given(st.floats(-3, 3), st.floats(0.6, 1.6), seeds)
def test_a_turned_band(angle, zoom, seed):
    first, gain, centre = band(texture(30, 40, seed)), zoom * np.exp(1j * angle), 38.3 + 33.1j
    ys, xs = np.indices(first.shape)
    places = centre + gain * (xs + 1j * ys - centre)
    expected = ndimage.map_coordinates(first, [places.imag, places.real], order=1, cval=np.nan)
    found = bands.turned_band(first, gain, centre)
    assert (np.isnan(found) != np.isnan(expected)).mean() < 0.03  # a place may be whole, to within rounding
    assert np.nanmax(np.abs(found - expected)) < 1e-3


@given(st.integers(4, 128), st.integers(4, 128), seeds)
def test_evenness(height, width, seed):
    picture = random_frame(height, width, seed) * np.linspace(0, 1, width) ** 3
    parts = picture[: height // 4 * 4, : width // 4 * 4].reshape(4, height // 4, 4, -1)
    energies = np.square(parts).mean(axis=(1, 3))
    assert bands.evenness(band(picture)) == pytest.approx(
        energies.mean() ** 2 / (energies**2).mean(), rel=1e-3
    )


@given(st.integers(1, 30), st.integers(1, 30), st.integers(1, 3), seeds)
def test_rings(height, width, step, seed):
    rng, (ys, xs) = np.random.default_rng(seed), np.indices((height, width))
    oval, (profile, slopes) = rng.uniform([-5, -5, -0.5, -0.5], [30, 30, 0.5, 0.5]), rng.normal(0, 9, (2, 90))
    plane = rng.normal(0, 9, (height, width)).astype(np.float32)

    def distances(x, y, a, b):
        return np.sqrt((1 + a) * (xs - x) ** 2 + 2 * b * (xs - x) * (ys - y) + (1 - a) * (ys - y) ** 2)

    light = np.interp(distances(*oval), range(90), profile)
    assert_allclose(rings.ring_light(height, width, oval, profile), light, atol=1e-4)
    slope, error = slopes[distances(*oval).astype(int)], plane - light
    changes = [
        slope * (distances(*oval + each) - distances(*oval - each)) / 2e-5 for each in 1e-5 * np.eye(4)
    ]
    terms = np.array([1 + 0 * error, abs(error), error, *changes])[:, ::step, ::step].reshape(7, -1)
    weights = 1 / (1 + error**2 / (16 + slope**2 / 4))[::step, ::step].ravel()
    shares = (1 - abs(distances(*oval)[::step, ::step].ravel() - np.arange(90)[:, None])).clip(0)
    plane[0, 0], weights[0] = np.nan, 0
    sums, products = rings.ring_sums(plane, step, oval, profile, slopes, 4.0, True)
    assert_allclose(sums, shares * weights @ terms.T, rtol=1e-3, atol=1e-2)
    assert_allclose(products, terms[3:] * weights @ terms[2:].T, rtol=1e-3, atol=1e-1)
    assert_allclose(rings.ring_sums(plane, step, oval, profile, slopes, 4.0, False)[0][:, :3], sums[:, :3])


@given(st.integers(1, 40), st.integers(1, 40), seeds)
def test_a_levelled_band(height, width, seed):
    picture = random_frame(height, width, seed) - 3e4
    picture[0, 0] = np.nan
    expected = 128 + 127 * np.nan_to_num(picture / (abs(picture) + 5000))
    assert_allclose(bands.levelled(band(picture), 5000.0), expected, atol=0.51)


@given(st.integers(12, 40), st.integers(12, 40), st.integers(1, 3), seeds)
def test_smoothness(height, width, step, seed):
    plane = ndimage.gaussian_filter(random_frame(height, width, seed).astype(np.float32), 2)
    sample = plane[::step, ::step].astype(float)
    down, across = (np.linalg.qr(np.vander(np.linspace(-1, 1, side), 3))[0] for side in sample.shape)
    bends = ndimage.laplace(plane)[step:-1:step, step:-1:step] / 4
    expected = (
        sample.var(),
        (down @ down.T @ sample @ across @ across.T).var() / sample.var(),
        (plane[:: height - 1, :: width - 1] < sample.mean() - sample.std() / 2).sum(),
        (abs(bends) > 0.05 * sample.std()).sum() / sample.size,
    )
    found = rings.smoothness(plane, step, down.astype(np.float32), across.astype(np.float32), 0.05)
    assert_allclose(found, expected, rtol=1e-3, atol=5e-3)
