"""Sparse approximation with whole-number weights: atoms are picked greedily, then rounded in turn."""

import math
from typing import NamedTuple

import numpy as np

from blockmatch.kernels.core.jit import helper, inlined, kernel
from blockmatch.kernels.vectors.neighbours import ANY_ORDER

_INDEPENDENT = 1e-9  # the least share of an atom's energy that must lie outside the span of those chosen


class Budget(NamedTuple):
    quantum: float  # a weight is a whole level times this
    lowest: int
    highest: int
    least_gain: float  # the squared error that an atom must remove to be taken
    keeps_first: bool  # atom 0 is always the first pick


@inlined
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += np.float64(a[i]) * np.float64(b[i])  # type: ignore[assignment]
    return total


@helper
def _best_atom(energies: np.ndarray, unspanned: np.ndarray, overlaps: np.ndarray, least_gain: float) -> int:
    """The atom that would remove the most error once all weights are refitted, or -1."""
    best = -1
    for atom in range(len(energies)):
        if unspanned[atom] > _INDEPENDENT * energies[atom]:
            gain = overlaps[atom] ** 2 / unspanned[atom]
            if gain > least_gain:
                best, least_gain = atom, gain
    return best


@kernel(fastmath=ANY_ORDER)
def pursue(
    dictionaries: np.ndarray, targets: np.ndarray, budget: Budget, picks: np.ndarray, levels: np.ndarray
) -> None:
    """Orthogonal least squares. Fills `picks` and `levels`, (targets, most) and zero at the start.

    `dictionaries` is (targets, atoms, dimensions), or holds a single one for all targets.
    """
    count, most = dictionaries.shape[1], picks.shape[1]
    energies, unspanned, overlaps = np.empty(count), np.empty(count), np.empty(count)
    # Each atom's and the target's coordinates in the orthonormal basis that the picks span.
    coordinates, along = np.empty((most, count)), np.empty(most)
    for row in range(len(targets)):
        atoms, target = dictionaries[min(row, len(dictionaries) - 1)], targets[row]
        for atom in range(count):
            if row < len(dictionaries):
                energies[atom] = _dot(atoms[atom], atoms[atom])
            unspanned[atom], overlaps[atom] = energies[atom], _dot(atoms[atom], target)
        taken = 0
        while taken < most:
            is_forced = budget.keeps_first and taken == 0
            pick = 0 if is_forced else _best_atom(energies, unspanned, overlaps, budget.least_gain)
            if pick < 0 or energies[pick] == 0:
                break
            height = math.sqrt(unspanned[pick])
            picks[row, taken], along[taken] = pick, overlaps[pick] / height
            for atom in range(count):
                product = _dot(atoms[atom], atoms[pick])
                for axis in range(taken):
                    product -= coordinates[axis, atom] * coordinates[axis, pick]
                coordinates[taken, atom] = product / height
                unspanned[atom] -= coordinates[taken, atom] ** 2
                overlaps[atom] -= coordinates[taken, atom] * along[taken]
            taken += 1
        # From the last pick back, so that each weight makes up for the rounding of those after it.
        for axis in range(taken - 1, -1, -1):
            pick = picks[row, axis]
            level = np.rint(along[axis] / (coordinates[axis, pick] * budget.quantum))
            levels[row, axis] = min(max(level, budget.lowest), budget.highest)
            for earlier in range(axis):
                along[earlier] -= levels[row, axis] * budget.quantum * coordinates[earlier, pick]
