"""Finding input files and choosing their reader; reading a sequence of images."""

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from blockmatch.errors import InputError, LimitError, SettingsError
from blockmatch.io.arrays import NpyReader
from blockmatch.io.frame import Frame
from blockmatch.io.jpeg import is_unfinished_jpeg
from blockmatch.io.reader import Reader, cause_of, list_some

IMAGE_SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".avif", ".qoi"}
    | {".pbm", ".pgm", ".ppm", ".pnm", ".pam", ".dpx", ".exr", ".j2k", ".jp2", ".sgi", ".tga"}
)
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".y4m", ".mxf", ".wmv", ".asf", ".flv", ".ogv", ".3gp"}
    | {".mpg", ".mpeg", ".m2v", ".vob", ".ts", ".mts", ".m2ts", ".dv", ".nut", ".ivf", ".cine", ".mjpeg"}
    | {".h264", ".264", ".h265", ".265", ".hevc", ".apng"}
)
RAW_SUFFIXES = frozenset({".yuv", ".rgb"})

_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def find_clips(inputs: Sequence[str]) -> list[str | list[str]]:
    """Turn a command's inputs into one source for `open_clip` per clip.

    A folder or pattern of videos becomes those videos. Still images given together are one clip.
    """
    if len(inputs) > 1 and all(Path(each).suffix.lower() in IMAGE_SUFFIXES for each in inputs):
        first = Path(inputs[0])
        if first.exists() and not _has_several_frames(first):
            return [list(inputs)]
    clips: list[str | list[str]] = []
    for each in inputs:
        videos = [path for path in Path(each).glob("*") if path.suffix.lower() in VIDEO_SUFFIXES]
        clips += [str(path) for path in sorted(videos, key=_natural_order)] or [each]
    return clips


def _has_several_frames(path: Path) -> bool:
    with (
        suppress(InputError, OSError),
        closing(open_file(path, stream=None, bit_depth=None, threads=1, still=True)) as reader,
    ):
        return len(list(reader.frames(0, 2))) > 1
    return False  # reading it again reports the fault


def find_images(path: Path) -> list[Path]:
    """Return the images in a folder, or all that match a pattern, in natural order."""
    if path.is_dir():
        found = _images_among(list(path.iterdir()))
        if not found:
            raise InputError("the folder holds no images")
    elif any(character in str(path) for character in "*?["):
        # The part that exists is taken literally, so that a folder may have brackets in its name.
        root = next(parent for parent in path.parents if parent.is_dir())
        names = glob.glob(str(path.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
        found = _images_among([root / name for name in names])
        if not found:
            raise InputError("no such file, and no images match it as a pattern")
    elif re.match(r"\w\w+:[/\\]", str(path)):
        raise InputError("no such file; only local files are read, so download it first")
    elif re.search(r"%\d*d", path.name):
        raise InputError("no such file; for numbered images, give their folder or a pattern with *")
    else:
        raise InputError("no such file or folder")
    return sorted(found, key=_natural_order)


def _images_among(paths: list[Path]) -> list[Path]:
    # Hidden files include the ._ companions that macOS leaves on other file systems.
    return [
        path
        for path in paths
        if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".") and not path.is_dir()
    ]


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    pieces = re.split(r"(\d+)", str(path.with_suffix("")).casefold())
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], str(path)


def open_file(
    path: Path, *, stream: int | None, bit_depth: int | None, threads: int | None, still: bool = False
) -> Reader:
    """Open one file with the reader that its content calls for."""
    head = b""
    if path.is_file():  # a named pipe cannot spare its first bytes
        with path.open("rb") as file:
            head = file.read(32)
        if not head:
            raise InputError("the file is empty")
    animated_webp = head[8:16] == b"WEBPVP8X" and len(head) == 32 and head[20] & 2
    if not (animated_webp or head.startswith((b"\x93NUMPY", *_TIFF_MAGIC))):
        from blockmatch.io.video import VideoReader

        return VideoReader(path, stream=stream, bit_depth=bit_depth, threads=threads, still=still)
    if stream:
        raise SettingsError(f"there is no video stream {stream}; only video files have several")
    if head.startswith(b"\x93NUMPY"):
        return NpyReader(path, bit_depth)
    from blockmatch.io.stacks import TiffReader, WebpReader

    return WebpReader(path, bit_depth) if animated_webp else TiffReader(path, bit_depth)


class SequenceReader(Reader):
    """Image files, one frame each. An unreadable one is left out, and the others keep their numbers."""

    def __init__(self, paths: list[Path], bit_depth: int | None) -> None:
        self._paths = paths
        self._bit_depth = bit_depth
        self._unreadable: list[str] = []
        self._damaged: list[str] = []
        self.frame_count = len(paths)

    def frames(self, start: int, stop: int) -> Iterator[Frame]:
        for index, path in enumerate(self._paths[start:stop], start):
            try:
                frames = self._read(path)
            except (LimitError, SettingsError) as error:
                raise type(error)(f"{path.name}: {error}") from error
            except (InputError, OSError) as error:
                if len(self._paths) <= 2:  # no pair is left without it
                    raise InputError(f"{path.name}: {cause_of(error)}") from error
                self._unreadable.append(f"{path.name} ({cause_of(error)})")
                continue
            if len(frames) > 1:
                raise InputError(f"{path.name} has several frames; give it alone, not among images")
            time, duration = self.times(index)
            yield replace(frames[0], index=index, time=time, duration=duration)

    def _read(self, path: Path) -> list[Frame]:
        with closing(open_file(path, stream=None, bit_depth=self._bit_depth, threads=1, still=True)) as image:
            jpeg = path.suffix.lower().startswith((".jpg", ".jpe", ".jf"))
            # Phones append previews and gain maps to a JPEG, and those are not further frames.
            frames = list(image.frames(0, 1 if jpeg else 2))
            if not frames:
                raise InputError("; ".join(image.problems()))
            if image.problems() or (jpeg and is_unfinished_jpeg(path.read_bytes())):
                self._damaged.append(path.name)
            return frames

    def problems(self) -> list[str]:
        lines = []
        if self._unreadable:
            lines.append(f"left out what cannot be read: {list_some(self._unreadable, 3)}")
        if self._damaged:
            lines.append(f"pixels may be wrong in damaged images: {list_some(self._damaged)}")
        return lines
