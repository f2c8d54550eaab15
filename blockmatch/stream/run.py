"""One pass over a clip, made of the stages beside this file, and `predict`, which is one such pass."""

import bisect
import contextlib
import dataclasses
import functools
import re
from collections.abc import Generator, Iterable, Iterator, Mapping
from typing import Any, Unpack

from blockmatch.checks import check_whole
from blockmatch.errors import InputError, SettingsError
from blockmatch.io.clip import Source, chosen_frames, open_clip, parse_frames
from blockmatch.io.frame import Frame
from blockmatch.search.field import hand_out
from blockmatch.settings import Settings, resolve_settings
from blockmatch.stream.matching import Matcher, Search
from blockmatch.stream.ranges import OnCluster, Part
from blockmatch.stream.reading import ClipInfo, Options, Origin, split_options, warn_of
from blockmatch.stream.references import ReferencePlan, Task
from blockmatch.stream.step import Step
from blockmatch.stream.threads import Finish, Result, Threads
from blockmatch.util.signatures import spelled_out

_SHORTEST_RANGE = 8  # frames, for each reference: those on either side are decoded twice
_SHORTEST_JUMP = 64  # frames; decoding fewer is quicker than opening the file again
_RANGE_PIXELS = 2**29  # this bounds the results that a worker holds


class Run(contextlib.ExitStack):
    """For a `with` block. `reading` holds the options of `open_clip`. Damage is warned of as it is met."""

    def __init__(self, source: Any, matcher: Matcher, reading: Mapping[str, Any] = {}) -> None:
        super().__init__()
        self.matcher, self.info = matcher, ClipInfo()
        self._plan, reading = (
            ReferencePlan.of(*matcher.compared),
            {**reading, "threads": matcher.compared[0].threads},
        )
        self._chosen = chosen_frames(reading.get("frames"))
        self._needed = self._chosen and self._frames_around(self._chosen, reading.get("every"))
        opening = {**reading, "frames": self._needed} if self._needed else reading
        self.clip = self.enter_context(open_clip(source, **opening))
        self.clip.lend_lumas()
        self.origin = Origin(source, self.clip, reading)
        self._warned: set[str] = set()
        self._earlier_problems: list[str] = []  # from before the clip was opened again

    def _frames_around(self, chosen: list[int], every: int | None) -> list[int]:
        """The chosen frames and their references."""
        check_whole("every", every, 1)
        step = every or 1
        if stray := [index for index in chosen if index % step]:
            raise SettingsError(f"frame {stray[0]} is not among those that every={step} reads")
        if self.matcher.compared[0].long_term:
            raise SettingsError("long-term references need every earlier frame, so give a range, not a list")
        offsets = range(-self._plan.before * step, self._plan.after * step + 1, step)
        return sorted({index + offset for index in chosen for offset in offsets if index + offset >= 0})

    @property
    def expected_steps(self) -> int | None:
        """An estimate from the clip's header, for progress bars."""
        if self._chosen:
            return len(self._chosen)
        return self.clip.frame_count and max(1, self.clip.frame_count + 1 - self._plan.frames_needed)

    @property
    def problems(self) -> list[str]:
        return [
            f"{self.clip.name}: {line}" for line in dict.fromkeys(self._earlier_problems + self.info.problems)
        ]

    @property
    def notes(self) -> list[str]:
        return [f"{self.clip.name}: {line}" for line in self.info.notes]

    def frames(self, finish: Finish[Result]) -> Iterator[tuple[Frame, Result | None]]:
        """Each frame in order, with `finish(steps)`, or None if it was not predicted.

        `finish` runs on the workers, so give it any heavy work.
        """
        if self._chosen and self._needed:
            chosen, around = set(self._chosen), self.matcher.tasks(self._jumping(self._needed), self.origin)
            tasks: Iterable[Task] = (task for task in around if task.current.frame.index in chosen)
        else:
            tasks = self.matcher.tasks(self.info.counting(self.clip, self.clip), self.origin)
        return self._watched(self.enter_context(Threads(self.matcher)).map(finish, tasks))

    def results(self, finish: Finish[Result], client: Any = None) -> Iterator[tuple[int, Result | None]]:
        """Like `frames` with frame numbers, and shared among the workers of any Dask `client`.

        Long-term references need every earlier frame, so such a run stays in this process, as does a
        list of frames.
        """
        if client is None or self._chosen or self.matcher.compared[0].long_term:
            return ((frame.index, result) for frame, result in self.frames(finish))
        return self._watched(self._split(finish, OnCluster(client)))

    def steps(self) -> Generator[Step, None, None]:
        """The first settings' steps, for a user. It closes the run."""
        with self:
            for _, step in self.frames(lambda steps: steps[0].settled()):
                if step:
                    step.notes = tuple(self.notes)
                    hand_out(step.field, step)
                    yield step

    def _jumping(self, needed: list[int]) -> Iterator[Frame]:
        """The needed frames. Across a long gap, the clip is opened again at a keyframe."""
        clip, last = self.clip, -1
        while True:
            with clip:
                for frame in self.info.counting(clip, clip):
                    yield frame
                    later = bisect.bisect(needed, last := frame.index)
                    if clip.can_jump and later < len(needed) and needed[later] - last > _SHORTEST_JUMP:
                        break
                else:
                    break
            self._earlier_problems += self.info.problems
            clip = self.enter_context(self.origin.open(frames=needed[later:]))
        if self._chosen and self._chosen[-1] > last and not self.info.problems:
            raise InputError(f"{self.clip.name}: ends before frame {self._chosen[-1]}")

    def _split(self, finish: Finish[Result], executor: OnCluster) -> Iterator[tuple[int, Result | None]]:
        first, every = parse_frames(self.origin.reading.get("frames"))[0], self.clip.every
        end = self.clip.frame_count and first + self.clip.frame_count * every
        with self.clip:
            longest = every * _RANGE_PIXELS // next(self.clip).luma.size

        def ranges(start: int = first) -> Iterator[range]:
            """They grow along the clip, since reaching one may take decoding all that precedes it."""
            while True:
                length = min((start - first) // (2 * executor.slots), longest)
                yield range(start, start := start + max(length, _SHORTEST_RANGE * self._plan.listed * every))

        use = functools.partial(_finish_part, self.matcher.compared[0], finish)
        for _, info, made in executor.split(self.origin, ranges(), self._plan, use, end):
            self.info.extend(info)
            yield from executor.result(made)

    def _watched(self, results: Iterable[tuple[Any, Result | None]]) -> Iterator[tuple[Any, Result | None]]:
        is_empty = True
        for key, result in results:
            self._warn()
            is_empty &= result is None
            yield key, result
        if is_empty:
            raise InputError(f"{self.clip.name}: {why_no_steps(self.info, self.matcher.compared[0])}")
        self._warn()

    def _warn(self) -> None:
        """Of each kind of loss when it is first met, and again at the end if it has grown."""
        for line in self.problems:
            kind = re.sub(r"\d.*", "", line.removeprefix(self.clip.name))
            if (line if self.info.has_ended else kind) not in self._warned:
                self._warned |= {kind, line}
                warn_of([line])


def _finish_part(settings: Settings, finish: Finish[Result], part: Part) -> list[tuple[int, Result | None]]:
    search = Search(dataclasses.replace(settings, threads=1))
    return [(frame.index, result) for frame, result in part.match(search, finish)]


def why_no_steps(info: ClipInfo, settings: Settings) -> str:
    needed, count = ReferencePlan.of(settings).frames_needed, info.frames_read
    if count >= needed:
        return f"no {needed} frames in a row have the same size and depth"
    cause = f" ({info.problems[0]})" if info.problems else ""
    return f"only {count} frame{'' if count == 1 else 's'} to read, and this needs {needed}{cause}"


@spelled_out
def predict(source: Source, *, model: Any = None, **options: Unpack[Options]) -> Generator[Step, None, None]:
    """Predict each frame of a clip from its references, and yield a `Step` for it.

    Args:
        source: A path, a (T, H, W) or (T, H, W, 3) array, or an iterable of frames.
        model: From `train`, for an index method. By default it is trained on the clip's first frame.
        options: The fields of `Settings`, a `preset`, and the reading options: `frames="10:20"` reads
            frames 10 to 19, and `frames=[10, 20]` searches just those two, reading their references too.

    A damaged file gives the frames that decode, and a `DamageWarning` where the damage is met.

    Example:
        >>> [step.index for step in bm.predict("samples/sample.mp4", preset="fast", frames="0:3")]
        [1, 2]
    """
    reading, search = split_options(options)
    return Run(source, Search(resolve_settings(**search), model=model), reading).steps()
