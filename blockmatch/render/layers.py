"""A frame as the planes that are denoised one by one, and its channels again from those."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from blockmatch.io.frame import Frame
from blockmatch.kernels.picture.compensate import round_sums
from blockmatch.kernels.render.merge import Canvas, Plane
from blockmatch.kernels.render.trails import BLOCK
from blockmatch.render.channels import channels_of
from blockmatch.search.prepared import PreparedFrame

# Brightness and two colour differences. It is orthonormal, so independent noise keeps its strength.
_OPPONENT = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])
_ZEROS = np.array([0, 2**15, 2**15])  # as 16-bit levels, which take half the memory of floats


class Layer(NamedTuple):
    """The picture, or another channel of a stack."""

    planes: list[Plane]  # brightness, and then any two of colour
    gain: float  # from noise in the source's units to noise in the planes


def levels_per_unit(frame: Frame) -> float:
    return frame.form.mapping.scale if frame.form and frame.form.mapping else 1


def layers_of(frame: Frame) -> list[Layer]:
    """What comes with colour is alpha, which is left out."""
    has_colour = frame.form is None or "S" in frame.form.axes
    return [_layer_of(each) for each in (frame, *(() if has_colour else frame.extras))]


def _layer_of(frame: Frame) -> Layer:
    gain = levels_per_unit(frame)
    if frame.is_rgb:
        red, green, blue = colours = channels_of(frame)[:3]
        mixed = _mixed(colours, _OPPONENT * _stretch(frame), _ZEROS + 0.5)
        planes = tuple(plane.astype(np.uint16) for plane in mixed)
        is_grey = np.array_equal(red, green) and np.array_equal(red, blue)  # so its noise adds up in full
        gain *= _stretch(frame) * math.sqrt(3 if is_grey else 1)
    else:
        planes = frame.planes()
    padded = (PreparedFrame(plane, 8 * plane.itemsize, BLOCK) for plane in planes)
    return Layer([Plane(each.source(), Canvas.of(each.height, each.width)) for each in padded], gain)


def channels_from(made: Sequence[np.ndarray], layer: Layer, frame: Frame) -> list[np.ndarray]:
    """Round the float32 planes that were `made` from a layer of `frame` into its own channels."""
    inverse = _OPPONENT.T / _stretch(frame)
    channels = [np.empty((canvas.height, canvas.width), frame.luma.dtype) for _, canvas in layer.planes]
    for plane, out in zip(
        _mixed(made, inverse, -inverse @ _ZEROS) if frame.is_rgb else made, channels, strict=True
    ):
        round_sums(plane, (1 << frame.bit_depth) - 1, out)
    return channels


def _stretch(frame: Frame) -> float:
    return 2 ** (16 - frame.bit_depth) / math.sqrt(3) * 0.999


def _mixed(planes: Sequence[np.ndarray], matrix: np.ndarray, offsets: np.ndarray) -> Iterator[np.ndarray]:
    for offset, *weights in np.column_stack([offsets, matrix]).astype(np.float32):
        total = np.full(planes[0].shape, offset)
        for plane, weight in zip(planes, weights, strict=True):
            total += plane * weight
        yield total
