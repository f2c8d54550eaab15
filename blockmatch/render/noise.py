"""How strong a plane's noise is, by brightness and by frequency.

Detail raises a block's energy, and wrong motion raises the energy of its change, so the noise is the lesser
of the two, in the quietest blocks. Where they are equal there is nothing but noise, and the figure is sure.
"""

import functools
from typing import NamedTuple

import numpy as np

from blockmatch.kernels.render.merge import CELL, Motion, Plane
from blockmatch.kernels.render.shrinkage import SIDE
from blockmatch.kernels.render.spectra import (
    BAND,
    BAND_SIZES,
    BANDS,
    add_quietest,
    measure_blocks,
    ranking_keys,
)

_SAMPLED_BLOCKS = 640, 4096  # a quarter of the blocks, within these limits
_BINS = 12  # of brightness
_FEWEST_BLOCKS = 16  # in a bin that counts
_QUIET_SHARE = 0.25
_NEGLIGIBLE = 1e-4  # of the highest variance
_LEAST_SAY = 0.01  # which lets the flat areas of a drawing outvote its moving edges
_DEVIATIONS = 3  # that chance may take off a measured variance
_SURE = 0.5  # the purity at which a bin is believed outright
_HEADROOM = 1.05  # of an unsure variance over the typical one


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
        return np.interp(brightness, self.levels, self.variances).astype(np.float32)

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
    levels, counts, means = _quiet_blocks(energies, brightness[ys // CELL + 1, xs // CELL + 1])
    own, change = means[:, 0], means[:, 1]
    if motion is None:  # with only one picture to go by, take the noise to be white
        lowest, second = np.sort(own).T[:2, :, None]
        own, change = np.maximum(own, second), lowest  # the lowest band cannot vouch for itself
    variances, shares = _fitted(own, np.minimum(own, change), counts)
    return Noise(levels, variances, shares, float((variances * counts).sum() / counts.sum()))


def _quiet_blocks(energies: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each bin of brightness: the level, number and (2, BANDS) mean energies of its quietest blocks.

    One half of the coefficients chooses the blocks and the other is measured, so that luck has no part in it.
    """
    low, high = levels.min(), levels.max()
    bins = ((levels - low) * ((_BINS - 0.01) / (high - low or 1))).astype(np.int64)
    counts = np.bincount(bins)
    quotas = np.ceil(counts * _QUIET_SHARE).astype(np.int64)
    sums, level_sums = add_quietest(energies, levels, bins, np.sort(ranking_keys(energies)), quotas)
    kept = counts >= min(_FEWEST_BLOCKS, counts.max())
    quotas = quotas[kept]
    return level_sums[kept] / quotas, quotas, sums[kept] / (quotas[:, None, None] * BAND_SIZES)


def _fitted(own: np.ndarray, noise: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split (bins, BANDS) variances into a variance for each bin and a share for each band."""
    tiny, sizes = _NEGLIGIBLE * noise.max() + 1e-9, BAND_SIZES / BAND_SIZES.sum()
    purity = (noise / (own + tiny)) ** 4 * sizes + 1e-9
    weights, logs, shares = purity * counts[:, None], np.log(noise + tiny), np.zeros(BANDS)
    for _ in range(2):
        variances = (weights * (logs - shares)).sum(1) / weights.sum(1)
        shares = (weights * (logs - variances[:, None])).sum(0) / weights.sum(0)
    # The fit must not put more in any band than was measured there, give or take chance.
    slack = _DEVIATIONS * np.sqrt(2 / (counts[:, None] * BAND_SIZES))
    variances = np.minimum(variances, (logs + slack - shares).min(1))
    # A bin with nothing but detail in it must not read much higher than the others.
    sureness = purity.sum(1)
    say = (sureness + _LEAST_SAY) * counts
    excess = variances - (say * variances).sum() / say.sum() - np.log(_HEADROOM)
    variances -= np.maximum(excess, 0) * np.maximum(1 - sureness / _SURE, 0)
    total = (np.exp(shares) * sizes).sum()
    return np.exp(variances) * total, np.exp(shares) / total
