"""The engine behind SRS and exact search: skip what is far in the projection, and verify the rest.

The two differ in the projection and in the `Rule`.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from blockmatch.kernels.boxes import near_boxes, near_positions, node_at
from blockmatch.kernels.cost import STAGED_LENGTH
from blockmatch.kernels.jit import inlined, lean_kernel
from blockmatch.kernels.keys import keep_smallest, sort_keys
from blockmatch.kernels.kind import Kind
from blockmatch.kernels.projection import CELLS, GROUP, TILE, Projection, project_query
from blockmatch.kernels.simd import stack_array
from blockmatch.kernels.site import (
    Match,
    Pair,
    Site,
    better_of,
    block_start,
    cost_at,
    offset_range,
    open_site,
    store_match,
    stored_match,
)
from blockmatch.kernels.srs_rule import projected_limit
from blockmatch.kernels.walk import SQUARE, TRAIL_LENGTH, clear_trail, descend, start_walk

MAX_PAIRS = 128
_FARTHEST = 2**32 - 1
_BATCH = 1024  # the most candidates fetched by one scan of the window
_FIRST_ORDERED_BATCH = 16
_KEYS_LENGTH = 2 * _BATCH + 2 * CELLS
_ID_BITS = 30
_NO_KEY = 2**62


class Rule(NamedTuple):
    theta: float  # as in `projected_limit`
    gain: float  # projected distance per unit of cost
    slack: float  # the most that rounding the coordinates can add to the root of a projected distance
    budget: int  # verify only this many, the nearest in projection; 0 for no limit
    is_exact: bool  # look for ties too, even at cost 0
    is_ordered: bool  # verify strictly by projected distance, and do not polish: SRS as published


class _Window(NamedTuple):
    """Inclusive ranges of positions, and the position of the zero vector."""

    left: int
    right: int
    top: int
    bottom: int
    u: int
    v: int


class _Search(NamedTuple):
    site: Site
    projection: Projection
    boxes: np.ndarray
    rule: Rule
    window: _Window
    ceiling: int
    query: np.ndarray
    keys: np.ndarray


@inlined
def _is_settled(rule: Rule, best: Match, ceiling: int) -> bool:
    return ceiling < 0 or (best.cost == 0 and not (rule.is_exact and (best.dx | best.dy) != 0))


@lean_kernel
def mark_groups(
    size: int,
    pair: Pair,
    lead: int,
    rule: Rule,
    ceilings: np.ndarray,
    matches: np.ndarray,
    needed: np.ndarray,
) -> None:
    """Flag the groups that some unsettled block can reach; only those need projecting."""
    for row in range(matches.shape[0]):
        y = block_start(row, pair.step, size, pair.height)
        top, bottom = offset_range(y, size, pair.height, pair.radius)
        marked = 0
        for col in range(matches.shape[1]):
            if not _is_settled(rule, stored_match(matches, row, col), ceilings[row, col]):
                x = block_start(col, pair.step, size, pair.width)
                left, right = offset_range(x, size, pair.width, pair.radius)
                end = (x + lead + right) // GROUP + 1
                for group_col in range(max(marked, (x + lead + left) // GROUP), end):
                    for group_row in range((y + lead + top) // GROUP, (y + lead + bottom) // GROUP + 1):
                        needed[group_row, group_col] = True
                marked = end


@inlined
def _limit(search: _Search, best: Match) -> int:
    """The greatest projected distance still worth verifying, or -1."""
    rule, worst = search.rule, min(best.cost, search.ceiling)
    limit = projected_limit(rule.theta, worst + 0.5 * (rule.is_exact or worst < best.cost))
    if limit < 0:
        return -1
    return int(min((math.sqrt(limit * rule.gain) + rule.slack) ** 2, _FARTHEST))


@inlined
def _cells_in(window: _Window, scale: int, row: int, col: int) -> int:
    """A bit for each of a node's 8x8 children, each 2**scale positions wide, that touches the window."""
    left, right = max(0, (window.left >> scale) - col * TILE), min(7, (window.right >> scale) - col * TILE)
    top, bottom = max(0, (window.top >> scale) - row * TILE), min(7, (window.bottom >> scale) - row * TILE)
    across = (2 << right) - (1 << left)
    return across * ((0x0101010101010101 >> 8 * (7 - bottom + top)) << 8 * top)


@inlined
def _verify(search: _Search, best: Match, u: int, v: int) -> Match:
    dx, dy = u - search.window.u, v - search.window.v
    cost = cost_at(search.site, dx, dy)
    return better_of(best, dx, dy, cost) if cost <= best.cost else best


@inlined
def _scan(search: _Search, best: Match, wanted: int, after: int) -> tuple[Match, int]:
    """Visit the positions within the limit; return the best match and a count.

    With `wanted` 0, verify each on sight and count them. Otherwise gather into `keys` the `wanted` nearest
    whose keys exceed `after`. A key is the projected distance followed by the position's number.
    """
    site, projection, boxes, _, window, _, query, keys = search
    kind, pairs, numbers_down = site.kind, len(projection.pair_offsets), projection.tile_cols * TILE
    to_groups, to_tiles = stack_array(CELLS, np.uint32), stack_array(CELLS, np.uint32)
    to_positions = stack_array(CELLS, np.uint32)
    limit, last_key, count = _limit(search, best), _NO_KEY, 0
    is_wide = (window.right - window.left) * (window.bottom - window.top) > (3 * GROUP) ** 2
    for region_row in range(window.top >> 9, (window.bottom >> 9) + 1):
        for region_col in range(window.left >> 9, (window.right >> 9) + 1):
            groups = _cells_in(window, 6, region_row, region_col)
            if is_wide:
                node = node_at(projection, True, region_row, region_col)
                groups = near_boxes(kind, boxes, node, groups, query, pairs, limit, to_groups)
            while groups:
                group, groups = np.int64(trailing_zeros(groups)), groups & (groups - 1)
                group_row, group_col = region_row * TILE + (group >> 3), region_col * TILE + (group & 7)
                node, tiles = (
                    node_at(projection, False, group_row, group_col),
                    _cells_in(window, 3, group_row, group_col),
                )
                tiles = near_boxes(kind, boxes, node, tiles, query, pairs, limit, to_tiles)
                while tiles:
                    tile, tiles = np.int64(trailing_zeros(tiles)), tiles & (tiles - 1)
                    row, col = group_row * TILE + (tile >> 3), group_col * TILE + (tile & 7)
                    first_number = (row * numbers_down + col) * TILE
                    tile_limit = min(limit, (last_key - first_number) >> _ID_BITS)
                    if to_tiles[tile] > tile_limit:
                        continue
                    positions = _cells_in(window, 0, row, col) & near_positions(
                        kind, projection.words, row * projection.tile_down + col * projection.tile_across,
                        projection.row_pitch, projection.pair_offsets, query, pairs, tile_limit, to_positions,
                    )  # fmt: skip
                    while positions:
                        cell, positions = np.uint64(trailing_zeros(positions)), positions & (positions - 1)
                        down, across = np.int64(cell) >> 3, np.int64(cell) & 7
                        if wanted:
                            key = (
                                np.int64(to_positions[cell]) << _ID_BITS
                                | first_number + down * numbers_down + across
                            )
                            keys[np.uint64(count)] = key
                            count += key > after
                        elif to_positions[cell] <= limit:
                            found = _verify(search, best, col * TILE + across, row * TILE + down)
                            if found.cost < best.cost:
                                limit = _limit(search, found)
                            best, count = found, count + 1
                            if limit < 0:
                                return best, count
                    if wanted and count >= 2 * wanted:
                        keep_smallest(keys, count, wanted)
                        count, last_key = wanted, keys[wanted - 1]
                        limit = last_key >> _ID_BITS
    return best, count


@inlined
def _search_block(search: _Search, best: Match) -> tuple[Match, int]:
    """Fetch candidates in batches, nearest in projection first, until the rule or the budget stops it."""
    rule, keys, numbers_down = search.rule, search.keys, search.projection.tile_cols * TILE
    left, after, comparisons = rule.budget, -1, 0
    batch = _FIRST_ORDERED_BATCH if rule.is_ordered else _BATCH
    while True:
        wanted = min(left, batch)
        best, count = _scan(search, best, wanted, after)
        if wanted == 0:
            return best, count
        if count > wanted:
            keep_smallest(keys, count, wanted)
            count = wanted
        if rule.is_ordered:
            sort_keys(keys, count)
        # Within a batch the order does not matter to the guarantee: whatever is skipped lies past the stop.
        limit = _limit(search, best)
        for place in range(count):
            after = max(after, keys[place])
            if keys[place] >> _ID_BITS <= limit:
                v, u = divmod(np.uint32(keys[place] & (1 << _ID_BITS) - 1), np.uint32(numbers_down))
                found = _verify(search, best, np.int64(u), np.int64(v))
                if found.cost < best.cost:
                    limit = _limit(search, found)
                best, comparisons = found, comparisons + 1
        left, batch = left - count, min(4 * batch, _BATCH)
        if left == 0 or count < wanted or after >> _ID_BITS > limit:
            return best, comparisons


@lean_kernel
def scan_pruned(
    kind: Kind, pair: Pair, projection: Projection, boxes: np.ndarray, rule: Rule,
    ceilings: np.ndarray, matches: np.ndarray, first_block: int, end_block: int,
) -> int:  # fmt: skip
    """Improve `matches` in place, looking only for costs up to each block's ceiling. Returns the comparisons."""
    staged, trail = stack_array(STAGED_LENGTH, np.int16), stack_array(TRAIL_LENGTH, np.int64)
    query, keys = stack_array(MAX_PAIRS, np.int32), stack_array(_KEYS_LENGTH, np.int64)
    clear_trail(trail)
    comparisons = 0
    for number in range(first_block, end_block):
        row, col = divmod(number, matches.shape[1])
        start = stored_match(matches, row, col)
        if _is_settled(rule, start, ceilings[row, col]):
            continue
        site = open_site(kind, pair, staged, row, col)
        # At cost 0 only a vector that is no longer can win.
        reach = abs(start.dx) + abs(start.dy) if start.cost == 0 else pair.radius
        u, v = site.x + projection.lead, site.y + projection.lead
        window = _Window(
            u + max(site.left, -reach), u + min(site.right, reach),
            v + max(site.top, -reach), v + min(site.bottom, reach), u, v,
        )  # fmt: skip
        project_query(site, projection, query)
        search = _Search(site, projection, boxes, rule, window, ceilings[row, col], query, keys)
        best, count = _search_block(search, start)
        if best.cost < start.cost and not (rule.is_exact or rule.is_ordered):
            walker = descend(start_walk(site, trail, number, best, None), SQUARE, 1)
            best, count = walker.best, count + walker.scored
        store_match(matches, row, col, best)
        comparisons += count
    return comparisons
