import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import PCA

from blockmatch import ann
from blockmatch.ann.arrays import principal_axes, random_rotation
from blockmatch.ann.pivot_sketches import Simplex, least_correlated
from blockmatch.ann.sketches import itq_rotation
from blockmatch.kernels.vectors.code_scans import hamming_scores
from tests.ann import naive

SKETCHES = ["nsp", "ghp", "bp", "pca", "itq", "spherical"]


def bits_of(model, vectors):
    return np.unpackbits(model.encode(vectors).view(np.uint8), axis=1)[:, : len(model.thresholds)]


@given(words=st.integers(1, 5), extra=st.integers(0, 1), spherical=st.booleans(), seed=st.integers(0, 99))
def test_hamming_scan(words, extra, spherical, seed):
    codes = np.random.default_rng(seed).integers(2**64, size=(90, words + extra), dtype=np.uint64)
    scores = np.empty(80, np.float32)
    hamming_scores(codes.ravel(), codes[7], words, spherical, np.array([[3, 50], [57, 90]]), scores)
    chosen, query = codes[np.r_[3:50, 57:90], :words], codes[7, :words]
    differing, shared = (np.bitwise_count(bits).sum(axis=1) for bits in (chosen ^ query, chosen & query))
    np.testing.assert_allclose(scores, differing / (shared + 0.1) if spherical else differing, rtol=1e-6)


@pytest.mark.parametrize("name", ["nsp", "ghp", "bp", "pca", "spherical"])
def test_bits_are_balanced(name, cloud):
    shares = bits_of(ann.create(name, bits=16).train(cloud[0]), cloud[0]).mean(axis=0)
    assert np.abs(shares - 0.5).max() <= (0.06 if name == "ghp" else 0.002)


def test_published_balls_are_about_data_points(cloud):
    model = ann.create("bp", bits=16, data_pivots=True).train(cloud[0])
    assert naive.squared_distances(model.features.pivots + model.centre, cloud[0]).min(axis=1).max() < 1e-8


def test_apex_of_a_worked_case():
    simplex = Simplex.spanning(np.array([[0.0, 0, 0], [4, 0, 0], [2, 0, 0], [1, 3, 0]]), 3)
    assert len(simplex.pivots) == 3
    np.testing.assert_allclose(simplex.apexes(np.array([[1.0, 1, -2]])), [[1, 1, 2]])


def test_apexes_keep_pivot_distances_and_bound_the_rest(cloud):
    vectors = cloud[0][:80].astype(float)
    simplex = Simplex.spanning(vectors, 10)
    apexes, vertices = simplex.apexes(vectors[10:]), simplex.apexes(simplex.pivots)
    to_pivots = naive.squared_distances(vectors[10:], simplex.pivots)
    np.testing.assert_allclose(naive.squared_distances(apexes, vertices), to_pivots, rtol=1e-5)
    true, mirrored = naive.squared_distances(vectors[10:], vectors[10:]), apexes * ([1] * 9 + [-1])
    assert (naive.squared_distances(apexes, apexes) <= true + 1e-9).all()
    assert (naive.squared_distances(apexes, mirrored) >= true - 1e-9).all()


def test_principal_axes_match_scikit_learn(cloud):
    axes = principal_axes(cloud[0] - cloud[0].mean(axis=0))[:, :6]
    np.testing.assert_allclose(np.abs(PCA(6).fit(cloud[0]).components_ @ axes), np.eye(6), atol=1e-3)


def test_itq_lowers_its_loss_at_every_round(cloud):
    components = PCA(8).fit_transform(cloud[0].astype(float))
    rotation, losses = random_rotation(8, np.random.default_rng(0)), []
    for _ in range(20):
        losses.append(((np.abs(components @ rotation) - 1) ** 2).sum())
        rotation = itq_rotation(components, rotation, rounds=1)
    assert (np.diff(losses) <= 1e-6).all()
    assert losses[-1] < losses[0]
    np.testing.assert_allclose(rotation.T @ rotation, np.eye(8), atol=1e-9)


def test_spheres_overlap_by_a_quarter():
    vectors = np.random.default_rng(0).normal(size=(3000, 64))
    bits = bits_of(ann.create("spherical", bits=32).train(vectors), vectors).astype(float)
    overlaps = (bits.T @ bits / 750)[np.triu_indices(32, 1)]
    assert np.abs(overlaps - 1).mean() <= 0.101
    assert overlaps.std() <= 0.151


def test_selection_avoids_copies_and_constants():
    a, b, c = np.random.default_rng(0).random((3, 400)) < 0.5
    chosen = least_correlated(np.column_stack([a, a, ~a, a | True, b, c]), 3)
    assert sorted(chosen)[1:] == [4, 5]
    assert 3 not in chosen


@pytest.mark.parametrize("name", SKETCHES)
def test_normalize_copes_with_dominant_brightness(name, cloud):
    brightness = np.random.default_rng(0).choice([0, 100, 200, 300], (1200, 1))
    vectors = (cloud[0] + brightness).astype(np.float32)
    queries = vectors[:100] + np.random.default_rng(1).normal(0, 0.2, (100, 24))
    _, ids = ann.create(name, shortlist=5, normalize=True).fit(vectors).search(queries)
    assert (ids[:, 0] == np.arange(100)).mean() >= 0.95
