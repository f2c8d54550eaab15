"""One frame of a clip: luma at once, colour on demand."""

from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, NamedTuple, Protocol, cast

import numpy as np
from numpy.typing import ArrayLike

from blockmatch.util.cached import cached_property
from blockmatch.util.luma import as_luma, as_samples
from blockmatch.util.mapping import SampleMapping

LIMITED_RANGE, FULL_RANGE = 1, 2
UNSPECIFIED = 2
BT601_MATRIX = 6
PQ, HLG = 16, 18

_STRIP = 64


@dataclass(frozen=True)
class Colour:
    """How to read `Frame.planes()`, in FFmpeg's codes, which PyAV's encoders take as they are."""

    range: int = FULL_RANGE
    matrix: int = BT601_MATRIX
    primaries: int = UNSPECIFIED
    transfer: int = UNSPECIFIED
    siting: int = 0  # where chroma samples lie among the luma's; 0 is unknown

    @property
    def is_hdr(self) -> bool:
        return self.transfer in (PQ, HLG)


@dataclass(frozen=True)
class Orientation:
    """What makes a stored picture upright: swap its axes, then mirror it."""

    transpose: bool = False
    flip_x: bool = False
    flip_y: bool = False

    def apply(self, picture: np.ndarray) -> np.ndarray:
        """Return an upright view."""
        if self.transpose:
            picture = picture.swapaxes(0, 1)
        return picture[:: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1]

    def copy(self, plane: np.ndarray) -> np.ndarray:
        """Return an upright, C-contiguous copy."""
        view = self.apply(plane)
        if not self.transpose:
            return view.copy()
        upright = np.empty(view.shape, view.dtype)
        for left in range(0, view.shape[1], _STRIP):  # twice as quick as one copy, which thrashes the cache
            upright[:, left : left + _STRIP] = view[:, left : left + _STRIP]
        return upright


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    def __str__(self) -> str:
        return ",".join(map(str, self))


@dataclass(frozen=True, eq=False)
class View:
    """Which of the source's pixels a frame shows: `box` out of the `whole` shape, resized to `shape`."""

    whole: tuple[int, int]
    box: Box
    shape: tuple[int, int]
    mask: np.ndarray | None = None  # the user's, of `shape`

    @property
    def pixel_size(self) -> tuple[float, float]:
        """The source's pixels in one of the frame's, across and down."""
        return self.box.width / self.shape[1], self.box.height / self.shape[0]

    def describe(self) -> str:
        (x, y, width, height), (rows, cols) = self.box, self.shape
        line = f"results are in the pixels of a {cols}x{rows} picture"
        if (height, width) != self.shape:
            line += f", resized from {width}x{height}"
        if (height, width) != self.whole:
            line += f", cropped at {x},{y} out of {self.whole[1]}x{self.whole[0]}"
        return line


class Form(NamedTuple):
    """How a frame's levels become the source's own samples again."""

    axes: str  # of one frame: Y and X, S for colour, C for other channels, and 1 for a length of one
    dtype: np.dtype
    mapping: SampleMapping | None = None
    channel: int = 0  # the frame's place among its extras


class Picture(Protocol):
    """The stored pixels behind a frame. Everything it returns is upright and C-contiguous."""

    def rgb(self) -> np.ndarray: ...

    def chroma(self) -> tuple[np.ndarray, ...]: ...


@dataclass(frozen=True, eq=False)
class Frame:
    """An upright frame. `index` and `time` (in seconds) count from the first frame of the whole clip."""

    index: int
    time: float
    duration: float
    luma: np.ndarray = field(repr=False)
    bit_depth: int
    picture: Picture = field(repr=False)
    colour: Colour = Colour()
    sample_aspect: Fraction = Fraction(1)  # a pixel's width over its height
    field_order: int = 0  # FFmpeg's code; 0 unless the frame is interlaced in a known order
    mask: np.ndarray | None = field(default=None, repr=False)  # (H, W) bool: where pixels count; None for all
    known: np.ndarray | None = field(default=None, repr=False)  # likewise: false where the source has NaN
    view: View | None = field(default=None, repr=False)  # None without crop, resize, every or mask
    every: int = 1  # by how much `index` grows from one frame to the next, unless frames are lost
    # These are for writing the frame out again, and come only from `open_clip(keeps_all=True)`.
    extras: tuple["Frame", ...] = field(default=(), repr=False)  # the other channels, or alpha, each as grey
    form: Form | None = field(default=None, repr=False)  # None for decoded video
    stored: np.ndarray | None = field(default=None, repr=False)  # the samples before any mapping

    @classmethod
    def from_array(
        cls, array: ArrayLike, index: int, time: float, duration: float, bit_depth: int | None = None
    ) -> "Frame":
        """Make a frame from a grey or RGB array, which the caller is then free to reuse."""
        samples, depth = as_samples(array, bit_depth)
        picture = ArrayPicture(samples.copy(), depth)
        return cls(index, time, duration, as_luma(picture.samples, depth)[0], depth, picture)

    @cached_property
    def digest(self) -> int:
        """The CRC-32 of the luma, by which saved motion knows its own frames."""
        from imagecodecs import deflate_crc32  # eight times as quick as zlib's

        return deflate_crc32(cast(bytes, self.luma.data.cast("B")))

    @property
    def is_rgb(self) -> bool:
        """Whether it is stored as red, green and blue, from which the luma is derived."""
        return isinstance(self.picture, ArrayPicture) and self.picture.samples.ndim == 3

    @property
    def reading(self) -> dict[str, Any]:
        """Those of the options crop, resize, every and mask that make this frame out of its source."""
        if (view := self.view) is None:
            return {}
        size = view.box.height, view.box.width
        options = {
            "crop": view.box if size != view.whole else None,
            "resize": max(view.shape) if size != view.shape else None,
            "every": self.every if self.every > 1 else None,
            "mask": view.mask,
        }
        return {name: value for name, value in options.items() if value is not None}

    def rgb(self) -> np.ndarray:
        """Return a new (H, W, 3) uint8 picture for display."""
        return self.picture.rgb()

    def planes(self) -> tuple[np.ndarray, ...]:
        """Return (Y, U, V) at the stored depth and subsampling, or (Y,) for grey. Y is `luma` itself.

        RGB sources give full-range BT.601 4:4:4. After a quarter turn, 4:2:2 and 4:1:1 have their chroma
        repeated to 4:4:4, because few encoders take the transposed layouts.
        """
        return (self.luma, *self.picture.chroma())


@dataclass(frozen=True, eq=False)
class StoredFrame:
    """An upright picture in its source's own sample type, which `Clip` turns into a `Frame`."""

    index: int
    time: float
    duration: float
    samples: ArrayLike
    stated_depth: int | None = None
    extras: tuple[np.ndarray, ...] = ()  # the channels that were not chosen
    axes: str = ""  # as for `Form`, where the shape of `samples` does not say


class ConvertedPicture:
    """What a picture becomes on its way to another process."""

    def __init__(self, rgb: np.ndarray, chroma: tuple[np.ndarray, ...]) -> None:
        self._rgb, self._chroma = rgb, chroma

    def rgb(self) -> np.ndarray:
        return self._rgb.copy()

    def chroma(self) -> tuple[np.ndarray, ...]:
        return tuple(plane.copy() for plane in self._chroma)


@dataclass(frozen=True, eq=False)
class ArrayPicture:
    """Full-range grey (H, W) or RGB (H, W, 3) samples."""

    samples: np.ndarray
    bit_depth: int

    def rgb(self) -> np.ndarray:
        samples = self.samples
        if self.bit_depth > 8:
            samples = np.rint(samples * np.float32(255 / ((1 << self.bit_depth) - 1)))
        samples = samples.astype(np.uint8, order="C")
        return samples if samples.ndim == 3 else np.stack([samples] * 3, axis=-1)

    def chroma(self) -> tuple[np.ndarray, ...]:
        if self.samples.ndim == 2:
            return ()
        luma = as_luma(self.samples, self.bit_depth)[0].astype(np.float32)
        middle, peak = 1 << (self.bit_depth - 1), (1 << self.bit_depth) - 1
        blue = (self.samples[..., 2] - luma) / 1.772
        red = (self.samples[..., 0] - luma) / 1.402
        return tuple(
            np.rint(difference + middle).clip(0, peak).astype(self.samples.dtype, order="C")
            for difference in (blue, red)
        )
