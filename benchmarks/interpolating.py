"""`interpolate` against mvutensils' FlowInter, remaking every other frame of each clip."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np

import blockmatch as bm
from benchmarks.clips import every_clip, stretches
from benchmarks.measure import Row, at_least, cpu_ms
from benchmarks.peers import held_clip

_TUNED_ON = ("car_", "cockatoo", "foreman", "mobile", "screen", "street", "vtest")
_TIMED_PIXELS = 8_000_000  # of each clip's new frames, or one stretch's


def _flow_inter(source: Any) -> list[np.ndarray]:
    prepared = source.mvu.Super(blksize=16, overlap=8, pel=2)
    made = source.mvu.FlowInter(prepared, prepared.mvu.AnalyseMany(radius=1, chroma=False), time=50)
    return [np.array(made.get_frame(index)[0]) for index in range(len(source) - 1)]


def _ours(kept: np.ndarray) -> list[np.ndarray]:
    return list(bm.interpolate(kept, 2, threads=1))[1::2]


def _decibels(real: np.ndarray, made: Sequence[np.ndarray]) -> np.ndarray:
    return np.array([min(bm.psnr(*pair), 60) for pair in zip(real, made, strict=False)])


def _clip(data: Path, name: str) -> Row:
    """A gap that holds a cut is not scored, since no frame between the two shots is right."""
    scores, times, count = [], np.zeros(2), 0
    for clip in stretches(data, name).values():
        kept, dropped = clip[::2], clip[1::2]
        jobs = partial(_ours, kept), partial(_flow_inter, held_clip(kept))
        is_shot = [not step.cut for step in bm.predict(kept, preset="fast")]
        scores.append([_decibels(dropped, job())[is_shot] for job in jobs])
        if count * clip[0].size < _TIMED_PIXELS:
            times += cpu_ms(*jobs, rounds=2)
            count += len(kept) - 1
    ours, theirs = np.concatenate(scores, axis=1).mean(axis=1).tolist()
    gains = [float(np.mean(a - b)) for a, b in scores if len(a)]
    return {
        "clip": name, "tuned on": "yes" if name.startswith(_TUNED_ON) else "no",
        "dB": ours, "gain, dB": ours - theirs,
        "median stretch": float(np.median(gains)), "worst stretch": min(gains),
        "ms a frame": float(times[0] / count), "speed, x": float(times[1] / times[0]),
    }  # fmt: skip


def run(data: Path) -> list[Row]:
    clips = [_clip(data, name) for name in every_clip(data)]
    gains, speeds = ([clip[key] for clip in clips] for key in ("gain, dB", "speed, x"))
    unseen = [clip["gain, dB"] for clip in clips if clip["tuned on"] == "no"]
    return [
        at_least("mean gain over FlowInter", float(np.mean(gains)), "dB", 1),
        at_least("the same, on clips not tuned on", float(np.mean(unseen)), "dB", 1),
        at_least("least gain on a clip", min(gains), "dB", -0.2),
        at_least("speed against FlowInter", geometric_mean(speeds), "x", 2),
        at_least("least speed on a clip", min(speeds), "x", 1),
        *clips,
    ]
