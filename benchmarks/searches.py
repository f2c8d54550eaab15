"""Our searches beside the peers': time and PSNR on the same frames."""

import functools
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import geometric_mean, mean
from typing import Any, NamedTuple

import numpy as np

from benchmarks.clips import FRAMES, SCREEN, clip_names, load
from benchmarks.measure import Row, at_least, at_most, clip_psnr, cpu_ms, estimator, our_psnr
from benchmarks.peers import Faiss, Mestimate, Mvutensils, Peer

_IVF = "PCA16,IVF256,Flat,RFlat"
_CLASSIC = {"diamond": "ds", "hexagon": "hexbs", "three-step": "tss", "umh": "umh"}


class Ours(NamedTuple):
    name: str
    settings: dict[str, Any]
    speedup: float
    mean_gain: float | None = None  # in dB over the peer
    least_gain: float | None = None


class Race(NamedTuple):
    peer_name: str
    peer: Callable[[np.ndarray], Peer]
    entrants: list[Ours]
    frames: int = FRAMES
    rounds: int = 3
    heights: range = range(2**15)


def _races() -> Iterable[Race]:
    exact = {"method": "exact"}
    entrants = [Ours("default SRS-12", {}, 30), Ours("exact", exact, 25)]
    yield Race("mvutensils exhaustive, radius 64", functools.partial(Mvutensils, radius=64), entrants, 11, 2)
    entrants = [Ours("exact", exact | {"radius": 16}, 5)]
    yield Race("mvutensils exhaustive, radius 16", functools.partial(Mvutensils, radius=16), entrants)
    entrants = [Ours("exact (SAD)", exact | {"radius": 16, "cost": "sad"}, 30)]
    yield Race("FFmpeg esa, radius 16", functools.partial(Mestimate, method="esa", radius=16), entrants, 8, 1)
    yield Race("mvutensils Analyse", Mvutensils, [Ours("fast", {"preset": "fast"}, 3, 0.5, -0.05)], rounds=7)
    fine = functools.partial(Mvutensils, pel=4, blksize=8, overlap=4)
    yield Race("mvutensils 8x8, overlap 4, quarter pixel", fine, [Ours("best", {"preset": "best"}, 2, 0.5)])
    for ours, theirs in _CLASSIC.items():
        entrants = [Ours(f"{ours} (SAD)", {"method": ours, "radius": 32, "cost": "sad"}, 5)]
        yield Race(
            f"FFmpeg {theirs}, radius 32",
            functools.partial(Mestimate, method=theirs, radius=32),
            entrants,
            rounds=2,
        )
    entrants = [Ours("default SRS-12", {"radius": "full"}, 50)]
    yield Race(
        "Faiss IVF, whole frame", functools.partial(Faiss, description=_IVF), entrants, 2, 2, range(720, 1081)
    )
    entrants = [Ours("exact", exact | {"radius": "full"}, 500)]
    yield Race(
        "Faiss flat, whole frame",
        functools.partial(Faiss, description="Flat"),
        entrants,
        2,
        2,
        range(720, 721),
    )


def _run_race(data: Path, race: Race) -> tuple[list[Row], list[Row]]:
    details = []
    for name in clip_names(data):
        clip = load(data, name)[: race.frames]
        if clip.shape[1] not in race.heights:
            continue
        peer, jobs = race.peer(clip), [estimator(clip, **ours.settings) for ours in race.entrants]
        peer_ms, *our_ms = np.divide(cpu_ms(peer.search, *jobs, rounds=race.rounds), len(clip) - 1)
        peer_psnr = clip_psnr(clip, peer.predictions())
        for ours, ms in zip(race.entrants, our_ms, strict=True):
            job = f"{ours.name} against {race.peer_name}"
            times = {"ms": ms, "peer ms": peer_ms * peer.share, "x faster": peer_ms * peer.share / ms}
            details.append(
                {
                    "job": job,
                    "clip": name,
                    **times,
                    "dB": our_psnr(clip, **ours.settings),
                    "peer dB": peer_psnr,
                }
            )
    summary = []
    for number, ours in enumerate(race.entrants):
        if own := details[number :: len(race.entrants)]:
            summary += _summarise(ours, own)
    return summary, sorted(details, key=lambda each: each["job"])


def _summarise(ours: Ours, clips: list[Row]) -> list[Row]:
    job, gains = clips[0]["job"], [each["dB"] - each["peer dB"] for each in clips]
    natural = [each["x faster"] for each in clips if each["clip"] != SCREEN]
    rows = [at_least(job, geometric_mean(each["x faster"] for each in clips), "x faster", ours.speedup)]
    if natural:
        rows.append(at_least(f"{job}, worst natural clip", min(natural), "x faster", ours.speedup / 2))
    if ours.mean_gain is not None:
        rows.append(at_least(f"{job}, mean PSNR", mean(gains), "dB better", ours.mean_gain))
    if ours.least_gain is not None:
        rows.append(at_least(f"{job}, worst PSNR", min(gains), "dB better", ours.least_gain))
    return rows


def _srs_losses(data: Path) -> tuple[list[Row], list[Row]]:
    summary, details = [], []
    for radius, mean_target, worst_target in ((64, 0.2, 0.35), ("full", 0.3, 0.5)):
        job, losses = f"default SRS-12 against exact, radius {radius}", []
        for name in clip_names(data):
            srs, exact = (
                our_psnr(load(data, name), method=method, radius=radius) for method in ("srs12", "exact")
            )
            losses.append(0 if srs == exact else exact - srs)
            details.append({"job": job, "clip": name, "dB": srs, "exact dB": exact, "dB lost": losses[-1]})
        summary.append(at_most(f"{job}, mean", mean(losses), "dB lost", mean_target))
        summary.append(at_most(f"{job}, worst clip", max(losses), "dB lost", worst_target))
    return summary, details


def run(data: Path) -> list[Row]:
    parts = [_srs_losses(data), *(_run_race(data, race) for race in _races())]
    return [each for part in (0, 1) for rows in parts for each in rows[part]]
