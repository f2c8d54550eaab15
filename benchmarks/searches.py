"""Our searches beside the peers': time and PSNR on the same stretches of every clip."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from statistics import geometric_mean, mean, median
from typing import Any, NamedTuple

import numpy as np

import blockmatch as bm
from benchmarks.clips import SCREEN, TUNED_ON, every_clip, stretches
from benchmarks.measure import Row, at_least, cpu_ms, estimator, mean_error
from benchmarks.peers import Exact, Faiss, Mestimate, Mvutensils, Peer

_IVF = "PCA16,IVF256,Flat,RFlat"
_CLASSIC = {"diamond": "ds", "hexagon": "hexbs", "three-step": "tss", "umh": "umh"}
_LEAST_ERROR = 0.01  # 68 dB; better predictions count as level


class Ours(NamedTuple):
    name: str
    settings: dict[str, Any]
    speedup: float
    mean_gain: float | None = None  # in dB over the peer
    least_gain: float | None = None  # on a natural clip


class Race(NamedTuple):
    peer_name: str
    peer: Callable[[np.ndarray], Peer]
    entrants: list[Ours]
    frames: int | None = None  # of each stretch
    rounds: int = 2
    heights: range = range(2**15)
    places: slice = slice(None)
    is_slow: bool = False  # whether the peer takes so long that it needs no warm-up


def _races() -> Iterable[Race]:
    exact, usual, whole = {"method": "exact"}, {"radius": 64}, {"radius": "full"}
    yield Race("exact", Exact, [Ours("default SRS-12", {}, 2, -0.15, -0.3)])
    entrants = [Ours("default SRS-12", whole, 6, -0.35)]
    yield Race("exact, whole frame", partial(Exact, radius="full"), entrants, 2, rounds=1)
    entrants = [Ours("default SRS-12", usual, 80), Ours("exact", exact | usual, 25)]
    yield Race("mvutensils exhaustive, radius 64", partial(Mvutensils, radius=64), entrants, 2, is_slow=True)
    entrants = [Ours("exact", exact | {"radius": 16}, 5)]
    yield Race("mvutensils exhaustive, radius 16", partial(Mvutensils, radius=16), entrants, 3)
    entrants = [Ours("exact (SAD)", exact | {"radius": 16, "cost": "sad"}, 30)]
    peer = partial(Mestimate, method="esa", radius=16)
    yield Race("FFmpeg esa, radius 16", peer, entrants, 2, places=slice(3), is_slow=True)
    yield Race("mvutensils Analyse", Mvutensils, [Ours("fast", {"preset": "fast"}, 3, 0.5, -0.05)])
    entrants = [Ours("best", {"preset": "best"}, 3, 0.5, -0.05)]
    fine = partial(Mvutensils, pel=4, blksize=8, overlap=4)
    yield Race("mvutensils 8x8, overlap 4, quarter pixel", fine, entrants, 4)
    for ours, theirs in _CLASSIC.items():
        entrants = [Ours(f"{ours} (SAD)", {"method": ours, "radius": 32, "cost": "sad"}, 5)]
        peer = partial(Mestimate, method=theirs, radius=32)
        yield Race(f"FFmpeg {theirs}, radius 32", peer, entrants, 4, places=slice(3))
    large, middle = range(720, 1081), slice(2, 3)
    for stride in (1, 4):
        entrants = [Ours(f"SRS-12 at stride {stride}", whole | {"stride": stride}, 50)]
        index = partial(Faiss, description=_IVF, stride=stride)
        yield Race(f"Faiss IVF at stride {stride}, whole frame", index, entrants, 2, 2, large, middle, True)
    entrants, index = [Ours("exact", exact | whole, 500)], partial(Faiss, description="Flat")
    yield Race("Faiss flat, whole frame", index, entrants, 2, 1, large[:1], middle, is_slow=True)


def _on_stretch(race: Race, stretch: np.ndarray) -> np.ndarray:
    """The ms per frame and the mean squared error of the peer, and then of each entrant.

    Each warms up on another pair just before. Cold, a short job would mostly time the loading of its code,
    and on the same pair the processor would remember its branches.
    """
    clip, other = stretch[: race.frames], stretch[-2:]
    peer = race.peer(clip)
    jobs = [(lambda: None) if race.is_slow else race.peer(other).search, peer.search]
    jobs += [estimator(frames, **ours.settings) for ours in race.entrants for frames in (other, clip)]
    times = np.divide(cpu_ms(*jobs, rounds=race.rounds)[1::2], len(clip) - 1)
    times[0] *= peer.share
    ours = ([step.predicted for step in bm.predict(clip, **each.settings)] for each in race.entrants)
    errors = [mean_error(clip, predicted) for predicted in (peer.predictions(), *ours)]
    return np.stack([times, np.maximum(errors, _LEAST_ERROR)], axis=-1)


def _on_clip(race: Race, name: str, clips: list[np.ndarray]) -> list[Row]:
    measured = np.array([_on_stretch(race, clip) for clip in clips[race.places] or clips[:1]])
    (peer_ms, peer_error), *others = measured.mean(axis=0).tolist()
    gains = 10 * np.log10(measured[:, :1, 1] / measured[:, 1:, 1])
    return [
        {
            "job": f"{ours.name} against {race.peer_name}",
            "clip": name,
            "held out": "" if name in TUNED_ON else "yes",
            "ms": ms,
            "peer ms": peer_ms,
            "x faster": peer_ms / ms,
            "dB better": 10 * math.log10(peer_error / error),
            "median stretch": median(by_stretch),
            "worst stretch": min(by_stretch),
        }
        for ours, (ms, error), by_stretch in zip(race.entrants, others, gains.T.tolist(), strict=True)
    ]


def _summarise(ours: Ours, clips: list[Row]) -> list[Row]:
    job, natural = clips[0]["job"], [each for each in clips if each["clip"] != SCREEN]
    rows = []
    for which, some in (("", clips), (", held-out clips", [each for each in clips if each["held out"]])):
        if some:
            rows.append(
                at_least(
                    job + which, geometric_mean(each["x faster"] for each in some), "x faster", ours.speedup
                )
            )
        if some and ours.mean_gain is not None:
            rows.append(
                at_least(job + which, mean(each["dB better"] for each in some), "dB better", ours.mean_gain)
            )
    worst = f"{job}, worst natural clip"
    if natural:
        rows.append(at_least(worst, min(each["x faster"] for each in natural), "x faster", ours.speedup / 2))
    if natural and ours.least_gain is not None:
        rows.append(at_least(worst, min(each["dB better"] for each in natural), "dB better", ours.least_gain))
    return rows


def run(data: Path) -> list[Row]:
    summary: list[Row] = []
    details: list[Row] = []
    clips = {name: list(stretches(data, name).values()) for name in every_clip(data)}
    for race in _races():
        by_clip = [
            _on_clip(race, name, each) for name, each in clips.items() if each[0].shape[1] in race.heights
        ]
        for ours, rows in zip(race.entrants, zip(*by_clip, strict=True), strict=False):
            summary += _summarise(ours, list(rows))
            details += rows
    return summary + details
