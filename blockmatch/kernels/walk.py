"""The skeleton of every local search: propose candidates, score the new ones, move to the best.

Proposing and scoring are apart so that neither has an unpredictable branch.
"""

from typing import NamedTuple

import numpy as np

from blockmatch.kernels.jit import inlined
from blockmatch.kernels.site import NO_COST, Match, Site, better_of, cost_at, in_window, vector_near

CROSS = np.array([(0, -1), (-1, 0), (1, 0), (0, 1)])
CORNERS = np.array([(-1, -1), (1, -1), (-1, 1), (1, 1)])
SQUARE = np.concatenate([CROSS, CORNERS])

NO_MATCH = Match(2**20, 0, NO_COST)  # outside every window

PULL_BITS = 4
_SEEN = 32 * 32
QUEUE_LENGTH = 32  # at most this many proposals, less one, may wait to be scored
TRAIL_LENGTH = _SEEN + 2 * QUEUE_LENGTH


class Pull(NamedTuple):
    """A penalty on the distance from four vectors, which a walker adds to every cost."""

    weight: int  # in 1 / 2**PULL_BITS of a unit of cost, per step of distance
    vectors: tuple[tuple[int, int], ...]


class Walker(NamedTuple):
    """A search in progress. `trail` holds the vectors seen lately, then those waiting to be scored."""

    site: Site
    trail: np.ndarray
    stamp: int
    waiting: int
    scored: int
    best: Match
    pull: Pull | None


@inlined
def penalty(pull: Pull | None, dx: int, dy: int) -> int:
    if pull is None:
        return 0
    distance = 0
    for x, y in pull.vectors:
        distance += abs(dx - x) + abs(dy - y)
    return (distance * pull.weight) >> PULL_BITS


@inlined
def clear_trail(trail: np.ndarray) -> None:
    """Once for each pass over the frame: within a pass, stamps tell the blocks apart."""
    for slot in range(_SEEN):
        trail[slot] = -1


@inlined
def _visit(trail: np.ndarray, stamp: int, dx: int, dy: int) -> bool:
    """Mark a vector, and say whether it is new. The slot holds its low five bits and the mark the rest."""
    slot = (dy & 31) << 5 | (dx & 31)
    mark = stamp + ((dy >> 5) << 20) + (dx >> 5)
    is_new = trail[slot] != mark
    trail[slot] = mark
    return is_new


@inlined
def start_walk(site: Site, trail: np.ndarray, block_number: int, best: Match, pull: Pull | None) -> Walker:
    """`best` is a match scored earlier, or NO_MATCH."""
    stamp = (block_number + 1) << 40
    _visit(trail, stamp, best.dx, best.dy)
    return Walker(site, trail, stamp, 0, 0, best, pull)


@inlined
def with_best(walker: Walker, best: Match) -> Walker:
    return Walker(walker.site, walker.trail, walker.stamp, walker.waiting, walker.scored, best, walker.pull)


@inlined
def propose(walker: Walker, dx: int, dy: int) -> Walker:
    site, trail, stamp, waiting, scored, best, pull = walker
    slot = np.uint64(_SEEN + 2 * waiting)
    trail[slot], trail[slot + np.uint64(1)] = dx, dy
    wanted = _visit(trail, stamp, dx, dy) & in_window(site, dx, dy)
    return Walker(site, trail, stamp, waiting + wanted, scored, best, pull)


@inlined
def propose_around(walker: Walker, dx: int, dy: int, pattern: np.ndarray, scale: int) -> Walker:
    for point in range(len(pattern)):
        walker = propose(walker, dx + pattern[point, 0] * scale, dy + pattern[point, 1] * scale)
    return walker


@inlined
def propose_neighbour(walker: Walker, matches: np.ndarray, row: int, col: int) -> Walker:
    dx, dy = vector_near(matches, row, col)
    return propose(walker, dx, dy)


@inlined
def score(walker: Walker) -> Walker:
    site, trail, stamp, waiting, scored, best, pull = walker
    for slot in range(_SEEN, _SEEN + 2 * waiting, 2):
        dx, dy = trail[np.uint64(slot)], trail[np.uint64(slot + 1)]
        best = better_of(best, dx, dy, cost_at(site, dx, dy) + penalty(pull, dx, dy))
    return Walker(site, trail, stamp, 0, scored + waiting, best, pull)


@inlined
def descend(walker: Walker, pattern: np.ndarray, scale: int) -> Walker:
    """Repeat a pattern around the best match until its centre wins."""
    while walker.best.cost > 0:
        centre = walker.best
        walker = score(propose_around(walker, centre.dx, centre.dy, pattern, scale))
        if (walker.best.dx == centre.dx) & (walker.best.dy == centre.dy):
            break
    return walker
