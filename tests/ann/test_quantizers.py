import faiss
import numpy as np
import pytest

from blockmatch import ann
from blockmatch.ann.quantizers import _tightest_split
from tests.ann import naive


def estimates(model, vectors, queries):
    codes, scores = model.encode(vectors), np.empty((len(queries), len(vectors)), np.float32)
    for probe, row in zip(model._probes(queries), scores, strict=True):
        model._score(codes, probe, np.array([[0, len(codes)]]), row)
    return scores


def rebuilt(model, vectors):
    return model.decode(model.encode(vectors))


@pytest.mark.parametrize(("name", "subspaces"), [("pq", 3), ("pq", 9), ("opq", 4)])
@pytest.mark.parametrize("symmetric", [False, True])
def test_estimates_are_distances_to_decoded_vectors(name, subspaces, symmetric, cloud):
    vectors, queries = cloud
    model = ann.create(name, subspaces=subspaces, symmetric=symmetric).train(vectors)
    wanted = naive.squared_distances(
        rebuilt(model, queries) if symmetric else queries, rebuilt(model, vectors)
    )
    np.testing.assert_allclose(estimates(model, vectors, queries), wanted, rtol=1e-4, atol=1e-3)


def test_faiss_agrees_given_the_same_codebooks(cloud):
    vectors, queries = cloud
    model, peer = ann.create("pq").train(vectors), faiss.IndexPQ(24, 8, 8)
    faiss.copy_array_to_vector(np.ravel([book.centroids for book in model.codebooks]), peer.pq.centroids)
    peer.is_trained = True
    assert (peer.sa_encode(vectors - model.centre) == model.encode(vectors)).mean() > 0.999
    peer.add(vectors - model.centre)
    ours = np.sort(estimates(model, vectors, queries))[:, :5]
    np.testing.assert_allclose(ours, peer.search(queries - model.centre, 5)[0], rtol=1e-3)


def test_rotation_lowers_distortion(cloud):
    plain, turned = (ann.create(name, subspaces=4).train(cloud[0]) for name in ("pq", "opq"))
    np.testing.assert_allclose(turned.rotation.T @ turned.rotation, np.eye(24), atol=1e-5)
    before, after = (((rebuilt(model, cloud[0]) - cloud[0]) ** 2).sum() for model in (plain, turned))
    assert after < 0.9 * before


def test_rings_remove_the_bias_and_rank_better_in_many_dimensions():
    random = np.random.default_rng(0)
    points = (
        random.normal(size=(4050, 256)) * np.arange(1, 257) ** -0.25 * random.lognormal(0, 0.25, (4050, 1))
    )
    vectors, queries = points[:4000].astype(np.float32), points[4000:]
    true = np.vstack([naive.squared_distances(query[None], vectors) for query in queries])
    plain, rings = (estimates(ann.create(name).train(vectors), vectors, queries) for name in ("pq", "dpq"))
    assert plain.mean() < 0.8 * true.mean()
    assert rings.mean() == pytest.approx(true.mean(), rel=0.02)
    nearest = true.argsort()[:, :10]
    ranks = [np.take_along_axis(each.argsort().argsort(), nearest, 1) for each in (plain, rings)]
    assert (ranks[1] < 100).mean() > (ranks[0] < 100).mean()


def test_estimators(cloud):
    vectors = cloud[0]
    geometric, statistical, symmetric = (
        estimates(ann.create("dpq", **parameters).train(vectors), vectors, vectors[:30])
        for parameters in ({}, {"estimator": "statistical"}, {"symmetric": True})
    )
    assert (statistical >= geometric - 1e-4).all()
    assert statistical.mean() > geometric.mean()
    np.testing.assert_allclose(symmetric[:, :30], symmetric[:, :30].T, atol=1e-3)


@pytest.mark.parametrize("count", [4, 5, 11, 40])
def test_rings_split_where_variance_is_least(count):
    radii = np.sort(np.random.default_rng(count).exponential(size=count))
    cuts = [cut for cut in range(1, count) if count / 4 <= cut <= 3 * count / 4]
    assert _tightest_split(radii) == min(
        cuts, key=lambda c: c * radii[:c].var() + (count - c) * radii[c:].var()
    )


@pytest.mark.parametrize(("name", "parameters"), [("ivf", {}), ("h2r2", {}), ("h2r2", {"alpha": 1})])
def test_lists_give_the_smallest_estimates(name, parameters, cloud):
    vectors, queries = cloud
    index = ann.create(name, shortlist=90, **parameters).fit(vectors)
    model = index.train(vectors)
    centroids = model.centroids + model.centre
    residuals = naive.squared_distances(vectors, centroids)
    wanted = naive.squared_distances(queries, centroids)[
        :, residuals.argmin(1)
    ] + model.alpha * residuals.min(1)
    for ids in index.search(queries, 90)[1], model.shortlist(model.encode(vectors), queries, 90):
        np.testing.assert_allclose(
            np.sort(np.take_along_axis(wanted, ids, 1)), np.sort(wanted)[:, :90], rtol=1e-3
        )
    assert (model.alpha > 0) == (name == "h2r2")
