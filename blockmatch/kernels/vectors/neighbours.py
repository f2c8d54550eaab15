"""Exact distances between plain vectors, and the k nearest among chosen candidates.

Vectors lie in a flat array, `stride` samples apart, so that a memory-mapped file is searched where it lies.
The k nearest so far form a max-heap over (distance, id): ties go to the lower id in every index.
"""

import numpy as np

from blockmatch.kernels.core.jit import helper, inlined, kernel

NOBODY = 2**62  # the id in an unfilled place; it loses every tie
_SHORT = 48  # a heap this short is kept fully sorted, worst first, which is quicker
ANY_ORDER = {"reassoc", "contract"}  # lets sums vectorise, and leaves infinities meaningful


@helper
def clear(distances: np.ndarray, ids: np.ndarray, limit: float) -> None:
    """Start a heap that admits distances up to and including `limit`."""
    for i in range(len(ids)):
        distances[i], ids[i] = limit, NOBODY


@inlined
def _before(distance: float, point: int, other_distance: float, other_point: int) -> bool:
    return (distance < other_distance) | ((distance == other_distance) & (point < other_point))


@helper
def _replace_worst(distances: np.ndarray, ids: np.ndarray, size: int, distance: float, point: int) -> None:
    place = 0
    while 2 * place + 1 < size:
        left, right = np.uint64(2 * place + 1), np.uint64(min(2 * place + 2, size - 1))
        child = left + np.uint64(_before(distances[left], ids[left], distances[right], ids[right]))
        if not _before(distance, point, distances[child], ids[child]):
            break
        distances[place], ids[place] = distances[child], ids[child]
        place = np.int64(child)  # type: ignore[assignment]
    distances[place], ids[place] = distance, point


@inlined
def offer(distances: np.ndarray, ids: np.ndarray, distance: float, point: int) -> None:
    if not _before(distance, point, distances[0], ids[0]):
        return
    if len(ids) > _SHORT:
        _replace_worst(distances, ids, len(ids), distance, point)
        return
    place = np.uint64(0)
    for i in range(1, len(ids)):
        if distance > distances[i] or (distance == distances[i] and point > ids[i]):
            break
        distances[place], ids[place] = distances[i], ids[i]
        place = np.uint64(i)
    distances[place], ids[place] = distance, point


@helper
def sort_heap(distances: np.ndarray, ids: np.ndarray) -> None:
    if len(ids) <= _SHORT:
        for i in range(len(ids) // 2):
            distances[i], distances[-1 - i] = distances[-1 - i], distances[i]
            ids[i], ids[-1 - i] = ids[-1 - i], ids[i]
        return
    for last in range(len(ids) - 1, 0, -1):
        distance, point = distances[last], ids[last]
        distances[last], ids[last] = distances[0], ids[0]
        _replace_worst(distances, ids, last, distance, point)


@inlined
def squared_distance(samples: np.ndarray, start: int, query: np.ndarray) -> float:
    total = 0.0
    for i in range(len(query)):
        gap = np.float64(samples[np.uint64(start + i)]) - query[i]
        total += gap * gap
    return total


@kernel(fastmath=ANY_ORDER)
def rerank(
    samples: np.ndarray, stride: int, queries: np.ndarray, candidates: np.ndarray,
    distances: np.ndarray, ids: np.ndarray,
) -> None:  # fmt: skip
    """Each query's nearest among its row of `candidates`, in order."""
    for q in range(len(queries)):
        query, kept, kept_ids = queries[q], distances[q], ids[q]
        clear(kept, kept_ids, np.inf)
        for point in candidates[q]:
            offer(kept, kept_ids, squared_distance(samples, point * stride, query), point)
        sort_heap(kept, kept_ids)


@kernel(fastmath=ANY_ORDER)
def refine(
    samples: np.ndarray, stride: int, first: int, queries: np.ndarray, bounds: np.ndarray,
    distances: np.ndarray, ids: np.ndarray,
) -> None:  # fmt: skip
    """Offer each query's heap the vectors from id `first` on that their lower `bounds` do not rule out."""
    for q in range(len(queries)):
        query, row, kept, kept_ids = queries[q], bounds[q], distances[q], ids[q]
        worst = kept[0]
        for i in range(len(row)):
            if row[i] <= worst:
                offer(kept, kept_ids, squared_distance(samples, (first + i) * stride, query), first + i)
                worst = kept[0]
