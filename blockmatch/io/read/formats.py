"""Choosing the reader that a file's content calls for."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from blockmatch.errors import InputError, SettingsError
from blockmatch.io.frame import ArrayPicture, Form, Frame, StoredFrame
from blockmatch.io.read.arrays import NpyReader
from blockmatch.io.read.axes import Selection
from blockmatch.io.read.reader import Reader
from blockmatch.util.luma import as_picture

TIFF_SUFFIXES = frozenset({".tif", ".tiff", ".btf", ".tf8", ".lsm", ".stk"})
DICOM_SUFFIXES = frozenset({".dcm", ".dicom", ".ima"})
STACK_SUFFIXES = TIFF_SUFFIXES | DICOM_SUFFIXES | {".npy"}

_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_FLOAT_IMAGE_MAGIC = re.compile(rb"\x76\x2f\x31\x01|P[FfHh]\s+\d|#\?RADIANCE")


def open_file(
    path: Path, selection: Selection, *, stream: int | None = None, bit_depth: int | None = None,
    threads: int | None = None, in_sequence: bool = False,
) -> Reader:  # fmt: skip
    """Open one file. Each library is imported only for the files that need it."""
    kind = _kind_of(path)
    if kind == "video":
        from blockmatch.io.read.ffmpeg.video import open_video

        return open_video(path, stream=stream, bit_depth=bit_depth, threads=threads, still=in_sequence)
    if stream:
        raise SettingsError(f"there is no video stream {stream}; only video files have several")
    if kind == "npy":
        return NpyReader(path, selection, in_sequence)
    if kind == "tiff":
        from blockmatch.io.read.tiff import TiffReader

        return TiffReader(path, selection, in_sequence)
    if kind == "dicom":
        from blockmatch.io.read.dicom import DicomReader

        return DicomReader(path, selection)
    if kind == "webp":
        from blockmatch.io.read.webp import WebpReader

        return WebpReader(path, bit_depth)
    from blockmatch.io.read.float_images import FloatImageReader

    return FloatImageReader(path)


def _kind_of(path: Path) -> str:
    if not path.is_file():  # a named pipe cannot spare its first bytes
        return "video"
    with path.open("rb") as file:
        head = file.read(132)
    if not head:
        raise InputError("the file is empty")
    if head[128:] == b"DICM":  # before TIFF, whose header DICOM's preamble may hold
        return "dicom"
    if head.startswith(_TIFF_MAGIC):
        return "tiff"
    if head.startswith(b"\x93NUMPY"):
        return "npy"
    if head[8:16] == b"WEBPVP8X" and len(head) >= 32 and head[20] & 2:  # the flag for animation
        return "webp"
    if _FLOAT_IMAGE_MAGIC.match(head):
        return "float image"
    return "dicom" if path.suffix.lower() in DICOM_SUFFIXES else "video"


def selected_frames(
    reader: Reader, selection: Selection, start: int, stop: int
) -> Iterator[Frame | StoredFrame]:
    """A reader's frames. Where it has no axes of its own, the channels are red, green and blue."""
    frames = reader.frames(start, stop)
    if reader.takes_selection:
        return frames
    selection.check("series", 1)
    selection.check("plane", 1)
    if (channel := selection.channel) is None:
        return frames
    return (_colour_channel(frame, channel, selection.keeps_all) for frame in frames)


def _colour_channel(frame: Frame | StoredFrame, channel: int, keeps_all: bool) -> Frame | StoredFrame:
    if isinstance(frame, StoredFrame):
        as_picture(frame.samples)
        samples = np.atleast_3d(frame.samples)
    elif isinstance(frame.picture, ArrayPicture):
        samples = np.atleast_3d(frame.picture.samples)
    elif frame.picture.chroma():
        raise SettingsError("is stored as luma and chroma, so it has no channels to choose from")
    else:
        samples = frame.luma[..., None]
    Selection(channel).check("channel", count := samples.shape[2])
    if count == 1:
        return frame
    extras = tuple(samples[..., each] for each in range(count) if each != channel and keeps_all)
    if isinstance(frame, StoredFrame):
        return replace(frame, samples=samples[..., channel], extras=extras, axes="YXS")
    grey, *others = (
        replace(frame, luma=each, picture=ArrayPicture(each, frame.bit_depth))
        for each in (plane.copy() for plane in (samples[..., channel], *extras))
    )
    return (
        replace(grey, extras=tuple(others), form=Form("YXS", samples.dtype, None, channel))
        if others
        else grey
    )
