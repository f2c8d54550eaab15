"""Gathering each block's best few matches, around its own vector and its neighbours'."""

import numpy as np

from blockmatch.kernels.block.cost import STAGED_LENGTH
from blockmatch.kernels.block.window import (
    COST,
    DX,
    DY,
    Pair,
    Window,
    cost_at,
    in_window,
    open_window,
    phase_address,
    vector_near,
)
from blockmatch.kernels.core.jit import helper, inlined, lean_kernel
from blockmatch.kernels.core.simd import stack_array
from blockmatch.kernels.core.variant import Variant

REFERENCE = 3  # an entry of a pool is a match, and then its reference
_SPREAD = 2  # pixels around the block's own vector


@inlined
def _offer(window: Window, pool: np.ndarray, reference: int, dx: int, dy: int) -> int:
    """Replace the costliest entry but the first, if this is better. Returns the comparisons."""
    if not in_window(window, dx, dy):
        return 0
    worst = 1
    for slot in range(len(pool)):
        if (pool[slot, DX] == dx) & (pool[slot, DY] == dy) & (pool[slot, REFERENCE] == reference):
            return 0
        if slot > 1 and pool[slot, COST] > pool[worst, COST]:
            worst = slot
    cost = cost_at(window, dx, dy)
    if cost < pool[worst, COST]:
        pool[worst, DX], pool[worst, DY], pool[worst, COST], pool[worst, REFERENCE] = dx, dy, cost, reference
    return 1


@helper
def _copy_block(
    samples: np.ndarray, at: int, stride: int, size: int, left: int, top: int, out: np.ndarray
) -> None:
    for y in range(top, size):
        row, to = samples[at + y * stride + left :], out[y * size + left :]
        for x in range(size - left):
            to[x] = row[x]


@lean_kernel
def fill_pools(
    variant: Variant, pair: Pair, reference: int, starts: np.ndarray, blocks: np.ndarray,
    pools: np.ndarray, atoms: np.ndarray, targets: np.ndarray,
) -> int:  # fmt: skip
    """Offer the numbered `blocks` this reference's matches near `starts`. Returns the comparisons.

    The pixels of each entry go to `atoms`, and the block's own to `targets`. A block matched flush with the
    frame's edge predicts only its far part, so the rest of both is left as it was: zero.
    """
    staged, size, pixel = stack_array(STAGED_LENGTH, np.int16), variant.size, 1 << variant.fraction_bits
    comparisons = 0
    for number in range(len(blocks)):
        row, col = divmod(blocks[number], starts.shape[1])
        window, pool = open_window(variant, pair, staged, row, col), pools[number]
        dx, dy = vector_near(starts, row, col)
        comparisons += _offer(window, pool, reference, 0, 0)
        for down in range(-_SPREAD, _SPREAD + 1):
            for across in range(-_SPREAD, _SPREAD + 1):
                comparisons += _offer(window, pool, reference, dx + across * pixel, dy + down * pixel)
                theirs = vector_near(starts, row + down, col + across)
                comparisons += _offer(window, pool, reference, theirs[0], theirs[1])
        left, top = col * pair.spacing - window.x, row * pair.spacing - window.y
        _copy_block(
            pair.current, window.y * pair.width + window.x, pair.width, size, left, top, targets[number]
        )
        for slot in range(len(pool)):
            if pool[slot, REFERENCE] == reference:
                at = pair.origin + window.y * pair.stride + window.x
                at += phase_address(
                    variant.fraction_bits, pair.phase_length, pair.stride, pool[slot, DX], pool[slot, DY]
                )
                _copy_block(pair.reference, at, pair.stride, size, left, top, atoms[number, slot])
    return comparisons
