"""Noticing motion that a fixed radius holds back."""

import dataclasses

import numpy as np

from blockmatch.methods import method_named
from blockmatch.search.field import MotionField
from blockmatch.search.job import Context
from blockmatch.search.prepared import PreparedFrame
from blockmatch.search.stages import find_field
from blockmatch.settings import Settings

_AT_THE_EDGE = 0.05  # of the blocks
_WORTH_SAYING = 1.25  # times the cost: 1 dB
_SPOT_CHECKS = 16


def is_held_back(field: MotionField, lumas: tuple[np.ndarray, np.ndarray], count: int) -> bool:
    """Whether much of the motion between two lumas lies beyond the radius. `count` numbers the frames.

    A quick search with no limit decides. It runs where many vectors press against the radius, and now and
    then elsewhere, since in fine texture they scatter instead.
    """
    settings, radius = field.settings, field.radius
    is_fixed = isinstance(settings.radius, int) or method_named(settings.method).auto == "usual"
    if not is_fixed or radius is None or radius >= max(field.frame_shape) or settings.forecast:
        return False
    if (
        count % _SPOT_CHECKS
        and np.count_nonzero(abs(field.vectors) >= radius) < _AT_THE_EDGE * field.costs.size
    ):
        return False
    current, reference = (PreparedFrame(luma, field.bit_depth, settings.finest) for luma in lumas)
    unlimited = Settings("predictive", block=settings.finest)
    far, near = (
        find_field(current, [reference], each, Context())
        for each in (unlimited, dataclasses.replace(unlimited, radius=radius))
    )
    beyond = (abs(far.vectors) > radius).any(axis=-1)
    return bool(beyond.mean() >= _AT_THE_EDGE and near.costs.sum() > _WORTH_SAYING * far.costs.sum())
