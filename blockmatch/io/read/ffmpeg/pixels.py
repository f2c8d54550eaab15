"""From FFmpeg's decoded pictures, in any pixel format, to upright frames with their stored samples."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from typing import Any

import av
import numpy as np
from av.video.reformatter import Colorspace, Interpolation, VideoReformatter

from blockmatch.errors import InputError, SettingsError
from blockmatch.io.frame import (
    BT601_MATRIX,
    FULL_RANGE,
    LIMITED_RANGE,
    ArrayPicture,
    Colour,
    ConvertedPicture,
    Frame,
    Orientation,
    Picture,
)
from blockmatch.io.read.ffmpeg.framing import Crop
from blockmatch.util.luma import as_luma, check_frame_size

_REPACK = Interpolation.POINT | Interpolation.ACCURATE_RND | Interpolation.BITEXACT
_DISPLAY = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
# With bilinear chroma at full width, FFmpeg gives wildly wrong colours in 16-bit RGB.
_DEEP = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_SUBSAMPLING = {(1, 1): "444", (2, 1): "422", (2, 2): "420", (1, 2): "440", (4, 1): "411", (4, 4): "410"}
_NO_CROP = Crop()
INTERLACED_ORDERS = (2, 3, 4, 5)  # FFmpeg's codes for the orders of two fields
INTERLACED_NOTE = "is interlaced: the two fields of each frame were matched together, as one picture"
MATRICES = {
    1: Colorspace.ITU709,
    4: Colorspace.FCC,
    7: Colorspace.SMPTE240M,
    9: Colorspace.BT2020,
    10: Colorspace.BT2020,
}


@dataclass(frozen=True)
class Layout:
    """How to get at the samples of one pixel format."""

    model: str  # "grey", "yuv" or "rgb"
    bits: int
    chroma_step: tuple[int, int]  # luma samples per chroma sample, across and down
    readable: str  # the format to read planes from: the stored one, or a lossless repacking of it
    luma_in_place: bool  # plane 0 holds luma and nothing else, so luma needs no repacking


@cache
def _layout_of(name: str) -> Layout:
    stored = av.VideoFormat(name, 16, 16)
    channels = [component for component in stored.components if not component.is_alpha]
    bits = min(max(8, *(component.bits for component in channels)), 16)
    if stored.is_bayer:
        bits = 16 if "16" in name else 8
    depth = f"{bits}le" if bits > 8 else ""
    if re.fullmatch(r"gbra?p(\d+[lb]e)?", name):
        return Layout("rgb", bits, (1, 1), name.replace("be", "le"), False)
    if stored.is_rgb or stored.has_palette or name.startswith("xyz"):
        return Layout("rgb", bits, (1, 1), f"gbrp{depth}", False)
    if len(channels) == 1:
        return Layout("grey", bits, (1, 1), f"gray{depth}", name == f"gray{depth}")
    step = (16 // stored.chroma_width(16), 16 // stored.chroma_height(16))
    if re.fullmatch(r"yuv[aj]?4\d\dp(\d+le)?", name):
        return Layout("yuv", bits, step, name, True)
    in_place = name in ("nv12", "nv21", "nv16", "nv24", "nv42")
    return Layout("yuv", bits, step, f"yuv{_SUBSAMPLING[step]}p{depth}", in_place)


def orientation_of(decoded: av.VideoFrame) -> Orientation:
    """Read the rotation and mirror tags, EXIF's included, to the nearest quarter turn."""
    matrix = decoded.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return Orientation()
    # The stored pixel (x, y) is shown at (a x + c y, b x + d y).
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    if abs(b) > abs(a):
        return Orientation(transpose=True, flip_x=c < 0, flip_y=b < 0)
    return Orientation(flip_x=a < 0, flip_y=d < 0)


class FrameMaker:
    """Makes `Frame`s from the decoded pictures of one stream.

    `siting` and `field_order` are the stream's tags, in FFmpeg's codes.
    """

    def __init__(
        self, orientation: Orientation, sample_aspect: Fraction, bit_depth: int | None, crop: Crop = _NO_CROP,
        siting: int = 0, field_order: int = 0,
    ) -> None:  # fmt: skip
        self._crop = crop
        # Turning the picture, or cutting between chroma samples or fields, makes these tags untrue.
        keeps_tags = orientation == Orientation() and not (crop.left % 2 or crop.top % 2)
        self._siting = siting if keeps_tags else 0
        self._field_order = field_order if keeps_tags and field_order in INTERLACED_ORDERS else 0
        self._orientation = orientation
        self._sample_aspect = 1 / sample_aspect if orientation.transpose else sample_aspect
        self._bit_depth = bit_depth
        self._reformatter = VideoReformatter()

    def make(
        self, decoded: av.VideoFrame, index: int, time: float, duration: float, may_lend: bool = False
    ) -> Frame:
        check_frame_size(decoded.height, decoded.width)
        width, height = self._crop.size_of(decoded.width, decoded.height)
        if any(self._crop) and min(self._crop) >= 0 and min(width, height) > 0:
            decoded = pasted([(decoded, -self._crop.left, -self._crop.top)], width, height)
        name = decoded.format.name
        layout = _layout_of(name)
        if self._bit_depth not in (None, layout.bits) and layout.bits != 16:
            raise SettingsError(
                f"the samples have {layout.bits} bits, so the bit depth cannot be {self._bit_depth}"
            )
        depth = self._bit_depth or layout.bits
        tags = decoded.color_range, decoded.colorspace, decoded.color_primaries, decoded.color_trc
        colour = _colour_of(name, *tags, self._siting)
        readable = decoded if layout.luma_in_place else _repack(self._reformatter, decoded, layout)

        picture: Picture
        if layout.model == "rgb":
            green, blue, red = (_plane(readable, number, layout) for number in range(3))
            # Stacking whole planes is several times quicker than interleaving them.
            samples = self._orientation.apply(np.stack([red, green, blue]).transpose(1, 2, 0))
            picture = ArrayPicture(samples, depth)
        else:
            stored = _plane(readable, 0, layout)
            samples = self._orientation.apply(stored)
            if not (may_lend and samples.flags.c_contiguous):  # later pictures are predicted from this buffer
                samples = self._orientation.copy(stored)
            picture = _DecodedPicture(readable, layout, self._orientation, colour)
            if layout.model == "grey" and colour.range == FULL_RANGE:
                picture = ArrayPicture(samples, depth)
        luma, depth = as_luma(samples, depth)
        return Frame(
            index, time, duration, luma, depth, picture, colour, self._sample_aspect, self._field_order
        )


def pasted(pieces: Iterable[tuple[av.VideoFrame, int, int]], width: int, height: int) -> av.VideoFrame:
    """A picture made of others, each with the place of its top left corner. They may overhang any edge."""
    whole = None
    for piece, left, top in pieces:
        layout = _layout_of(piece.format.name)
        if whole is None:
            whole = av.VideoFrame(width, height, layout.readable)
            for tag in ("color_range", "colorspace", "color_primaries", "color_trc"):
                setattr(whole, tag, getattr(piece, tag))
        if layout.readable != whole.format.name:
            raise InputError("its tiles differ in their pixel format")
        readable = _repack(VideoReformatter(), piece, layout)
        for number in range(len(whole.planes)):
            across, down = layout.chroma_step if number in (1, 2) else (1, 1)
            x, y = int(left / across), int(top / down)
            source = _plane(readable, number, layout)[max(0, -y) :, max(0, -x) :]
            target = _plane(whole, number, layout)[max(0, y) :, max(0, x) :]
            target[: source.shape[0], : source.shape[1]] = source[: target.shape[0], : target.shape[1]]
    if whole is None:
        raise InputError("it has no tiles")
    return whole


@dataclass(frozen=True, eq=False)
class _DecodedPicture:
    decoded: av.VideoFrame
    layout: Layout
    orientation: Orientation
    colour: Colour

    def rgb(self) -> np.ndarray:
        if self.layout.model == "grey":  # FFmpeg's scaler takes all grey for full range
            levels = _plane(self.decoded, 0, self.layout) / np.float32(1 << (self.layout.bits - 8))
            stretched = np.rint((levels - 16) * (255 / 219)).clip(0, 255)
            return ArrayPicture(self.orientation.apply(stretched), 8).rgb()
        return np.ascontiguousarray(self.orientation.apply(rgb_of(self.decoded, self.colour)))

    def chroma(self) -> tuple[np.ndarray, ...]:
        if self.layout.model == "grey":
            return ()
        readable = _repack(VideoReformatter(), self.decoded, self.layout)
        planes = [_plane(readable, number, self.layout) for number in (1, 2)]
        across, down = self.layout.chroma_step
        if self.orientation.transpose and across != down:
            planes = [
                plane.repeat(down, 0).repeat(across, 1)[: readable.height, : readable.width]
                for plane in planes
            ]
        return tuple(self.orientation.copy(plane) for plane in planes)

    def __reduce__(self) -> tuple[Any, ...]:
        return ConvertedPicture, (self.rgb(), self.chroma())  # FFmpeg's frames do not pickle


def rgb_of(planar: av.VideoFrame, colour: Colour, pixel_format: str = "rgb24") -> np.ndarray:
    return (
        VideoReformatter()
        .reformat(
            planar,
            format=pixel_format,
            src_colorspace=MATRICES.get(colour.matrix, Colorspace.ITU601),
            src_color_range=colour.range,
            dst_color_range=FULL_RANGE,
            interpolation=_DISPLAY if pixel_format == "rgb24" else _DEEP,
            threads=1,
        )
        .to_ndarray()
    )


@cache
def _colour_of(name: str, levels: int, matrix: int, primaries: int, transfer: int, siting: int) -> Colour:
    if (model := _layout_of(name).model) == "rgb":
        return Colour(FULL_RANGE, BT601_MATRIX, primaries, transfer)
    untagged = FULL_RANGE if model == "grey" or name.startswith("yuvj") else LIMITED_RANGE
    matrix = matrix or BT601_MATRIX  # 0 means RGB, which these planes are not
    return Colour(levels or untagged, matrix, primaries, transfer, siting if model == "yuv" else 0)


def _repack(reformatter: VideoReformatter, decoded: av.VideoFrame, layout: Layout) -> av.VideoFrame:
    if decoded.format.name == layout.readable:
        return decoded
    try:
        return reformatter.reformat(decoded, format=layout.readable, interpolation=_REPACK, threads=1)
    except av.FFmpegError as error:
        raise InputError(f"its pixel format, {decoded.format.name}, is not supported") from error


def _plane(decoded: av.VideoFrame, number: int, layout: Layout) -> np.ndarray:
    return plane_view(decoded.planes[number], np.dtype("<u2" if layout.bits > 8 else "u1"))


def plane_view(plane: Any, dtype: np.dtype) -> np.ndarray:
    """A PyAV plane's samples, without its row padding."""
    top_row = max(0, -plane.line_size) * (plane.height - 1)  # the last in memory, if stored bottom up
    return np.ndarray((plane.height, plane.width), dtype, plane, top_row, (plane.line_size, dtype.itemsize))
