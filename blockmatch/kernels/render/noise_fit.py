"""The small fits of `denoise`, which as numpy calls would take much of a small frame's time."""

import math

import numpy as np

from blockmatch.kernels.core.jit import kernel, lean_kernel
from blockmatch.kernels.render.spectra import BAND_SIZES, BANDS

_NEGLIGIBLE = 1e-4  # of the highest variance
_LEAST_SAY = 0.01  # which lets the flat areas of a drawing outvote its moving edges
_DEVIATIONS = 3  # that chance may take off a measured variance
_SURE = 0.5  # the purity at which a bin is believed outright
_HEADROOM = 1.05  # of an unsure variance over the typical one
_SIZES = BAND_SIZES / BAND_SIZES.sum()


@kernel
def split_variances(means: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """A variance for each bin, a share for each band, and the mean variance.

    `means` is (bins, 2, BANDS): the energies of blocks and of their changes, of which the lesser is noise.
    """
    bins, tiny = len(counts), 1e-9
    purity, logs = np.empty((bins, BANDS)), np.empty((bins, BANDS))
    sureness, variances, shares = np.zeros(bins), np.zeros(bins), np.zeros(BANDS)
    for at, band in np.ndindex(bins, BANDS):
        logs[at, band] = min(means[at, 0, band], means[at, 1, band])
        tiny = max(tiny, _NEGLIGIBLE * float(logs[at, band]) + 1e-9)
    for at, band in np.ndindex(bins, BANDS):
        purity[at, band] = (logs[at, band] / (means[at, 0, band] + tiny)) ** 4 * _SIZES[band] + 1e-9
        logs[at, band], sureness[at] = math.log(logs[at, band] + tiny), sureness[at] + purity[at, band]
    for _ in range(2):
        for at in range(bins):
            variances[at] = 0
            for band in range(BANDS):
                variances[at] += purity[at, band] / sureness[at] * (logs[at, band] - shares[band])
        for band in range(BANDS):
            total = weight = 0.0
            for at in range(bins):
                total += purity[at, band] * counts[at] * (logs[at, band] - variances[at])
                weight += purity[at, band] * counts[at]
            shares[band] = total / weight
    # The fit must not put more in any band than was measured there, give or take chance.
    for at, band in np.ndindex(bins, BANDS):
        slack = _DEVIATIONS * math.sqrt(2 / (counts[at] * BAND_SIZES[band]))
        variances[at] = min(variances[at], logs[at, band] + slack - shares[band])
    usual = say = scale = typical = blocks = 0.0
    for at in range(bins):
        weight = (sureness[at] + _LEAST_SAY) * counts[at]
        usual, say = usual + weight * variances[at], say + weight
    for band in range(BANDS):
        scale += math.exp(shares[band]) * _SIZES[band]
    for band in range(BANDS):
        shares[band] = math.exp(shares[band]) / scale
    for at in range(bins):
        # A bin with nothing but detail in it must not read much higher than the others.
        excess = max(variances[at] - usual / say - math.log(_HEADROOM), 0)
        variances[at] = math.exp(variances[at] - excess * max(1 - sureness[at] / _SURE, 0)) * scale
        typical, blocks = typical + variances[at] * counts[at], blocks + counts[at]
    return variances, shares, typical / blocks


@lean_kernel
def interpolated(places: np.ndarray, knots: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """`np.interp` of flat float32 `places`, as a sum of ramps, which needs no search."""
    for at in range(len(out)):
        out[at] = values[0]
    for knot in range(len(knots) - 1):
        start, length = np.float32(knots[knot]), np.float32(knots[knot + 1] - knots[knot] + 1e-9)
        slope = np.float32((values[knot + 1] - values[knot]) / length)
        for at in range(len(out)):
            out[at] += slope * min(max(places[at] - start, np.float32(0)), length)


@lean_kernel
def exposure_line(
    before: np.ndarray, after: np.ndarray, rows: int, cols: int, damping: float
) -> tuple[float, float]:
    """The slope and offset of `before - after` against `after`, at the centres of two maps' blocks."""
    levels = squares = lost = products = 0.0
    for row in range(1, 2 * rows, 2):
        for col in range(1, 2 * cols, 2):
            level, loss = np.float64(after[row, col]), np.float64(before[row, col] - after[row, col])
            levels, squares, lost, products = (
                levels + level,
                squares + level**2,
                lost + loss,
                products + loss * level,
            )
    count = rows * cols
    slope = (products - lost * levels / count) / (squares - levels**2 / count + damping * count)
    return slope, (lost - slope * levels) / count
