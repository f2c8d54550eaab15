"""Choosing each frame's references: the stage before the search."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from blockmatch.errors import InputError
from blockmatch.io.frame import Frame
from blockmatch.search.prepared import PreparedFrame
from blockmatch.settings import Settings


@dataclass(frozen=True, eq=False)
class Held:
    """A frame in use, prepared apart for each of the compared settings so that each pays for its own work."""

    frame: Frame
    prepared: list[PreparedFrame]


class Task(NamedTuple):
    current: Held
    references: list[Held]  # nearest first; for a forecast, the last two frames
    previous: int | None = None  # with direction `both`: how many of the references are previous frames


def frames_needed(settings: Settings) -> int:
    """The fewest frames from which one can be predicted."""
    return 3 if settings.forecast or settings.direction == "both" else 2


def most_references(settings: Settings) -> int:
    return settings.refs * (2 if settings.direction == "both" else 1) + settings.long_term


def plan_tasks(frames: Iterable[Held], settings: Settings, fixed: Held | None) -> Iterator[Task]:
    """The tasks of one segment, in which all frames have the same size and depth."""
    if fixed is not None:
        return _against_fixed(frames, fixed)
    before = 2 if settings.forecast else 0 if settings.direction == "next" else settings.refs
    after = 0 if settings.direction == "previous" else settings.refs
    return _against_neighbours(frames, before, after, 2 if settings.forecast else min(before, 1))


def _against_fixed(frames: Iterable[Held], fixed: Held) -> Iterator[Task]:
    for held in frames:
        frame, anchor = held.frame, fixed.frame
        if (frame.luma.shape, frame.bit_depth) != (anchor.luma.shape, anchor.bit_depth):
            raise InputError(
                f"frame {frame.index} differs in size or depth from the fixed frame {anchor.index}"
            )
        if frame.index != anchor.index:
            yield Task(held, [fixed])


def _against_neighbours(
    frames: Iterable[Held], before: int, after: int, fewest_before: int
) -> Iterator[Task]:
    remaining = iter(frames)
    past: deque[Held] = deque(maxlen=before)
    ahead: deque[Held] = deque()
    while True:
        ahead.extend(itertools.islice(remaining, after + 1 - len(ahead)))
        if len(ahead) <= min(after, 1):
            return
        current = ahead.popleft()
        if len(past) >= fewest_before:
            yield Task(current, [*past, *ahead], len(past) if before and after else None)
        past.appendleft(current)
