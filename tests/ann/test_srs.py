import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blockmatch import ann
from blockmatch.io.read.vector_files import read_vectors
from blockmatch.report.ann_scores import Judge
from tests.ann import naive


@pytest.mark.parametrize(
    ("projected", "true", "theta", "points", "best", "computed"),
    [
        ([1, 4, 9, 20], [100, 64, 81, 36], 0.25, 4, 64, 3),
        ([1, 4, 9, 20], [100, 64, 81, 36], 0.25, 1, 100, 1),
        ([1, 4, 9, 20], [100, 64, 81, 36], -1, 4, 36, 4),
        ([1, 4], [16, 9], 0.25, 2, 9, 2),
    ],
)
def test_oracle_on_worked_cases(projected, true, theta, points, best, computed):
    kept, count = naive.srs(projected, true, theta, points, 1)
    assert (true[kept[0]], count) == (best, computed)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("srs12", {}),
        ("srs12", {"c_prime": 1, "max_points": 70}),
        ("srs1", {"c": 2, "budget": 0.1}),
        ("srs2", {"c": 1, "probability": 0.9}),
    ],
)
@given(count=st.integers(1, 700), k=st.sampled_from([1, 2, 10, 60]), seed=st.integers(0, 99))
def test_matches_the_oracle(name, parameters, count, k, seed):
    points = np.random.default_rng(seed).normal(size=(count + 4, 12)).astype(np.float32)
    vectors, queries, k = points[:count], points[count - 1 :], min(k, count)
    index = ann.create(name, seed, **parameters).fit(vectors)
    _, ids = index.search(queries, k)
    matrix = index.projection.matrix.astype(float)
    projected = naive.squared_distances(queries @ matrix, vectors @ matrix)
    wanted = [
        naive.srs(*rows, index.plan.theta, index.plan.points(count), k)
        for rows in zip(projected, naive.squared_distances(queries, vectors), strict=True)
    ]
    assert ids.tolist() == [kept for kept, _ in wanted]
    assert index.comparisons == sum(computed for _, computed in wanted)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("srs12", {}),
        ("srs1", {}),
        ("srs12", {"c": 2, "probability": 0.9, "budget": 0.01}),
        ("srs2", {"c": 1, "probability": 0.7}),
    ],
)
def test_guarantee_where_only_one_point_succeeds(name, parameters):
    plan, draws = ann.create(name, **parameters).plan, 300
    vectors = np.random.default_rng(0).normal(size=(500, 64)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    vectors[:-1] *= plan.c + 0.001
    found = [
        ann.create(name, seed, **parameters).fit(vectors).search(np.zeros(64))[1] for seed in range(draws)
    ]
    promised = plan.promised(500)
    assert np.mean(np.equal(found, 499)) >= promised - 3 * np.sqrt(promised * (1 - promised) / draws)


def test_copies_do_not_use_up_the_budget():
    index = ann.create("srs1", max_points=500).fit(np.ones((1000, 8), np.float32))
    index.search(np.ones(8))
    assert index.comparisons == 1


@pytest.mark.parametrize(("name", "published"), [("srs12", 1.84), ("srs1", 1.21)])
def test_published_ratios_on_sift(corpus, name, published):
    parts = ("base.fvecs", "query.fvecs", "groundtruth.ivecs")
    judge = Judge(*(read_vectors(corpus / "vectors" / f"siftsmall_{part}") for part in parts))
    answers = (ann.create(name, seed).fit(judge.base).search(judge.queries)[1] for seed in range(40))
    assert np.mean([judge.quality(ids)[0] for ids in answers]) == pytest.approx(published, abs=0.08)
