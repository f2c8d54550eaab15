"""A frame's planes as a stage sees them, and a new frame from the planes that it has made."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from blockmatch.io.frame import ArrayPicture, Colour, Frame, Picture
from blockmatch.io.write.picture_writers import rgb_of_planes
from blockmatch.util.luma import as_luma

MoveMask = Callable[[np.ndarray], np.ndarray]


def channels_of(frame: Frame) -> tuple[np.ndarray, ...]:
    """(Y,), (Y, U, V) or (R, G, B) as they are stored, and then any alpha or other channels of a stack.

    Each is 2-D and C-contiguous, of `frame.bit_depth` bits, and must not be changed. Only U and V can be
    smaller than the frame. Unless `frame.is_rgb`, the first is `frame.luma`.
    """
    if isinstance(frame.picture, ArrayPicture) and frame.is_rgb:
        own = tuple(map(np.ascontiguousarray, np.moveaxis(frame.picture.samples, 2, 0)))
    else:
        own = frame.planes()
    return (*own, *(extra.luma for extra in frame.extras))


def with_channels(frame: Frame, channels: Sequence[np.ndarray], move_mask: MoveMask | None = None) -> Frame:
    """The frame with new planes, of the same types and shapes as `channels_of(frame)`.

    A stage that moves the picture passes `move_mask`, which moves a bool (H, W) array likewise, so that the
    mask and the places of NaN follow. `dataclasses.replace` changes the result's time and duration.
    """
    count = len(channels) - len(frame.extras)
    extras = tuple(
        with_channels(extra, [plane], move_mask)
        for extra, plane in zip(frame.extras, channels[count:], strict=True)
    )
    luma = np.ascontiguousarray(channels[0])
    picture: Picture = _PlanarPicture(frame.colour, frame.bit_depth, channels[:count])
    if isinstance(frame.picture, ArrayPicture):
        samples = np.stack(channels[:count]).transpose(1, 2, 0) if frame.is_rgb else luma
        luma, picture = as_luma(samples, frame.bit_depth)[0], ArrayPicture(samples, frame.bit_depth)
    mask, known = (
        each if each is None or not move_mask else move_mask(each) for each in (frame.mask, frame.known)
    )
    return replace(frame, luma=luma, picture=picture, mask=mask, known=known, extras=extras, stored=None)


@dataclass(frozen=True, eq=False)
class _PlanarPicture:
    colour: Colour
    bit_depth: int
    planes: Sequence[np.ndarray]

    def rgb(self) -> np.ndarray:
        return rgb_of_planes(self.planes, self)

    def chroma(self) -> tuple[np.ndarray, ...]:
        return tuple(map(np.ascontiguousarray, self.planes[1:]))
