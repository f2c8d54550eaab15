"""Opening local files with FFmpeg, and choosing their video stream."""

import re
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.stream import Disposition

from blockmatch.errors import InputError, SettingsError
from blockmatch.io.read.jpeg import jpeg_shape
from blockmatch.io.read.reader import DEFAULT_RATE, cause_of
from blockmatch.util.luma import MAX_PIXELS, check_frame_size

# Decoders refuse larger pictures before allocating them. They count their own padding, hence the slack.
DECODER_LIMIT = {"max_pixels": str(MAX_PIXELS * 17 // 16)}
HEADERS_ONLY = {"codec_whitelist": "none"}  # no decoder may run while the file is probed

# FFmpeg would take such an image's name for a pattern, and open other files in its place.
_LOOKS_NUMBERED = re.compile(
    r"%\d*[d*?[\]{}].*\.(bmp|dpx|exr|j2k|jp2|jpe?g|p[abgnp]m|png|qoi|sgi|tga|webp)$", re.I
)
_TEXT_FORMATS = {"tty", "bin", "xbin", "adf", "idf"}  # FFmpeg would draw these as terminal art
_HIGHEST_GUESSED_RATE = 480  # above this, FFmpeg's guess is just the clock's tick rate


def open_container(path: Path, probing: dict[str, str], raw: dict[str, str] | None = None) -> InputContainer:
    """Open a file. For headerless video, `raw` holds the options that describe it."""
    # The prefix makes any name a file name, and the whitelist also binds what a playlist points to.
    options = {"protocol_whitelist": "file", **(raw or {})}
    demuxer = "rawvideo" if raw else None
    if _LOOKS_NUMBERED.search(str(path)):
        demuxer, options["pattern_type"] = "image2", "none"
    # PyAV 18 fails on tags that are not UTF-8 unless told otherwise; 19 has no such argument.
    lenient: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
    try:
        return av.open(
            f"file:{path}", "r", format=demuxer, options=probing, container_options=options, **lenient
        )
    except av.FFmpegError as error:
        raise InputError(_why_unreadable(path, error)) from error


def _why_unreadable(path: Path, error: Exception) -> str:
    if path.is_file():
        with path.open("rb") as file:
            head = file.read(16)
        if head[4:8] == b"ftyp":
            return "the MP4 or MOV index is missing or damaged; the file was probably cut short"
        if head.startswith((b"#EXTM3U", b"ffconcat")):
            return "the playlist's entries cannot be read; only local files are opened"
    return f"not a video or image that can be read ({cause_of(error)})"


def choose_stream(container: InputContainer, number: int | None) -> av.VideoStream:
    """Return the numbered video stream, or FFmpeg's best. Cover art doesn't count as video."""
    videos = [each for each in container.streams.video if not each.disposition & Disposition.attached_pic]
    if container.format.name in _TEXT_FORMATS:
        raise InputError("not a video or image that can be read")
    if not videos:
        art = " and cover art" if container.streams.video else ""
        raise InputError(f"holds only audio{art}, no video" if container.streams.audio else "holds no video")
    if number is None:
        best = container.streams.best("video")
        stream = next((each for each in videos if best and each.index == best.index), videos[0])
    elif number < len(videos):
        stream = videos[number]
    else:
        raise SettingsError(f"there is no video stream {number}; the file has {len(videos)}, counted from 0")
    if stream.codec_context is None:
        raise InputError("there is no decoder for its video codec")
    check_frame_size(stream.codec_context.height, stream.codec_context.width)
    return stream


def check_image_size(path: Path) -> None:
    """Apply the size limit to the header of a common still image."""
    # Pillow's own `open` would refuse the largest without giving their size.
    from PIL.BmpImagePlugin import BmpImageFile
    from PIL.PngImagePlugin import PngImageFile
    from PIL.PpmImagePlugin import PpmImageFile

    with path.open("rb") as file:  # Pillow's JPEG class refuses them too
        check_frame_size(*jpeg_shape(file.read(1 << 24)) or (0, 0))
    for header in (PngImageFile, BmpImageFile, PpmImageFile):
        try:
            with header(path) as image:
                width, height = image.size
        except (SyntaxError, ValueError, OSError):
            continue
        check_frame_size(height, width)


def fraction_of(ratio: av.AVRational | Fraction | None) -> Fraction | None:
    """Return one of PyAV's ratios as a Fraction, or None if it is unset."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio and ratio.denominator else None


def rate_of(stream: av.VideoStream) -> Fraction:
    """Return the nominal frame rate, or the average where the rate varies widely."""
    average, nominal = fraction_of(stream.average_rate), fraction_of(stream.guessed_rate)
    if nominal and nominal > _HIGHEST_GUESSED_RATE:
        nominal = None
    if average and nominal and (abs(nominal / average - 1) < 0.1 or average > _HIGHEST_GUESSED_RATE):
        return nominal
    return average or nominal or DEFAULT_RATE


def describes_itself(path: Path) -> bool:
    """Whether a file is in a format that states its own picture size."""
    if not path.is_file():
        return False
    try:
        with open_container(path, HEADERS_ONLY) as container:
            return container.format.name not in _TEXT_FORMATS and bool(container.streams.video)
    except InputError:
        return path.suffix.lower() == ".npy"
