"""How strong a plane's noise is, by brightness and by frequency.

Detail raises a block's energy, and wrong motion raises the energy of its change, so the noise is the lesser
of the two, in the quietest blocks. Where they are equal there is nothing but noise, and the figure is sure.
"""

import functools
from typing import NamedTuple

import numpy as np

from blockmatch.kernels.render.merge import CELL, Motion, Plane
from blockmatch.kernels.render.noise_fit import interpolated, split_variances
from blockmatch.kernels.render.shrinkage import SIDE
from blockmatch.kernels.render.spectra import (
    BAND,
    BANDS,
    measure_blocks,
    quiet_blocks,
    ranking_keys,
)

_SAMPLED_BLOCKS = 640, 4096  # a quarter of the blocks, within these limits


class Noise(NamedTuple):
    """A DCT coefficient has the variance of its block's level of brightness, times its band's share."""

    levels: np.ndarray
    variances: np.ndarray
    shares: np.ndarray
    typical_variance: float

    @classmethod
    def white(cls, sigma: float) -> "Noise":
        return cls(np.zeros(1), np.full(1, sigma**2), np.ones(BANDS), sigma**2)

    def variances_at(self, brightness: np.ndarray) -> np.ndarray:
        variances = np.empty_like(brightness)
        interpolated(brightness.ravel(), self.levels, self.variances, variances.ravel())
        return variances

    def spectrum(self) -> np.ndarray:
        """(8, 8) float32 shares. That of a block's mean is 0, so that no filter touches it."""
        spectrum = self.shares.astype(np.float32)[BAND]
        spectrum[0, 0] = 0
        return spectrum


@functools.lru_cache(maxsize=8)
def _sampled_blocks(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    rows, cols = max(1, height // SIDE), max(1, width // SIDE)
    count = np.clip(rows * cols // 4, *_SAMPLED_BLOCKS)
    chosen = np.sort(np.random.default_rng(0).permutation(rows * cols)[:count])
    return chosen % cols * SIDE, chosen // cols * SIDE


def estimate_noise(
    plane: Plane, motion: Motion | None, brightness: np.ndarray, mask: np.ndarray | None
) -> Noise:
    """`brightness` is a map of the plane's corners. `mask` may have the luma's size."""
    source, (width, height, *_) = plane
    xs, ys = _sampled_blocks(height, width)
    if mask is not None:
        inside = mask[ys * len(mask) // height, xs * mask.shape[1] // width]
        xs, ys = (xs[inside], ys[inside]) if inside.any() else (xs, ys)
    energies = np.empty((len(xs), 2, 2, BANDS), np.float32)
    still = Motion(source, np.zeros((1, 1, 2), np.float32), SIDE, SIDE)
    measure_blocks(source, motion or still, width, height, xs, ys, energies)
    ranks = np.sort(ranking_keys(energies))
    levels, counts, means = quiet_blocks(energies, brightness[ys // CELL + 1, xs // CELL + 1], ranks)
    if motion is None:  # with only one picture to go by, take the noise to be white
        lowest, second = np.sort(means[:, 0]).T[:2, :, None]
        means[:, 0], means[:, 1] = np.maximum(means[:, 0], second), lowest  # that cannot vouch for itself
    return Noise(levels, *split_variances(means, counts))
