"""The engine behind SRS and exact search: skip what is far in the projection, and verify the rest.

The two differ in the projection and in the `Rule`.
"""

import math
from typing import NamedTuple

import numpy as np

from blockmatch.kernels.block.cost import STAGED_LENGTH
from blockmatch.kernels.block.walk import descend_from
from blockmatch.kernels.block.window import (
    Match,
    Pair,
    Window,
    better_of,
    block_start,
    cost_at,
    offset_range,
    open_window,
    store_match,
    stored_match,
)
from blockmatch.kernels.core.internals import leading_zeros, trailing_zeros
from blockmatch.kernels.core.jit import inlined, lean_kernel
from blockmatch.kernels.core.simd import stack_array
from blockmatch.kernels.core.variant import Variant
from blockmatch.kernels.pruned.boxes import near_boxes, near_positions, node_at
from blockmatch.kernels.pruned.keys import keep_smallest, sort_keys
from blockmatch.kernels.pruned.projection import CELLS, GROUP, TILE, Projection, project_query, word_at
from blockmatch.kernels.pruned.srs_rule import projected_limit
from blockmatch.kernels.search.full import scan_rectangle

MAX_PAIRS = 128
FARTHEST = 2**32 - 1
_FIRST_ORDERED_BATCH = 16
NUMBER_BITS = 30
_BAND = 6
_NO_KEY = 2**62


class Rule(NamedTuple):
    theta: float  # as in `projected_limit`
    gain: float  # projected distance per unit of cost
    slack: float  # the most that rounding the coordinates can add to the root of a projected distance
    budget: int = 0  # verify only this many, the nearest in projection; 0 for no limit
    seeks_ties: bool = False  # go on at cost 0, for a shorter vector
    is_ordered: bool = False  # verify strictly by projected distance
    polishes: bool = False  # descend from an improved match
    patience: int = 0  # if set, give a block up after so many comparisons; finished blocks' bounds become -1

    def keys_length(self) -> int:
        return 2 * (self.budget + CELLS)


class Area(NamedTuple):
    """Inclusive ranges of positions."""

    left: int
    right: int
    top: int
    bottom: int


class Search(NamedTuple):
    window: Window
    projection: Projection
    boxes: np.ndarray
    rule: Rule
    area: Area
    bound: int
    query: np.ndarray
    keys: np.ndarray
    row_bits: int  # a stored position's number is v << row_bits | u


@inlined
def row_bits_of(projection: Projection) -> int:
    return 64 - leading_zeros(projection.tile_cols * TILE - 1)


@inlined
def _is_settled(rule: Rule, best: Match, bound: int) -> bool:
    return bound < 0 or (best.cost == 0 and not (rule.seeks_ties and (best.dx | best.dy) != 0))


@lean_kernel
def mark_groups(
    size: int,
    pair: Pair,
    lead: int,
    rule: Rule,
    bounds: np.ndarray,
    matches: np.ndarray,
    needed: np.ndarray,
) -> int:
    """Flag the groups that some unsettled block can reach, and count those blocks."""
    unsettled = 0
    for row in range(matches.shape[0]):
        y = block_start(row, pair.spacing, size, pair.height)
        top, bottom = offset_range(y, size, pair.height, pair.radius)
        marked = 0
        for col in range(matches.shape[1]):
            if not _is_settled(rule, stored_match(matches, row, col), bounds[row, col]):
                x = block_start(col, pair.spacing, size, pair.width)
                left, right = offset_range(x, size, pair.width, pair.radius)
                end = (x + lead + right) // GROUP + 1
                for group_col in range(max(marked, (x + lead + left) // GROUP), end):
                    for group_row in range((y + lead + top) // GROUP, (y + lead + bottom) // GROUP + 1):
                        needed[group_row, group_col] = True
                marked, unsettled = end, unsettled + 1
    return unsettled


@inlined
def _limit(search: Search, best: Match) -> int:
    """The greatest projected distance still worth verifying, or -1."""
    rule, worst = search.rule, min(best.cost, search.bound)
    limit = projected_limit(rule.theta, worst + 0.5 * (rule.seeks_ties or worst < best.cost))
    if limit < 0:
        return -1
    return int(min((math.sqrt(limit * rule.gain) + rule.slack) ** 2, FARTHEST))


@inlined
def _cells_in(area: Area, scale: int, row: int, col: int) -> int:
    """A bit for each of a node's 8x8 children, each 2**scale positions wide, that touches the area."""
    left, right = max(0, (area.left >> scale) - col * TILE), min(7, (area.right >> scale) - col * TILE)
    top, bottom = max(0, (area.top >> scale) - row * TILE), min(7, (area.bottom >> scale) - row * TILE)
    across = (2 << right) - (1 << left)
    return across * ((0x0101010101010101 >> 8 * (7 - bottom + top)) << 8 * top)


@inlined
def _lowest_bit(bits: int) -> tuple[int, int]:
    """Its place, and the bits without it."""
    return trailing_zeros(bits) & 63, bits & (bits - 1)


@inlined
def _position(search: Search, number: int) -> tuple[int, int]:
    if len(search.projection.places):
        place = int(np.int64(search.projection.places[np.uint64(number)]))
        return place & 0xFFFF, place >> 16
    return number & ((1 << search.row_bits) - 1), number >> search.row_bits


@inlined
def vector_of(search: Search, number: int) -> tuple[int, int]:
    (u, v), lead, stride = _position(search, number), search.projection.lead, search.projection.stride
    return (u - lead) * stride - search.window.x, (v - lead) * stride - search.window.y


@inlined
def _is_candidate(search: Search, number: int) -> bool:
    """Regrouped positions come from all over the frame; the others are never visited outside the area."""
    if len(search.projection.places) == 0:
        return True
    (u, v), area = _position(search, number), search.area
    return (u >= area.left) & (u <= area.right) & (v >= area.top) & (v <= area.bottom)


@inlined
def _verify(search: Search, best: Match, limit: int, number: int) -> tuple[Match, int]:
    """Compare a stored position in full; return the best match and the limit after it."""
    dx, dy = vector_of(search, number)
    cost = cost_at(search.window, dx, dy)
    if cost > best.cost:
        return best, limit
    found = better_of(best, dx, dy, cost)
    return found, _limit(search, found) if cost < best.cost else limit


@inlined
def _verify_tile(
    search: Search, best: Match, limit: int, corner: int, cells: int, distances: np.ndarray
) -> tuple[Match, int, int]:
    """Verify a tile's `cells` on sight. Returns the best match, the limit after it, and the comparisons."""
    if cells == -1 and len(search.projection.places) == 0:  # nothing was pruned, as in noise: scan plainly
        dx, dy = vector_of(search, corner)
        best = scan_rectangle(search.window, best, dx, dx + TILE - 1, dy, dy + TILE - 1)
        return best, _limit(search, best), CELLS
    comparisons = 0
    while cells:
        cell, cells = _lowest_bit(cells)
        number = corner + (cell >> 3 << search.row_bits) + (cell & 7)
        if distances[cell] <= limit and _is_candidate(search, number):
            best, limit = _verify(search, best, limit, number)
            comparisons += 1
    return best, limit, comparisons


@inlined
def _gather_tile(
    search: Search, count: int, after: int, corner: int, cells: int, distances: np.ndarray
) -> int:
    """Append the keys of a tile's `cells` that exceed `after`, and return the new count."""
    while cells:
        cell, cells = _lowest_bit(cells)
        number = corner + (cell >> 3 << search.row_bits) + (cell & 7)
        search.keys[np.uint64(count)] = key = np.int64(distances[cell]) << NUMBER_BITS | number
        count += bool(key > after) & _is_candidate(search, number)
    return count


@inlined
def scan_area(search: Search, best: Match, wanted: int, after: int, cap: int) -> tuple[Match, int]:
    """Visit the positions within both the limit and `cap`; return the best match and a count.

    With `wanted` 0, verify each on sight and count them. Otherwise gather into `keys` at least the `wanted`
    nearest whose keys exceed `after`. A key is the projected distance followed by the position's number.
    """
    window, projection, boxes, rule, area, _, query, keys, row_bits = search
    variant, pairs = window.variant, len(projection.pair_offsets)
    if len(projection.places):
        area = Area(0, GROUP - 1, 0, projection.tile_rows * TILE - 1)
    to_boxes, to_positions = stack_array(CELLS, np.uint32), stack_array(CELLS, np.uint32)
    limit, last_key, count = min(cap, _limit(search, best)), _NO_KEY, 0
    is_wide = (area.right - area.left) * (area.bottom - area.top) > (3 * GROUP) ** 2
    for region_row in range(area.top >> 9, (area.bottom >> 9) + 1):
        for region_col in range(area.left >> 9, (area.right >> 9) + 1):
            groups = _cells_in(area, 6, region_row, region_col)
            if is_wide:
                node = node_at(projection, True, region_row, region_col)
                groups = near_boxes(variant, boxes, node, groups, query, pairs, limit, to_boxes)
            while groups:
                group, groups = _lowest_bit(groups)
                row, col = region_row * TILE + (group >> 3), region_col * TILE + (group & 7)
                # Once the numbers pass the last key's, an equal distance loses: flat ground ends here.
                near = min(limit, (last_key - (row << row_bits | col) * GROUP) >> NUMBER_BITS)
                tiles = _cells_in(area, 3, row, col) if near >= 0 else 0
                tiles = near_boxes(
                    variant, boxes, node_at(projection, False, row, col), tiles, query, pairs, near, to_boxes
                )
                while tiles:
                    tile, tiles = _lowest_bit(tiles)
                    u, v = col * GROUP + (tile & 7) * TILE, row * GROUP + (tile & -8)
                    if to_boxes[tile] > near:
                        continue
                    cells = near_positions(
                        variant, projection.words, word_at(projection, u, v), projection.row_pitch,
                        projection.pair_offsets, query, pairs, near, to_positions,
                    )  # fmt: skip
                    if cells == 0:
                        continue
                    cells, corner = cells & _cells_in(area, 0, v >> 3, u >> 3), v << row_bits | u
                    if wanted == 0:
                        best, limit, verified = _verify_tile(search, best, limit, corner, cells, to_positions)
                        count += verified
                    else:
                        count = _gather_tile(search, count, after, corner, cells, to_positions)
                        if count >= 2 * wanted:
                            keep_smallest(keys, count, wanted)
                            count, last_key, limit = (
                                wanted,
                                keys[wanted - 1],
                                keys[wanted - 1] >> NUMBER_BITS,
                            )
                    if limit < 0 or 0 < rule.patience < count:
                        return best, count
                    near = min(limit, (last_key - (v << row_bits)) >> NUMBER_BITS)
    return best, count


@inlined
def _search_block(search: Search, best: Match, cap: int) -> tuple[Match, int, int]:
    """Fetch the candidates nearest in projection, and verify them until the rule or the budget stops it.

    An ordered search mostly stops within a few, so it fetches in growing batches. The first fetch reaches no
    further than `cap`, which saves ranking thousands if the budget runs out within it.
    Returns the best match, the comparisons, and a cap for the next block: FARTHEST if budget is left.
    """
    rule, keys = search.rule, search.keys
    left, after, comparisons = rule.budget, -1, 0
    batch = _FIRST_ORDERED_BATCH if rule.is_ordered else left
    while True:
        wanted = min(left, batch)
        best, count = scan_area(search, best, wanted, after, cap)
        if wanted == 0:
            return best, count, FARTHEST
        if count > wanted:
            keep_smallest(keys, count, wanted)
            count = wanted
        if rule.is_ordered:
            sort_keys(keys, count)
        # Within a batch the order does not matter to the guarantee: whatever is skipped lies past the stop.
        limit = _limit(search, best)
        for place in range(count):
            after = max(after, keys[place])
            if keys[place] >> NUMBER_BITS <= limit:
                best, limit = _verify(search, best, limit, keys[place] & (1 << NUMBER_BITS) - 1)
                comparisons += 1
        left, batch, reached = left - count, 4 * batch, after >> NUMBER_BITS
        if left == 0:
            return best, comparisons, min(reached + reached // 4, FARTHEST - 1)
        if reached > limit or (count < wanted and cap >= limit):
            return best, comparisons, FARTHEST
        cap = FARTHEST


@inlined
def _in_bands(number: int, rows: int, cols: int) -> tuple[int, int]:
    """Go down a few rows before going across, so that more of each window is still in the cache."""
    top = number // (_BAND * cols) * _BAND
    col, row = divmod(number - top * cols, min(_BAND, rows - top))
    return top + row, col


@lean_kernel
def scan_pruned(
    variant: Variant, pair: Pair, projection: Projection, boxes: np.ndarray, rule: Rule, keys: np.ndarray,
    bounds: np.ndarray, matches: np.ndarray, first_block: int, end_block: int,
) -> tuple[int, int]:  # fmt: skip
    """Improve `matches` in place, seeking only costs up to each block's bound.

    `keys` is int64 scratch of `rule.keys_length()`. Returns the comparisons, and the blocks that spent their
    budget.
    """
    staged = stack_array(STAGED_LENGTH, np.int16)
    query, row_bits = stack_array(MAX_PAIRS, np.int32), row_bits_of(projection)
    cap, comparisons, spent = FARTHEST, 0, 0
    for number in range(first_block, end_block):
        row, col = _in_bands(number, matches.shape[0], matches.shape[1])
        start = stored_match(matches, row, col)
        if _is_settled(rule, start, bounds[row, col]):
            continue
        window = open_window(variant, pair, staged, row, col)
        # At cost 0 only a vector that is no longer can win.
        reach = abs(start.dx) + abs(start.dy) if start.cost == 0 else pair.radius
        u, v = window.x + projection.lead, window.y + projection.lead
        left, right = u + max(window.left, -reach), u + min(window.right, reach)
        area = Area(left, right, v + max(window.top, -reach), v + min(window.bottom, reach))
        project_query(window, projection, query, 0, 0)
        search = Search(window, projection, boxes, rule, area, bounds[row, col], query, keys, row_bits)
        best, count, cap = _search_block(search, start, cap)
        if rule.polishes and best.cost < start.cost:
            best, more = descend_from(window, None, best, 0)
            count += more
        if rule.patience and count <= rule.patience and best.cost > 0:
            bounds[row, col] = -1
        store_match(matches, row, col, best)
        comparisons, spent = comparisons + count, spent + (cap < FARTHEST)
    return comparisons, spent
