import contextlib
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import blockmatch as bm
from blockmatch.search.job import Context, Job, Work
from blockmatch.search.methods.projected import project_all, sample_range
from blockmatch.search.methods.srs import coordinate_factor, draw_gaussian, projector
from blockmatch.search.prepared import PreparedFrame
from blockmatch.search.presets import srs_in_effect
from tests import naive
from tests.clips import texture
from tests.strategies import frame_sets, regrouping_always

PUBLISHED = {"c": 4, "budget": 0.005, "assist": False}


@pytest.mark.parametrize(
    "options",
    [
        PUBLISHED,
        {"c": 2, "c_prime": 1, "dims": 7, "max_points": 70, "assist": False},
        {"method": "srs1", "max_points": 5, "assist": False},
        {"method": "srs2", "c": 1, "probability": 0.9, "assist": False},
    ],
    ids=str,
)
@settings(max_examples=4)
@given(st.integers(0, 999))
def test_unassisted_search_is_the_published_algorithm(options, seed):
    rng = np.random.default_rng(seed)
    current, reference = (texture(24, 32, seed) // 2 + rng.integers(0, 90, (2, 24, 32))).astype(np.uint8)
    field = bm.estimate(current, reference, radius=7, seed=seed, **options)
    plan = field.settings.srs_plan()
    gaussian = draw_gaussian(seed, plan.dims, 16)
    factor = coordinate_factor(gaussian, 256)
    theta = plan.theta * (gaussian.scale * factor) ** 2 if plan.stops_early else math.inf
    comparisons = 0
    for row, col, x, y in naive.blocks(current.shape, 16):
        candidates = [
            naive.window(reference, x + dx, y + dy, 16, 16) for dy, dx in naive.offsets((), x, y, 16, 7)
        ]
        block = naive.window(current, x, y, 16, 16)
        cost, count = naive.srs(block, candidates, gaussian.weights, factor, theta, plan.points(225))
        assert field.costs[row, col] == cost
        comparisons += count
    assert field.work.comparisons == comparisons


@pytest.mark.parametrize("block", [4, 16, 64])
def test_the_rounded_matrix_stretches_distances_as_chi_squared(block):
    smooth = texture(block, block).astype(float)
    draws = [draw_gaussian(seed, 6, block) for seed in range(300)]
    ratios = [
        (np.tensordot(each.weights, smooth, 2) ** 2).sum() / each.scale**2 / (smooth**2).sum()
        for each in draws
    ]
    assert np.mean(ratios) == pytest.approx(6, abs=0.7)
    assert np.var(ratios) == pytest.approx(12, abs=5)


@pytest.mark.parametrize("mode", [{"assist": False}, {"stride": 1}, {"stride": 2}, {}], ids=str)
@pytest.mark.parametrize(
    "options", [{}, {"c": 4, "budget": 0.005}, {"c": 2, "probability": 0.9, "budget": 0.01}], ids=str
)
def test_the_guarantee_holds_when_only_one_block_is_good_enough(options, mode):
    """In noise all wrong blocks are about equally far; the one right block is just over c times nearer."""
    rng, draws, successes, early_misses = np.random.default_rng(0), 400, 0, 0
    chosen = bm.Settings(radius=32, **options, **mode)
    srs = srs_in_effect(chosen, bm.Grid.of(chosen, (80, 80)), (32, 32))
    for seed in range(draws):
        reference = rng.integers(0, 256, (80, 80)).astype(np.uint8)
        current = reference.copy()
        x, y = rng.integers(0, 64 // srs["stride"], 2) * srs["stride"]
        target = reference[y : y + 16, x : x + 16]
        noise = rng.choice([-1, 1], (16, 16)) * int(80 / srs["c"])
        current[32:48, 32:48] = np.clip(target + noise, 0, 255)
        field = bm.estimate(current, reference, preset=chosen, seed=seed)
        is_near = field.costs[2, 2] <= srs["c"] ** 2 * naive.cost(current[32:48, 32:48], target)
        successes += is_near
        early_misses += not is_near and not field.work.out_of_budget

    def slack(chance):
        return 3 * math.sqrt(chance * (1 - chance) / draws)

    assert srs["probability"] > 0.13
    assert successes / draws >= srs["probability"] - slack(srs["probability"])
    assert early_misses / draws <= srs["early_miss"] + slack(srs["early_miss"])


@pytest.mark.parametrize(("block", "stride", "bits"), [(16, 4, 8), (16, 3, 16), (8, 2, 8), (21, 8, 8)])
@settings(max_examples=6)
@given(data=st.data())
def test_the_lattice_is_projected_as_plain_products_would(block, stride, bits, data):
    (frame,) = data.draw(frame_sets(block, bits, 1, slack=50))
    chosen, prepared = bm.Settings(block=block, stride=stride), PreparedFrame(frame, bits, block)
    job = Job(prepared, prepared, chosen, bm.Grid.of(chosen, frame.shape), Context(), Work())
    gaussian, (centre, width) = draw_gaussian(0, 4, block), sample_range(job)
    factor = coordinate_factor(gaussian, width)
    found = project_all(job, projector(job, 4, centre, factor))
    words = found.words.view(np.int16).reshape(found.tile_rows, found.tile_cols, 2, 8, 8, 2)
    coordinates = words.transpose(0, 3, 1, 4, 2, 5).reshape(8 * found.tile_rows, -1, 4)
    for v, y in enumerate(range(-found.lead * stride, frame.shape[0], stride)):
        for u, x in enumerate(range(-found.lead * stride, frame.shape[1], stride)):
            exact = np.tensordot(gaussian.weights, naive.window(frame, x, y, block, block) - centre, 2)
            assert np.abs(coordinates[v, u] - exact * factor).max() < 0.51


@pytest.mark.parametrize(("block", "stride", "bits"), [(16, 4, 8), (16, 3, 16), (8, 2, 8)])
@settings(max_examples=8)
@given(data=st.data())
def test_with_no_stop_and_no_budget_the_best_of_the_lattice_is_found(block, stride, bits, data):
    current, reference = data.draw(frame_sets(block, bits))
    radius = data.draw(st.sampled_from([1, 9, "full"]))
    options = {"method": "srs1", "max_points": 10**4, "probability": 0.5, "radius": radius}
    with regrouping_always() if data.draw(st.booleans()) else contextlib.nullcontext():
        field = bm.estimate(current, reference, block=block, stride=stride, **options)
    assert np.array_equal(field.costs, naive.costs_of(current, [reference], field, 2**bits - 1))
    for row, col, x, y in naive.blocks(current.shape, block):
        costs = [
            naive.cost(
                current[y : y + block, x : x + block], naive.window(reference, x + dx, y + dy, block, block)
            )
            for dx, dy in set(naive.offsets(current.shape, x, y, block, radius))
            & set(naive.offsets(current.shape, x, y, block, "full"))
            if (x + dx) % stride == (y + dy) % stride == 0
        ]
        assert field.costs[row, col] <= min(costs, default=math.inf)


@pytest.mark.parametrize("phase", list(np.ndindex(4, 4)), ids=str)
def test_a_costly_block_finds_a_sharp_match_between_the_lattices_points(phase):
    reference = np.random.default_rng(0).integers(0, 256, (96, 96), np.uint8)
    current, (x, y) = reference.copy(), np.add(phase, (60, 8))
    current[32:52, 32:52] = reference[y : y + 20, x : x + 20]
    assert bm.estimate(current, reference).costs[2, 2] == 0


@pytest.mark.parametrize("bits", [8, 16])
@given(data=st.data())
def test_assisted_search_lies_between_exact_and_no_motion(bits, data):
    current, *references = data.draw(frame_sets(16, bits, 3, slack=50))
    radius = data.draw(st.sampled_from([0, 5, "full"]))
    field = bm.estimate(current, references, radius=radius)
    assert np.array_equal(field.costs, naive.costs_of(current, references, field, 2**bits - 1))
    assert (field.costs >= bm.estimate(current, references, method="exact", radius=radius).costs).all()
    assert (field.costs <= bm.estimate(current, references[0], method="exact", radius=0).costs).all()


@pytest.mark.parametrize("max_points", [1, 10, 3000])
def test_the_budget_is_spent_and_not_passed(max_points):
    current, reference = np.random.default_rng(0).integers(0, 256, (2, 64, 64), np.uint8)
    field = bm.estimate(current, reference, method="srs1", assist=False, max_points=max_points)
    assert field.comparisons_per_block == max_points


@pytest.mark.parametrize("bits", [8, 16])
def test_an_exact_copy_is_found_anywhere_in_the_frame(bits):
    reference = np.random.default_rng(0).integers(0, 2**bits, (64, 608)).astype(f"uint{bits}")
    field = bm.estimate(np.roll(reference, (16, 320), (0, 1)), reference, radius="full", **PUBLISHED)
    assert not field.costs.any()
    assert field.comparisons_per_block == 1


@pytest.mark.parametrize(
    "options", [{}, {"radius": "full"}, {"assist": False}, {"method": "srs1", "dims": 9}], ids=str
)
def test_regrouping_changes_only_the_speed(options):
    frames = texture(200, 230) // 2 + np.random.default_rng(0).integers(0, 90, (2, 200, 230), np.uint8)
    frames[0] = np.roll(frames[0], 100, 1)
    in_place = bm.estimate(*frames, **options)
    with regrouping_always():
        regrouped = bm.estimate(*frames, **options)
    assert regrouped.work.index_bytes != in_place.work.index_bytes
    assert (
        regrouped.costs == in_place.costs
    ).mean() > 0.98  # equal projections may be taken in another order


@given(st.integers(0, 999))
def test_a_costly_block_ends_best_in_its_row_and_column(seed):
    rng = np.random.default_rng(seed)
    reference = rng.integers(0, 256, (64, 80), np.uint8)
    current = reference.copy()
    current[16:32, 32:48] = rng.integers(0, 256, (16, 16))
    field = bm.estimate(current, reference, radius=12, max_points=1, stride=1)
    (dx, dy), costs = field.vectors[1, 2].astype(int), []
    for shift in range(-12, 13):
        matches = (naive.window(reference, 32 + x, 16 + y, 16, 16) for x, y in ((shift, dy), (dx, shift)))
        costs += [naive.cost(current[16:32, 32:48], match) for match in matches]
    assert field.costs[1, 2] == min(costs)


def test_each_frame_is_projected_once(monkeypatch):
    from blockmatch.search.methods import srs

    frames = np.random.default_rng(0).integers(0, 256, (6, 32, 32), np.uint8)
    next(bm.predict(frames, refs=4))  # the first search of all is done twice
    projected, original = [], srs.project_groups
    monkeypatch.setattr(srs, "project_groups", lambda *args: (projected.extend(args[-1]), original(*args)))
    list(bm.predict(frames, refs=4))
    assert len(projected) == 5  # one group a frame; the last frame is nobody's reference


@pytest.mark.parametrize(("shape", "stride"), [((1080, 1920), 4), ((2160, 3840), 8), ((4320, 7680), 8)])
def test_a_window_of_megapixels_keeps_its_promise_on_a_fixed_budget(shape, stride):
    def in_effect(**options):
        chosen = bm.Settings(radius="full", **options)
        return srs_in_effect(chosen, bm.Grid.of(chosen, shape), (max(shape), max(shape)))

    lean = in_effect()
    assert (lean["stride"], lean["max_points"] < 70, lean["probability"] >= 0.25) == (stride, True, True)
    assert in_effect(stride=4)["max_points"] > 300


@pytest.mark.parametrize("method", ["srs12", "srs1", "srs2"])
def test_a_window_of_megapixels_finds_a_patch_from_anywhere(method):
    reference = texture(2048, 2064)
    current = reference.copy()
    current[32:48, 32:48] = reference[1600:1616, 1800:1816]
    field = bm.estimate(current, reference, method=method, radius="full")
    assert field.vectors[2, 2].tolist() == [1768, 1568]


@given(st.integers(-30, 30), st.integers(-30, 30), st.integers(0, 99))
def test_the_default_follows_a_pan_over_fine_grain(across, down, seed):
    grain = np.random.default_rng(seed).normal(90, 6, (192, 256)).astype(np.uint8)
    field = bm.estimate(np.roll(grain, (down, across), (0, 1)), grain)
    assert (field.vectors[2:-2, 2:-2] == (-across, -down)).all()
