"""SRS over plain vectors: a kd-tree lists points by projected distance until the rule says stop."""

from typing import NamedTuple

import numpy as np

from blockmatch.kernels.core.internals import trailing_zeros
from blockmatch.kernels.core.jit import helper, inlined, kernel
from blockmatch.kernels.pruned.srs_rule import projected_limit
from blockmatch.kernels.vectors.neighbours import ANY_ORDER, NOBODY, clear, offer, sort_heap, squared_distance

LEAF = 64
LEVELS = 2**24 - 1
_GROWTH = 8


class KdTree(NamedTuple):
    """Nodes are in preorder, and each halves its run of leaves. Only the last leaf may be partly filled.

    A coordinate is a 24-bit position within its leaf's box: as fine as a float32, in three bytes.
    """

    boxes: np.ndarray  # (nodes, 2, dims) float32: least and greatest coordinates
    high: np.ndarray  # (leaves, dims, LEAF) uint16
    low: np.ndarray  # (leaves, dims, LEAF) uint8
    ids: np.ndarray  # (points,) int32, leaf by leaf


@inlined
def _box_distance(boxes: np.ndarray, node: int, query: np.ndarray) -> float:
    total = 0.0
    for axis in range(len(query)):
        below, above = (
            boxes[np.uint64(node), 0, axis] - query[axis],
            query[axis] - boxes[np.uint64(node), 1, axis],
        )
        gap = below if below > above else above
        total += gap * gap if gap > 0 else 0.0
    return total * (1 - 1e-5)  # rounding must not hide a point on the box's face


@inlined
def _leaf_distances(tree: KdTree, node: int, leaf: int, query: np.ndarray, out: np.ndarray) -> None:
    for i in range(LEAF):
        out[i] = 0
    for axis in range(len(query)):
        least, greatest = tree.boxes[node, 0, axis], tree.boxes[node, 1, axis]
        origin, unit = least - query[axis], (greatest - least) * np.float32(1 / LEVELS)
        high, low = tree.high[leaf, axis], tree.low[leaf, axis]
        for i in range(LEAF):
            gap = origin + unit * np.float32(np.int32(high[i] * 256 + low[i]))
            out[i] += gap * gap


@inlined
def _offer_leaf(distances: np.ndarray, ids: np.ndarray, found: np.ndarray, found_ids: np.ndarray) -> None:
    # Few points pass, so gather them as bits instead of branching on each.
    worst, passed = np.float32(found[0]), np.uint64(0)
    for i in range(LEAF):
        passed |= np.uint64(distances[i] <= worst) << np.uint64(i)
    while passed:
        place = np.int64(trailing_zeros(passed))
        passed &= passed - np.uint64(1)
        if place < len(ids):
            offer(found, found_ids, np.float64(distances[place]), np.int64(ids[place]))  # type: ignore[arg-type]


@helper
def _nearest_projected(
    tree: KdTree, query: np.ndarray, limit: float, found: np.ndarray, found_ids: np.ndarray,
    stack: np.ndarray, bounds: np.ndarray, scratch: np.ndarray,
) -> None:  # fmt: skip
    """Fill `found` with the nearest projections within `limit`, in order, and the rest with NOBODY."""
    clear(found, found_ids, limit)
    node, first, last, depth = 0, 0, len(tree.high), 0
    while True:
        if last - first > 1:
            middle = (first + last) // 2
            left, right = node + 1, node + 2 * (middle - first)
            to_left, to_right = (
                _box_distance(tree.boxes, left, query),
                _box_distance(tree.boxes, right, query),
            )
            nearer, farther = (left, first, middle, to_left), (right, middle, last, to_right)
            if to_left > to_right:
                nearer, farther = farther, nearer
            stack[depth, 0], stack[depth, 1], stack[depth, 2], bounds[depth] = farther
            (node, first, last, bound), depth = nearer, depth + 1
            if bound <= found[0]:
                continue
        else:
            _leaf_distances(tree, node, first, query, scratch)
            _offer_leaf(scratch, tree.ids[first * LEAF :], found, found_ids)
        while depth > 0 and bounds[depth - 1] > found[0]:
            depth -= 1
        if depth == 0:
            break
        depth -= 1
        node, first, last = stack[depth, 0], stack[depth, 1], stack[depth, 2]
    sort_heap(found, found_ids)


@kernel(fastmath=ANY_ORDER)
def srs_search(
    tree: KdTree, samples: np.ndarray, stride: int, queries: np.ndarray, projected: np.ndarray,
    theta: float, budget: int, distances: np.ndarray, ids: np.ndarray,
) -> int:  # fmt: skip
    """Verify at most `budget` points per query, nearest projection first. Returns how many, in all.

    Points are fetched in growing batches: the order is that of a one-by-one search, at less cost per point.
    """
    found, found_ids = np.empty(budget, np.float64), np.empty(budget, np.int64)
    stack, bounds, scratch = np.empty((64, 3), np.int64), np.empty(64), np.empty(LEAF, np.float32)
    comparisons = 0
    for q in range(len(queries)):
        query, kept, kept_ids = queries[q], distances[q], ids[q]
        clear(kept, kept_ids, np.inf)
        limit, done, batch = np.inf, 0, len(kept) if theta >= 0 else budget
        while True:
            _nearest_projected(
                tree, projected[q], limit, found[:batch], found_ids[:batch], stack, bounds, scratch
            )
            while done < batch and found_ids[done] != NOBODY and found[done] <= limit:
                offer(
                    kept,
                    kept_ids,
                    squared_distance(samples, found_ids[done] * stride, query),
                    found_ids[done],
                )
                limit = projected_limit(theta, kept[0])
                done += 1
            if done < batch or done == budget or found[done - 1] > limit:
                break
            batch = min(budget, batch * _GROWTH)
        comparisons += done
        sort_heap(kept, kept_ids)
    return comparisons
