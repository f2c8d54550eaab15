import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import blockmatch as bm
from blockmatch.search.masking import masked_blocks
from blockmatch.search.prepared import PreparedFrame
from tests import naive
from tests.scenes import noisy, scene

FRAMES = noisy(scene(3, pan=(3, -2)), 1)[::-1]
MASK = np.indices(FRAMES[0].shape)[1] >= 128


@given(st.integers(4, 20), st.integers(0, 2), st.integers(20, 50), st.integers(0, 99))
def test_a_block_is_masked_when_over_an_eighth_of_it_is(block, overlap, width, seed):
    mask = np.random.default_rng(seed).random((23, width)) > 1 / 8
    grid = bm.Grid(mask.shape, block, block - overlap)
    masked = masked_blocks(grid, [PreparedFrame(mask.view(np.uint8), 8, block, mask)])
    for row, col, x, y in naive.blocks(mask.shape, block, overlap):
        assert masked[row, col] == ((~mask[y : y + block, x : x + block]).mean() > 1 / 8)


@pytest.mark.parametrize(
    "settings",
    [{}, {"method": "exact"}, {"preset": "fast", "skip_still": True}, {"preset": "best"},
     {"preset": "motion"}, {"preset": "measure"}, {"method": "diamond", "mix": 2}],
)  # fmt: skip
def test_masked_blocks_are_marked_and_what_they_hide_does_no_harm(settings):
    current = np.where(MASK, FRAMES[0], noisy(np.full(MASK.shape, 128), 90))
    field = bm.estimate(current, FRAMES[1], mask=MASK, **settings)
    assert np.array_equal(field.masked, field.grid.corners()[..., 0] < 128)
    for values in (field.vectors, field.costs, field.confidence):
        assert not values[field.masked].any()
    assert np.isnan(field.known_vectors()[field.masked]).all()
    assert (abs(field.vectors[~field.masked] - (-3, 2)) <= 0.25).all(axis=-1).mean() > 0.93


def test_masked_blocks_cost_no_search():
    part, whole = (bm.estimate(*FRAMES[:2], method="full", radius=4, mask=mask) for mask in (MASK, None))
    assert whole.masked is None
    assert part.comparisons_per_block < 0.55 * whole.comparisons_per_block
    assert np.array_equal(part.vectors[:, 8:], whole.vectors[:, 8:])


@pytest.mark.parametrize("preset", ["motion", "measure"])
@pytest.mark.parametrize("which", [0, 1])
def test_nan_is_masked_but_a_dead_pixel_costs_no_block(preset, which):
    frames = FRAMES[:2] * np.float32(3.3)
    frames[which, :64] = frames[which, ::23, ::19] = np.nan
    field = bm.estimate(*frames, preset=preset)
    assert np.array_equal(field.masked, field.grid.corners()[..., 1] < 64)
    assert np.nanmedian(field.known_vectors(), axis=(0, 1)) == pytest.approx((-3, 2), abs=0.02)
    assert np.median(field.confidence[~field.masked]) > 0.5
    assert np.isfinite(bm.compensate(frames[1], field)).all()


def test_a_frame_of_nan_is_all_masked():
    assert bm.estimate(np.full((64, 64), np.nan), np.ones((64, 64)), preset="measure").masked.all()


def test_each_reference_has_its_own_nan():
    frames = FRAMES.astype(float)
    frames[2, :32] = np.nan
    near, far = bm.estimate_each(frames[0], frames[1:], preset="fast", mask=MASK)
    assert (near.masked.sum(), far.masked.sum()) == (96, 112)


@pytest.mark.parametrize(
    ("mask", "message"), [(MASK[1:], "256x191"), (MASK & False, "empty"), ("m.png", "array")]
)
def test_bad_masks(mask, message):
    with pytest.raises(bm.SettingsError, match=message):
        bm.estimate(*FRAMES[:2], mask=mask)
