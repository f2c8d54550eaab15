"""The projections of exact search: the sums of a block's 4x4 parts, and their lowest frequencies."""

import numpy as np

from blockmatch.kernels.core.dot import dot_words
from blockmatch.kernels.core.jit import lean_kernel
from blockmatch.kernels.core.simd import I16, I32, Code, Memory, Value, vector_code
from blockmatch.kernels.core.variant import Variant
from blockmatch.kernels.pruned.projection import GROUP, TILE, Projection, to_word, word_at

SUMS_ACROSS = 4


@vector_code
def _sum_down(
    code: Code, variant: Variant, plane: Memory, at: Value, stride: Value, sums: Memory, x: Value
) -> None:
    rows = [plane.load(at + stride * row + x, 16) for row in range(variant.size // SUMS_ACROSS)]
    widened = [row.to(I16 if variant.bits == 8 else I32) for row in rows]
    sums.store(x, sum(widened[1:], widened[0]).to(I32))


@vector_code
def _sum_across(
    code: Code,
    variant: Variant,
    sums: Memory,
    x: Value,
    centre: Value,
    factor: Value,
    words: Memory,
    to: Value,
) -> None:
    side = variant.size // SUMS_ACROSS
    start = code.zeros(I32, TILE) - centre * (side * side)
    first, second = (sum((sums.load(x + left + i, TILE) for i in range(side)), start) for left in (0, side))
    words.store(to + x, to_word(first, second, factor))


@lean_kernel
def project_sums(
    variant: Variant,
    plane: np.ndarray,
    stride: int,
    origin: int,
    projection: Projection,
    groups: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Fill in what the listed (row, col) groups read. `sums` is a row of scratch.

    One plane of sums serves all 16 coordinates, each at its own offset, so groups overlap a little.
    """
    side, first = variant.size // SUMS_ACROSS, 0
    corner = origin - projection.lead * (stride + 1)
    for last in range(len(groups)):
        row, col = groups[last, 0], groups[last, 1]
        if last + 1 < len(groups) and groups[last + 1, 0] == row and groups[last + 1, 1] == col + 1:
            continue  # neighbours are done together
        left, right = groups[first, 1] * GROUP, min((col + 1) * GROUP, projection.tile_cols * TILE) + 2 * side
        for v in range(row * GROUP, min((row + 1) * GROUP, projection.tile_rows * TILE) + 3 * side):
            for x in range(left, right + 2 * side + TILE, 16):
                _sum_down(variant, plane, corner + v * stride, stride, sums, x)
            for x in range(left, right, TILE):
                _sum_across(
                    variant,
                    sums,
                    x,
                    projection.centre,
                    projection.factor,
                    projection.words,
                    v * projection.row_pitch,
                )
        first = last + 1


@vector_code
def _rotate_row(
    code: Code,
    sums: Memory,
    at: Value,
    offsets: Memory,
    weights: Memory,
    pair: Value,
    factor: Value,
    words: Memory,
    to: Value,
) -> None:
    count = SUMS_ACROSS**2 // 2
    rows = [sums.load(at + offsets.item(each), TILE).view(I16) for each in range(count)]
    totals = [code.zeros(I32, TILE)] * 2
    for dim in range(2):
        for each, row in enumerate(rows):
            weight = weights.load((pair * 2 + dim) * count + each, 1).pick([0] * TILE)
            totals[dim] += dot_words(row, weight.view(I16))
    words.store(to, to_word(totals[0], totals[1], factor))


@lean_kernel
def rotate_sums(sums: Projection, weights: np.ndarray, factor: float, rotated: Projection) -> None:
    """Each new coordinate is a weighted total of the 16 sums. `weights` is int32, flat (coordinate, pair)."""
    for top in range(0, sums.tile_rows * TILE, TILE):
        for u in range(0, sums.tile_cols * TILE, TILE):
            for pair in range(len(rotated.pair_offsets)):
                for v in range(top, top + TILE):
                    at, to = word_at(sums, u, v), word_at(rotated, u, v) + rotated.pair_offsets[pair]
                    _rotate_row(sums.words, at, sums.pair_offsets, weights, pair, factor, rotated.words, to)
