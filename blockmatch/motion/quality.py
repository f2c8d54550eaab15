"""Scores for a prediction: its error, and the bits that its vectors would take."""

import math

import numpy as np

from blockmatch.kernels.picture.scores import squared_error
from blockmatch.kernels.search.bits import vector_bits
from blockmatch.search.field import MotionField
from blockmatch.search.prepared import read_only_flat

WEIGHT_BITS = 8  # what a learnt mixing weight is counted as


def mean_squared_error(a: np.ndarray, b: np.ndarray, mask: np.ndarray | None = None) -> float:
    """Of two planes of one shape and type, where `mask` is true. NaN if that is nowhere."""
    if mask is None:
        return squared_error(read_only_flat(a), read_only_flat(b)) / a.size
    count = int(np.count_nonzero(mask))
    return mean_squared_error(a * mask, b * mask) * a.size / count if count else math.nan


def psnr_of_error(mse: float, bit_depth: int) -> float:
    return 10 * math.log10(((1 << bit_depth) - 1) ** 2 / mse) if mse else math.inf


def bits_per_pixel(field: MotionField) -> float:
    """An estimate of the field's side information, as H.264 would code it without arithmetic coding."""
    settings = field.settings
    if settings.forecast:  # the decoder can derive the field itself
        return 0.0
    layers = [field.vectors, *(field.mix.vectors if field.mix else ())]
    per_block = settings.reference_bits + (WEIGHT_BITS if settings.mix > 1 else 0)
    spans, blocks = None, field.costs.size
    if field.sizes is not None:
        spans, blocks = field.sizes // field.grid.block, int(np.count_nonzero(field.block_sizes()))
    root = settings.block // settings.finest
    bits = sum(vector_bits(vectors, settings.subpel, spans, root) + per_block * blocks for vectors in layers)
    return bits / math.prod(field.frame_shape)
