"""How the time changes with bit depth, frame size, settings and unfriendly content."""

from pathlib import Path
from statistics import geometric_mean
from typing import Any

import cv2
import numpy as np

from benchmarks.clips import load
from benchmarks.measure import Row, at_most, cpu_ms, estimator
from blockmatch.methods import METHODS

_SEARCHES: dict[str, dict[str, Any]] = {
    "default SRS-12": {},
    "exact": {"method": "exact"},
    "fast": {"preset": "fast"},
    "best": {"preset": "best"},
}
# None of these is in the benchmark set, on which the defaults were chosen.
_UNTUNED = (
    "classic_mix_qcif.264",
    "akiyo_cif.mp4",
    "microscopy_brownian.mov",
    "car_detection.mp4",
    "phone_4k60.mp4",
)
_VARIANTS: list[dict[str, Any]] = [
    *({"method": name} for name, method in METHODS.items() if method.module not in ("indexed", "full")),
    *({"preset": name} for name in ("best", "motion")),
    *(
        {"method": method, "block": block}
        for method in ("srs12", "exact", "predictive")
        for block in (8, 12, 32)
    ),
    *({"method": "predictive", "cost": cost} for cost in ("sad", "satd")),
]


def _depth_and_size(data: Path) -> list[Row]:
    clips = [load(data, name)[:6] for name in ("foreman_cif.264", "bigbuckbunny.mp4", "street_1080p.264")]
    dither = np.random.default_rng(0)
    deep = [clip.astype(np.uint16) * 4 + dither.integers(0, 4, clip.shape, np.uint16) for clip in clips]
    large = load(data, "phone_4k60.mp4")[:4]
    small = np.stack(
        [cv2.resize(frame, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for frame in large]
    )
    rows = []
    for name, settings in _SEARCHES.items():
        pairs = zip(clips, deep, strict=True)
        times = [cpu_ms(estimator(b, bit_depth=10, **settings), estimator(a, **settings)) for a, b in pairs]
        rows.append(
            at_most(f"{name}, 10-bit against 8-bit", geometric_mean(b / a for b, a in times), "x the time", 2)
        )
        large_ms, small_ms = cpu_ms(estimator(large, **settings), estimator(small, **settings))
        rows.append(
            at_most(f"{name}, 4K against the same clip at 1080p", large_ms / small_ms / 4, "x per pixel", 1.3)
        )
    return rows


def _whole_frame(data: Path) -> list[Row]:
    """The 4K clip, resized. Its 8K form is an enlargement."""
    large, rows = load(data, "phone_4k60.mp4")[:2], []

    def resized(scale: float) -> np.ndarray:
        way = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
        return np.stack([cv2.resize(frame, None, fx=scale, fy=scale, interpolation=way) for frame in large])

    for name, scale in (("1080p", 0.5), ("4K", 1), ("8K", 2)):
        more, fewer = cpu_ms(*(estimator(resized(each), radius="full") for each in (scale, scale / 10**0.5)))
        job = f"default SRS-12, whole frame, {name} against a tenth of its pixels"
        rows.append(at_most(job, more / fewer, "x the time", 13))
    return rows


def _unfriendly(data: Path) -> list[Row]:
    natural = load(data, "cockatoo_720p.mp4")[:3]
    random, letterboxed = np.random.default_rng(0), natural.copy()
    bars = np.r_[:120, -120:0]
    letterboxed[:, bars] = 16 + random.integers(0, 2, letterboxed[:, bars].shape)
    clips = {
        "flat frames that fade": np.zeros_like(natural) + np.array([100, 103, 106], np.uint8)[:, None, None],
        "noisy letterbox bars": letterboxed,
        "pure noise": random.integers(0, 256, natural.shape, np.uint8),
    }
    rows = []
    for name, clip in clips.items():
        jobs = (
            estimator(clip, method="exact"),
            estimator(clip, method="full"),
            estimator(clip),
            estimator(natural),
        )
        exact, full, srs, natural_srs = cpu_ms(*jobs)
        rows.append(at_most(f"exact against full, {name}", exact / full, "x the time", 1.5))
        rows.append(at_most(f"SRS-12 on {name} against natural footage", srs / natural_srs, "x the time", 3))
    return rows


def _survey(data: Path) -> list[Row]:
    clips = {name: load(data, name)[10:15] for name in _UNTUNED}
    rows = []
    for settings in _VARIANTS:
        times = cpu_ms(*(estimator(clip, **settings) for clip in clips.values()), rounds=2)
        columns = {
            f"{clip.shape[2]}x{clip.shape[1]}": ms / (len(clip) - 1)
            for clip, ms in zip(clips.values(), times, strict=True)
        }
        rows.append(
            {
                "ms per frame on other clips": ", ".join(f"{key} {value}" for key, value in settings.items()),
                **columns,
            }
        )
    return rows


def run(data: Path) -> list[Row]:
    return [*_depth_and_size(data), *_whole_frame(data), *_unfriendly(data), *_survey(data)]
