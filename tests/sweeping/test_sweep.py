import csv
import json
import math
import os
import shlex
import subprocess
import sys
import time

import numpy as np
import pytest
from blockmatch_cli.main import main
from PIL import Image

import blockmatch as bm
from blockmatch.stream import cluster
from blockmatch.stream.reading import Origin
from blockmatch.sweeping import clip_job, runner
from tests.clips import truncate, write_clip
from tests.clusters import kill_a_worker, noisy_frames, two_workers

GRID = {"method": "srs12,diamond", "assist": "on,off", "radius": 8}
REFERENCES = [
    {"refs": 3},
    {"direction": "next", "refs": 2},
    {"direction": "both"},
    {"fixed_frame": 9},
    {"long_term": True},
    {"forecast": True, "subpel": 1, "smoothness": 0},
]


@pytest.fixture(autouse=True)
def short_ranges(monkeypatch):
    monkeypatch.setattr(clip_job, "_RANGE_FRAMES", (4, 4))


@pytest.fixture
def video(tmp_path):
    return write_clip(tmp_path / "clip.mkv", noisy_frames(12))


@pytest.fixture
def searches(monkeypatch):
    """The method and first frame of each search of a range."""
    calls, measure = [], runner.measure

    def counted(settings, threads, part, exact=None, **options):
        measured = measure(settings, threads, part, exact, **options)
        calls.append((settings, part.owned.start))
        return measured

    monkeypatch.setattr(runner, "measure", counted)
    return calls


def untimed(result):
    return [{key: value for key, value in row.items() if "ms_per" not in key} for row in result.rows]


def test_metrics_match_their_definitions():
    frames = noisy_frames(7)
    frames[:, :24] = np.stack([np.roll(frames[0, :24], 2 * index, 1) for index in range(7)])  # exact copies
    options = {"method": "srs12", "assist": False, "c": 1.5, "dims": 40, "max_points": 1, "radius": 8}
    (row,) = bm.sweep(frames, **options).rows
    steps, exact = list(bm.predict(frames, **options)), list(bm.predict(frames, method="full", radius=8))
    found, best = (np.sqrt([step.field.costs for step in each]).ravel() for each in (steps, exact))
    ratios = [a / b if b else 1 for a, b in zip(found, best, strict=True) if b or not a]
    psnr, exact_psnr = (10 * math.log10(255**2 / np.mean([s.mse for s in each])) for each in (steps, exact))
    assert (best == 0).any()
    expected = {
        "psnr": psnr,
        "mean_psnr": np.mean([step.psnr for step in steps]),
        "gap": exact_psnr - psnr,
        "optimal_share": np.mean(found == best),
        "mean_ratio": np.mean(ratios),
        "worst_ratio": max(ratios),
        "within_c_share": np.mean(found <= 1.5 * best),
        "promised_probability": bm.Settings(**options).srs_plan().promised(17**2),
        "comparisons_per_block": np.mean([step.field.comparisons_per_block for step in steps]),
        "vector_bits_per_pixel": np.mean([step.vector_bits_per_pixel for step in steps]),
        "index_bytes": steps[0].field.work.index_bytes,
        "ms_per_frame": row["build_ms_per_frame"] + row["query_ms_per_frame"],
    }
    assert {name: row[name] for name in expected} == pytest.approx(expected)
    assert 0 < row["optimal_share"] < 1


def test_missing_an_exact_copy_is_a_miss_without_a_ratio():
    frames = np.random.default_rng(0).integers(0, 256, (2, 48, 64), np.uint8)
    frames[1] = np.roll(frames[0], 7, 1)
    (row,) = bm.sweep(frames, method="diamond", radius=8).rows
    assert row["missed_copy_share"] > 0.5
    assert row["optimal_share"] <= 1 - row["missed_copy_share"]
    assert math.isfinite(row["worst_ratio"])


def test_ranges_give_the_results_of_one_pass(video):
    result = bm.sweep(video, grid=REFERENCES, method="diamond", radius=8, frames="1:")
    for row, options in zip(result.rows, REFERENCES, strict=True):
        steps = list(bm.predict(video, method="diamond", radius=8, frames="1:", **options))
        assert row["predicted_frames"] == len(steps)
        assert row["mse"] == pytest.approx(np.mean([step.mse for step in steps]), rel=1e-12)


def test_size_changes_gaps_and_depths(tmp_path):
    deep = noisy_frames(5, 32, 48).astype(np.uint16) * 257
    for number, picture in enumerate([*noisy_frames(15), *deep]):
        Image.fromarray(picture).save(tmp_path / f"{number}.png")
    for number in range(3, 10):
        (tmp_path / f"{number}.png").write_bytes(b"")
    with pytest.warns(bm.DamageWarning, match="left out"):
        result = bm.sweep(tmp_path, tmp_path / "out", method="diamond", radius=8)
        steps = list(bm.predict(tmp_path, method="diamond", radius=8))
    assert result.rows[0]["mean_psnr"] == pytest.approx(np.mean([step.psnr for step in steps]))
    assert [each["first_frame"] for each in result.as_dict()["clips"][0]["segments"]] == [0, 15]


def test_each_clip_may_have_its_own_range(video):
    clips, options = {"early": video, "late": video}, {"method": "diamond", "radius": 8}
    rows = bm.sweep(clips, frames={"early": "0:3", "late": (6, None)}, **options).rows
    assert [(row["clip"], row["predicted_frames"]) for row in rows] == [("early", 2), ("late", 5)]
    with pytest.raises(bm.SettingsError, match="not one of the clips"):
        bm.sweep(clips, frames={"other": "0:3"}, **options)


def test_each_baseline_is_searched_once(video, searches):
    result = bm.sweep(video, frames="0:4", method="srs12,diamond", seed="0,1", radius="4,8")
    assert [each.radius for each, _ in searches if each.method == "exact"] == [4, 8]
    assert len(result.rows) == 8


def test_an_interrupted_sweep_repeats_no_search(video, tmp_path, searches):
    def interrupt(done, total):
        if len(searches) == 6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        bm.sweep(video, tmp_path / "out", progress=interrupt, **GRID)
    resumed = bm.sweep(video, tmp_path / "out", **GRID)
    assert len(searches) == len(set(searches)) == 3 * 4  # ranges; three settings and their one baseline
    assert bm.sweep(video, tmp_path / "out", threads=1, **GRID).rows == resumed.rows
    assert len(searches) == 12
    assert untimed(resumed) == untimed(bm.sweep(video, **GRID))


def test_a_killed_sweep_resumes(video, tmp_path, searches):
    script = (
        "import os, sys, blockmatch as bm; from blockmatch.sweeping import clip_job\n"
        "clip_job._RANGE_FRAMES = (4, 4); clip_job.code_stamp = lambda: sys.argv[3]\n"
        f"bm.sweep(sys.argv[1], sys.argv[2], progress=lambda done, _: done == 2 and os._exit(9), **{GRID})"
    )
    arguments = [video, tmp_path / "out", clip_job.code_stamp()]
    assert subprocess.run([sys.executable, "-c", script, *arguments], check=False).returncode == 9
    resumed = bm.sweep(video, tmp_path / "out", **GRID)
    assert len(searches) == 6
    assert untimed(resumed) == untimed(bm.sweep(video, **GRID))


def test_no_result_outlives_a_change(tmp_path, searches, monkeypatch):
    def is_redone(**changes):
        searches.clear()
        bm.sweep(path, tmp_path / "out", **{"method": "exact", "radius": 8} | changes)
        return bool(searches)

    np.save(path := tmp_path / "clip.npy", frames := noisy_frames(4))
    assert is_redone()
    assert not is_redone()
    assert is_redone(radius=7)
    assert is_redone(frames="1:")
    before = path.stat()
    np.save(path, frames[::-1])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert is_redone()
    monkeypatch.setattr(clip_job, "code_stamp", lambda: "another version")
    assert is_redone()


def test_new_settings_leave_finished_rows_alone(video, tmp_path):
    first = bm.sweep(video, tmp_path / "out", method="exact,diamond", radius=8)
    second = bm.sweep(video, tmp_path / "out", method="exact,diamond,hexagon", radius=8)
    assert second.rows[:2] == first.rows


def test_only_its_own_files_are_replaced(video, tmp_path, searches):
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(bm.OutputError, match="already exists"):
        bm.sweep(video, tmp_path, **GRID)
    assert (tmp_path / "report.html").read_text() == "mine"
    assert not searches
    bm.sweep(video, tmp_path, overwrite=True, **GRID)
    (tmp_path / "results.csv").write_text("edited")
    with pytest.raises(bm.OutputError, match="csv already exists"):
        bm.sweep(video, tmp_path, **GRID)
    assert (tmp_path / "notes.txt").read_text() == "mine"
    with pytest.raises(bm.OutputError, match="not a folder"):
        bm.sweep(video, tmp_path / "notes.txt", **GRID)
    (tmp_path / ".blockmatch-sweep.sqlite").write_text("not a database" * 20)
    with pytest.raises(bm.OutputError, match="delete it"):
        bm.sweep(video, tmp_path, **GRID)


def test_a_search_that_does_not_suit_a_clip_spares_the_others(video):
    with pytest.warns(bm.DamageWarning, match="too small for blocks of 32"):
        result = bm.sweep([noisy_frames(3, 24, 40)], method="exact", block="16,32", radius=8)
    assert [row["block"] for row in result.rows] == [16]
    with pytest.raises(bm.InputError, match="only 1 frame"):
        bm.sweep(video, frames="0:1", **GRID)
    with pytest.raises(bm.SettingsError, match="needs files or one array"):
        bm.sweep([iter(noisy_frames(3))], **GRID)


def test_recommendations_are_the_fastest_on_every_clip(video):
    result = bm.sweep([video, noisy_frames(5)[::-1]], method="srs12,diamond,exact", radius="1,8")
    assert [each["within_db"] for each in result.recommendations] == [0.1, 0.5, 1]
    psnrs, times = ({row["setting"]: [] for row in result.rows} for _ in range(2))
    for row in result.rows:
        psnrs[row["setting"]].append(row["psnr"])
        times[row["setting"]].append(row["ms_per_frame"])
        assert row["baseline"] == f"exact radius={row['radius']}"
    best = max(psnrs.values(), key=sum)
    for each in result.recommendations:
        near = [name for name in psnrs if max(np.subtract(best, psnrs[name])) <= each["within_db"]]
        assert each["setting"] == min(near, key=lambda name: sum(times[name]))
        assert each["baseline"] != each["setting"]
    assert result.best_srs12["setting"] == "srs12 radius=8"


def test_a_baseline_is_named_apart_from_the_run_that_it_judges(video):
    (row,) = bm.sweep(video, frames="0:2", method="exact", radius=4, skip_still=True).rows
    assert (row["setting"], row["baseline"]) == ("exact", "exact (baseline)")


@pytest.mark.parametrize(
    ("options", "name", "values"),
    [
        ("clip.mkv --no-assist", "assist", [False]),
        ("clip.mkv --assist --method srs12", "assist", [True]),
        ("--method diamond --skip-still clip.mkv", "skip_still", [True]),
        ("--method diamond --long-term frames", "long_term", [True]),
        ("--method diamond clip.mkv --forecast", "forecast", [True]),
        ("--method diamond --skip-still off,on clip.mkv", "skip_still", [False, True]),
    ],
)
def test_command_takes_switches_as_predict_does(video, tmp_path, monkeypatch, options, name, values):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "frames").mkdir()
    for number, frame in enumerate(noisy_frames(3)):
        Image.fromarray(frame).save(f"frames/{number}.png")
    assert main(f"sweep -o out --radius 4 --frames 0:3 {options}".split()) == 0
    rows = json.loads((tmp_path / "out/results.json").read_text())["results"]
    assert [row[name] for row in rows] == values
    assert main(["sweep", "-o", "out", *shlex.split(rows[-1]["command"])[2:]]) == 0
    (again,) = json.loads((tmp_path / "out/results.json").read_text())["results"]
    assert (again["command"], again["psnr"]) == (rows[-1]["command"], rows[-1]["psnr"])


def test_command_goes_past_bad_clips(video, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bad.mp4").write_text("not a video")
    truncate(write_clip(tmp_path / "=cut.mkv", noisy_frames(12)))
    write_clip(tmp_path / "still.mkv", [noisy_frames(1)[0]] * 3)
    line = "sweep bad.mp4 clip.mkv =cut.mkv still.mkv -o out --method srs12,exact --assist on,off --radius 8"
    assert main(line.split()) == 1
    out, err = capsys.readouterr()
    assert "9 runs: 3 settings on 3 clips" in err
    assert "9/9 runs done" in err
    assert "error: bad.mp4: " in err
    assert "warning: =cut.mkv: is cut short" in err
    with (tmp_path / "out/results.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["clip"] for row in rows[::3]] == ["clip.mkv", "'=cut.mkv", "still.mkv"]
    saved = json.loads((tmp_path / "out/results.json").read_text())
    assert "Means over 2 of 3 clips" in out
    for each in (*saved["recommendations"], saved["best_srs12"]):
        assert f": {each['setting']}\n  {each['psnr']:.2f} dB in {each['ms_per_frame']:.2f} ms" in out
        assert each["command"] in out
    assert saved["versions"]["blockmatch"] == bm.__version__
    assert saved["hardware"][0]["cores"] >= 1
    assert (saved["results"][-1]["psnr"], saved["results"][-1]["gap"]) == (None, 0)

    assert main([*shlex.split(rows[1]["command"])[1:], "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["results"][0]["psnr"] == float(rows[1]["psnr"])
    assert main(line.replace("bad.mp4", "").split()) == 0
    assert "9 already finished" in capsys.readouterr().err
    assert main([*line.split(), "--block", "3"]) == 2


def test_a_cluster_gives_the_local_results_though_a_worker_dies(video, tmp_path):
    long = write_clip(tmp_path / "long.h264", noisy_frames(30))
    clips = [video, long, noisy_frames(11).astype(np.uint16) * 257, noisy_frames(11, 8, 8)]
    options = {"grid": [GRID, *REFERENCES[1:]], "method": "srs12,diamond", "radius": 8}
    kills = []

    def kill_once(done, total):
        if done > total // 4 and not kills:
            kills.append(kill_a_worker(client))

    with two_workers() as client, pytest.warns(bm.DamageWarning, match="too small"):
        spread = bm.sweep(clips, tmp_path / "out", client=client, progress=kill_once, **options)
        again = bm.sweep(clips, tmp_path / "out", scheduler=client.scheduler.address, **options)
        local = bm.sweep(clips, **options)
    assert kills
    assert untimed(spread) == untimed(local)
    assert spread.failures == local.failures
    assert again.rows == spread.rows


def test_pictures_of_frames_in_memory_are_those_of_frames_read_again(video, tmp_path, monkeypatch):
    def pictures_and_openings(length):
        monkeypatch.setattr(clip_job, "_RANGE_FRAMES", (length, length))
        openings.clear()
        result = bm.sweep(video, tmp_path / str(length), method="exact", radius=8, frames="0:9")
        return result.clips[0].pictures, len(openings)

    openings, open_again = [], Origin.open
    monkeypatch.setattr(Origin, "open", lambda *a, **options: openings.append(1) or open_again(*a, **options))
    (kept, once), (read_again, more) = pictures_and_openings(9), pictures_and_openings(2)
    assert kept
    assert kept == read_again
    assert 1 == once < more


def test_a_cluster_knows_searches_from_small_tasks(video):
    with two_workers() as client:
        bm.sweep(video, client=client, **GRID)
        kinds = client.cluster.scheduler.task_prefixes
        assert kinds["blockmatch_measure"].state_counts["memory"] == 3 * 4


def test_a_lone_range_is_copied_to_every_worker():
    with two_workers() as client:
        client.amm.stop()  # which would drop the copy again
        part = cluster.share(client, b"frames")
        cluster.spread(client, part, 0, 1)
        deadline = time.monotonic() + 60
        while len(client.who_has([part]).get(part.key, ())) < 2:
            assert time.monotonic() < deadline
            time.sleep(0.01)
