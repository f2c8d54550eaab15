"""The other families on video: index methods, robust costs, long-term references and sparse coding."""

import itertools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import blockmatch as bm
from benchmarks.clips import load
from benchmarks.measure import Row, row
from blockmatch.kernels.core.clock import work_clock
from blockmatch.methods import METHODS
from blockmatch.motion.quality import mean_squared_error, psnr_of_error
from blockmatch.report.residual import ResidualCoder
from blockmatch.stream.step import Step

_FOREMAN, _BUNNY, _MOBILE = "foreman_cif.264", "bigbuckbunny.mp4", "mobile_cif.264"
_CIF = (352, 288)
_TREES = ("mtree", "pmtree")
_SHORT_SHORTLIST = 16  # at the default nearly every index is exact, which ranks nothing
_TRUE_VECTOR = (3, -2)
_SHOT = 10  # frames


def run(data: Path) -> list[Row]:
    """Rows of job, measured, unit, target and met. Rows that only compare have no target."""
    return [*index_methods(data), *robust_costs(data), *long_term(data), *mixes(data), *residuals(data)]


def _psnr(errors: Iterable[float]) -> float:
    return psnr_of_error(float(np.mean(list(errors))), 8)


def _error(current: np.ndarray, references: list[np.ndarray], **settings: Any) -> float:
    field = bm.estimate(current, references, threads=1, **settings)
    return mean_squared_error(current, bm.compensate(references, field))


def index_methods(data: Path) -> list[Row]:
    """Each model is trained on the first of the thirty frames, and used on frames spread over the rest."""
    rows = []
    indexes = [name for name, method in METHODS.items() if method.module == "indexed" and name != "flat"]
    for clip_name, numbers in ((_FOREMAN, (9, 19, 29)), (_BUNNY, (29,))):
        clip = load(data, clip_name)
        pairs = [(clip[number], [clip[number - 1]]) for number in numbers]
        exact = _psnr(_error(*pair, method="exact") for pair in pairs)
        for name in indexes:
            if name not in _TREES or clip_name == _FOREMAN:
                rows += _index_rows(name, clip_name, clip[0], pairs, exact)
    return rows


def _index_rows(name: str, clip_name: str, first: np.ndarray, pairs: list[Any], exact: float) -> list[Row]:
    started, has_target, rows = work_clock(), name not in _TREES, []
    model = bm.train(first, method=name)
    training = work_clock() - started
    variants: dict[str, dict[str, Any]] = {"defaults": {}, "no assist": {"assist": False}}
    if has_target and clip_name == _FOREMAN:
        variants[f"no assist, shortlist {_SHORT_SHORTLIST}"] = {
            "assist": False,
            "shortlist": _SHORT_SHORTLIST,
        }
    for label, settings in variants.items():
        started = work_clock()
        gap = exact - _psnr(_error(*pair, method=name, model=model, **settings) for pair in pairs)
        seconds = (work_clock() - started) / len(pairs)
        target = ("≤ 1", gap <= 1) if has_target and "shortlist" not in settings else ()
        rows.append(row(f"{name}, {clip_name}, {label}", gap, "dB below exact", *target))
        if clip_name == _FOREMAN and not settings:
            target = ("< 1", seconds < 1) if has_target else ()
            rows.append(row(f"{name}, CIF frame", seconds, "s", *target) | {"training_s": round(training, 3)})
    return rows


def _impulses(picture: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return np.where(random.random(picture.shape) < 0.2, random.choice([0, 255], picture.shape), picture)


def _fence(picture: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return np.where(np.arange(picture.shape[1]) % 16 < 6, 235, picture)


DAMAGES: dict[str, Callable[[np.ndarray, np.random.Generator], np.ndarray]] = {
    "no damage": lambda picture, random: picture,
    "20% impulse noise": _impulses,
    "6 of 16 columns occluded": _fence,
}


def share_found(picture: np.ndarray, damage: str, **settings: Any) -> float:
    """The share of inner blocks that get the true vector, in a shifted, slightly noisy and damaged copy."""
    random = np.random.default_rng(0)
    shifted = np.roll(picture, np.negative(_TRUE_VECTOR), (1, 0)) + random.normal(0, 1, picture.shape)
    current = DAMAGES[damage](shifted.round().clip(0, 255), random).astype(np.uint8)
    vectors = bm.estimate(current, picture, radius=7, **settings).vectors
    return float((vectors[1:-1, 1:-1] == _TRUE_VECTOR).all(axis=-1).mean())


def robust_costs(data: Path) -> list[Row]:
    picture, rows = load(data, _FOREMAN)[0], []
    searches = [("full", cost) for cost in ("ssd", "sad", "fractional", "median", "dtw")]
    for damage, (method, cost) in itertools.product(DAMAGES, [*searches, ("pmtree", "median")]):
        if method == "full" or damage != "no damage":
            assist = None if method == "full" else False
            share = share_found(picture, damage, method=method, cost=cost, assist=assist)
            rows.append(row(f"{method}, {cost}, {damage}", share, "share of true vectors"))
    return rows


def long_term(data: Path) -> list[Row]:
    """Five shots, then a return to each. The thumbnail baseline may choose among all earlier frames."""
    names = (_FOREMAN, _BUNNY, _MOBILE, "vtest.avi", "cockatoo_720p.mp4")
    scenes = [
        np.stack(
            [cv2.resize(frame, _CIF, interpolation=cv2.INTER_AREA) for frame in load(data, name)[: 2 * _SHOT]]
        )
        for name in names
    ]
    openings, returns = (np.concatenate([scene[part] for scene in scenes]) for part in np.s_[:_SHOT, _SHOT:])
    reframed = (np.pad(returns, ((0, 0), (0, 24), (0, 48)), "reflect")[:, 24:, 48:] * 0.9).astype(np.uint8)
    rows = []
    for label, later in (("cuts back", returns), ("cuts back panned and dimmed", reframed)):
        clip = np.concatenate([openings, later])
        errors = {
            "refs 1": [step.mse for step in bm.predict(clip, method="exact")],
            "refs 2": [step.mse for step in bm.predict(clip, method="exact", refs=2)],
            "long-term by VLAD": [step.mse for step in bm.predict(clip, method="exact", long_term=True)],
            "long-term by thumbnail": _by_thumbnail(clip),
        }
        for choice, each in errors.items():
            at_returns = _psnr(each[len(openings) - 1 :: _SHOT])
            rows.append(
                row(f"{label}, {choice}", at_returns, "dB at the cuts back")
                | {"clip_psnr": round(_psnr(each), 3)}
            )
    return rows


def _by_thumbnail(clip: np.ndarray) -> list[float]:
    thumbnails = np.array(
        [cv2.resize(frame, (8, 8), interpolation=cv2.INTER_AREA).ravel() for frame in clip], float
    )
    errors = []
    for number in range(1, len(clip)):
        distances = np.linalg.norm(thumbnails[: number - 1] - thumbnails[number], axis=1)
        recalled = [clip[distances.argmin()]] if len(distances) else []
        errors.append(_error(clip[number], [clip[number - 1], *recalled], method="exact"))
    return errors


def _vector_bits(steps: list[Step]) -> float:
    return float(np.mean([step.vector_bits_per_pixel for step in steps]))


def mixes(data: Path) -> list[Row]:
    """Quarter-pixel steps and smaller blocks are the other ways to spend side information."""
    rows = []
    for name in (_FOREMAN, _MOBILE):
        plain = list(bm.predict(load(data, name), method="exact"))
        for settings in ({"mix": 2}, {"mix": 4}, {"subpel": 4}, {"subpel": 4, "mix": 2}, {"block": 8}):
            steps = list(bm.predict(load(data, name), method="exact", **settings))  # type: ignore[arg-type]
            gain = _psnr(step.mse for step in steps) - _psnr(step.mse for step in plain)
            label = ", ".join(f"{key} {value}" for key, value in settings.items())
            extra = round(_vector_bits(steps) - _vector_bits(plain), 4)
            rows.append(row(f"{name}, {label}", gain, "dB gained") | {"extra_bits_per_pixel": extra})
    return rows


def residuals(data: Path) -> list[Row]:
    """The DCT gets more atoms too, so that some of its rows spend more bits than the learnt ones."""
    rows = []
    for name in (_FOREMAN, _MOBILE):
        steps = list(bm.predict(load(data, name), method="exact"))
        for learn, atoms in ((True, 1), (True, 4), (False, 1), (False, 4), (False, 8)):
            coder = ResidualCoder(atoms, learn=learn)
            for step in steps:
                coder.add(step)
            totals, job = coder.as_dict(), f"{name}, residual atoms {atoms}, {'learnt' if learn else 'DCT'}"
            rows.append(
                row(job, totals["gain"], "dB gained")
                | {"extra_bits_per_pixel": round(totals["bits_per_pixel"], 4)}
            )
    return rows
