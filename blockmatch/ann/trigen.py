"""TriGen (Skopal, 2006): bend a non-metric distance until sampled triplets obey the triangle inequality."""

import math
from collections.abc import Sequence

import numpy as np

from blockmatch.kernels.vectors.metric_tree import Modifier, breaks_more_than, modify

FP = (0.0, 0.0)
RBQ = tuple((a, b / 20) for a in (0.0, 0.005, 0.015, 0.035, 0.075, 0.155) for b in range(1, 21) if a < b / 20)
_TRIPLETS = 20_000
_OFFSET = 1e-3  # of the largest distance: no bending repairs a triplet in which unlike objects are 0 apart


def modified(modifier: Modifier, distances: np.ndarray) -> np.ndarray:
    out = np.empty(distances.shape)
    modify(modifier, distances.ravel(), out.reshape(-1))
    return out


def intrinsic_dimensionality(distances: np.ndarray) -> float:
    """Mean squared over twice the variance. The higher it is, the less a metric index can prune."""
    variance = distances.var()
    return float(distances.mean() ** 2 / (2 * variance)) if variance > 0 else math.inf


def trigen(
    distances: np.ndarray,
    tolerance: float,
    random: np.random.Generator,
    *,
    power: float = 1.0,
    bases: Sequence[tuple[float, float]] = (FP, *RBQ),
) -> Modifier:
    """The modifier of least intrinsic dimensionality that leaves at most `tolerance` of triplets broken.

    `distances` is a square matrix over sample objects, and the measure to repair is their `power`.
    """
    pairs = distances[np.triu_indices(len(distances), 1)]
    if len(distances) < 3 or not pairs.any():
        return Modifier(power)
    offset = 0.0 if pairs.all() else _OFFSET
    plain = Modifier(power, float((1 - offset) / pairs.max() ** power), offset)
    i, j, k = random.integers(len(distances), size=(3, _TRIPLETS))
    triplets = np.sort(np.column_stack([distances[i, j], distances[j, k], distances[i, k]]))
    triplets = triplets[(i != j) & (j != k) & (i != k)]
    allowed = int(tolerance * len(triplets))
    if not breaks_more_than(plain, triplets, allowed):
        return plain
    # A concave function breaks no triangle, so only those already broken need watching.
    short, middle, long = modified(plain, triplets).T
    broken = triplets[short + middle < long]
    repairs = [_least_weight(plain._replace(a=a, b=b), broken, allowed) for a, b in bases]
    return min(
        (repair for repair in repairs if repair is not None),
        key=lambda repair: intrinsic_dimensionality(modified(repair, pairs)),
    )


def _least_weight(base: Modifier, triplets: np.ndarray, allowed: int) -> Modifier | None:
    low, high, weight = 0.0, math.inf, 1.0
    for _ in range(24):
        if breaks_more_than(base._replace(weight=weight), triplets, allowed):
            low = weight
        else:
            high = weight
        weight = 2 * weight if high == math.inf else (low + high) / 2
    return None if high == math.inf else base._replace(weight=high)
