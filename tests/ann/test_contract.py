"""What every index owes its caller."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

from blockmatch import ann
from blockmatch.errors import InputError, LimitError, MissingExtraError, SettingsError
from tests.ann import naive

SHORTLISTED = [name for name in ann.INDEX_NAMES if "shortlist" in ann.parameters_of(name)]


@pytest.mark.parametrize("name", ann.INDEX_NAMES)
def test_answers_are_true_sorted_and_repeatable(name, cloud):
    vectors, queries = cloud
    index = ann.create(name, seed=3).fit(vectors)
    distances, ids = index.search(queries, k=5)
    every = naive.squared_distances(queries, vectors)
    assert (distances.dtype, ids.dtype, ids.shape) == (np.float32, np.int64, (30, 5))
    np.testing.assert_allclose(distances, np.take_along_axis(every, ids, 1), rtol=1e-6)
    assert (np.diff(distances) >= 0).all()
    assert all(len(set(row)) == 5 for row in ids)
    assert 5 * 30 <= index.comparisons <= 1200 * 30
    assert index.index_bytes > 0
    if not name.startswith("srs"):
        assert (ids[:, 0] == every.argmin(axis=1)).mean() >= 0.8
    for twin in ann.create(name, seed=3).fit(vectors), pickle.loads(pickle.dumps(index)):
        np.testing.assert_array_equal(twin.search(queries, k=5)[1], ids)
    assert index.search(queries[:0])[1].shape == (0, 1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ann.INDEX_NAMES)
@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (70, 1), (300, 9)])
@pytest.mark.parametrize("levels", [1, 2])
def test_tiny_constant_and_duplicated_data(name, shape, levels):
    vectors = np.random.default_rng(0).integers(levels, size=shape).astype(np.float32)
    query = np.full(shape[1], 0.25)
    distances, ids = ann.create(name).fit(vectors).search(query, k=len(vectors))
    every = naive.squared_distances(query[None], vectors)
    np.testing.assert_array_equal(ids, every.argsort(kind="stable"))
    np.testing.assert_allclose(distances, np.sort(every))


@pytest.mark.parametrize(
    "convert",
    [
        lambda a: a,
        lambda a: a.astype(">f4"),
        lambda a: a.astype(np.float16),
        lambda a: np.asfortranarray(a, np.float32),
        lambda a: a[::-1].astype(np.float32)[::-1],
        lambda a: np.pad(a.astype(np.float32), 3, constant_values=np.nan)[3:-3, 3:-3],
    ],
)
def test_layout_and_type_do_not_matter(convert):
    vectors = np.random.default_rng(0).integers(256, size=(200, 11), dtype=np.uint8)
    _, ids = ann.create("flat").fit(convert(vectors)).search(convert(vectors[:9]), k=60)
    np.testing.assert_array_equal(
        ids, naive.squared_distances(vectors[:9], vectors).argsort(kind="stable")[:, :60]
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ann.INDEX_NAMES)
@pytest.mark.parametrize("scale", [1e-12, 9e13])
def test_extreme_scales(name, scale):
    vectors = np.random.default_rng(0).uniform(-scale, scale, (100, 16)).astype(np.float32)
    assert ann.create(name).fit(vectors).search(vectors[:5])[1].ravel().tolist() == [0, 1, 2, 3, 4]


def test_rows_with_gaps_are_read_in_place(cloud):
    strided = cloud[0][:, 1:]
    assert np.shares_memory(ann.create("srs12").fit(strided)._samples, strided)


def test_flat_is_exact_where_float32_products_cancel():
    random = np.random.default_rng(0)
    vectors = (random.choice([-3e4, 3e4], (500, 1)) + random.normal(size=(500, 16))).astype(np.float32)
    _, ids = ann.create("flat").fit(vectors[20:]).search(vectors[:20], k=3)
    np.testing.assert_array_equal(ids, naive.squared_distances(vectors[:20], vectors[20:]).argsort()[:, :3])


@pytest.mark.parametrize("name", SHORTLISTED)
def test_model_encodes_in_chunks_and_keeps_to_allowed_ids(name, cloud):
    vectors, queries = cloud
    model = pickle.loads(pickle.dumps(ann.create(name).train(vectors[:400])))
    codes = np.concatenate([model.encode(vectors[:500]), model.encode(vectors[500:])])
    allowed = np.tile([[10, 60], [60, 60], [700, 800]], (30, 1, 1))
    allowed[0] = [[0, 0], [5, 7], [1199, 1200]]
    allowed[1] = 0
    ids = model.shortlist(codes, queries, 20, allowed)
    assert ids[0].tolist() == [5, 6, 1199] + [-1] * 17
    assert (ids[1] == -1).all()
    kept = np.r_[10:60, 700:800]
    np.testing.assert_array_equal(ids[2:], kept[model.shortlist(codes[kept], queries, 20)[2:]])
    for wrong in allowed + 1, allowed[:, ::-1], allowed[1:], allowed - 1:
        with pytest.raises(InputError):
            model.shortlist(codes, queries, 20, wrong)
    with pytest.raises(InputError):
        model.shortlist(codes[:, :0], queries, 20)


@pytest.mark.parametrize(
    ("vectors", "error", "cause"),
    [
        (np.zeros(5), InputError, "2-D"),
        (np.zeros((0, 5)), InputError, "2-D"),
        ([[1, 2], [3]], InputError, "same length"),
        ([["a"]], InputError, "real numbers"),
        ([[0], [np.nan]], InputError, "row 1"),
        ([[1e30]], LimitError, "scale"),
    ],
)
def test_bad_vectors(vectors, error, cause):
    with pytest.raises(error, match=cause):
        ann.create("srs12").fit(vectors)


def test_bad_searches(cloud):
    vectors, queries = cloud
    index = ann.create("pca", shortlist=4)
    with pytest.raises(SettingsError, match="fit"):
        index.search(queries)
    index.fit(vectors)
    with pytest.raises(InputError, match="23 dimensions"):
        index.search(queries[:, 1:])
    with pytest.raises(InputError, match="NaN"):
        index.search(queries * np.inf)
    for k in 0, 1.5, None, 5, 1201:
        with pytest.raises(SettingsError):
            index.search(queries, k)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("hnsw", {}),
        ("pq", {"bits": 8}),
        ("pq", {"subspaces": 25}),
        ("pq", {"seed": -1}),
        ("dpq", {"estimator": "best"}),
        ("pca", {"bits": 25}),
        ("nsp", {"bits": 26}),
        ("ivf", {"lists": 1201}),
        ("h2r2", {"alpha": 2}),
        ("mtree", {"metric": "cosine"}),
        ("srs2", {"budget": 0.1}),
    ],
)
def test_bad_parameters(name, parameters, cloud):
    with pytest.raises(SettingsError):
        ann.create(name, **parameters).fit(cloud[0])


def test_missing_extra_is_named(cloud, monkeypatch):
    monkeypatch.setitem(sys.modules, "faiss", None)
    with pytest.raises(MissingExtraError, match="ann"):
        ann.create("pq").fit(cloud[0])


def run_python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, check=True
    ).stdout


def test_names_load_nothing_heavy():
    assert run_python("import sys, blockmatch.ann; print('numpy' in sys.modules)") == "False\n"


def test_thread_count_does_not_matter():
    code = """
import numpy as np
from blockmatch import ann
x = np.random.default_rng(0).random((700, 64), np.float32)
for name in "srs1", "itq", "opq", "ivf":
    print(ann.create(name).fit(x).search(x[:99] + 0.2, 3)[1].tolist())
"""
    one, two = (run_python(code, OPENBLAS_NUM_THREADS=n, OMP_NUM_THREADS=n) for n in "12")
    assert one == two
