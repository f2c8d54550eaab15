"""Scans of compact codes: each estimates one query's distance to the ids in some [start, stop) ranges."""

from typing import Any

import numpy as np
from numba.extending import intrinsic

from blockmatch.kernels.jit import inlined, kernel, lean_kernel


@intrinsic
def _popcount(typing_context: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@inlined
def _bit_counts(codes: np.ndarray, point: int, query: np.ndarray, words: int) -> tuple[Any, Any]:
    """How many bits differ, and how many are set in both."""
    differing = shared = np.uint64(0)
    for word in range(words):
        bits = codes[np.uint64(point), word]
        differing += _popcount(bits ^ query[word])
        shared += _popcount(bits & query[word])
    return np.float32(np.int32(differing)), np.float32(np.int32(shared))


@lean_kernel
def hamming_scores(
    codes: np.ndarray, query: np.ndarray, words: int, spherical: bool, ranges: np.ndarray, scores: np.ndarray
) -> None:
    """Hamming distance over the first `words` of each code, or spherical Hamming distance."""
    at = np.uint64(0)
    for r in range(len(ranges)):
        for point in range(ranges[r, 0], ranges[r, 1]):
            differing, shared = _bit_counts(codes, point, query, words)
            scores[at] = differing / (shared + np.float32(0.1)) if spherical else differing
            at += np.uint64(1)


@lean_kernel
def restore_levels(
    levels: np.ndarray, query: np.ndarray, bits: int, spherical: bool, ranges: np.ndarray, scores: np.ndarray
) -> None:
    """Turn `hamming_scores` of unit shapes into squared distances. A row ends with its level and gain."""
    level, gain, at, last = query[-2], query[-1], 0, np.uint64(levels.shape[1] - 1)
    for r in range(len(ranges)):
        rows, out = levels[ranges[r, 0] : ranges[r, 1]], scores[at:]
        for i in range(len(rows)):
            # Balanced bits that differ in a share s put the shapes about s * pi apart, and the
            # polynomial follows that angle's squared chord, 2 - 2 cos(s * pi).
            share = out[i] / (out[i] + np.float32(2) if spherical else np.float32(bits))
            chord = share * share * (np.float32(12) - np.float32(8) * share)
            level_gap, other_gain = rows[i, last - np.uint64(1)] - level, rows[i, last]
            out[i] = level_gap * level_gap + (other_gain - gain) ** 2 + other_gain * gain * chord
        at += len(rows)


@lean_kernel
def table_scores(codes: np.ndarray, table: np.ndarray, ranges: np.ndarray, scores: np.ndarray) -> None:
    """The sum of one entry of `table`, (subspaces, 256), per byte of the code."""
    at = 0
    for r in range(len(ranges)):
        # Short runs, one subspace at a time: the additions of neighbouring points overlap.
        for start in range(ranges[r, 0], ranges[r, 1], 512):
            rows, out = codes[start : min(start + 512, ranges[r, 1])], scores[at:]
            for i in range(len(rows)):
                out[i] = 0
            for subspace in range(len(table)):
                entries = table[subspace]
                for i in range(len(rows)):
                    out[i] += entries[rows[i, subspace]]
            at += len(rows)


@lean_kernel
def list_scores(codes: np.ndarray, to_lists: np.ndarray, ranges: np.ndarray, scores: np.ndarray) -> None:
    """The distance to a point's list plus the point's own penalty; a code is (list, penalty)."""
    at = 0
    for r in range(len(ranges)):
        for point in range(ranges[r, 0], ranges[r, 1]):
            scores[at] = to_lists[int(codes[point, 0])] + codes[point, 1]
            at += 1


@lean_kernel
def take_best(scores: np.ndarray, ranges: np.ndarray, cutoff: float, ties: int, out: np.ndarray) -> None:
    """The ids that score below `cutoff` and the first `ties` that equal it, in rising order."""
    at = taken = 0
    for r in range(len(ranges)):
        run = scores[at : at + ranges[r, 1] - ranges[r, 0]]
        for i in range(len(run)):
            if run[i] <= cutoff and (run[i] < cutoff or ties > 0):
                ties -= run[i] == cutoff
                out[taken] = ranges[r, 0] + i
                taken += 1
        at += len(run)


@inlined
def _sink(keys: np.ndarray, lists: np.ndarray, place: int) -> None:
    key, owner = keys[place], lists[place]
    while 2 * place + 1 < len(keys):
        child = 2 * place + 1
        child += child + 1 < len(keys) and keys[child + 1] < keys[child]
        if key <= keys[child]:
            break
        keys[place], lists[place] = keys[child], lists[child]
        place = child
    keys[place], lists[place] = key, owner


@kernel
def merge_lists(
    to_lists: np.ndarray, starts: np.ndarray, penalties: np.ndarray, ids: np.ndarray, out: np.ndarray
) -> None:
    """For each query, the points with the least `list_scores`, from lists sorted by penalty."""
    count = len(starts) - 1
    keys, lists, cursors = np.empty(count, np.float32), np.empty(count, np.int64), np.empty(count, np.int64)
    for q in range(len(out)):
        for i in range(count):
            lists[i], cursors[i] = i, starts[i]
            keys[i] = to_lists[q, i] + penalties[starts[i]] if starts[i] < starts[i + 1] else np.inf
        for i in range(count // 2, -1, -1):
            _sink(keys, lists, i)
        for taken in range(out.shape[1]):
            best = lists[0]
            out[q, taken] = ids[cursors[best]]
            cursors[best] += 1
            exhausted = cursors[best] == starts[best + 1]
            keys[0] = np.inf if exhausted else to_lists[q, best] + penalties[cursors[best]]
            _sink(keys, lists, 0)
