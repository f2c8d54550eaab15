"""Indexes that rank compact codes and then re-rank the best exactly.

The steps are public, for callers whose vectors are never all in memory at once:

    model = create("pq").train(sample)
    codes = np.concatenate([model.encode(chunk) for chunk in chunks])
    ids = model.shortlist(codes, queries, 200, allowed)
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from blockmatch.ann.arrays import chunks, one_thread, sample_rows
from blockmatch.ann.checks import checked_ranges, checked_vectors
from blockmatch.ann.index import Index
from blockmatch.checks import check_whole
from blockmatch.errors import InputError, SettingsError
from blockmatch.kernels.vectors.code_scans import take_best
from blockmatch.kernels.vectors.neighbours import rerank


@dataclass(frozen=True, kw_only=True, eq=False)
class Model(ABC):
    """A trained encoder. It never changes, so threads may share it and it can be pickled."""

    centre: np.ndarray

    def encode(self, vectors: ArrayLike) -> np.ndarray:
        """One row of code for each vector. The codes of separate calls may be concatenated."""
        vectors = checked_vectors(vectors, "vectors", len(self.centre))
        dtype, width = self._code_layout()
        codes: np.ndarray = np.empty((len(vectors), width), dtype)
        for rows in chunks(len(vectors), max(256, len(self.centre))):
            codes[rows] = self._encode(vectors[rows])
        return codes

    def shortlist(
        self, codes: np.ndarray, queries: ArrayLike, count: int, allowed: ArrayLike | None = None
    ) -> np.ndarray:
        """The `count` most promising rows of `codes` for each query, in rising order of id.

        `allowed` is (queries, ranges, 2): each query's rising [start, stop) ranges of ids, which may be
        empty. Ties go to the lower id, and a query with too few ids allowed has its row padded with -1.
        """
        queries = checked_vectors(queries, "queries", len(self.centre))
        check_whole("count", count, 1)
        codes = np.ascontiguousarray(codes)
        if codes.ndim != 2 or (codes.dtype, codes.shape[1]) != self._code_layout() or not self._owns(codes):
            raise InputError("these codes were not made by this model")
        ranges = checked_ranges(allowed, len(queries), len(codes))
        sizes = np.diff(ranges).sum(axis=(1, 2))
        ids, buffer = np.full((len(queries), count), -1), np.empty(sizes.max(initial=0), np.float32)
        for rows in chunks(len(queries), max(1024, len(self.centre))):
            for q, probe in enumerate(self._probes(queries[rows]), rows.start):
                if wanted := min(count, sizes[q]):
                    scores = buffer[: sizes[q]]
                    self._score(codes, probe, ranges[q], scores)
                    best = np.partition(scores, wanted - 1)[:wanted]
                    take_best(scores, ranges[q], best[-1], int(np.count_nonzero(best == best[-1])), ids[q])
        return ids

    def _owns(self, codes: np.ndarray) -> bool:
        """Whether codes of the right layout are also safe to score."""
        return True

    @abstractmethod
    def _code_layout(self) -> tuple[type, int]:
        """The type and length of a code."""

    @abstractmethod
    def _encode(self, vectors: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _probes(self, queries: np.ndarray) -> np.ndarray:
        """For each query, what `_score` needs of it."""

    @abstractmethod
    def _score(
        self, codes: np.ndarray, probe: np.ndarray, ranges: np.ndarray, scores: np.ndarray
    ) -> None: ...


@dataclass(kw_only=True, eq=False)
class ShortlistIndex(Index):
    """`shortlist` is how many candidates a query re-ranks. It may be changed between searches."""

    shortlist: int | None = None

    _TRAINING_ROWS: ClassVar[int] = 20_000

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("shortlist", self.shortlist, 1)

    def train(self, sample: ArrayLike) -> Model:
        """Learn an encoder from typical vectors. The index itself is left as it was."""
        return self._trained_on(checked_vectors(sample, "training vectors"))

    def _trained_on(self, vectors: np.ndarray) -> Model:
        random = self._random()
        with one_thread():
            return self._train(sample_rows(vectors, self._TRAINING_ROWS, random), random)

    def _build(self, vectors: np.ndarray) -> Any:
        model = self._trained_on(vectors)
        return model, model.encode(vectors)

    def _search(self, queries: np.ndarray, distances: np.ndarray, ids: np.ndarray) -> int:
        count = self._shortlist_length(ids.shape[1])
        for rows in chunks(len(queries), count):
            candidates = self._candidates(queries[rows], count)
            rerank(self._samples, self._step, queries[rows], candidates, distances[rows], ids[rows])
        return count * len(queries)

    def _shortlist_length(self, k: int) -> int:
        check_whole("shortlist", self.shortlist, 1)
        if self.shortlist is not None and self.shortlist < k:
            raise SettingsError(f"a shortlist of {self.shortlist} cannot give k = {k} neighbours")
        return min(self.count, self.shortlist or max(min(self.count // 20, 5000), 32, 4 * k))

    def _candidates(self, queries: np.ndarray, count: int) -> np.ndarray:
        model, codes = self._structure
        return model.shortlist(codes, queries, count)

    @abstractmethod
    def _train(self, sample: np.ndarray, random: np.random.Generator) -> Model: ...
