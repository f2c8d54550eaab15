"""Carrying motion on, to a frame that has not been seen."""

import dataclasses

import numpy as np

from blockmatch.search.confidence import TRUSTED
from blockmatch.search.field import MotionField

_TRACING_ROUNDS = 2
# Shares of the blocks, below which the field is taken to span a cut.
_FEWEST_IN_STEP, _FEWEST_TRUSTED = 0.15, 0.01


def carry_on(field: MotionField) -> MotionField:
    """Given frame t's field into frame t-1, the field of frame t+1 into frame t, if nothing changes speed.

    Each block of the unseen frame takes the vector, cost and confidence of the block that will arrive there.
    Matches across a cut are not motion, so the frame after one is forecast to stay still.
    """
    if _is_chance(field):
        return dataclasses.replace(field, vectors=np.zeros_like(field.vectors))
    source = _sources(field)
    return dataclasses.replace(
        field,
        vectors=field.vectors[source],
        costs=field.costs[source],
        masked=None if field.masked is None else field.masked[source],
        outliers=None if field.outliers is None else field.outliers[source],
        confidence_source=lambda: field.confidence[source],
    )


def _sources(field: MotionField) -> tuple[np.ndarray, np.ndarray]:
    """The row and column of the block that will arrive at each place, found by tracing the vectors back."""
    rows, cols = field.costs.shape
    across, down = np.rint(field.vectors / field.grid.spacing).astype(np.intp).transpose(2, 0, 1)
    row, col = np.indices((rows, cols))
    source = row, col
    for _ in range(_TRACING_ROUNDS):
        source = (row + down[source]).clip(0, rows - 1), (col + across[source]).clip(0, cols - 1)
    return source


def _is_chance(field: MotionField) -> bool:
    gaps = np.abs(field.vectors[:, 2:] - field.vectors[:, :-2])
    in_step = np.maximum(gaps[..., 0], gaps[..., 1]) <= 1
    if in_step.sum() >= _FEWEST_IN_STEP * in_step.size:
        return False
    return bool((field.confidence >= TRUSTED).mean() < _FEWEST_TRUSTED)
