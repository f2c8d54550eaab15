"""Reading many files as one clip: images with a frame each, or the stacks of one recording."""

import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from blockmatch.errors import InputError, LimitError, MissingExtraError, SettingsError
from blockmatch.io.frame import Frame, StoredFrame
from blockmatch.io.read.axes import ChoiceError, Selection
from blockmatch.io.read.formats import STACK_SUFFIXES, open_file, selected_frames
from blockmatch.io.read.jpeg import is_unfinished_jpeg
from blockmatch.io.read.reader import Reader, cause_of, list_some
from blockmatch.io.read.stack import Stack


class _Member(NamedTuple):
    path: Path
    first: int  # its first frame's number in the clip
    length: int
    time: float
    is_stack: bool = False


class SequenceReader(Reader):
    """An unreadable file is left out, and leaves a gap in the frame numbers.

    With `sift`, single images beside stacks are ignored unless they are named like one of the stacks.
    """

    takes_selection = True

    def __init__(self, paths: list[Path], selection: Selection, bit_depth: int | None, sift: bool) -> None:
        self._paths, self._selection, self._bit_depth = paths, selection, bit_depth
        self._unreadable: list[str] = []
        self._damaged: list[str] = []
        self._losses: list[str] = []
        self._notes: dict[str, None] = {}
        self._current: tuple[Path, Reader] | None = None
        stacks = self._find_stacks()
        if stacks and sift:
            patterns = set(map(_name_pattern, stacks))
            if ignored := [path.name for path in paths if _name_pattern(path) not in patterns]:
                self._notes[f"images beside the stacks are ignored: {list_some(ignored, 3)}"] = None
            paths = [path for path in paths if _name_pattern(path) in patterns]
        self._members: list[_Member] = []
        first, time = 0, 0.0
        for path in paths:
            count, seconds = stacks.get(path, (1, float(1 / self.rate)))
            self._members.append(
                _Member(path, first, count, time if stacks else self.times(first)[0], path in stacks)
            )
            first, time = first + count, time + seconds
        self.frame_count = first

    def _find_stacks(self) -> dict[Path, tuple[int, float]]:
        """The frames and seconds that each stack takes up; none for a file that an earlier one includes."""
        candidates = [path for path in self._paths if path.suffix.lower() in STACK_SUFFIXES]
        # Opening thousands of single images is slow. If any is a stack, the first or the largest is.
        probes = [*candidates[:1], max(candidates, key=_size_of)] if candidates else []
        return self._measure(candidates) if self._measure(probes) else {}

    def _measure(self, paths: list[Path]) -> dict[Path, tuple[int, float]]:
        stacks: dict[Path, tuple[int, float]] = {}
        included: set[Path] = set()
        for path in paths:
            if path.resolve() in included:
                stacks[path] = 0, 0.0
                continue
            with _if_unreadable(path, lambda *_: None), closing(self._open(path)) as reader:
                if not stacks:
                    self.rate, self.pixel_size = reader.rate, reader.pixel_size
                if isinstance(reader, Stack) and (reader.stated_count > 1 or reader.other_files):
                    count = reader.stated_count + reader.ends_early
                    stacks[path] = count, reader.times(count)[0]
                    included.update(other.resolve() for other in reader.other_files)
        return stacks

    def _open(self, path: Path) -> Reader:
        return open_file(path, self._selection, bit_depth=self._bit_depth, threads=1, in_sequence=True)

    def frames(self, start: int, stop: int) -> Iterator[Frame | StoredFrame]:
        for member in self._members:
            wanted = self.wanted(max(start, member.first), min(stop, member.first + member.length))
            if not wanted or self.cancelled:
                continue
            with _if_unreadable(member.path, self._leave_out), closing(self._open(member.path)) as reader:
                if member.is_stack:
                    yield from self._frames_of_stack(member, reader, start, stop)
                else:
                    frame = self._only_frame(member.path, reader)
                    yield replace(frame, index=member.first, time=member.time, duration=float(1 / self.rate))

    def _leave_out(self, path: Path, cause: str) -> None:
        if self.frame_count is not None and self.frame_count <= 2:  # no pair is left without it
            raise InputError(f"{path.name}: {cause}")
        self._unreadable.append(f"{path.name} ({cause})")

    def _frames_of_stack(
        self, member: _Member, reader: Reader, start: int, stop: int
    ) -> Iterator[Frame | StoredFrame]:
        self._current = member.path, reader
        for frame in reader.frames(max(0, start - member.first), stop - member.first):
            self._notes.update(dict.fromkeys(reader.notes()))
            yield replace(frame, index=member.first + frame.index, time=member.time + frame.time)
        self._losses, self._current = self._stack_losses(), None

    def _only_frame(self, path: Path, image: Reader) -> Frame | StoredFrame:
        jpeg = path.suffix.lower().startswith((".jpg", ".jpe", ".jf"))
        # Phones append previews and gain maps to a JPEG, and those are not further frames.
        frames = list(selected_frames(image, self._selection, 0, 1 if jpeg else 2))
        if not frames:
            raise InputError("; ".join(image.problems()))
        if len(frames) > 1:
            raise ChoiceError("has several frames; give it alone, not among images")
        if image.problems() or (jpeg and is_unfinished_jpeg(path.read_bytes())):
            self._damaged.append(path.name)
        return frames[0]

    def _stack_losses(self) -> list[str]:
        if self._current is None:
            return self._losses
        path, reader = self._current
        return self._losses + [f"{path.name} {line}" for line in reader.problems()]

    def problems(self) -> list[str]:
        lines = []
        if self._unreadable:
            lines.append(f"left out what cannot be read: {list_some(self._unreadable, 3)}")
        if self._damaged:
            lines.append(f"pixels may be wrong in damaged images: {list_some(self._damaged)}")
        return lines + self._stack_losses()

    def notes(self) -> list[str]:
        return list(self._notes)


@contextmanager
def _if_unreadable(path: Path, handle: Callable[[Path, str], None]) -> Iterator[None]:
    """Hand damage to `handle`. Other errors would recur in every file, so they end the clip."""
    try:
        yield
    except (ChoiceError, LimitError, SettingsError, MissingExtraError) as error:
        raise type(error)(f"{path.name}: {error}") from error
    except (InputError, OSError) as error:
        handle(path, cause_of(error))


def _name_pattern(path: Path) -> str:
    return re.sub(r"[\d_]+", "", path.name.casefold())


def _size_of(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
