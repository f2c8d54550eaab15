"""The third stage without a search: steps from saved vectors and their clip."""

import dataclasses
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from blockmatch.errors import InputError
from blockmatch.io.clip import chosen_frames, parse_frames
from blockmatch.io.frame import Frame
from blockmatch.search.field import checked_field
from blockmatch.settings import Settings
from blockmatch.stream.motion_file import NO_FRAME, MotionFile
from blockmatch.stream.reading import Origin
from blockmatch.stream.references import BufferedFrame, Task
from blockmatch.stream.step import Step
from blockmatch.util.memory import usable_cores


class Replay:
    """Of the saved fields within `reading`'s frames. Its own `reading` covers the frames that they use."""

    def __init__(self, saved: MotionFile, reading: Mapping[str, Any], threads: int | None = None) -> None:
        self.compared: Sequence[Settings] = [dataclasses.replace(saved.settings, threads=threads)]
        self._saved, self._fixed = saved, saved.settings.fixed_frame
        indices, references = saved.frames.astype(np.int64), saved.reference_frames.astype(np.int64)
        # A fixed frame may be far from the others, so it is fetched apart.
        used = np.column_stack([indices, references])
        used = np.where(
            np.isin(used, (NO_FRAME, NO_FRAME if self._fixed is None else self._fixed)), used[:, :1], used
        )
        chosen = chosen_frames(reading.get("frames"))
        start, stop = (chosen[0], chosen[-1] + 1) if chosen else parse_frames(reading.get("frames"))
        rows = np.flatnonzero(np.isin(indices, chosen) if chosen else (indices >= start) & (indices < stop))
        if not len(rows):
            raise InputError(
                f"{saved.path} has vectors for frames {indices[0]} to {indices[-1]}, and none in this range"
            )
        self._rows = {int(indices[row]): row for row in rows.tolist()}
        self._needs = {index: max(used[row].tolist()) for index, row in self._rows.items()}
        self._last_user = {each: index for index, row in self._rows.items() for each in used[row].tolist()}
        first, last = int(used[rows].min()), int(used[rows].max())
        if self._fixed is not None and self._fixed in (first - 1, last + 1):
            first, last = min(first, self._fixed), max(last, self._fixed)
        self._shown = set(chosen or ()) or range(max(first, start), min(last + 1, stop))
        given = {name: value for name, value in reading.items() if value is not None}
        self.reading = {**saved.reading, **given, "frames": (first, last + 1)}

    def tasks(self, frames: Iterable[Frame], origin: Origin) -> Iterator[Task]:
        held: dict[int, BufferedFrame] = {}
        waiting: deque[BufferedFrame] = deque()
        done = 0
        for newest in map(BufferedFrame, frames):
            if (index := newest.frame.index) in self._last_user or index == self._fixed:
                held[index] = newest
            if index in self._shown:
                waiting.append(newest)
            while waiting and self._needs.get(waiting[0].frame.index, 0) <= index:
                current = waiting.popleft()
                is_saved = current.frame.index in self._rows
                yield self._task(current, held, origin) if is_saved else Task(current, [])
                done += is_saved
                for each in [each for each in held if self._last_user.get(each) == current.frame.index]:
                    del held[each]
        if done < len(self._rows):
            raise self._mismatch(origin, f"it has frames for only {done} of the {len(self._rows)} fields")

    def steps(self, task: Task, cancelled: threading.Event | None) -> tuple[Step, ...]:
        field, _, subpel = checked_field(self._saved[self._rows[task.current.frame.index]])
        references = [each.prepared(field.grid.block) for each in task.references]
        return (Step.of(task, references, field, 0.0, subpel),)

    def _task(self, current: BufferedFrame, held: dict[int, BufferedFrame], origin: Origin) -> Task:
        saved, row = self._saved, self._rows[current.frame.index]
        wanted = [index for index in saved.reference_frames[row].tolist() if index != NO_FRAME]
        if self._fixed is not None and self._fixed not in held:
            held[self._fixed] = BufferedFrame(origin.frame_at(self._fixed))
        if missing := [index for index in wanted if index not in held]:
            raise self._mismatch(origin, f"it has no frame {missing[0]}")
        references = [held[index] for index in wanted]
        for column, frame in reversed(list(enumerate(each.frame for each in (current, *references)))):
            layouts = (frame.luma.shape, frame.bit_depth), (saved.frame_shape, saved.bit_depth)
            if layouts[0] != layouts[1]:
                found, needed = (f"{shape[1]}x{shape[0]} at {depth} bits" for shape, depth in layouts)
                raise self._mismatch(origin, f"frame {frame.index} is {found}, not {needed}")
            if saved.digests is not None and frame.digest != saved.digests[row, column]:
                raise self._mismatch(
                    origin, f"frame {frame.index} is not the picture that they were found on"
                )
        return Task(current, references, at_once=min(2, self.compared[0].threads or usable_cores()))

    def _mismatch(self, origin: Origin, cause: str) -> InputError:
        return InputError(f"{origin.name} does not fit the vectors in {self._saved.path}: {cause}")
