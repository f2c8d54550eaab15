"""One block's search for the lowest price: its cost, plus a weight for each bit of its vector.

A block is a square of cells, cut short by the frame's edge, and its cost is the sum of theirs.
"""

from typing import NamedTuple

import numpy as np

from blockmatch.kernels.block.cost import block_cost, stage_block
from blockmatch.kernels.block.window import Pair, block_start, offset_range, phase_address
from blockmatch.kernels.core.jit import inlined
from blockmatch.kernels.core.variant import Variant
from blockmatch.kernels.search.bits import golomb_bits

PRICE_BITS = 16  # prices count in 1 / 2**PRICE_BITS of a unit of cost
STAGED_CELLS = 256 * 4 * 16  # of int16 scratch: the most is for 4x4 cells, whose rows are padded
SEEN = 32 * 32
SEEN_LENGTH = SEEN + 1


class Market(NamedTuple):
    """What all the blocks of a frame share."""

    cell: Variant
    tile: Variant  # a square of cells that is quicker to compare at once
    pair: Pair
    references: tuple[np.ndarray, ...]  # each laid out like the pair's
    weight: int  # the price of a bit
    staged: np.ndarray
    seen: np.ndarray  # the candidates scored lately, and then how many there have been


class Block(NamedTuple):
    x: int
    y: int
    across: int  # in tiles if it is tiled, or else in cells
    down: int
    is_tiled: bool
    left: int  # the least and greatest dx and dy, in sub-pixel steps
    right: int
    top: int
    bottom: int
    predicted_dx: int
    predicted_dy: int
    stamp: int


class Offer(NamedTuple):
    dx: int
    dy: int
    reference: int
    price: int


@inlined
def _staged_at(variant: Variant, block: Block, row: int, col: int) -> np.uint64:
    return np.uint64((row * block.across + col) * variant.size * ((variant.size + 15) & -16))


@inlined
def _stage(variant: Variant, market: Market, block: Block) -> None:
    pair, size = market.pair, variant.size
    for row in range(block.down):
        y = min(block.y + row * size, pair.height - size)
        for col in range(block.across):
            at = y * pair.width + min(block.x + col * size, pair.width - size)
            stage_block(
                variant, market.staged[_staged_at(variant, block, row, col) :], pair.current, at, pair.width
            )


@inlined
def open_block(
    market: Market, row: int, col: int, span: int, predicted: tuple[int, int], number: int
) -> Block:
    """Stage a block of `span` cells a side, until the next one opens. No two may share a `number`."""
    pair, cell, tile, fine = market.pair, market.cell.size, market.tile.size, market.cell.fraction_bits
    x, y = block_start(col, pair.spacing, cell, pair.width), block_start(row, pair.spacing, cell, pair.height)
    width = min(span * cell, pair.width - x) if x == col * pair.spacing else cell
    height = min(span * cell, pair.height - y) if y == row * pair.spacing else cell
    left, right = offset_range(x, width, pair.width, pair.radius)
    top, bottom = offset_range(y, height, pair.height, pair.radius)
    is_tiled = (width % tile == 0) & (height % tile == 0)
    across, down = (width // tile, height // tile) if is_tiled else (-(-width // cell), -(-height // cell))
    block = Block(
        x, y, across, down, is_tiled, left << fine, right << fine, top << fine, bottom << fine,
        predicted[0], predicted[1], number << 36,
    )  # fmt: skip
    if is_tiled:
        _stage(market.tile, market, block)
    else:
        _stage(market.cell, market, block)
    return block


@inlined
def _summed_cost(variant: Variant, market: Market, block: Block, offer: Offer, limit: int) -> int:
    pair, size, fine = market.pair, variant.size, variant.fraction_bits
    low, planes, total = (1 << fine) - 1, market.references[offer.reference], 0
    origin = pair.origin + phase_address(fine, pair.phase_length, 0, offer.dx & low, offer.dy & low)
    for row in range(block.down):
        # Past the filter's reach every place reads the same, so the margin need only suit one part.
        y = min(block.y + row * size, pair.height - size) + (offer.dy >> fine)
        line = origin + max(-size - 3, min(y, pair.height + 2)) * pair.stride
        for col in range(block.across):
            x = min(block.x + col * size, pair.width - size) + (offer.dx >> fine)
            at = line + max(-size - 3, min(x, pair.width + 2))
            staged = market.staged[_staged_at(variant, block, row, col) :]
            total += block_cost(variant, staged, planes, at, pair.stride)
        if total > limit:
            break
    return total


@inlined
def cost_of(market: Market, block: Block, offer: Offer, limit: int) -> int:
    """The block's cost, or some part of it that is above `limit`."""
    if block.is_tiled:
        return _summed_cost(market.tile, market, block, offer, limit)
    return _summed_cost(market.cell, market, block, offer, limit)


@inlined
def price_of_bits(market: Market, block: Block, dx: int, dy: int) -> int:
    return market.weight * (golomb_bits(dx - block.predicted_dx) + golomb_bits(dy - block.predicted_dy))


@inlined
def cheaper_of(market: Market, block: Block, best: Offer, dx: int, dy: int, reference: int) -> Offer:
    """`best`, unless this candidate is new, lies in the window and has a lower price."""
    slot = np.uint64((dx + 32 * dy) & (SEEN - 1))
    mark, charge = block.stamp + (reference << 31) + (dy << 16) + dx, price_of_bits(market, block, dx, dy)
    is_inside = (dx >= block.left) & (dx <= block.right) & (dy >= block.top) & (dy <= block.bottom)
    if (market.seen[slot] == mark) | (charge >= best.price) | (not is_inside):
        return best
    market.seen[slot] = mark
    market.seen[SEEN] += 1
    cost = cost_of(market, block, Offer(dx, dy, reference, 0), (best.price - charge) >> PRICE_BITS)
    price = (cost << PRICE_BITS) + charge
    return Offer(dx, dy, reference, price) if price < best.price else best


@inlined
def cheapest_around(market: Market, block: Block, best: Offer, pattern: np.ndarray, scale: int) -> Offer:
    dx, dy, reference, _ = best
    for point in range(len(pattern)):
        best = cheaper_of(
            market, block, best, dx + pattern[point, 0] * scale, dy + pattern[point, 1] * scale, reference
        )
    return best


@inlined
def cheapest_of_all(market: Market, block: Block, best: Offer, least_cost: int, references: int) -> Offer:
    """Every whole-pixel vector whose bits leave it a chance, given that none costs under `least_cost`."""
    step, floor = 1 << market.cell.fraction_bits, least_cost << PRICE_BITS
    for dy in range(block.top, block.bottom + 1, step):
        spare_bits = (best.price - floor) // market.weight - golomb_bits(dy - block.predicted_dy)
        if spare_bits > 0:
            reach = (1 << min(20, (spare_bits - 1) // 2)) - 1
            left, right = (
                max(block.left, block.predicted_dx - reach),
                min(block.right, block.predicted_dx + reach),
            )
            for reference in range(references):
                for dx in range(-(-left & -step), right + 1, step):
                    best = cheaper_of(market, block, best, dx, dy, reference)
    return best
