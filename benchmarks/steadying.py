"""`stabilize` against vid.stab on a shaken still camera, and the drift that `register` leaves."""

import itertools
import os
import resource
import subprocess
import tempfile
from pathlib import Path

import cv2
import numpy as np

import blockmatch as bm
from benchmarks.clips import path_of
from benchmarks.measure import Row, at_most, cpu_ms, row
from benchmarks.motion import fading_stack
from blockmatch.io.clip import open_clip

_FRAMES = 150
_SHAKE, _SHAKE_DEGREES = 4, 0.3  # standard deviations


def run(data: Path) -> list[Row]:
    return [*stabilizing(data, "vtest.avi"), *stabilizing(data, "akiyo_cif.mp4"), *registering()]


def _write_shaken(clip_path: Path, path: Path) -> None:
    rng = np.random.default_rng(0)
    with open_clip(clip_path, frames=(0, _FRAMES)) as clip, path.open("wb") as file:
        first = next(clip)
        (height, width), rate = first.luma.shape, clip.rate
        file.write(f"YUV4MPEG2 W{width} H{height} F{rate.numerator}:{rate.denominator} C420jpeg\n".encode())
        for frame in itertools.chain([first], clip):
            shift, degrees = rng.normal(0, _SHAKE, 2), rng.normal(0, _SHAKE_DEGREES)
            file.write(b"FRAME\n")
            for plane in frame.planes():
                size = plane.shape[::-1]
                matrix = cv2.getRotationMatrix2D(((size[0] - 1) / 2, (size[1] - 1) / 2), degrees, 1)
                matrix[:, 2] += shift * size[0] / width
                file.write(
                    cv2.warpAffine(plane, matrix, size, None, cv2.INTER_CUBIC, cv2.BORDER_REFLECT).tobytes()
                )


def _jitter(path: Path) -> float:
    """The median move of tracked corners from one frame to the next, averaged over the clip."""
    moves = []
    with open_clip(path) as clip:
        for before, after in itertools.pairwise(frame.luma for frame in clip):
            corners = cv2.goodFeaturesToTrack(before, 200, 0.01, 10)
            found, is_found, _ = cv2.calcOpticalFlowPyrLK(before, after, corners, corners.copy())
            moves.append(np.median(np.linalg.norm(found - corners, axis=-1)[is_found > 0]))
    return float(np.mean(moves))


def _vidstab_ms(source: Path, output: Path) -> float:
    """The CPU time of both passes, less that of starting FFmpeg for each."""

    def ffmpeg(*arguments: str) -> float:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        command = ["ffmpeg", "-v", "error", "-y", "-threads", "1", "-filter_threads", "1", "-i", source.name]
        subprocess.run(
            [*command, *arguments], check=True, cwd=source.parent, env=os.environ | {"OMP_NUM_THREADS": "1"}
        )
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return 1000 * (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)

    passes = ffmpeg("-vf", "vidstabdetect", "-f", "null", "-") + ffmpeg(
        "-vf", "vidstabtransform", output.name
    )
    return passes - 2 * ffmpeg("-frames:v", "1", "-f", "null", "-")


def stabilizing(data: Path, name: str) -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        shaken, ours, theirs = (Path(folder, f"{each}.y4m") for each in ("shaken", "ours", "theirs"))
        _write_shaken(path_of(data, name), shaken)
        (ms,) = cpu_ms(lambda: bm.stabilize(shaken, threads=1).save(ours, overwrite=True))
        peer_ms = min(_vidstab_ms(shaken, theirs) for _ in range(2))
        before, jitter, peer_jitter = map(_jitter, (shaken, ours, theirs))
    return [
        row(f"stabilize {name}: jitter before", before, "px"),
        row(f"stabilize {name}: jitter after vid.stab", peer_jitter, "px"),
        at_most(f"stabilize {name}: jitter", jitter, "px", round(peer_jitter / 2, 3)),
        row(f"stabilize {name}: time", ms / _FRAMES, "ms a frame"),
        at_most(f"stabilize {name}: time against vid.stab", ms / peer_ms, "x", 0.5),
    ]


def registering() -> list[Row]:
    rows = []
    for photons in (200, 10):
        stack, _ = fading_stack("cells", photons)
        steps = bm.predict(np.stack(list(bm.register(stack))), preset="fast", fixed_frame=0)
        left = np.max([np.hypot(step.camera.dx, step.camera.dy) if step.camera else np.inf for step in steps])
        rows.append(at_most(f"register at {photons} photons: most drift left", left, "px", 0.1))
    return rows
