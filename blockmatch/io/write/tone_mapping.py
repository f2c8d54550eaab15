"""Showing HDR in sRGB, for the pictures that have no place for its tags."""

import functools
from collections.abc import Sequence

import cv2
import numpy as np

from blockmatch.io.frame import PQ, Colour
from blockmatch.io.read.ffmpeg.pixels import rgb_of
from blockmatch.io.write.encoder import planar_frame

_HALF_WHITE = 118  # cd/m². BT.2408's grey card, at 26, then comes out at 18%.
_BT2020 = 9
_BT2020_TO_709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)
_STRIP = 64  # rows, so that the floats stay in the cache


def tone_mapped(planes: Sequence[np.ndarray], bit_depth: int, colour: Colour) -> np.ndarray:
    """(H, W, 3) uint8 sRGB of PQ or HLG planes. Highlights roll off and keep their hue."""
    signal = rgb_of(planar_frame(planes, bit_depth, colour), colour, "rgb48le")
    picture = np.empty(signal.shape, np.uint8)
    for top in range(0, len(signal), _STRIP):
        light = _light_of(colour.transfer).take(signal[top : top + _STRIP])
        if colour.primaries == _BT2020:
            light = cv2.transform(light, _BT2020_TO_709)
        light *= 0xFFFF / (functools.reduce(np.maximum, cv2.split(light))[..., None] + _HALF_WHITE)
        picture[top : top + _STRIP] = _srgb().take(light.clip(0).astype(np.uint16))
    return picture


@functools.cache
def _light_of(transfer: int) -> np.ndarray:
    """In cd/m² for each 16-bit level, by BT.2100. HLG is shown at a peak of 1,000."""
    signal = np.linspace(0, 1, 2**16)
    if transfer == PQ:
        root = signal ** (32 / 2523)
        light = 10_000 * ((root - 107 / 128).clip(0) / (2413 / 128 - 2392 / 128 * root)) ** (8192 / 1305)
    else:
        upper = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        light = 1000 * np.where(signal <= 0.5, signal**2 / 3, upper) ** 1.2
    return light.astype(np.float32)


@functools.cache
def _srgb() -> np.ndarray:
    light = np.linspace(0, 1, 2**16)
    signal = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return np.rint(255 * signal).astype(np.uint8)
