"""Scans of compact codes: each estimates one query's distance to the ids in some [start, stop) ranges."""

from typing import Any

import numpy as np
from numba.extending import intrinsic

from blockmatch.kernels.core.jit import inlined, kernel, lean_kernel


def _define_popcount(typing_context: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


_popcount: Any = intrinsic(_define_popcount)


@inlined
def _hamming_run(
    codes: np.ndarray, width: int, query: np.ndarray, words: int, spherical: bool, out: np.ndarray
) -> None:
    for i in range(len(out)):
        differing = shared = np.uint64(0)
        for word in range(words):
            bits = codes[np.uint64(i * width + word)]
            differing += _popcount(bits ^ query[word])
            shared += _popcount(bits & query[word])
        distance = np.float32(np.int32(differing))
        out[i] = distance / (np.float32(np.int32(shared)) + np.float32(0.1)) if spherical else distance


@lean_kernel
def hamming_scores(
    codes: np.ndarray, query: np.ndarray, words: int, spherical: bool, ranges: np.ndarray, scores: np.ndarray
) -> None:
    """Hamming distance over the first `words` of each of the flattened codes, or its spherical form."""
    at, width = 0, len(query)
    for r in range(len(ranges)):
        run, out = codes[ranges[r, 0] * width :], scores[at : at + ranges[r, 1] - ranges[r, 0]]
        if width == words == 2:  # the default length: as a constant, it lets the loop run across points
            _hamming_run(run, 2, query, 2, spherical, out)
        else:
            _hamming_run(run, width, query, words, spherical, out)
        at += len(out)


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


@inlined
def _entry(table: np.ndarray, codes: np.ndarray, point: int, subspace: int) -> np.float32:
    return table[np.uint64(subspace), codes[point, np.uint64(subspace)]]


@lean_kernel
def table_scores(codes: np.ndarray, table: np.ndarray, ranges: np.ndarray, scores: np.ndarray) -> None:
    """The sum of one entry of `table`, (subspaces, 256), per byte of the code."""
    at, whole = 0, len(table) // 4 * 4
    for r in range(len(ranges)):
        rows, out = codes[ranges[r, 0] : ranges[r, 1]], scores[at:]
        for i in range(len(rows)):
            total = np.float32(0)
            for four in range(whole // 4):
                first = _entry(table, rows, i, 4 * four) + _entry(table, rows, i, 4 * four + 1)
                total += first + (_entry(table, rows, i, 4 * four + 2) + _entry(table, rows, i, 4 * four + 3))
            for subspace in range(whole, len(table)):
                total += _entry(table, rows, i, subspace)
            out[i] = total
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
