"""Predicting a picture from its references and a motion field."""

import functools
from collections.abc import Sequence

import numpy as np

from blockmatch.kernels.picture.compensate import SPAN, Axis, add_blocks, copy_blocks, round_sums
from blockmatch.search.field import MotionField
from blockmatch.search.prepared import PreparedFrame


@functools.lru_cache(maxsize=32)
def _axis(extent: int, block: int, overlap: int, shrink: int) -> Axis:
    """Blocks along a luma `extent`, in a plane that keeps every `shrink`-th sample.

    Where two blocks overlap, one fades in along a raised cosine as the other fades out.
    """
    corners = np.arange(0, extent, block - overlap)
    starts, length = -(-np.append(corners, extent) // shrink), -(-block // shrink)
    pitch = -(-length // SPAN) * SPAN
    into_block = (starts[:-1, None] + np.arange(pitch)) * shrink - corners[:, None]

    def fade_in(distance: np.ndarray) -> np.ndarray:
        return np.sin(np.clip((distance + 0.5) / (overlap or 0.5), 0, 1) * np.pi / 2) ** 2

    rising = np.where(corners[:, None] > 0, fade_in(into_block), 1)
    # Sixteenths of sixteenths multiply and add exactly in float32, so the windows sum to exactly 1.
    windows = np.rint(rising * 256) - np.rint(fade_in(into_block - (block - overlap)) * 256)
    return Axis(starts, (windows / 256).astype(np.float32).ravel(), pitch, length, 1 / shrink)


def predict_plane(
    references: Sequence[PreparedFrame], field: MotionField, subpel: int | None = None
) -> np.ndarray:
    """Predict luma, or a chroma plane of any subsampling, from a field that suits these references."""
    grid, first = field.grid, references[0]
    shrinks = [round(whole / part) for whole, part in zip(field.frame_shape, first.luma.shape, strict=True)]
    down, across = (
        _axis(extent, grid.block, grid.overlap, shrink)
        for extent, shrink in zip(field.frame_shape, shrinks, strict=True)
    )
    subpel = min(4, (subpel or field.settings.subpel) * max(shrinks))
    out = np.empty_like(first.luma)
    if len(references) == 1 and field.mix is None and not grid.overlap:
        copy_blocks(first.source(subpel), down, across, field.vectors, out.reshape(-1))
        return out
    layers = [(field.vectors, field.references)]
    weights = np.ones((1, *field.references.shape), np.float32)
    if field.mix is not None:
        layers, weights = (
            [*layers, *zip(field.mix.vectors, field.mix.references, strict=True)],
            field.mix.weights,
        )
    sums = np.zeros((first.height, first.width + across.pitch), np.float32)
    for (vectors, chosen), weight in zip(layers, weights, strict=True):
        for number, reference in enumerate(references):
            if (share := weight * (chosen == number)).any():
                add_blocks(
                    reference.source(subpel), down, across, vectors, share, sums.reshape(-1), sums.shape[1]
                )
    round_sums(sums, max(reference.peak() for reference in references), out)
    return out
