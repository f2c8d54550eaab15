"""Sketches made from a vector's distances to chosen points, the pivots."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from blockmatch.ann.arrays import random_rotation, sample_rows, squared_distances, squared_norms
from blockmatch.ann.sketches import DEFAULT_BITS, Features, Linear, Sketch, balanced
from blockmatch.checks import check_choice

_SELECTION_ROWS = 4000  # enough to judge a bit's balance and its correlation with the others


@dataclass(frozen=True, eq=False)
class Simplex:
    """The n-Simplex projection (Vadicamo, Mic, Falchi and Zezula, 2019) for Euclidean distance.

    A vector's apex is the point of R^n as far from each vertex as the vector is from that pivot. Solving for
    it from the n distances equals projecting on the pivots' Gram-Schmidt basis, which takes one product.
    """

    pivots: np.ndarray
    basis: np.ndarray  # (dimensions, pivots - 1)

    @classmethod
    def spanning(cls, candidates: np.ndarray, most: int) -> "Simplex":
        """Up to `most` pivots, in the order given, skipping those that add no altitude."""
        edges = candidates.astype(np.float64) - candidates[0]
        negligible = 1e-4 * np.sqrt(squared_norms(edges)).mean()  # float32 rounding is no new direction
        chosen, basis = [0], np.empty((0, edges.shape[1]))
        for index, edge in enumerate(edges):
            if len(chosen) == min(most, edges.shape[1] + 1):
                break
            altitude = edge - (basis @ edge) @ basis
            if (height := np.linalg.norm(altitude)) > negligible:
                chosen, basis = [*chosen, index], np.vstack([basis, altitude / height])
        return cls(candidates[chosen], basis.T.astype(candidates.dtype))

    def apexes(self, vectors: np.ndarray) -> np.ndarray:
        offsets = vectors - self.pivots[0]
        base = offsets @ self.basis
        return np.column_stack([base, np.sqrt(np.maximum(squared_norms(offsets) - squared_norms(base), 0))])


@dataclass(frozen=True, eq=False)
class TurnedApexes:
    simplex: Simplex
    rotation: np.ndarray

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return self.simplex.apexes(vectors) @ self.rotation


@dataclass(frozen=True, eq=False)
class Nearness:
    """Minus the squared distance to each pivot, so that a set bit means inside the ball."""

    pivots: np.ndarray

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return -squared_distances(vectors, self.pivots)


class NSimplex(Sketch):
    """NSP_50: the apex over one pivot per bit, turned at random."""

    def _learn(self, sample: np.ndarray, random: np.random.Generator) -> tuple[Features, np.ndarray]:
        simplex = Simplex.spanning(random.permutation(sample), self.bits or DEFAULT_BITS)
        rotation = random_rotation(self._bits_within(len(simplex.pivots)), random)
        return balanced(TurnedApexes(simplex, rotation.astype(np.float32)), sample)


@dataclass(kw_only=True, eq=False)
class Balls(Sketch):
    """BP_50: a bit tells whether the vector is within the median distance of a pivot.

    `data_pivots` draws pivots from the data alone, as published.
    """

    data_pivots: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("data_pivots", self.data_pivots, (False, True))

    def _learn(self, sample: np.ndarray, random: np.random.Generator) -> tuple[Features, np.ndarray]:
        bits = self.bits or DEFAULT_BITS
        pivots = sample[random.integers(len(sample), size=4 * bits)]
        if not self.data_pivots:
            # Balls about data points mostly tell the same few clusters apart. Pivots outside the data,
            # with each coordinate from a different point, cut it in many more directions.
            pivots[bits:] = 3 * random.permuted(pivots[bits:], axis=0)
        nearness = Nearness(pivots)(sample_rows(sample, _SELECTION_ROWS, random))
        return balanced(
            Nearness(pivots[least_correlated(nearness >= np.median(nearness, axis=0), bits)]), sample
        )


class Hyperplanes(Sketch):
    """GHP_50: a bit tells which of two pivots is nearer, for pairs that split the data evenly."""

    def _learn(self, sample: np.ndarray, random: np.random.Generator) -> tuple[Features, np.ndarray]:
        bits = self.bits or DEFAULT_BITS
        pivots = sample[random.integers(len(sample), size=512)]
        to_pivots = squared_distances(pivots, sample_rows(sample, _SELECTION_ROWS, random))
        pairs = random.integers(len(pivots), size=(max(10_000, 8 * bits), 2))
        shares = (
            np.array([np.count_nonzero(to_pivots[a] >= to_pivots[b]) for a, b in pairs]) / to_pivots.shape[1]
        )
        pairs = pairs[np.argsort(np.abs(shares - 0.5), kind="stable")[: max(1000, 2 * bits)]]
        pairs = pairs[least_correlated((to_pivots[pairs[:, 0]] >= to_pivots[pairs[:, 1]]).T, bits)]
        far, near = pivots[pairs[:, 0]], pivots[pairs[:, 1]]
        return Linear(2 * (near - far).T), squared_norms(near) - squared_norms(far)


class Spherical(Sketch):
    """Spherical hashing (Heo, Lee, He, Chang and Yoon, 2012): balls moved until any two share a quarter."""

    _SPHERICAL: ClassVar[bool] = True

    def _learn(self, sample: np.ndarray, random: np.random.Generator) -> tuple[Features, np.ndarray]:
        bits = self.bits or DEFAULT_BITS
        pivots = sample[random.integers(len(sample), size=(bits, 10))].mean(axis=1)
        some, pairs = sample_rows(sample, _SELECTION_ROWS, random), np.triu_indices(bits, 1)
        for _ in range(50 if bits > 1 else 0):
            distances = squared_distances(pivots, some)
            middle = (len(some) - 1) // 2
            inside = (distances <= np.partition(distances, middle)[:, [middle]]).astype(np.float32)
            excess = inside @ inside.T / (len(some) / 4) - 1
            if np.abs(excess[pairs]).mean() <= 0.1 and excess[pairs].std() <= 0.15:
                break
            pivots = pivots + (excess.sum(axis=1)[:, None] * pivots - excess @ pivots) / (2 * bits)
            # Tied samples, such as flat blocks, overlap however far the balls move apart.
            if np.abs(pivots).max() > 100 * np.abs(some).max():
                break
        return balanced(Nearness(pivots), sample)


def least_correlated(bits: np.ndarray, count: int) -> list[int]:
    """Greedily pick `count` columns, each with the least worst correlation with those before it."""
    columns = bits.astype(np.float32) - bits.mean(axis=0, dtype=np.float32)
    norms = np.linalg.norm(columns, axis=0)
    columns /= np.where(norms > 0, norms, 1)
    correlation = np.abs(columns.T @ columns)
    correlation[:, norms == 0] = correlation[norms == 0] = 1  # a constant bit tells nothing
    chosen = [int(correlation.mean(axis=1).argmin())]
    worst = np.zeros(len(correlation))
    while len(chosen) < count:
        worst = np.maximum(worst, correlation[chosen[-1]])
        worst[chosen[-1]] = np.inf
        chosen.append(int(worst.argmin()))
    return chosen
