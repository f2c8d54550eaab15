import pickle
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

import blockmatch as bm
from blockmatch.ann.blas import serial_blas
from blockmatch.methods import METHODS
from blockmatch.search.job import Context
from blockmatch.search.methods import indexed, indexed_codes
from blockmatch.search.prepared import PreparedFrame
from blockmatch.search.stages import find_field
from tests import naive
from tests.clips import moving_texture, texture

TREES = ["mtree", "pmtree"]
CODES = [
    name for name, method in METHODS.items() if method.module == "indexed" and name not in ("flat", *TREES)
]


def noisy_pair(height=40, width=52, seed=0):
    reference, current = moving_texture(2, height, width, seed=seed)
    noise = np.random.default_rng(seed).integers(-6, 7, current.shape)
    return (current + noise).astype(np.uint8), reference


def same_fields(a, b):
    return all(
        np.array_equal(getattr(a, name), getattr(b, name)) for name in ("vectors", "costs", "references")
    )


@pytest.fixture(scope="module")
def models():
    return {name: bm.train(texture(), method=name) for name in ("flat", "pca", "pq", "ivf", *TREES)}


@pytest.mark.parametrize("method", [*CODES, *TREES])
def test_every_index_finds_a_far_shift_alone_even_when_trained_on_black(method):
    reference, current = moving_texture(2, 72, 100, step=(19, -13))
    model = pickle.loads(pickle.dumps(bm.train(np.zeros_like(reference), method=method)))
    field = bm.estimate(
        current, reference, method=method, model=model, assist=False, radius=24, shortlist=400
    )
    assert (field.vectors[:3, 2:] == (-19, 13)).all()
    assert np.array_equal(field.costs, naive.costs_of(current, [reference], field))


@pytest.mark.parametrize("method", ["pca", "pq", "ivf", *TREES])
@given(
    height=st.integers(16, 80), width=st.integers(16, 80), radius=st.sampled_from([0, 1, 7, 30, "full"]),
    overlap=st.sampled_from([0, 5]), refs=st.integers(1, 2),
)  # fmt: skip
def test_a_shortlist_of_everything_gives_the_full_search(
    models, method, height, width, radius, overlap, refs
):
    current, reference = noisy_pair(height, width, height)
    references, shared = (
        [texture(height, width, 99), reference][-refs:],
        {"radius": radius, "overlap": overlap},
    )
    field = bm.estimate(
        current, references, method=method, model=models[method], shortlist=10**9, assist=False, **shared
    )
    assert same_fields(field, bm.estimate(current, references, method="full", **shared))


def test_reranking_agrees_with_the_slow_search_on_ties(models):
    current, reference = (
        np.random.default_rng(0).integers(0, 2, (2, 5, 6), np.uint8).repeat(7, 1).repeat(7, 2)
    )
    reference[::9, ::9] = 5  # no block matches perfectly, which would end its search
    field = bm.estimate(current, reference, method="pca", model=models["pca"], radius=4, shortlist=81)
    vectors, costs, _ = naive.full_search(current, [reference], 16, 4)
    assert (field.vectors.reshape(-1, 2).tolist(), field.costs.ravel().tolist()) == (vectors, costs)


@pytest.mark.parametrize("method", ["flat", *TREES])
@pytest.mark.parametrize("assist", [False, True])
def test_flat_and_the_trees_are_exact_for_a_metric(method, assist):
    current, reference = noisy_pair(70, 90)
    field = bm.estimate(current, reference, method=method, assist=assist, radius=20)
    assert same_fields(field, bm.estimate(current, reference, method="full", radius=20))


@given(block=st.integers(4, 64), depth=st.sampled_from([8, 10, 16]))
def test_a_block_is_described_by_the_means_of_cells_that_cover_it(block, depth):
    picture = np.random.default_rng(block).integers(2**depth, size=(block + 1, block + 2)).astype(np.uint16)
    side, cells = -(-block // 8), min(block, 8)
    corners = [round(number * (block - side) / (cells - 1)) for number in range(cells)]
    assert {corner + pixel for corner in corners for pixel in range(side)} == set(range(block))
    expected = [
        [picture[y + top :, x + left :][:side, :side].mean() for top in corners for left in corners]
        for y, x in np.ndindex(2, 3)
    ]
    assert np.allclose(indexed_codes.describe(picture, block, depth) * 2 ** (depth - 8), expected, rtol=1e-5)


@pytest.mark.parametrize("method", ["itq", "mtree"])
def test_deep_samples_and_an_odd_block_size(method):
    reference, current = moving_texture(2, 50, 60).astype(np.uint16) * 257
    field = bm.estimate(current, reference, method=method, block=11, assist=False)
    assert (field.vectors[:4, 1:] == (-3, 2)).all()


@pytest.mark.parametrize("method", ["pq", "pmtree"])
def test_threads_change_nothing_and_a_clip_equals_its_pairs(models, method):
    clip = np.stack([noisy_pair(100, 120, seed)[0] for seed in range(3)])
    settings = {"method": method, "model": models[method], "shortlist": 3, "assist": False, "radius": "full"}
    for step in bm.predict(clip, threads=3, **settings):
        assert same_fields(
            step.field, bm.estimate(clip[step.index], clip[step.index - 1], threads=1, **settings)
        )
    assert same_fields(step.field, bm.estimate(clip[2], clip[1], threads=4, **settings))


def test_the_seed_decides_the_model():
    current, reference = noisy_pair()
    first, again, other = (
        bm.estimate(current, reference[::-1], method="pca", shortlist=1, assist=False, seed=seed)
        for seed in (1, 1, 2)
    )
    assert same_fields(first, again) and not same_fields(first, other)


def test_a_clip_trains_once_and_encodes_each_frame_once(monkeypatch):
    calls, clip = [], np.stack([texture(seed=seed) for seed in range(5)])
    next(bm.predict(clip, method="pca", refs=3))  # a process's first search is repeated, to time it
    for name in ("train", "_encode"):
        real = getattr(indexed_codes, name)
        monkeypatch.setattr(
            indexed_codes, name, lambda *a, name=name, real=real: calls.append(name) or real(*a)
        )
    list(bm.predict(clip, method="pca", refs=3))
    assert calls == ["train"] + ["_encode"] * 4


@pytest.mark.parametrize("method", ["pca", "pq", "ivf", *TREES])
def test_work_is_counted_and_the_memory_estimate_holds(models, method):
    current, reference = noisy_pair(100, 120)
    field = bm.estimate(current, reference, method=method, model=models[method], shortlist=9, assist=False)
    estimate = indexed.index_bytes(field.settings, 115 * 135)
    assert estimate / 2 < field.work.index_bytes <= estimate
    assert field.work.build_seconds > 0
    assert field.comparisons_per_block > 10 if method in TREES else field.comparisons_per_block == 10


def test_a_tree_prunes_by_the_cost_already_reached(models):
    alone, assisted = (
        bm.estimate(*noisy_pair(100, 120), method="mtree", model=models["mtree"], assist=assist)
        for assist in (False, True)
    )
    assert assisted.comparisons_per_block < alone.comparisons_per_block


@pytest.mark.parametrize("method", ["pca", "mtree"])
def test_still_pictures_stay_still_and_skipped_blocks_are_not_searched(models, method):
    settings, grey = (
        {"method": method, "model": models[method], "assist": False},
        np.full((40, 52), 90, np.uint8),
    )
    assert not bm.estimate(grey, grey + 1, **settings).vectors.any()
    current, reference = noisy_pair()
    field = bm.estimate(current, [current, reference], **settings)
    assert (field.comparisons_per_block, field.work.index_bytes) == (2, 0)


@pytest.mark.parametrize("method", ["pca", "mtree"])
def test_an_interruption_stops_the_search(models, method):
    current, reference = (PreparedFrame(each, 8, 16) for each in noisy_pair())
    cancelled = threading.Event()
    cancelled.set()
    with pytest.raises(CancelledError):
        find_field(current, [reference], bm.Settings(method=method), Context(1, models[method], cancelled))


@pytest.mark.parametrize(
    ("settings", "trained", "message"),
    [
        ({"method": "pq", "cost": "median"}, None, "pq takes the costs ssd, sad, satd, zncc, not median"),
        ({"method": "pq", "cost": "dtw"}, "pq", "not dtw"),
        ({"method": "mtree", "cost": "satd"}, None, "not satd"),
        ({"method": "flat", "shortlist": 5}, None, "shortlist does not apply"),
        ({"method": "opq"}, "pq", "trained for pq with block 16, not opq with block 16"),
        ({"method": "pq", "block": 8}, "pq", "not pq with block 8"),
        ({"method": "mtree", "cost": "sad"}, "mtree", "another cost"),
        ({"method": "pq"}, "a string", "must come from blockmatch.train"),
    ],
)
def test_what_cannot_be_honoured_is_refused(models, settings, trained, message):
    with pytest.raises(bm.SettingsError, match=message):
        bm.estimate(*noisy_pair(), model=models.get(trained, trained), **settings)


def test_overlapping_callers_leave_blas_as_they_found_it():
    def counts():
        return {each["num_threads"] for each in threadpool_info() if "numpy" in each["filepath"]}

    with threadpool_limits(2):
        before, first, second = counts(), serial_blas(), serial_blas()
        first.__enter__(), second.__enter__()
        first.__exit__(None, None, None)
        assert counts() <= {1}
        second.__exit__(None, None, None)
        assert counts() == before


def blas_counts():
    return [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]


def test_the_blas_limit_holds_whichever_thread_set_it_before(models):
    with threadpool_limits(2), ThreadPoolExecutor(1) as pool:
        before = blas_counts()
        assert set(pool.submit(serial_blas()(blas_counts)).result()) <= {1}
        assert blas_counts() == before


@pytest.mark.parametrize("method", ["pq", "opq", "dopq"])
def test_threads_do_not_break_the_ties_of_stripes(method):
    stripes = np.tile(np.arange(131) // 3 % 2 * 200, (97, 1)).astype(np.uint8)
    frames = np.stack([stripes, np.roll(stripes, 3, 1), stripes])
    one, two = (
        [step.field for step in bm.predict(frames, method=method, assist=False, radius=16, threads=threads)]
        for threads in (1, 2)
    )
    assert all(map(same_fields, one, two))
