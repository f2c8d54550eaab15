"""A synthetic picture that joins every training frame.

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
    """(count, block, block) samples like the frame's: from random places in it, and an eighth synthetic."""
    random, luma, parts = np.random.default_rng(settings.seed), frame.luma, []
    synthetic = stand_in_picture().astype(luma.dtype) << max(0, frame.extremes()[1].bit_length() - 8)
    for picture, share in ((luma, count - count // 8), (synthetic, count // 8)):
        windows = sliding_window_view(picture, (settings.block, settings.block))
        parts.append(windows[*(random.integers(extent, size=share) for extent in windows.shape[:2])])
    return np.concatenate(parts)
