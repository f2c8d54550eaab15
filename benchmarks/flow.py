"""Dense flow of both qualities against OpenCV's DIS, and occlusions."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import blockmatch as bm
from benchmarks.clips import every_clip
from benchmarks.known_flow import Pair, layered, middlebury
from benchmarks.measure import Row, at_most, cpu_ms, row

Flow = Callable[[np.ndarray, np.ndarray], np.ndarray]


def run(data: Path) -> list[Row]:
    names = every_clip(data)
    sets = {
        "Middlebury (tuned on)": middlebury(data),
        "layers of half the clips (tuned on)": layered(data, names[::2], seed=0),
        "layers of the other clips": layered(data, names[1::2], seed=1),
        "other layers of those clips": layered(data, names[1::2], seed=11),
    }
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        return [
            each for name, pairs in sets.items() for each in (*_flows(name, pairs), *_hidden(name, pairs))
        ]
    finally:
        cv2.setNumThreads(threads)


def _flows(name: str, pairs: list[Pair]) -> list[Row]:
    dis: Any = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    flows: dict[str, Flow] = {
        "fast": partial(bm.flow, threads=1),
        "high": partial(bm.flow, quality="high", threads=1),
        "DIS medium": lambda first, second: dis.calc(first, second, None),
    }
    errors = np.array(
        [
            [np.nanmean(np.linalg.norm(flow(*pair[:2]) - pair.flow, axis=-1)) for flow in flows.values()]
            for pair in pairs
        ]
    )
    times = np.mean(
        [cpu_ms(*(partial(flow, *pair[:2]) for flow in flows.values())) for pair in pairs], axis=0
    )
    rows = []
    for kind, error, ms in zip(flows, errors.mean(axis=0), times, strict=True):
        rows += [
            row(f"{name}: mean endpoint error, {kind}", error, "px"),
            row(f"{name}: time, {kind}", ms, "ms"),
        ]
    ratios = errors[:, 1] / errors[:, 2]
    return [
        *rows,
        at_most(
            f"{name}: mean error, high over DIS medium", errors[:, 1].sum() / errors[:, 2].sum(), "x", 0.55
        ),
        row(f"{name}: the same, median pair", np.median(ratios), "x"),
        row(f"{name}: the same, worst pair", ratios.max(), "x"),
        at_most(f"{name}: time, high over DIS medium", times[1] / times[2], "x", 2),
    ]


def _hidden(name: str, pairs: list[Pair]) -> list[Row]:
    if pairs[0].hidden is None:
        return []
    found, truth = np.array([(bm.occlusions(*pair[:2]), pair.hidden) for pair in pairs]).swapaxes(0, 1)
    return [
        row(f"{name}: hidden pixels that are found", 100 * found[truth].mean(), "%"),
        row(f"{name}: found pixels that are hidden", 100 * truth[found].mean(), "%"),
    ]
