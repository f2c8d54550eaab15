"""Choosing each frame's references: the stage before the search."""

import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from blockmatch.errors import InputError
from blockmatch.io.frame import Frame
from blockmatch.search.capacity import bytes_per_frame
from blockmatch.search.prepared import PreparedFrame
from blockmatch.settings import Settings

LONG_TERM_FRAMES = 16
_DECODED_PLANES = 4  # a stored frame's luma, and its picture in full colour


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
    """The memory that references take at most, counted in frames that are prepared and indexed."""
    if not settings.long_term:
        return settings.refs * (2 if settings.direction == "both" else 1)
    side = 1024  # the ratio hardly varies with the size
    stored = LONG_TERM_FRAMES * _DECODED_PLANES * side**2 / bytes_per_frame(settings, side, side, 8)
    return settings.refs + 1 + math.ceil(stored)


def plan_tasks(frames: Iterable[Held], settings: Settings, fixed: Held | None) -> Iterator[Task]:
    """The tasks of one segment, in which all frames have the same size and depth."""
    if fixed is not None:
        return _against_fixed(frames, fixed)
    if settings.long_term:
        return _with_long_term(frames, settings)
    before = 2 if settings.forecast else 0 if settings.direction == "next" else settings.refs
    after = 0 if settings.direction == "previous" else settings.refs
    tasks = _against_neighbours(frames, before, after, 2 if settings.forecast else min(before, 1))
    if settings.forecast:  # one frame's motion cannot be carried across a loss
        return (task for task in tasks if task.current.frame.index - task.references[1].frame.index == 2)
    return tasks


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


def _with_long_term(frames: Iterable[Held], settings: Settings) -> Iterator[Task]:
    """The previous frames, and then the most similar of the stored frames before those."""
    from blockmatch.search.long_term import SceneStore

    store: SceneStore[Frame] = SceneStore(LONG_TERM_FRAMES, settings.seed)
    past: deque[Held] = deque()
    signatures: deque[np.ndarray] = deque()  # of the current frame and `past`
    recalled: list[Held] = []
    for current in frames:
        signatures.appendleft(store.sign(current.frame.luma))
        if len(past) > settings.refs:
            recalled.append(past.pop())
            store.add(recalled[-1].frame, signatures.pop(), signatures[-1])
            frame = store.most_like(signatures[0])
            # The store holds bare frames, so only these two still have their indexes.
            recalled = [held for held in recalled if held.frame is frame] or [_held_like(current, frame)]
        if past:
            yield Task(current, [*past, *recalled])
        past.appendleft(current)


def _held_like(other: Held, frame: Frame) -> Held:
    return Held(frame, [PreparedFrame(frame.luma, frame.bit_depth, each.block) for each in other.prepared])
