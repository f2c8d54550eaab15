"""The classic searches, each a list of moves for the radius at hand."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from blockmatch.kernels.block.walk import CORNERS, CROSS, SQUARE, packed_offsets
from blockmatch.kernels.search.classic import (
    LAST,
    LEFT_SIZED,
    NEIGHBOURS,
    SKIP_IF_FAR,
    SKIP_IF_NEAR,
    SKIP_IF_STILL,
    Program,
    run_program,
)
from blockmatch.search.job import Job

_UNTIL_CENTRE_WINS = 2**30
_NO_POINTS = CROSS[:0]
_DIAMOND = np.concatenate([2 * CROSS, CORNERS])
_HEXAGON = np.array([(-2, 0), (2, 0), (-1, -2), (1, -2), (-1, 2), (1, 2)])
_WIDE_HEXAGON = np.array(
    [(0, -4), (0, 4), *(CORNERS * (2, 3)), *((x, y) for x in (-4, 4) for y in range(-2, 3))]
)


class Move(NamedTuple):
    points: np.ndarray
    repeats: int = 1
    flags: int = 0


def _halving_steps(radius: int) -> list[int]:
    """Half the radius, rounded up, and so on down to 1: 4, 2, 1 for the textbook radius of 7."""
    steps = [(radius + 1) // 2]
    while steps[-1] > 1:
        steps.append((radius - sum(steps) + 1) // 2 or 1)
    return steps


def _three_step(radius: int) -> list[Move]:
    return [Move(SQUARE * step) for step in _halving_steps(radius)]


def _new_three_step(radius: int) -> list[Move]:
    first, *rest = _halving_steps(radius)
    return [
        Move(np.concatenate([SQUARE * first, SQUARE])),
        Move(SQUARE, flags=SKIP_IF_STILL | SKIP_IF_FAR | LAST),
        *(Move(SQUARE * step, flags=SKIP_IF_NEAR) for step in rest),
    ]


def _umh(radius: int) -> list[Move]:
    """Predictors, a cross twice as wide as tall, a 5x5 square, hexagons of every size, then descent."""
    cross = [(sign * x, 0) for x in range(1, radius + 1, 2) for sign in (-1, 1)]
    cross += [(0, sign * y) for y in range(1, radius // 2 + 1, 2) for sign in (-1, 1)]
    return [
        Move(_NO_POINTS, flags=NEIGHBOURS),
        Move(np.reshape(cross, (-1, 2))),
        Move(np.array([(x, y) for y in range(-2, 3) for x in range(-2, 3)])),
        Move(np.concatenate([_NO_POINTS, *(_WIDE_HEXAGON * size for size in range(1, radius // 4 + 1))])),
        Move(_HEXAGON, _UNTIL_CENTRE_WINS),
        Move(CROSS, _UNTIL_CENTRE_WINS),
    ]


SEARCHES: dict[str, Callable[[int], list[Move]]] = {
    "diamond": lambda radius: [Move(_DIAMOND, _UNTIL_CENTRE_WINS), Move(CROSS)],
    "hexagon": lambda radius: [Move(_HEXAGON, _UNTIL_CENTRE_WINS), Move(CROSS)],
    "three-step": _three_step,
    "new-three-step": _new_three_step,
    # Three strides of 2 reach the textbook radius of 7; a larger radius allows more.
    "four-step": lambda radius: [Move(2 * SQUARE, max(1, (radius - 1) // 2)), Move(SQUARE)],
    "log2d": lambda radius: [
        *(Move(CROSS * step, _UNTIL_CENTRE_WINS) for step in _halving_steps(radius) if step > 1),
        Move(SQUARE),
    ],
    "arps": lambda radius: [Move(CROSS, flags=LEFT_SIZED), Move(CROSS, _UNTIL_CENTRE_WINS)],
    "umh": _umh,
}


@functools.lru_cache(maxsize=64)
def _program(method: str, radius: int) -> Program:
    moves = SEARCHES[method](radius)
    ends = np.cumsum([len(move.points) for move in moves])
    table = [
        (end - len(move.points), end, move.repeats, move.flags) for move, end in zip(moves, ends, strict=True)
    ]
    return Program(packed_offsets(np.concatenate([move.points for move in moves])), np.array(table, np.int64))


def search(job: Job) -> np.ndarray:
    matches, pair = job.zero_matches(), job.pair()
    program = _program(job.settings.method, pair.radius)
    job.work.comparisons += run_program(job.variant(), pair, program, job.bounds, matches)
    return matches
