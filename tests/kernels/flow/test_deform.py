import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from blockmatch.kernels.flow.deform import MARGIN, correct_blocks, smooth, warp
from blockmatch.kernels.flow.lattice import fit_lattice, median_test, sample_lattice
from blockmatch.kernels.search.guided import LEVEL_PEAK, halved
from blockmatch.search.prepared import read_only

SEEDS, SIDES = st.integers(0, 999), st.integers(1, 7)
HEIGHT, WIDTH, PITCH = 30, 43, 144
INSIDE = np.s_[MARGIN : MARGIN + HEIGHT, MARGIN : MARGIN + WIDTH]


def plane_of(picture=np.nan):
    plane = np.full((HEIGHT + 2 * MARGIN, PITCH), np.nan, np.float32)
    plane[INSIDE] = picture
    return plane


@given(SEEDS, st.sampled_from([0, 0.3, 5, 500]))
def test_warp_is_the_b_spline_or_unknown(seed, roughness):
    rng = np.random.default_rng(seed)
    plane, out = plane_of(rng.random((HEIGHT, WIDTH))), plane_of()
    shifts = (rng.uniform(-3, 3, (1, 2, 1)) + rng.normal(0, roughness, (3, 2, PITCH))).astype(np.float32)
    places = np.linspace(0, 1.9, HEIGHT)
    warp(plane.ravel(), WIDTH, HEIGHT, PITCH, shifts.ravel(), places, out.ravel())
    y, x = np.indices((HEIGHT, WIDTH))
    u, v = (ndimage.map_coordinates(shifts[:, axis], (places[y], x), order=1) for axis in (0, 1))
    expected = 36 * ndimage.map_coordinates(
        plane, (y + v + MARGIN, x + u + MARGIN), prefilter=False, cval=np.nan
    )
    is_known = np.isfinite(out[INSIDE])
    assert out[INSIDE][is_known] == pytest.approx(expected[is_known], abs=2e-3)
    assert roughness > 1 or is_known[8:-8, 8:-8].all()


def test_smooth_is_the_b_spline_at_whole_pixels():
    plane, out = plane_of(np.random.default_rng(0).random((HEIGHT, WIDTH))), plane_of()
    smooth(plane.ravel(), WIDTH, HEIGHT, PITCH, out.ravel())
    np.testing.assert_allclose(out, ndimage.correlate(plane, np.outer([1, 4, 1], [1, 4, 1])), rtol=1e-5)


@given(SEEDS, st.integers(8, 25))
def test_the_correction_is_newtons_step_on_the_known_pixels(seed, size):
    rng = np.random.default_rng(seed)
    picture = ndimage.gaussian_filter(rng.random((HEIGHT, WIDTH)), 1)
    planes = (
        plane_of(picture),
        plane_of(3 * ndimage.shift(picture, rng.uniform(-0.3, 0.3, 2), mode="reflect") + 7),
    )
    planes[1][MARGIN + 2, MARGIN + 5] = np.nan
    steps, correlations = np.empty((1, 1, 2), np.float32), np.empty((1, 1), np.float32)
    corner, wanted = np.zeros(1, np.int64), np.ones((1, 1), bool)
    correct_blocks(*map(np.ravel, planes), PITCH, corner + 3, corner, size, wanted, steps, correlations)
    parts = np.array([[each, *np.gradient(each)[::-1]] for each in planes], float)
    parts = parts[..., MARGIN : MARGIN + size, MARGIN + 3 : MARGIN + 3 + size].reshape(6, -1)
    parts = parts[:, np.isfinite(parts).all(axis=0)]
    (a, *own), (b, *other) = (parts - parts.mean(axis=1, keepdims=True)).reshape(2, 3, -1)
    curvature = (np.inner(own, other) + np.inner(other, own)) / 2
    step = np.linalg.solve(
        curvature + 0.005 * curvature.trace() * np.eye(2), own @ (a * b.std() / a.std() - b)
    )
    assert steps[0, 0] == pytest.approx(step, abs=1e-3)
    assert correlations.item() == pytest.approx(np.corrcoef(a, b)[0, 1], abs=1e-4)


@given(SEEDS, SIDES, SIDES)
def test_the_median_test(seed, rows, cols):
    rng = np.random.default_rng(seed)
    vectors, wanted = (
        rng.standard_cauchy((rows, cols, 2)).astype(np.float32) / 8,
        rng.random((rows, cols)) < 0.9,
    )
    usable, found = wanted & (rng.random((rows, cols)) < 0.7), np.empty_like(wanted)
    median_test(vectors, wanted, usable, 0.1, 0.8, found)
    y, x = np.indices((rows, cols))
    for at in np.ndindex(rows, cols):
        is_near = np.maximum(abs(y - at[0]), abs(x - at[1])) == 1
        around = vectors[is_near & usable]
        agrees = usable[at] and len(around) >= 3 / 8 * (is_near & wanted).sum()
        if agrees and len(around):
            middle = np.median(around, axis=0)
            scatter = np.median(abs(around - middle), axis=0)
            agrees = (abs(vectors[at] - middle) <= np.minimum(3 * (scatter + 0.1), 0.8)).all()
        assert found[at] == agrees


@given(SEEDS, st.integers(4, 7), st.integers(4, 7))
def test_the_lattice_keeps_an_affine_field_and_ignores_a_bad_block(seed, rows, cols):
    rng = np.random.default_rng(seed)
    matrix, xs, ys = rng.normal(0, 1, (3, 2)), np.arange(cols).clip(max=cols - 1.4), np.arange(rows) + 0.0

    def affine(xs, ys):
        return (np.dstack([*np.meshgrid(xs, ys), np.ones((len(ys), len(xs)))]) @ matrix).astype(np.float32)

    vectors, is_good = affine(xs, ys), np.ones((rows, cols), bool)
    vectors[2, 1], is_good[2, 1] = 99, False
    lattice = fit_lattice(vectors, is_good, xs, ys)
    assert lattice == pytest.approx(affine(np.arange(-1, cols + 1), np.arange(-1, rows + 1)), abs=0.03)
    across, down = rng.uniform(0, cols + 1, 9), rng.uniform(0, rows + 1, 5)
    expected = [
        ndimage.map_coordinates(lattice[..., n], np.meshgrid(down, across, indexing="ij"), order=1)
        for n in (0, 1)
    ]
    assert sample_lattice(lattice, across, down) == pytest.approx(np.stack(expected, axis=1), abs=1e-4)


@given(SEEDS, st.integers(2, 40), st.integers(2, 70), st.sampled_from([np.uint8, np.uint16]))
def test_halving(seed, height, width, dtype):
    peak = np.iinfo(dtype).max
    picture = np.random.default_rng(seed).integers(0, peak + 1, (height, width)).astype(dtype)
    taps = np.outer([1, 3, 3, 1], [1, 3, 3, 1]) / 64
    means = ndimage.correlate(picture.astype(float), taps, mode="nearest")[1::2, 1::2]
    expected = ((means - peak / 3) * 9000 / peak).clip(0, LEVEL_PEAK)
    assert halved(read_only(picture), peak / 3, 9000 / peak) == pytest.approx(expected, abs=0.51)
