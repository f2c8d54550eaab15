"""The `measure` preset against OpenPIV, and the `motion` preset under a change of exposure."""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

import blockmatch as bm
from benchmarks.clips import clip_names, load
from benchmarks.measure import Row, at_least, at_most, cpu_ms, estimator, our_psnr, row
from benchmarks.particles import Flow, errors, particle_pair, sinusoid, uniform

_BORDER = 24  # pixels, within which particles leave the frame; both sides are scored without them
_SEEDS = range(100, 103)
_SEEDINGS: dict[str, dict[str, Any]] = {
    "usual particles": {},
    "small particles": {"diameter": 2},
    "sparse particles": {"density": 0.015},
    "noisy particles": {"noise": 10},
}


def run(data: Path) -> list[Row]:
    return [*against_openpiv(), *uniform_shifts(), *exposure(data)]


def _rms(vectors: np.ndarray, centres: np.ndarray, flow: Flow, side: int) -> float:
    is_inside = ((centres > _BORDER) & (centres < side - _BORDER)).all(axis=-1)
    return float(np.sqrt(np.mean(errors(vectors, centres, flow)[is_inside] ** 2)))


def _openpiv(pair: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Vectors and centres from three passes of 64, 32 and 16 pixels, turned so that y runs down."""
    from openpiv import windef

    x, y, u, v, _ = windef.simple_multipass(*pair.astype(np.float32), windef.PIVSettings())
    return np.stack([u, -v], axis=-1), np.stack([x, y[::-1]], axis=-1) - 0.5


def against_openpiv() -> Iterator[Row]:
    flow = sinusoid()
    for name, seeding in _SEEDINGS.items():
        ours, theirs = [], []
        for seed in _SEEDS:
            pair = particle_pair(flow, exposure=0.7, seed=seed, **seeding)
            field = bm.estimate(pair[0], pair[1], preset="measure", block=16)
            ours.append(_rms(field.vectors, field.centres(), flow, len(pair[0])))
            # It deforms both frames by half, so its vectors belong half way along their paths.
            vectors, centres = _openpiv(pair)
            theirs.append(_rms(vectors, centres - vectors / 2, flow, len(pair[0])))
        our_ms, their_ms = cpu_ms(
            lambda: bm.estimate(pair[0], pair[1], preset="measure", block=16, threads=1).confidence,  # noqa: B023
            lambda: _openpiv(pair),  # noqa: B023
        )
        job = f"sinusoidal flow, {name}"
        yield row(f"{job}: RMS error of OpenPIV", fmean(theirs), "px")
        yield row(f"{job}: RMS error", fmean(ours), "px", "≤ OpenPIV's", fmean(ours) <= fmean(theirs))
        yield row(f"{job}: time", our_ms, "ms a pair")
        yield at_least(f"{job}: speed against OpenPIV", their_ms / our_ms, "x", 10)


def uniform_shifts() -> Iterator[Row]:
    for name, seeding in list(_SEEDINGS.items())[:3]:
        scatter, bias = [], []
        for phase in np.arange(16) / 16:
            shift = 3 + phase, -2 - phase
            pair = particle_pair(uniform(*shift), (256, 256), seed=_SEEDS[0], **seeding)
            field = bm.estimate(pair[0], pair[1], preset="measure")
            scatter.append(_rms(field.vectors, field.centres(), uniform(*shift), len(pair[0])))
            bias.append(np.hypot(*(field.vectors.mean(axis=(0, 1)) - shift)))
        yield at_most(f"uniform shift, {name}: RMS error at the worst phase", max(scatter), "px", 0.03)
        yield row(f"uniform shift, {name}: bias at the worst phase", max(bias), "px")


def exposure(data: Path) -> Iterator[Row]:
    for name in clip_names(data):
        clip, job = load(data, name), f"motion preset on {name}"
        ms, plain_ms = cpu_ms(*(estimator(clip, preset="motion", any_exposure=on) for on in (True, False)))
        psnr, plain_psnr = (our_psnr(clip, preset="motion", any_exposure=on) for on in (True, False))
        yield row(f"{job}: time that any_exposure adds", 100 * (ms / plain_ms - 1), "%")
        yield row(f"{job}: PSNR that it loses", plain_psnr - psnr, "dB")
        usual, dimmed = (
            bm.estimate(frame, clip[0], preset="motion") for frame in (clip[1], np.uint8(clip[1] * 0.6 + 0.5))
        )
        is_kept = (abs(dimmed.vectors - usual.vectors) <= 0.5).all(axis=-1)[usual.confidence >= 0.25]
        yield row(f"{job}: trusted vectors that survive an exposure of 0.6", 100 * is_kept.mean(), "%")
