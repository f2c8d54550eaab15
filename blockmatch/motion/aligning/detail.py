"""A frame's detail at several scales, without its lighting and with its noise known."""

import copy
import functools
from dataclasses import dataclass, replace

import numpy as np

from blockmatch.kernels.flow.align import SIDE
from blockmatch.kernels.picture.bands import (
    MARGIN,
    band_energies,
    band_of,
    evenness,
    levelled,
    smoothed,
    turned_band,
    white_noise,
    without_spikes,
    without_stripes,
)
from blockmatch.motion.aligning.lighting import unlit
from blockmatch.search.prepared import read_only
from blockmatch.util.cached import cached_property
from blockmatch.util.opencv import serial_opencv

_FEWEST_PIXELS = 2000  # in a band that is halved again
_SMALLEST_SIDE = 8
# The mean squares of a band and of its slope, for white noise of variance 1, times the scale squared.
_FINEST_NOISE, _COARSER_NOISE = (0.066, 0.044), (0.052, 0.030)
ROUNDING_NOISE = 1 / 12
_MIDDLE = 80  # pixels of a band, in which a pattern shows its period
_SPARSEST = 4  # one tile in so many
_FEW_TILES = 40
_LEAST_SIGNAL, _PLAIN_SIGNAL = 0.3, 25
_SPIKE = 8  # deviations of the noise


@dataclass(eq=False)
class Band:
    padded: np.ndarray  # float32, with NaN in its margin and under the mask
    scale: int  # the frame's pixels in one of its own
    energy: float
    noise: float  # the part of `energy` that is white, and so is noise or a sensor's pattern
    slope: float  # the mean square of its slope
    slope_noise: float

    @property
    def samples(self) -> np.ndarray:
        return self.padded[MARGIN:-MARGIN, MARGIN:-MARGIN]

    def tile_centres(self, enough: int | None = None) -> np.ndarray:
        return _tile_centres(*self.samples.shape, enough)

    @property
    def transform_shape(self) -> tuple[int, ...]:
        return tuple(map(_padded_side, self.samples.shape))

    @property
    def levelled(self) -> np.ndarray:
        return levelled(self.padded, self.energy**0.5)

    @cached_property
    def spectrum(self) -> np.ndarray:
        plane = np.where(np.isnan(self.samples), np.float32(0), self.samples)
        sizes = np.abs(plane)
        plane /= sizes + (2 * sizes.mean() + 1e-9)  # so that a few strong edges cannot outvote the rest
        return np.fft.rfft2(plane, self.transform_shape)

    @property
    def evenness(self) -> float:
        """1 if all of it has the same energy, and near 0 if a few places have it all."""
        return evenness(self.padded)

    def middle(self) -> "Band":
        top, left = (max(side - _MIDDLE, 0) // 2 for side in self.samples.shape)
        return replace(self, padded=self.padded[top:, left:][: _MIDDLE + 2 * MARGIN, : _MIDDLE + 2 * MARGIN])

    def turned(self, gain: complex, centre: complex) -> "Band":
        """With what lay at `gain * p` from the frame's `centre` now at p."""
        return replace(
            self, padded=turned_band(self.padded, complex(gain), centre / self.scale + MARGIN * (1 + 1j))
        )


class Detail:
    """Build it once for a frame that is compared with several others. `mask` is true where pixels count.

    The finest band is halved until it has at most `most_pixels`. Each of `spike_rounds` removes fainter hot
    pixels.
    """

    def __init__(
        self,
        luma: np.ndarray,
        mask: np.ndarray | None = None,
        most_pixels: int = 400_000,
        spike_rounds: int = 3,
    ) -> None:
        self.luma, self.mask, self.centre = luma, mask, centre_of(luma.shape)
        self.bands: list[Band] = []  # finest first; none if there is next to nothing to see
        self.had_spikes = self.was_lit = False
        counted = luma.size if mask is None else np.count_nonzero(mask)
        if min(luma.shape) < _SMALLEST_SIDE or counted < _SMALLEST_SIDE**2:
            return
        plane, scale = read_only(filled(luma, mask)), 1
        for rounds_left in reversed(range(spike_rounds + 1)):
            variance = white_noise(plane, plane) * luma.size / counted + ROUNDING_NOISE
            if not rounds_left or (calmer := without_spikes(plane, _SPIKE * (variance + 1) ** 0.5)) is None:
                break
            plane, self.had_spikes = read_only(calmer), True
        self.samples, self.variance = plane, variance
        while plane.size > most_pixels and min(plane.shape) >= 2 * SIDE:
            plane, scale = smoothed(plane, 2), 2 * scale
        blurs, seen = _blurs(plane), None if mask is None else mask[::scale, ::scale]
        flat = unlit(plane, blurs[2], seen)
        if (level := without_stripes(plane if flat is None else flat)) is not None:
            level += (plane if flat is None else flat).mean() - level.mean()  # lighting is a ratio
            blurs = _blurs(level)
            flat = unlit(level, blurs[2], seen) if flat is None else level
        if flat is not None:
            blurs, self.was_lit = _blurs(flat), True
        bands = [band_of(fine, coarse) for fine, coarse in zip(blurs, blurs[2:], strict=False)]
        self.bands = [_band(padded, scale << level, mask, variance) for level, padded in enumerate(bands)]

    @property
    def is_only_noise(self) -> bool:
        """Whether no band has detail that another frame could be seen to share."""
        shares = ((1 - band.noise / (band.energy + 1e-9), band.samples.size) for band in self.bands)
        return not any(share > _LEAST_SIGNAL and share * size**0.5 > _PLAIN_SIGNAL for share, size in shares)

    def within(self, mask: np.ndarray) -> "Detail":
        """Sharp detail outside `mask` may have passed for noise, which is at most what is left inside."""
        part, finest = copy.copy(self), self.bands[0]
        left = _band(finest.padded.copy(), finest.scale, mask, self.variance).energy
        variance = self.variance * min(left / finest.noise + 1e-3, 1)
        part.bands = [_band(band.padded.copy(), band.scale, mask, variance) for band in self.bands]
        return part

    def turned(self, gain: complex) -> "Detail":
        turned = copy.copy(self)
        turned.bands = [band.turned(gain, self.centre) for band in self.bands]
        return turned


def _band(padded: np.ndarray, scale: int, mask: np.ndarray | None, variance: float) -> Band:
    if mask is not None:
        padded[MARGIN:-MARGIN, MARGIN:-MARGIN][~mask[::scale, ::scale]] = np.nan
    noise, slope_noise = _FINEST_NOISE if scale == 1 else _COARSER_NOISE
    (energy, slope), share = band_energies(padded), variance / scale**2
    return Band(padded, scale, energy, noise * share, slope, slope_noise * share)


def _blurs(plane: np.ndarray) -> list[np.ndarray]:
    """Each half the size of the last, until two follow the smallest that will give a band."""
    blurs = [smoothed(plane, 1)]
    while len(blurs) < 3 or (blurs[-3].size > _FEWEST_PIXELS and min(blurs[-3].shape) >= 24):
        blurs.append(smoothed(blurs[-1][::2, ::2].copy(), 1))
    return blurs


def flattened(luma: np.ndarray, mask: np.ndarray | None) -> np.ndarray | None:
    """Without its lighting, or None if that is not most of what it shows."""
    plane = read_only(filled(luma, mask))
    return unlit(plane, _blurs(plane)[2], mask)


def centre_of(shape: tuple[int, ...]) -> complex:
    return complex(shape[1] - 1, shape[0] - 1) / 2


def matrix_of(shift: complex, gain: complex, centre: complex) -> np.ndarray:
    """(2, 3): turns and scales by `gain` about `centre`, and then shifts."""
    offset = centre * (1 - gain) + shift
    return np.array([[gain.real, -gain.imag, offset.real], [gain.imag, gain.real, offset.imag]]) + 0.0


def filled(luma: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    """With the pixels outside `mask` made up smoothly from those inside, so that they hold no detail."""
    if mask is None:
        return luma
    import cv2

    def fill(sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if max(sums.shape) == 1:
            return sums / np.maximum(weights, 1e-20)
        around = cv2.pyrUp(fill(cv2.pyrDown(sums), cv2.pyrDown(weights)), dstsize=sums.shape[::-1])
        trust = np.maximum(weights, 0.25)
        return sums / trust + around * (1 - weights / trust)

    weights = mask.astype(np.float32)
    with serial_opencv():
        return np.rint(fill(luma * weights, weights)).astype(luma.dtype)


@functools.cache
def _padded_side(side: int) -> int:
    """Room for a shift of half the side without wrapping round, at a length that transforms quickly."""
    lengths = (odd << power for odd in (1, 3, 5) for power in range(17))
    return min(length for length in lengths if length >= 1.5 * side)


@functools.lru_cache(64)
def _tile_centres(height: int, width: int, enough: int | None) -> np.ndarray:
    """Evenly over a band, as complex numbers. They overlap where there would be few.

    Where there would be several times `enough`, some are left out.
    """
    spacing = SIDE if height * width >= _FEW_TILES * SIDE**2 else SIDE // 2
    xs, ys = (
        np.linspace(0, max(side - SIDE, 0), max(round((side - SIDE) / spacing), 0) + 1).round()
        + (SIDE - 1) / 2
        for side in (width, height)
    )
    rows, cols = np.indices((len(ys), len(xs)))
    every = min(max(round(rows.size / enough), 1), _SPARSEST) if enough else 1
    return (xs + 1j * ys[:, None])[(cols + max(every // 2, 1) * rows) % every == 0]
