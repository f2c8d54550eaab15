"""The smooth local motion that is left between two frames once the camera's is known."""

import math

import cv2
import numpy as np

from blockmatch.kernels.flow import align
from blockmatch.motion.aligning.alignment import Move, Pair
from blockmatch.motion.aligning.detail import Band, Detail
from blockmatch.util.opencv import serial_opencv

_SPACING = 8  # pixels of the finest band that is used
_ROUNDS = 4
_WANTED_ERROR = 0.1  # pixels of the band; noisier tiles are pooled over a wider area to reach it
_LEAST_RADIUS = 5
_PRIOR = 0.1  # of the usual tile's information, which keeps plain areas from wandering


@serial_opencv()
def local_flow(current: Detail, reference: Detail, move: Move) -> np.ndarray:
    """(H, W, 2) float32: from each pixel of `current` to its place in `reference`, which is near `move`'s."""
    gain, (height, width) = 1 + move.turn, current.luma.shape
    pair = Pair(current, reference.turned(gain) if move.turn else reference)
    spacing = _SPACING * pair.bands[pair.last][0].scale
    xs, ys = (np.arange(0, side, spacing) + (spacing - 1) / 2 for side in (width, height))
    points = xs + 1j * ys[:, None] - current.centre
    vectors = np.full(points.shape, move.shift / gain)
    for level in range(pair.coarsest, pair.last - 1, -1):
        scale = pair.bands[level][0].scale
        radius = min(_pooling_radius(pair.bands[level]) * scale, max(height, width)) / spacing
        for _ in range(_ROUNDS):
            tiles = pair.compare(level, points.ravel(), vectors.ravel()).reshape(*points.shape, -1)
            vectors += scale * _steps(tiles, radius)
    bends = vectors * gain - move.shift
    pairs = np.stack([bends.real, bends.imag], axis=-1).astype(np.float32)
    flow = cv2.resize(pairs, None, fx=spacing, fy=spacing, interpolation=cv2.INTER_LINEAR)[:height, :width]
    whole = move.at(np.arange(width) + 1j * np.arange(height)[:, None] - current.centre)
    return flow + whole.astype(np.complex64).view(np.float32).reshape(height, width, 2)


def _pooling_radius(bands: tuple[Band, Band]) -> float:
    """In the bands' pixels: of the Gaussian window in which their noise leaves the wanted error."""
    variance = sum(
        2 * align.NOISE_AREA * band.noise / max(band.slope - band.slope_noise, band.slope / 50, 1e-9)
        for band in bands
    )
    return max(math.sqrt(variance / (4 * math.pi)) / _WANTED_ERROR, _LEAST_RADIUS)


def _steps(tiles: np.ndarray, radius: float) -> np.ndarray:
    """The least-squares correction at each tile, from those within about `radius` tiles."""
    likeness = tiles[..., align.CORRELATION].clip(0)
    weights = likeness / (1.05 - likeness) * tiles[..., align.COUNT] / align.SIDE**2
    terms = (weights[..., None] * tiles[..., align.PULL_X :]).astype(np.float32)
    usual = float((terms[..., 2] + terms[..., 4]).mean()) / 2 + 1e-9
    x, y, xx, xy, yy, own_xx, own_xy, own_yy = np.moveaxis(cv2.GaussianBlur(terms, (0, 0), radius), 2, 0)
    # Slopes that are not shared are noise or a mismatch, and a little of them keeps the steps short.
    xx, xy, yy = (0.8 * shared + 0.2 * own for shared, own in ((xx, own_xx), (xy, own_xy), (yy, own_yy)))
    xx, yy = np.maximum(xx, 0) + _PRIOR * usual, np.maximum(yy, 0) + _PRIOR * usual
    xy = xy.clip(-0.95 * np.sqrt(xx * yy), 0.95 * np.sqrt(xx * yy))
    steps = (xy * y - yy * x + 1j * (xy * x - xx * y)) / np.maximum(xx * yy - xy * xy, 1e-20)
    return steps / np.maximum(np.abs(steps), 1)
