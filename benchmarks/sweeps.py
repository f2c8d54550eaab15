"""What a sweep adds to its searches, and how it scales from one Dask worker to two, on the 720p clips."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.clips import BENCHMARK_SET, FRAMES, path_of
from benchmarks.measure import Row, row
from blockmatch import predict, sweep
from blockmatch.io.clip import open_clip
from blockmatch.io.frame import Frame
from blockmatch.stream.totals import Score
from blockmatch.sweeping.grid import expand_grid

_CLIPS = ("bigbuckbunny.mp4", "cockatoo_720p.mp4")
# A fifth of the default study, so decoding and the report weigh more here than they do there.
_GRID: list[dict[str, Any]] = [
    {"method": ["exact", "predictive", "diamond", "umh"]},
    {"method": "srs12", "c_prime": [1, 4], "assist": [True, False]},
]
_ROUNDS = 2


def run(data: Path) -> list[Row]:
    """Rows of job, measured, unit, target and met."""
    decoded = []
    for name in _CLIPS:
        with open_clip(path_of(data, name), frames=_range_of(name, FRAMES)) as clip:
            decoded.append(list(clip))
    _sweep(data, 2)  # loads the kernels
    rounds = [
        (_seconds(lambda: _search_and_score(decoded)), _seconds(lambda: _sweep(data, FRAMES)))
        for _ in range(_ROUNDS)
    ]
    alone, whole = map(min, zip(*rounds, strict=True))
    one, two = (_on_workers(data, count) for count in (1, 2))
    extra, speedup = 100 * (whole / alone - 1), one / two
    return [
        row("8 settings on the 720p clips, searches and scoring alone", alone, "s"),
        row("the whole sweep, with decoding and the report", whole, "s"),
        row("time that the sweep adds", extra, "%", "≤ 15", extra <= 15),
        row("the sweep on one single-thread worker", one, "s"),
        row("the sweep on two single-thread workers", two, "s"),
        row("two workers over one", speedup, "x", "≥ 1.7", speedup >= 1.7),
    ]


def _range_of(name: str, count: int) -> tuple[int, int]:
    return BENCHMARK_SET[name], BENCHMARK_SET[name] + count


def _seconds(work: Callable[[], None]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _sweep(data: Path, count: int, client: Any = None) -> None:
    clips = {name: path_of(data, name) for name in _CLIPS}
    ranges = {name: _range_of(name, count) for name in _CLIPS}
    with tempfile.TemporaryDirectory() as folder:
        sweep(clips, folder, grid=_GRID, frames=ranges, threads=1, client=client)


def _search_and_score(decoded: list[list[Frame]]) -> None:
    for frames in decoded:
        exact_costs: dict[int, Any] = {}
        for trial in expand_grid(_GRID, {}).trials:  # exact is the first
            for step in predict(frames, preset=trial.settings, threads=1):
                Score.of(step, exact_costs.setdefault(step.index, step.field.costs))


def _on_workers(data: Path, count: int) -> float:
    from distributed import Client, LocalCluster

    local: dict[str, Any] = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=count, threads_per_worker=1, scheduler_kwargs={"dashboard": False}, **local
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        for worker in client.nthreads():
            client.submit(_sweep, data.absolute(), 2, workers=[worker], pure=False).result()
        return min(_seconds(lambda: _sweep(data, FRAMES, client)) for _ in range(_ROUNDS))
