"""PSNR against bits as `rate` varies, and the Bjontegaard differences between such curves."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from blockmatch.settings import Settings
from blockmatch.sweeping.findings import Findings, Outcome
from blockmatch.sweeping.grid import distinguishing_names, label_of
from blockmatch.sweeping.results import Row

Points = Sequence[tuple[float, float]]  # bits and PSNR


class RateCurve(NamedTuple):
    label: str
    outcomes: list[Outcome]  # runs that differ in rate alone, the lowest first

    @property
    def points(self) -> Points:
        return [(each.row["vector_bits_per_pixel"], each.row["psnr"]) for each in self.outcomes]


def rate_curves(findings: Findings) -> list[RateCurve]:
    """In the grid's order, so the first is the anchor that the others are measured against."""
    outcomes = {each.entry.settings: each for each in findings.outcomes}
    asked = [entry for entry in findings.entries if entry.is_asked_for]
    names = [name for name in distinguishing_names([entry.trial for entry in asked]) if name != "rate"]
    groups: dict[Settings, list[Outcome]] = {}
    for entry in asked:
        groups.setdefault(dataclasses.replace(entry.settings, rate=0), []).append(outcomes[entry.settings])
    return [
        RateCurve(label_of(runs[0].entry.trial, names), sorted(runs, key=lambda run: run.entry.settings.rate))
        for runs in groups.values()
        if len(runs) > 1
    ]


def bjontegaard_rows(findings: Findings) -> list[Row]:
    curves = rate_curves(findings)
    return [
        {"setting": curve.label, "anchor": curves[0].label} | bjontegaard(curves[0].points, curve.points)
        for curve in curves[1:]
    ]


def bjontegaard(anchor: Points, other: Points) -> Row:
    """The mean gain in dB at the same bits, and change in bits at the same PSNR. None with no overlap."""
    first, second = _front(anchor), _front(other)
    log_ratio = _mean_gap(first[::-1], second[::-1])
    return {
        "bd_psnr": _mean_gap(first, second),
        "bd_rate": None if log_ratio is None else math.expm1(log_ratio),
    }


def _front(points: Points) -> np.ndarray:
    """(2, n) log bits and PSNR, both rising: a run with more bits and no more PSNR is left out."""
    kept: list[tuple[float, float]] = []
    for bits, psnr in sorted(points, key=lambda point: (point[0], -point[1])):
        if psnr < math.inf and (not kept or psnr > kept[-1][1]):
            kept.append((math.log(bits), psnr))
    return np.reshape(kept, (-1, 2)).T


def _mean_gap(first: np.ndarray, second: np.ndarray) -> float | None:
    """How far the second curve's y lies above the first's, over the x that both cover."""
    from scipy.interpolate import PchipInterpolator

    if min(first.shape[1], second.shape[1]) < 2:
        return None
    low, high = max(first[0, 0], second[0, 0]), min(first[0, -1], second[0, -1])
    if low >= high:
        return None
    below, above = (PchipInterpolator(*curve).integrate(low, high) for curve in (first, second))
    return float((above - below) / (high - low))
