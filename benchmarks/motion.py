"""True motion against its targets: camera motion, the forecast and background skipping."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

import blockmatch as bm
from benchmarks.clips import load
from benchmarks.measure import Row, row
from blockmatch.stream.step import Step

_SAMPLE = Path(__file__).parents[1] / "samples" / "sample.mp4"
_FORECAST_TARGETS = {"foreman_cif.264": 3, "mobile_cif.264": 3, "street_1080p.264": 1}
_SKIPPING: dict[str, dict[str, Any]] = {
    "srs12": {"method": "srs12"},
    "exact": {"method": "exact"},
    "umh": {"method": "umh"},
    "motion preset": {"preset": "motion"},
    "fast preset": {"preset": "fast"},
}


def run(data: Path) -> list[Row]:
    """Rows of job, measured, unit, target and met. Rows that only compare have no target."""
    return [*camera(), *forecasts(data), *skipping(data)]


def camera() -> list[Row]:
    """The worst error at any corner of any frame, which bounds the error everywhere."""
    truth = json.loads(_SAMPLE.with_name("sample_motion.json").read_text())
    corners = np.array([(x, y, 1) for x in (0, truth["width"] - 1) for y in (0, truth["height"] - 1)]).T
    rows = []
    for preset in (None, "fast", "motion"):
        errors = []
        for step in bm.predict(_SAMPLE, preset=preset):
            if to_previous := truth["frames"][step.index]["camera"]:
                came_from = np.vstack([to_previous @ corners, corners[2]])
                gaps = step.camera.matrix @ came_from - corners[:2] if step.camera else np.inf
                errors.append(np.linalg.norm(np.atleast_2d(gaps), axis=0).max())
        job, worst = f"camera: worst error on the sample, {preset or 'no'} preset", float(max(errors))
        rows.append(row(job, worst, "px", "at most 0.1", worst <= 0.1))
    return rows


def _decibels(errors: Iterable[float], other_errors: Iterable[float]) -> float:
    return float(10 * np.log10(sum(errors) / sum(other_errors)))


def forecasts(data: Path) -> list[Row]:
    rows = []
    for name, target in _FORECAST_TARGETS.items():
        steps = list(bm.predict(load(data, name), forecast=True))
        gain = _decibels((step.still_mse for step in steps), (step.mse for step in steps))
        job = f"forecast: gain over repeating the last frame, {name}"
        rows.append(row(job, gain, "dB", f"at least {target}", gain >= target))
    return rows


def skipping(data: Path) -> list[Row]:
    def steps(**settings: Any) -> tuple[list[Step], float]:
        runs = [list(bm.predict(load(data, "vtest.avi"), threads=1, **settings)) for _ in range(3)]
        return runs[0], min(sum(step.seconds for step in each) for each in runs)

    rows = []
    for name, settings in _SKIPPING.items():
        (plain, seconds), (skipped, fewer_seconds) = steps(**settings), steps(skip_still=True, **settings)
        loss = _decibels((step.mse for step in skipped), (step.mse for step in plain))
        rows.append(
            row(f"skip_still on vtest.avi, {name}: time saved", 100 * (1 - fewer_seconds / seconds), "%")
        )
        rows.append(row(f"skip_still on vtest.avi, {name}: PSNR lost", loss, "dB"))
    return rows
