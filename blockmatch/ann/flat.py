"""Exact search by comparing each query with every vector."""

from dataclasses import dataclass

import numpy as np

from blockmatch.ann.arrays import centred, chunks, mean_of, sample_rows, squared_norms
from blockmatch.ann.index import Index
from blockmatch.ann.metrics import distances_between, rows_as_windows
from blockmatch.checks import check_choice
from blockmatch.kernels.vectors.neighbours import NOBODY, refine
from blockmatch.methods import METRICS


@dataclass(kw_only=True, eq=False)
class Flat(Index):
    metric: str = "l2"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("metric", self.metric, METRICS)

    def _build(self, vectors: np.ndarray) -> np.ndarray:
        return mean_of(sample_rows(vectors, 1000, self._random()))

    def _search(self, queries: np.ndarray, distances: np.ndarray, ids: np.ndarray) -> int:
        if self.metric == "l2":
            self._search_euclidean(queries, distances, ids)
        else:
            points = rows_as_windows(self._vectors)
            for rows in chunks(len(queries), self.count):
                every = distances_between(self.metric, points, rows_as_windows(queries[rows])).T
                ids[rows] = np.argsort(every, kind="stable")[:, : ids.shape[1]]
                distances[rows] = np.take_along_axis(every, ids[rows], axis=1)
        return self.count * len(queries)

    def _search_euclidean(self, queries: np.ndarray, distances: np.ndarray, ids: np.ndarray) -> None:
        """A float32 product, less its worst rounding, bounds each distance; the rest is done exactly."""
        shrink = 1 - 4 * (self.dimensions + 4) * np.finfo(np.float32).eps
        moved = centred(queries, self._structure)
        probes = np.column_stack([-2 * moved, shrink * squared_norms(moved), np.ones(len(moved), np.float32)])
        distances[:], ids[:] = np.inf, NOBODY
        for rows in chunks(self.count, max(len(queries), self.dimensions), values=2**20):
            moved = centred(self._vectors[rows], self._structure)
            points = np.column_stack([moved, np.ones(len(moved), np.float32), shrink * squared_norms(moved)])
            refine(self._samples, self._step, rows.start, queries, probes @ points.T, distances, ids)
        order = np.lexsort((ids, distances))
        distances[:], ids[:] = np.take_along_axis(distances, order, 1), np.take_along_axis(ids, order, 1)
