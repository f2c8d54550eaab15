"""Bounding boxes over projected positions, and distances from a query to boxes and to positions.

A node holds the boxes of 8x8 children as words, shaped (pair, low or high, 64). The first nodes are the
groups, whose children are tiles; the rest are regions, whose children are groups. Distances are
squared for SSD and absolute for SAD, and fit uint32 by the choice of the projection's factor.
"""

import numpy as np

from blockmatch.kernels.core.dot import dot_words
from blockmatch.kernels.core.jit import inlined, lean_kernel
from blockmatch.kernels.core.simd import I16, I32, Code, Memory, Value, Variable, join, vector_code
from blockmatch.kernels.core.variant import Variant
from blockmatch.kernels.pruned.projection import CELLS, TILE, Projection

PAIR_LENGTH = 2 * CELLS
HALF = CELLS // 2


@inlined
def parents(count: int) -> int:
    return (count + TILE - 1) >> 3


@inlined
def node_at(projection: Projection, is_region: bool, row: int, col: int) -> int:
    rows, cols = parents(projection.tile_rows), parents(projection.tile_cols)
    node = rows * cols + row * parents(cols) + col if is_region else row * cols + col
    return node * len(projection.pair_offsets) * PAIR_LENGTH


@vector_code
def _enclose(
    code: Code, source: Memory, lows: Value, highs: Value, pitch: Value, boxes: Memory, to: Value
) -> None:
    """Store the box of 8x8 words."""
    low, high = source.load(lows, TILE).view(I16), source.load(highs, TILE).view(I16)
    for row in range(1, TILE):
        low = low.op("smin", source.load(lows + pitch * row, TILE).view(I16))
        high = high.op("smax", source.load(highs + pitch * row, TILE).view(I16))
    # Complementing the highs lets one run of minima finish both.
    both = join([low, high ^ -1]).view(I32)
    for width in (4, 2, 1):
        left, right = (
            both.pick(half * 2 * width + skip + i for half in range(2) for i in range(width))
            for skip in (0, width)
        )
        both = left.view(I16).op("smin", right.view(I16)).view(I32)
    boxes.store(to, both.pick([0]))
    boxes.store(to + CELLS, both.pick([1]) ^ -1)


@lean_kernel
def box_groups(projection: Projection, groups: np.ndarray, boxes: np.ndarray) -> None:
    """Box the listed (row, col) groups and their tiles."""
    for group in range(len(groups)):
        group_row, group_col = groups[group, 0], groups[group, 1]
        node = node_at(projection, False, group_row, group_col)
        for cell in range(CELLS):
            # Tiles past the edge repeat the last one, which leaves the group's own box tight.
            row = min(group_row * TILE + (cell >> 3), projection.tile_rows - 1)
            col = min(group_col * TILE + (cell & 7), projection.tile_cols - 1)
            for pair in range(len(projection.pair_offsets)):
                at = row * projection.tile_down + col * projection.tile_across + projection.pair_offsets[pair]
                _enclose(
                    projection.words, at, at, projection.row_pitch, boxes, node + pair * PAIR_LENGTH + cell
                )
        place = (
            node_at(projection, True, group_row >> 3, group_col >> 3)
            + (group_row & 7) * TILE
            + (group_col & 7)
        )
        for pair in range(len(projection.pair_offsets)):
            lows = node + pair * PAIR_LENGTH
            _enclose(boxes, lows, lows + CELLS, TILE, boxes, place + pair * PAIR_LENGTH)


def _length(variant: Variant, gap: Value) -> Value:
    return dot_words(gap, gap) if variant.cost == "ssd" else dot_words(abs(gap), gap.like(1))


def _within(totals: list[Variable], limit: Value, distances: Memory, to: Value | int) -> Value:
    found = join([total.value for total in totals])
    distances.store(to, found)
    return found.at_most(limit).bit_mask()


@vector_code
def _half_of_boxes(
    code: Code, variant: Variant, boxes: Memory, node: Value, half: Value,
    query: Memory, pairs: Value, limit: Value, distances: Memory,
) -> Value:  # fmt: skip
    total = Variable(code.zeros(I32, HALF))
    with code.loop(pairs, unroll=1) as pair:
        point = query.load(pair, 1).pick([0] * HALF).view(I16)
        low, high = (
            boxes.load(node + pair * PAIR_LENGTH + half + side, HALF).view(I16) for side in (0, CELLS)
        )
        total.value += _length(variant, point.op("smax", low).op("smin", high).op("ssub.sat", point))
    return _within([total], limit, distances, half) << half


@inlined
def near_boxes(
    variant: Variant,
    boxes: np.ndarray,
    node: int,
    wanted: int,
    query: np.ndarray,
    pairs: int,
    limit: int,
    distances: np.ndarray,
) -> int:
    """The bits of `wanted` whose boxes lie within `limit` of the query. Stores their distances."""
    near = 0
    for half in range(0, CELLS, HALF):
        if (wanted >> half) & 0xFFFFFFFF:
            near |= _half_of_boxes(variant, boxes, node, half, query, pairs, limit, distances)
    return near & wanted


@vector_code
def near_positions(
    code: Code, variant: Variant, words: Memory, tile: Value, pitch: Value, pair_offsets: Memory,
    query: Memory, pairs: Value, limit: Value, distances: Memory,
) -> Value:  # fmt: skip
    """A bit for each position of a tile that lies within `limit` of the query. Stores their distances."""
    totals = [Variable(code.zeros(I32, TILE)) for _ in range(TILE)]
    with code.loop(pairs, unroll=1) as pair:
        point, at = query.load(pair, 1).pick([0] * TILE).view(I16), tile + pair_offsets.item(pair)
        for row, total in enumerate(totals):
            total.value += _length(
                variant, point.op("ssub.sat", words.load(at + pitch * row, TILE).view(I16))
            )
    # Most tiles hold nothing, and one comparison of the minima shows it.
    nearest, found = totals[0].value, Variable(code.integer(0))
    for total in totals[1:]:
        nearest = nearest.op("umin", total.value)
    with code.builder.if_then(code.integer(1).at_most(nearest.at_most(limit).bit_mask()).raw):
        found.value = _within(totals, limit, distances, 0)
    return found.value
