import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import blockmatch as bm
from blockmatch.kernels.block.confidence import NEAR, REGIONS, rival_costs
from blockmatch.kernels.core.variant import variant_for
from blockmatch.search.prepared import PreparedFrame
from tests.clips import texture
from tests.scenes import as_bytes, cells, noisy, shifted

TEXTURE = texture(128, 160)
Y, X = np.indices(TEXTURE.shape)


@pytest.fixture(params=[{"method": "exact"}, {"preset": "motion"}], ids=["whole", "quarter"])
def confidence(request):
    return lambda current, reference: bm.estimate(current, reference, **request.param).confidence[1:-1, 1:-1]


@pytest.mark.parametrize("shift", [(3, -2), (2.5, 0.5)])
def test_good_texture_is_trusted(confidence, shift):
    assert confidence(*noisy([shifted(TEXTURE, *shift), TEXTURE], 2)).min() > 0.5


@pytest.mark.parametrize("sigma", [0, 1, 6])
def test_flat_ground_is_not(confidence, sigma):
    assert confidence(*noisy(np.full((2, 128, 160), 90), sigma)).max() < 0.2


@pytest.mark.parametrize("degrees", [0, 13, 30, 45, 100])
def test_straight_edges_are_not(confidence, degrees):
    across = X * np.cos(np.radians(degrees)) + Y * np.sin(np.radians(degrees))
    assert (
        confidence(*(as_bytes(128 + 90 * np.tanh(3 * np.sin((across + d) / 3.7))) for d in (0, 3))).max()
        < 0.2
    )


@pytest.mark.parametrize("period", [8, 13, 32])
def test_repeating_patterns_are_not(confidence, period):
    tiles = texture(period, period)
    assert confidence(tiles[Y % period, X % period], tiles[(Y + 2) % period, (X + 3) % period]).max() < 0.2


@pytest.mark.parametrize(("degrees", "period"), [(20, 7), (37, 10), (62, 12)])
def test_slanted_repeating_patterns_are_not(confidence, degrees, period):
    def lattice(shift):
        phases = (X + 1j * Y + shift) * np.exp(1j * np.radians(degrees)) * 2 * np.pi / period
        return 128 + 40 * (np.cos(phases.real) + np.cos(phases.imag))

    assert (confidence(*noisy([lattice(0), lattice(9 + 5j)], 2)) >= 0.25).mean() < 0.1


def test_a_pattern_that_repeats_only_outside_the_window_is_trusted():
    tiles = texture(32, 32)[Y % 32, X % 32]
    assert bm.estimate(tiles, tiles, preset="fast", radius=7).confidence.min() > 0.5


def test_unmatched_blocks_are_not(confidence):
    assert np.quantile(confidence(TEXTURE, texture(128, 160, seed=1)), 0.9) < 0.2


def test_cost_and_depth_keep_the_scale():
    frames = noisy([shifted(TEXTURE, 2.5, 0.5), TEXTURE], 2)
    usual = bm.estimate(*frames, preset="fast").confidence.mean()
    assert bm.estimate(*frames, preset="fast", cost="sad").confidence.mean() == pytest.approx(usual, abs=0.05)
    assert bm.estimate(*frames * np.uint16(257), preset="fast").confidence.mean() == pytest.approx(
        usual, abs=0.01
    )


@given(st.integers(16, 50), st.integers(16, 50), st.integers(0, 99))
def test_rival_costs_match_plain_sums(height, width, seed):
    rng = np.random.default_rng(seed)
    frame = rng.integers(0, 256, (height, width), np.uint8)
    grid, padded = bm.Grid.of(bm.Settings(), (height, width)).shape, np.pad(frame, 64, "edge").astype(int)
    matches = np.dstack([rng.integers(-15, 16, (*grid, 2)), np.full(grid, -1)])
    rivals, steepest = np.empty((2, *grid))
    rival_costs(
        variant_for(16, "ssd", 8), PreparedFrame(frame, 8, 16).source(), width, height, 16, 1, 32,
        matches, np.ones(grid, bool), rivals, steepest,
    )  # fmt: skip
    slanted, slants = [(u, v) for v in range(1, 33) for u in range(1, 33) if max(u, v) > 2], {}
    for at in np.ndindex(grid):
        x, y = np.minimum(np.multiply(at[::-1], 16), (width - 16, height - 16)) + matches[at][:2]
        inwards = np.where([2 * x + 16 < width, 2 * y + 16 < height], 1, -1)
        far = [shift for length in range(3, 33) for shift in ((length, 0), (0, length))]
        shifts = np.array([(0, 0), *NEAR, *far]) * inwards
        own, *others = (padded[64 + y + v :, 64 + x + u :][:16, :16] for u, v in shifts)
        costs = [((own - other) ** 2).sum() for other in others]
        assert steepest[at] == max(costs[: len(NEAR)])
        rough = np.array([abs(own - other)[2::4].sum() for other in others[len(NEAR) :]])
        likeliest = [costs[len(NEAR) + axis + 2 * rough[axis::2].argmin()] for axis in (0, 1)]
        region = tuple((np.add((x, y), 8) * REGIONS // (width, height)).clip(0, REGIONS - 1))
        gaps = [own - padded[64 + y + v :, 64 + x + u :][:16, :16] for u, v in slanted * inwards]
        slant = slants.setdefault(region, np.abs(gaps)[:, 2::4].sum(axis=(1, 2)).argmin())
        assert rivals[at] == min(costs[: len(NEAR)] + likeliest + [(gaps[slant] ** 2).sum()])


@pytest.mark.parametrize("preset", ["motion", "measure", None])
def test_a_sensors_pattern_is_not_trusted_to_hold_a_drifting_picture_still(preset):
    pattern = np.random.default_rng(1).normal(0, 4, (256, 256))
    frames = noisy([60 + 80 * cells(shift, 400) + pattern for shift in (0j, 5 - 3j)], 1)
    field = bm.estimate(frames[1], frames[0], preset=preset)
    camera = bm.camera_motion(field)
    assert (camera.dx, camera.dy) == pytest.approx((5, -3), abs=0.6)
    assert not (field.confidence[(field.vectors == 0).all(axis=-1)]).any()


def test_still_grain_is_trusted_around_a_subject():
    grain = np.random.default_rng(1).normal(60, 4, (256, 256))
    frames = noisy([grain, grain], 1)
    frames[0, 90:150, 90:150] = frames[1, 90:150, 95:155] = texture(60, 60)
    field = bm.estimate(frames[1], frames[0], preset="motion")
    assert field.confidence[:4].min() > 0.5
    assert bm.camera_motion(field).dx == 0
