"""`bm.denoise`, not told the noise's level, against V-BM3D and mvutensils' Degrain, which are told it.

Quality is the PSNR of the luma's central 352x288, over each clip's ten fastest-moving frames and ten from its
middle. V-BM3D runs both its stages with radius 3, at 1.5 times the true sigma, where it does best. Degrain
has radius 3. Times are for whole frames with Gaussian noise of sigma 10, on one thread each.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import blockmatch as bm
from benchmarks.clips import TUNED_ON, every_clip, stretches
from benchmarks.measure import Row, at_least, cpu_ms, row
from benchmarks.peers import held_clip

SIGMAS = (5, 10, 25)
_CROP = 288, 352


def _ours(noisy: np.ndarray) -> np.ndarray:
    return np.stack(list(bm.denoise(noisy, threads=1)))


def _frames_of(node: Any) -> np.ndarray:
    return np.stack([np.array(node.get_frame(index)[0]) for index in range(len(node))])


def _degrain(noisy: np.ndarray, sigma: int) -> Callable[[], np.ndarray]:
    source = held_clip(noisy)

    def run() -> np.ndarray:
        prepared = source.mvu.Super(blksize=16, overlap=8, pel=2)
        vectors = prepared.mvu.AnalyseMany(radius=3, chroma=False)
        return _frames_of(source.mvu.Degrain(prepared, vectors, thsad=160 * sigma, thscd1=16320, thscd2=100))

    return run


def _vbm3d(noisy: np.ndarray, sigma: int) -> np.ndarray:
    source, settings = held_clip(noisy / np.float32(255)), {"sigma": 1.5 * sigma, "radius": 3}
    basic = source.bm3d.VBasic(**settings).bm3d.VAggregate(radius=3, sample=1)
    final = source.bm3d.VFinal(basic, **settings).bm3d.VAggregate(radius=3, sample=1)
    return np.rint(_frames_of(final) * 255).clip(0, 255)


def _noisy(clean: np.ndarray, sigma: int) -> np.ndarray:
    noise = np.random.default_rng(sigma).standard_normal(clean.shape, np.float32) * sigma
    return np.rint(clean + noise).clip(0, 255).astype(np.uint8)


def _psnr(clean: np.ndarray, made: np.ndarray) -> float:
    return bm.psnr(np.concatenate(clean), np.concatenate(made).astype(np.uint8))


def _centre(clip: np.ndarray) -> np.ndarray:
    top, left = np.maximum(np.subtract(clip.shape[1:], _CROP), 0) // 2
    return clip[:, top : top + _CROP[0], left : left + _CROP[1]].copy()


def _scores(clean: np.ndarray, sigma: int) -> list[float]:
    noisy = _noisy(clean, sigma)
    return [_psnr(clean, made) for made in (_ours(noisy), _vbm3d(noisy, sigma), _degrain(noisy, sigma)())]


def _times(clean: np.ndarray) -> np.ndarray:
    noisy = _noisy(clean, 10)
    return np.divide(cpu_ms(lambda: _ours(noisy), _degrain(noisy, 10), rounds=2), len(noisy))


def run(data: Path) -> list[Row]:
    names, table, scores, unchanged, speeds = every_clip(data), [], [], [], []
    for name in names:
        fastest, *others = stretches(data, name).values()
        middle = others[len(others) // 2] if others else fastest
        crops = [_centre(fastest), _centre(middle)]
        scores.append([[_scores(clean, sigma) for clean in crops] for sigma in SIGMAS])
        unchanged.append(min(_psnr(clean, _ours(clean)) for clean in crops))
        ours, theirs = _times(middle)
        speeds.append(theirs / ours)
        line: Row = {"clip": name, "constants": "tuned" if name in TUNED_ON else "held out"}
        for sigma, each in zip(SIGMAS, np.mean(scores[-1], axis=1), strict=True):
            line[f"sigma {sigma}: ours, V-BM3D, Degrain (dB)"] = ", ".join(f"{score:.2f}" for score in each)
        table.append(line | {"clean (dB)": unchanged[-1], "ours (ms)": ours, "Degrain (ms)": theirs})
    leads = np.array(scores)[..., 0] - np.array(scores)[..., 1]
    rows = []
    for sigma, lead in zip(SIGMAS, leads.swapaxes(0, 1), strict=True):
        rows += [
            at_least(f"above V-BM3D at sigma {sigma}, mean", lead.mean(), "dB", 0),
            row("the same, median stretch", np.median(lead), "dB"),
            row("the same, worst stretch", lead.min(), "dB"),
        ]
    if any(held_out := [name not in TUNED_ON for name in names]):
        rows.append(row("above V-BM3D on the held-out clips, mean", leads[held_out].mean(), "dB"))
    return [
        *rows,
        at_least("speed against Degrain, geometric mean", np.exp(np.log(speeds).mean()), "x", 1),
        at_least("the same, slowest clip", min(speeds), "x", 0.5),
        row("a clean clip against itself denoised, worst stretch", min(unchanged), "dB"),
        *table,
    ]
