"""Finding the files that make a clip, and the clips that a folder holds."""

import glob
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

from blockmatch.errors import BlockmatchError, InputError
from blockmatch.io.read.axes import ChoiceError, Selection
from blockmatch.io.read.formats import DICOM_SUFFIXES, TIFF_SUFFIXES, open_file
from blockmatch.io.read.reader import list_some

IMAGE_SUFFIXES = (
    TIFF_SUFFIXES
    | DICOM_SUFFIXES
    | {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".webp", ".avif", ".qoi"}
    | {".pbm", ".pgm", ".ppm", ".pnm", ".pam", ".pfm", ".dpx", ".exr", ".j2k", ".jp2", ".sgi", ".tga"}
)
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".y4m", ".mxf", ".wmv", ".asf", ".flv", ".ogv", ".3gp"}
    | {".mpg", ".mpeg", ".m2v", ".vob", ".ts", ".mts", ".m2ts", ".dv", ".nut", ".ivf", ".cine", ".mjpeg"}
    | {".h264", ".264", ".h265", ".265", ".hevc", ".apng"}
)
RAW_SUFFIXES = frozenset({".yuv", ".rgb"})

_MOST_THUMBNAILS = 20  # beside one video; more may be a clip of their own


def find_clips(inputs: Sequence[str]) -> list[str | list[str]]:
    """Turn a command's inputs into one source for `open_clip` per clip.

    A folder or pattern of videos becomes those videos. Still images given together are one clip.
    """
    paths = [Path(each) for each in inputs]
    if (
        len(paths) > 1
        and _among(paths, IMAGE_SUFFIXES) == paths
        and paths[0].exists()
        and not _is_a_clip(paths[0])
    ):
        return [list(inputs)]
    clips: list[str | list[str]] = []
    for each, path in zip(inputs, paths, strict=True):
        videos: list[Path] = []
        if each not in ("", "-") and (path.is_dir() or not path.exists()):
            with suppress(InputError, OSError):  # opening it reports the fault
                videos = _videos_among(_list_files(path))
        clips += [str(video) for video in videos] or [each]
    return clips


def walk_clips(inputs: Iterable[str]) -> Iterator[str]:
    """Every clip among files, folders at any depth and patterns, once each.

    What yields no clip is passed on as it is, so that opening it reports the fault.
    """
    seen: set[str] = set()
    for each in inputs:
        for clip in _clips_at(each) or [each]:
            if (real := os.path.realpath(clip)) not in seen:
                seen.add(real)
                yield clip


def _clips_at(name: str) -> list[str]:
    """Images are one clip if nothing beside them is. Links to folders are not followed."""
    if name in ("", "-") or os.path.isfile(name):  # noqa: PTH113 (a name that is too long is no file)
        return [name]
    try:
        entries = _list_entries(Path(name))
        files = [each for each in entries if not each.is_dir()]
    except (InputError, OSError):
        return [name]
    clips = _among(files, VIDEO_SUFFIXES | RAW_SUFFIXES)
    for suffixes in (DICOM_SUFFIXES, {".gif", ".webp"}, TIFF_SUFFIXES, {".npy"}):
        clips += _moving_among(files, suffixes)
    is_sequence = not clips and len(_among(files, IMAGE_SUFFIXES)) > 1
    found = [name] if is_sequence else list(map(str, sorted(clips, key=_natural_order)))
    folders = (each for each in entries if each.is_dir() and not each.is_symlink())
    return found + [clip for folder in folders for clip in _clips_at(str(folder))]


def find_files(path: Path) -> tuple[list[Path], bool]:
    """Return the files of the one clip in a folder or pattern, in order, and whether it is a video."""
    files = _list_files(path)
    if len(videos := _videos_among(files)) > 1:
        names = list_some([video.name for video in videos], 3)
        raise InputError(
            f"holds {len(videos)} videos ({names}); give one, or use export or sweep for them all"
        )
    if videos:
        return videos, True
    if not (images := _among(files, IMAGE_SUFFIXES) or _among(files, {".npy"})):
        raise InputError(
            "the folder holds no images or videos"
            if path.is_dir()
            else "no such file, and no images match it as a pattern"
        )
    if dicom := _among(images, DICOM_SUFFIXES):
        from blockmatch.io.read.dicom import acquisition_order

        images = sorted(dicom, key=acquisition_order)
    return images, False


def _list_files(path: Path) -> list[Path]:
    return [each for each in _list_entries(path) if not each.is_dir()]


def _list_entries(path: Path) -> list[Path]:
    if path.is_dir():
        found = list(path.iterdir())
    elif any(character in str(path) for character in "*?["):
        # The part that exists is taken literally, so that a folder may have brackets in its name.
        root = next(parent for parent in path.parents if parent.is_dir())
        names = glob.glob(str(path.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
        found = [root / name for name in names]
    elif re.match(r"\w\w+:[/\\]", str(path)):
        raise InputError("no such file; only local files are read, so download it first")
    elif re.search(r"%\d*d", path.name):
        raise InputError("no such file; for numbered images, give their folder or a pattern with *")
    else:
        raise InputError("no such file or folder")
    # Hidden files include the ._ companions that macOS leaves on other file systems.
    return sorted((each for each in found if not each.name.startswith(".")), key=_natural_order)


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    pieces = re.split(r"(\d+)", str(path.with_suffix("")).casefold())
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], str(path)


def _among(paths: list[Path], suffixes: Collection[str]) -> list[Path]:
    return [path for path in paths if path.suffix.lower() in suffixes]


def _videos_among(files: list[Path]) -> list[Path]:
    """The videos; failing those, the cine loops or animations. Images beside them are thumbnails."""
    videos = _among(files, VIDEO_SUFFIXES | RAW_SUFFIXES)
    for suffixes in (DICOM_SUFFIXES, {".gif", ".webp"}):
        videos = videos or _moving_among(files, suffixes)
    if len(videos) == 1:
        others = [path for path in _among(files, IMAGE_SUFFIXES) if path not in videos]
        if len(others) > _MOST_THUMBNAILS or any(map(_is_a_clip, _among(others, TIFF_SUFFIXES))):
            raise InputError(
                f"holds both {videos[0].name} and a clip's images; "
                f"give the video, or a pattern such as *{others[len(others) // 2].suffix}"
            )
    return videos


def _moving_among(files: list[Path], suffixes: Collection[str]) -> list[Path]:
    """Those with several frames. Opening thousands of stills is slow, so the largest speaks for them."""
    candidates = [path for path in _among(files, suffixes) if path.exists()]
    if candidates and _is_a_clip(max(candidates, key=lambda path: path.stat().st_size)):
        return list(filter(_is_a_clip, candidates))
    return []


def _is_a_clip(path: Path) -> bool:
    """Whether an image file has several frames."""
    try:
        with closing(open_file(path, Selection(), threads=1, in_sequence=True)) as reader:
            return len(list(reader.frames(0, 2))) > 1
    except ChoiceError as error:
        return error.has_time
    except (BlockmatchError, OSError):
        return False  # reading it again reports the fault
