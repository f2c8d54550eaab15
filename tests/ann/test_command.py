import json
import sys

import numpy as np
import pytest
import typer
from blockmatch_cli.ann import ann
from typer.testing import CliRunner

from blockmatch.errors import InputError, MissingExtraError, OutputError, SettingsError
from blockmatch.io.read.vector_files import read_vectors
from blockmatch.report.ann_scores import Judge
from tests.ann import naive

app = typer.Typer()
app.command()(ann)


def run(line):
    return CliRunner().invoke(app, line, catch_exceptions=False).stdout


def vecs(rows):
    return b"".join(len(row).to_bytes(4, "little") + row.tobytes() for row in rows)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, cloud):
    monkeypatch.chdir(tmp_path)
    vectors, queries = cloud
    truth = naive.squared_distances(queries, vectors).argsort()[:, :5].astype("<i4")
    (tmp_path / "base.fvecs").write_bytes(vecs(vectors))
    (tmp_path / "truth.ivecs").write_bytes(vecs(truth))
    arrays = {"q": queries, "narrow": queries[:, 1:], "nan": queries * np.nan, "first": truth[:, 0]}
    for name, array in (arrays | {"wrong": truth[::-1], "outside": truth + 1200, "short": truth[1:]}).items():
        np.save(name, array)


@pytest.mark.parametrize(("suffix", "dtype"), [(".fvecs", "<f4"), (".BVECS", "u1"), (".ivecs", "<i4")])
def test_reads_in_place(tmp_path, suffix, dtype):
    rows, path = np.arange(21).reshape(3, 7).astype(dtype), tmp_path / f"rows{suffix}"
    path.write_bytes(vecs(rows))
    read = read_vectors(path)
    np.testing.assert_array_equal(read, rows, strict=True)
    assert not read.flags.owndata


@pytest.mark.parametrize(
    ("source", "name", "damage", "cause"),
    [
        ("base.fvecs", "x.fvecs", lambda data: data[:-3], "truncated"),
        ("base.fvecs", "x.fvecs", lambda data: data[:2], "truncated"),
        ("base.fvecs", "x.fvecs", lambda data: b"", "empty"),
        ("base.fvecs", "x.fvecs", lambda data: data[:100] + b"\7" + data[101:], "vector 1 has length 7"),
        ("base.fvecs", "x.bvecs", bytes, "not .bvecs"),
        ("base.fvecs", "x.npy", bytes, "not a .npy"),
        ("base.fvecs", "x.txt", bytes, "not a .fvecs"),
        ("q.npy", "x.npy", lambda data: data[:-3], "truncated"),
        ("q.npy", "x.npy", lambda data: data.replace(b"<f4", b"|O8"), "of numbers"),
        ("q.npy", "x.fvecs", bytes, "not .fvecs"),
    ],
)
def test_damaged_files(tmp_path, source, name, damage, cause):
    (tmp_path / name).write_bytes(damage((tmp_path / source).read_bytes()))
    with pytest.raises(InputError, match=cause):
        read_vectors(name)


def test_json_is_the_same_with_given_and_computed_truth():
    given, flat_list, computed = (
        json.loads(run(f"base.fvecs q.npy --index flat,srs12,pca --shortlist 1,1200 --json {truth}"))[
            "results"
        ]
        for truth in ("--truth truth.ivecs", "--truth first.npy", "")
    )
    assert [row["index"] for row in given] == ["flat", "srs12", "pca", "pca"]
    assert given[0].keys() >= {"index", "ratio", "recall", "build_s", "queries_per_s", "index_bytes"}
    assert [row["recall"] == row["ratio"] == 1 for row in given] == [True, False, False, True]
    assert [row["ratio"] for row in given] == [row["ratio"] for row in computed]
    assert [row["ratio"] for row in given] == [row["ratio"] for row in flat_list]


def test_table_and_plot(tmp_path):
    assert "SRS guarantee" in run("base.fvecs q.npy --c 2,4 --plot p.png")
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(OutputError, match="exists"):
        run("base.fvecs q.npy --plot p.png")


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ("gone.npy", InputError, "does not exist"),
        ("narrow.npy", InputError, "23 dimensions"),
        ("nan.npy", InputError, "NaN"),
        ("q.npy --k 1201", SettingsError, "more than"),
        ("q.npy --k 6 --truth truth.ivecs", InputError, "fewer than"),
        ("q.npy --truth wrong.npy", InputError, "does not fit"),
        ("q.npy --truth outside.npy", InputError, "outside"),
        ("q.npy --truth short.npy", InputError, "29 rows"),
        ("q.npy --truth q.npy", InputError, "row numbers"),
        ("q.npy --bits 8", SettingsError, "not a parameter"),
        ("q.npy --dims 2.5", SettingsError, "whole numbers"),
        ("q.npy --metric sad", SettingsError, "l2 only"),
        ("q.npy --plot p.txt", SettingsError, "must end"),
    ],
)
def test_refusals(arguments, error, cause):
    with pytest.raises(error, match=cause):
        run(f"base.fvecs {arguments}")


def test_ties_count_as_hits_and_missed_copies_as_misses():
    base = np.array([[0], [0], [3], [5], [7]], np.float32)
    judge = Judge(base, np.array([[0], [0], [4], [4]]))
    assert judge.quality(np.array([[1], [2], [3], [4]])) == (pytest.approx(5 / 3), 0.5)


def test_a_plot_without_matplotlib_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    monkeypatch.delitem(sys.modules, "blockmatch.report.ann_plot", raising=False)
    with pytest.raises(MissingExtraError, match=r"matplotlib.* is not installed.*\[ann\]"):
        run("base.fvecs q.npy --plot recall.png")
