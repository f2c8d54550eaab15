"""Rebuilding a run's steps from its saved vectors and its clip, without searching."""

import warnings
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeVar

import numpy as np

from blockmatch.errors import DamageWarning, InputError
from blockmatch.io.clip import open_clip, parse_frames
from blockmatch.io.frame import Frame
from blockmatch.motion.compensation import predict_plane
from blockmatch.motion.quality import mean_squared_error
from blockmatch.search.field import checked_field
from blockmatch.search.prepared import PreparedFrame
from blockmatch.stream.motion_file import NO_FRAME, SavedMotion
from blockmatch.stream.step import Step

Result = TypeVar("Result")


class Replay:
    """Stands in for a `WholeRun`. It reads only the frames that the vectors cover, within any `frames`."""

    def __init__(self, saved: SavedMotion, source: Any, frames: Any = None, **reading: Any) -> None:
        self._saved, self._source, self._reading = saved, source, reading
        self._fixed = saved.settings.fixed_frame
        indices, references = saved.frames.astype(np.int64), saved.reference_frames.astype(np.int64)
        # A fixed frame may be far from the others, so it is fetched apart.
        used = np.column_stack([indices, references])
        used = np.where(
            np.isin(used, (NO_FRAME, NO_FRAME if self._fixed is None else self._fixed)), used[:, :1], used
        )
        start, stop = parse_frames(frames)
        rows = np.flatnonzero((indices >= start) & (indices < stop))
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
        self._shown = range(max(first, start), min(last + 1, stop))
        self.clip = open_clip(source, frames=(first, last + 1), **reading)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.clip.close()

    @property
    def expected_steps(self) -> int:
        return len(self._rows)

    def every_frame(
        self, finish: Callable[[tuple[Step, ...]], Result]
    ) -> Iterator[tuple[Frame, Result | None]]:
        held: dict[int, tuple[Frame, PreparedFrame]] = {}
        waiting: deque[Frame] = deque()
        done = 0
        for newest in self.clip:
            if newest.index in self._last_user or newest.index == self._fixed:
                held[newest.index] = self._prepared(newest)
            if newest.index in self._shown:
                waiting.append(newest)
            while waiting and self._needs.get(waiting[0].index, 0) <= newest.index:
                frame = waiting.popleft()
                if frame.index not in self._rows:
                    yield frame, None
                    continue
                yield frame, finish((self._step(frame, held),))
                done += 1
                for index in [each for each in held if self._last_user.get(each) == frame.index]:
                    del held[index]
        if done < len(self._rows):
            raise self._mismatch(f"it has frames for only {done} of the {len(self._rows)} fields")

    def _prepared(self, frame: Frame) -> tuple[Frame, PreparedFrame]:
        saved = self._saved
        if (frame.luma.shape, frame.bit_depth) != (saved.frame_shape, saved.bit_depth):
            found, wanted = (
                f"{shape[1]}x{shape[0]} at {depth} bits"
                for shape, depth in (
                    (frame.luma.shape, frame.bit_depth),
                    (saved.frame_shape, saved.bit_depth),
                )
            )
            raise self._mismatch(f"frame {frame.index} is {found}, not {wanted}")
        return frame, PreparedFrame(frame.luma, frame.bit_depth, saved.settings.block)

    def _step(self, frame: Frame, held: dict[int, tuple[Frame, PreparedFrame]]) -> Step:
        row = self._rows[frame.index]
        wanted = [index for index in self._saved.reference_frames[row].tolist() if index != NO_FRAME]
        if self._fixed is not None and self._fixed not in held:
            if not (self.clip.paths or isinstance(self._source, np.ndarray | list | tuple)):
                raise InputError(
                    f"this input can be read only once, and its fixed frame {self._fixed} is out of reach"
                )
            with open_clip(self._source, frames=(self._fixed, self._fixed + 1), **self._reading) as clip:
                held[self._fixed] = self._prepared(next(clip))
        if missing := [index for index in wanted if index not in held]:
            raise self._mismatch(f"it has no frame {missing[0]}")
        frames, prepared = zip(*(held[index] for index in wanted), strict=True)
        if self._saved.digests is not None:
            for each, digest in zip((frame, *frames), self._saved.digests[row], strict=False):
                if each.digest != digest:
                    raise self._mismatch(f"frame {each.index} is not the picture that they were found on")
        field, _, subpel = checked_field(self._saved[row])
        predicted = predict_plane(prepared, field, subpel)
        return Step((frame, *frames), field, predicted, mean_squared_error(frame.luma, predicted), 0.0, 0)

    def _mismatch(self, cause: str) -> InputError:
        return InputError(f"{self.clip.name} does not fit the vectors in {self._saved.path}: {cause}")


def replayed_steps(saved: SavedMotion, source: Any, **reading: Any) -> Iterator[Step]:
    with Replay(saved, source, **reading) as replay:
        yield from (step for _, step in replay.every_frame(lambda steps: steps[0]) if step)
    for problem in replay.clip.problems:
        warnings.warn(problem, DamageWarning, stacklevel=2)
