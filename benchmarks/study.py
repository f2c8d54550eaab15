"""The SRS-12 study: the defaults on whole clips, which parameters matter, and SRS-12 against exact search."""

import math
from pathlib import Path
from statistics import geometric_mean, mean
from typing import Any

import numpy as np

import blockmatch as bm
from benchmarks.clips import SCREEN, clip_names, every_clip, load, path_of, stretches
from benchmarks.measure import Row, at_most, row
from blockmatch.stream.matching import Search
from blockmatch.stream.run import Run

_FRAMES = 8
_PARAMETERS: list[dict[str, Any]] = [
    {"stride": [1, 2, 4, 8]},
    {"assist": [True, False], "c_prime": [1, 1.5, 4]},
    {"budget": [0.005, 0.1]},
    {"probability": [0.25, 0.9]},
    {"max_points": [4, 64]},
    {"preset": "published"},
    {"seed": [1, 2]},
    {"method": ["srs1", "srs2", "exact", "predictive"]},
]
_SITUATIONS: dict[str, dict[str, Any]] = {
    "radius 16": {"radius": 16},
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
            "setting": setting,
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
    rows = bm.sweep(clips, method=["srs12", "exact"], frames="0:6", threads=1, **settings).rows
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


def _whole_clip(data: Path, name: str) -> Row:
    """The default, exact search and predictive search with no limit, on every frame."""
    compared = [bm.Settings(method, threads=1) for method in ("srs12", "exact", "predictive")]

    def record(steps: tuple[bm.Step, ...]) -> list[float]:
        srs = steps[0]
        return [
            srs.index,
            srs.cut,
            srs.field.work.radius,
            *(s.seconds for s in steps[:2]),
            *(s.mse for s in steps),
        ]

    with Run(path_of(data, name), Search(*compared)) as run:
        frames, cuts, radii, *seconds, srs, exact, fast = np.array([r for _, r in run.frames(record) if r]).T
    to_exact, to_fast = (10 * np.log10((srs + 0.01) / (other + 0.01)) for other in (exact, fast))
    to_fast[cuts == 1] = -math.inf
    return {
        "whole clip": name,
        "x faster than exact": seconds[1].sum() / seconds[0].sum(),
        "dB lost to exact": 10 * math.log10(srs.mean() / exact.mean()),
        "on the median frame": np.median(to_exact),
        "on the worst frame": to_exact.max(),
        "that frame": int(frames[to_exact.argmax()]),
        "predictive's dB lost": 10 * math.log10(fast.mean() / exact.mean()),
        "most dB below predictive": to_fast.max(),
        "share of frames above radius 64": (radii > 64).mean(),
        "widest radius": int(radii.max()),
    }


def _default_sweep(data: Path, name: str) -> Row:
    clips = list(stretches(data, name).values())
    clip = clips[len(clips) // 2]
    result = bm.sweep(clip[: 2 + 10**7 // clip[0].size], threads=1)
    advice = next(each["setting"] for each in result.recommendations if each["within_db"] == 0.5)
    front = [
        each["method"]
        for each in result.rows
        if not any(o["psnr"] > each["psnr"] and o["ms_per_frame"] < each["ms_per_frame"] for o in result.rows)
    ]
    return {
        "default sweep": name,
        "SRS-12 on the front": "srs12" in front,
        "advice within 0.5 dB": advice,
        "predictive's gap": min(each["gap"] for each in result.rows if each["method"] == "predictive"),
    }


def run(data: Path) -> list[Row]:
    whole = [_whole_clip(data, name) for name in every_clip(data)]
    losses = {each["whole clip"]: each["dB lost to exact"] for each in whole}
    targets = [
        row(
            "default SRS-12 against exact",
            geometric_mean(each["x faster than exact"] for each in whole),
            "x faster",
        ),
        at_most("its loss, mean", mean(losses.values()), "dB", 0.15),
        at_most("its loss, worst natural clip", max((losses | {SCREEN: 0}).values()), "dB", 0.3),
        *([at_most("its loss, screen clip", losses[SCREEN], "dB", 0.5)] if SCREEN in losses else []),
        at_most(
            "below predictive, worst frame",
            max(each["most dB below predictive"] for each in whole),
            "dB",
            0.5,
        ),
    ]
    sweeps = [_default_sweep(data, name) for name in every_clip(data) if name != SCREEN]
    clips = {name: load(data, name)[:_FRAMES] for name in clip_names(data)}
    random = np.random.default_rng(0)
    noisy = {
        name: (clip + random.normal(0, _NOISE, clip.shape)).round().clip(0, 255).astype(np.uint8)
        for name, clip in clips.items()
        if name != SCREEN
    }
    rows = [*targets, *whole, *sweeps, *_parameters(clips)]
    for situation, settings in _SITUATIONS.items():
        rows += _against_exact(situation, clips, **settings)
    return rows + _against_exact(f"noise of {_NOISE} levels added", noisy)
