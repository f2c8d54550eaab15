"""The second stage: choosing each frame's references."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from blockmatch.errors import InputError
from blockmatch.io.frame import Frame
from blockmatch.search.prepared import PreparedFrame
from blockmatch.settings import Settings

LONG_TERM_FRAMES = 16


class ReferencePlan(NamedTuple):
    """How many frames a frame's prediction uses."""

    before: int
    after: int
    fewest_before: int
    listed: int  # the most references that its field can name, a long-term one included

    @classmethod
    def of(cls, *compared: Settings) -> "ReferencePlan":
        """For several settings, the most that any of them uses."""
        plans = []
        for each in compared:
            before = 0 if each.direction == "next" else each.refs
            after = 0 if each.direction == "previous" else each.refs
            usual = before, after, min(before, 1), before + after + each.long_term
            plans.append((2, 0, 2, 1) if each.forecast else usual)
        return cls(*map(max, zip(*plans, strict=True)))

    @property
    def frames_needed(self) -> int:
        """The fewest frames from which one can be predicted."""
        return self.fewest_before + 1 + min(self.after, 1)


class BufferedFrame:
    """A frame that is kept for reference, with what searches have derived from it."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self._prepared: dict[int, PreparedFrame] = {}

    def prepared(self, block: int, user: int = 0) -> PreparedFrame:
        """Each `user` gets its own, so that searches which are compared each pay for their own work."""
        frame = self.frame
        return self._prepared.get(user) or self._prepared.setdefault(
            user, PreparedFrame(frame.luma, frame.bit_depth, block, frame.mask)
        )


class Task(NamedTuple):
    """Every frame has one. A frame that cannot be predicted, such as the first, has no references."""

    current: BufferedFrame
    references: list[BufferedFrame]  # nearest first; for a forecast, the last two frames
    previous: int | None = None  # with direction `both`: how many of the references are previous frames
    segment: int = 0
    at_once: int = 1  # how many tasks like it may run together


def plan_tasks(frames: Iterable[Frame], settings: Settings, fixed: BufferedFrame | None) -> Iterator[Task]:
    """The tasks of one segment."""
    buffered = map(BufferedFrame, frames)
    if fixed is not None:
        return _against_fixed(buffered, fixed)
    return (
        _with_long_term(buffered, settings) if settings.long_term else _against_neighbours(buffered, settings)
    )


def _against_fixed(frames: Iterable[BufferedFrame], fixed: BufferedFrame) -> Iterator[Task]:
    for current in frames:
        frame, anchor = current.frame, fixed.frame
        if (frame.luma.shape, frame.bit_depth) != (anchor.luma.shape, anchor.bit_depth):
            raise InputError(
                f"frame {frame.index} differs in size or depth from the fixed frame {anchor.index}"
            )
        yield Task(current, [] if frame.index == anchor.index else [fixed])


def _against_neighbours(frames: Iterator[BufferedFrame], settings: Settings) -> Iterator[Task]:
    plan = ReferencePlan.of(settings)
    past: deque[BufferedFrame] = deque(maxlen=plan.before)
    ahead = deque(itertools.islice(frames, plan.after))
    while True:
        ahead.extend(itertools.islice(frames, 1))
        if not ahead:
            return
        current = ahead.popleft()
        can_predict = len(past) >= plan.fewest_before and len(ahead) >= min(plan.after, 1)
        if can_predict and settings.forecast:  # one frame's motion cannot be carried across a loss
            can_predict = current.frame.index - past[1].frame.index == 2 * current.frame.every
        yield Task(current, [*past, *ahead] if can_predict else [], len(past) if past and ahead else None)
        past.appendleft(current)


def _with_long_term(frames: Iterable[BufferedFrame], settings: Settings) -> Iterator[Task]:
    """The previous frames, and then the most similar of the stored frames before those."""
    from blockmatch.search.long_term import SceneStore

    store: SceneStore[Frame] = SceneStore(LONG_TERM_FRAMES, settings.seed)
    past: deque[BufferedFrame] = deque()
    signatures: deque[np.ndarray] = deque()  # of the current frame and `past`
    recalled: list[BufferedFrame] = []
    for current in frames:
        signatures.appendleft(store.sign(current.frame.luma))
        if len(past) > settings.refs:
            recalled.append(past.pop())
            store.add(recalled[-1].frame, signatures.pop(), signatures[-1])
            frame = store.most_like(signatures[0])
            # The store holds bare frames, so only these two still have their indexes.
            recalled = [each for each in recalled if each.frame is frame] or [BufferedFrame(frame)]
        yield Task(current, [*past, *recalled])
        past.appendleft(current)
