"""The kernels of `denoise` against slow, obvious versions."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from scipy.fft import dctn, idctn

from blockmatch.kernels.render.merge import (
    STEPS,
    TAPS,
    Canvas,
    Doubt,
    Motion,
    add_map,
    add_neighbour,
    corner_means,
    finish_merging,
)
from blockmatch.kernels.render.noise_fit import exposure_line, interpolated, split_variances
from blockmatch.kernels.render.shrinkage import WINDOW, mirror_edges, shrink_blocks
from blockmatch.kernels.render.spectra import (
    BAND,
    BAND_SIZES,
    BANDS,
    measure_blocks,
    quiet_blocks,
    ranking_keys,
)
from blockmatch.kernels.render.trails import extend
from blockmatch.render.trails import Match, follow, guide_of
from blockmatch.search.prepared import PreparedFrame
from tests.clips import texture

few = settings(max_examples=15)
seeds, shapes = st.integers(0, 2**32), st.tuples(st.integers(1, 45), st.integers(1, 135))
dtypes = st.sampled_from([np.uint8, np.uint16])
FAR = 80


def random_plane(rng, shape, dtype):
    return PreparedFrame(rng.integers(0, 256, shape).astype(dtype), 8 if dtype == np.uint8 else 16, 16)


def window(plane, top, left, height, width):
    """Beyond the plane, its edge repeats."""
    return np.pad(plane.luma.astype(float), FAR, "edge")[FAR + top :, FAR + left :][:height, :width]


def moved_block(other, motion, top, left, height, width):
    """The block, and the taps that made it."""
    sizes, place = (motion.block_height, motion.block_width), np.array([top, left])
    row, col = np.minimum(place // sizes, np.subtract(motion.vectors.shape[:2], 1))
    steps = np.rint(motion.vectors[row, col, ::-1].astype(float) * sizes * STEPS / 16).astype(int)
    y, x = np.clip(place + steps // STEPS, -24, other.luma.shape)
    down, across = TAPS[steps % STEPS]
    parts = (
        down[i] * across[j] * window(other, y + i - 1, x + j - 1, height, width) for i, j in np.ndindex(4, 4)
    )
    return sum(parts), down, across


def random_motion(rng, other, block):
    grid = -(-other.height // block[0]), -(-other.width // block[1])
    return Motion(other.source(), rng.normal(0, 12, (*grid, 2)).astype(np.float32), *block)


@few
@given(seeds, shapes, dtypes, st.sampled_from([(16, 16), (8, 8), (16, 8), (16, 4), (4, 4)]))
def test_merging(seed, shape, dtype, block):
    rng, canvas = np.random.default_rng(seed), Canvas.of(*shape)
    current, other = random_plane(rng, shape, dtype), random_plane(rng, shape, dtype)
    motion, doubt = random_motion(rng, other, block), Doubt(1.0, 4.0, 2.0)
    noise = rng.uniform(2000, 8000, canvas.map_shape).astype(np.float32)
    merged, totals, squares = canvas.new_plane(), canvas.new_map(1), canvas.new_map(1)
    add_neighbour(canvas, current.source(), motion, doubt, noise, totals, squares, merged)
    finish_merging(canvas, current.source(), totals, merged)

    rows, cols = -(-shape[0] // 4), -(-shape[1] // 4)
    tops, lefts = range(0, shape[0], block[0]), range(0, shape[1], block[1])
    moved = np.block([[moved_block(other, motion, y, x, *block)[0] for x in lefts] for y in tops])
    own = window(current, 0, 0, 4 * rows, 4 * cols)
    change = moved[: 4 * rows, : 4 * cols] - own
    cells = change.reshape(rows, 4, cols, 4)
    errors = np.pad(doubt.fine * (cells**2).mean((1, 3)) + doubt.coarse * cells.mean((1, 3)) ** 2, 1, "edge")
    errors = np.lib.stride_tricks.sliding_window_view(errors, (2, 2)).mean((2, 3))
    trust = 1 / (1 + np.maximum(errors / noise[:, : cols + 1] - doubt.allowance, 0) ** 2)
    weights = ndimage.map_coordinates(trust, (np.indices(own.shape) + 0.5) / 4, order=1)
    expected = (own + weights * change / (1 + weights))[: shape[0], : shape[1]]
    np.testing.assert_allclose(canvas.picture(merged)[:, : shape[1]], expected, atol=0.01)
    np.testing.assert_allclose(squares[:, : cols + 1], 1 + trust**2, atol=1e-4)


@few
@given(seeds, shapes, dtypes | st.just(np.float32))
def test_corner_means(seed, shape, dtype):
    plane, canvas = random_plane(np.random.default_rng(seed), shape, dtype), Canvas.of(*shape)
    corner_means(canvas, plane.source(), means := canvas.new_map(0))
    corners = np.ndindex(len(means), -(-shape[1] // 4) + 1)
    assert all(means[y, x] == window(plane, 4 * y - 4, 4 * x - 4, 8, 8).mean() for y, x in corners)


@few
@given(seeds, shapes)
def test_adding_a_map(seed, shape):
    canvas = Canvas.of(*shape)
    corners = np.random.default_rng(seed).random(canvas.map_shape, np.float32)
    add_map(canvas, corners, plane := canvas.new_plane())
    expected = ndimage.map_coordinates(corners, (np.indices(shape) + 0.5) / 4, order=1)
    np.testing.assert_allclose(canvas.picture(plane)[:, : shape[1]], expected, atol=1e-5)


def slowly_shrunk(plane, pilot, noise, spectrum):
    lead, (height, width) = 4 if pilot is None else 6, plane.shape
    padded, guide = (np.pad(each, 8, "symmetric") for each in (plane, plane if pilot is None else pilot))
    sums, weights = np.zeros(padded.shape), np.zeros(padded.shape)
    for row, top in enumerate(range(8 - lead, 8 + height, 4)):
        for col, left in enumerate(range(8 - lead, 8 + width, 4)):
            block = np.s_[top : top + 8, left : left + 8]
            energy = dctn(guide[block], norm="ortho") ** 2
            variance = noise[min(row, len(noise) - 1), col] * spectrum
            gain = energy > variance if pilot is None else energy / (energy + variance)
            weight = np.outer(WINDOW, WINDOW) / (np.square(gain.astype(float)).sum() + 1e-3)
            sums[block] += weight * idctn(gain * dctn(padded[block], norm="ortho"), norm="ortho")
            weights[block] += weight
    return sums[8:-8, 8:-8] / weights[8:-8, 8:-8]


@few
@given(seeds, shapes)
def test_shrinking(seed, shape):
    rng, canvas = np.random.default_rng(seed), Canvas.of(*shape)
    plane, out, pilot = canvas.new_plane(), canvas.new_plane(), None
    picture, result = (canvas.picture(each)[:, : shape[1]] for each in (plane, out))
    picture[:] = rng.normal(100, 10, shape)
    noise, spectrum = (rng.uniform(5, 15, each).astype(np.float32) for each in (canvas.map_shape, (8, 8)))
    mirror_edges(canvas, plane)
    for has_pilot in (False, True):
        shrink_blocks(canvas, plane, noise, spectrum, has_pilot, out)
        np.testing.assert_allclose(result, slowly_shrunk(picture, pilot, noise, spectrum), atol=0.01)
        mirror_edges(canvas, out)
        pilot = result.copy()


@few
@given(seeds, shapes, dtypes)
def test_block_energies(seed, shape, dtype):
    rng = np.random.default_rng(seed)
    current, other = random_plane(rng, shape, dtype), random_plane(rng, shape, dtype)
    motion, (ys, xs) = random_motion(rng, other, (16, 16)), (rng.integers(0, side, 5) & -8 for side in shape)
    energies = np.empty((5, 2, 2, BANDS), np.float32)
    measure_blocks(current.source(), motion, shape[1], shape[0], xs, ys, energies)
    halves = np.indices((8, 8)).sum(0) % 2
    halves[0, 0] = -1
    for found, y, x in zip(energies, ys, xs, strict=True):
        own, (moved, *taps) = window(current, y, x, 8, 8), moved_block(other, motion, y, x, 8, 8)
        filters = ([np.pad(each, (n, 7 - n)) for n in range(8)] for each in taps)
        passed = np.outer(*(np.square(dctn(each, axes=0, norm="ortho")).sum(1) for each in filters))
        kinds = dctn(own, norm="ortho") ** 2, dctn(own - moved, norm="ortho") ** 2 / (1 + passed)
        expected = [kinds[k][(halves == h) & (b == BAND)].sum() for h, k, b in np.ndindex(found.shape)]
        np.testing.assert_allclose(found.ravel(), expected, rtol=1e-3, atol=0.1)


@few
@given(seeds)
def test_one_half_chooses_the_blocks_for_the_other(seed):
    rng = np.random.default_rng(seed)
    energies = rng.integers(0, 9, (rng.integers(1, 200), 2, 2, BANDS)).astype(np.float32)
    levels = rng.random(len(energies), np.float32) ** 3
    centres, quotas, means = quiet_blocks(energies, levels, np.sort(ranking_keys(energies)))
    bins = ((levels - levels.min()) * 11.99 / (np.ptp(levels) or 1)).astype(int)
    counts, orders = np.bincount(bins), np.argsort((energies.sum(3) @ [1 / 16, 1]).T, kind="stable")
    kept = np.flatnonzero(counts >= min(16, counts.max()))
    assert np.array_equal(quotas, np.ceil(counts[kept] / 4))
    for number, quota, centre, mean in zip(kept, quotas, centres, means, strict=True):
        even, odd = (order[bins[order] == number][:quota] for order in orders)
        assert np.allclose(mean, (energies[odd, 0].mean(0) + energies[even, 1].mean(0)) / BAND_SIZES)
        assert np.isclose(centre, (levels[even].mean() + levels[odd].mean()) / 2)


@few
@given(seeds, st.integers(1, 12))
def test_splitting_variances(seed, bins):
    rng = np.random.default_rng(seed)
    means, counts = rng.uniform(0, 50, (bins, 2, BANDS)), rng.integers(1, 99, bins)
    own, noise, sizes = means[:, 0], means.min(1), BAND_SIZES / BAND_SIZES.sum()
    tiny = 1e-4 * noise.max() + 1e-9
    purity, logs, shares = (noise / (own + tiny)) ** 4 * sizes + 1e-9, np.log(noise + tiny), 0
    for _ in range(2):
        variances = np.average(logs - shares, 1, purity)
        shares = np.average(logs - variances[:, None], 0, purity * counts[:, None])
    variances = np.minimum(variances, (logs + 3 * np.sqrt(2 / np.outer(counts, BAND_SIZES)) - shares).min(1))
    excess = variances - np.average(variances, 0, (purity.sum(1) + 0.01) * counts) - np.log(1.05)
    scale = np.exp(shares) @ sizes
    variances = np.exp(variances - excess.clip(0) * (1 - 2 * purity.sum(1)).clip(0)) * scale
    expected = variances, np.exp(shares) / scale, np.average(variances, 0, counts)
    assert np.allclose(np.hstack(split_variances(means, counts)), np.hstack(expected))


@few
@given(seeds, st.integers(1, 12))
def test_interpolating(seed, count):
    rng = np.random.default_rng(seed)
    places, (knots, values) = rng.uniform(-9, 99, 70).astype(np.float32), rng.uniform(0, 90, (2, count))
    interpolated(places, knots := np.sort(knots), values, out := np.empty_like(places))
    assert np.allclose(out, np.interp(places, knots, values), atol=0.01)


@few
@given(seeds)
def test_the_exposure_line(seed):
    before, after = np.random.default_rng(seed).uniform(0, 255, (2, 9, 12)).astype(np.float32)
    levels, lost = (each[1:8:2, 1:10:2].ravel() for each in (after, before - after))
    assert np.allclose(exposure_line(before, after, 4, 5, 0.0), np.polyfit(levels, lost, 1), atol=1e-3)


@few
@given(seeds, shapes, dtypes)
def test_the_guide_is_blurred_and_at_least_a_block(seed, shape, dtype):
    plane, (height, width) = random_plane(np.random.default_rng(seed), shape, dtype), np.maximum(shape, 16)
    taps = np.outer([1, 2, 1], [1, 2, 1])
    total = sum(tap * window(plane, y - 1, x - 1, height, width) for (y, x), tap in np.ndenumerate(taps))
    assert np.array_equal(guide_of(plane).luma, (total + 8) // 16)


@few
@given(seeds)
def test_a_vector_takes_the_step_of_the_block_where_it_lands(seed):
    vectors, steps = np.random.default_rng(seed).normal(0, 20, (2, 4, 6, 2)).astype(np.float32)
    extend(vectors, steps, matches := np.zeros((4, 6, 3), np.int64))
    rows, cols = np.indices((4, 6)) + np.rint(vectors.T[::-1].swapaxes(1, 2) / 16).astype(int)
    assert np.array_equal(matches[..., :2], np.rint(vectors + steps[rows.clip(0, 3), cols.clip(0, 5)]))


@few
@given(st.floats(-6, 6), st.floats(-6, 6))
def test_settling_mends_strays_and_finds_the_fraction(dx, dy):
    picture = texture(96, 128)
    moved = ndimage.shift(picture.astype(float), (dy, dx), mode="grid-wrap").round().astype(np.uint8)
    guide, other = (guide_of(PreparedFrame(each, 8, 16)) for each in (picture, moved))
    step = np.full((6, 8, 2), (dx, dy), np.float32)
    step[2, 3] += 9
    match = follow(guide, Match(guide, step * 0, 0, 100), Match(other, step, 0, 100))
    assert np.abs(match.vectors[1:-1, 1:-1] - (dx, dy)).max() < 0.15
