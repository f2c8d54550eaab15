import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import blockmatch as bm
from benchmarks.particles import errors, particle_pair, uniform
from blockmatch.kernels.picture import hot_pixels
from tests.scenes import cells, photons

SPOTS = {"lone": (1, 1), "cluster": (3, 4), "column": (160, 1)}


@pytest.mark.parametrize("level", [4000, 60000])
@pytest.mark.parametrize("spot", SPOTS)
@pytest.mark.parametrize(("preset", "tolerance"), [("measure", 0.1), ("motion", 0.4)])
def test_hot_pixels_hold_no_block_still(preset, tolerance, spot, level):
    flow, (height, width) = uniform(2.4, 1.3), SPOTS[spot]
    pair = particle_pair(flow, (160, 192))
    pair = (pair * (800 / pair.max())).astype(np.uint16)
    ys, xs = np.indices(pair.shape[1:])
    pair[:, (ys % 53 < height) & (xs % 63 < width)] = pair[:, -1, -1] = level
    field = bm.estimate(*pair, preset=preset, block=32)
    assert errors(field.vectors, field.centres(), flow).max() < tolerance
    assert field.confidence.min() > 0.25


def test_costs_stay_those_of_the_real_frames():
    pair = np.stack([photons(200 + 300 * cells(shift), 1) for shift in (0j, 3 + 0j)])
    pair[:, 40, 40] = 60000
    field = bm.estimate(pair[1], pair[0], preset="motion", subpel=1, block=32)
    gaps = abs(bm.compensate(pair[0], field).astype(int) - pair[1])
    assert field.vectors[1, 1].tolist() == [-3, 0]
    assert field.costs[1, 1] == gaps[32:64, 32:64].sum()


@pytest.mark.parametrize("radius", [0.75, 1.5, 3])
def test_bright_beads_that_hardly_move_are_no_hot_pixels(radius):
    pair = [photons(20 + 5000 * cells(0.15 * step + 0j, 120, radius), step) for step in (0, 1)]
    field = bm.estimate(*pair, preset="measure")
    trusted = field.confidence >= 0.25
    assert trusted.mean() > 0.3
    assert np.median(field.vectors[trusted], axis=0) == pytest.approx((0.15, 0), abs=0.02)


@given(st.integers(1, 24), st.integers(1, 24), st.floats(0, 1), st.integers(0, 999))
def test_levelling_equals_its_definition(height, width, share, seed):
    rng = np.random.default_rng(seed)
    is_bright = rng.random((height, width)) < share**2
    lumas = rng.integers(10, 60, (2, height, width)) + is_bright * rng.integers(60, 300, (height, width))
    expected, (groups, count), reach = lumas.copy(), ndimage.label(is_bright), hot_pixels.THICKEST
    dim = np.pad(
        np.where(is_bright, np.nan, lumas - 10), ((0, 0), *[(reach, reach)] * 2), constant_values=np.nan
    )
    for number in range(1, count + 1):
        fills = {}
        for y, x in np.argwhere(groups == number):
            rays = [dim[:, y + reach + v * np.arange(1, reach + 1), x + reach + u * np.arange(1, reach + 1)]
                    for u, v in hot_pixels.CROSS]  # fmt: skip
            nearest = [ray[:, ~np.isnan(ray[0])][:, 0] for ray in rays if not np.isnan(ray).all()]
            heights = lumas[:, y, x] - 10
            is_steep = not any((hot_pixels.STEEP * ray[:, 0] >= heights).any() for ray in rays)
            if not (
                nearest and is_steep and (abs(heights - heights[0]) < hot_pixels.FLICKER * heights).all()
            ):
                break
            fills[y, x] = np.mean(nearest, axis=0) + 10.5
        else:
            for (y, x), fill in fills.items():
                expected[:, y, x] = fill
    levelled = lumas.astype(np.uint16)
    has_any = hot_pixels.level_clusters(levelled, is_bright, np.flatnonzero(is_bright), 10.0)
    assert np.array_equal(levelled, expected)
    assert has_any == (expected != lumas).any()
