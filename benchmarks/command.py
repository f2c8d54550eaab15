"""The whole command: start-up, threads, overhead on top of decoding, and memory."""

import contextlib
import io
import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av

import blockmatch as bm
from benchmarks.clips import path_of
from benchmarks.measure import Row, at_least, at_most, cpu_ms, row
from blockmatch.io.clip import open_clip

_SAMPLE = Path(__file__).parents[1] / "samples" / "sample.mp4"
_CLIPS_720P = ("bigbuckbunny.mp4", "cockatoo_720p.mp4")

# A child's own peak: the figure from `wait4` starts at the size of the process that forked it.
_REPORT_PEAK = """
import sys
from blockmatch_cli.main import main
status = main(sys.argv[1:])
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
sys.exit(status)
"""


def _seconds(
    *arguments: object, python: str = "-mblockmatch_cli", rounds: int = 3, **environment: str
) -> float:
    times = []
    environment["PYTHONDONTWRITEBYTECODE"] = ""  # an installed package has its bytecode
    for _ in range(rounds):
        started = time.perf_counter()
        command = [sys.executable, python, *map(str, arguments)]
        subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)
        times.append(time.perf_counter() - started)
    return min(times)


def _peak_mb(clip: Path) -> float:
    command = [sys.executable, "-c", _REPORT_PEAK, "predict", str(clip), "--threads", "2"]
    return int(subprocess.check_output(command).split()[-1]) * 1024 / 1e6


def _first_runs() -> list[Row]:
    """The targets are half of version 0.1's times, in a unit that follows the machine's speed."""
    unit = _seconds("import numba", python="-c", rounds=7)
    sweep = ["sweep", _SAMPLE, "--frames=0:4", "--block=4,8,12,16,32", "--method=srs12,predictive", "-o"]
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for job, arguments, target in [
            ("the sample", ["predict", _SAMPLE], 20.5),
            ("a sweep of five block sizes and two methods", [*sweep, Path(folder, "study")], 48),
        ]:
            cold = _seconds(*arguments, rounds=1, NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=folder))
            rows.append(row(f"{job}, first run with compilation", cold, "s"))
            rows.append(at_most("the same against `import numba`", cold / unit, "x", target))
    return rows


def _ssim(path: Path) -> Row:
    with open_clip(path, frames="20:30") as clip:
        pairs = list(itertools.pairwise(frame.luma for frame in clip))
    scoring, searching = cpu_ms(
        lambda: [bm.ssim(*pair) for pair in pairs], lambda: [bm.estimate(*pair, threads=1) for pair in pairs]
    )
    return at_most(f"SSIM against the default search, {path.name}", scoring / searching, "x the CPU time", 1)


def _start_up() -> list[Row]:
    return [
        at_most("--help", _seconds("--help", rounds=7), "s", 0.3),
        at_most("the sample, warm", _seconds("predict", _SAMPLE), "s", 3),
        *_first_runs(),
    ]


def _threads(data: Path) -> list[Row]:
    rows = []
    for name in _CLIPS_720P:
        one, two = (_seconds("predict", path_of(data, name), "--threads", count) for count in (1, 2))
        rows.append(at_least(f"two threads against one, whole command, {name}", one / two, "x faster", 1.7))
    return rows


def _over_decoding(path: Path) -> Row:
    from blockmatch_cli.main import main

    def decode() -> None:
        with av.open(path) as container:
            container.streams.video[0].thread_count = 1
            for _ in container.decode(video=0):
                pass

    def predict() -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            main(["predict", str(path), "--preset", "fast", "--baseline", "none", "--threads", "1"])

    whole, decoding = cpu_ms(predict, decode, rounds=5)
    return at_most(
        f"predict with the fast preset against decoding alone, {path.name}",
        whole / decoding,
        "x the CPU time",
        1.5,
    )


def _memory(data: Path) -> list[Row]:
    clip = path_of(data, "street_1080p.264")
    with tempfile.TemporaryDirectory() as folder:
        longer = Path(folder) / clip.name
        longer.write_bytes(clip.read_bytes() * 10)  # raw H.264 streams can be joined end to end
        short_mb, long_mb = _peak_mb(clip), _peak_mb(longer)
    return [
        at_most("peak memory, 1080p, defaults, two threads", short_mb, "MB", 600),
        at_most("peak memory, the same clip ten times as long", long_mb / short_mb, "x", 1.1),
    ]


def run(data: Path) -> list[Row]:
    decoding = [_over_decoding(path_of(data, name)) for name in _CLIPS_720P]
    ssim = [_ssim(path_of(data, name)) for name in _CLIPS_720P]
    return [*_start_up(), *_threads(data), *decoding, *ssim, *_memory(data)]
