"""Carrying motion on, to a frame that has not been seen."""

import dataclasses

import numpy as np

from blockmatch.search.field import MotionField

_TRACING_ROUNDS = 2


def carry_on(field: MotionField) -> MotionField:
    """Given frame t's field into frame t-1, the field of frame t+1 into frame t, if nothing changes speed.

    Each block of the unseen frame takes the vector, cost and confidence of the block that will arrive there.
    """
    grid = rows, cols = field.costs.shape
    own = source = tuple(np.indices(grid))
    strides = np.rint(field.vectors / field.settings.step).astype(np.intp)
    for _ in range(_TRACING_ROUNDS if strides.any() else 0):
        back = strides[source]
        source = (own[0] + back[..., 1]).clip(0, rows - 1), (own[1] + back[..., 0]).clip(0, cols - 1)
    return dataclasses.replace(
        field,
        vectors=field.vectors[source],
        costs=field.costs[source],
        confidence_source=lambda: field.confidence[source],
    )
