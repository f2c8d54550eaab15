"""The skeleton of every local search: propose candidates, score the new ones, move to the best.

Proposing and scoring are apart so that neither has an unpredictable branch. Waiting vectors are packed
into one integer, which lets a few instructions test both axes at once.
"""

from typing import NamedTuple

import numpy as np

from blockmatch.kernels.block.window import (
    NO_COST,
    Match,
    Window,
    better_of,
    cost_at,
    nearest_inside,
    vector_near,
)
from blockmatch.kernels.core.jit import inlined

CROSS = np.array([(0, -1), (-1, 0), (1, 0), (0, 1)])
CORNERS = np.array([(-1, -1), (1, -1), (-1, 1), (1, 1)])
SQUARE = np.concatenate([CROSS, CORNERS])

NO_MATCH = Match(400_000, 0, NO_COST)  # outside every window, yet it can be packed

PULL_BITS = 4
_LONGEST_STRIDE = 8
_SEEN = 32 * 32
QUEUE_LENGTH = 32  # at most this many proposals, less one, may wait to be scored
TRAIL_LENGTH = _SEEN + QUEUE_LENGTH

_AXIS_BITS = 21
_BIAS = 2**19 + 2**15  # keeps an axis positive, and its bits from 16 up steady around zero
_BORROWS = (1 + 2**_AXIS_BITS) << (_AXIS_BITS - 1)


class Pull(NamedTuple):
    """A penalty on the distance from four vectors, which a walker adds to every cost."""

    weight: int  # in 1 / 2**PULL_BITS of a unit of cost, per step of distance
    vectors: tuple[tuple[int, int], ...]


class Walker(NamedTuple):
    """A search in progress. `trail` holds the vectors seen lately, then those waiting to be scored."""

    window: Window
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


def packed_offsets(pattern: np.ndarray) -> np.ndarray:
    """(n, 2) offsets as `propose_packed` takes them."""
    return (pattern[:, 1].astype(np.int64) << _AXIS_BITS) + pattern[:, 0].astype(np.int64)


@inlined
def _pack(dx: int, dy: int) -> int:
    return (dy << _AXIS_BITS) + dx + (_BIAS + (_BIAS << _AXIS_BITS))


@inlined
def _unpack(vector: int, cost: int) -> Match:
    return Match((vector & (2**_AXIS_BITS - 1)) - _BIAS, (vector >> _AXIS_BITS) - _BIAS, cost)


@inlined
def clear_trail(trail: np.ndarray) -> None:
    """Once for each pass over the frame: within a pass, stamps tell the blocks apart."""
    for slot in range(_SEEN):
        trail[slot] = -1


@inlined
def _visit(trail: np.ndarray, stamp: int, vector: int) -> bool:
    """Mark a vector, and say whether it is new. Its slot is dx + 32 dy, wrapped round."""
    slot = (vector + (vector >> (_AXIS_BITS - 5))) & (_SEEN - 1)
    is_new = trail[slot] != vector + stamp
    trail[slot] = vector + stamp
    return is_new


@inlined
def start_walk(
    window: Window, trail: np.ndarray, block_number: int, best: Match, pull: Pull | None
) -> Walker:
    """`best` is a match scored earlier, or NO_MATCH."""
    stamp = block_number << (2 * _AXIS_BITS)
    _visit(trail, stamp, _pack(best.dx, best.dy))
    return Walker(window, trail, stamp, 0, 0, best, pull)


@inlined
def with_best(walker: Walker, best: Match) -> Walker:
    return Walker(walker.window, walker.trail, walker.stamp, walker.waiting, walker.scored, best, walker.pull)


@inlined
def _enqueue(walker: Walker, vector: int) -> Walker:
    window, trail, stamp, waiting, scored, best, pull = walker
    trail[np.uint64(_SEEN + waiting)] = vector
    outside = (
        (vector - _pack(window.left, window.top)) | (_pack(window.right, window.bottom) - vector)
    ) & _BORROWS
    wanted = _visit(trail, stamp, vector) & (outside == 0)
    return Walker(window, trail, stamp, waiting + wanted, scored, best, pull)


@inlined
def propose(walker: Walker, dx: int, dy: int) -> Walker:
    """Queue a vector, unless it was seen before or lies outside the window."""
    return _enqueue(walker, _pack(dx, dy))


@inlined
def propose_around(walker: Walker, dx: int, dy: int, pattern: np.ndarray, scale: int) -> Walker:
    centre = _pack(dx, dy)
    for point in range(len(pattern)):
        walker = _enqueue(walker, centre + ((pattern[point, 1] << _AXIS_BITS) + pattern[point, 0]) * scale)
    return walker


@inlined
def propose_packed(
    walker: Walker, centre: Match, offsets: np.ndarray, first: int, end: int, scale: int
) -> Walker:
    """`propose_around` for a part of a pattern that is known only at run time."""
    vector = _pack(centre.dx, centre.dy)
    for point in range(np.uint64(first), np.uint64(end)):
        walker = _enqueue(walker, vector + offsets[point] * scale)
    return walker


@inlined
def propose_neighbour(walker: Walker, matches: np.ndarray, row: int, col: int) -> Walker:
    dx, dy = vector_near(matches, row, col)
    return propose(walker, dx, dy)


@inlined
def _better(window: Window, pull: Pull | None, best: Match, dx: int, dy: int) -> Match:
    """Score a vector in the window. Only a tie takes a branch."""
    cost = cost_at(window, dx, dy) + penalty(pull, dx, dy)
    if cost == best.cost:
        return better_of(best, dx, dy, cost)
    wins = (cost - best.cost) >> 63
    return Match(best.dx ^ (best.dx ^ dx) & wins, best.dy ^ (best.dy ^ dy) & wins, min(cost, best.cost))


@inlined
def score(walker: Walker) -> Walker:
    window, trail, stamp, waiting, scored, best, pull = walker
    for slot in range(_SEEN, _SEEN + waiting):
        dx, dy, _ = _unpack(trail[np.uint64(slot)], 0)
        best = _better(window, pull, best, dx, dy)
    return Walker(window, trail, stamp, 0, scored + waiting, best, pull)


@inlined
def _step(window: Window, pull: Pull | None, best: Match, dx: int, dy: int) -> Match:
    dx, dy = nearest_inside(window, dx, dy)
    return _better(window, pull, best, dx, dy)


@inlined
def descend_from(window: Window, pull: Pull | None, best: Match, corners_above: float) -> tuple[Match, int]:
    """Find the way down, follow it in doubling strides, and so on until none is left. Counts its comparisons.

    A match that then costs more than `corners_above` tries the diagonals too. It keeps no trail: loops of a
    known length gain more than the few repeated comparisons cost.
    """
    across, down, tries, scored = 1, 0, 4, 0
    while best.cost > 0:
        centre, is_diagonal = best, across * down != 0
        for turn in range(tries):
            best = _step(window, pull, best, centre.dx + across, centre.dy + down)
            across, down = (down, -across) if turn & 1 else (-across, -down)
        scored += tries
        if best.cost == centre.cost:
            if is_diagonal or best.cost <= corners_above:
                break
            across, down, tries = 1, 1, 4
            continue
        across, down, stride = best.dx - centre.dx, best.dy - centre.dy, 1
        while stride:
            centre, scored = best, scored + 1
            best = _step(window, pull, best, centre.dx + across * stride, centre.dy + down * stride)
            stride = min(2 * stride, _LONGEST_STRIDE) if best.cost < centre.cost else int(stride > 1)
        across, down, tries = (1, 0, 4) if is_diagonal else (down, across, 2)
    return best, scored


@inlined
def descend(walker: Walker, corners_above: float) -> Walker:
    window, trail, stamp, _, scored, best, pull = walker
    best, more = descend_from(window, pull, best, corners_above)
    return Walker(window, trail, stamp, 0, scored + more, best, pull)
