"""Writing RGB pictures for people to watch: H.264 video, GIF, or a PNG per frame."""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Protocol

import av
import cv2
import numpy as np
from av.video.reformatter import Colorspace, Interpolation, VideoReformatter

from blockmatch.errors import LimitError, OutputError, SettingsError
from blockmatch.io.frame import FULL_RANGE, LIMITED_RANGE, Colour, Frame, Orientation
from blockmatch.io.read.ffmpeg.pixels import MATRICES, FrameMaker, rgb_of
from blockmatch.io.write.encoder import MP4, Encoder, Encoding, Stamp, planar_frame, tag_colour
from blockmatch.io.write.output_sets import FrameFiles, Target
from blockmatch.io.write.tone_mapping import tone_mapped
from blockmatch.pictures.stills import png_bytes, resized

_LONGEST_SIDE = 16384
_ENCODINGS = {
    ".mp4": MP4,
    ".mov": MP4._replace(container="mov"),
    ".mkv": Encoding("matroska", "libx264", Fraction(1, 1000), MP4.options),
    # Browsers show a frame that is shorter than two hundredths of a second for a whole tenth.
    ".gif": Encoding("gif", "gif", Fraction(1, 100), {"gifflags": "0"}, shortest=2, longest=0xFFFF),
}


class Tagged(Protocol):
    @property
    def bit_depth(self) -> int: ...
    @property
    def colour(self) -> Colour: ...


def rgb_of_planes(planes: Sequence[np.ndarray], like: Tagged) -> np.ndarray:
    """Show planes that are laid out as `Frame.planes()`, just as `Frame.rgb()` shows those."""
    bytes_ = [(plane >> (like.bit_depth - 8)).astype(np.uint8) for plane in planes]
    return (
        FrameMaker(Orientation(), Fraction(1), None).make(planar_frame(bytes_, 8, like.colour), 0, 0, 0).rgb()
    )


def rgb_to_watch(frame: Frame, planes: Sequence[np.ndarray] | None, keeps_hdr: bool) -> np.ndarray:
    """Show the frame, or other planes that are laid out like its own."""
    if frame.colour.is_hdr and not keeps_hdr:
        return tone_mapped(planes or frame.planes(), frame.bit_depth, frame.colour)
    return rgb_of_planes(planes, frame) if planes else frame.rgb()


def as_watched(colour: Colour) -> Colour:
    return dataclasses.replace(colour, range=LIMITED_RANGE, siting=0)


def watchable_frame(
    reformatter: VideoReformatter, source: av.VideoFrame, colour: Colour, pixel_format: str = "yuv420p"
) -> av.VideoFrame:
    """RGB, or YUV with the matrix of `colour`, as 4:2:0: the one layout that every player takes."""
    matrix = MATRICES.get(colour.matrix, Colorspace.ITU601)
    frame = reformatter.reformat(
        source,
        format=pixel_format,
        src_colorspace=None if source.format.is_rgb else matrix,
        dst_colorspace=matrix,
        src_color_range=FULL_RANGE if source.format.is_rgb else source.color_range,
        dst_color_range=colour.range,
        interpolation=Interpolation.BILINEAR | Interpolation.ACCURATE_RND,
        threads=1,
    )
    tag_colour(frame, colour)
    return frame


def with_even_sides(picture: np.ndarray) -> np.ndarray:
    """As H.264 and HEVC need them: the last row or column is repeated."""
    height, width = picture.shape[:2]
    if max(height, width) > _LONGEST_SIDE:
        raise LimitError(
            f"H.264 allows {_LONGEST_SIDE} pixels a side, not {width}x{height}; write PNGs instead"
        )
    if height % 2 or width % 2:
        return cv2.copyMakeBorder(picture, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
    return np.ascontiguousarray(picture)


def _with_square_pixels(picture: np.ndarray, aspect: Fraction) -> np.ndarray:
    height, width = picture.shape[:2]
    return resized(picture, round(width * max(aspect, 1)), round(height / min(aspect, 1)))


def _letterboxed(picture: np.ndarray, height: int, width: int) -> np.ndarray:
    zoom = min(height / picture.shape[0], width / picture.shape[1])
    picture = resized(picture, round(picture.shape[1] * zoom), round(picture.shape[0] * zoom))
    rows, cols = height - picture.shape[0], width - picture.shape[1]
    return np.pad(picture, ((rows // 2, rows - rows // 2), (cols // 2, cols - cols // 2), (0, 0)))


def _palette_frame(picture: np.ndarray) -> av.VideoFrame:
    from PIL import Image

    indexed = Image.fromarray(picture).quantize(256, Image.Quantize.FASTOCTREE)
    colours = np.array(indexed.getpalette(), np.uint8).reshape(-1, 3)
    argb = np.full((256, 4), 255, np.uint8)
    argb[: len(colours), 1:] = colours
    return av.VideoFrame.from_ndarray((np.asarray(indexed), argb), format="pal8")  # type: ignore[arg-type]


class PictureWriter(contextlib.ExitStack):
    """The target's extension picks the kind of file. Construction fails if it cannot be written."""

    def __init__(self, target: Target, rate: Fraction) -> None:
        super().__init__()
        suffix = "" if target.is_folder else target.path.suffix.lower()
        if suffix not in ("", ".png", *_ENCODINGS):
            raise SettingsError(
                f"{target.path} must end in {', '.join(_ENCODINGS)} or .png, or name a folder"
            )
        self.is_video = suffix in _ENCODINGS
        self.is_h264 = self.is_video and suffix != ".gif"
        if self.is_video and (codec := _ENCODINGS[suffix].codec) not in av.codecs_available:
            raise OutputError(
                f"cannot write {target.path}: this build of PyAV has no {codec} encoder; "
                "install PyAV's own wheel, or write .png"
            )
        self.paths: list[Path] = [target.path]
        self._suffix, self._target, self._rate = suffix, target, rate
        self._output = target.file() if self.is_video else FrameFiles(target, ".png")
        self._reformatter = VideoReformatter()
        self._opening: tuple[tuple[int, int], Colour] | None = None
        self._write: Callable[[av.VideoFrame, Stamp], None]

    def __enter__(self) -> "PictureWriter":
        self.enter_context(self._output)
        if isinstance(self._output, FrameFiles):
            self.paths = self._output.paths
        else:
            encoder = Encoder(self._output.path, _ENCODINGS[self._suffix], self._rate)
            self._write = self.enter_context(encoder).write
        return self

    def write(self, picture: np.ndarray | av.VideoFrame, stamp: Stamp) -> None:
        """Takes RGB, or a `watchable_frame` with even sides."""
        if isinstance(picture, av.VideoFrame):
            colour = as_watched(stamp.colour)
            if self.is_h264 and self._opening == ((picture.height, picture.width), stamp.colour):
                self._write(picture, stamp._replace(colour=colour, field_order=0))
                return
            picture = rgb_of(picture, colour)
        if not self.is_h264:  # viewers of these take all pixels for square
            picture = _with_square_pixels(picture, stamp.sample_aspect)
            stamp = stamp._replace(sample_aspect=Fraction(1))
        if isinstance(self._output, FrameFiles):
            self._output.write(stamp.number, png_bytes(picture))
            return
        stamp = stamp._replace(field_order=0)  # what is drawn belongs to both fields
        shape, colour = self._opening = self._opening or (picture.shape[:2], stamp.colour)
        if picture.shape[:2] != shape:
            picture = _letterboxed(picture, *shape)
        if self._suffix == ".gif":
            self._write(_palette_frame(picture), stamp._replace(colour=Colour(FULL_RANGE, 0)))
        else:
            colour = as_watched(colour)
            rgb = av.VideoFrame.from_numpy_buffer(with_even_sides(picture), format="rgb24")
            self._write(watchable_frame(self._reformatter, rgb, colour), stamp._replace(colour=colour))
