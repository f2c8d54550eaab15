"""Choosing vectors and splits by price, in coding order, so that each block knows its vector's predictor."""

from typing import NamedTuple

import numpy as np

from blockmatch.kernels.block.walk import CORNERS, CROSS
from blockmatch.kernels.block.window import COST, DX, DY, NO_COST, Pair
from blockmatch.kernels.core.jit import inlined, lean_kernel
from blockmatch.kernels.core.simd import stack_array
from blockmatch.kernels.core.variant import Variant
from blockmatch.kernels.search.bits import median_predictor, third_neighbour
from blockmatch.kernels.search.priced import (
    SEEN,
    SEEN_LENGTH,
    STAGED_CELLS,
    Block,
    Market,
    Offer,
    cheaper_of,
    cheapest_around,
    cheapest_of_all,
    cost_of,
    open_block,
)

# In bits, the price above which a block earns each step. A cheaper one has too little to gain.
_DESCEND, _STRIDE, _SPLIT = 8, 20, 20

# For each block being split, the stack holds its offer, its price whole, and that of its parts so far.
_WHOLE, _PARTS, _LEVEL = 3, 4, 5
_STACK_LENGTH = 4 * _LEVEL


class Cells(NamedTuple):
    matches: np.ndarray
    references: np.ndarray


class Rules(NamedTuple):
    root: int  # the side of the largest block, in cells
    weight: int  # the price of a bit
    naming: int  # the price of naming a block's reference
    scanned: int  # how many references the smallest blocks scan; 0 unless the seeds are the true minima


@inlined
def _offer_at(cells: Cells, row: int, col: int, shift: int) -> Offer:
    """That of the nearest cell inside the grid."""
    rows, cols = cells.references.shape
    y, x = np.uint64(max(0, min(row, rows - 1))), np.uint64(max(0, min(col, cols - 1)))
    dx, dy = cells.matches[y, x, DX] << shift, cells.matches[y, x, DY] << shift
    return Offer(dx, dy, int(np.int64(cells.references[y, x])), 0)


@inlined
def _descend(market: Market, block: Block, best: Offer) -> Offer:
    """A costly block begins in half pixels, and tries the corners before it rests."""
    is_costly = best.price > _STRIDE * market.weight
    step = 2 if is_costly and market.cell.fraction_bits == 2 else 1
    while step:
        before, best = best.price, cheapest_around(market, block, best, CROSS, step)
        if best.price == before and step == 1 and is_costly:
            best = cheapest_around(market, block, best, CORNERS, 1)
        step -= best.price == before
    return best


@inlined
def _search(
    market: Market, rules: Rules, seeds: Cells, found: Cells, row: int, col: int, span: int, parent: Offer,
    number: int,
) -> Offer:  # fmt: skip
    fine = market.cell.fraction_bits
    third = third_neighbour(row, col, span, rules.root, found.references.shape[1])
    dx = median_predictor(found.matches, row, col, third, DX)
    dy = median_predictor(found.matches, row, col, third, DY)
    block = open_block(market, row, col, span, (dx, dy), number)
    # Moved into the window, so that one candidate always counts.
    inherited = max(block.left, min(parent.dx, block.right)), max(block.top, min(parent.dy, block.bottom))
    best = Offer(0, 0, 0, NO_COST)
    for each in (
        Offer(dx, dy, parent.reference, 0),
        Offer(inherited[0], inherited[1], parent.reference, 0),
        _offer_at(found, row, col - 1, 0),
        _offer_at(found, row - 1, col, 0),
        _offer_at(found, row - 1, third, 0),
        _offer_at(seeds, row + span // 2, col + span // 2, fine),
        _offer_at(seeds, row + span // 4, col + span // 4, fine),
    ):
        best = cheaper_of(market, block, best, each.dx, each.dy, each.reference)
    if span == 1 and rules.scanned:
        best = cheapest_of_all(market, block, best, seeds.matches[row, col, COST], rules.scanned)
    return _descend(market, block, best) if best.price > _DESCEND * market.weight else best


@inlined
def _fill(found: Cells, sizes: np.ndarray, row: int, col: int, span: int, size: int, offer: Offer) -> None:
    for y in range(np.uint64(row), np.uint64(min(row + span, sizes.shape[0]))):
        for x in range(np.uint64(col), np.uint64(min(col + span, sizes.shape[1]))):
            found.matches[y, x, DX], found.matches[y, x, DY] = offer.dx, offer.dy
            found.references[y, x], sizes[y, x] = offer.reference, span * size


@inlined
def _stacked(stack: np.ndarray, at: int) -> Offer:
    return Offer(stack[at], stack[at + 1], stack[at + 2], 0) if at >= 0 else Offer(0, 0, 0, 0)


@inlined
def _split_root(
    market: Market, rules: Rules, seeds: Cells, found: Cells, sizes: np.ndarray, row: int, col: int,
    stack: np.ndarray,
) -> None:  # fmt: skip
    """Depth first: a block's parts are given up as soon as they are no cheaper than the whole."""
    (rows, cols), span, at, size = sizes.shape, rules.root, -_LEVEL, market.cell.size
    while True:
        price = 0
        if row < rows and col < cols:
            number = (row * cols + col) * _LEVEL + at // _LEVEL + 2
            best = _search(market, rules, seeds, found, row, col, span, _stacked(stack, at), number)
            price = best.price + rules.naming + rules.weight * (span > 1)
            if span > 1 and best.price > _SPLIT * rules.weight:
                span, at = span // 2, at + _LEVEL
                stack[at], stack[at + 1], stack[at + 2] = best.dx, best.dy, best.reference
                stack[at + _WHOLE], stack[at + _PARTS] = price, rules.weight
                continue
            _fill(found, sizes, row, col, span, size, best)
        while True:
            if at < 0:
                return
            stack[at + _PARTS] += price
            price = min(stack[at + _WHOLE], stack[at + _PARTS])
            stays_whole, is_last_part = price == stack[at + _WHOLE], row & col & span
            if not (stays_whole or is_last_part):
                row, col = row + (col & span), col ^ span
                break
            row, col, span = row & ~span, col & ~span, 2 * span
            if stays_whole:
                _fill(found, sizes, row, col, span, size, _stacked(stack, at))
            at -= _LEVEL


@lean_kernel
def partition(
    cell: Variant, tile: Variant, pair: Pair, references: tuple[np.ndarray, ...], rules: Rules, seeds: Cells,
    found: Cells, sizes: np.ndarray,
) -> int:  # fmt: skip
    """From whole-pixel `seeds`, fill `sizes` and `found`, which starts at zero and counts in sub-pixel steps.

    Returns the comparisons.
    """
    seen, stack = stack_array(SEEN_LENGTH, np.int64), stack_array(_STACK_LENGTH, np.int64)
    market = Market(cell, tile, pair, references, rules.weight, stack_array(STAGED_CELLS, np.int16), seen)
    for slot in range(SEEN_LENGTH):
        seen[slot] = 0
    rows, cols = sizes.shape
    for top in range(0, rows, rules.root):
        for left in range(0, cols, rules.root):
            _split_root(market, rules, seeds, found, sizes, top, left, stack)
            for row in range(top, min(top + rules.root, rows)):
                for col in range(left, min(left + rules.root, cols)):
                    alone = open_block(market, row, col, 1, (0, 0), 0)
                    found.matches[row, col, COST] = cost_of(
                        market, alone, _offer_at(found, row, col, 0), NO_COST
                    )
    return seen[SEEN] + sizes.size
