import contextlib
import io
import json
import logging
import socket
import subprocess
import sys

import pytest
from PIL import Image

from blockmatch.errors import InputError, SettingsError
from blockmatch.settings import Settings
from blockmatch.stream import cluster
from blockmatch.stream.matching import Search
from blockmatch.stream.run import Run
from tests.clips import truncate, write_clip
from tests.clusters import kill_a_worker, noisy_frames, two_workers

pytestmark = pytest.mark.filterwarnings("ignore::blockmatch.DamageWarning")


@pytest.fixture(scope="module")
def client():
    with two_workers() as client:
        yield client


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("cluster") / "clip.mp4", noisy_frames(41), options={"g": "10"})


def outcome(source, client=None, frames=None, after_each=lambda count: None, **settings):
    def essentials(steps):
        return [
            (
                s.index,
                s.time,
                s.reference_frames,
                s.mse,
                s.cut,
                s.field.settings.as_dict() | {"threads": None},
                s.field.vectors.tolist(),
            )
            for s in steps
        ]

    chosen = Settings(**{"method": "predictive", "radius": 8} | settings)
    with Run(source, Search(chosen), {"frames": frames}) as run:
        results = []
        for result in run.results(essentials, client):
            results.append(result)
            after_each(len(results))
    return results, run.info.segments, run.info.frames_read, run.expected_steps, run.problems


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"refs": 2},
        {"direction": "next"},
        {"direction": "both", "refs": 2},
        {"forecast": True},
        {"fixed_frame": 20},
        {"long_term": True},
        {"frames": "5:29", "direction": "next", "refs": 2},
        {"frames": "7:"},
    ],
    ids=str,
)
def test_split_run_equals_local(client, video, options):
    assert outcome(video, client, **options) == outcome(video, **options)


def test_arrays_and_relative_paths(client, video, monkeypatch):
    monkeypatch.chdir(video.parent)
    for source in (noisy_frames(20), video.name):
        assert outcome(source, client) == outcome(source)


def test_unknown_frame_count(client, tmp_path):
    path = write_clip(tmp_path / "clip.h264", noisy_frames(33))
    split = outcome(path, client)
    assert split[3] is None
    assert split == outcome(path)


@pytest.mark.parametrize("options", [{}, {"direction": "next", "refs": 2}, {"direction": "both"}], ids=str)
def test_size_changes_and_gaps(client, tmp_path, options):
    pictures = [*noisy_frames(16), *noisy_frames(3, 32, 48), *noisy_frames(1, 32, 32), *noisy_frames(30)]
    for number, picture in enumerate(pictures):
        Image.fromarray(picture).save(tmp_path / f"{number}.png")
    for number in range(29, 42):
        (tmp_path / f"{number}.png").write_bytes(b"")
    split, local = outcome(tmp_path, client, **options), outcome(tmp_path, **options)
    assert split[:4] == local[:4]
    assert len(split[1]) == 4
    assert "left out" in split[4][0]


def test_truncated_file_reports_its_loss(client, tmp_path):
    path = truncate(write_clip(tmp_path / "cut.mkv", noisy_frames(40)))
    split = outcome(path, client)
    assert split == outcome(path)
    assert "cut short" in split[4][0]


def test_unusable_inputs(client):
    with pytest.raises(InputError, match="only 1 frame"):
        outcome(noisy_frames(1), client)
    with pytest.raises(SettingsError, match="needs files or one array"):
        outcome(iter(noisy_frames(3)), client)


def test_survives_a_killed_worker(client):
    frames = noisy_frames(120)
    split = outcome(frames, client, after_each=lambda count: count == 10 and kill_a_worker(client))
    assert split == outcome(frames)


def test_connect(client, monkeypatch):
    with cluster.connect(client.scheduler.address) as connected:
        assert cluster.task_slots(connected) >= 1
    for address in ("", "nonsense://127.0.0.1:1", "127.0.0.1:port"):
        with pytest.raises(SettingsError, match="looks like"), cluster.connect(address):
            pass
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as reserved:  # ours, and not listening
        reserved.bind(("127.0.0.1", 0))
        address = "tcp://{}:{}".format(*reserved.getsockname())
        with pytest.raises(cluster.ClusterError, match="no Dask scheduler answers"), cluster.connect(address):
            pass


@pytest.mark.parametrize(
    ("package", "name"),
    [("python", "Python 3.9,"), ("dask", "dask 3.9.1"), ("distributed", "distributed 3.9.1")],
)
def test_a_worker_with_another_version_is_refused(client, monkeypatch, package, name):
    found = client.get_versions()
    address, worker = next(iter(found["workers"].items()))
    worker["packages"][package] = "3.9.1"
    monkeypatch.setattr(type(client), "get_versions", lambda _: found)
    monkeypatch.setattr(cluster, "_CHECKED_WORKERS", {})
    with pytest.raises(cluster.ClusterError, match=f"worker at {address} has {name}"):
        cluster.submit(client, "nothing", int)


def test_a_worker_that_joins_during_a_wait_is_checked(client, monkeypatch):
    never = client.submit(int, workers=["nobody"], pure=False)
    found = client.get_versions()
    found["workers"]["late"] = {"packages": found["client"]["packages"] | {"dask": "1"}}
    monkeypatch.setattr(type(client), "get_versions", lambda _: found)
    monkeypatch.setattr(cluster, "_CHECKED_WORKERS", {client: set()})
    monkeypatch.setattr(cluster, "_CHECK_SECONDS", 0.05)
    with pytest.raises(cluster.ClusterError, match="worker at late has dask 1"):
        cluster.result_of(never)


@contextlib.contextmanager
def dask_process(role, folder):
    options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    options += ["--port", "0"] if role == "scheduler" else ["--no-nanny", "--nthreads", "1"]
    command = [
        sys.executable,
        "-m",
        f"distributed.cli.dask_{role}",
        "--scheduler-file",
        folder / "where.json",
    ]
    with subprocess.Popen([*command, *options], stderr=subprocess.PIPE, text=True) as process:
        try:
            next(line for line in process.stderr if "dashboard at" in line)
            yield process
        finally:
            process.kill()


def test_a_lost_scheduler_is_one_error(tmp_path, monkeypatch):
    pytest.importorskip("distributed")
    logged = io.StringIO()
    monkeypatch.setattr(logging.getLogger("distributed"), "handlers", [logging.StreamHandler(logged)])
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 2)
    with (
        dask_process("scheduler", tmp_path) as scheduler,
        dask_process("worker", tmp_path),
        pytest.raises(cluster.ClusterError, match="scheduler has gone"),
        cluster.connect(json.loads((tmp_path / "where.json").read_text())["address"]) as client,
    ):
        outcome(noisy_frames(200), client, after_each=lambda count: scheduler.kill())
    assert "Traceback" not in logged.getvalue()
