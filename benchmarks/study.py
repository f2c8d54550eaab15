"""The SRS-12 study: which parameters matter, and where SRS-12 beats exact search."""

from pathlib import Path
from statistics import geometric_mean, mean
from typing import Any

import numpy as np

import blockmatch as bm
from benchmarks.clips import SCREEN, clip_names, load
from benchmarks.measure import Row

_FRAMES = 16
_PARAMETERS: list[dict[str, Any]] = [
    {"assist": [True, False], "c_prime": [1, 1.5, 4]},
    {"assist": [True, False], "budget": [0.001, 0.005, 0.05]},
    {"assist": [True, False], "probability": [0.5, 0.9]},
    {"c": [2, 8], "c_prime": 1},
    {"max_points": [4, 32]},
    {"c": 4, "budget": 0.005, "assist": False},
    {"seed": [1, 2, 3]},
    {"method": ["srs1", "srs2", "exact", "predictive"]},
]
_SITUATIONS: dict[str, dict[str, Any]] = {
    "radius 16": {"radius": 16},
    "radius 64": {},
    "whole frame": {"radius": "full"},
    "4 references": {"refs": 4},
    "block 8": {"block": 8},
}
_NOISE = 5  # standard deviation, in 8-bit levels


def _parameters(clips: dict[str, np.ndarray]) -> list[Row]:
    by_setting: dict[str, list[Row]] = {}
    for each in bm.sweep(clips, grid=_PARAMETERS, threads=1).rows:
        by_setting.setdefault(each["setting"], []).append(each)
    return [
        {
            "setting, at radius 64": setting,
            "m": runs[0]["dims"],
            "T'": runs[0]["max_points"],
            "mean dB lost": mean(each["gap"] for each in runs),
            "worst dB lost": max(each["gap"] for each in runs),
            "share optimal": mean(each["optimal_share"] for each in runs),
            "share within c": runs[0]["within_c_share"] and mean(each["within_c_share"] for each in runs),
            "promised": runs[0]["promised_probability"],
            "comparisons": mean(each["comparisons_per_block"] for each in runs),
            "ms (geometric mean)": geometric_mean(each["ms_per_frame"] for each in runs),
        }
        for setting, runs in by_setting.items()
    ]


def _against_exact(situation: str, clips: dict[str, np.ndarray], **settings: Any) -> list[Row]:
    rows = bm.sweep(clips, method=["srs12", "exact"], frames="0:8", threads=1, **settings).rows
    return [
        {
            "situation": situation,
            "clip": srs["clip"],
            "dB lost": srs["gap"],
            "SRS-12 ms": srs["ms_per_frame"],
            "of which index": srs["build_ms_per_frame"],
            "exact ms": exact["ms_per_frame"],
            "SRS-12 comparisons": srs["comparisons_per_block"],
            "exact comparisons": exact["comparisons_per_block"],
        }
        for srs, exact in zip(rows[::2], rows[1::2], strict=True)
    ]


def run(data: Path) -> list[Row]:
    clips = {name: load(data, name)[:_FRAMES] for name in clip_names(data)}
    random = np.random.default_rng(0)
    noisy = {
        name: (clip + random.normal(0, _NOISE, clip.shape)).round().clip(0, 255).astype(np.uint8)
        for name, clip in clips.items()
        if name != SCREEN
    }
    rows = _parameters(clips)
    for situation, settings in _SITUATIONS.items():
        rows += _against_exact(situation, clips, **settings)
    return rows + _against_exact(f"noise of {_NOISE} levels added", noisy)
