"""One block's search: its window of candidates, their costs and the tie rule. Every search builds on this."""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from blockmatch.costs import COSTS
from blockmatch.kernels.block import robust
from blockmatch.kernels.block.cost import block_cost, stage_block
from blockmatch.kernels.core.jit import INLINED, inlined, lean_kernel
from blockmatch.kernels.core.simd import Code, Memory, Value, stack_array, vector_code
from blockmatch.kernels.core.variant import Variant

NO_COST = 2**62
DX, DY, COST = range(3)  # the last axis of a `matches` array, which is int64 (rows, cols, 3)

_ROBUST = {
    "fractional": robust.fractional_distance,
    "median": robust.median_distance,
    "dtw": robust.dtw_distance,
}
_ROBUST_SCRATCH = robust.scratch_size(64, 64)


class Pair(NamedTuple):
    """A frame and one reference, both flat.

    The reference is padded, and holds a plane per sub-pixel phase.
    """

    current: np.ndarray
    reference: np.ndarray
    width: int
    height: int
    stride: int  # of the reference
    origin: int  # where pixel (0, 0) lies in the reference
    phase_length: int
    spacing: int  # between blocks
    radius: int


class Window(NamedTuple):
    """A block, staged for comparing, and its search window."""

    variant: Variant
    pair: Pair
    staged: np.ndarray
    x: int
    y: int
    left: int  # the least and greatest dx and dy, in the variant's steps
    right: int
    top: int
    bottom: int


class Match(NamedTuple):
    dx: int
    dy: int
    cost: int


@inlined
def block_start(index: int, spacing: int, size: int, extent: int) -> int:
    """A block that would stick out is matched flush with the frame's edge."""
    return min(index * spacing, extent - size)


@inlined
def offset_range(start: int, size: int, extent: int, radius: int) -> tuple[int, int]:
    """Blocks wholly past the border repeat the last one that touches it, and would lose the tie to it."""
    return max(-radius, 1 - size - start), min(radius, extent - 1 - start)


@vector_code
def prefetch(code: Code, frame: Memory, at: Value) -> None:
    frame.prefetch(at)


@vector_code
def _prefetch_share(code: Code, variant: Variant, frame: Memory, at: Value) -> None:
    line = 64 if variant.bits == 8 else 32
    for offset in range(0, variant.size**2, line):
        frame.prefetch(at + offset)


@inlined
def prefetch_next_row(window: Window) -> None:
    """A row of blocks reads more streams than the CPU follows, so each fetches its share of the next."""
    variant, pair = window.variant, window.pair
    below, along = window.y + variant.size, window.x * pair.spacing
    _prefetch_share(variant, pair.current, below * pair.width + along)
    _prefetch_share(variant, pair.reference, pair.origin + below * pair.stride + along + (along >> 3))


@inlined
def prefetch_phases(window: Window, col: int) -> None:
    """The same for the sub-pixel planes, which the blocks of a row take in turn."""
    variant, pair = window.variant, window.pair
    phase = col & ((1 << 2 * variant.fraction_bits) - 1)
    at = pair.origin + phase * pair.phase_length + (window.y + variant.size + 2) * pair.stride
    share = pair.spacing * pair.spacing << 2 * variant.fraction_bits
    first = at + (col >> 2 * variant.fraction_bits) * share
    for offset in range(0, min(share, 1024), 64):
        prefetch(pair.reference, first + offset)


@inlined
def open_window(variant: Variant, pair: Pair, staged: np.ndarray, row: int, col: int) -> Window:
    """`staged` is int16 scratch of STAGED_LENGTH, which the window uses until the next one opens."""
    x = block_start(col, pair.spacing, variant.size, pair.width)
    y = block_start(row, pair.spacing, variant.size, pair.height)
    left, right = offset_range(x, variant.size, pair.width, pair.radius)
    top, bottom = offset_range(y, variant.size, pair.height, pair.radius)
    stage_block(variant, staged, pair.current, y * pair.width + x, pair.width)
    fine = variant.fraction_bits
    return Window(variant, pair, staged, x, y, left << fine, right << fine, top << fine, bottom << fine)


def _cost_at_address(variant: Variant, window: Window, at: int) -> int:
    raise TypeError("only kernels can call this")


@overload(_cost_at_address, strict=False, jit_options=INLINED)
def _choose_cost(variant: Any, window: Any, at: Any) -> Any:
    name = variant.constant.cost
    if not COSTS[name].is_robust:
        return lambda variant, window, at: block_cost(
            variant, window.staged, window.pair.reference, at, window.pair.stride
        )
    distance, unit = _ROBUST[name], COSTS[name].unit

    def robust_cost(variant: Any, window: Any, at: Any) -> Any:
        pair, scratch = window.pair, stack_array(_ROBUST_SCRATCH, np.float64)
        here, size = window.y * pair.width + window.x, variant.size
        found = distance(pair.current, here, pair.width, pair.reference, at, pair.stride, size, size, scratch)
        return np.int64(found * unit + 0.5)

    return robust_cost


@inlined
def phase_address(fraction_bits: int, phase_length: int, stride: int, x: int, y: int) -> int:
    """Where the sample at (x, y), in sub-pixel steps, lies from the origin."""
    low = (1 << fraction_bits) - 1
    phase = ((y & low) << fraction_bits) | (x & low)
    return phase * phase_length + (y >> fraction_bits) * stride + (x >> fraction_bits)


@inlined
def cost_at(window: Window, dx: int, dy: int) -> int:
    pair = window.pair
    offset = phase_address(window.variant.fraction_bits, pair.phase_length, pair.stride, dx, dy)
    return _cost_at_address(window.variant, window, pair.origin + window.y * pair.stride + window.x + offset)


@inlined
def in_window(window: Window, dx: int, dy: int) -> bool:
    return (dx >= window.left) & (dx <= window.right) & (dy >= window.top) & (dy <= window.bottom)


@inlined
def nearest_inside(window: Window, dx: int, dy: int) -> tuple[int, int]:
    return max(window.left, min(dx, window.right)), max(window.top, min(dy, window.bottom))


@inlined
def better_of(best: Match, dx: int, dy: int, cost: int) -> Match:
    """The tie rule: lower cost, then shorter vector, then smaller dy, then smaller dx."""
    if cost != best.cost:
        return Match(dx, dy, cost) if cost < best.cost else best
    length, best_length = dx * dx + dy * dy, best.dx * best.dx + best.dy * best.dy
    wins = length < best_length if length != best_length else dy < best.dy if dy != best.dy else dx < best.dx
    return Match(dx, dy, cost) if wins else best


@inlined
def stored_match(matches: np.ndarray, row: int, col: int) -> Match:
    return Match(matches[row, col, DX], matches[row, col, DY], matches[row, col, COST])


@inlined
def store_match(matches: np.ndarray, row: int, col: int, match: Match) -> None:
    matches[row, col, DX], matches[row, col, DY], matches[row, col, COST] = match


@inlined
def mean_cost(matches: np.ndarray) -> float:
    rows, cols, _ = matches.shape
    total = 0.0
    for row in range(rows):
        row_total = 0
        for col in range(cols):
            row_total += matches[row, col, COST]
        total += row_total
    return total / (rows * cols)


@inlined
def vector_near(matches: np.ndarray, row: int, col: int) -> tuple[int, int]:
    """The vector of the block at (row, col), or of the nearest block inside the grid."""
    rows, cols, _ = matches.shape
    inside = np.uint64(max(0, min(row, rows - 1))), np.uint64(max(0, min(col, cols - 1)))
    return matches[inside[0], inside[1], DX], matches[inside[0], inside[1], DY]


@lean_kernel
def split_matches(matches: np.ndarray, subpel: int, vectors: np.ndarray, costs: np.ndarray) -> None:
    """NumPy is slow to copy along an axis of two."""
    scale = np.float32(1 / subpel)
    for row in range(matches.shape[0]):
        for col in range(matches.shape[1]):
            dx, dy, costs[row, col] = stored_match(matches, row, col)
            vectors[row, col, 0], vectors[row, col, 1] = np.float32(dx) * scale, np.float32(dy) * scale
