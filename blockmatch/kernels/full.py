"""The plain exhaustive scan."""

import numpy as np

from blockmatch.kernels.cost import STAGED_LENGTH
from blockmatch.kernels.jit import inlined, lean_kernel
from blockmatch.kernels.kind import Kind
from blockmatch.kernels.simd import stack_array
from blockmatch.kernels.site import Match, Pair, Site, better_of, cost_at, open_site, store_match


@inlined
def scan_rectangle(site: Site, best: Match, left: int, right: int, top: int, bottom: int) -> Match:
    """The best of `best` and every vector in these inclusive ranges."""
    for dy in range(top, bottom + 1):
        for dx in range(left, right + 1):
            cost = cost_at(site, dx, dy)
            if cost <= best.cost:
                best = better_of(best, dx, dy, cost)
    return best


@lean_kernel
def scan_plainly(
    kind: Kind, pair: Pair, searched: np.ndarray, matches: np.ndarray, first_block: int, end_block: int
) -> int:
    """Score every candidate of the `searched` blocks, and (0, 0) for the rest. Returns the comparisons."""
    staged = stack_array(STAGED_LENGTH, np.int16)
    comparisons = 0
    for number in range(first_block, end_block):
        row, col = divmod(number, matches.shape[1])
        site = open_site(kind, pair, staged, row, col)
        best = Match(0, 0, cost_at(site, 0, 0))
        if searched[row, col]:
            best = scan_rectangle(site, best, site.left, site.right, site.top, site.bottom)
            comparisons += (site.bottom - site.top + 1) * (site.right - site.left + 1) - 1
        store_match(matches, row, col, best)
        comparisons += 1
    return comparisons
