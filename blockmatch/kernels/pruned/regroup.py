"""Regrouping projected positions by their coordinates, as a k-d tree would, for windows that span the frame.

The result is laid out as a pretend frame one group wide, so boxes and scans work on it unchanged. On the
way each position is a record: its place (v << 16 | u), then its words, padded to whole chunks.
"""

import numpy as np

from blockmatch.kernels.core.jit import helper, lean_kernel
from blockmatch.kernels.core.simd import I16, I64, Code, Memory, Value, stack_array, vector_code
from blockmatch.kernels.pruned.projection import CELLS, GROUP, TILE, Projection, word_at

CHUNK = 4  # words
_NOWHERE = 2**32 - 1  # the place of the padding after the last position
_FAN_BITS = 3
_SAMPLES = 32
_BINS = 128
_COUNTERS = 4 * _BINS


@lean_kernel
def list_records(source: Projection, first: int, width: int, height: int, records: np.ndarray) -> None:
    """Fill the flat `records` with the positions from (first, first) on, in raster order."""
    length = len(records) // (width * height)
    for y in range(height):
        for x in range(width):
            records[np.uint64((y * width + x) * length)] = (y + first) << 16 | (x + first)
        for pair in range(len(source.pair_offsets)):
            row = word_at(source, 0, y + first) + source.pair_offsets[pair]
            for u in range(first, first + width):
                word = source.words[np.uint64(row + (u >> 3) * source.tile_across + (u & 7))]
                records[np.uint64((y * width + u - first) * length + 1 + pair)] = word


@vector_code
def _coordinate(code: Code, records: Memory, at: Value, dim: Value) -> Value:
    return records.view(I16).item(at * 2 + 2 + dim).to(I64, signed=True)


@vector_code
def _copy_chunk(code: Code, out: Memory, to: Value, records: Memory, at: Value) -> None:
    out.store(to, records.load(at, CHUNK))


@helper
def _widest(records: np.ndarray, length: int, dims: int, first: int, end: int) -> tuple[int, int, int]:
    """The dimension in which a sample of the records spreads most, and the sample's range in it."""
    stride, best, best_spread = max(1, (end - first) // _SAMPLES), (0, 0, 0), -1
    for dim in range(dims):
        low, high, total, squares, count = 2**15, -(2**15), 0, 0, 0
        for number in range(first, end, stride):
            value = _coordinate(records, number * length, dim)
            low, high = min(low, value), max(high, value)
            total, squares, count = total + value, squares + value * value, count + 1
        if squares * count - total * total > best_spread:
            best, best_spread = (dim, low, high), squares * count - total * total
    return best


@helper
def _sort_roughly(
    records: np.ndarray, length: int, dims: int, first: int, end: int, bins: np.ndarray, out: np.ndarray
) -> None:
    """A counting sort along the widest dimension."""
    dim, low, high = _widest(records, length, dims, first, end)
    used, count = min(_BINS, (end - first) // 16 + 1), end - first
    # Neighbours mostly share a bin, so each bin has four counters, used in turn, that don't wait on
    # each other.
    scale, starts = (used << 16) // (high - low + 1), stack_array(_COUNTERS, np.uint32)
    for each in range(4 * used):
        starts[each] = 0
    for number in range(count):
        value = min(max(_coordinate(records, (first + number) * length, dim), low), high)
        bins[number] = counter = np.uint16(((value - low) * scale >> 16) * 4 + (number & 3))
        starts[counter] += 1
    total = first
    for each in range(4 * used):
        starts[each], total = total, total + starts[each]
    for number in range(count):
        to, at = starts[bins[number]] * length, (first + number) * length
        starts[bins[number]] += 1
        _copy_chunk(out, to, records, at)
        for word in range(CHUNK, length, CHUNK):
            _copy_chunk(out, to + word, records, at + word)


@lean_kernel
def regroup(records: np.ndarray, spare: np.ndarray, bins: np.ndarray, regrouped: Projection) -> None:
    """Cut the records into slabs, and those into slabs, down to tiles. `bins` is uint16 scratch for each."""
    count, pairs, levels = len(bins), len(regrouped.pair_offsets), 0
    length = len(records) // count
    while CELLS << (_FAN_BITS * (levels + 1)) < count:  # the top level, where brightness rules, cuts finer
        levels += 1
    for tile in range(regrouped.tile_rows * TILE):
        first, ordered, other = tile * CELLS, records, spare
        # Depth first, so that the lower levels work inside the cache.
        for level in range(levels, 0, -1):
            node = CELLS << (_FAN_BITS * (level + (level == levels)))
            if first & (node - 1) == 0 and first < count:
                _sort_roughly(ordered, length, 2 * pairs, first, min(first + node, count), bins, other)
            ordered, other = other, ordered
        for pair in range(pairs):
            for cell in range(CELLS):
                word = ordered[np.uint64(min(first + cell, count - 1) * length + 1 + pair)]
                regrouped.words[np.uint64((tile * pairs + pair) * CELLS + cell)] = word
        corner = (tile & -8) * GROUP + (tile & 7) * TILE
        for cell in range(CELLS):
            place = ordered[np.uint64((first + cell) * length)] if first + cell < count else _NOWHERE
            regrouped.places[np.uint64(corner + (cell >> 3) * GROUP + (cell & 7))] = place
