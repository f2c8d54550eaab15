"""A synthetic picture to train on, and its blend with a real frame.

Clips often open on black or a title, and a model learnt from that alone could tell no later blocks apart.
"""

import functools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from blockmatch.search.prepared import PreparedFrame
from blockmatch.settings import Settings

_SIDE = 256


@functools.cache
def stand_in_picture() -> np.ndarray:
    """Shaded regions with sharp edges in every direction: read-only uint8."""
    noise = np.random.default_rng(0).standard_normal((3, _SIDE, _SIDE))
    frequency = np.hypot(np.fft.fftfreq(_SIDE)[:, None], np.fft.rfftfreq(_SIDE)) + 4 / _SIDE
    clouds = np.fft.irfft2(np.fft.rfft2(noise) / frequency ** np.array([3, 3, 1.5])[:, None, None])
    first, second, shading = clouds / clouds.std(axis=(1, 2), keepdims=True)
    picture = (128 + 40 * np.rint(first) + 25 * np.rint(second) + 15 * shading).clip(0, 255).astype(np.uint8)
    picture.flags.writeable = False
    return picture


def training_blocks(frame: PreparedFrame, settings: Settings, count: int) -> np.ndarray:
    """(count, block, block) from random places in the frame. Each eighth or blank one is synthetic."""
    random = np.random.default_rng(settings.seed)

    def draw(picture: np.ndarray, count: int) -> np.ndarray:
        windows = sliding_window_view(picture, (settings.block, settings.block))
        return windows[*(random.integers(extent, size=count) for extent in windows.shape[:2])]

    blocks = draw(frame.luma, count)
    replaced = np.flatnonzero((np.arange(count) % 8 == 0) | (np.ptp(blocks, axis=(1, 2)) == 0))
    # The range that the samples really use; a blank frame shows none, so its depth stands in.
    low, high = frame.extremes()
    shift = max(0, (high.bit_length() if high > low else frame.bit_depth) - 8)
    blocks[replaced] = draw(stand_in_picture().astype(blocks.dtype) << shift, len(replaced))
    return blocks
