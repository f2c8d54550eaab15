"""Slow, obvious versions of what the vector indexes compute."""

import numpy as np


def dtw(x, y):
    table = np.full((len(x) + 1, len(y) + 1), np.inf)
    table[0, 0] = 0
    for i, j in np.ndindex(len(x), len(y)):
        table[i + 1, j + 1] = (x[i] - y[j]) ** 2 + min(table[i, j], table[i, j + 1], table[i + 1, j])
    return np.sqrt(table[-1, -1])


def distance(metric, a, b):
    a, b = np.atleast_2d(a).astype(float), np.atleast_2d(b).astype(float)
    gaps = np.abs(a - b).ravel()
    if metric == "dtw":
        return sum(dtw(x, y) for x, y in zip(a, b, strict=True))
    if metric == "median":
        return np.sort(gaps)[(gaps.size - 1) // 2]
    return (gaps ** {"l2": 2, "sad": 1, "fractional": 0.5}[metric]).sum()


def squared_distances(queries, vectors):
    return ((queries[:, None].astype(float) - vectors[None].astype(float)) ** 2).sum(axis=2)


def srs(projected, true, theta, points, k):
    """The ids that SRS keeps and the distances it computes, given every point's two squared distances."""
    kept, computed = [], 0
    for point in np.argsort(projected, kind="stable")[: points + k - 1]:
        if len(kept) == k:
            worst = true[kept[-1]]
            if worst == 0 or (theta >= 0 and projected[point] > theta * worst):
                break
        computed += 1
        kept = sorted([*kept, point], key=lambda i: (true[i], i))[:k]
    return kept, computed
