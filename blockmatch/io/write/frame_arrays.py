"""Frames put back into their source's own type, units and shape."""

import numpy as np

from blockmatch.io.frame import ArrayPicture, Frame
from blockmatch.io.read.ffmpeg.pixels import rgb_of
from blockmatch.io.write.encoder import planar_frame


def pixels_of(frame: Frame) -> np.ndarray:
    """New (H, W, C) samples with every channel. Luma and chroma become RGB, of 8 or else 16 bits."""
    own, *extras = map(_samples_of, (frame, *frame.extras))
    extras.insert(frame.form.channel if frame.form else 0, own)
    return np.concatenate(extras, axis=2)


def array_of(frame: Frame) -> np.ndarray:
    """`pixels_of`, in the shape of the source's own frames."""
    pixels = pixels_of(frame)
    axes = frame.form.axes.replace("S", "C") if frame.form else "YXC" if pixels.shape[2] > 1 else "YX"
    order = ["YXC".index(axis) for axis in axes if axis != "1"]
    pixels = np.ascontiguousarray(pixels.transpose(order) if "C" in axes else pixels[..., 0])
    return pixels[*(None if axis == "1" else slice(None) for axis in axes)]


def _samples_of(frame: Frame) -> np.ndarray:
    if frame.stored is not None:  # no stage has changed it
        return np.atleast_3d(frame.stored)
    if isinstance(frame.picture, ArrayPicture):
        levels = frame.picture.samples
    elif len(planes := frame.planes()) > 1:
        planar = planar_frame(planes, frame.bit_depth, frame.colour)
        levels = rgb_of(planar, frame.colour, "rgb24" if frame.bit_depth == 8 else "rgb48le")
    else:
        levels = frame.luma
    levels = np.atleast_3d(levels)
    if (form := frame.form) is None:
        return levels
    if form.dtype.kind == "b":
        return levels >= 1 << (frame.bit_depth - 1)
    samples = form.mapping.invert(levels) if form.mapping else levels.astype(form.dtype, copy=False)
    if frame.known is not None and samples.dtype.kind == "f":
        samples[~frame.known] = np.nan
    return samples
