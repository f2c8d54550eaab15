import csv
import functools
import json
import os
import shutil

import cv2
import psutil
import pytest
from blockmatch_cli.main import main

import blockmatch as bm
from blockmatch.scanning import library
from blockmatch.scanning.processes import Processes
from tests.clips import truncate, write_clip
from tests.clusters import two_workers
from tests.scanning.scenes import filmed


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in/deep/images").mkdir(parents=True)
    pan = filmed(pan=0.2, count=6)
    write_clip(tmp_path / "in/a.mkv", pan)
    write_clip(tmp_path / "in/deep/b.mp4", filmed(count=6))
    (tmp_path / "in/bad.mp4").write_bytes(b"not a video")
    cv2.imwrite("in/thumbnail.png", pan[0])
    for number, frame in enumerate(pan):
        cv2.imwrite(f"in/deep/images/{number}.png", frame)
    return tmp_path


def summary(rows):
    return [(row["clip"].replace("\\", "/"), row["label"] or None, bool(row["error"])) for row in rows]


EXPECTED = [
    ("in/a.mkv", "pan", False), ("in/bad.mp4", None, True),
    ("in/deep/b.mp4", "still", False), ("in/deep/images", "pan", False),
]  # fmt: skip


def test_folders_patterns_and_bad_files(folder):
    assert summary(bm.scan(["in", "in/a.mkv"], threads=3)) == EXPECTED
    assert summary(bm.scan(["in/**/*.mp4", "absent", "in/*.avi"])) == [
        *EXPECTED[1:3],
        ("absent", None, True),
        ("in/*.avi", None, True),
    ]


def test_the_command_goes_on_past_a_bad_file(folder, capsys):
    shutil.copy("in/a.mkv", "=1+1.mkv")
    assert main(["scan", "in", "=1+1.mkv", "-o", "t.csv"]) == 1
    assert "error: in/bad.mp4: not a video" in capsys.readouterr().err.replace("\\", "/")
    rows = csv.DictReader((folder / "t.csv").read_text().splitlines())
    assert summary(rows) == [*EXPECTED, ("'=1+1.mkv", "pan", False)]
    assert main(["scan", "in/deep", "-o", "t.jsonl", "--shots"]) == 0
    assert list(map(json.loads, (folder / "t.jsonl").read_text().splitlines())) == bm.scan(
        "in/deep", shots=True
    )
    assert list(folder.glob(".*")) == []


def test_damage_is_a_warning_beside_the_figures(folder):
    (row,) = bm.scan(truncate(folder / "in/a.mkv"))
    assert (row["label"], row["error"]) == ("pan", None) and "lost" in row["warning"]


@pytest.mark.parametrize(("options", "scanned"), [({}, 3), ({"every": 2}, 4)])
def test_an_interrupted_scan_resumes(folder, monkeypatch, options, scanned):
    names, real = [], library.rows_of

    def rows_of(name, *rest):
        names.append(name)
        if len(names) == 4 and not (folder / "go").exists():
            raise KeyboardInterrupt
        return real(name, *rest)

    monkeypatch.setattr(library, "rows_of", rows_of)
    with pytest.raises(KeyboardInterrupt):
        bm.scan("in", "t.csv", threads=1)
    assert not (folder / "t.csv").exists()
    names.clear()
    (folder / "go").touch()
    write_clip(folder / "in/deep/b.mp4", filmed(tilt=0.2, count=6))
    rows = bm.scan("in", "t.csv", threads=1, **options)
    assert len(names) == scanned  # the bad clip, the changed one and the last
    assert rows == bm.scan("in", **options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"output": "t.txt"}, "must end in"),
        ({"crop": "1"}, "crop"),
        ({"frames": [1]}, "not a list"),
        ({"threads": 0}, "threads"),
    ],
)
def test_impossible_options_fail_at_once(folder, options, cause):
    with pytest.raises(bm.SettingsError, match=cause):
        bm.scan("in", **options)


def test_a_cluster_gives_the_same_rows(folder):
    with two_workers() as client:
        assert bm.scan("in", client=client) == bm.scan("in")


def test_worker_processes_give_the_same_rows(folder, monkeypatch):
    monkeypatch.setattr(library, "_WORTH_A_PROCESS", 1)
    monkeypatch.setattr(library.Processes, "is_here", False)
    before = psutil.Process().children()
    assert bm.scan("in", threads=2) == bm.scan("in", threads=1)
    assert psutil.Process().children() == before


def test_a_worker_that_dies_is_replaced():
    with Processes() as processes:
        with pytest.raises(ChildProcessError):
            processes.run(functools.partial(os._exit, 3))
        assert processes.run(os.getpid) != os.getpid()
