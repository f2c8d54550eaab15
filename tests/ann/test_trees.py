import numpy as np
import pytest

from blockmatch import ann
from blockmatch.ann.metrics import distances_between, rows_as_windows, some_of
from blockmatch.ann.trigen import FP, intrinsic_dimensionality, modified, trigen
from blockmatch.errors import InputError
from blockmatch.kernels.vectors.metric_tree import Modifier, Windows
from tests.ann import naive


@pytest.mark.parametrize("metric", ann.METRICS)
def test_flat_ranks_by_the_metric(metric, cloud):
    vectors, queries = cloud[0][:40], cloud[1][:2]
    distances, _ = ann.create("flat", metric=metric).fit(vectors).search(queries, 40)
    wanted = [[naive.distance(metric, query, vector) for vector in vectors] for query in queries]
    np.testing.assert_allclose(distances, np.sort(wanted), rtol=1e-6)


@pytest.mark.parametrize("metric", ann.METRICS)
def test_trees_agree_with_a_scan(metric, cloud):
    vectors, queries = cloud
    _, wanted = ann.create("flat", metric=metric).fit(vectors).search(queries, 3)
    trees = [ann.create(name, metric=metric).fit(vectors) for name in ("mtree", "pmtree")]
    for tree in trees:
        # TriGen repairs only the triplets that it sampled.
        assert (tree.search(queries, 3)[1] == wanted).mean() >= (0.95 if metric in ("median", "dtw") else 1)
    if metric == "l2":
        assert trees[1].comparisons < trees[0].comparisons < 0.7 * 30 * 1200


def test_tolerance_saves_distances(cloud):
    strict, loose = (ann.create("mtree", metric="median", tolerance=t).fit(cloud[0]) for t in (0, 0.05))
    strict.search(cloud[1]), loose.search(cloud[1])
    assert loose.comparisons < strict.comparisons


def test_windows_of_a_picture_with_allowed_ids():
    picture = np.random.default_rng(0).integers(256, size=(30, 40)).astype(np.float32)
    starts = np.arange(1200).reshape(30, 40)[:27, :36].ravel()
    points = Windows(rows_as_windows(picture).samples, starts, 40, 4, 5)
    blocks = np.lib.stride_tricks.sliding_window_view(picture, (4, 5)).reshape(-1, 4, 5)
    queries = Windows(rows_as_windows(picture.astype(float) + 0.5).samples, starts[[5, 600]], 40, 4, 5)
    tree = ann.create("pmtree", metric="sad").train(points).build(points)
    distances, ids, _ = tree.search(queries, 2, [[[100, 200], [300, 400]], [[0, 0], [7, 8]]])
    kept = np.r_[100:200, 300:400]
    wanted = np.array([naive.distance("sad", blocks[5] + 0.5, block) for block in blocks[kept]])
    assert ids.tolist() == [kept[wanted.argsort(kind="stable")[:2]].tolist(), [7, -1]]
    assert distances[0, 0] == wanted.min()
    with pytest.raises(InputError, match="outside"):
        tree.search(queries._replace(starts=starts[-1:] + 1))


def test_bases():
    x = np.linspace(0, 1, 21)
    assert modified(Modifier(a=0.0, b=1.0, weight=1.0), x)[5] == pytest.approx(0.75)
    curve = modified(Modifier(a=0.035, b=0.5, weight=3.0), x)
    assert curve[[0, 4, 20]] == pytest.approx([0, 0.543539011, 1])
    assert (np.diff(curve) > 0).all()
    assert (np.diff(curve, 2) < 0).all()
    np.testing.assert_allclose(modified(Modifier(a=0.5, b=0.035, weight=3.0), curve), x, atol=1e-12)
    np.testing.assert_allclose(modified(Modifier(weight=1.0), x), np.sqrt(x))


def test_trigen_finds_the_square_root_of_ssd():
    random = np.random.default_rng(0)
    points = random.normal(size=(100, 2))
    modifier = trigen(naive.squared_distances(points, points), 0, random, bases=[FP])
    assert modifier.weight == pytest.approx(1, abs=0.01)


def test_trigen_meets_its_tolerance_and_more_bases_help(cloud):
    points = some_of(rows_as_windows(cloud[0]), np.arange(60))
    distances = distances_between("median", points, points)
    pairs, dimensionality = distances[np.triu_indices(60, 1)], []
    for tolerance, options in (0, {"bases": [FP]}), (0, {}), (0.01, {}):
        modifier = trigen(distances, tolerance, np.random.default_rng(0), **options)
        d = modified(modifier, distances)
        broken = (d[:, :, None] + d[None] < d[:, None] - 1e-12).sum() / 2 / (60 * 59 * 58 / 6)
        assert broken == pytest.approx(tolerance, abs=0.003)
        dimensionality.append(intrinsic_dimensionality(modified(modifier, pairs)))
    assert dimensionality[0] >= dimensionality[1] > dimensionality[2]


def test_trigen_repairs_unlike_objects_at_distance_zero():
    distances = np.array([[0, 0, 2**0.5], [0, 0, 1], [2**0.5, 1, 0]])
    short, middle, long = modified(trigen(distances, 0, np.random.default_rng(0)), np.array([0, 1, 2**0.5]))
    assert short + middle >= long - 1e-9
