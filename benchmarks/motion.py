"""True motion against its targets: camera motion, cuts, the forecast and background skipping."""

import itertools
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage
from skimage import data as samples
from skimage.registration import phase_cross_correlation

import blockmatch as bm
from benchmarks.clips import load, path_of
from benchmarks.measure import Row, at_most, cpu_ms, row
from blockmatch.io.clip import open_clip
from blockmatch.motion.aligning.detail import Detail
from blockmatch.motion.camera import camera_fit
from blockmatch.motion.cuts import is_cut
from blockmatch.stream.step import Step

_SAMPLE = Path(__file__).parents[1] / "samples" / "sample.mp4"
_PLACES = np.arange(-128, 128) + 1j * np.arange(-128, 128)[:, None]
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
    return [*camera(), *drift(), *hard_scenes(), *times(data), *forecasts(data), *skipping(data)]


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


def fading_stack(picture: str, photons: float) -> tuple[np.ndarray, np.ndarray]:
    """Twelve 416x416 frames that start at a mean of `photons` and fade to 0.4, and their drift in x and y."""
    rng = np.random.default_rng(0)
    if picture == "cells":
        scene = 0.005 + ndimage.gaussian_filter(1.0 * (rng.random((512, 512)) < 0.001), 3)
    else:
        scene = samples.immunohistochemistry()[..., 2] if picture == "tissue" else samples.camera()
    shifts = np.cumsum([(0, 0), *rng.normal(0.5, 1, (11, 2))], axis=0)
    means = [
        ndimage.shift(scene * (photons * gain / scene.mean()), shift[::-1])[48:-48, 48:-48].clip(0)
        for shift, gain in zip(shifts, np.geomspace(1, 0.4, 12), strict=True)
    ]
    return (100 + rng.poisson(means)).astype(np.uint16), shifts


def _drift_rows(picture: str, photons: int) -> list[Row]:
    stack, shifts = fading_stack(picture, photons)

    def ours() -> list[tuple[float, float]]:
        cameras = (step.camera for step in bm.predict(stack, preset="fast", fixed_frame=0, threads=1))
        return [(camera.dx, camera.dy) if camera else (np.nan, np.nan) for camera in cameras]

    def theirs() -> list[np.ndarray]:
        options = {"upsample_factor": 50, "normalization": None}
        return [phase_cross_correlation(frame, stack[0], **options)[0][::-1] for frame in stack[1:]]

    error, peer_error = (np.linalg.norm(way() - shifts[1:], axis=1).mean() for way in (ours, theirs))
    (ms, peer_ms), job = cpu_ms(ours, theirs), f"drift of {picture} at {photons} photons"
    return [
        at_most(f"{job}: mean error", error, "px", 0.05),
        row(f"{job}: mean error of phase correlation", peer_error, "px"),
        at_most(f"{job}: time against phase correlation, with the search", ms / peer_ms, "x", 0.5),
    ]


def drift() -> list[Row]:
    pictures = "cells", "tissue", "photograph"
    return [each for picture in pictures for photons in (200, 10) for each in _drift_rows(picture, photons)]


def _faint_cells(rng: np.random.Generator, shift: complex) -> list[np.ndarray]:
    """Under still vignetting, which ends in a rim half of the time."""
    radius = np.abs(_PLACES - complex(*rng.uniform(-20, 20, 2)))
    light = np.exp(-0.5 * (radius / rng.uniform(70, 150)) ** 2)
    light *= 1 / (1 + np.exp((radius - rng.choice([120, 400])) / rng.uniform(1, 8)))
    spots, size, contrast = (
        rng.uniform(-140, 140, (40, 2)) @ [1, 1j],
        rng.uniform(2, 6),
        rng.uniform(0.03, 0.1),
    )
    cells = (
        sum(np.exp(-0.5 * (np.abs(_PLACES - spot - at) / size) ** 2) for spot in spots) for at in (0, shift)
    )
    return [100 + 10_000 * light * (1 + contrast * each) for each in cells]


def _changing_cell(rng: np.random.Generator, shift: complex) -> list[np.ndarray]:
    centre, size, steepness = complex(*rng.uniform(-40, 40, 2)), rng.uniform(8, 30), rng.choice([2, 6])
    places = ((_PLACES - centre - at) * np.exp(1j * rng.uniform(0, 3)) / size for at in (0, shift))
    radii = (
        np.hypot(each.real * rng.uniform(0.8, 1.25), each.imag * rng.uniform(0.8, 1.25)) for each in places
    )
    return [20 + rng.uniform(100, 200) * np.exp(-(radius**steepness)) for radius in radii]


def _vignetted_cell(rng: np.random.Generator, shift: complex) -> list[np.ndarray]:
    light = np.exp(-0.5 * (np.abs(_PLACES - complex(*rng.uniform(-20, 20, 2))) / rng.uniform(70, 150)) ** 2)
    contrast = rng.choice([2, 6, 20])
    return [light * (1000 + contrast * each) for each in _changing_cell(rng, shift)]


def hard_scenes() -> list[Row]:
    rng, rows = np.random.default_rng(0), []
    scenes = {
        "faint cells under vignetting": _faint_cells,
        "one changing cell": _changing_cell,
        "one changing cell under vignetting": _vignetted_cell,
    }
    for name, scene in scenes.items():
        errors = []
        for shift in rng.uniform(-10, 10, (40, 2)) @ [1, 1j]:
            frames = rng.poisson(scene(rng, shift)).astype(np.uint16)
            found = next(bm.predict(frames, preset="fast", fixed_frame=0, threads=1)).camera
            errors.append(abs(complex(found.dx, found.dy) - shift) if found else np.nan)
        rows.append(at_most(f"{name}: off by over 0.5 px", (np.array(errors) > 0.5).sum(), "of 40", 0))
        rows.append(row(f"{name}: unknown", np.isnan(errors).sum(), "of 40"))
    return rows


def times(data: Path) -> list[Row]:
    with open_clip(path_of(data, "classic_mix_qcif.264")) as clip:
        cuts = [pair for pair in itertools.pairwise(frame.luma for frame in clip) if is_cut(*pair)]
    frames = load(data, "akiyo_cif.mp4")
    cut_ms, camera_ms = cpu_ms(
        lambda: [is_cut(*pair) for pair in cuts],
        lambda: [camera_fit(*pair) for pair in itertools.pairwise(map(Detail, frames))],
    )
    return [
        row("cuts found in classic_mix_qcif.264", len(cuts), "cuts"),
        at_most("confirming one of them", cut_ms / len(cuts), "ms", 1),
        row("measuring the camera on akiyo_cif.mp4", camera_ms / len(frames), "ms a frame"),
    ]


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
