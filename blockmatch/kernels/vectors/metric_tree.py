"""Distances between windows under any metric, TriGen's modifiers, and the search of an M-tree or PM-tree."""

import heapq
import math
from typing import NamedTuple

import numpy as np

from blockmatch.kernels.block.robust import dtw_distance, fractional_distance, median_distance
from blockmatch.kernels.core.jit import helper, inlined, kernel, lean_kernel
from blockmatch.kernels.vectors.neighbours import ANY_ORDER, clear, offer, sort_heap

_L2, _SAD, _FRACTIONAL, _MEDIAN = range(4)  # positions in methods.METRICS
_SLACK = 1e-6  # trees store float32 distances, and their rounding must not prune a true neighbour


class Windows(NamedTuple):
    """Vectors by address: window i is `height` x `width` samples from `starts[i]`, rows `stride` apart."""

    samples: np.ndarray
    starts: np.ndarray
    stride: int
    height: int
    width: int


class Modifier(NamedTuple):
    """A rising function of a distance d: a concave base, applied to d ** power * scale + offset.

    The base is the fractional power (FP) if `b` is 0, and otherwise the rational Bezier quadratic (RBQ)
    with control point (a, b). Both are the identity at weight 0, and bend more as the weight grows.
    """

    power: float = 1.0
    scale: float = 1.0
    offset: float = 0.0
    a: float = 0.0
    b: float = 0.0
    weight: float = 0.0


class Balls(NamedTuple):
    """The arrays of a tree. Node 0 is the root, and every distance has been through the modifier."""

    nodes: np.ndarray  # (nodes, 4): centre's id, first and end of its children or members, 1 if a leaf
    spans: np.ndarray  # (nodes, 2): covering radius, distance to the parent's centre
    rings: np.ndarray  # (nodes, 2, pivots): least and greatest distance of its members to each pivot
    members: np.ndarray  # (points,): ids, leaf by leaf
    to_centre: np.ndarray  # (points,): each member's distance to its leaf's centre
    to_pivots: np.ndarray  # (points, pivots), in the order of `members`
    pivots: np.ndarray  # (pivots,): ids


@helper
def _distance(metric: int, a: Windows, i: int, b: Windows, j: int, scratch: np.ndarray) -> float:
    pair = (a.samples, a.starts[i], a.stride, b.samples, b.starts[j], b.stride, a.height, a.width, scratch)
    if metric == _FRACTIONAL:
        return fractional_distance(*pair)
    if metric == _MEDIAN:
        return median_distance(*pair)
    if metric > _MEDIAN:
        return dtw_distance(*pair)
    total = 0.0
    for y in range(a.height):
        row, other = a.samples[a.starts[i] + y * a.stride :], b.samples[b.starts[j] + y * b.stride :]
        for x in range(a.width):
            gap = np.float64(row[x]) - np.float64(other[x])
            total += gap * gap if metric == _L2 else abs(gap)  # type: ignore[assignment]
    return total


@kernel(fastmath=ANY_ORDER)
def window_distances(metric: int, a: Windows, b: Windows, scratch: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(a.starts)):
        for j in range(len(b.starts)):
            out[i, j] = _distance(metric, a, i, b, j, scratch)


@helper
def _modified(modifier: Modifier, distance: float) -> float:
    power, scale, offset, a, b, weight = modifier
    x = (
        distance if power == 1 else math.sqrt(distance) if power == 0.5 else distance**power
    ) * scale + offset
    if weight == 0:
        return x
    if b == 0:
        return x ** (1 / (1 + weight))
    x = min(x, 1.0)
    divisor = math.sqrt((weight * (x - a)) ** 2 + x * (1 - x)) + weight * (a * (1 - x) + x * (1 - a))
    return x + 2 * weight * (b - a) * x * (1 - x) / divisor if divisor > 0 else x


@lean_kernel
def modify(modifier: Modifier, distances: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(distances)):
        out[i] = _modified(modifier, distances[i])


@lean_kernel
def breaks_more_than(modifier: Modifier, triplets: np.ndarray, allowed: int) -> bool:
    """Whether more than `allowed` sorted triplets of distances, once modified, are not triangles."""
    for i in range(len(triplets)):
        shorter = _modified(modifier, triplets[i, 0]) + _modified(modifier, triplets[i, 1])
        allowed -= shorter + 1e-12 < _modified(modifier, triplets[i, 2])
        if allowed < 0:
            return True
    return False


@inlined
def _gap(x: float, least: float, greatest: float) -> float:
    """How far `x` lies outside a range, less a margin for rounding."""
    return max(x - greatest, least - x) - _SLACK * (x + greatest)


@inlined
def _ring_gap(to_pivots: np.ndarray, least: np.ndarray, greatest: np.ndarray) -> float:
    gap = 0.0
    for pivot in range(len(to_pivots)):
        gap = max(gap, _gap(to_pivots[pivot], least[pivot], greatest[pivot]))
    return gap


@inlined
def _reach(modifier: Modifier, limit: float) -> float:
    return _modified(modifier, limit) if limit < np.inf else np.inf


@helper
def _is_allowed(ranges: np.ndarray, point: int) -> bool:
    low, high = 0, len(ranges)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ranges[middle, 1] <= point else (low, middle)
    return low < len(ranges) and ranges[low, 0] <= point


@kernel(fastmath=ANY_ORDER)
def tree_search(
    tree: Balls, metric: int, modifier: Modifier, points: Windows, queries: Windows, allowed: np.ndarray,
    limits: np.ndarray, scratch: np.ndarray, distances: np.ndarray, ids: np.ndarray,
) -> int:  # fmt: skip
    """Best-first search: prune on modified distances, rank on true ones. Returns the distances computed."""
    to_pivots = np.empty(len(tree.pivots))
    comparisons = 0
    for q in range(len(ids)):
        kept, kept_ids, ranges = distances[q], ids[q], allowed[q]
        clear(kept, kept_ids, limits[q])
        reach = _reach(modifier, limits[q])
        for i, pivot in enumerate(tree.pivots):
            to_pivots[i] = _modified(modifier, _distance(metric, points, pivot, queries, q, scratch))
        queue = [(0.0, 0, _distance(metric, points, tree.nodes[0, 0], queries, q, scratch))]
        comparisons += len(to_pivots) + 1
        while queue and queue[0][0] <= reach and kept[0] > 0:
            _, node, true_to_centre = heapq.heappop(queue)
            centre, first, end, is_leaf = tree.nodes[node]
            to_centre = _modified(modifier, true_to_centre)
            for entry in range(first, end):
                if is_leaf:
                    point, radius, apart = tree.members[entry], 0.0, tree.to_centre[entry]
                    if not _is_allowed(ranges, point):
                        continue
                    bound = _ring_gap(to_pivots, tree.to_pivots[entry], tree.to_pivots[entry])
                else:
                    point, radius, apart = tree.nodes[entry, 0], tree.spans[entry, 0], tree.spans[entry, 1]
                    bound = _ring_gap(to_pivots, tree.rings[entry, 0], tree.rings[entry, 1])
                if max(bound, _gap(to_centre, apart - radius, apart + radius)) > reach:
                    continue
                distance = true_to_centre
                if point != centre:
                    distance = _distance(metric, points, point, queries, q, scratch)
                    comparisons += 1
                if not is_leaf:
                    bound = max(bound, _gap(_modified(modifier, distance), 0.0, radius))
                    heapq.heappush(queue, (bound, entry, distance))
                elif distance <= kept[0]:
                    offer(kept, kept_ids, distance, point)
                    reach = _reach(modifier, kept[0])
        sort_heap(kept, kept_ids)
    return comparisons
