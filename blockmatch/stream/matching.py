"""The third stage: turning each frame's task into steps, by searching. `replay.py` is the other way."""

import itertools
import math
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol

from blockmatch.errors import SettingsError
from blockmatch.io.frame import Frame
from blockmatch.kernels.core.clock import work_clock
from blockmatch.methods import OwnMethod
from blockmatch.motion.forecast import carry_on
from blockmatch.search.capacity import bytes_per_frame, frames_at_once
from blockmatch.search.job import Context
from blockmatch.search.stages import find_field, is_trained, train_model
from blockmatch.settings import Settings
from blockmatch.stream.reading import Origin
from blockmatch.stream.references import LONG_TERM_FRAMES, BufferedFrame, ReferencePlan, Task, plan_tasks
from blockmatch.stream.step import Step
from blockmatch.util.memory import usable_cores

_WORTH_REPEATING = 0.25  # seconds
_warmed_up: set[tuple[Settings, tuple[int, ...], int]] = set()
_DECODED_PLANES = 4  # a stored frame's luma, and its picture in full colour


class Matcher(Protocol):
    compared: Sequence[Settings]

    def tasks(self, frames: Iterable[Frame], origin: Origin) -> Iterator[Task]: ...

    def steps(self, task: Task, cancelled: threading.Event | None) -> tuple[Step, ...]:
        """A step for each of `compared`. It is called on any thread."""


class Search:
    """One or more settings, which must choose references alike.

    `scratch_per_pixel` counts the bytes that whatever finishes a frame will need.
    """

    def __init__(self, *compared: Settings, model: Any = None, scratch_per_pixel: int = 0) -> None:
        if model is not None and not is_trained(compared[0]):
            raise SettingsError(f"the {compared[0].method} method takes no model")
        self.compared: Sequence[Settings] = compared
        self.training_seconds = [0.0] * len(compared)
        self._models, self._scratch_per_pixel = [model, *[None] * (len(compared) - 1)], scratch_per_pixel

    def tasks(self, frames: Iterable[Frame], origin: Origin) -> Iterator[Task]:
        settings, fixed = self.compared[0], None
        segments = itertools.groupby(frames, lambda frame: (frame.luma.shape, frame.bit_depth))
        for number, ((shape, depth), segment) in enumerate(segments):
            at_once = self._frames_at_once(shape, depth)
            opening = next(segment)
            if number == 0:
                self._train(opening, origin)
                if settings.fixed_frame is not None:
                    fixed = BufferedFrame(origin.frame_at(settings.fixed_frame, opening))
            for task in plan_tasks(itertools.chain([opening], segment), settings, fixed):
                yield task._replace(segment=number, at_once=at_once)

    def steps(self, task: Task, cancelled: threading.Event | None) -> tuple[Step, ...]:
        # They take turns at going first, which finds the frames out of the cache.
        way = -1 if task.current.frame.index % 2 else 1
        steps = [self._step(task, number, cancelled) for number in range(len(self.compared))[::way]]
        return tuple(steps[::way])

    def _step(self, task: Task, number: int, cancelled: threading.Event | None) -> Step:
        """A process's first search pays for imports, tables and fresh memory, so a short one is repeated."""
        settings, frame = self.compared[number], task.current.frame
        if (key := (settings, frame.luma.shape, frame.bit_depth)) not in _warmed_up and not isinstance(
            settings.method, OwnMethod
        ):
            afresh = [BufferedFrame(each.frame) for each in (task.current, *task.references)]
            step = self._search(task._replace(current=afresh[0], references=afresh[1:]), number, cancelled)
            _warmed_up.add(key)
            if step.seconds > _WORTH_REPEATING:
                return step
            del afresh, step
        return self._search(task, number, cancelled)

    def _search(self, task: Task, number: int, cancelled: threading.Event | None) -> Step:
        settings, context = self.compared[number], Context(1, self._models[number], cancelled)
        current, *references = (
            each.prepared(settings.finest, number) for each in (task.current, *task.references)
        )
        started = work_clock()
        if settings.forecast:
            field = carry_on(find_field(references[0], references[1:], settings, context))
            del references[1:]
        else:
            field = find_field(current, references, settings, context, task.previous)
        return Step.of(task, references, field, work_clock() - started)

    def _train(self, first: Frame, origin: Origin) -> None:
        for number, settings in enumerate(self.compared):
            if self._models[number] is None and is_trained(settings):
                # The whole clip's first frame, so that every range of frames gets the same model.
                teacher = BufferedFrame(origin.frame_at(0, first) if origin.can_reopen else first)
                started = work_clock()
                self._models[number] = train_model(teacher.prepared(settings.finest), settings)
                self.training_seconds[number] = work_clock() - started

    def _frames_at_once(self, shape: tuple[int, int], depth: int) -> int:
        settings = self.compared[0]
        held = ReferencePlan.of(settings).listed
        if settings.long_term:
            stored = LONG_TERM_FRAMES * _DECODED_PLANES * math.prod(shape)
            held += math.ceil(stored / bytes_per_frame(settings, *shape, 8))
        return frames_at_once(
            self.compared, shape, depth, held, settings.threads or usable_cores(), self._scratch_per_pixel
        )
