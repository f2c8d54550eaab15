"""Denoising one plane: merge its neighbours along the motion, then filter the noise that remains."""

from collections.abc import Sequence

import numpy as np

from blockmatch.kernels.picture.planes import Source
from blockmatch.kernels.render.merge import (
    CELL,
    Canvas,
    Doubt,
    Motion,
    Plane,
    add_map,
    add_neighbour,
    corner_means,
    finish_merging,
)
from blockmatch.kernels.render.noise_fit import exposure_line
from blockmatch.kernels.render.shrinkage import SIDE, mirror_edges, shrink_blocks
from blockmatch.render.noise import Noise

# Noise alone gives a difference a mean square of two variances, and its cells' means a sixteenth of that.
_FINE, _COARSE, _ALLOWANCE = 1.2, 5.0, 2.8
_THRESHOLD = 2.9  # standard deviations, below which the pilot drops a coefficient
_CAUTION = 0.9  # scales the noise that the Wiener filter assumes
_BOOST = 1.25  # makes up for what blending between corners takes from a change to their means

# What is left of white noise in the DCT of a map of means, each of which shares cells with the next.
_response = np.cos(np.arange(SIDE) * np.pi / (2 * SIDE)) ** 2 * (7 / 8) + 1 / 16
_SPECTRUM_OF_MEANS = (np.outer(_response, _response) / CELL**2).astype(np.float32)
_SPECTRUM_OF_MEANS[0, 0] = 0


def brightness_of(luma: Plane) -> np.ndarray:
    """A map of the mean around each corner."""
    return _means(luma.canvas, luma.source)


def subsampled(corners: np.ndarray, canvas: Canvas, shrinks: Sequence[int]) -> np.ndarray:
    """The same map for a canvas that has one sample in `shrinks`, down and across."""
    for axis, shrink in enumerate(shrinks):
        corners = corners.take(np.arange(canvas.map_shape[axis]) * shrink, axis, mode="clip")
    return corners


def denoised(plane: Plane, motions: Sequence[Motion], noise: Noise, brightness: np.ndarray) -> np.ndarray:
    """Float32 rows, which run on past the width."""
    source, canvas = plane
    variances, low_share = noise.variances_at(brightness), float(noise.shares[0])
    doubt = Doubt(_FINE, _COARSE / max(low_share, 1.0), _ALLOWANCE)
    merged, totals, squares = canvas.new_plane(), canvas.new_map(1), canvas.new_map(1)
    for motion in motions:
        add_neighbour(canvas, source, motion, doubt, variances, totals, squares, merged)
    finish_merging(canvas, source, totals, merged)
    variances *= squares / (totals * totals)

    mirror_edges(canvas, merged)
    means = _means(canvas, Source(merged, canvas.pitch, canvas.origin, 0, 0))
    change = _lost_exposure(canvas, _means(canvas, source), means, noise)
    change -= _BOOST * _blotches(canvas, means, variances * low_share)
    add_map(canvas, change, merged)
    return _filtered(canvas, merged, variances, noise.spectrum())


def _means(canvas: Canvas, source: Source) -> np.ndarray:
    corner_means(canvas, source, means := canvas.new_map(0))
    return means


def _filtered(canvas: Canvas, plane: np.ndarray, variances: np.ndarray, spectrum: np.ndarray) -> np.ndarray:
    filtered = canvas.new_plane()
    mirror_edges(canvas, plane)
    shrink_blocks(canvas, plane, variances, spectrum * _THRESHOLD**2, False, filtered)
    mirror_edges(canvas, filtered)
    shrink_blocks(canvas, plane, variances, spectrum * _CAUTION, True, filtered)
    return canvas.picture(filtered)


def _blotches(canvas: Canvas, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """The noise that is wider than a block, found by filtering the map of means as a picture of its own."""
    cols = -(-canvas.width // CELL) + 1
    small, blotches = Canvas.of(len(means), cols), canvas.new_map(0)
    small.picture(plane := small.new_plane())[:, :cols] = means[:, :cols]
    smooth = _filtered(small, plane, subsampled(variances, small, (CELL, CELL)), _SPECTRUM_OF_MEANS)
    blotches[:, :cols] = means[:, :cols] - smooth[:, :cols]
    return blotches


def _lost_exposure(canvas: Canvas, before: np.ndarray, after: np.ndarray, noise: Noise) -> np.ndarray:
    """In a fade, a flicker or bleaching, the neighbours drag the means by a gain and an offset."""
    rows, cols = max(1, canvas.height // SIDE), max(1, canvas.width // SIDE)
    # Contrast that is fainter than the noise says little about the gain.
    slope, offset = exposure_line(before, after, rows, cols, noise.typical_variance / 4 + 1)
    return after * np.float32(slope) + np.float32(offset)
