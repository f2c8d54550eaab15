"""`scan`: its time beside decoding's, its figures at half the size and rate, and how it scales with clips."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from fractions import Fraction
from pathlib import Path
from statistics import geometric_mean

import av
import numpy as np

import blockmatch as bm
from benchmarks.clips import every_clip, path_of
from benchmarks.measure import Row, at_least, at_most, cpu_ms, row
from blockmatch.io.clip import open_clip
from blockmatch.io.write.encoder import MP4, Encoder, Stamp, planar_frame

_LARGE = 720  # rows or columns, whichever are fewer
_SPEEDS = ("camera_speed", "subject_motion", "shake")
_NEGLIGIBLE = 0.005  # frame widths per second, under which a camera is still
_FRAMES = ":300"


def _against_decoding(path: Path) -> Row:
    def decode() -> None:
        with av.open(str(path)) as container:
            container.streams.video[0].codec_context.thread_count = 1
            for _ in container.decode(video=0):
                pass

    decoding, scanning = cpu_ms(decode, lambda: bm.scan(path, threads=1), rounds=5)
    return at_most(f"a scan against decoding alone, {path.name}", scanning / decoding, "x the time", 1.4)


def _invariance(path: Path) -> Row:
    (whole,) = bm.scan(path, frames=_FRAMES, threads=1)
    half_size = bm.scan(path, frames=_FRAMES, threads=1, resize=max(whole["width"], whole["height"]) // 2)
    others = half_size + bm.scan(path, frames=_FRAMES, threads=1, every=2)
    change = max(
        abs(other[name] - whole[name]) / max(whole[name], _NEGLIGIBLE) for other in others for name in _SPEEDS
    )
    labels = dict.fromkeys(each["label"] for each in (whole, *others))
    job = f"the largest change of a speed at half the size or rate, {path.name} ({', '.join(labels)})"
    return row(job, 100 * change, "%", "≤ 15, one label", change <= 0.15 and len(labels) == 1)


def _command(folder: Path, threads: int) -> tuple[float, float]:
    """The seconds that pass, and the peak memory of the largest process in the system's own unit."""
    options = ["-o", str(folder.with_suffix(".csv")), "--overwrite", "--threads", str(threads)]
    started = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", "blockmatch_cli", "scan", str(folder), *options], stdout=subprocess.DEVNULL
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"scanning {folder} failed")
    return time.perf_counter() - started, usage.ru_maxrss


def _scaling(source: Path, root: Path) -> list[Row]:
    """Copies of twenty frames of a clip. Start-up is taken as the time for one of them."""
    with (
        open_clip(source, frames=":20", resize=352) as clip,
        Encoder(root / "short.mp4", MP4, Fraction(25)) as encoder,
    ):
        for frame in clip:
            encoder.write(planar_frame(frame.planes(), frame.bit_depth, frame.colour), Stamp.of(frame))
    for count in (1, 100, 1000):
        (root / str(count)).mkdir()
        for number in range(count):
            shutil.copy(root / "short.mp4", root / str(count) / f"{number}.mp4")
    runs = [
        _command(root / str(count), threads) for count, threads in ((1, 1), (100, 1), (1000, 1), (1000, 2))
    ]
    (start_up, hundred, thousand, shared), memory = np.transpose(runs)
    return [
        row("1,000 short clips on one thread", thousand, "s"),
        at_most(
            "1,000 short clips against 100", (thousand - start_up) / (hundred - start_up), "x the time", 11
        ),
        at_most("1,000 short clips against 100", memory[2] / memory[1], "x the memory", 1.05),
        at_least(
            "1,000 short clips, two threads against one",
            (thousand - start_up) / (shared - start_up),
            "x as fast",
            1.8,
        ),
    ]


def run(data: Path) -> list[Row]:
    paths = [path_of(data, name) for name in every_clip(data)]
    firsts = bm.scan(paths, frames=":3", threads=1)  # this compiles too
    large = [
        path
        for path, first in zip(paths, firsts, strict=True)
        if min(first["width"], first["height"]) >= _LARGE
    ]
    with tempfile.TemporaryDirectory() as folder:
        scaling = _scaling(next((path for path in paths if "foreman" in path.name), paths[0]), Path(folder))
    ratios = [_against_decoding(path) for path in large]
    if ratios:
        mean = geometric_mean(each["measured"] for each in ratios)
        ratios.append(at_most("the same, geometric mean", mean, "x the time", 1.4))
    return [*ratios, *map(_invariance, paths), *scaling]
