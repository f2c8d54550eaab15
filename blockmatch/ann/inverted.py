"""The inverted file, and its residual-aware shortlist H2R2 (Heo, Lin, Shen, Brandt and Yoon, 2016)."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from blockmatch.ann.arrays import centred, chunks, mean_of, squared_distances, squared_norms
from blockmatch.ann.kmeans import learn_centroids, nearest_centroids, squared_residuals
from blockmatch.ann.shortlist import Model, ShortlistIndex
from blockmatch.checks import check_number, check_whole
from blockmatch.errors import SettingsError
from blockmatch.kernels.vectors.code_scans import list_scores, merge_lists


@dataclass(frozen=True, kw_only=True, eq=False)
class ListModel(Model):
    """A code is a point's list and its penalty: `alpha` times its squared distance to the list's centroid."""

    centroids: np.ndarray
    alpha: float

    def _code_layout(self) -> tuple[type, int]:
        return np.float32, 2

    def _owns(self, codes: np.ndarray) -> bool:
        return bool(codes.min(initial=0) >= 0 and codes[:, 0].max(initial=0) < len(self.centroids))

    def _encode(self, vectors: np.ndarray) -> np.ndarray:
        vectors = centred(vectors, self.centre)
        nearest = nearest_centroids(vectors, self.centroids)
        return np.column_stack([nearest, self.alpha * squared_residuals(vectors, self.centroids, nearest)])

    def _probes(self, queries: np.ndarray) -> np.ndarray:
        return squared_distances(centred(queries, self.centre), self.centroids)

    def _score(self, codes: np.ndarray, probe: np.ndarray, ranges: np.ndarray, scores: np.ndarray) -> None:
        list_scores(codes, probe, ranges, scores)


@dataclass(kw_only=True, eq=False)
class Ivf(ShortlistIndex):
    """Takes the lists of the nearest centroids until the shortlist is full."""

    lists: int | None = None

    _TRAINING_ROWS: ClassVar[int] = 2**16

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("lists", self.lists, 1, self._TRAINING_ROWS)

    def _train(self, sample: np.ndarray, random: np.random.Generator) -> ListModel:
        lists = self.lists or min(len(sample), 3 * math.isqrt(len(sample)))
        if lists > len(sample):
            raise SettingsError(f"{len(sample):,} vectors cannot fill {lists:,} lists")
        centre = mean_of(sample)
        sample = centred(sample, centre)
        centroids = learn_centroids(sample, lists, random)
        return ListModel(centre=centre, centroids=centroids, alpha=self._alpha(sample, centroids, random))

    def _alpha(self, sample: np.ndarray, centroids: np.ndarray, random: np.random.Generator) -> float:
        return 0.0

    def _build(self, vectors: np.ndarray) -> Any:
        model, codes = super()._build(vectors)
        order = np.lexsort((codes[:, 1], codes[:, 0])).astype(np.int32)
        starts = np.searchsorted(codes[order, 0], np.arange(len(model.centroids) + 1))
        return model, starts, codes[order, 1], order

    def _candidates(self, queries: np.ndarray, count: int) -> np.ndarray:
        model, starts, penalties, ids = self._structure
        candidates = np.empty((len(queries), count), np.int64)
        for rows in chunks(len(queries), len(starts)):
            merge_lists(model._probes(queries[rows]), starts, penalties, ids, candidates[rows])
        return candidates


@dataclass(kw_only=True, eq=False)
class H2r2(Ivf):
    """Ranks single points by distance to their centroid plus `alpha` times their residual, both squared.

    US patent 9,940,100 claims this scheme, so nothing in this package chooses it by default.
    """

    alpha: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("alpha", self.alpha, 0, 1)

    def _alpha(self, sample: np.ndarray, centroids: np.ndarray, random: np.random.Generator) -> float:
        """The mean share of a point's residual that shows in its distance from near and random points."""
        if self.alpha is not None:
            return float(self.alpha)
        nearest = nearest_centroids(sample, centroids)
        residuals = squared_residuals(sample, centroids, nearest)
        negligible = 1e-6 * squared_norms(sample).mean()
        probes, shares = random.permutation(len(sample))[:500], []
        for rows in chunks(len(probes), len(sample), values=2**22):
            own = probes[rows]
            for probe, distances in zip(own, squared_distances(sample[own], sample), strict=True):
                near = np.argpartition(distances, min(10, len(sample) - 1))[:11]
                others = np.concatenate([near, random.integers(len(sample), size=10)])
                others = others[(others != probe) & (residuals[others] > negligible)]
                to_centroids = squared_residuals(sample[probe], centroids, nearest[others])
                shares.append((distances[others] - to_centroids) / residuals[others])
        every = np.concatenate(shares)
        return float(every.mean().clip(0, 1)) if len(every) else 1.0
