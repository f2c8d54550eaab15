"""Projections of every position of a reference frame, and the one with arbitrary weights that SRS uses.

Coordinates are int16, two to an int32 word. Positions form tiles of 8x8, and tiles form groups of 8x8.
"""

from typing import NamedTuple

import numpy as np

from blockmatch.kernels.block.window import Window
from blockmatch.kernels.core.dot import add_byte_dot, dot_bytes, dot_words, target_cpu
from blockmatch.kernels.core.jit import inlined, lean_kernel
from blockmatch.kernels.core.simd import (
    F32,
    I8,
    I16,
    I32,
    Code,
    Memory,
    Value,
    Variable,
    join,
    stack_array,
    vector_code,
)
from blockmatch.kernels.core.variant import Variant
from blockmatch.methods import MAX_STRIDE

TILE = 8
CELLS = TILE * TILE
GROUP = TILE * TILE  # a group's side, in positions
RUN = 16  # rows whose byte products are added in 16 bits; the weights are scaled so that they fit
_PACKED_LENGTH = 32 * (64 + (TILE + 1) * MAX_STRIDE) * TILE


class Projection(NamedTuple):
    """Coordinate k of a block is round(factor * weights[k] . (block - centre)).

    Position (u, v) is the block whose corner is at pixel (u - lead, v - lead) * stride. Its pair p is the
    word at `word_at(u, v) + pair_offsets[p]`.
    """

    words: np.ndarray
    pair_offsets: np.ndarray
    tile_down: int
    tile_across: int
    row_pitch: int
    tile_rows: int
    tile_cols: int
    lead: int
    weights: np.ndarray  # int16, flat (dims, size, size rounded up to 16)
    centre: int
    factor: float
    places: np.ndarray  # if regrouped, the true v << 16 | u of the position stored at v * GROUP + u
    stride: int = 1


@inlined
def word_at(projection: Projection, u: int, v: int) -> int:
    tile = (v >> 3) * projection.tile_down + (u >> 3) * projection.tile_across
    return tile + (v & 7) * projection.row_pitch + (u & 7)


def to_word(first: Value, second: Value, factor: Value) -> Value:
    def rounded(total: Value) -> Value:
        return (total.to(F32) * factor + 32768.5).to(I32) - 32768  # lifted above 0, where truncation floors

    return (rounded(first) & 0xFFFF) | (rounded(second) << 16)


@vector_code
def _project_block(
    code: Code, variant: Variant, frame: Memory, at: Value, stride: Value,
    weights: Memory, centre: Value, factor: Value, query: Memory, pair: Value,
) -> None:  # fmt: skip
    pitch = -(-variant.size // 16) * 16
    totals = [Variable(code.zeros(I32, 8)) for _ in range(2)]
    with code.loop(variant.size) as row:
        for x in range(0, variant.size, 16):
            width = min(16, variant.size - x)
            pixels = frame.load(at + stride * row + x, width).pick(min(i, width - 1) for i in range(16))
            for dim, total in enumerate(totals):
                row_weights = weights.load(((pair * 2 + dim) * variant.size + row) * pitch + x, 16)
                total.value += dot_words(pixels.to(I16) - centre, row_weights)
    first, second = (total.value.reduce("add").splat(1) for total in totals)
    query.store(pair, to_word(first, second, factor))


@inlined
def project_query(window: Window, projection: Projection, query: np.ndarray, right: int, down: int) -> None:
    """Project the block, or the pixels that lie a little to its `right` and `down`."""
    frame, width = window.pair.current, window.pair.width
    at, weights, centre = (window.y + down) * width + window.x + right, projection.weights, projection.centre
    for pair in range(len(projection.pair_offsets)):
        _project_block(window.variant, frame, at, width, weights, centre, projection.factor, query, pair)


def _samples_per_word(variant: Variant) -> int:
    return 4 if variant.bits == 8 else 2


def _packed_at(variant: Variant, column: Value | int, row: Value, skipped: Value | int = 0) -> Value:
    """Rows a stride apart lie together, so a vector can span rows of positions. `skipped` counts those."""
    stride = variant.stride
    line, lines = row // stride, -(-variant.size // stride) + TILE
    return ((row - line * stride + column * stride) * lines + line + skipped) * TILE


@vector_code
def _pack_tile(
    code: Code, variant: Variant, plane: Memory, at: Value, pitch: Value, rows: Value, centre: Value,
    packed: Memory,
) -> None:  # fmt: skip
    """For each row and word of a block, lay that word of eight neighbouring positions in a vector.

    Only the first `rows` may be read. Positions that need more lie outside the frame.
    """
    group, stride = _samples_per_word(variant), variant.stride
    # Two loads, so that no sample has to cross from one half of the vector to the other.
    half = 1 << (max(4 * group, 3 * stride + group) - 1).bit_length()
    with code.loop(variant.size + (TILE - 1) * stride) as row:
        start = at + pitch * row.at_most(rows - 1).select(row, rows - 1)
        for column in range(-(-variant.size // group)):
            first = start + column * group
            pixels = join([plane.load(first, half), plane.load(first + 4 * stride, half)])
            words = pixels.pick(x // 4 * half + x % 4 * stride + i for x in range(TILE) for i in range(group))
            packed.store(_packed_at(variant, column, row), words if variant.bits == 8 else words - centre)


@vector_code
def _project_tile(
    code: Code, variant: Variant, packed: Memory, weights: Memory, pair: Value,
    first_bias: Value, second_bias: Value, factor: Value, words: Memory, to: Value,
) -> None:  # fmt: skip
    """Eight accumulators: four vectors of positions times the pair's two coordinates."""
    cpu = target_cpu()
    lanes = 16 if cpu.x86_bits == 512 else 8
    columns, sample = -(-variant.size // _samples_per_word(variant)), I8 if variant.bits == 8 else I16
    in_16_bits = variant.bits == 8 and not cpu.has_byte_dot

    def step(total: Value, pixels: Value, weight: Value) -> Value:
        if in_16_bits:
            return total + dot_bytes(pixels, weight)
        return add_byte_dot(total, pixels, weight) if variant.bits == 8 else total + dot_words(pixels, weight)

    def add_run(totals: list[Variable], column: Value, top: Value, rows: range) -> None:
        sums = [Variable(code.zeros(I16, 2 * lanes)) for _ in totals] if in_16_bits else totals
        with code.loop(len(rows), unroll=4) as turn:
            row = turn + rows.start
            for dim in range(2):
                weight = weights.load(((pair * columns + column) * variant.size + row) * 2 + dim, 1)
                for vector in range(4):
                    pixels = packed.load(_packed_at(variant, column, row, top) + vector * lanes, lanes)
                    total = sums[vector * 2 + dim]
                    total.value = step(
                        total.value, pixels.view(sample), weight.pick([0] * lanes).view(sample)
                    )
        for total, partial in zip(totals, sums, strict=True) if in_16_bits else ():
            total.value += dot_words(partial.value, partial.value.like(1))

    with code.loop(CELLS // (4 * lanes), unroll=1) as half:
        totals = [Variable(code.zeros(I32, lanes) + bias) for bias in (first_bias, second_bias) * 4]
        with code.loop(columns, unroll=1) as column:
            for first in range(0, variant.size, RUN):
                add_run(totals, column, half * 4, range(first, min(first + RUN, variant.size)))
        for vector in range(4):
            word = to_word(totals[2 * vector].value, totals[2 * vector + 1].value, factor)
            words.store(to + (half * 4 + vector) * lanes, word)


@lean_kernel
def project_groups(
    variant: Variant, plane: np.ndarray, stride: int, origin: int, projection: Projection,
    word_weights: np.ndarray, biases: np.ndarray, groups: np.ndarray,
) -> None:  # fmt: skip
    """Project the tiles of the listed (row, col) groups.

    `word_weights` is int32, flat (pair, word of a row, row, coordinate). Bytes are multiplied as they are,
    and `biases` takes the centre off afterwards.
    """
    packed = stack_array(_PACKED_LENGTH, np.int32)
    lead, side = projection.lead * projection.stride, TILE * projection.stride
    last_row = len(plane) // stride - origin // stride - 2  # a row short, for reads that run into the next
    for group in range(len(groups)):
        top, left = groups[group, 0] * TILE, groups[group, 1] * TILE
        for row in range(top, min(top + TILE, projection.tile_rows)):
            for col in range(left, min(left + TILE, projection.tile_cols)):
                x, y = col * side - lead, row * side - lead
                _pack_tile(
                    variant,
                    plane,
                    origin + y * stride + x,
                    stride,
                    last_row - y + 1,
                    projection.centre,
                    packed,
                )
                tile = row * projection.tile_down + col * projection.tile_across
                for pair in range(len(projection.pair_offsets)):
                    _project_tile(
                        variant, packed, word_weights, pair, biases[2 * pair], biases[2 * pair + 1],
                        projection.factor, projection.words, tile + projection.pair_offsets[pair],
                    )  # fmt: skip
