"""`open_clip`: the one way in for every kind of input."""

import os
import re
import reprlib
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any, Self, TypedDict

import numpy as np

from blockmatch.checks import check_whole, is_whole
from blockmatch.errors import BlockmatchError, InputError, SettingsError
from blockmatch.io.frame import Frame
from blockmatch.io.read.arrays import ArrayReader, IterableReader, is_array
from blockmatch.io.read.axes import ALL_SERIES, Selection
from blockmatch.io.read.files import RAW_SUFFIXES, find_files
from blockmatch.io.read.formats import open_file, selected_frames
from blockmatch.io.read.levels import Levels, scan_range
from blockmatch.io.read.reader import NO_END, Reader, cause_of
from blockmatch.io.read.sequence import SequenceReader
from blockmatch.io.view import VIEWING, Crop, Mask, Viewer, mask_path
from blockmatch.util.luma import check_bit_depth, check_frame_size
from blockmatch.util.mapping import SampleMapping

Source = str | os.PathLike[str] | np.ndarray | Iterable[Any]
FrameRange = slice | tuple[int, int | None] | range | list[int] | np.ndarray | str


class Reading(TypedDict, total=False):
    """The options that say what to read from a source. `open_clip` describes them."""

    frames: FrameRange | None
    stream: int | None
    size: tuple[int, int] | str | None
    pixel_format: str | None
    bit_depth: int | None
    channel: int | None
    series: int | str | None
    plane: int | None
    crop: Crop | None
    resize: int | None
    every: int | None
    mask: Mask | None


class Clip:
    """A one-pass iterable of `Frame`s, and a context manager. Made by `open_clip`.

    It closes itself when it ends, fails or is dropped. `close` may be called from any thread.
    """

    def __init__(
        self,
        reader: Reader,
        name: str,
        paths: Sequence[Path],
        start: int,
        stop: int,
        selection: Selection,
        levels: Levels,
        viewer: Viewer,
    ) -> None:
        self.name = name
        self.paths = tuple(paths)
        self.rate: Fraction = reader.rate / viewer.every
        self.every = reader.every = viewer.every
        self.recording, self.pixel_size, self.can_jump = reader.recording, reader.pixel_size, reader.can_jump
        self.mask = viewer.mask  # as it was given
        self.frame_count = reader.frame_count and len(reader.wanted(start, min(reader.frame_count, stop)))
        self.problems: list[str] = []  # what truncation or damage has cost so far
        self.notes: list[str] = []  # what else bears on the results, such as a mapping of the samples
        self.can_reopen = False  # whether `open_clip` can read the same source again
        self._levels, self._viewer = levels, viewer
        self._source_clip: Clip | None = None
        self._reader = reader
        self._release = weakref.finalize(self, reader.close)
        self._release.atexit = False  # another thread may still be decoding then
        self._lock = threading.RLock()
        with _errors_naming(name, bool(paths)):
            stored = selected_frames(reader, selection, start, stop)
        self._frames: Iterator[Frame] = (
            viewer.apply(levels.frame_of(each)) for each in stored if reader.wants(each.index)
        )
        self._ahead: list[Frame] = []
        # Reading ahead makes an unusable input, or a range past the end, fail before any work starts.
        first = next(self, None)
        if first is None:
            raise InputError(f"{name}: {self._why_empty(start)}")
        self._ahead.append(first)
        self.first_index, self.first_view = first.index, first.view

    @property
    def mapping(self) -> SampleMapping | None:
        """How signed, 32-bit or float samples became levels. None if they are levels as stored."""
        return self._source_clip.mapping if self._source_clip else self._levels.mapping

    @property
    def largest_sample(self) -> int | None:
        """The largest level read so far in 16-bit frames."""
        return self._levels.largest_sample

    def lend_lumas(self) -> None:
        """Spare the copying of each frame, for a caller who neither writes to a luma nor hands one out."""
        self._reader.may_lend = True

    def _why_empty(self, start: int) -> str:
        if self.problems:
            return "; ".join(line.removeprefix(f"{self.name}: ") for line in self.problems)
        if self.every > 1:
            return f"has no frame in this range whose number is a multiple of {self.every}"
        return f"ends before frame {start}" if start else "has no frames"

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Frame:
        with self._lock:
            if self._ahead:
                return self._ahead.pop()
            try:
                with _errors_naming(self.name, bool(self.paths)):
                    frame = next(self._frames)
            except BaseException:
                self.close()
                raise
            self._ask_reader()
            return frame

    def _ask_reader(self) -> None:
        viewed = [f"{self.name}: {line}" for line in self._viewer.notes()]
        if source := self._source_clip:
            self.problems, self.notes = source.problems, source.notes + viewed
        else:
            self.problems[:] = (f"{self.name}: {line}" for line in self._reader.problems())
            lines = (*self._reader.notes(), *self._levels.notes())
            self.notes[:] = [f"{self.name}: {line}" for line in lines] + viewed

    def close(self) -> None:
        """Release the clip's files and decoder threads."""
        self._reader.cancelled = True
        with self._lock:
            self._ahead.clear()
            self._frames = iter(())
            if self._release.alive:
                self._ask_reader()
                self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_clip(
    source: Source,
    *,
    frames: FrameRange | None = None,
    stream: int | None = None,
    size: tuple[int, int] | str | None = None,
    pixel_format: str | None = None,
    bit_depth: int | None = None,
    channel: int | None = None,
    series: int | str | None = None,
    plane: int | None = None,
    crop: Crop | None = None,
    resize: int | None = None,
    every: int | None = None,
    mask: Mask | None = None,
    threads: int | None = None,
    keeps_all: bool = False,
) -> Clip:
    """Open a video, an image stack, a folder or pattern of images, or frames in memory.

    Args:
        source: A path ("-" for Y4M on standard input), a list of image paths, a (T, H, W[, 3]) array,
            or anything else with such a shape and slicing, or an iterable of arrays or of `Frame`s.
        frames: The frames A to B-1, as "A:B", (A, B), a slice or a range. Or single frames, as a list
            or as "3,8,20".
        stream: Which video stream, counted from 0. FFmpeg's best by default.
        size: Width and height of raw video, as a pair or as "WxH".
        pixel_format: FFmpeg's name for the layout of raw video; yuv420p by default.
        bit_depth: How many bits of 16-bit samples are in use, or the depth to give to floats.
        channel: Which channel of a stack, or which of red, green and blue, counted from 0.
        series: Which series or stage position of a stack, or "all" to join a file's series end to end.
        plane: Which z plane of a stack.
        crop: The rectangle to keep of the upright frame, as "X,Y,W,H" or four numbers.
        resize: The longer side after cropping, in pixels. Frames are never enlarged.
        every: Read only the frames whose numbers are multiples of this.
        mask: A bool array or an image's path, of the frame's size before or after cropping and resizing.
            Only pixels where it is true count.
        threads: Decoder threads. The default fits the machine.
        keeps_all: Give frames what it takes to write them out again: `extras`, `form` and `stored`.
    """
    chosen = chosen_frames(frames)
    start, stop = (chosen[0], chosen[-1] + 1) if chosen else parse_frames(frames)
    check_bit_depth(bit_depth)
    selection = _parse_selection(channel, series, plane)._replace(keeps_all=keeps_all)
    check_whole("stream", stream, 0)
    check_whole("threads", threads, 1)
    viewer = Viewer(crop, resize, every, mask)
    if isinstance(source, list | tuple) and len(source) == 1 and _is_path(source[0]):
        source = source[0]
    name = _name_of(source)
    is_pipe = isinstance(source, str) and source == "-"
    raw = size is not None or pixel_format is not None

    from_files = _is_path(source) or _is_path_list(source)
    with _errors_naming(name, from_files):
        path = Path(os.fsdecode(source)) if _is_path(source) and not is_pipe else None  # type: ignore[arg-type]
        if path and path.exists() and not path.is_dir():
            paths, is_one_file = [path], True
        else:
            paths, is_one_file = find_files(path) if path else (_listed_files(source), False)

    def open_reader() -> Reader:
        if is_one_file:
            (file,) = paths
            if raw or (file.suffix.lower() in RAW_SUFFIXES and not _is_y4m(file)):
                return _open_raw(file, size, pixel_format, stream, bit_depth, threads)
            return open_file(file, selection, stream=stream, bit_depth=bit_depth, threads=threads)
        if raw:
            raise SettingsError("a size and a pixel format apply only to a raw video file")
        if stream:
            raise SettingsError(f"there is no video stream {stream}; only video files have several")
        if paths:
            return SequenceReader(paths, selection, bit_depth, sift=path is not None)
        return _open_standard_input(bit_depth) if is_pipe else _open_in_memory(source, selection, bit_depth)

    if is_one_file and paths != [path]:  # the one video in a folder
        name = str(paths[0])
    with _errors_naming(name, from_files):
        reader = open_reader()
    reader.chosen = chosen
    files = list(dict.fromkeys([*paths, *reader.other_files])) if reader.other_files else paths
    can_reopen = (
        all(each.is_file() for each in paths)
        if paths
        else not is_pipe and (is_array(source) or isinstance(source, Sequence))
    )
    levels = Levels(
        bit_depth, partial(scan_range, open_reader, selection, files) if can_reopen else None, selection
    )
    clip = Clip(reader, name, files, start, stop, selection, levels, viewer)
    clip.can_reopen = can_reopen
    if isinstance(source, Clip):
        clip.paths, clip.rate, clip._source_clip = source.paths, source.rate / clip.every, source
        clip._ask_reader()
    if clip.paths and (mask_file := mask_path(mask)):
        clip.paths += (mask_file,)  # so that no output replaces it
    return clip


def chosen_frames(frames: FrameRange | None) -> list[int] | None:
    """The numbers in a list of single frames, in order. None for a range."""
    numbers: Any = frames.tolist() if isinstance(frames, np.ndarray) else frames
    if isinstance(frames, str) and re.fullmatch(r"(\s*[0-9]{1,18}\s*,)+\s*[0-9]{0,18}\s*", frames):
        numbers = [int(each) for each in frames.split(",") if each.strip()]
    if not isinstance(numbers, list | set):
        return None
    if not numbers or not all(is_whole(each, 0, NO_END - 1) for each in numbers):
        raise SettingsError(f"a list of frames must hold whole numbers from 0, not {reprlib.repr(numbers)}")
    return sorted(set(map(int, numbers)))


def check_reading(reading: Mapping[str, Any]) -> None:
    """Refuse options that could suit no clip, for a job that takes a range and opens its clips later."""
    if unknown := reading.keys() - Reading.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    parse_frames(reading.get("frames"))
    check_bit_depth(reading.get("bit_depth"))
    check_whole("stream", reading.get("stream"), 0)
    _parse_selection(*map(reading.get, ("channel", "series", "plane")))
    Viewer(*map(reading.get, VIEWING))


def parse_frames(frames: FrameRange | None) -> tuple[int, int]:
    """Return a range's first frame and the one after its last, which is `NO_END` if it is open."""
    ends: Sequence[Any] = ()
    if chosen_frames(frames):
        raise SettingsError("this job takes a range of frames, A:B, and not a list")
    if frames is None:
        ends = (None, None)
    elif isinstance(frames, str) and (match := re.fullmatch(r"\s*(\d{0,18}):(\d{0,18})\s*", frames)):
        ends = [int(end) if end else None for end in match.groups()]
    elif isinstance(frames, slice | range) and frames.step in (None, 1):
        ends = (frames.start, frames.stop)
    elif isinstance(frames, tuple):
        ends = frames
    if len(ends) != 2 or not all(end is None or is_whole(end, 0) for end in ends):
        raise SettingsError(f"frames must be A:B, counted from 0 and without a step, not {frames!r}")
    start, stop = int(ends[0] or 0), NO_END if ends[1] is None else min(int(ends[1]), NO_END)
    if start >= stop:
        raise SettingsError(f"frames {start}:{stop} is empty; A:B means A up to B-1")
    return start, stop


def _parse_selection(channel: int | None, series: int | str | None, plane: int | None) -> Selection:
    if isinstance(series, str) and re.fullmatch(r"[0-9]{1,9}", series):
        series = int(series)
    given: dict[str, Any] = {"channel": channel, "series": series, "plane": plane}
    for name, value in given.items():
        if value is not None and (name, value) != ("series", ALL_SERIES):
            check_whole(name, value, 0)
            given[name] = int(value)
    return Selection(**given)


def _parse_size(size: tuple[int, int] | str | None) -> tuple[int, int]:
    if size is None:
        raise SettingsError("raw video has no header, so give its size, as in --size 1920x1080")
    sides: Any = size
    if isinstance(size, str) and (match := re.fullmatch(r"(\d{1,9})[xX](\d{1,9})", size.strip())):
        sides = [int(side) for side in match.groups()]
    if not (isinstance(sides, tuple | list) and len(sides) == 2 and all(is_whole(s, 1) for s in sides)):
        raise SettingsError(f"size must be width x height, such as 1920x1080, not {size!r}")
    width, height = map(int, sides)
    check_frame_size(height, width)
    return width, height


def _open_raw(
    path: Path,
    size: tuple[int, int] | str | None,
    pixel_format: str | None,
    stream: int | None,
    bit_depth: int | None,
    threads: int | None,
) -> Reader:
    from blockmatch.io.read.ffmpeg.container import describes_itself
    from blockmatch.io.read.ffmpeg.video import VideoReader, raw_options

    if _is_y4m(path) or (path.suffix.lower() not in RAW_SUFFIXES and describes_itself(path)):
        raise SettingsError("a size and a pixel format apply only to raw video; this file states its own")
    raw = raw_options(_parse_size(size), pixel_format or ("rgb24" if path.suffix == ".rgb" else "yuv420p"))
    return VideoReader(path, stream=stream, raw=raw, bit_depth=bit_depth, threads=threads)


def _is_y4m(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(9) == b"YUV4MPEG2"


def _open_standard_input(bit_depth: int | None) -> Reader:
    from blockmatch.io.read.ffmpeg.piped import PipedReader

    return PipedReader(bit_depth)


def _open_in_memory(source: Any, selection: Selection, bit_depth: int | None) -> Reader:
    if is_array(source):
        return ArrayReader(source, selection)
    if isinstance(source, Iterable) and not hasattr(source, "read"):
        return IterableReader(source, bit_depth)
    raise InputError(f"expected a path, an array or an iterable of frames, not {type(source).__name__}")


def _listed_files(source: Any) -> list[Path]:
    paths = [Path(os.fsdecode(item)) for item in source] if _is_path_list(source) else []
    for path in paths:
        if not path.exists() or path.is_dir():
            raise InputError(f"{path} is not a file")
    return paths


def _name_of(source: Any) -> str:
    if _is_path(source):
        if not os.fspath(source):
            raise InputError("the input's path is empty")
        return "standard input" if source == "-" else os.fsdecode(source)
    if _is_path_list(source):
        return (" and " if len(source) == 2 else " to ").join(map(os.fsdecode, (source[0], source[-1])))
    return source.name if isinstance(source, Clip) else "array" if is_array(source) else "frames"


def _is_path(source: object) -> bool:
    return isinstance(source, str | bytes | os.PathLike)


def _is_path_list(source: object) -> bool:
    return isinstance(source, list | tuple) and len(source) > 0 and all(map(_is_path, source))


@contextmanager
def _errors_naming(name: str, from_files: bool) -> Iterator[None]:
    """Put the input's name before each complaint. A caller's own iterable raises what it likes."""
    try:
        yield
    except BlockmatchError as error:
        if from_files:
            error.args = (f"{name}: {error}",)
        raise
    except OSError as error:
        if from_files:
            raise InputError(f"{name}: cannot be read ({cause_of(error)})") from error
        raise
