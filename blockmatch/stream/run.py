"""Streaming a clip through reference choice, search, compensation and scoring, on threads.

The caller's thread decodes and the workers each take a whole frame, so results never depend on timing.
"""

import functools
import itertools
import os
import threading
import warnings
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from blockmatch.errors import DamageWarning, InputError, SettingsError
from blockmatch.io.clip import open_clip, reading_options
from blockmatch.io.frame import Frame
from blockmatch.kernels.core.clock import work_clock
from blockmatch.motion.compensation import predict_plane
from blockmatch.motion.quality import mean_squared_error
from blockmatch.search.capacity import frames_at_once
from blockmatch.search.job import Context
from blockmatch.search.prepared import PreparedFrame
from blockmatch.search.stages import check_shape, find_field, is_trained, train_model
from blockmatch.settings import Settings, resolve_settings
from blockmatch.stream.references import Held, Task, frames_needed, most_references, plan_tasks
from blockmatch.stream.step import Step

Result = TypeVar("Result")


class Segment(NamedTuple):
    """A stretch of frames with one size and depth."""

    first_frame: int
    width: int
    height: int
    bit_depth: int


class Run:
    """One pass over a clip with one or more settings, which must choose references alike.

    Iterating gives a tuple of steps per predicted frame, one for each of `compared`. Use it in a `with`
    block. `reading` holds the options of `open_clip`.
    """

    def __init__(
        self, source: Any, compared: Sequence[Settings], *, model: Any = None, **reading: Any
    ) -> None:
        self.compared, self._model = tuple(compared), model
        if model is not None and not is_trained(compared[0]):
            raise SettingsError(f"the {compared[0].method} method takes no model")
        self.frames_read = 0
        self.segments: list[Segment] = []
        self.training_seconds = [0.0] * len(compared)
        self._source = source
        self._reading: dict[str, Any] = reading | {"threads": compared[0].threads}
        self._cancelled = threading.Event()
        self._pool = ThreadPoolExecutor(compared[0].thread_count(), "blockmatch")  # starts threads on demand
        self.clip = open_clip(source, **self._reading)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self._cancelled.set()
        self._pool.shutdown(wait=kind is not KeyboardInterrupt, cancel_futures=True)
        self.clip.close()

    def __iter__(self) -> Iterator[tuple[Step, ...]]:
        return self.map(lambda steps: steps)

    @property
    def expected_steps(self) -> int | None:
        """An estimate from the clip's header, for progress bars."""
        count = self.clip.frame_count
        return max(1, count + 1 - frames_needed(self.compared[0])) if count else None

    def map(self, finish: Callable[[tuple[Step, ...]], Result]) -> Iterator[Result]:
        """Yield `finish(steps)` in frame order.

        It runs on the workers, so give it any heavy per-frame work.
        """
        pending: deque[Future[Result]] = deque()
        is_empty = True
        for work, at_once in self._work(finish):
            is_empty = False
            if at_once == 1 and not pending:
                yield work()
                continue
            pending.append(self._pool.submit(work))
            while pending and (len(pending) > at_once or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
        if is_empty:
            raise InputError(self._why_empty())

    def _work(
        self, finish: Callable[[tuple[Step, ...]], Result]
    ) -> Iterator[tuple[Callable[[], Result], int]]:
        settings, frames = self.compared[0], self._counted_frames()
        if (first := next(frames, None)) is None:
            return
        fixed = (
            None if settings.fixed_frame is None else self._hold(self._frame_at(settings.fixed_frame, first))
        )
        frames, contexts = itertools.chain([first], frames), None
        for (shape, depth), segment in itertools.groupby(
            frames, lambda frame: (frame.luma.shape, frame.bit_depth)
        ):
            opening = next(segment)
            check_shape(settings, *shape)
            at_once = frames_at_once(
                self.compared, shape, depth, most_references(settings), settings.thread_count()
            )
            self.segments.append(Segment(opening.index, shape[1], shape[0], depth))
            contexts = contexts or [self._context(number, first) for number in range(len(self.compared))]
            for task in plan_tasks(map(self._hold, itertools.chain([opening], segment)), settings, fixed):
                yield functools.partial(self._run, task, contexts, len(self.segments) - 1, finish), at_once

    def _counted_frames(self) -> Iterator[Frame]:
        for frame in self.clip:
            self.frames_read += 1
            yield frame

    def _hold(self, frame: Frame) -> Held:
        return Held(frame, [PreparedFrame(frame.luma, frame.bit_depth, each.block) for each in self.compared])

    def _can_reopen(self) -> bool:
        in_memory = isinstance(self._source, np.ndarray | list | tuple)
        return in_memory or (bool(self.clip.paths) and isinstance(self._source, str | os.PathLike))

    def _frame_at(self, index: int, first: Frame) -> Frame:
        if index == first.index:
            return first
        if not self._can_reopen():
            raise SettingsError(
                f"this input can be read only once, so the fixed frame must be its first, {first.index}"
            )
        reading: dict[str, Any] = self._reading | {"frames": (index, index + 1)}
        with open_clip(self._source, **reading) as clip:
            return next(clip)

    def _context(self, number: int, first: Frame) -> Context:
        settings, model = self.compared[number], None if number else self._model
        if model is None and is_trained(settings):
            # The whole clip's first frame, so that every range of frames gets the same model.
            teacher = self._hold(self._frame_at(0, first) if self._can_reopen() else first)
            started = work_clock()
            model = train_model(teacher.prepared[number], settings)
            self.training_seconds[number] = work_clock() - started
        return Context(1, model, self._cancelled)

    def _run(
        self, task: Task, contexts: list[Context], segment: int, finish: Callable[[tuple[Step, ...]], Result]
    ) -> Result:
        return finish(
            tuple(self._step(task, number, context, segment) for number, context in enumerate(contexts))
        )

    def _step(self, task: Task, number: int, context: Context, segment: int) -> Step:
        settings, current, held = self.compared[number], task.current, task.references
        references, started = [each.prepared[number] for each in held], work_clock()
        if settings.forecast:
            from blockmatch.motion.forecast import carry_on

            field = carry_on(find_field(references[0], references[1:], settings, context))
            held, references = held[:1], references[:1]
        else:
            field = find_field(current.prepared[number], references, settings, context, task.previous)
        seconds = work_clock() - started
        predicted = predict_plane(references, field)
        error = mean_squared_error(current.frame.luma, predicted)
        return Step(
            (current.frame, *(each.frame for each in held)), field, predicted, error, seconds, segment
        )

    def _why_empty(self) -> str:
        needed = frames_needed(self.compared[0])
        if self.frames_read >= needed:
            return f"{self.clip.name}: no {needed} frames in a row have the same size and depth"
        cause = f" ({self.clip.problems[0]})" if self.clip.problems else ""
        plural = "" if self.frames_read == 1 else "s"
        return (
            f"{self.clip.name}: only {self.frames_read} frame{plural} to read, and this needs {needed}{cause}"
        )


def predict(
    source: Any, *, preset: str | Settings | None = None, frames: Any = None, stream: int | None = None,
    size: tuple[int, int] | str | None = None, pixel_format: str | None = None, bit_depth: int | None = None,
    model: Any = None, **settings: Any,
) -> Generator[Step, None, None]:  # fmt: skip
    """Predict each frame of a clip from its references, and yield a `Step` for it.

    `source` is a path, a (T, H, W) array or an iterable of frames; `frames="10:20"` reads frames 10 to 19.
    Other keywords are the fields of `Settings`, and override the preset. A damaged file gives the frames
    that decode, then a `DamageWarning`.
    """
    reading = reading_options(frames, stream, size, pixel_format, bit_depth)
    run = Run(source, [resolve_settings(preset, **settings)], model=model, **reading)
    return _steps(run)


def _steps(run: Run) -> Generator[Step, None, None]:
    recent: deque[tuple[Any, Any]] = deque()
    with run:
        for (step,) in run:
            recent.append((weakref.ref(step), weakref.ref(step.field)))
            if len(recent) > 3:
                # A field kept without its step would hold its reference frame until asked for its confidence.
                old_step, old_field = (each() for each in recent.popleft())
                if old_step is None and old_field is not None:
                    old_field.confidence  # noqa: B018
            yield step
    for problem in run.clip.problems:
        warnings.warn(problem, DamageWarning, stacklevel=2)
